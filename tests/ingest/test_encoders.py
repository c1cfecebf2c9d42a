"""The real loading code, on local checkpoints of the real layouts."""

import shutil
import sys

import numpy as np
import pytest
import torch
import transformers
from models import write_biomedclip, write_tiny_clip, write_tiny_model
from safetensors.torch import load_file, save_file

from harp_core import HarpError
from harp_tools.ingest.encode.encoder import load_encoder
from harp_tools.io.provenance import same_encoder

PIXELS = torch.randn(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))


@torch.no_grad()
def test_layers_sites_and_poolings(model):
    tower = load_encoder(model, device="cpu").tower.model
    output = tower(PIXELS, output_hidden_states=True)
    last, first = output.last_hidden_state, output.hidden_states[1]
    for options, expected in [
        ({}, torch.cat([last[:, 0], last[:, 1:].mean(1)], 1)),
        ({"layer": 1, "pooling": "cls"}, last[:, 0]),
        ({"layer": 0, "site": "block", "pooling": "mean"}, first[:, 1:].mean(1)),
        ({"layer": -2, "pooling": "cls"}, tower.layernorm(first)[:, 0]),
    ]:
        found = load_encoder(model, device="cpu", **options)(PIXELS)
        np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layer": 2}, "--layer is 2"),
        ({"site": "head"}, "--site is"),
        ({"pooling": "max"}, "--pooling is"),
        ({"precision": "half"}, "--precision is"),
        ({"name": "siglip", "layer": 3}, "--layer does not apply.* --site norm"),
        ({"name": "siglip", "pooling": "mean"}, "--pooling does not apply.* --site norm"),
    ],
)
def test_bad_options_are_named(model, options, message):
    with pytest.raises(HarpError, match=message):
        load_encoder(**{"name": model} | options)


@torch.no_grad()
def test_clip_gives_its_own_pooled_output(tmp_path):
    whole = transformers.CLIPModel.from_pretrained(write_tiny_clip(tmp_path))
    found = load_encoder(tmp_path, pooling="cls")(PIXELS)
    np.testing.assert_allclose(found, whole.vision_model(PIXELS).pooler_output, atol=1e-4)
    assert load_encoder(tmp_path, site="mlp")(PIXELS).shape == (2, 3072)


def test_biomedclip_needs_only_its_image_tower(tmp_path, monkeypatch):
    file = write_biomedclip(tmp_path) / "open_clip_pytorch_model.bin"
    asked = []
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *a: asked.append(a[1]) or file)
    encoder = load_encoder("BiomedCLIP")
    features = encoder(torch.ones(1, 3, 224, 224))
    assert asked == [file.name]
    assert (encoder.site, encoder.pooling, features.shape) == ("mlp", "mean", (1, 4 * 64))
    assert -0.17 <= features.min() < 0  # the floor of GELU


def test_missing_weights_are_never_made_up(tmp_path):
    with pytest.raises(HarpError, match=r"lacks 1 .* visual\.trunk\.blocks\.11\.mlp\.fc1\.bias"):
        load_encoder(write_biomedclip(tmp_path / "a", without="blocks.11.mlp.fc1.bias"))
    file = write_tiny_model(tmp_path / "b") / "model.safetensors"
    save_file({k: v.clone() for k, v in load_file(file).items() if k != "layernorm.bias"}, file)
    with pytest.raises(HarpError, match=r"lacks 1 .* layernorm\.bias"):
        load_encoder(file.parent)
    file.write_bytes(b"cut short")
    with pytest.raises(HarpError, match="Cannot load the encoder"):
        load_encoder(file.parent)


@pytest.mark.parametrize(("module", "extra"), [("timm", "timm"), ("transformers", "encode")])
def test_missing_extra_names_its_command(monkeypatch, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(HarpError, match=f"the {extra} extra.* pip install .*{extra}"):
        load_encoder("timm:resnet18" if module == "timm" else "dinov2")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_gpu_agrees_with_cpu(model):
    gpu = load_encoder(model)
    assert gpu.device == "cuda"
    np.testing.assert_allclose(gpu(PIXELS), load_encoder(model, device="cpu")(PIXELS), atol=1e-2)


def test_gpu_without_bfloat16_is_refused(model, monkeypatch):
    monkeypatch.setattr("harp_tools.ingest.encode.encoder.choose_device", torch.device)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda: False)
    with pytest.raises(HarpError, match="--precision float32"):
        load_encoder(model, device="cuda", precision="bfloat16")


@torch.no_grad()
@pytest.mark.parametrize("kind", ["CLIP", "Siglip", "ChineseCLIP"])
def test_embedding_is_the_models_own(tmp_path, kind):
    whole = transformers.AutoModel.from_pretrained(write_tiny_clip(tmp_path, kind))
    found = load_encoder(tmp_path, site="embedding", device="cpu")(PIXELS)
    np.testing.assert_allclose(found, whole.get_image_features(PIXELS).pooler_output, atol=1e-5)
    assert load_encoder(tmp_path).site == "norm"


def test_biomedclips_embedding_projects_its_class_token(tmp_path):
    file = write_biomedclip(tmp_path) / "open_clip_pytorch_model.bin"
    pixels, saved = torch.ones(1, 3, 224, 224), torch.load(file)
    token = load_encoder(tmp_path, site="norm", pooling="cls")(pixels)
    expected = token @ saved.pop("visual.head.proj.weight").numpy().T
    found = load_encoder(tmp_path, site="embedding")(pixels)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    torch.save(saved, file)
    with pytest.raises(HarpError, match=r"lacks 1 .* visual\.head\.proj\.weight"):
        load_encoder(tmp_path, site="embedding")


def test_models_without_an_embedding_say_so(model, tmp_path):
    whole = transformers.CLIPModel.from_pretrained(write_tiny_clip(tmp_path / "whole"))
    transformers.CLIPVisionModel(whole.config.vision_config).save_pretrained(tmp_path / "tower")
    for name in (model, tmp_path / "tower", "timm:resnet18"):
        with pytest.raises(HarpError, match="has no image embedding"):
            load_encoder(name, site="embedding")


def test_text_tells_features_apart_and_loads_their_encoder(model, tmp_path):
    def text(name=model, **options):
        return load_encoder(name, **options).settings()["encoder"]

    usual, others = text(), [text(layer=0), text(site="block"), text(pooling="cls")]
    assert not any(same_encoder(usual, other) is not False for other in others)
    assert [text(other) for other in others] == others
    assert text(layer=1) == text(precision="bfloat16") == usual
    assert same_encoder(usual, text(shutil.copytree(model, tmp_path / "copy")))
