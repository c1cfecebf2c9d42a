"""Which labels are probed, on which rows, and what reaches the manifest."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from synthetic import LEAVES, PARENTS, write_data, write_ontology

from harp_core import HarpError, stats
from harp_core.stats import delong
from harp_tools.runs.probed import COMPETITION, Task, probe
from harp_tools.study import arm
from harp_tools.study.chapter import Study
from harp_tools.study.experiments import diagnostics

HARP, BASELINE = arm("harp"), arm("atom-euclidean")


@pytest.fixture
def study(tiny):
    return Study("trial", tiny | {"external": ""})


def relabelled(folder, concepts):
    """The synthetic data, with `concepts(row number, old cell)` as each row's concepts."""
    rows = pd.read_csv(write_data(folder) / "rows.csv", keep_default_na=False)
    rows["concepts"] = [concepts(n, cell).strip("|") for n, cell in enumerate(rows["concepts"])]
    rows.to_csv(folder / "rows.csv", index=False)
    return str(folder)


def probed(tiny, tmp_path, names, concepts, title="other"):
    ontology = write_ontology(tmp_path / "more.obo", PARENTS | dict.fromkeys(names, "finding"))
    lab = Study("trial", tiny | {"ontology": str(ontology)}).lab
    task = Task.of(lab, relabelled(tmp_path / title, concepts))
    return [lab.ontology.names[v] for v in task.concepts], task.left_out


def test_up_to_fourteen_labels_are_all_probed(tiny, tmp_path):
    names = [f"n{n}" for n in range(14)]
    assert sorted(probed(tiny, tmp_path, names, lambda n, _: names[n % 14])[0]) == sorted(names)


def test_of_more_labels_the_training_rows_choose_five(tiny, tmp_path):
    names = [f"n{n}" for n in range(15)]

    def concepts(n, _):
        return f"n{n % 15}|n{10 + n % 5}" if n < 120 else f"n{n % 15}|n{n % 2}"

    assert sorted(probed(tiny, tmp_path, names, concepts)[0]) == names[10:]


def test_chexpert_has_its_competition_findings_whatever_its_title(tiny, tmp_path):
    names = COMPETITION["chexpert"][:4]

    def found(title):
        return probed(tiny, tmp_path, names, lambda n, old: f"{old}|{names[n % 4]}", title)

    (tmp_path / "stanford").mkdir()
    (tmp_path / "stanford" / "cohort.json").write_text('{"choices": {"corpus": "chexpert"}}')
    assert found("stanford") == (list(names), ["pleural effusion"])
    assert set(found("CheXpert")[0]) == {*names, *LEAVES}


def test_labels_that_cannot_be_probed_are_named(tiny, tmp_path):
    def concepts(n, old):
        return f"{old}|always|unheard|{'early' if n < 120 else 'late'}"

    kept, left_out = probed(tiny, tmp_path, ["always", "early", "late"], concepts)
    assert set(kept) == set(LEAVES)
    assert set(left_out) == {"always", "early", "late", "unheard"}


def test_a_corpus_with_nothing_to_probe_is_refused(study, tmp_path):
    with pytest.raises(HarpError, match="bare has no label to probe"):
        Task.of(study.lab, relabelled(tmp_path / "bare", lambda *_: ""))


def test_codes_lie_between_the_floor_and_the_ceiling(study):
    diagnostics.ceiling(study, "t")
    study.score("t", HARP, "auroc")
    records = study.records("t", metric="auroc", split="test")
    dense, codes = records["value"]
    task, plain = Task.of(study.lab), study.lab.runs(arm("plain"))
    shuffled = np.mean([probe(task, run, shuffled=True)["auroc"][0] for run in plain])
    assert dense > codes > shuffled + 0.15
    assert shuffled == pytest.approx(0.5, abs=0.12)
    assert ((records["low"] < records["value"]) & (records["value"] < records["high"])).all()
    logits = [probe(task, run)["logits"] for run in study.lab.runs(HARP)]
    expected = [roc_auc_score(task.test.truth(task.concepts), scores) for scores in logits]
    assert study.records("t", by_seed=True, method="HARP")["value"].tolist() == pytest.approx(
        expected
    )


def test_test_labels_have_no_say_in_the_probe(study, tmp_path):
    other = relabelled(tmp_path / "other", lambda n, old: old if n < 140 else LEAVES[n % 6])
    ours, theirs = (probe(Task.of(study.lab, name), None) for name in (None, other))
    np.testing.assert_array_equal(ours["logits"], theirs["logits"])
    assert ours["auroc"][0].mean() > theirs["auroc"][0].mean() + 0.2


def test_comparisons_are_paired_corrected_and_fitted_once(study, monkeypatch):
    study.score("t", [HARP, BASELINE], "auroc")
    monkeypatch.setattr("sklearn.linear_model.LogisticRegression.fit", None)
    study.compare("change", HARP, "auroc", against=BASELINE)
    diagnostics.by_label(study, "labels", HARP, against=BASELINE)
    change = study.value("change", "auroc_change")
    assert change == pytest.approx(-np.diff(study.records("t")["value"]).item())
    assert change == pytest.approx(
        study.records("labels", metric="auroc_label_change")["value"].mean()
    )
    task, corrected = Task.of(study.lab), []
    for runs in zip(study.lab.runs(HARP), study.lab.runs(BASELINE), strict=True):
        a, b = (probe(task, run)["logits"].T for run in runs)
        corrected.append(stats.holm(list(map(delong, a, b, task.test.truth(task.concepts).T))))
    shown = study.records("labels", metric="auroc_p")["value"]
    np.testing.assert_allclose(shown, np.max(corrected, axis=0))


def test_a_label_with_one_positive_is_described_but_not_tested(study, tmp_path):
    rare = relabelled(tmp_path / "rare", lambda n, old: old + "|device" * (n in (0, 2, 199)))
    study.score("t", HARP, "auroc", corpus=rare)
    diagnostics.by_label(study, "labels", HARP, against=BASELINE, corpus=rare)
    records = study.records("labels", item="device").set_index("metric")
    assert records.loc["auroc_p", "text"] == "not tested"
    assert records.loc["auroc_label", ["value", "low"]].isna().tolist() == [False, True]
    assert study.records("t")["low"].notna().all()
