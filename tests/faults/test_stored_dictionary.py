"""A dictionary of release 05e59ea opens, knows its rows and resumes. Never edit the fixture."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from harp_tools.audit.origin import trace
from harp_tools.io.checkpoints import load_dictionary
from harp_tools.io.data import load_data
from harp_tools.io.progress import silent
from harp_tools.train import train_dictionary

STORED = Path(__file__).parents[1] / "fixtures" / "release-05e59ea" / "dictionary"
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.fixture(autouse=True)
def copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))


def train(epochs):
    parameters = EXPECTED["parameters"] | {"epochs": epochs}
    return train_dictionary("data", "plain", "model", parameters=parameters, device="cpu")


def assert_knows_its_rows():
    """In reverse order, which the data's fingerprint would not match."""
    data = load_data("data")
    data = replace(data, features=data.features[::-1], patients=data.patients[::-1])
    origin = trace("model", data, other=False, progress=silent)
    assert origin.split.tolist() == EXPECTED["split"][::-1]
    assert origin.trained.sum() == 36


def test_the_codes_and_the_training_rows():
    codes = load_dictionary("model").encode(load_data("data").features[:3])
    np.testing.assert_allclose(codes.toarray(), EXPECTED["codes"], atol=1e-4, rtol=1e-4)
    assert_knows_its_rows()


def test_training_resumes():
    np.testing.assert_allclose(train(3).history[-3:, :2], EXPECTED["resumed"], rtol=1e-3)
    assert_knows_its_rows()


@pytest.mark.parametrize("epochs", [2, 3])
def test_resuming_removes_the_hashes_of_ids_and_the_path_even_with_no_epoch_left(epochs):
    train(epochs)
    assert load_file("model/rows.safetensors").keys() == {"features", "sketches", "parts"}
    assert not [path for path in Path("model").iterdir() if b"/home/" in path.read_bytes()]
    assert_knows_its_rows()
    if epochs == 2:
        test_the_codes_and_the_training_rows()
        test_training_resumes()
