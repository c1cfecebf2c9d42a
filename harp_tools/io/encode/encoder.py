"""A frozen vision model, read at one layer and site, and pooled to a row for each image."""

import hashlib
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from harp_core import HarpError
from harp_core._devices import choose_device
from harp_tools.io.encode.models import NAMES, Tower, load_tower
from harp_tools.io.images import SCALING

__all__: list[str] = []

#: A block's output after the model's final norm; that output as it is; its MLP's activation.
SITES = ("norm", "block", "mlp")
#: The class token; the mean patch token; one followed by the other.
POOLINGS = ("cls", "mean", "cls+mean")
# The activation is what enters the MLP's second linear map, whatever its function is called.
_MLP_OUT = re.compile(r"(.*\.\d+)\.(mlp\.(fc2|down_proj|weights_out)|output\.dense)")


@dataclass(frozen=True)
class Encoder:
    """Make one with `load_encoder`. `tower.recipe` turns a picture into its input."""

    name: str
    tower: Tower
    layer: int
    site: str
    pooling: str
    device: str
    tap: nn.Module | None  #: where to listen; None for the model's own output

    @torch.inference_mode()
    def __call__(self, pixels: Tensor) -> np.ndarray:
        """Images × m, in float32."""
        try:
            tokens = self._tokens(pixels.to(self.device))
        except torch.OutOfMemoryError:
            raise HarpError("The GPU is out of memory. Lower --batch-size to go on.") from None
        if tokens.ndim == 4:
            last = self.tower.channels_last
            tokens = tokens.flatten(1, 2) if last else tokens.flatten(2).transpose(1, 2)
        if tokens.ndim != 3 or len(tokens) != len(pixels):
            raise HarpError(f"{self.name} gives no tokens there. Leave out --layer and --site.")
        parts = {"cls": tokens[:, 0], "mean": tokens[:, self.tower.prefix :].mean(1)}
        return torch.cat([parts[part] for part in self.pooling.split("+")], 1).cpu().numpy()

    def settings(self) -> dict[str, Any]:
        """All that decides the features, for `features.json`."""
        digest = hashlib.sha256()
        for key, value in self.tower.model.state_dict().items():
            if "pooler." not in key and "mask_token" not in key:  # unused, and perhaps random
                digest.update(value.cpu().contiguous().numpy().tobytes())
        return {
            "encoder": self.name,
            "layer": self.layer,
            "site": self.site,
            "pooling": self.pooling,
            "preprocessing": asdict(self.tower.recipe) | {"scaling": SCALING},
            "weights": digest.hexdigest()[:16],
        }

    def _tokens(self, pixels: Tensor) -> Tensor:
        if self.tap is None:
            return self.tower.run(pixels)
        heard: list[Any] = []
        with self.tap.register_forward_hook(
            lambda _, inputs, output: heard.append(inputs if self.site == "mlp" else output)
        ):
            self.tower.run(pixels)
        tokens = heard[0][0] if isinstance(heard[0], tuple) else heard[0]
        return self.tower.norm(tokens) if self.site == "norm" and self.tower.norm else tokens


def load_encoder(
    name: str | Path = "dinov2",
    *,
    layer: int = -1,
    site: str | None = None,
    pooling: str | None = None,
    device: str = "auto",
) -> Encoder:
    """`dinov2`, `clip`, `biomedclip`, a Hugging Face name, a local folder or `timm:NAME`.

    `layer` counts blocks from 0, or from the end if negative. The site is `mlp` for BiomedCLIP,
    else `norm`. The pooling is `mean` at `mlp` and without a class token, else `cls+mean`.
    """
    for option, value, choices in (("site", site, SITES), ("pooling", pooling, POOLINGS)):
        if value is not None and value not in choices:
            raise HarpError(f"--{option} is {value!r}. Choose from {', '.join(choices)}.")
    device = choose_device(device).type
    name = NAMES.get(str(name).lower(), str(name))
    tower = load_tower(name)
    site = site or tower.site
    pooling = pooling or ("cls+mean" if tower.prefix and site != "mlp" else "mean")
    if "cls" in pooling and not tower.prefix:
        raise HarpError(f"{name} has no class token. Give --pooling mean.")
    tower.model.to(device)
    tap = None if (layer, site) == (-1, "norm") else _tap(tower, name, layer, site)
    return Encoder(name, tower, layer, site, pooling, device, tap)


def _tap(tower: Tower, name: str, layer: int, site: str) -> nn.Module:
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
    return model.get_submodule(blocks[layer][0 if site == "mlp" else 1])
