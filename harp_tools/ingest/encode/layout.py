"""Where an encoder's patch tokens lie: their grid, and the crop under it. Both are measured."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor, nn

from harp_core import HarpError
from harp_tools.ingest.encode.encoder import Encoder
from harp_tools.ingest.encode.recipes import Recipe
from harp_tools.io.provenance import seen_box

#: Width and height: square, wide and tall, smaller and larger than any model's input.
_SIZES = ((512, 512), (120, 80), (400, 640), (1500, 600))


def layout(encoder: Encoder) -> dict[str, Any]:
    """The `grid` and `crop` of `features.json`."""
    recipe = encoder.tower.recipe
    inputs = [recipe(Image.new("RGB", size)) for size in _SIZES]
    if len({pixels.shape for pixels in inputs}) > 1:
        raise HarpError(
            f"The preprocessing of {encoder.name} gives inputs of several shapes, so their tokens "
            "share no grid. Make it resize every picture to one size, or give --pooling mean."
        )
    grid, covered = _grid(encoder, inputs[0])
    if isinstance(recipe, Recipe):
        crop: dict[str, Any] | None = {k: getattr(recipe, k) for k in ("mode", "scale", "size")}
    else:
        crop = _crop(recipe, min(inputs[0].shape[-2:]))
    return {"grid": grid, "crop": crop and crop | {"covered": covered}}


def _grid(encoder: Encoder, pixels: Tensor) -> tuple[list[int], list[float]]:
    """Rows and columns, and the share of the input's height and width that they reach over."""
    heard: list[np.ndarray] = []
    layers = (part for part in encoder.tower.model.modules() if isinstance(part, nn.Conv2d))
    first = next(layers, nn.Identity())
    with first.register_forward_hook(
        lambda _, inputs, out: heard.append(np.array([inputs[0].shape[-2:], out.shape[-2:]]))
    ):
        output = encoder.activations(pixels[None])
    grid = output.shape[1:3] if output.ndim == 4 else encoder.tower.grid
    count = output.shape[1] - encoder.tower.prefix
    # A transformer keeps the first convolution's grid, and a pyramid halves it at each stage.
    for (sides, cells), merged in product(heard[:1], 2 ** np.arange(6)):
        if grid is None and np.ceil(cells / merged).prod() == count:
            grid = np.ceil(cells / merged).tolist()
        if grid and first.kernel_size == first.stride and (abs(cells / merged - grid) < 1).all():
            # What is left over by whole patches is not seen.
            return [*map(int, grid)], (np.array(first.stride) * merged * grid / sides).tolist()
    if grid is None:
        raise HarpError(
            f"The {count} patch tokens of {encoder.name} lie in no known grid. Give --pooling "
            "mean, or give `encode` the module and its `grid` in Python."
        )
    return [*map(int, grid)], [1.0, 1.0]


def _crop(recipe: Callable[[Image.Image], Tensor], side: int) -> dict[str, Any] | None:
    """The crop that explains what the recipe does at every size, if there is one."""
    boxes = np.array([_box(recipe, *size) for size in _SIZES])
    extents = boxes[:, 2:] - boxes[:, :2]
    slack = np.tile(extents, 2) * (1 / side + 0.005)  # sizes are rounded to whole pixels
    for mode in ("squash", "center", "border"):
        crop = {"mode": mode, "scale": _SIZES[0], "size": extents[0, ::-1].round().tolist()}
        expected = np.array([seen_box({"crop": crop}, *size) for size in _SIZES])
        if (np.abs(boxes - expected) <= slack).all():
            return crop
    return None


def _box(recipe: Callable[[Image.Image], Tensor], width: int, height: int) -> list[float]:
    """What the input shows of a picture, read from ramps of grey. NaN unless they stay ramps."""

    def shown(grey: np.ndarray | int) -> np.ndarray:
        pixels = np.broadcast_to(np.rint(255 * grey), (height, width)).astype(np.uint8)
        return recipe(Image.fromarray(pixels).convert("RGB"))[0].double().numpy()

    black, white = shown(0), shown(1)
    inside = np.abs(white - black) > 0.99 * np.abs(white - black).max()  # the rest is padding
    if not inside.any():
        return [np.nan] * 4
    edges = []
    for axis, length in ((1, width), (0, height)):
        ramp = np.expand_dims((np.arange(length) + 0.5) / length, 1 - axis)
        source = (shown(ramp) - black)[inside] / (white - black)[inside]
        place = (inside.nonzero()[axis] + 0.5) / inside.shape[axis]
        slope, start = np.polyfit(place, source, 1)
        straight = slope > 0 and np.abs(start + slope * place - source).max() < 0.02
        edges.append([start * length, (start + slope) * length] if straight else [np.nan] * 2)
    return np.transpose(edges).ravel().tolist()
