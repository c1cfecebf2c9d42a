"""What needs timm, which has an environment of its own: `make test-timm`."""

import json

import numpy as np
import pytest
import torch
from models import write_biomedclip, write_images
from PIL import Image

from harp_core import HarpError
from harp_tools.ingest.encode import encode
from harp_tools.ingest.encode.encoder import load_encoder
from harp_tools.ingest.encode.recipes import of_timm

timm = pytest.importorskip("timm", reason="needs timm: run `make test-timm`")


@torch.no_grad()
def test_our_biomedclip_tower_is_timms(tmp_path):
    saved = torch.load(write_biomedclip(tmp_path, width=128) / "open_clip_pytorch_model.bin")
    theirs = timm.create_model("vit_base_patch16_224", embed_dim=128, num_heads=2, num_classes=0)
    trunk = {k.removeprefix("visual.trunk."): v for k, v in saved.items() if ".trunk." in k}
    theirs.eval().load_state_dict(trunk)
    heard = []
    for block in theirs.blocks:
        block.mlp.act.register_forward_hook(lambda _, __, out: heard.append(out[:, 1:].mean(1)))
    pixels = torch.randn(1, 3, 224, 224)
    token = theirs(pixels)
    for options, expected in [
        ({}, heard[-1]),
        ({"layer": 5}, heard[5]),
        ({"site": "norm", "pooling": "cls"}, token),
    ]:
        found = load_encoder(tmp_path, device="cpu", **options)(pixels)
        np.testing.assert_allclose(found, expected, atol=1e-4)


@torch.no_grad()
def test_local_transformer(tmp_path):
    theirs = timm.create_model("test_vit").eval()
    timm.models._hub.save_for_hf(theirs, tmp_path, safe_serialization=True)
    pixels = torch.randn(2, 3, 160, 160)
    ours = load_encoder(f"timm:{tmp_path}", layer=5, pooling="cls", device="cpu")
    np.testing.assert_allclose(ours(pixels), theirs.forward_features(pixels)[:, 0], atol=1e-5)


@torch.no_grad()
@pytest.mark.parametrize(("name", "side"), [("test_vit", 10), ("test_resnet", 5)])
def test_patch_tokens(tmp_path, name, side):
    theirs = timm.create_model(name).eval()
    timm.models._hub.save_for_hf(theirs, tmp_path / "model", safe_serialization=True)
    data = write_images(tmp_path / "data", 1)
    found = np.load(encode(data, encoder=f"timm:{tmp_path / 'model'}", pooling="none").path)
    assert json.loads((data / "features.json").read_text())["grid"] == [side, side]
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(theirs))
    own = theirs.forward_features(transform(Image.open(data / "0.png").convert("RGB"))[None])[0]
    np.testing.assert_allclose(found[0], own.flatten(1).T if own.ndim == 3 else own[1:], atol=1e-4)


@pytest.mark.parametrize("mode", ["center", "squash", "border"])
@pytest.mark.parametrize("size", [(32, 32), (48, 32)])
def test_recipe_is_timms(mode, size):
    about = {"input_size": (3, *size), "crop_pct": 0.9, "crop_mode": mode}
    about |= {"interpolation": "bicubic", "mean": (0.4, 0.5, 0.6), "std": (0.2, 0.3, 0.4)}
    image = Image.effect_noise((101, 60), 60).convert("RGB")
    expected = timm.data.create_transform(**about)(image)
    np.testing.assert_allclose(of_timm(about)(image), expected, atol=1e-5)


@pytest.mark.slow
@torch.no_grad()
def test_published_convolutional_model():
    ours = load_encoder("timm:resnet18.a1_in1k", device="cpu")
    theirs = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(theirs))
    image = Image.effect_noise((301, 260), 60).convert("RGB")
    expected = theirs(transform(image)[None])
    np.testing.assert_allclose(ours(ours.tower.recipe(image)[None]), expected, atol=1e-3)
    with pytest.raises(HarpError, match="no class token"):
        load_encoder("timm:resnet18.a1_in1k", pooling="cls")
