"""Which rows `harp explain` scores, and which it shows."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest

from harp_tools.explain import explain, explain_with

NAMES = np.array(["edema", "mass", "nodule"])
OWN = np.arange(600) // 200
X = 3 * np.eye(16)[OWN] + np.random.default_rng(0).normal(size=(600, 16))
SPLIT = np.array(["train", "test"] * 300)


def write(folder, x=X, **columns):
    folder.mkdir()
    np.save(folder / "features.npy", x)
    rows = {"id": [f"MRN{i}" for i in range(len(x))], "label": NAMES[OWN]} | columns
    pd.DataFrame(rows).to_csv(folder / "rows.csv", index=False)
    return folder


def applied(model, data, out):
    notes = []
    explain_with(model, data, out, progress=notes.append)
    return json.loads((out / "summary.json").read_text()), " ".join(notes)


@pytest.fixture
def model(tmp_path):
    explain(write(tmp_path / "data", split=SPLIT), None, tmp_path / "model")
    return tmp_path / "model"


def test_a_model_does_not_score_its_training_rows_under_any_ids(model, tmp_path):
    renamed = write(tmp_path / "renamed", id=range(600))
    summary, notes = applied(model, renamed, tmp_path / "out")
    details = pd.read_csv(model / "details.csv")
    assert summary["accuracy"] == (details["predicted"] == NAMES[OWN][1::2]).mean()
    assert summary["scored"] == 300 and "300 of 600 rows are training rows" in notes
    assert "labels of 300 held-out rows" in notes


def test_test_rows_that_copy_training_rows_are_counted_and_not_scored(tmp_path):
    notes, copies = [], write(tmp_path / "copies", X[::2].repeat(2, axis=0), split=SPLIT)
    summary = explain(copies, None, tmp_path / "out", progress=notes.append)
    assert "accuracy" not in summary
    assert "300 of 300 rows are training rows of the model, or copies" in " ".join(notes)


def test_rows_of_a_class_that_the_model_lacks_are_counted(model, tmp_path):
    other = write(tmp_path / "other", X + 0.01, label=np.where(OWN < 2, "hernia", "nodule"))
    summary, notes = applied(model, other, tmp_path / "out")
    assert summary["scored"] == 200 and "their 400 rows are not scored" in notes


def test_the_model_is_the_same_whatever_the_ids(model, tmp_path):
    explain(write(tmp_path / "b", id=range(600), split=SPLIT), None, tmp_path / "again")
    for name in ("model.json", "model.safetensors"):
        assert (model / name).read_bytes() == (tmp_path / "again" / name).read_bytes()


def test_the_page_opens_on_errors_then_strangers_then_each_class(model):
    details = pd.read_csv(model / "details.csv", index_col="id")
    wrong = details["predicted"] != NAMES[OWN][1::2]
    parts = re.split(r'<h2 id="part-\d">(.*)</h2>', (model / "index.html").read_text())
    assert parts[1::2] == ["Wrong answers", "Strangers", "By class"]
    assert 'id="parts"' in parts[0] and all('href="#parts"' in part for part in parts[2::2])
    errors, strangers, others = (re.findall(r"MRN\d+", part) for part in parts[2::2])
    assert set(errors) == set(details.index[wrong & ~details["far"]])
    assert parts[2].count("wrong: its label is") == len(errors)
    assert set(strangers) == set(details.index[details["far"]])
    assert set(details["predicted"][others]) == set(NAMES)
    assert all(f"<li>{name} " in parts[0] for name in NAMES)


def test_an_only_child_has_no_weight_on_the_page(model, tmp_path):
    shutil.rmtree(model)
    (tmp_path / "h.csv").write_text("child,parent\nedema,fluid\nmass,lump\nnodule,lump\n")
    explain(tmp_path / "data", tmp_path / "h.csv", model)
    page = (model / "index.html").read_text()
    assert set(re.findall(r">(\w+)</th><td>only child", page)) == {"edema"}
