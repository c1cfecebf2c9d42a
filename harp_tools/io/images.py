"""PNG, JPEG and DICOM files as 8-bit RGB pictures."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL.PngImagePlugin import PngImageFile

from harp_core import HarpError
from harp_tools.io.dicom import is_dicom, read_dicom

#: How deep images come down to 8 bits, in the words that are stored beside the features.
SCALING = (
    "16-bit: by the bits in use; "
    "DICOM: by its first VOI LUT, at the bits in use, or its window, else by its range"
)
UNWINDOWED = "16-bit: by the bits in use; DICOM: by its range"
#: A drawing with nothing darker than this would vanish on a white ground.
_PALE = 224
#: Pillow brings these PNG depths to 8 bits, but not the colour that is marked as transparent.
_KEY_SCALES = {"L;2": 85, "L;4": 17, "RGB;16B": 1 / 256}


class UnreadableImage(HarpError):
    """One file is at fault, so work on the others can go on."""


def image_paths(cell: str, folder: str | Path) -> list[Path]:
    """The files in an `image` cell: joined by `|`, and absolute or relative to `folder`."""
    return [Path(folder) / part.strip() for part in cell.split("|") if part.strip()]


def read_image(path: str | Path, *, windowed: bool = True) -> Image.Image:
    """The picture in 8-bit RGB, as a viewer shows it. The content decides, not the suffix.

    Unless `windowed`, a grey DICOM image is scaled from its minimum to its maximum.
    """
    try:
        with Path(path).open("rb") as file:
            marked = is_dicom(file.read(132))
        if not marked:
            try:
                with Image.open(path) as image:
                    return _as_shown(image)
            except UnidentifiedImageError:
                if Path(path).suffix.lower() not in (".dcm", ".dicom"):
                    raise
        return _scaled(*read_dicom(path, windowed=windowed)).convert("RGB")
    except (HarpError, MemoryError):
        raise
    except UnidentifiedImageError:
        reason = "it is not a PNG, JPEG or DICOM image"
    except Exception as error:  # decoders raise anything at all on a damaged file
        reason = getattr(error, "strerror", None) or " ".join(str(error).split())
    raise UnreadableImage(f"Cannot read {path}: {reason.rstrip('.')}.")


def _as_shown(image: Image.Image) -> Image.Image:
    """Upright, with what is transparent replaced by a plain ground, and without its metadata."""
    scale = _KEY_SCALES.get(str(image.tile[0][3])) if isinstance(image, PngImageFile) else None
    if scale and "transparency" in image.info:
        key = (np.array(image.info["transparency"]) * scale).astype(int).tolist()
        image.info["transparency"] = tuple(key) if image.mode == "RGB" else key
    image = _eight_bit(ImageOps.exif_transpose(image))
    if image.has_transparency_data:
        drawing = image.convert("RGBA")
        image = Image.alpha_composite(Image.new("RGBA", drawing.size, "white"), drawing)
        if np.asarray(image).min() >= _PALE:
            image = Image.alpha_composite(Image.new("RGBA", drawing.size, "black"), drawing)
    shown = image.convert("RGB")
    shown.info = {}  # Pillow would copy a comment or a profile into a thumbnail
    return shown


def _eight_bit(image: Image.Image) -> Image.Image:
    """A deep image scaled to 8 bits. Pillow's own conversion clips at 255, and turns it white."""
    if image.mode != "F" and not image.mode.startswith("I"):
        return image
    pixels = np.asarray(image)
    if "transparency" in image.info:
        seen = pixels != image.info["transparency"]
        grey = _eight_bit(Image.fromarray(np.where(seen, pixels, 0)))
        grey.putalpha(Image.fromarray(seen))
        return grey
    low, high = pixels.min(), pixels.max()
    if image.mode == "F":
        if not 0 <= low <= high <= 1:
            raise ValueError("its pixels are floats outside 0 to 1")
        return _scaled(pixels, 0, 1)
    if low < 0:
        raise ValueError("it has negative pixels")
    # Scanners put 10 to 15 bits in a 16-bit file, and the header does not say so.
    return _scaled(pixels, 0, 2 ** max(8, int(high).bit_length()) - 1)


def _scaled(pixels: np.ndarray, black: float, white: float) -> Image.Image:
    unit = (pixels.astype(np.float32) - float(black)) / (float(white) - float(black) or 1)
    return Image.fromarray(np.rint(unit.clip(0, 1) * 255).astype(np.uint8))
