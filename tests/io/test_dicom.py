"""Look-up tables, compression and missing headers: each file must look like its plain twin."""

import sys
from types import SimpleNamespace

import gdcm
import numpy as np
import pydicom
import pytest
from models import write_dicom
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid

from harp_core import HarpError
from harp_tools.io.images import UnreadableImage, read_image

PIXELS = np.arange(4096, dtype=np.uint16).reshape(64, 64)
RAMP = PIXELS / 4095
CODECS = ["JPEGLosslessProcess14", "JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless"]


def error(path, expected=RAMP):
    return np.abs(np.asarray(read_image(path))[..., 0] - 255 * expected).max()


def table(descriptor, values, kind="<u2"):
    item = Dataset()
    item.add_new("LUTDescriptor", "SS" if min(descriptor) < 0 else "US", descriptor)
    if kind == "US":
        item.add_new("LUTData", "US", np.rint(values).astype(int).ravel().tolist())
    else:
        item.add_new("LUTData", "OW", np.rint(values).astype(kind).tobytes())
    return [item]


def compressed(path, codec):
    """By GDCM's own encoders."""
    reader, writer = gdcm.ImageReader(), gdcm.ImageWriter()
    change = gdcm.ImageChangeTransferSyntax()
    reader.SetFileName(str(path))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, codec)))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(out := path.with_name(codec)))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()
    assert pydicom.dcmread(out).file_meta.TransferSyntaxUID.is_compressed
    return out


def stripped(path, implicit=False, little=True):
    header = pydicom.dcmread(path)
    header.preamble, header.file_meta = None, FileMetaDataset()
    if not little:
        header.PixelData = np.frombuffer(header.PixelData, "<u2").byteswap().tobytes()
    options = {"implicit_vr": implicit, "little_endian": little, "force_encoding": True}
    pydicom.dcmwrite(out := path.with_name("bare"), header, **options)
    return out


@pytest.mark.parametrize(
    ("declared", "used", "kind"),
    [
        *[(16, used, "<u2") for used in (8, 10, 12, 15, 16)],
        (16, 12, "US"),
        (10, 10, "US"),
        (14, 10, "<u2"),
        (12, 16, "<u2"),
        (9, 9, "US"),
        (8, 8, "u1"),
        (8, 8, "<u2"),
        (8, 16, "<u2"),
    ],
)
def test_table_is_read_at_the_depth_in_use(tmp_path, declared, used, kind):
    voi = table([4096, 0, declared], RAMP**2 * (2**used - 1), kind)
    assert error(write_dicom(tmp_path / "a", PIXELS, VOILUTSequence=voi), RAMP**2) < 1


def test_table_may_stop_short_of_white(tmp_path):
    voi = table([4096, 0, 12], RAMP * 0.4 * 4095)
    assert error(write_dicom(tmp_path / "a", PIXELS, VOILUTSequence=voi), 0.4 * RAMP) < 1


@pytest.mark.parametrize("count", [0, 65535])
def test_table_of_65536_entries(tmp_path, count):
    voi = table([count, 0, 16], np.arange(65536))
    assert error(write_dicom(tmp_path / "a", 16 * PIXELS, bits=16, VOILUTSequence=voi)) < 1


@pytest.mark.parametrize("first", [-1024, 65536 - 1024])
@pytest.mark.parametrize("rescaled", [False, True])
def test_table_may_start_below_zero(tmp_path, first, rescaled):
    tags = {"VOILUTSequence": table([2048, first, 11], np.arange(2048))}
    tags |= {"RescaleSlope": 1, "RescaleIntercept": -2048} if rescaled else {}
    path = write_dicom(tmp_path / "a", PIXELS if rescaled else PIXELS.astype("i2") - 2048, **tags)
    for file in (path, stripped(path, implicit=True)):
        assert error(file, (2 * RAMP - 0.5).clip(0, 1)) < 1


def test_modality_table_of_any_depth(tmp_path):
    tags = {"ModalityLUTSequence": table([4096, 0, 12], 4095 - PIXELS)}
    assert error(write_dicom(tmp_path / "a", PIXELS, **tags), 1 - RAMP) < 1
    tags |= {"WindowCenter": 2048, "WindowWidth": 4096}
    assert error(write_dicom(tmp_path / "a", PIXELS, **tags), 1 - RAMP) < 1


def test_short_table_is_named(tmp_path):
    path = write_dicom(tmp_path / "a", PIXELS, VOILUTSequence=table([4096, 0, 12], RAMP[0]))
    with pytest.raises(UnreadableImage, match="declares 4,096 entries, and holds 64"):
        read_image(path)


@pytest.mark.parametrize(("declared", "white"), [(16, 65535), (16, 255), (8, 255)])
def test_palette_is_read_at_the_depth_in_use(tmp_path, declared, white):
    path = write_dicom(tmp_path / "a", np.uint8(PIXELS // 32), "PALETTE COLOR", 8)
    header, values = pydicom.dcmread(path), np.linspace(0, white, 256).astype("<u2").tobytes()
    for colour in ("Red", "Green", "Blue"):
        header.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, declared])
        header.add_new(f"{colour}PaletteColorLookupTableData", "OW", values)
    header.save_as(path)
    assert error(path, PIXELS // 32 / 255) <= 1


@pytest.mark.parametrize("codec", [*CODECS, "RLELossless"])
@pytest.mark.parametrize(("kind", "bits"), [("u1", 8), ("u2", 12), ("u2", 16), ("i2", 16)])
def test_lossless_compression_changes_nothing(tmp_path, codec, kind, bits):
    pixels = np.rint(RAMP * (2**bits - 1)) - (2 ** (bits - 1) if kind == "i2" else 0)
    twin = write_dicom(tmp_path / "twin", pixels.astype(kind), bits=bits)
    path = compressed(twin, codec)
    assert read_image(path) == read_image(twin)
    assert read_image(stripped(path)) == read_image(twin)


@pytest.mark.parametrize("codec", ["JPEGBaselineProcess1", "JPEGLSNearLossless"])
def test_lossy_compression_changes_little(tmp_path, codec):
    path = compressed(write_dicom(tmp_path / "twin", np.uint8(PIXELS // 16), bits=8), codec)
    assert max(error(path), error(stripped(path))) < 5


@pytest.mark.parametrize("codec", CODECS)
def test_damaged_stream_is_the_files_fault(tmp_path, codec):
    path = compressed(write_dicom(tmp_path / "twin", PIXELS, bits=12), codec)
    header = pydicom.dcmread(path)
    stream = pydicom.encaps.get_frame(header.PixelData, 0)
    for damaged in (stream[: len(stream) // 2], stream[:8], bytes(200)):
        header.PixelData = pydicom.encaps.encapsulate([damaged])
        header.save_as(path)
        with pytest.raises(UnreadableImage, match="damaged"):
            read_image(path)


@pytest.mark.parametrize("codec", CODECS[1:3])
@pytest.mark.parametrize(("at", "value"), [(6, 200), (8, 32), (15, 7)])  # bits, rows, a marker
def test_damaged_header_does_not_end_the_process(tmp_path, codec, at, value):
    path = compressed(write_dicom(tmp_path / "twin", PIXELS, bits=12), codec)
    content = bytearray(path.read_bytes())
    content[content.index(b"\xff\xd8\xff") + at] = value
    path.write_bytes(content)
    with pytest.raises(UnreadableImage, match="damaged"):
        read_image(path)


def test_missing_decoder_names_its_extra(tmp_path, monkeypatch):
    path = compressed(write_dicom(tmp_path / "twin", PIXELS, bits=12), "JPEGLSLossless")
    monkeypatch.setitem(sys.modules, "gdcm", None)
    none = SimpleNamespace(available_plugins=())
    monkeypatch.setattr("pydicom.pixels.get_decoder", lambda syntax: none)
    with pytest.raises(HarpError, match=r"needs gdcm.* pip install") as caught:
        read_image(path)
    assert not isinstance(caught.value, UnreadableImage)


@pytest.mark.parametrize("syntax", [uid.HTJ2K, uid.MPEG2MPML])
def test_other_compression_is_named(tmp_path, syntax):
    header = pydicom.dcmread(write_dicom(path := tmp_path / "a", PIXELS))
    header.compress(uid.RLELossless)
    header.file_meta.TransferSyntaxUID = syntax
    header.save_as(path)
    with pytest.raises(UnreadableImage, match=f"{syntax.name[:5]}.* no decoder"):
        read_image(path)


@pytest.mark.parametrize(("implicit", "little"), [(True, True), (False, True), (False, False)])
@pytest.mark.parametrize("start", [b"", b"DICM", bytes(128) + b"DICM"], ids=len)
def test_no_meta_header(tmp_path, implicit, little, start):
    voi = table([4096, 0, 12], RAMP**2 * 4095, "<u2" if little else ">u2")
    path = stripped(write_dicom(tmp_path / "a", PIXELS, VOILUTSequence=voi), implicit, little)
    path.write_bytes(start + path.read_bytes())
    assert error(path, RAMP**2) < 1


def test_meta_header_without_its_preamble(tmp_path):
    path = write_dicom(tmp_path / "a", PIXELS)
    path.write_bytes(path.read_bytes()[132:])
    assert error(path) < 1


@pytest.mark.filterwarnings("ignore:Expected explicit VR")
@pytest.mark.parametrize("implicit", [True, False])
@pytest.mark.parametrize("blank", [True, False])
def test_meta_header_without_a_transfer_syntax(tmp_path, implicit, blank):
    header = pydicom.dcmread(write_dicom(path := tmp_path / "a", PIXELS))
    header.file_meta.TransferSyntaxUID = ""
    if not blank:
        del header.file_meta.TransferSyntaxUID
    pydicom.dcmwrite(path, header, implicit_vr=implicit, little_endian=True, force_encoding=True)
    assert error(path) < 1


def test_png_with_a_dicom_suffix(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "a.dcm", "PNG")
    assert error(tmp_path / "a.dcm") < 1
