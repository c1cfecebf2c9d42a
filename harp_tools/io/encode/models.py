"""Vision models from Hugging Face, open_clip and timm, with all their weights or not at all."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor, nn

from harp_core import HarpError
from harp_tools.io.extras import require
from harp_tools.io.files import read_json

__all__: list[str] = []

NAMES = {
    "dinov2": "facebook/dinov2-small",
    "clip": "openai/clip-vit-base-patch16",
    "biomedclip": "microsoft/BiomedCLIP-PubMedBERT_256-vit_base_patch16_224",
}
_OPEN_CLIP_FILES = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")
_CLIP_MEAN, _CLIP_STD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
_TRUNK = "visual.trunk."
# timm's names, and those in transformers' published ViT checkpoints, which every release loads.
_VIT_PARTS = {
    "cls_token": "embeddings.cls_token",
    "pos_embed": "embeddings.position_embeddings",
    "patch_embed.proj.weight": "embeddings.patch_embeddings.projection.weight",
    "patch_embed.proj.bias": "embeddings.patch_embeddings.projection.bias",
    "norm.weight": "layernorm.weight",
    "norm.bias": "layernorm.bias",
}
_VIT_BLOCK = {
    "norm1": "layernorm_before",
    "attn.qkv": "attention.attention.{}",
    "attn.proj": "attention.output.dense",
    "norm2": "layernorm_after",
    "mlp.fc1": "intermediate.dense",
    "mlp.fc2": "output.dense",
}
_UNUSED = re.compile(r"(^|\.)(pooler\.|mask_token$|num_batches_tracked$)")


@dataclass(frozen=True)
class Recipe:
    """From a picture to a model's input."""

    size: tuple[int, int]  #: height and width
    short_side: int | None  #: resize to this and crop the centre; None squeezes, without a crop
    mean: tuple[float, ...]
    std: tuple[float, ...]
    resample: int = Image.Resampling.BICUBIC.value

    def __call__(self, image: Image.Image) -> Tensor:
        height, width = self.size
        if self.short_side is None:
            image = image.resize((width, height), self.resample)
        else:
            across, down = (side * self.short_side // min(image.size) for side in image.size)
            left, top = round((across - width) / 2), round((down - height) / 2)
            image = image.resize((across, down), self.resample)
            image = image.crop((left, top, left + width, top + height))
        pixels = (np.asarray(image) / 255 - self.mean) / self.std
        return torch.from_numpy(pixels.astype(np.float32)).permute(2, 0, 1)


@dataclass(frozen=True)
class Tower:
    """A model, with what we must know to read its activations."""

    model: nn.Module
    recipe: Recipe
    run: Callable[[Tensor], Tensor]  #: the last layer's tokens or map, after any final norm
    norm: nn.Module | None
    prefix: int  #: class and register tokens before the patches
    site: str = "norm"  #: the default
    channels_last: bool = False


def load_tower(name: str) -> Tower:
    """A Hugging Face name, a local folder, or `timm:NAME`."""
    try:
        if name.startswith("timm:"):
            return _timm(name.removeprefix("timm:"))
        if name == NAMES["biomedclip"]:
            hub = require("huggingface_hub", "encode")
            return _biomedclip(Path(hub.hf_hub_download(name, _OPEN_CLIP_FILES[1])))
        if not (Path(name) / "config.json").exists():
            for file in _OPEN_CLIP_FILES:
                if (Path(name) / file).is_file():
                    return _biomedclip(Path(name) / file)
        return _hugging_face(name)
    except (HarpError, MemoryError):
        raise
    except Exception as error:  # three libraries and a network, each with errors of its own
        reason = " ".join(str(error).split())[:300]
        raise HarpError(
            f"Cannot load the encoder {name}. Give {', '.join(NAMES)}, a Hugging Face name or "
            f"timm:NAME; offline, give the folder of a downloaded model. The cause: {reason}"
        ) from error


def _hugging_face(name: str) -> Tower:
    library = require("transformers", "encode")
    config = library.AutoConfig.from_pretrained(name, trust_remote_code=False)
    config = getattr(config, "vision_config", config)  # CLIP and its kin: no text tower
    model = _pretrained(library.AutoModel, name, name, config=config, trust_remote_code=False)
    if model.main_input_name != "pixel_values":
        raise HarpError(f"{name} is not a vision model. Choose another --encoder.")
    if config.model_type == "vit_mae":
        model.config.mask_ratio = 0.0  # or it hides patches at random
    about = library.ImageProcessingMixin.get_image_processor_dict(name)[0]
    recipe = _recipe(about, crop=config.model_type != "dinov2")
    inner = getattr(model, "vision_model", model)
    norms = (getattr(inner, part, None) for part in ("layernorm", "post_layernorm", "norm"))
    norm = next((found for found in norms if found is not None), None)
    late = config.model_type == "clip_vision_model"  # it leaves its patches without the norm

    def run(pixels: Tensor) -> Tensor:
        tokens = model(pixel_values=pixels).last_hidden_state
        return norm(tokens) if late and norm else tokens

    special = ("cls_token", "class_embedding", "distillation_token")
    prefix = sum(key.endswith(special) for key in model.state_dict())
    return Tower(model, recipe, run, norm, prefix + getattr(config, "num_register_tokens", 0))


def _recipe(about: dict[str, Any], *, crop: bool) -> Recipe:
    """Read by us, since transformers' own processors change with torchvision's presence."""

    def sides(size: Any) -> tuple[int, int]:
        if isinstance(size, int):
            return size, size
        edge = size.get("shortest_edge")
        return (edge, edge) if edge else (size["height"], size["width"])

    size, short = sides(about["size"]), None
    if about.get("crop_size") and about.get("do_center_crop", True):
        size, short = sides(about["crop_size"]), min(size)
    elif about.get("crop_pct") and size[0] < 384:  # ConvNeXt's rule, which ResNet shares
        short = int(size[0] / about["crop_pct"])
    scaled = about.get("do_normalize", True)
    mean, std = (about["image_mean"], about["image_std"]) if scaled else ([0] * 3, [1] * 3)
    resample = about.get("resample", Recipe.resample)
    return Recipe(size, short if crop else None, tuple(mean), tuple(std), resample)


def _biomedclip(file: Path) -> Tower:
    """The image tower is timm's ViT-B/16, which transformers runs without torchvision."""
    library = require("transformers", "encode")
    if (described := file.with_name("open_clip_config.json")).exists():
        vision = read_json(described).get("model_cfg", {}).get("vision_cfg", {})
        if vision.get("timm_model_name") != "vit_base_patch16_224":
            raise HarpError(f"{described} describes another model than BiomedCLIP's ViT-B/16.")
    safe = file.suffix == ".safetensors"
    saved = load_file(file) if safe else torch.load(file, "cpu", weights_only=True)
    trunk = {k.removeprefix(_TRUNK): v for k, v in saved.items() if k.startswith(_TRUNK)}
    names = _VIT_PARTS | {
        f"blocks.{block}.{theirs}.{kind}": f"encoder.layer.{block}.{ours}.{kind}"
        for block in range(12)
        for theirs, ours in _VIT_BLOCK.items()
        for kind in ("weight", "bias")
    }
    _check_whole(str(file), [_TRUNK + key for key in names.keys() - trunk.keys()])
    if extra := sorted(trunk.keys() - names.keys()):
        raise HarpError(f"{file} is not BiomedCLIP: it has {_TRUNK}{extra[0]}. Check the folder.")
    weights = {}
    for theirs, ours in names.items():
        if ".qkv." in theirs:
            for part, value in zip(("query", "key", "value"), trunk[theirs].chunk(3), strict=True):
                weights[ours.format(part)] = value.clone()
        else:
            weights[ours] = trunk[theirs]
    width = trunk["cls_token"].shape[-1]
    config = library.ViTConfig(
        hidden_size=width,
        num_attention_heads=width // 64,
        intermediate_size=4 * width,
        layer_norm_eps=1e-6,
    )
    options = {"config": config, "state_dict": weights, "add_pooling_layer": False}
    model = _pretrained(library.ViTModel, None, str(file), **options)
    recipe = Recipe((224, 224), 224, _CLIP_MEAN, _CLIP_STD)
    return Tower(model, recipe, lambda x: model(x).last_hidden_state, model.layernorm, 1, "mlp")


def _timm(name: str) -> Tower:
    timm = require("timm", "timm")
    source = f"local-dir:{name}" if Path(name).is_dir() else name
    model = timm.create_model(source, pretrained=True).eval()  # timm loads strictly
    about = timm.data.resolve_model_data_config(model)
    size = tuple(about["input_size"][1:])
    resample = Image.Resampling[about["interpolation"].upper()].value
    short = int(min(size) / about["crop_pct"])
    recipe = Recipe(size, short, tuple(about["mean"]), tuple(about["std"]), resample)
    norm, prefix = getattr(model, "norm", None), getattr(model, "num_prefix_tokens", 0)
    last = getattr(model, "output_fmt", "") == "NHWC"
    return Tower(model, recipe, model.forward_features, norm, prefix, channels_last=last)


def _pretrained(kind: Any, source: str | None, name: str, **options: Any) -> Any:
    with _quiet():
        model, report = kind.from_pretrained(
            source, dtype=torch.float32, output_loading_info=True, **options
        )
    # transformers fills what is missing with random numbers, and only warns.
    _check_whole(name, [key for key in report["missing_keys"] if not _UNUSED.search(key)])
    return model.eval()


def _check_whole(name: str, missing: list[str]) -> None:
    if missing:
        raise HarpError(
            f"{name} lacks {len(missing)} of the image tower's weights, such as {min(missing)}. "
            "Download it again, or choose another --encoder."
        )


@contextmanager
def _quiet() -> Iterator[None]:
    """Its report would list every weight of a text tower or classifier that we leave out."""
    logging = require("transformers", "encode").logging
    level = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(level)
