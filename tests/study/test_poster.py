"""HCEP's experiments against scikit-learn, and each rule on either side of its thresholds."""

import numpy as np
import pytest
from sklearn.neighbors import NearestCentroid
from synthetic import write_photographs

from harp_tools.study.chapter import Study
from harp_tools.study.experiments import claims, claims_hcep, tradeoff
from harp_tools.study.experiments.recovery import REAL, SHUFFLED
from harp_tools.study.experiments.tradeoff import BASELINES, BEAM, FULL, METRICS

#: A world in which every claim holds, by a little.
FIGURES = {
    ("conditions", "clustered", REAL): 0.901,
    ("conditions", "clustered", SHUFFLED): 0.8,
    ("conditions", "cosine", REAL): 0.099,
    ("conditions", "cosine", SHUFFLED): 0.2,
    ("proposition", "wrong", BEAM): 0.19,
    ("proposition", "wrong", "OMP"): 0.2,
    **{(t, m, b): 0.79 for t in ("trade-off", "few-shot") for m in METRICS for b in BASELINES},
    **{(t, m, BEAM): 0.8 for t in ("trade-off", "few-shot") for m in METRICS},
}
BETTER = {("trade-off", metric, "OMP"): 0.81 for metric in METRICS[:2]}


def overturned(changes, sets):
    study = Study("claims", {})
    for dataset in "ab":
        for (table, metric, method), value in (
            FIGURES | (changes if dataset in sets else {})
        ).items():
            study.manifest.add(table, metric, value, method=method, dataset=dataset, item=FULL)
    found = {claim.name: claims.verdict(claim.holds) for claim in claims_hcep.claims(study)}
    return {name: verdict for name, verdict in found.items() if verdict != "supported"}


@pytest.mark.parametrize(
    ("changes", "claim"),
    [
        ({("conditions", "clustered", REAL): 0.899}, "Clustering"),
        ({("conditions", "clustered", SHUFFLED): 0.95}, "Clustering"),
        ({("conditions", "cosine", REAL): 0.101}, "Orthogonality"),
        ({("conditions", "cosine", SHUFFLED): 0.05}, "Orthogonality"),
        ({("proposition", "wrong", BEAM): 0.2}, "Proposition"),
        (BETTER, "Trade-off"),
        ({("few-shot", METRICS[2], BASELINES[-1]): 0.81}, "Few-shot"),
    ],
)
def test_one_figure_overturns_only_its_claim(changes, claim):
    assert overturned(changes, "ab") == {claim: "not supported"}
    assert overturned(changes, "a") == {claim: "inconclusive"}


def test_a_rival_that_wins_on_one_axis_leaves_the_trade_off():
    assert overturned({("trade-off", "accuracy", "OMP"): 0.99}, "ab") == {}


def test_the_experiments_score_the_nearest_mean_as_scikit_learn_does(tmp_path):
    folder = write_photographs(tmp_path / "photographs", noise=0.5)
    study = Study("tradeoff", {"photographs": str(folder), "seeds": 1})
    tradeoff.trade_off(study, "all")
    tradeoff.few_shot(study, "few", [2])
    (task,), found = tradeoff.tasks(study), []
    test = task.rows("test")
    for table, item, rows in (
        ("all", FULL, task.rows("train")),
        ("few", 2, tradeoff.few_rows(task, 2, seed=0)),
    ):
        guessed = NearestCentroid().fit(task.x(rows), task.classes[rows]).predict(task.x(test))
        parent, true = (
            np.array([p[0] if p else -1 for p in task.hierarchy.parents]),
            task.classes[test],
        )
        found.append(np.mean([guessed == true, parent[guessed] == parent[true]]))
        ours = study.value(table, "precision", method="Nearest class mean", item=item)
        assert ours == pytest.approx(found[-1])
    assert found[0] != found[1]
