"""Target explained, views, the vocabulary and variants, from a corpus to the manifest."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from synthetic import PARENTS, write_ontology

from harp_core import HarpError, methods, metrics, poincare
from harp_tools.io.files import read_json
from harp_tools.runs.presets import resolve
from harp_tools.study import Study, arm
from harp_tools.study.experiments import anchored
from harp_tools.study.experiments.diagnostics import FREQUENT, TARGET, blind_lists

LEARNS = {"epochs": 30, "lr": 0.01, "lambda_s": 1.0, "embedding_epochs": 30}


def change_rows(folder, **columns):
    table = Path(folder) / "rows.csv"
    pd.read_csv(table, keep_default_na=False).assign(**columns).to_csv(table, index=False)


def test_only_real_targets_are_explained_and_only_by_a_head_on_the_codes(tiny):
    study = Study("trial", tiny | LEARNS | {"seeds": 1})
    controls = [arm("harp", control=name) for name in ("shuffled", "constant", "rewired")]
    study.score("t", ["plain", "atom-euclidean", "sample-euclidean", "harp", *controls])
    found = study.records("t", metric="target_explained").set_index("method")
    assert (found["value"] > 0.3).tolist() == [True, True, False, False, True]
    assert (found["value"] < 0).tolist() == [False, False, True, True, False]
    run, seen = study.run("harp"), study.run("harp", split="train").targets
    wanted = metrics.target_explained(run.trained.points(run.codes), run.targets, seen)
    low, value, high = found.loc["HARP", ["low", "value", "high"]]
    assert value == pytest.approx(wanted) and low < value < high


def test_a_users_targets_for_the_training_rows_alone_still_score(tiny):
    study = Study("trial", tiny)
    fixed = study.run("harp", split="train").targets
    methods.register("fixed", like="harp", targets=lambda source: fixed)
    study.score("t", "fixed")
    assert study.value("t", "cfs") > 1 and study.records("t", metric="target_explained").empty


def test_a_summarys_interval_covers_its_seeds():
    study, seeds = Study("trial", {}), np.array([0.055, -0.018, -0.1])
    replicates = seeds[:, None] + np.r_[0, np.tile([-1e-3, 1e-3], 10)]
    study.manifest.add_seeds("t", "cfs_change", replicates, dict.fromkeys(range(3), ""))
    (low, high), own = study.records("t").iloc[0][["low", "high"]], study.records("t", by_seed=True)
    assert low < -0.1 and high > 0.055 and (own["high"] - own["low"] < 0.02).all()
    assert study.interval("t", "cfs_change") == f"{low:+.1%} to {high:+.1%}".replace("-", "−")


def test_views_change_the_null_of_a_cached_run_and_can_be_scored_alone(tiny):
    def scored(**options):
        study = Study("trial", tiny | {"seeds": 1})
        study.score("t", "plain", **options)
        return study, study.value("t", "cfs"), study.value("t", "cfs_null")

    study, cfs, null = scored()
    ill = study.data.rows["concepts"].str.contains("mass")
    change_rows(tiny["data"], view=np.where(ill, ["AP", "ap"] * 100, "PA"))
    study, same, kept = scored()
    assert same == cfs and kept != null
    run = study.run("plain")
    own = ill.to_numpy()[run.rows]
    each = metrics.cfs(run.codes[own], run.labels[own])[run.labels[own].sum(axis=0) >= 3]
    assert scored(view="ap")[1] == pytest.approx(each.mean())
    with pytest.raises(HarpError, match="has the view 'oblique'"):
        scored(view="oblique")


def test_retrieval_is_among_the_supported_concepts_and_their_parents(tiny, tmp_path):
    write_ontology(Path(tiny["ontology"]), PARENTS | {"rare": "other", "other": "root"})
    study = Study("trial", tiny | {"retrieved": 8})
    change_rows(tiny["data"], concepts=lambda rows: rows["concepts"].mask(rows.index > 195, "rare"))
    names = {study.names[v] for v in study.lab.vocabulary}
    assert names == set(PARENTS), "neither the root nor the rare concept's branch"
    study.score("t", "harp", "dw")
    blind_lists(study, "t")
    listed_all = study.records("t", metric=["dw", "dw_own", "recall"])["value"]
    assert len(listed_all) == 11 and (listed_all == 1).all()


def test_the_true_target_of_one_concept_retrieves_it(tiny):
    change_rows(tiny["data"], concepts=["mass", "mass", "edema", "catheter"] * 50)
    study = Study("trial", tiny | {"retrieved": 1})
    blind_lists(study, "t")
    points = study.prototypes()[[study.ontology.find(n) for n in ("mass", "edema", "catheter")]]
    credit = (-poincare.distance(points[0], points)).exp().numpy() @ [0.5, 0.25, 0.25]
    assert study.value("t", "dw", method=TARGET) == 1
    assert study.value("t", "dw", method=FREQUENT) == pytest.approx(credit)


def test_a_variant_shares_the_manifest_and_the_runs_that_it_does_not_change(tiny, tmp_path):
    study = Study("trial", tiny)
    other = study.variant(edges_only="true", head_init="torch")

    def same(method):
        return len({s.lab.runs(arm(method))[0].entry.key for s in (study, other)}) == 1

    assert same("plain") and not same("harp") and not study.preset.edges_only
    other.score("t", "harp")
    assert study.value("t", "cfs") > 1
    other.save()
    assert read_json(other._output.path / "settings.json")["settings"]["edges_only"] is False
    with pytest.raises(HarpError, match="Did you mean noise"):
        study.variant(nois=1)


def test_the_paper_preset_embeds_as_the_paper_says_and_the_open_one_as_before():
    wanted = {"paper": (True, 1, 0.05), "open": (False, 6, 0.12)}
    for name, p in ((name, resolve(name)) for name in wanted):
        assert (p.edges_only, p.sharpness, p.embedding_lr) == wanted[name]
        assert (p.input_scale, p.noise, p.init, p.head_init) == (1, 0, "tied", "small")


def test_the_baseline_fires_as_often_and_is_the_best_such_column_in_training():
    rng, rates = np.random.default_rng(0), np.array([0.1, 0.3, 0.25])
    seen, labels = rng.normal(size=(400, 30)), rng.random((400, 3)) < 0.2
    seen[:, 7] -= 2 * labels[:, 2]
    found = anchored.as_often(seen, seen, labels, rates)
    np.testing.assert_allclose((found != 0).mean(axis=0), rates)
    for scores, y, rate in zip(found.T, labels.T, rates, strict=True):
        cut = (seen - np.quantile(seen, 1 - rate, axis=0)).clip(0)
        best = max(abs(roc_auc_score(y, column) - 0.5) for column in cut.T)
        assert roc_auc_score(y, scores) == pytest.approx(0.5 + best)


def test_our_atoms_are_compared_at_their_own_rates(tiny):
    study = Study("trial", tiny)
    concepts = study.run("plain").concepts.tolist()
    anchored.equal_rates(study, "t", [arm("anchored")], concepts)
    found = study.records("t").pivot(index="method", columns="metric", values="value")
    ours, base = found.loc["Anchored (ours)"], found.loc[anchored.AS_OFTEN]
    assert ours["firing"] == pytest.approx(base["firing"], abs=0.06)
    assert ours["one_atom_change"] == pytest.approx(ours["one_atom"] - base["one_atom"])
    assert ours["one_atom"] > found["one_atom"][anchored.ANY_FINDING] + 0.1


def test_a_constant_column_is_left_out_of_the_correlations():
    a, b = np.random.default_rng(0).normal(size=(2, 20))
    assert anchored.pair_correlations(np.c_[a, np.ones(20), b]) == pytest.approx(
        [np.corrcoef(a, b)[0, 1]]
    )
    assert np.isnan(anchored.pair_correlations(np.c_[a, np.ones(20)])).all()
