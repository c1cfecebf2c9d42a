"""Models as the release 05e59ea wrote them keep their codes and paths."""

import json
from pathlib import Path

import numpy as np
import pytest

from harp_tools.explain import HCEPClassifier, explain_with

STORED = Path(__file__).parents[1] / "fixtures" / "release-05e59ea" / "classifier"


@pytest.mark.parametrize("name", ["plain", "whitened", "saved"])
def test_an_earlier_model_gives_the_same_codes_and_paths(name, tmp_path):
    expected = json.loads((STORED / f"{name}.json").read_text())
    x = np.load(STORED / "data" / "features.npy")[200:]
    HCEPClassifier.load(STORED / name).save(tmp_path / "again")
    for folder in (STORED / name, tmp_path / "again"):
        model = HCEPClassifier.load(folder)
        np.testing.assert_allclose(model.transform(x), expected["codes"], atol=1e-4)
        assert ["|".join(path) for path in model.paths(x)] == expected["paths"]
    table = explain_with(STORED / name, STORED / "data", tmp_path / "out")
    assert table["path"].tolist() == expected["paths"]
    assert table["far"].tolist() == expected["far"]
    explain_with(STORED / name, STORED / "data", tmp_path / "all", split="all")
    assert json.loads((tmp_path / "all/summary.json").read_text())["scored"] == 40, "no train row"
