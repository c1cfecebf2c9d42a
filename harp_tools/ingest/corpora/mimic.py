"""MIMIC-CXR-JPG, with the reports that come as a separate download."""

import re
import zipfile
import zlib
from collections.abc import Callable
from io import BytesIO
from pathlib import Path

import pandas as pd

from harp_core import HarpError
from harp_tools.ingest.corpora import download as dl
from harp_tools.io.data.rows import read_splits
from harp_tools.io.tables import check_keys, read_table

_REPORT = re.compile(r"(?:^|[/\\])s(\d+)\.txt$")
_KEYS = ["dicom_id", "subject_id", "study_id"]
# A damaged header can claim any offset, compression or encryption.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError)


def read(request: dl.Request) -> dl.Download:
    metadata, path = _table(request.root, "metadata", [*_KEYS, "ViewPosition"])
    check_keys(metadata["dicom_id"], path)
    listed = metadata[[*_KEYS, "ViewPosition"]].set_index("dicom_id")
    if _find(request.root, "split"):
        split, path = _table(request.root, "split", [*_KEYS, "split"])
        check_keys(split["dicom_id"], path)
        split["split"] = read_splits(split["split"], path, [])
        # An outer join: an image that either table lacks must show among the exclusions.
        listed = listed.combine_first(split[[*_KEYS, "split"]].set_index("dicom_id")).fillna("")
    names = {"dicom_id": "id", "subject_id": "patient", "study_id": "study"}
    images = listed.reset_index().rename(columns=names | {"ViewPosition": "projection"})
    images["view"] = dl.views(images["projection"])
    origin = request.concepts_from
    source = f"The released {origin} labels"
    download = dl.Download("MIMIC-CXR", "MIMIC-CXR-JPG", images, source, restricted=True)
    if origin == "reports":
        download.report = _reports(request)
    else:
        table, path = _table(request.root, str(origin), ["study_id", *dl.CHEXPERT_LABELS])
        check_keys(table["study_id"], path)
        flags = dl.flagged(table, path).set_index(table["study_id"])
        download.images = images.join(flags, on="study")
    return dl.complete(download, request)


def _find(root: Path, name: str) -> Path | None:
    return dl.find(root, rf"mimic-cxr-[\d.]+-{name}\.csv(\.gz)?")


def _table(root: Path, name: str, columns: list[str]) -> tuple[pd.DataFrame, Path]:
    if (path := _find(root, name)) is None:
        raise HarpError(
            f"{root} has no mimic-cxr-2.0.0-{name}.csv.gz (or .csv). "
            "Give the folder of MIMIC-CXR-JPG, with its tables."
        )
    table = read_table(path, columns)
    for key in (key for key in _KEYS if key in columns):
        check_keys(table[key], path, unique=False)
    return table, path


def _reports(request: dl.Request) -> Callable[[str], str | None]:
    place = request.reports or dl.find(request.root, r"mimic-cxr-reports\.zip") or request.root
    damaged = f"{place} is cut short, or is not a zip file or a folder. Download it again."
    archive = None
    if place.is_file():
        try:  # held in memory, so that no open file outlives a failure
            archive = zipfile.ZipFile(BytesIO(place.read_bytes()))
        except (OSError, *_ZIP_ERRORS):
            raise HarpError(damaged) from None
    names = archive.namelist() if archive else dl.walk(place, request.progress)
    index = {match[1]: name for name in names if (match := _REPORT.search(name))}
    if not index:
        raise HarpError(
            f"{place} holds no reports (s<study_id>.txt). They come with MIMIC-CXR, not with the "
            "JPG release: give --reports mimic-cxr-reports.zip, or use the released labels with "
            "--concepts-from chexpert."
        )

    def report(study: str) -> str | None:
        if (name := index.get(study)) is None:
            return None
        try:
            with archive.open(name) if archive else Path(name).open("rb") as file:
                return file.read(dl.MAX_REPORT_BYTES).decode(errors="replace")
        except OSError as error:
            raise HarpError(f"Cannot read {name}: {error.strerror}. Check the file.") from None
        except _ZIP_ERRORS:
            raise HarpError(damaged) from None

    return report
