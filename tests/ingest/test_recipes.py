"""Each model gets the pixels that its own library would give it."""

import json

import numpy as np
import pytest
import transformers
from models import write_biomedclip, write_dicom, write_images, write_tiny_model
from PIL import Image

from harp_tools.ingest.encode import encode
from harp_tools.ingest.encode.encoder import load_encoder
from harp_tools.ingest.encode.recipes import of_timm, of_transformers

IMAGE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (60, 101, 3), dtype=np.uint8))
PLAIN = {"input_size": (3, 32, 32), "interpolation": "bicubic", "mean": [0.4] * 3, "std": [1] * 3}


def with_processor(folder, **about):
    (folder / "preprocessor_config.json").write_text(json.dumps(about))
    return folder


def test_a_dinov2_of_another_name_crops(tmp_path):
    """As RAD-DINO, whose processor is this one."""
    theirs = transformers.BitImageProcessorPil(size={"shortest_edge": 32}, crop_size=32)
    theirs.save_pretrained(write_tiny_model(tmp_path))
    recipe = load_encoder(tmp_path).tower.recipe
    np.testing.assert_allclose(recipe(IMAGE), theirs(IMAGE).pixel_values[0], atol=1e-6)
    edged = IMAGE.copy()
    edged.paste("white", (0, 0, 10, 60))
    assert recipe(edged).equal(recipe(IMAGE))


@pytest.mark.parametrize("kind", ["ViT", "DeiT", "Beit", "CLIP", "Siglip", "ConvNext", "MobileViT"])
def test_old_configurations_get_their_processors_defaults(tmp_path, kind):
    about = {"size": 36, "crop_size": 32}
    folder = with_processor(tmp_path, feature_extractor_type=f"{kind}FeatureExtractor", **about)
    theirs = getattr(transformers, f"{kind}ImageProcessorPil")(**about)
    recipe = of_transformers(str(folder))
    for image in (IMAGE, IMAGE.resize((5, 3)), IMAGE.resize((1, 1))):
        np.testing.assert_allclose(recipe(image), theirs(image).pixel_values[0], atol=1e-6)
        assert len(recipe(image)) == 3


def test_dinov3_needs_no_torchvision(tmp_path):
    about = {"size": {"height": 32, "width": 48}, "image_mean": [0] * 3, "image_std": [1] * 3}
    folder = with_processor(tmp_path, image_processor_type="DINOv3ViTImageProcessorFast", **about)
    expected = np.asarray(IMAGE.resize((48, 32), Image.Resampling.BILINEAR)) / 255
    np.testing.assert_allclose(of_transformers(str(folder))(IMAGE).permute(1, 2, 0), expected, 1e-6)


def test_images_may_keep_their_shapes(tmp_path):
    model = with_processor(write_tiny_model(tmp_path / "model"), size=32, do_center_crop=False)
    data = write_images(tmp_path / "data", 4)
    IMAGE.save(data / "1.png")
    alone = np.load(encode(data, encoder=model, batch_size=1).path)
    together = np.load(encode(data, encoder=model, batch_size=4, overwrite=True).path)
    np.testing.assert_allclose(together, alone, atol=1e-4)


@pytest.mark.parametrize(
    ("mode", "resized", "corner"),
    [("center", (67, 40), (18, 4)), ("squash", (40, 40), (4, 4)), ("border", (40, 24), (4, -4))],
)
def test_timms_crop_modes(mode, resized, corner):
    """By hand; `test_timm.py` asks timm itself."""
    box = (*corner, corner[0] + 32, corner[1] + 32)
    expected = np.array(IMAGE.resize(resized, Image.Resampling.BICUBIC).crop(box)) / 255 - 0.4
    if mode == "border":
        expected[:4] = expected[-4:] = 0
    found = of_timm(PLAIN | {"crop_pct": 0.8, "crop_mode": mode})(IMAGE)
    np.testing.assert_allclose(found.permute(1, 2, 0), expected, atol=1e-6)


@pytest.mark.parametrize(("mode", "height"), [("squash", 224), ("longest", 133)])
def test_an_open_clip_folder_has_its_own_preprocessing(tmp_path, mode, height):
    about = {"mean": [0.5] * 3, "std": [0.2] * 3, "interpolation": "bilinear", "resize_mode": mode}
    model = {"vision_cfg": {"timm_model_name": "vit_base_patch16_224"}}
    config = write_biomedclip(tmp_path) / "open_clip_config.json"
    config.write_text(json.dumps({"model_cfg": model, "preprocess_cfg": about}))
    expected, top = np.zeros((224, 224, 3)), (224 - height) // 2
    expected[top : top + height] = IMAGE.resize((224, height), Image.Resampling.BILINEAR)
    found = load_encoder(tmp_path).tower.recipe(IMAGE).permute(1, 2, 0)
    np.testing.assert_allclose(found, (expected / 255 - 0.5) / 0.2, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "mean", "twin"), [("rad-dino", 0.5, 1), ("ours", 0.5307, 1), ("ours", 0.5, 2)]
)
def test_only_rad_dino_takes_a_dicoms_whole_range(tmp_path, name, mean, twin):
    about = {"size": 32, "crop_size": 32, "image_mean": [mean] * 3, "image_std": [0.25] * 3}
    model = with_processor(write_tiny_model(tmp_path / name), **about)
    data, ramp = write_images(tmp_path / "data", 3), np.arange(256).reshape(16, 16)
    write_dicom(data / "0.png", (1000 + ramp).astype("u2"), WindowCenter=1064, WindowWidth=2)
    Image.fromarray(ramp.astype("u1")).save(data / "1.png")
    Image.fromarray(ramp >= 64).save(data / "2.png")
    features = np.load(encode(data, encoder=model).path)
    np.testing.assert_allclose(features[0], features[twin], atol=1e-4)
