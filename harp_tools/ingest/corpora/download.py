"""What every corpus's reader takes and gives, and the search for its files."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from time import monotonic
from typing import NamedTuple

import pandas as pd

from harp_core import HarpError
from harp_tools.io.data.flags import UNCERTAIN, UNKNOWN, YES, flag
from harp_tools.io.data.rows import view_name
from harp_tools.io.progress import EVERY, Progress, metered, silent
from harp_tools.io.tables import check_names

# In order of preference, where a download holds an image in two formats.
SUFFIXES = (".jpg", ".jpeg", ".png", ".dcm", ".dicom")
_SUFFIX = re.compile(r"(\.(jpe?g|png|dcm|dicom))+$", re.IGNORECASE)
_PATIENT_FOLDER = re.compile(r"p\d+|patient\d+")
MAX_REPORT_BYTES = 2**20
#: A working column, under a name that no table of a user has.
GROUP = " group"
CHEXPERT_LABELS = (
    "Atelectasis", "Cardiomegaly", "Consolidation", "Edema", "Enlarged Cardiomediastinum",
    "Fracture", "Lung Lesion", "Lung Opacity", "Pleural Effusion", "Pleural Other", "Pneumonia",
    "Pneumothorax", "Support Devices",
)  # fmt: skip


@dataclass(frozen=True)
class Request:
    source: Path
    concepts_from: str | None = None  #: None for a folder, where the table decides.
    images: Path | None = None
    reports: Path | None = None
    table: Path | None = None
    random: bool = False  #: The split is to be drawn, whatever the download says.
    progress: Progress = silent

    @property
    def root(self) -> Path:
        return self.source if self.source.is_dir() else self.source.parent


class Step(NamedTuple):
    """One line of a cohort table."""

    name: str  #: What is counted, or the reason for an exclusion.
    images: int  #: How many images.
    studies: int  #: How many studies. An excluded study goes with the last of its images.


@dataclass
class Download:
    """A corpus as its tables list it, less the images that were dropped.

    `images` has a line for each image: `id, study, patient, view, image` (blank if the file is
    absent), and where known `split`, `present` and `uncertain` (labels joined by `|`; missing
    for an image that the label table lacks). A study with no image has one line with a blank id.
    Lines that share a `GROUP`, if there is that column, may be one patient's.
    """

    title: str
    layout: str
    images: pd.DataFrame
    concept_source: str  #: Where `present` comes from, in words.
    subgroups: list[str] = field(default_factory=list)
    restricted: bool = False
    unit: str = "study"
    #: The report of a study, or None, if the concepts come from reports.
    report: Callable[[str], str | None] | None = None
    notes: list[str] = field(default_factory=list)
    #: Whether the labels name `No Finding`, which is no concept but may be a class.
    names_healthy: bool = False
    #: The classes' edges, or a file of them.
    hierarchy: pd.DataFrame | Path | None = None
    excluded: list[Step] = field(default_factory=list)

    def count(self, name: str) -> Step:
        return Step(name, int((self.images["id"] != "").sum()), self.images["study"].nunique())

    def drop(self, reason: str, unwanted: pd.Series, remedy: str) -> None:
        """Exclude images for one reason at a time, so that each is counted once."""
        if not unwanted.any():
            return
        before = self.count(reason)
        if unwanted.all():
            raise HarpError(f"No image is left ({reason}: the last {before.images:,}). {remedy}")
        self.images = self.images[~unwanted].copy()
        after = self.count(reason)
        lost = Step(reason, before.images - after.images, before.studies - after.studies)
        self.excluded.append(lost)


def find(root: Path, *patterns: str) -> Path | None:
    """The shallowest match of the first pattern that has one. `wget -r` nests four deep."""
    level = [root]
    for _ in range(6):
        entries = [entry for folder in level for entry in _entries(folder)]
        for pattern in patterns:
            paths = [Path(e.path) for e in entries if re.fullmatch(pattern, e.name, re.IGNORECASE)]
            if len({path.parent for path in paths}) > 1:
                raise HarpError(
                    f"{root} holds more than one download: {paths[0]} and {paths[-1]}. "
                    "Give the folder of the one you mean."
                )
            if paths:
                return paths[0]
        level = [Path(e.path) for e in entries if e.is_dir() and not _PATIENT_FOLDER.match(e.name)]
    return None


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted((e for e in entries if e.name[0] != "."), key=lambda e: e.name)
    except OSError:  # such as lost+found; what it hides is counted as absent
        return []


def walk(root: Path, progress: Progress = silent) -> Iterable[str]:
    """Every file that is not hidden. Links are followed, each folder once."""
    seen: set[Path] = set()
    stack, said = [root], monotonic()
    while stack:
        if monotonic() - said >= EVERY:  # no time left to give: the total is what we look for
            progress(f"Listing files: {len(seen):,} folders read, {len(stack):,} more found")
            said = monotonic()
        if (real := (folder := stack.pop()).resolve()) not in seen:
            seen.add(real)
            entries = _entries(folder)
            yield from (entry.path for entry in entries if entry.is_file())
            stack += [Path(entry.path) for entry in reversed(entries) if entry.is_dir()]


def stem(name: str) -> str:
    """A file's name without folders or image suffixes, since repackaged copies change both."""
    return _SUFFIX.sub("", name.replace("\\", "/").rpartition("/")[2])


def complete(download: Download, request: Request, key: Callable[[str], str] = stem) -> Download:
    """Add a released corpus's subgroups and files. `key` gives the id of a file's path."""
    images = download.images
    download.subgroups = [name for name in ("projection", "sex", "age", "race") if name in images]
    images[download.subgroups] = images[download.subgroups].fillna("")
    if "age" in images:
        images["age"] = images["age"].map(cache(_age_band))
    files = walk(request.images or request.root, request.progress)
    paths = [path for path in files if path.lower().endswith(SUFFIXES)]
    paths.sort(key=lambda path: SUFFIXES.index(path[path.rindex(".") :].lower()))
    index: dict[str, str] = {}
    copies = 0
    for path in metered(paths, request.progress, "Checking images"):
        if Path(path).stat().st_size:  # an empty file is what a broken transfer leaves
            copies += index.setdefault(key(path), path) != path
    if copies:
        download.notes.append(f"{copies:,} images are there twice. Choose a copy with --images.")
    if unlisted := len(index.keys() - set(images["id"])):
        download.notes.append(f"{unlisted:,} image files are in no table, and were left out.")
    located = [index.get(name, "") for name in images["id"]]
    check_names(located)
    images["image"] = located
    return download


def flagged(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """`present` and `uncertain` from CheXpert's columns of 1, 0, -1 and blank (absent)."""
    result = pd.DataFrame({"present": "", "uncertain": ""}, index=table.index, dtype=object)
    for label in CHEXPERT_LABELS:
        values = table[label].map({cell: flag(cell) for cell in table[label].unique()})
        if (bad := values.isna() | (values == UNKNOWN)).any():
            raise HarpError(
                f"{path}, line {bad.idxmax()}: {label} is {table[label][bad].iloc[0][:40]!r}. "
                "Write 1, 0, -1 for uncertain, or nothing."
            )
        result.loc[values == YES, "present"] += f"{label}|"
        result.loc[values == UNCERTAIN, "uncertain"] += f"{label}|"
    return result


def views(column: pd.Series) -> pd.Series:
    names = {text: view_name(text) or ("other" if text else "unknown") for text in column.unique()}
    return column.map(names)


def _age_band(text: str) -> str:
    """Bands of twenty years. Old NIH tables write `058Y` or `011M`, and ages above 400."""
    match = re.fullmatch(r"(\d{1,9})(?:\.\d*)?([YMWD]?)", text.upper())
    years = (int(match[1]) if match[2] in "Y" else 0) if match else None
    if years is None or years > 120:
        return ""
    return "80+" if years >= 80 else f"{years // 20 * 20} to {years // 20 * 20 + 19}"
