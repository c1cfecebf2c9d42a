"""A dictionary folder holds the whole dictionary, and a damaged one is refused by name."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file

from harp_core import HarpError
from harp_core.settings import Settings
from harp_core.training import train
from harp_tools.io.checkpoints import load_dictionary, load_trained, save_trained
from harp_tools.io.provenance import portable

X = np.random.default_rng(0).normal(100, 20, (40, 6)).astype("f4")
WEIGHTS = "sae_weights.safetensors"


@pytest.fixture(scope="module")
def trained():
    return train(X, Settings(method="plain", atoms=10, k=3, epochs=3, pre_bias=True, lr=0.02))


@pytest.fixture
def folder(tmp_path, trained):
    save_trained(tmp_path / "out", trained)
    return tmp_path / "out"


def test_it_comes_back_exactly(folder, trained):
    loaded = load_trained(folder)
    assert (loaded.settings, loaded.scale) == (trained.settings, trained.scale)
    torch.testing.assert_close(vars(loaded.dictionary), vars(trained.dictionary), rtol=0, atol=0)
    np.testing.assert_array_equal(loaded.history, trained.history)
    assert {path.suffix for path in folder.iterdir()} == {".json", ".safetensors"}


def test_the_two_saelens_files_suffice_on_raw_features(folder, trained):
    config, w = json.loads((folder / "cfg.json").read_text()), load_file(folder / WEIGHTS)
    assert w["W_enc"].shape == (config["d_in"], config["d_sae"]) == w["W_dec"].shape[::-1]
    assert (config["apply_b_dec_to_input"], config["normalize_activations"]) == (False, "none")
    z = np.maximum(X @ w["W_enc"] + w["b_enc"], 0)
    z[z < np.sort(z)[:, [-config["k"]]]] = 0
    wanted = trained.dictionary.decode(trained.dictionary.encode(X))
    np.testing.assert_allclose(z @ w["W_dec"] + w["b_dec"], wanted, rtol=1e-4)


@pytest.mark.parametrize("name", ["cfg.json", "harp.json", WEIGHTS, "head.safetensors"])
@pytest.mark.parametrize("share", [None, 0, 0.5, 0.95])
def test_a_missing_or_truncated_file_is_named(folder, name, share):
    content = (folder / name).read_bytes()
    (folder / name).unlink()
    if share is not None:
        (folder / name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(HarpError, match=name):
        load_trained(folder)


@pytest.mark.parametrize(
    "change", [{"architecture": "gated"}, {"k": None}, {"k": True}, {"k": 0}, {"k": 11}], ids=str
)
def test_a_configuration_that_does_not_fit_is_refused(folder, change):
    path = folder / "cfg.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(HarpError, match=r"cfg\.json"):
        load_dictionary(folder)


@pytest.mark.parametrize(
    "b_enc",
    [np.full(10, np.nan, "f4"), np.zeros(9, "f4"), np.zeros(10, "i1")],
    ids=["nan", "9", "int"],
)
def test_weights_that_do_not_fit_are_refused(folder, b_enc):
    weights = {name: value.copy() for name, value in load_file(folder / WEIGHTS).items()}
    save_file(weights | {"b_enc": b_enc}, folder / WEIGHTS)
    with pytest.raises(HarpError, match=WEIGHTS):
        load_dictionary(folder)


def test_the_same_weights_with_another_k_are_another_dictionary(folder, trained):
    with pytest.raises(HarpError, match="--overwrite"):
        save_trained(folder, replace(trained, dictionary=replace(trained.dictionary, k=2)))


def test_saving_what_was_loaded_does_not_drop_the_runs_own_files(tmp_path, trained):
    save_trained(tmp_path / "out", trained, state={"epochs": torch.tensor(3)})
    with pytest.raises(HarpError, match="--overwrite"):
        save_trained(tmp_path / "out", load_trained(tmp_path / "out"))
    assert (tmp_path / "out" / "trainer.safetensors").exists()


@pytest.mark.parametrize(
    ("encoder", "wanted"),
    [
        ("facebook/dinov2-small", "facebook/dinov2-small"),
        ("/home/jo/vit (embedding, weights 1f)", "./vit (embedding, weights 1f)"),
        ("timm:/home/jo/vit", "timm:./vit"),
        ("~/models/vit/", "./vit/"),
        (r"C:\Users\jo\vit", "./vit"),
    ],
)
def test_an_encoder_is_named_without_its_place(encoder, wanted):
    assert portable(encoder) == portable(wanted) == wanted
