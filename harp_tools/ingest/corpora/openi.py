"""OpenI (Indiana University): the official XML reports, packed or not, and Kaggle's tables."""

import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd

from harp_core import HarpError
from harp_tools.ingest.corpora import download as dl
from harp_tools.io.tables import check_keys, read_table

_COLUMNS = ["id", "study", "present", "text"]


def read(request: dl.Request) -> dl.Download:
    root = request.root
    patterns = (r"NLMCXR_reports\.(tgz|tar\.gz|tar)", r"\d+\.xml", r"indiana_reports\.csv(\.gz)?")
    path = request.source if request.source.is_file() else dl.find(root, *patterns)
    if path is None:
        raise HarpError(
            f"{root} has no NLMCXR_reports.tgz, ecgen-radiology folder or indiana_reports.csv. "
            "Give the folder of OpenI, with its reports."
        )
    projections = _projections(root)
    if ".csv" in path.suffixes:
        if projections is None:
            raise HarpError(f"{root} has no indiana_projections.csv. Download it from Kaggle too.")
        images, layout = _kaggle(path, projections), "OpenI (Kaggle)"
    else:
        images, layout = _official(path), "OpenI (official)"
        # The XML gives no views. Kaggle's table does, under the same uid and image number.
        known: dict[str, str] = {}
        if projections is not None:
            known = dict(zip(_keys(projections), projections["view"], strict=True))
        images["view"] = [known.get(key, "unknown") for key in _keys(images)]
    images["patient"] = images["study"]
    notes = ["OpenI names no patients, so each report counts as one."]
    download = dl.Download("OpenI", layout, images, "The manual MeSH codes", notes=notes)
    if request.concepts_from == "reports":
        written = images.dropna(subset="text")
        download.report = dict(zip(written["study"], written["text"], strict=True)).get
    return dl.complete(download, request)


def _keys(images: pd.DataFrame) -> pd.Series:
    return images["study"] + "_" + images["id"].str.rpartition("IM-")[2]


def _text(findings: str, impression: str) -> str:
    sections = {"FINDINGS": findings, "IMPRESSION": impression}
    return "\n\n".join(f"{name}: {text}" for name, text in sections.items() if text.strip())


def _projections(root: Path) -> pd.DataFrame | None:
    if (path := dl.find(root, r"indiana_projections\.csv(\.gz)?")) is None:
        return None
    table = read_table(path, ["uid", "filename", "projection"])
    check_keys(table["filename"], path)
    check_keys(table["uid"], path, unique=False)
    ids, view = table["filename"].map(dl.stem), dl.views(table["projection"])
    return pd.DataFrame({"id": ids, "study": "CXR" + table["uid"], "view": view})


def _kaggle(path: Path, projections: pd.DataFrame) -> pd.DataFrame:
    table = read_table(path, ["uid", "MeSH", "findings", "impression"])
    check_keys(table["uid"], path)
    text = list(map(_text, table["findings"], table["impression"]))
    reports = pd.DataFrame({"study": "CXR" + table["uid"], "present": table["MeSH"], "text": text})
    return projections.merge(reports, "outer", "study").fillna({"id": "", "view": "unknown"})


def _official(path: Path) -> pd.DataFrame:
    lines: list[tuple[str, str, str, str]] = []
    for name, content in _files(path):
        try:
            report = ElementTree.fromstring(content)
        except (ElementTree.ParseError, LookupError, ValueError) as error:  # or its encoding
            raise HarpError(f"{name} is not whole XML ({error}). Download it again.") from None
        if (uid := report.find(".//uId")) is None or not (study := uid.get("id")):
            raise HarpError(f"{name} has no uId, so it is not an OpenI report. Move it away.")
        sections = {part.get("Label"): part.text or "" for part in report.iter("AbstractText")}
        text = _text(sections.get("FINDINGS", ""), sections.get("IMPRESSION", ""))
        codes = ";".join(code.text or "" for code in report.iterfind(".//MeSH/major"))
        ids = [image.get("id", "") for image in report.iter("parentImage")]
        lines += [(image, study, codes, text) for image in ids or [""]]
    if not lines:
        raise HarpError(f"{path} holds no XML reports. Give NLMCXR_reports.tgz.")
    return pd.DataFrame(lines, columns=_COLUMNS).drop_duplicates(["id", "study"])


def _files(path: Path) -> Iterator[tuple[str, bytes]]:
    try:
        if path.suffix.lower() == ".xml":
            for file in sorted(path.parent.glob("[0-9]*.xml")):
                yield str(file), file.read_bytes()
            return
        with tarfile.open(path) as archive:  # read in place: nothing is unpacked
            for member in archive:
                wanted = member.isfile() and Path(member.name).match("[0-9]*.xml")
                if wanted and (packed := archive.extractfile(member)):
                    yield f"{member.name} in {path}", packed.read(dl.MAX_REPORT_BYTES)
    except (OSError, EOFError, tarfile.TarError, zlib.error):
        raise HarpError(f"{path} is cut short or unreadable. Download it again.") from None
