"""Damaged, newer, stale and foreign files: one clear message, and nothing is overwritten."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from downloads import write_nih
from faults.harness import contents
from safetensors.torch import load_file, save_file

from harp_core import HarpError
from harp_tools.cli import harp
from harp_tools.io import files
from harp_tools.io.outputs import Output

STORED = Path(__file__).parents[1] / "fixtures" / "format-1"
OPTIONS = " ".join(json.loads((STORED / "expected.json").read_text())["options"])
TRAIN = f"train data --method harp --out harp -p epochs 3 {OPTIONS}"
AUDIT = "audit data --dictionary harp --min-support 3 --no-probes --out audit"


@pytest.fixture(autouse=True)
def copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))


def refused(command, message):
    before = contents(Path.cwd())
    with pytest.raises(HarpError, match=message):
        CliRunner().invoke(harp, command.split(), catch_exceptions=False)
    assert contents(Path.cwd()) == before


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("harp/.harp.json", TRAIN),
        ("harp/harp.json", TRAIN),
        ("harp/cfg.json", AUDIT),
        ("data/features.json", "encode data --overwrite"),
        ("data/cohort.json", "prepare nih nih --out data"),
    ],
)
def test_a_newer_format(name, command):
    write_nih("nih", patients=3)
    Path(name).write_text(json.dumps(json.loads(Path(name).read_text()) | {"format_version": 2}))
    refused(command, f"{name} has format version 2.*Upgrade")


@pytest.mark.parametrize("name", [".harp.json", "harp.json", "cfg.json", "trainer.safetensors"])
def test_a_truncated_checkpoint(name):
    os.truncate(f"harp/{name}", 20)
    refused(TRAIN, f"{name} is cut short")


@pytest.mark.parametrize("name", ["trainer", "head"])
def test_a_checkpoint_with_another_runs_file(name):
    shutil.copy(f"anchored/{name}.safetensors", "harp")
    refused(TRAIN, f"{name}.safetensors does not fit")


def test_a_checkpoint_without_some_of_its_moments():
    state = load_file(path := "harp/trainer.safetensors")
    save_file({k: v.clone() for k, v in state.items() if not k.endswith("0.exp_avg")}, path)
    refused(TRAIN, "trainer.safetensors does not fit")


def test_a_checkpoint_of_features_that_have_changed():
    np.save("data/features.npy", np.load("data/features.npy") * 2)
    refused(TRAIN, "differs in its data")


def test_a_damaged_cache(tmp_path):
    CliRunner().invoke(harp, TRAIN.split(), catch_exceptions=False)
    (entry,) = Path(os.environ["HARP_CACHE"]).glob("embeddings/*.npz")
    os.truncate(entry, 100)
    refused(TRAIN.replace("epochs 3", "epochs 4", 1), f"{entry.name} is damaged. Delete it")


def test_someone_elses_cohort_file():
    write_nih("nih", patients=3)
    Path("mine").mkdir()
    Path("mine/cohort.json").write_text('{"patients": 12}')
    refused("prepare nih nih --out mine", "cohort.json is not empty")


def fill(path):
    with Output(path, "book").folder() as draft:
        (draft / "html/book").mkdir(parents=True)
        (draft / "html/book/one.html").touch()


@pytest.mark.parametrize("name", ["html/CNAME", "html/book/.notes", "html/mine/one.html"])
def test_a_users_file_in_a_subfolder(name):
    fill("out")
    Path("out/html/.DS_Store").touch()
    fill("out")
    Path("out", name).parent.mkdir(exist_ok=True)
    Path("out", name).write_text("mine")
    with pytest.raises(HarpError, match=f"did not write .*{name}"):
        fill("out")
    assert Path("out", name).read_text() == "mine"


def test_an_empty_folder_does_not_pass_for_the_new_output():
    Path("harp").rename(".harp.harp-previous")  # as a kill between the two renames leaves it
    Path("harp").mkdir()
    files.recover_folder("harp")
    assert contents("harp") == contents(STORED / "harp")
