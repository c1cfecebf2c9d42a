"""A frozen vision model, read at one layer and site, as tokens or pooled to one row an image."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from harp_core import HarpError
from harp_core._devices import choose_device
from harp_tools.ingest.encode.models import NAMES, Tower, final_norm, load_tower
from harp_tools.io.images import SCALING, UNWINDOWED
from harp_tools.io.messages import check_choice
from harp_tools.io.provenance import EncoderName, parse_encoder

#: A block's output after the model's final norm; that output as it is; its MLP's activation;
#: a vision–language model's own image embedding, which has no layer or pooling to choose.
SITES = ("norm", "block", "mlp", "embedding")
#: The class token; the mean patch token; one followed by the other; every patch token.
POOLINGS = ("cls", "mean", "cls+mean", "none")
PRECISIONS = ("float32", "bfloat16")
#: Begins the name of a user's own `nn.Module`.
MODULE = "module:"
# The activation is what enters the MLP's second linear map, whatever its function is called.
_MLP_OUT = re.compile(r"(.*\.\d+)\.(mlp\.(fc2|down_proj|weights_out)|output\.dense)")
_UNUSED = re.compile(r"pooler\.|mask_token")  # and perhaps random


@dataclass(frozen=True)
class Encoder:
    """Make one with `load_encoder`. `tower.recipe` turns a picture into its input."""

    name: str
    tower: Tower
    layer: int  #: counted from 0, but -1 for the last
    site: str
    pooling: str | None  #: None for an embedding
    device: str
    precision: str
    weights: str  #: a digest of them, in float32

    def __post_init__(self) -> None:
        if "cls" in (self.pooling or "") and not self.tower.prefix:
            raise HarpError(f"{self.name} has no class token. Choose the pooling mean.")
        self.tower.model.to(self.device)

    def __call__(self, pixels: Tensor) -> np.ndarray:
        """(n, m) or (n, tokens, m) float32 features of (n, 3, height, width) pixels."""
        tokens = self.activations(pixels)
        if self.pooling is None:
            return tokens.cpu().numpy()
        patches = tokens.flatten(1, 2) if tokens.ndim == 4 else tokens[:, self.tower.prefix :]
        parts = {"cls": tokens.flatten(1, -2)[:, 0], "mean": patches.mean(1), "none": patches}
        return torch.cat([parts[part] for part in self.pooling.split("+")], 1).cpu().numpy()

    @torch.inference_mode()
    def activations(self, pixels: Tensor) -> Tensor:
        """Before pooling: (n, m), (n, tokens, m) or (n, rows, columns, m)."""
        try:
            # Only the products are rounded: the norms and residual sums stay in float32.
            with torch.autocast(self.device, torch.bfloat16, self.precision == "bfloat16"):
                tokens = self.tower.run(pixels.to(self.device)).float()
        except torch.OutOfMemoryError:
            raise HarpError("The GPU is out of memory. Lower --batch-size to go on.") from None
        if self.pooling and (tokens.ndim not in (3, 4) or len(tokens) != len(pixels)):
            raise HarpError(f"{self.name} gives no tokens there. Leave out --layer and --site.")
        channels_last = getattr(self.tower.model, "output_fmt", "") == "NHWC"  # timm's word
        return tokens.permute(0, 2, 3, 1) if tokens.ndim == 4 and not channels_last else tokens

    @cached_property
    def windowed(self) -> bool:
        """Whether DICOM windows apply. RAD-DINO saw images scaled from minimum to maximum."""
        # A folder may have any name, but keeps the model's own mean pixel.
        mean = self.tower.recipe.settings.get("image_mean")
        return not (re.search("rad[-_]?dino", Path(self.name).name.lower()) or mean == [0.5307] * 3)

    def settings(self) -> dict[str, Any]:
        """All that decides the features, for `features.json`."""
        own = self.name.startswith(MODULE)
        local = own or Path(self.name.removeprefix("timm:")).is_dir()
        origin = EncoderName(
            self.name, self.layer, self.site, self.pooling, self.weights if local else None
        )
        scaling = SCALING if self.windowed else UNWINDOWED
        return {
            "encoder": str(origin),
            "model": self.name,
            "layer": self.layer,
            "site": self.site,
            "pooling": self.pooling,
            "precision": self.precision,
            "preprocessing": self.tower.recipe.settings | {"scaling": scaling},
            "weights": self.weights,
        } | ({"prefix_tokens": self.tower.prefix} if own else {})


def load_encoder(
    name: str | Path = "dinov2",
    *,
    layer: int = -1,
    site: str | None = None,
    pooling: str | None = None,
    device: str = "auto",
    precision: str | None = None,
) -> Encoder:
    """Load one of `NAMES`, a Hugging Face name, a folder, `timm:NAME`, or a stored `encoder`.

    `layer` counts blocks from 0, or from the end if negative. The site is `embedding` for the
    name `siglip` unless tokens are wanted, `mlp` for BiomedCLIP, else `norm`. The pooling is `mean`
    at `mlp` and without a class token, else `cls+mean`.
    """
    stated = parse_encoder(str(name))
    if stated.model.startswith(MODULE):
        raise HarpError(f"{stated.model} lives in Python. Give the module to `encode` there.")
    embeds = stated.model.lower() == "siglip" and pooling != "none"
    site = site or stated.site or ("embedding" if embeds else None)
    layer, pooling = stated.layer if layer == -1 else layer, pooling or stated.pooling
    precision = precision or "float32"
    check_choice("--site", site, SITES)
    device = check_reading(pooling, precision, device)
    name = NAMES.get(stated.model.lower(), stated.model)
    if site == "embedding" and (layer != -1 or pooling):
        option = "--pooling" if pooling else "--layer"
        raise HarpError(
            f"{option} does not apply to the site embedding, which is {name}'s own pooled output. "
            f"Leave out {option}, or give --site norm, block or mlp."
        )
    tower = load_tower(name, embedding=site == "embedding")
    site = site or tower.site
    if site != "embedding":
        pooling = pooling or ("cls+mean" if tower.prefix and site != "mlp" else "mean")
        if (layer, site) != (-1, "norm"):
            layer, tower = _tapped(tower, name, layer, site)
    state = tower.model.state_dict()
    weights = digest_tensors(state[key] for key in state if not _UNUSED.search(key))
    if precision == "bfloat16":  # autocast would round them again for each batch, and lose its gain
        for part in tower.model.modules():
            if isinstance(part, nn.Linear):
                part.bfloat16()
    return Encoder(name, tower, layer, site, pooling, device, precision, weights)


def check_reading(pooling: str | None, precision: str, device: str) -> str:
    """Refuse options that cannot work, and give the device that `device` stands for."""
    check_choice("--pooling", pooling, POOLINGS)
    check_choice("--precision", precision, PRECISIONS)
    device = choose_device(device).type
    if (device, precision) == ("cuda", "bfloat16") and not torch.cuda.is_bf16_supported():
        raise HarpError("This GPU has no bfloat16. Give --precision float32.")
    return device


def digest_tensors(values: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for value in values:
        if isinstance(value, Tensor):
            digest.update(value.contiguous().numpy().tobytes())
    return digest.hexdigest()[:16]


def _tapped(tower: Tower, name: str, layer: int, site: str) -> tuple[int, Tower]:
    """The layer's one number, so that equal features get equal names, and a tower read there."""
    model = tower.model
    blocks = [match for key, _ in model.named_modules() if (match := _MLP_OUT.fullmatch(key))]
    # One stack of blocks: in a pyramid, the width and the layout change from stage to stage.
    if len({match[1].rpartition(".")[0] for match in blocks}) != 1:
        raise HarpError(
            f"{name} is not a plain vision transformer, so only its output can be read. "
            "Leave out --layer and --site."
        )
    if not -len(blocks) <= layer < len(blocks):
        raise HarpError(
            f"--layer is {layer}, but {name} has {len(blocks)} blocks. "
            f"Give 0 to {len(blocks) - 1}, or -1 for the last."
        )
    tap = model.get_submodule(blocks[layer][0 if site == "mlp" else 1])

    def run(pixels: Tensor) -> Tensor:
        heard: list[Any] = []
        with tap.register_forward_hook(
            lambda _, inputs, output: heard.append(inputs if site == "mlp" else output)
        ):
            tower.run(pixels)
        tokens = heard[0][0] if isinstance(heard[0], tuple) else heard[0]
        return final_norm(model)(tokens) if site == "norm" else tokens

    return (layer + 1) % len(blocks) - 1, replace(tower, run=run)
