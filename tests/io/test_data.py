import os
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from harp_core import HarpError
from harp_core.ontology import Concept, Ontology
from harp_tools.io import data as module
from harp_tools.io.data import Data, load_data

ROWS = """ID,Patient,Split,Concepts
a,p1,Train,Edema | mass
b,p1,train,edema|oedema|odd
c,,validate,?
d,,test,
"""


@pytest.fixture
def make(tmp_path):
    def make(rows=ROWS, features=None, name="set"):
        (folder := tmp_path / name).mkdir(parents=True, exist_ok=True)
        (folder / "rows.csv").write_text(rows)
        if features is None:
            features = np.ones((rows.count("\n") - 1, 3), np.float16)
        np.save(folder / "features.npy", features)
        return folder

    return make


def test_a_folder(make):
    (make() / "features.json").write_text('{"title": "Mine", "unit": "image"}')
    data = load_data(make())
    assert (data.name, data.title, data.unit) == ("set", "Mine", "image")
    assert (data.encoder, data.has_split, data.notes) == ("unknown encoder", True, ())
    assert isinstance(data.features, np.memmap)
    assert data.concepts == [("Edema", "mass"), ("edema", "oedema", "odd"), None, ()]
    assert data.patients.tolist() == [0, 0, 1, 2]
    chosen = [data.select(name).tolist() for name in ("train", "val", "test", "all")]
    assert chosen == [[0, 1], [2], [3], [0, 1, 2, 3]]


def test_labels(make):
    data = load_data(make())
    plain = data.labels()
    assert plain.names == ["Edema", "mass", "odd", "oedema"]
    assert plain.matrix.sum(axis=0).tolist() == [2, 1, 1, 1]
    mapped = data.labels(Ontology([Concept("M", "mass"), Concept("E", "edema", ("oedema",))], []))
    assert mapped.matrix.toarray().tolist() == [[1, 1], [0, 1], [0, 0], [0, 0]]
    assert (mapped.known.tolist(), mapped.unmapped) == ([True, True, False, True], {"odd": 1})


@pytest.mark.parametrize(
    ("rows", "concepts", "note"),
    [
        ("id,label\na,cat\nb,?\n", [("cat",), None], ""),
        ("id,x,y,age\na,1,0.0,40\nb,,TRUE,1\nc,?,0,2\n", [("x",), ("y",), None], ": x, y. Blank"),
        ("id,concepts\na,lung\xa0mass|lung mass\n", [("lung mass",)], ""),
        ("id,image\na,a.png\n", [None], "unknown"),
        ("id,concepts\na,NA\n", [("NA",)], "'NA' (line 2"),
    ],
)
def test_where_concepts_come_from(make, rows, concepts, note):
    data = load_data(make(rows), features=False)
    assert (data.concepts, data.features.shape) == (concepts, (len(concepts), 0))
    assert note in " ".join(data.notes)


def test_a_drawn_split_keeps_patients_whole_in_any_order(make):
    lines = [f"r{i},p{i // 2}\n" for i in range(200)]
    forward = make("id,patient\n" + "".join(lines))
    backward = make("id,patient\n" + "".join(lines[::-1]), name="backward")
    split = load_data(forward).split.tolist()
    assert Counter(split) == {"train": 120, "val": 20, "test": 60}
    assert split[::2] == split[1::2]
    assert split == load_data(backward).split.tolist()[::-1]
    assert split != load_data(forward, seed=1).split.tolist()


@pytest.mark.parametrize(
    ("rows", "features", "message"),
    [
        ("id\n", None, "no rows"),
        ("id,x\n,1\n", None, "line 2: the id is blank"),
        ("id\na\nb\na\n", None, "line 4: the id 'a' is also on line 2"),
        ("id,split\na,eval\n", None, "line 2: the split is 'eval'"),
        ("id,concepts\na,x|?\n", None, "line 2.*mixes"),
        (ROWS.replace("train", "test"), None, r"'p1' is in train \(line 2\) and in test \(line 3"),
        (ROWS, np.ones((5, 2)), "5 rows but rows.csv has 4"),
        (ROWS, np.ones((4, 2), int), "int64"),
        (ROWS, np.ones(4), "rows × tokens × features"),
        (ROWS, np.ones((4, 2), object), "pickled"),
    ],
)
def test_refusals(make, rows, features, message):
    with pytest.raises(HarpError, match=message):
        load_data(make(rows, features))


@pytest.mark.parametrize("kept", [0, 40, -2])
def test_features_cut_short(make, kept):
    path = make() / "features.npy"
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(HarpError, match="cut short"):
        load_data(path.parent)


@pytest.mark.parametrize(("split", "message"), [("val", "no 'val' rows"), ("eval", "no split")])
def test_select_refuses(make, split, message):
    with pytest.raises(HarpError, match=message):
        load_data(make("id,split\na,train\n")).select(split)


def test_bundled_names(make, tmp_path, monkeypatch):
    ours = make(name="data/chest")
    monkeypatch.setattr(module.files, "bundled", tmp_path.joinpath)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "chest").mkdir()
    assert load_data("chest").folder == ours
    with pytest.raises(HarpError, match="bundled set: chest"):
        load_data("chets")
    mine = make(name="chest")
    with pytest.raises(HarpError, match="both"):
        load_data("chest")
    assert load_data("./chest").folder == mine


def test_the_fingerprint_follows_content(make):
    first = load_data(make()).fingerprint
    assert load_data(make(ROWS.replace(",", ";"), name="copy")).fingerprint == first
    edits = [("mass", "cyst"), ("b,p1", "b,p2"), ("test", "val"), ("\nd,", "\ne,")]
    others = {load_data(make(ROWS.replace(*edit))).fingerprint for edit in edits}
    others.add(load_data(make(features=np.zeros((4, 3), np.float16))).fingerprint)
    assert len(others - {first}) == 5


def test_non_finite_features_are_named(make, monkeypatch):
    monkeypatch.setattr(module, "_CHUNK_BYTES", 16)
    with pytest.raises(HarpError, match="id 'd'"):
        _ = load_data(make(features=np.array([[0], [1], [2], [np.inf]]))).fingerprint


def test_big_features_are_hashed_once(make, monkeypatch):
    monkeypatch.setattr(module, "_MEMO_BYTES", 0)
    data = load_data(folder := make())
    first = data.fingerprint
    assert replace(data, features=data.features[:, :2]).fingerprint != first
    with monkeypatch.context() as patch:
        patch.setattr(Data, "_hash_features", None)
        assert load_data(folder).fingerprint == first
    assert load_data(make(features=np.zeros((4, 3)))).fingerprint != first


@pytest.mark.parametrize("event", ["saved over", "replaced", "removed"])
def test_features_that_change_are_noticed(make, event):
    path = make() / "features.npy"
    os.utime(path, (1, 1))  # or a fast machine saves twice within one tick of the clock
    data = load_data(path.parent)
    path.chmod(0o640)
    data.check_unchanged()
    if event == "removed":
        path.unlink()
    else:
        np.save(other := path if event == "saved over" else path.with_stem("new"), -data.features)
        other.replace(path)
    with pytest.raises(HarpError, match=r"features\.npy .* during the run"):
        data.check_unchanged()


@pytest.mark.parametrize("name", ["cohort.json", "Cohort.json.txt", "features.json"])
@pytest.mark.parametrize("value", ["true", '"ture"', "null", 'true, "restricted": false', "false"])
def test_only_false_means_open(make, name, value):
    (make() / name).write_text(f'{{"restricted": {value}}}')
    assert load_data(make()).restricted == (value != "false")


@pytest.mark.parametrize("text", ['{"Restriced": true}', '{"restricted": True}', "", "[true]"])
def test_a_damaged_mark_is_refused(make, text):
    (make() / "cohort.json").write_text(text)
    with pytest.raises(HarpError, match=r"cohort\.json"):
        load_data(make())


def test_a_view_has_one_spelling(make):
    data = load_data(make("id,view\na,PA\nb,PA.\nc,\uff30\uff21\nd,p.a.\ne,AP\n"))
    assert data.rows["view"].tolist() == ["PA"] * 4 + ["AP"]
    assert data.views.tolist() == ["pa"] * 4 + ["ap"]
