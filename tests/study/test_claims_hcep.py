"""Each of HCEP's rules on either side of its thresholds, and the figures that they read."""

import jupytext
import pytest
from synthetic import write_photographs

from harp_tools.io.files import bundled
from harp_tools.study.chapter import Study
from harp_tools.study.experiments import claims_hcep
from harp_tools.study.experiments.synsets import REAL, SHUFFLED
from harp_tools.study.experiments.tradeoff import BASELINES, BEAM, DENSE, FULL, METRICS
from harp_tools.study.manifest import KEY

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
    found = {claim.name: claims_hcep.verdict(claim.holds) for claim in claims_hcep.claims(study)}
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


@pytest.mark.parametrize("chapter", ["synsets", "recovery", "tradeoff"])
def test_the_claims_rest_on_the_figures_that_the_chapters_show(chapter, tmp_path):
    """Each chapter writes out its arms for the reader."""
    given = {"photographs": str(write_photographs(tmp_path / "photographs", noise=0.5))}

    def records(name):
        namespace = {}
        for cell in jupytext.read(bundled("notebooks", f"{name}.py")).cells:
            tags = cell.metadata.get("tags", [])
            if cell.cell_type == "code" and not tags and '"evidence"' not in cell.source:  # HARP's
                exec(cell.source, namespace)
            namespace |= given if "parameters" in tags else {}
        return namespace["study"].records(list(claims_hcep.TABLES))

    ours, shown = records("claims"), records(chapter)
    shown = shown[(shown["dataset"] == ours["dataset"].iloc[0]) & (shown["method"] != DENSE)]
    ours = ours[ours["table"].isin(shown["table"])]
    columns = [*KEY, "count", "value"]
    assert len(shown) and shown[columns].to_numpy().tolist() == ours[columns].to_numpy().tolist()
