"""What `features.json` says of an encoder: its name, and the part of a picture that it sees."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

#: The encoder of most bundled sets.
DINOV2 = "facebook/dinov2-small"
_USUAL = (-1, "norm", "cls+mean")
_TEXT = re.compile(
    r"(?P<model>.+) \((?:(?P<whole>embedding|output)"
    r"|layer (?P<layer>-?\d+), (?P<site>\w+), (?P<pooling>[\w+]+))"
    r"(?:, weights (?P<weights>\w+))?\)"
)
_WITH_TEXT = re.compile(r"(clipa?|siglip|\b(align|biovil|blip|coca|conch|flava|plip))(?![a-z])")


class EncoderName(NamedTuple):
    """A model, and where it was read. Older folders name the model alone."""

    model: str
    layer: int = -1  #: counted from 0, but -1 for the last
    site: str | None = None
    pooling: str | None = None
    weights: str | None = None  #: a digest, where a folder's or module's name says too little

    @property
    def reading(self) -> tuple[int, str | None, str | None]:
        return self.layer, self.site, self.pooling

    @property
    def vision_language(self) -> bool:
        """Whether its name shows training with text, or we read a folder's shared embedding."""
        name = re.split(r"[/\\](?=[a-z])", self.model.lower())[-1]  # not its owner or its folder
        return bool(_WITH_TEXT.search(name) or (self.weights and self.site == "embedding"))

    def __str__(self) -> str:
        if self.site is None or (self.model, self.reading) == (DINOV2, _USUAL):
            return self.model
        where = "layer {}, {}, {}".format(*self.reading) if self.pooling else self.site
        weights = f", weights {self.weights}" if self.weights else ""
        return f"{self.model} ({where}{weights})"


def parse_encoder(text: str) -> EncoderName:
    if not (match := _TEXT.fullmatch(text)):
        return EncoderName(text)
    layer, site = int(match["layer"] or -1), match["site"] or match["whole"]
    return EncoderName(match["model"], layer, site, match["pooling"], match["weights"])


def portable(encoder: str) -> str:
    """An encoder's text without the folders above it. `./` still marks it as a local folder."""
    return re.sub(r"^(timm:)?(?:[/\\~.]|[A-Za-z]:).*[/\\](?=[^ ])", r"\1./", encoder)


def same_encoder(a: str, b: str) -> bool | None:
    """Whether features with these `encoder` texts can be mixed; None where it cannot be told.

    Compare their widths too: the bundled photographs have DINOv2's class token alone, under the
    same text as the radiographs.
    """
    if {a.strip(), b.strip()} & {"", "unknown encoder"}:
        return None
    plain, full = sorted(map(parse_encoder, (a, b)), key=lambda name: name.site is not None)
    if plain.site and plain.reading != full.reading:
        return False
    if plain.weights and full.weights:
        return plain.weights == full.weights
    if plain.model.casefold() != full.model.casefold():
        # A folder may hold a copy of a named model, but never has the recipe of `dinov2`.
        folder = any(o.weights or o.model.startswith(("/", ".", "~")) for o in (plain, full))
        ours = DINOV2 in (plain.model, full.model) and (plain.weights or full.weights)
        return None if folder and not ours else False
    if plain.site or not full.site:
        return True
    if plain.model == DINOV2 and full.reading != (-1, "norm", "cls"):
        return full.reading == _USUAL
    return None


def seen_box(about: Mapping[str, Any], width: int, height: int) -> tuple[float, ...] | None:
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
