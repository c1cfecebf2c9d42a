"""No class for a stranger, on the bundled SigLIP sets and on drawn rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from harp_tools.explain import HCEPClassifier, explain, explain_with
from harp_tools.io.data import load_data


@pytest.fixture(scope="module")
def imagenette(tmp_path_factory):
    explain("imagenette-siglip", None, folder := tmp_path_factory.mktemp("strangers") / "model")
    return folder


def test_imagenettes_rows_keep_their_leaf_and_cifars_lose_it(imagenette, tmp_path):
    explain_with(imagenette, "cifar100-siglip", tmp_path / "out")
    classes, shares = HCEPClassifier.load(imagenette).classes_, []
    for folder in (imagenette, tmp_path / "out"):
        table = pd.read_csv(folder / "paths.csv", keep_default_na=False)
        has_leaf = table["path"].str.split("|").str[-1].isin(classes)
        assert (has_leaf != table["far"]).all()
        shares.append(has_leaf.mean())
    assert shares[0] >= 0.93 and shares[1] <= 0.06


def test_blank_images_and_another_encoders_features_get_no_path(imagenette):
    # What google/siglip-base-patch16-224 makes of a black, a white and a grey image.
    blank = np.load(Path(__file__).with_name("blank-siglip.npy"))
    x = np.vstack([blank, load_data("openi").features[:500]])
    assert not any(HCEPClassifier.load(imagenette).paths(x))


@pytest.mark.parametrize("whiten", [False, True])
def test_a_strangers_path_stops_at_the_deepest_node_that_it_resembles(whiten):
    parent = {0: "left", 1: "left", 2: "right", 3: "right", "left": "root", "right": "root"}
    y, eye = np.arange(400) % 4, np.eye(12)
    x = eye[y] + eye[8 + y // 2] + np.random.default_rng(0).normal(0, 0.05, (400, 12))
    fitted = HCEPClassifier(parent, whiten=whiten).fit(x, y)
    member, between, foreign = eye[0] + eye[8], 0.55 * eye[0] + 0.45 * eye[1] + eye[8], eye[11]
    assert fitted.paths([member, between, foreign]) == [["left", "0"], ["left"], []]
    assert fitted.predict([between]) == [0]
