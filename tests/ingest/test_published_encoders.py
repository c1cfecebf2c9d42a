"""The published DINOv2 and SigLIP, where they can be downloaded."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image
from sklearn.datasets import load_sample_images

from harp_core import HarpError
from harp_tools.ingest.encode.encoder import load_encoder
from harp_tools.ingest.encode.models import NAMES
from harp_tools.ingest.encode.shards import encode_shard
from harp_tools.io.data import load_data

pytestmark = pytest.mark.slow
PHOTOGRAPHS = [[Path(file)] for file in load_sample_images().filenames]


@cache
def absent(name):
    try:
        hf_hub_download(NAMES[name], "model.safetensors")
    except Exception as error:
        return f"cannot download {NAMES[name]}: {type(error).__name__}"


def published(name, **options):
    if reason := absent(name):
        pytest.skip(reason)
    return load_encoder(name, device="cpu", **options)


def least_cosine(found, expected):
    pair = (torch.tensor(np.asarray(rows), dtype=torch.float64) for rows in (found, expected))
    print(least := torch.cosine_similarity(*pair).min().item())
    return least


@torch.no_grad()
def test_siglips_embedding_is_transformers_own():
    ours, name = published("siglip"), NAMES["siglip"]
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    inputs = processor([Image.open(file) for (file,) in PHOTOGRAPHS], return_tensors="pt")
    expected = transformers.AutoModel.from_pretrained(name).get_image_features(**inputs)
    assert least_cosine(encode_shard(ours, PHOTOGRAPHS).features, expected.pooler_output) >= 0.9999
    assert ours.settings()["encoder"] == f"{name} (embedding)"
    assert load_encoder(name).settings()["encoder"] == f"{name} (layer -1, norm, mean)"


def test_dinov2_keeps_its_recipe_and_its_text():
    ours, image = published("dinov2"), Image.open(PHOTOGRAPHS[0][0])
    theirs = transformers.AutoImageProcessor.from_pretrained(NAMES["dinov2"], backend="pil")
    squeezed = theirs(image, size={"height": 224, "width": 224}, do_center_crop=False)
    np.testing.assert_allclose(ours.tower.recipe(image), squeezed.pixel_values[0], atol=1e-5)
    assert ours.settings()["encoder"] == load_data("openi").encoder == "facebook/dinov2-small"


@pytest.mark.parametrize(("name", "site"), [("dinov2", None), ("siglip", None), ("siglip", "mlp")])
def test_bfloat16_is_near_float32(name, site):
    pair = (published(name, site=site, precision=kind) for kind in ("float32", "bfloat16"))
    assert 0.999 <= least_cosine(*(encode_shard(one, PHOTOGRAPHS).features for one in pair)) < 1


@pytest.mark.parametrize(
    ("bundle", "name", "site"),
    [("openi", "dinov2", None), ("nih", "dinov2", None), ("openi-siglip", "siglip", "mlp")],
)
def test_bundled_features_are_reproduced(bundle, name, site):
    samples, corpus = os.environ.get("HARP_SAMPLES"), bundle.partition("-")[0]
    if not samples:
        pytest.skip(f"needs real images in $HARP_SAMPLES/{corpus}/images")
    try:
        data = load_data(bundle)
    except HarpError:
        pytest.skip(f"{bundle} is not bundled")
    row = {Path(id_).stem: number for number, id_ in enumerate(data.rows["id"])}
    files = [file for file in sorted(Path(samples, corpus, "images").iterdir()) if file.stem in row]
    found = encode_shard(published(name, site=site), [[file] for file in files[:4]]).features
    assert least_cosine(found, data.features[[row[file.stem] for file in files[:4]]]) >= 0.999
