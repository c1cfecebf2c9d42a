"""A DICOM file's pixels, with the values that a viewer shows as black and as white."""

from io import BytesIO
from pathlib import Path
from struct import unpack_from
from typing import Any

import numpy as np

from harp_tools.io.extras import require

_JPEG = "1.2.840.10008.1.2.4."
#: A JPEG stream's frame marker, and its transfer syntax: baseline, extended, lossless, JPEG-LS.
_FRAMES = {0xC0: _JPEG + "50", 0xC1: _JPEG + "51", 0xC3: _JPEG + "57", 0xF7: _JPEG + "81"}
#: Named, so that the pixels do not depend on which other decoders are installed.
_DECODERS = {
    _JPEG + number: decoder
    for decoder, numbers in (("pillow", "50 90 91"), ("gdcm", "57 70 80 81"))
    for number in numbers.split()
}


def is_dicom(start: bytes) -> bool:
    """Whether a file's first 132 bytes hold DICOM's mark, or open with a tag of group 2 or 8."""
    return b"DICM" in (start[128:132], start[:4]) or start[:2] in (b"\2\0", b"\x08\0", b"\0\x08")


def read_dicom(path: str | Path, *, windowed: bool = True) -> tuple[np.ndarray, float, float]:
    """The pixels, their black and their white. Unless `windowed`, those are their extremes."""
    pydicom = require("pydicom", "encode")
    tools = pydicom.pixels
    content = Path(path).read_bytes()
    # pydicom reads a file with no preamble, but not one that has kept the mark.
    if content[:4] == b"DICM" and content[128:132] != b"DICM":
        content = bytes(128) + content
    header = pydicom.dcmread(BytesIO(content), force=True)
    if not any(name in header for name in ("PixelData", "FloatPixelData")):
        raise ValueError("it holds no DICOM image")
    if int(header.get("NumberOfFrames") or 1) > 1:
        raise ValueError(f"it has {header.NumberOfFrames} frames, not one")
    if not header.file_meta.get("TransferSyntaxUID"):
        header.file_meta.TransferSyntaxUID = _syntax(pydicom, header)
    pixels, kind = _decoded(pydicom, header), header.PhotometricInterpretation
    black: float
    white: float
    if kind == "PALETTE COLOR":
        every = tools.apply_color_lut(np.arange(2**header.BitsStored), header)
        white = _white(every[:, :3], header.RedPaletteColorLookupTableDescriptor[2])
        return tools.apply_color_lut(pixels, header)[..., :3], 0, white
    if pixels.ndim == 3:
        return pixels, 0, 2**header.BitsStored - 1

    signed = header.get("PixelRepresentation") == 1
    if header.get("ModalityLUTSequence"):
        pixels, signed = _look_up(pixels, header, "ModalityLUTSequence", signed)[0], False
    elif header.get("RescaleSlope") is not None:
        slope, intercept = float(header.RescaleSlope), float(header.get("RescaleIntercept") or 0)
        pixels, signed = pixels * slope + intercept, signed or min(slope, intercept) < 0
    centre, width = header.get("WindowCenter"), header.get("WindowWidth")
    if windowed and header.get("VOILUTSequence"):
        black, (pixels, white) = 0, _look_up(pixels, header, "VOILUTSequence", signed)
    elif windowed and centre is not None and width is not None and np.ravel(width)[0] > 0:
        pixels = tools.apply_windowing(pixels, header)
        with np.errstate(over="ignore"):  # the window's own black and white
            black, white = tools.apply_windowing(np.array([-1e12, 1e12]), header)
    else:
        black, white = pixels.min(), pixels.max()
    # Both tags describe the same inversion, which comes after the window.
    if kind == "MONOCHROME1" or header.get("PresentationLUTShape") == "INVERSE":
        return pixels, white, black
    return pixels, black, white


def _syntax(pydicom: Any, header: Any) -> str:
    """The transfer syntax of a file that names none, from its stream or how its tags were read."""
    uid = pydicom.uid
    if "PixelData" not in header or not header["PixelData"].is_undefined_length:
        # The pixels' bytes are the same in either VR form.
        return (
            uid.ExplicitVRLittleEndian if header.original_encoding[1] else uid.ExplicitVRBigEndian
        )
    stream = pydicom.encaps.get_frame(header.PixelData, 0, number_of_frames=1)
    if stream.startswith((b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP")):
        return uid.JPEG2000
    if stream[4:8] == b"\x40\0\0\0":  # the first segment follows a header of 64 bytes
        return uid.RLELossless
    if frame := _frame(stream):
        return _FRAMES[frame[0]]
    raise ValueError("it names no transfer syntax, and its compression is of no known kind")


def _frame(stream: bytes) -> tuple[int, ...] | None:
    """A JPEG stream's frame marker, bits, rows, columns and samples; None unless it is whole."""
    at, frame = 2, None
    while stream.startswith(b"\xff\xd8") and at + 10 <= len(stream) and stream[at] == 0xFF:
        marker = stream[at + 1]
        if marker == 0xDA:  # the pixels, up to the closing marker
            return frame if stream.rfind(b"\xff\xd9") > at else None
        if marker in _FRAMES:
            frame = (marker, *unpack_from(">BHHB", stream, at + 4))
        at += 1 if marker == 0xFF else 2 + unpack_from(">H", stream, at + 2)[0]
    return None


def _sound(pydicom: Any, header: Any) -> bool:
    """Whether the JPEG frame fits the header. GDCM ends the whole process on some that do not."""
    if not (frame := _frame(pydicom.encaps.get_frame(header.PixelData, 0, number_of_frames=1))):
        return False
    _, bits, *shape = frame
    return 2 <= bits <= 16 and shape == [header.Rows, header.Columns, header.SamplesPerPixel]


def _decoded(pydicom: Any, header: Any) -> np.ndarray:
    syntax = header.file_meta.TransferSyntaxUID
    try:
        available = pydicom.pixels.get_decoder(syntax).available_plugins
    except NotImplementedError:
        available = ()
    decoder = _DECODERS.get(syntax, "")
    if decoder == "gdcm" and not available:
        require("gdcm", "encode")
    if decoder == "gdcm" and not _sound(pydicom, header):
        raise ValueError(f"its pixels, in {syntax.name}, are damaged")
    try:
        chosen = decoder if decoder in available else ""
        return pydicom.pixels.pixel_array(header, decoding_plugin=chosen)
    except RuntimeError as error:  # pydicom's words advise a decoder under the GPL
        fault = "are damaged" if decoder else "have no decoder here; decompress the file first"
        raise ValueError(f"its pixels, in {syntax.name}, {fault}") from error


def _look_up(pixels: np.ndarray, header: Any, name: str, signed: bool) -> tuple[np.ndarray, float]:
    """The pixels mapped by the sequence's first table, and its white. See PS3.3, C.11.1 and C.11.2.

    pydicom's own takes the descriptor on trust, and wraps around in a long table of 8 bits.
    """
    item = header[name][0]
    # Writers mix up US and SS, and implicit VR does not say which it is.
    count, first, bits = (int(value) % 2**16 for value in item.LUTDescriptor)
    count = count or 2**16
    if signed and first >= 2**15:
        first -= 2**16
    data, little = item.LUTData, header.file_meta.TransferSyntaxUID.is_little_endian
    if isinstance(data, bytes):
        table = np.frombuffer(data, "<u2" if little else ">u2").astype("<u2")
    else:
        table = (np.atleast_1d(data) % 2**16).astype("<u2")
    if bits <= 8 and len(table) == (count + 1) // 2 < count:  # two entries to a word
        table = table.view(np.uint8)
    if count == 2**16 - 1 and len(table) == 2**16:  # written so, since 65,536 does not fit
        count += 1
    if len(table) < count:
        raise ValueError(f"its {name} declares {count:,} entries, and holds {len(table):,}")
    index = (np.rint(pixels.astype(np.float64)) - first).clip(0, count - 1).astype(np.intp)
    return table[index], _white(table[:count], bits)


def _white(table: np.ndarray, declared: int) -> int:
    """A table's value for white, by the bits in use, since many tables declare a wrong depth."""
    used = max(8, int(table.max()).bit_length())
    return 2 ** (declared if declared == used + 1 < 16 else used) - 1
