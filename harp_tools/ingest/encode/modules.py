"""A user's own `nn.Module` and preprocessing as the encoder."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np
from PIL import Image
from torch import Tensor, nn

from harp_core import HarpError
from harp_tools.ingest.encode.encoder import MODULE, Encoder, check_reading, digest_tensors
from harp_tools.ingest.encode.models import Tower, count_prefix, failing
from harp_tools.ingest.encode.recipes import Function


def _recipe(preprocess: Callable[[Image.Image], Tensor]) -> Function:
    """A user's preprocessing, known by what it makes of a fixed picture."""

    def checked(image: Image.Image) -> Tensor:
        pixels = preprocess(image)
        if not isinstance(pixels, Tensor) or pixels.ndim != 3:
            raise HarpError("`preprocess` must give one tensor of (channels, height, width).")
        return (pixels.float() if pixels.is_floating_point() else pixels).detach().cpu()

    noise = np.random.RandomState(0).randint(0, 256, (300, 420, 3), np.uint8)
    digests = {digest_tensors([checked(Image.fromarray(noise))]) for _ in range(16)}
    if len(digests) > 1:
        raise HarpError("`preprocess` is random. Leave out its augmentation.")
    return Function(checked, {"function": digests.pop()})


def module_encoder(
    module: nn.Module,
    preprocess: Callable[[Image.Image], Tensor] | None,
    picture: Image.Image,
    *,
    pooling: str | None,
    prefix: int | None,
    grid: tuple[int, int] | None,
    device: str,
    precision: str | None,
) -> Encoder:
    """An encoder of a copy of `module`. It is tried on `picture`, to see what it gives."""
    if not callable(preprocess):
        raise HarpError("A module needs `preprocess`, a function from a PIL image to its input.")
    name, precision = MODULE + type(module).__name__, precision or "float32"
    device = check_reading(pooling, precision, device)
    with failing(f"Cannot run a copy of {name}, in float32, on what `preprocess` gives."):
        model, recipe = deepcopy(module).cpu().float().eval(), _recipe(preprocess)
        tower = Tower(model, recipe, partial(_output, model, pooling))
        weights = digest_tensors(model.state_dict().values())
        encoder = Encoder(name, tower, -1, "output", None, device, precision, weights)
        output, again = (encoder.activations(recipe(picture.copy())[None]) for _ in range(2))
    if (output - again).norm() > 1e-3 * output.norm():
        raise HarpError(f"{name} is random, even in eval mode. Turn off its masking or noise.")
    if output.ndim == 2:
        if pooling:
            raise HarpError(f"{name} gives no tokens. Leave out `pooling`, or have it return them.")
        return encoder
    if output.ndim == 3:
        # Only the models of transformers and timm say where their patches are.
        known = type(model).__module__.startswith(("transformers.", "timm."))
        prefix = count_prefix(model) if prefix is None and known else prefix
        if prefix is None or prefix not in range(output.shape[1]):
            raise HarpError(
                f"{name} gives {output.shape[1]} tokens. Give `prefix_tokens`, the number of class "
                "and register tokens before its patches: 0 if there are none."
            )
        patches, sides = output.shape[1] - prefix, grid if isinstance(grid, Sequence) else ()
        fits = len(sides) == 2 and min(sides) > 0 and sides[0] * sides[1] == patches
        if pooling == "none" and not (fits or (known and grid is None)):
            raise HarpError(f"{name} gives {patches} patches. Give their grid=(rows, columns).")
        tower = replace(tower, prefix=prefix, grid=grid)
    pooling = pooling or ("cls+mean" if tower.prefix else "mean")
    return replace(encoder, tower=tower, pooling=pooling)


def _output(model: nn.Module, pooling: str | None, pixels: Tensor) -> Tensor:
    output = model(pixels)
    if not pooling:
        output = getattr(output, "image_embeds", output)
    output = getattr(output, "last_hidden_state", output)
    if not isinstance(output, Tensor) or output.ndim not in (2, 3, 4) or len(output) != len(pixels):
        raise HarpError(
            "A module must return (n, m), (n, tokens, m), (n, m, h, w), or a Hugging Face output "
            "with last_hidden_state. Wrap it in one that returns the features."
        )
    return output
