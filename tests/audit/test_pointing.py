"""`harp mosaics`, on classes that any encoder can tell apart, and on some that none can."""

import json

import numpy as np
import pytest
from models import write_classes, write_tiny_model
from PIL import Image

from harp_core import HarpError
from harp_tools.audit import mosaics, pointing
from harp_tools.audit.heat import HeatMaps

COLOURS = ["red", "lime", "blue", "yellow"]
SMALL = {"per_class": 4, "atoms": 16, "k": 2, "epochs": 20, "device": "cpu"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """It sees only the middle half of each side."""
    folder = write_tiny_model(tmp_path_factory.mktemp("model"))
    about = json.loads((folder / "preprocessor_config.json").read_text())
    (folder / "preprocessor_config.json").write_text(json.dumps(about | {"size": 64}))
    return folder


def test_plain_colours_are_found_but_not_by_maps_that_are_turned(tmp_path, model, monkeypatch):
    folder = write_classes(tmp_path, COLOURS)
    table = mosaics(folder, encoder=model, **SMALL).set_index("class")
    assert table["cases"].tolist() == [32, 32, 32, 32, 128]
    assert table.loc["(all)", "trained"] > 0.9 and (table["chance"] == 0.25).all()

    right = HeatMaps.of_row
    monkeypatch.setattr(HeatMaps, "of_row", lambda *given: right(*given)[:, ::-1])
    assert mosaics(folder, encoder=model, **SMALL)["trained"].iloc[-1] < 0.1


def test_two_classes_that_look_alike_score_near_chance(tmp_path, model):
    table = mosaics(write_classes(tmp_path, ["grey"] * 2, 30), encoder=model, **SMALL)
    assert table["cases"].iloc[-1] == 52 and table["trained"].iloc[-1] < 0.45


def test_a_silent_atom_is_a_miss_even_in_the_first_quarter():
    class Silent:
        def of_row(self, row, atoms):
            return np.zeros((len(atoms), 2, 2))

    cases = pointing._cases(Silent(), dict.fromkeys("abcd", 0), np.array([list("abcd")]))
    assert cases["silent"].all() and not cases["hit"].any()


def test_each_picture_fills_its_quarter_of_what_the_encoder_sees(tmp_path):
    files = [tmp_path / f"{colour}.png" for colour in COLOURS]
    for file in files:
        Image.new("RGB", (50, 30), file.stem).save(file)
    box = (28, 28, 420, 420)
    seen = pointing._mosaic(files, box).crop(box).resize((2, 2), Image.Resampling.BOX)
    expected = [[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [255, 255, 0]]]
    assert np.asarray(seen).tolist() == expected


def test_too_few_pictures_are_refused_before_any_encoding(tmp_path):
    with pytest.raises(HarpError, match="--per-class is 25"):
        mosaics(write_classes(tmp_path, COLOURS), encoder="absent")
