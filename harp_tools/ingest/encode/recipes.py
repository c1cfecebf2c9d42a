"""From a picture to a model's input, as the model's own library does it."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from harp_tools.io.extras import require
from harp_tools.io.provenance import DINOV2


@dataclass(frozen=True)
class Recipe:
    """Resize, crop the centre and normalise, with Pillow alone."""

    size: tuple[int, int]  #: of the input: height and width
    scale: tuple[int, int]  #: before the crop
    #: As timm's `crop_mode`: the picture covers `scale` (`center`), fits inside it (`border`), or
    #: takes its shape (`squash`).
    mode: str
    mean: tuple[float, ...]
    std: tuple[float, ...]
    resample: int = Image.Resampling.BICUBIC.value
    fill: int | None = None  #: the grey of a border; None for the mean

    def __call__(self, image: Image.Image) -> Tensor:
        (height, width), (down, across) = self.size, self.scale
        if self.mode == "center" and down == across:
            across, down = (side * down // min(image.size) for side in image.size)
        elif self.mode != "squash":
            ratios = image.width / across, image.height / down
            ratio = max(ratios) if self.mode == "border" else min(ratios)
            across, down = (max(1, round(side / ratio)) for side in image.size)
        left, top = (
            round(spare / 2) if spare > 0 else -(-spare // 2)
            for spare in (across - width, down - height)
        )
        fill = [round(255 * part) for part in self.mean] if self.fill is None else [self.fill] * 3
        canvas = Image.new("RGB", (width, height), tuple(fill))
        canvas.paste(image.resize((across, down), self.resample), (-left, -top))
        pixels = (np.asarray(canvas) / 255 - self.mean) / self.std
        return torch.from_numpy(pixels.astype(np.float32)).permute(2, 0, 1)

    @property
    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}


@dataclass(frozen=True)
class Function:
    """The preprocessing of transformers, or a user's own."""

    own: Callable[[Image.Image], Tensor]
    settings: dict[str, Any]

    def __call__(self, image: Image.Image) -> Tensor:
        return self.own(image)


#: Of `--encoder dinov2` and the bundled features. DINOv2's own crop would cut off the lungs' edges.
BUNDLED = Recipe((224, 224), (224, 224), "squash", (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
_CLIP_MEAN, _CLIP_STD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)


def of_transformers(name: str) -> Recipe | Function:
    """The model's own recipe, on Pillow, so that torchvision's presence changes no feature."""
    if name.lower() == DINOV2:
        return BUNDLED
    # Some releases hide the top-level name when torchvision is absent.
    auto = require("transformers.models.auto.image_processing_auto", "encode").AutoImageProcessor
    about = require("transformers", "encode").ImageProcessingMixin.get_image_processor_dict(name)[0]
    if str(about.get("image_processor_type")).startswith("DINOv3ViT"):  # has no Pillow version
        size = about["size"]["height"], about["size"]["width"]
        crop = about["crop_size"] if about.get("do_center_crop") else about["size"]
        mean, std = tuple(about["image_mean"]), tuple(about["image_std"])
        resample = about.get("resample", Image.Resampling.BILINEAR.value)
        return Recipe((crop["height"], crop["width"]), size, "squash", mean, std, resample)
    own = auto.from_pretrained(name, backend="pil", trust_remote_code=False)
    return Function(
        lambda image: own(image, return_tensors="pt")["pixel_values"][0].float(),
        json.loads(own.to_json_string()),
    )


def of_open_clip(about: dict[str, Any]) -> Recipe:
    """The recipe in a `preprocess_cfg`, with open_clip's defaults. The model decides the size."""
    modes = {"shortest": "center", "longest": "border", "squash": "squash"}
    about = {key: value for key, value in about.items() if value is not None}
    bilinear = about.get("interpolation") == "bilinear"
    return Recipe(
        size=(224, 224),
        scale=(224, 224),
        mode=modes[about.get("resize_mode", "shortest")],
        mean=tuple(np.broadcast_to(about.get("mean", _CLIP_MEAN), 3).tolist()),
        std=tuple(np.broadcast_to(about.get("std", _CLIP_STD), 3).tolist()),
        resample=Image.Resampling["BILINEAR" if bilinear else "BICUBIC"].value,
        fill=about.get("fill_color", 0) if about.get("resize_mode") == "longest" else None,
    )


def of_timm(about: dict[str, Any]) -> Recipe:
    """The recipe in a timm model's data configuration."""
    height, width = about["input_size"][1:]
    scale = int(height / about["crop_pct"]), int(width / about["crop_pct"])
    mode = about.get("crop_mode") or "center"
    resample = Image.Resampling[about["interpolation"].upper()].value
    return Recipe((height, width), scale, mode, tuple(about["mean"]), tuple(about["std"]), resample)
