"""Patch tokens: their values, their order, and the part of the picture under them."""

import json
import shutil
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from click.testing import CliRunner
from models import stop_at_four, write_images, write_tiny_clip, write_tiny_model
from PIL import Image

from harp_core import HarpError
from harp_tools.cli.ingest import encode as command
from harp_tools.ingest.encode import encode
from harp_tools.ingest.encode.encoder import load_encoder
from harp_tools.ingest.encode.layout import layout
from harp_tools.ingest.encode.models import NAMES
from harp_tools.ingest.encode.recipes import BUNDLED, of_timm
from harp_tools.io.provenance import same_encoder, seen_box

VIT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 8}
WIDE = VIT | {"image_size": [32, 48], "intermediate_size": 16}
PYRAMID = {"image_size": [32, 48], "embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1]}
#: Each model's configuration, and how many tokens come before its patches.
KINDS = {
    "Dinov2": (VIT | {"image_size": 32}, 1),
    "Dinov2WithRegisters": (VIT | {"image_size": 32, "num_register_tokens": 4}, 5),
    "DeiT": (WIDE, 2),
    "ViTMAE": (WIDE, 1),
    "Swin": (PYRAMID | {"window_size": 2}, 0),
    "ConvNext": ({"num_stages": 2, "hidden_sizes": [8, 8], "depths": [1, 1]}, 0),
}
PROCESSORS = ["ViT", "DeiT", "Beit", "Bit", "CLIP", "Siglip", "ConvNext", "MobileViT", "Levit"]
PLAIN = {"interpolation": "bicubic", "mean": [0.4] * 3, "std": [1] * 3, "crop_pct": 0.875}
TIMM = [
    of_timm(PLAIN | {"input_size": (3, height, 64), "crop_mode": mode})
    for mode in ("center", "squash", "border")
    for height in (64, 96)
]


def about(data):
    return json.loads((data / "features.json").read_text())


def spotted(size, x, y, radius):
    image = Image.new("RGB", size)
    image.paste("white", (x - radius, y - radius, x + radius, y + radius))
    return image


def check_box(described, recipe):
    """A spot is where the box says, to a pixel of the input, at its corners and far from them."""
    for size in [(900, 500), (430, 1000), (333, 333)]:
        left, top, right, bottom = seen_box(described, *size)
        blank = recipe(Image.new("RGB", size))
        for share in (0.1, 0.35, 0.9):
            x = round(np.interp(share, [0, 1], [max(left, 0), min(right, size[0])]))
            y = round(np.interp(1 - share, [0, 1], [max(top, 0), min(bottom, size[1])]))
            change = (recipe(spotted(size, x, y, 12)) - blank).sum(0).numpy()
            found = [np.average(at + 0.5, weights=change) for at in np.indices(change.shape)]
            shares = (y - top) / (bottom - top), (x - left) / (right - left)
            np.testing.assert_allclose(found, np.multiply(shares, change.shape), atol=1)


def layout_with(model, recipe):
    encoder = load_encoder(model, pooling="none", device="cpu")
    return layout(replace(encoder, tower=replace(encoder.tower, recipe=recipe)))


def processor(kind, **options):
    own = getattr(transformers, f"{kind}ImageProcessorPil")(**options)
    return lambda image: own(image, return_tensors="pt").pixel_values[0]


@torch.no_grad()
@pytest.mark.parametrize("kind", KINDS)
def test_tokens_are_the_models_own_in_the_order_of_rows(kind, tmp_path):
    options, prefix = KINDS[kind]
    torch.manual_seed(0)
    config = getattr(transformers, f"{kind}Config")(**options)
    if kind == "ViTMAE":
        config.mask_ratio = 0.0
    theirs = getattr(transformers, f"{kind}Model")(config).eval()
    theirs.save_pretrained(tmp_path / "model")
    resize = transformers.ViTImageProcessorPil(size={"height": 32, "width": 48})
    resize.save_pretrained(tmp_path / "model")
    data = write_images(tmp_path / "data", 2)
    Image.new("RGB", (96, 64)).save(data / "0.png")
    spotted((96, 64), 72, 24, 8).save(data / "1.png")  # the patch in row 1, column 4
    found = np.load(encode(data, encoder=tmp_path / "model", pooling="none").path)
    assert about(data)["grid"] == [4, 6]
    assert np.linalg.norm(found[1] - found[0], axis=1).argmax() == 1 * 6 + 4
    pixels = resize(Image.open(data / "1.png"), return_tensors="pt").pixel_values
    order = {"noise": torch.arange(24.0)[None]} if kind == "ViTMAE" else {}
    own = theirs(pixels, **order).last_hidden_state[0]
    own = own.flatten(1).T if own.ndim == 3 else own[prefix:]
    np.testing.assert_allclose(found[1], own, 0, 1e-4)


@torch.no_grad()
@pytest.mark.parametrize("name", ["clip", "siglip"])
def test_short_names_give_patch_tokens(name, data, tmp_path, monkeypatch):
    folder = write_tiny_clip(tmp_path / "model", {"clip": "CLIP", "siglip": "Siglip"}[name])
    transformers.SiglipImageProcessorPil(size={"height": 32, "width": 32}).save_pretrained(folder)
    monkeypatch.setitem(NAMES, name, str(folder))
    result = CliRunner().invoke(command, [str(data), "--encoder", name, "--pooling", "none"])
    assert "of shape (7, 16, 16)" in result.stderr
    tower = transformers.AutoModel.from_pretrained(folder).vision_model
    pixels = load_encoder(folder).tower.recipe(Image.open(data / "0.png").convert("RGB"))
    own = tower(pixels[None]).last_hidden_state[0]
    own = tower.post_layernorm(own[1:]) if name == "clip" else own
    np.testing.assert_allclose(np.load(data / "features.npy")[0], own, atol=1e-4)
    assert same_encoder(about(data)["encoder"], load_encoder(folder).settings()["encoder"]) is False
    assert load_encoder(about(data)["encoder"]).pooling == "none"


@pytest.mark.parametrize("recipe", [*TIMM, *map(processor, PROCESSORS)])
def test_box_of_other_libraries_recipes(model, recipe):
    check_box(layout_with(model, recipe), recipe)


def test_box_leaves_out_what_no_whole_patch_reaches(model):
    described = layout_with(model, processor("ViT", size={"height": 36, "width": 42}))
    assert described["grid"] == [4, 5]
    assert seen_box(described, 420, 360) == pytest.approx((0, 0, 400, 320), abs=1)
    assert seen_box(layout_with(model, BUNDLED), 70, 30) == pytest.approx((0, 0, 70, 30))


@pytest.mark.parametrize("described", [{}, {"crop": None}, {"crop": "centre"}, {"crop": {}}])
def test_unknown_box(described):
    assert seen_box(described, 10, 10) is None


def test_what_cannot_be_one_grid_is_refused(data, model):
    with pytest.raises(HarpError, match="several shapes"):
        layout_with(model, processor("Bit", do_center_crop=False))
    (data / "rows.csv").write_text("id,image\na,0.png\nb,1.png|2.png\n")
    with pytest.raises(HarpError, match=r"several: .?b.*--unit image"):
        encode(data, encoder=model, pooling="none")


def test_unreadable_and_constant_rows(data, model, small_shards):
    (data / "rows.csv").write_text("id,image\na,x\nb,x\nc,0.png\nd,x\ne,0.png\n")
    result = encode(data, encoder=model, pooling="none")
    found = np.load(result.path)
    assert result.shape == found.shape == (5, 16, 16)
    assert np.isnan(found).mean((1, 2)).tolist() == [1, 1, 0, 1, 0]
    assert "constant" in result.notes[1]


def test_room_counts_both_copies_and_what_is_saved(data, model, monkeypatch):
    row = 16 * 16 * 4
    monkeypatch.setattr("harp_tools.ingest.encode.SHARD_BYTES", 2 * row)

    def run(free, progress=None):
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
        return encode(data, encoder=model, pooling="none", progress=progress)

    with pytest.raises(HarpError, match="Make room"):
        run(14 * row - 1)
    assert not (data / ".encoding").exists()
    with pytest.raises(KeyboardInterrupt):
        run(14 * row, stop_at_four)
    with pytest.raises(HarpError, match="Make room"):
        run(8 * row)
    said = []
    resumed = np.load(run(10 * row, said.append).path)
    assert "Resuming: 4 rows are done." in said
    np.testing.assert_array_equal(resumed, np.load(run(14 * row).path))


def test_memory_does_not_grow_with_the_rows(tmp_path, monkeypatch):
    model = write_tiny_model(tmp_path / "model")
    transformers.ViTImageProcessorPil(size={"height": 8, "width": 8}).save_pretrained(model)
    wide = lambda _, pixels: np.ones((len(pixels), 1, 2**16), np.float32)  # noqa: E731
    monkeypatch.setattr("harp_tools.ingest.encode.encoder.Encoder.__call__", wide)
    monkeypatch.setattr("harp_tools.ingest.encode.SHARD_BYTES", 2**20)

    def watch(message):
        if message.startswith("Encoding"):
            tracemalloc.start()

    result = encode(write_images(tmp_path, 120), encoder=model, pooling="none", progress=watch)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0 < peak < result.path.stat().st_size / 3
