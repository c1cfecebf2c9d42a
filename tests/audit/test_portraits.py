"""Portraits, on images that are a known function of the features."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.numpy import load_file

from harp_core.dictionary import Dictionary
from harp_tools.audit import audit_folder, portraits, run
from harp_tools.io.data import load_data

#: Feature j lightens the j-th quarter of the picture, from the top.
BANDS = np.eye(4).repeat(24, axis=1)[:, :, None].repeat(96, axis=2)


def write_pictures(folder, x):
    np.save(folder / "features.npy", x)
    for number, pixels in enumerate(255 * np.tensordot(x, BANDS, 1)):
        Image.fromarray(pixels.astype("u1")).save(folder / f"{number}.png")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    x = np.random.default_rng(0).random((150, 4))
    write_pictures(tmp_path, x)
    rows = {"id": range(150), "concepts": np.where(x[:, 0] > 0.5, "top", "")}
    pd.DataFrame(rows).assign(image=[f"{n}.png" for n in range(150)]).to_csv(
        tmp_path / "rows.csv", index=False
    )
    weights = {"encoder": torch.eye(4), "decoder": 2 * torch.eye(4)}
    model = Dictionary(
        **weights, encoder_bias=torch.full((4,), -0.5), decoder_bias=torch.zeros(4), k=4
    )
    monkeypatch.setattr(run, "load_dictionary", lambda path: model)
    return tmp_path


def audited(folder):
    return audit_folder(folder, folder / "out", dictionary="model", probes=False)


def test_an_atom_is_drawn_where_it_changes_the_users_images(folder):
    found = audited(folder)
    assert found.summary["portraits_explained"] > 0.99
    grey, change = np.hsplit(found.portraits[0].astype(int), 2)
    assert grey[:24].mean() / 255 == pytest.approx(1, abs=0.06)  # the mean, and twice a quarter
    assert grey[24:].mean() / 255 == pytest.approx(0.5, abs=0.05)
    assert change[12, 48] == pytest.approx(portraits.LIGHTER, abs=6) and change[24:].min() > 240
    text = (folder / "out" / "index.html").read_text("utf-8")
    assert text.count("A computed picture, of no patient.") == 4 and "held-out images" in text


@pytest.mark.parametrize(
    ("fault", "words"), [("few", "need 100 patients"), ("unrelated", "predict nothing")]
)
def test_there_are_none_where_the_map_cannot_be_trusted(folder, fault, words):
    if fault == "few":
        for number in range(60):
            (folder / f"{number}.png").write_text("damaged")
    else:
        np.save(folder / "features.npy", np.random.default_rng(3).random((150, 4)))
    found = audited(folder)
    assert not found.portraits and any(words in warning for warning in found.warnings)


def changed(folder, **columns):
    rows = pd.read_csv(folder / "rows.csv", keep_default_na=False)
    rows.assign(**columns).to_csv(folder / "rows.csv", index=False)


def test_they_need_100_patients_and_not_100_rows(folder):
    changed(folder, patient=np.arange(150) % 99)
    assert not audited(folder).portraits


def test_one_patients_burnt_in_name_is_not_drawn(folder):
    """The patient has a third of the rows, and a feature of their own."""
    x, own = np.load(folder / "features.npy"), np.arange(150) < 50
    x[:, 3] = own
    write_pictures(folder, x)
    changed(folder, patient=np.where(own, 0, np.arange(150)))
    drawn = portraits.fit(load_data(folder), np.arange(150), 0)
    assert abs(drawn.mean_image + drawn.change(np.eye(4)[3]))[72:].max() < 0.1
    assert set(audited(folder).portraits) == {0, 1, 2}


def test_an_unlabelled_row_may_have_no_features(folder):
    x = np.load(folder / "features.npy")
    changed(folder, concepts=["?", *np.where(x[1:, 0] > 0.5, "top", "")])
    x[0] = np.nan
    np.save(folder / "features.npy", x)
    assert audited(folder).summary["portraits_explained"] > 0.99


def test_restricted_images_are_not_opened(folder):
    (folder / "cohort.json").write_text(json.dumps({"restricted": True}))
    assert not audited(folder).portraits
    assert "base64" not in (folder / "out" / "index.html").read_text("utf-8")


@pytest.mark.parametrize("name", ["openi", "nih"])
def test_the_bundled_map_follows_the_data_cards_formula(name):
    data = load_data(name)
    t = {key: value.astype(float) for key, value in load_file(data.folder / portraits.FILE).items()}
    drawn, x = portraits.stored(data), data.features[0].astype(float)
    wanted = t["mean_image"] + np.einsum(
        "m,mk,kab->ab", x - t["mean_features"], t["weights"], t["basis"]
    )
    found = drawn.draw(x - drawn.mean_features)[:, :96, 0] / 255
    np.testing.assert_allclose(found, wanted.clip(0, 1), atol=0.003)
    np.testing.assert_allclose(
        drawn.mean_features, data.features[data.select("train")].mean(0, float), atol=0.25
    )
    assert 0.5 < drawn.explained < 0.7
