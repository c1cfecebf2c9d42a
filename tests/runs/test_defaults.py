"""A study needs nothing but its data: the ontology, τ and the external corpora follow from it."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from synthetic import TINY, write_data, write_photographs

from harp_core import HarpError
from harp_core.methods import register
from harp_tools.io.ontologies import load_ontology
from harp_tools.runs.lab import Lab
from harp_tools.runs.presets import changes, default_support, origin, resolve, vary
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study import Study, arm

SMALL = {name: value for name, value in TINY.items() if name != "min_support"}
SMALL |= {"seeds": 1, "epochs": 1, "embedding_epochs": 1}
CHEST, OWN = "the chest ontology", "its own hierarchy"
#: The ontology, τ and external corpora of each bundled set.
BUNDLED = {
    "cifar100": (OWN, 20, ()),
    "cifar100-siglip": (OWN, 20, ()),
    "imagenette": (OWN, 50, ()),
    "imagenette-siglip": (OWN, 50, ()),
    "tinyimagenet": (OWN, 15, ()),
    "nih": (CHEST, 50, ("kermany",)),
    "kermany": (CHEST, 50, ("nih",)),
    "openi": (CHEST, 50, ("nih", "kermany")),
    "openi-siglip": (CHEST, 50, ()),
}


def labelled(folder, labels, **columns):
    table = write_data(folder) / "rows.csv"
    rows = pd.read_csv(table).assign(concepts=np.resize(labels, 200), **columns)
    rows.to_csv(table, index=False)
    return str(folder)


def leaves(lab):
    labels = lab.labels(lab.data)
    return {labels.names[v] for v in np.flatnonzero(labels.matrix.sum(axis=0))}


@pytest.mark.parametrize("name", BUNDLED)
def test_every_bundled_set_trains_and_scores(name):
    study = Study("trial", SMALL | {"data": name, "batch_size": 4096})
    found = study.lab.ontology_name, study.preset.min_support, study.preset.external
    assert found == BUNDLED[name] and not study.lab.labels(study.data).unmapped
    study.score("t", "harp")
    assert 1 <= study.value("t", "cfs") <= SMALL["atoms"]
    if found[0] == CHEST:
        assert study.ontology.concepts == load_ontology("chest").concepts
    if name.startswith("cifar"):
        assert study.value("t", "concepts") == 100 and len(study.lab.source.rows) == 5000


@pytest.mark.parametrize("labels", [["cat", "dog", "Cat", "fox"], ["mass", "dog|opacity", "fox"]])
def test_flat_labels_are_concepts_for_every_method_and_metric(tmp_path, labels):
    register("mine", targets=lambda s: s.labels.toarray(), term=lambda b: b.x.mean() * 0)
    folder = labelled(tmp_path / "pets", labels, split=["train"] * 140 + ["test"] * 60)
    study = Study("trial", SMALL | {"data": folder})
    names = {name.lower() for cell in labels for name in cell.split("|")}
    assert {name.lower() for name in leaves(study.lab)} == names
    assert study.lab.ontology_name == "flat labels" and study.ontology.depth.max() == 1
    controls = [arm("harp", control=c) for c in ("shuffled", "constant", "rewired")]
    arms = ["harp", *controls, "supervised", "anchored", "mine"]
    study.score("t", arms)
    study.compare("t", "harp", "cfs", "auroc", "dw", "best_atom", against="plain")
    assert (study.records("t", metric="concepts")["value"] == len(names)).all()
    assert np.isfinite([study.value("t", f"{m}_change") for m in ("auroc", "dw")]).all()


def test_labels_beside_chest_findings_join_the_ontology(tmp_path):
    folder = labelled(tmp_path / "d", ["mass", "nodule", "Grade 2", "No Finding", "edema"])
    lab, chest = Lab(resolve("open", {"data": folder})), load_ontology("chest")
    assert lab.ontology.concepts[:-1] == chest.concepts and "Grade 2" in leaves(lab)
    assert lab.ontology.depth[-1] == 1 and list(lab.labels(lab.data).unmapped) == ["No Finding"]
    given = Lab(resolve("open", {"data": folder, "ontology": "chest"}))
    assert given.ontology.concepts == chest.concepts and given.ontology_name == CHEST


def test_a_rare_label_of_restricted_data_is_no_concept(tmp_path):
    folder = labelled(tmp_path / "d", ["cat", "dog"] * 99 + ["Ann Smith"] * 2)
    assert "Ann Smith" in Lab(resolve("open", {"data": folder})).ontology.names
    Path(folder, "cohort.json").write_text('{"restricted": true}')
    assert Lab(resolve("open", {"data": folder})).ontology.names == ["(root)", "cat", "dog"]


def test_keys_origin_and_workers_see_the_hierarchy(tmp_path, monkeypatch):
    folder = write_photographs(tmp_path / "photos")
    monkeypatch.chdir(tmp_path)

    def keys():
        lab = Lab(resolve("open", SMALL | {"data": "photos"}))
        assert pickle.loads(pickle.dumps(lab)).ontology_key == lab.ontology_key
        return lab.runs(arm("harp"))[0].entry.key, origin(lab.preset, {})

    before = keys()
    (folder / "hierarchy.csv").write_text("child,parent\na,x\nb,y\nc,x\n")  # two roots, and no d
    assert all(old != new for old, new in zip(before, keys(), strict=True))
    assert leaves(Lab(resolve("open", {"data": "photos"}))) == set("abcd")


@pytest.mark.parametrize(
    ("counts", "least"), [([50, 3], 50), ([20, 20, 0], 20), ([40, 20, 19, 1], 20), ([0], 50)]
)
def test_the_default_support_falls_only_where_no_concept_has_it(counts, least):
    assert default_support(np.array(counts)) == least


def test_a_given_support_is_obeyed_and_a_default_follows_the_data():
    photos = vary(resolve(), {"data": "cifar100"})
    assert (photos.min_support, photos.external) == (20, ())
    assert changes(photos, resolve()) == {"data": "cifar100"}
    assert vary(photos, {"data": "openi"}) == resolve()
    assert vary(resolve("open", {"min_support": 7}), {"data": "cifar100"}).min_support == 7
    given = vary(photos, {"min_support": 50})
    with pytest.raises(
        HarpError, match="test rows: No concept has 50 rows; the most frequent has 20"
    ):
        ScoredRows.of(Lab(given)).supported(given.min_support)


def test_the_test_rows_do_not_choose_the_reserved_concepts(tmp_path):
    data = {"data": labelled(tmp_path / "d", ["cat", "cat", "dog"])}
    default = Lab(resolve("open", data))
    given = Lab(resolve("open", data | {"min_support": default.preset.min_support}))
    assert default.preset.min_support == 20  # the training rows hold 80 cats and 40 dogs
    assert [len(lab.source.reserved) for lab in (default, given)] == [1, 2]
    assert [lab.source.findings.names for lab in (default, given)] == [["cat"], ["cat", "dog"]]
    assert len({lab.runs(arm("anchored"))[0].entry.key for lab in (default, given)}) == 2


def test_readouts_hold_back_whole_training_patients(tmp_path):
    folder = labelled(tmp_path / "d", ["cat", "dog"], split=["train"] * 140 + ["test"] * 60)
    lab = Lab(resolve("open", {"data": folder}))
    fitted, held = ScoredRows.for_readouts(lab)
    assert sorted([*fitted.rows, *held.rows]) == lab.source.rows.tolist() == list(range(140))
    assert len(held.rows) == 28 and not set(fitted.patients) & set(held.patients)
    with pytest.raises(HarpError, match="no 'val' rows"):
        ScoredRows.of(lab, split="val")


def test_an_origin_reads_large_features_again_only_once_they_change(data_folder, monkeypatch):
    monkeypatch.setattr("harp_tools.io.data._MEMO_BYTES", 0)
    preset = resolve("open", {"data": data_folder})
    first = origin(preset, {})
    with monkeypatch.context() as patch:
        patch.setattr("harp_tools.io.data.file_digest", None)
        assert origin(preset, {}) == first
    np.save(data_folder / "features.npy", np.load(data_folder / "features.npy") + 1)
    assert origin(preset, {}) != first
