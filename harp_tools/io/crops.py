"""Which part of a picture a grid of patch tokens covers."""

from collections.abc import Mapping
from typing import Any

Box = tuple[float, float, float, float]


def seen_box(about: Mapping[str, Any], width: int, height: int) -> Box | None:
    """The (left, top, right, bottom) under the grid, or None if `features.json` does not say.

    It is in pixels of the picture as `read_image` gives it, and true to one pixel of the model's
    input. It reaches outside the picture where the encoder saw padding.

    In the `crop` of `about`, the picture is resized to cover `scale` (mode `center`), to fit in
    it (`border`) or to its shape (`squash`). The centre of `size` is cut out, and the patches
    reach over the share `covered` of that, from its top left. Each pair is height, then width.
    """
    try:
        crop = about["crop"]
        ratios = [height / crop["scale"][0], width / crop["scale"][1]]
        if crop["mode"] != "squash":
            ratios = [{"center": min, "border": max}[crop["mode"]](ratios)] * 2
        down, across = (side * ratio for side, ratio in zip(crop["size"], ratios, strict=True))
        left, top = (width - across) / 2, (height - down) / 2
        covered = crop.get("covered", (1, 1))
        return left, top, left + across * covered[1], top + down * covered[0]
    except (LookupError, TypeError, ValueError, ZeroDivisionError):
        return None
