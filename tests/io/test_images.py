"""One picture must come out the same, however it was stored."""

import struct
import sys
import zlib

import numpy as np
import pytest
from models import write_dicom as dicom
from PIL import Image

from harp_core import HarpError
from harp_tools.io.images import UnreadableImage, read_image

RAMP = np.linspace(0, 1, 256).reshape(16, 16)


def error(path, expected=RAMP):
    image = read_image(path)
    assert image.mode == "RGB"
    return np.abs(np.asarray(image) - 255 * expected[..., None]).max()


@pytest.mark.parametrize("bits", [8, 10, 12, 15, 16])
def test_deep_png_is_scaled_not_clipped(tmp_path, bits):
    Image.fromarray(np.rint(RAMP * (2**bits - 1)).astype(np.uint16)).save(tmp_path / "a.png")
    assert error(tmp_path / "a.png") < 1


@pytest.mark.parametrize("name", ["L.png", "RGBA.png", "LA.png", "P.png", "L.jpg"])
def test_modes_agree(tmp_path, name):
    grey = Image.fromarray(np.rint(RAMP * 255).astype(np.uint8))
    grey.convert(name.split(".")[0]).save(tmp_path / name, quality=100)
    assert error(tmp_path / name) < 2


def test_floats_are_unit_or_refused(tmp_path):
    Image.fromarray(RAMP.astype(np.float32)).save(tmp_path / "a.tif")
    assert error(tmp_path / "a.tif") < 1
    Image.fromarray(RAMP.astype(np.float32) * 900).save(tmp_path / "a.tif")
    with pytest.raises(UnreadableImage, match="outside 0 to 1"):
        read_image(tmp_path / "a.tif")


def test_monochrome_twins_are_windowed_then_inverted_once(tmp_path):
    pixels = np.rint(RAMP * 32767).astype(np.uint16)
    width = {"WindowWidth": [16384, 9]}
    plain = dicom(tmp_path / "no-suffix", pixels, WindowCenter=[8192, 5], **width)
    tags = {"WindowCenter": [24576, 5], "PresentationLUTShape": "INVERSE"}
    twin = dicom(tmp_path / "b.dcm", 32767 - pixels, "MONOCHROME1", **tags, **width)
    assert error(plain, (2 * RAMP).clip(0, 1)) < 1
    assert error(twin, (2 * RAMP).clip(0, 1)) < 1


def test_signed_rescaled_pixels_with_and_without_a_window(tmp_path):
    pixels = np.rint(RAMP * 2000 - 1000).astype(np.int16)
    tags = {"bits": 12, "RescaleSlope": 2, "RescaleIntercept": 2000}
    assert error(dicom(tmp_path / "a", pixels, **tags)) < 1
    wide = dicom(tmp_path / "b", pixels, WindowCenter=4000, WindowWidth=8000, **tags)
    assert error(wide, RAMP / 2) < 1


@pytest.mark.parametrize("name", ["absent.png", "empty.png", "text.dcm", "cut.png", "frames"])
def test_bad_files_are_named(tmp_path, name):
    (tmp_path / "empty.png").touch()
    (tmp_path / "text.dcm").write_text("<html>Sign in</html>")
    Image.effect_noise((64, 64), 50).save(cut := tmp_path / "cut.png")
    cut.write_bytes(cut.read_bytes()[:900])
    dicom(tmp_path / "frames", np.zeros((2, 4, 3), np.uint16))
    with pytest.raises(UnreadableImage, match=name):
        read_image(tmp_path / name)


def test_missing_extra_is_not_the_files_fault(tmp_path, monkeypatch):
    path = dicom(tmp_path / "a.dcm", np.zeros((4, 4), np.uint16))
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(HarpError, match=r"pip install .*encode") as caught:
        read_image(path)
    assert not isinstance(caught.value, UnreadableImage)


SEEN = np.tri(16, dtype=bool)


@pytest.mark.parametrize(
    "name", ["RGBA.png", "LA.png", "RGBA.webp", "RGBA.tif", "LA.tif", "PA.tif", "RGBA.jp2"]
)
def test_what_is_transparent_shows_the_ground(tmp_path, name):
    image = Image.fromarray(np.rint(RAMP * 255).astype(np.uint8)).convert(name.split(".")[0])
    alpha = np.where(SEEN, RAMP.T[::-1], 0)
    image.putalpha(Image.fromarray(np.rint(alpha * 255).astype(np.uint8)))
    image.save(tmp_path / name, lossless=True, exact=True)
    assert error(tmp_path / name, alpha * RAMP + 1 - alpha) < 1.5


@pytest.mark.parametrize("name", ["P.png", "P.gif", "L.png", "L.gif", "RGB.png", "1.png"])
def test_a_colour_that_is_marked_transparent(tmp_path, name):
    mode = name.split(".")[0]
    image = Image.fromarray(SEEN).convert("L").convert(mode)  # white on an erased black
    image.save(tmp_path / name, transparency=(0, 0, 0) if mode == "RGB" else 0)
    assert error(tmp_path / name, SEEN) == 0  # a white drawing gets a black ground
    erased = 255 if mode == "1" else 90
    image = Image.fromarray(np.where(SEEN, 0, erased).astype(np.uint8)).convert(mode)
    image.save(tmp_path / name, transparency=image.getpixel((15, 0)))
    assert error(tmp_path / name, ~SEEN) == 0


@pytest.mark.parametrize(("bits", "channels"), [(2, 1), (4, 1), (16, 1), (16, 3)])
def test_a_transparent_colour_at_other_depths(tmp_path, bits, channels):
    key = 2 ** (bits - 1)
    values = np.where(SEEN, 0, key).repeat(channels, axis=1)
    lines = np.packbits((values[..., None] >> np.arange(bits)[::-1] & 1).reshape(16, -1), axis=1)
    chunks = [
        b"IHDR" + struct.pack(">IIBB3x", 16, 16, bits, channels - 1),
        b"tRNS" + struct.pack(">H", key) * channels,
        b"IDAT" + zlib.compress(b"".join(b"\0" + line.tobytes() for line in lines)),
        b"IEND",
    ]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    assert error(tmp_path / "a.png", ~SEEN) == 0


def test_a_files_comment_reaches_no_thumbnail(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg", comment="Jane Invented")
    read_image(tmp_path / "a.jpg").save(tmp_path / "b.jpg")
    assert b"Jane" not in (tmp_path / "b.jpg").read_bytes()
