"""A parameter is converted to its type or refused, wherever it comes from."""

import json
import subprocess
import sys

import jupytext
import pytest

from harp_core import HarpError
from harp_tools.io.files import bundled
from harp_tools.runs.presets import resolve
from harp_tools.study.chapter import Study


@pytest.mark.parametrize(
    ("name", "given", "wanted"),
    [
        ("centre", "false", False),
        ("centre", "False", False),
        ("pre_bias", "true", True),
        ("lr", "2e-3", 0.002),
        ("curvature", 2, 2.0),
        ("k", "8", 8),
        ("data", "runs/lr=1e-3", "runs/lr=1e-3"),
        ("data", 2024, "2024"),
        ("external", "a=1, b", ("a=1", "b")),
        ("external", "", ()),
        ("external", "[]", ()),
        ("external", "[nih]", ("nih",)),
        ("external", " [nih, no] ", ("nih", "no")),
        ("external", '["nih", "a, b"]', ("nih", "a, b")),
        ("external", "('nih',)", ("nih",)),
        ("photographs", "'a', 'b'", ("a", "b")),
        ("photographs", "[2024] scans, b (old)", ("[2024] scans", "b (old)")),
        ("precision", "bfloat16", "bfloat16"),
    ],
)
def test_values_take_their_fields_type(name, given, wanted):
    found = getattr(resolve("open", {name: given}), name)
    assert (found, type(found)) == (wanted, type(wanted))


@pytest.mark.parametrize(
    ("name", "given"),
    [
        *[("centre", "maybe"), ("k", 2.5), ("k", True), ("k", 0), ("lr", "nan"), ("lr", "inf")],
        *[("curvature", -1), ("seeds", 0), ("reduction", "median"), ("lambda_s", "0,01")],
    ],
)
def test_a_bad_value_is_refused_by_name(name, given):
    with pytest.raises(HarpError, match=f"^{name} "):
        resolve("open", {name: given})


@pytest.mark.parametrize(("typo", "meant"), [("lamda_s", "lambda_s"), ("Epochs", "epochs")])
def test_a_typo_stops_with_a_suggestion(typo, meant, tmp_path):
    (path := tmp_path / "mine.yml").write_text(f"{typo}: 1\n")
    with pytest.raises(HarpError, match=rf"mine\.yml.*Did you mean {meant}\?"):
        resolve(str(path))
    with pytest.raises(HarpError, match=rf"Did you mean {meant}\?"):
        Study("geometry", {"preset": "open", "curvature": None, typo: 0})


def test_a_notebook_reads_the_presets_parameters_that_it_declares_in_their_types():
    notebook = {"epochs": "2", "lr": "2e-3", "__annotations__": {"epochs": int, "lr": float}}
    Study("mine", notebook)
    assert (notebook["epochs"], notebook["lr"]) == (2, 0.002)


def test_a_yaml_preset_is_read_by_type_and_yields_to_parameters(tmp_path):
    path = tmp_path / "lr=1e-3.yml"
    path.write_text("lr: 1e-3\nlambda_s: 5e-1\ncentre: false\ndata: no\nexternal: [a, 7]\nk: 3\n")
    p = resolve(str(path), {"k": "5"})
    assert (p.lr, p.lambda_s, p.centre, p.k) == (0.001, 0.5, False, 5)
    assert (p.data, p.external) == ("no", ("a", "7"))


@pytest.mark.parametrize("text", [b"- k\n", b"k: [1\n", b"preset: x\n", b"k: {a: 1}\n", b"\xff\0"])
def test_a_malformed_preset_is_named(tmp_path, text):
    (path := tmp_path / "mine.yml").write_bytes(text)
    with pytest.raises(HarpError, match=r"mine\.yml"):
        resolve(str(path))


def papermill(folder, monkeypatch, *words):
    monkeypatch.delenv("HARP_RESULTS")
    jupytext.write(jupytext.read(bundled("notebooks", "geometry.py")), folder / "in.ipynb")
    command = [sys.executable, "-m", "papermill", "in.ipynb", "out.ipynb", *words]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.mark.slow
def test_plain_papermill_stops_at_a_typo(tmp_path, monkeypatch):
    done = papermill(tmp_path, monkeypatch, "-p", "lamda_s", "0")
    assert done.returncode and "Did you mean lambda_s?" in done.stderr
    assert not (tmp_path / "harp-results").exists()


@pytest.mark.slow
def test_plain_papermill_converts_its_parameters(tmp_path, monkeypatch):
    (tmp_path / "a=b.yml").write_text("lambda_s: 1e-3\n")
    words = ["-p", "preset", "a=b.yml", "-p", "centre", "false", "-p", "curvature", "2"]
    done = papermill(tmp_path, monkeypatch, *words, "-y", "{lr: 2e-3, embedding_epochs: 2}")
    assert done.returncode == 0, done.stderr
    saved = json.loads((tmp_path / "harp-results" / "geometry" / "settings.json").read_text())
    wanted = {"lambda_s": 0.001, "centre": False, "curvature": 2.0, "lr": 0.002}
    assert {name: saved["settings"][name] for name in wanted} == wanted
