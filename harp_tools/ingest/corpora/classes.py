"""A user's images with no table, sorted into a folder for each class."""

import re
from collections import Counter
from pathlib import Path

import pandas as pd

from harp_core import HarpError
from harp_tools.ingest.corpora import download as dl
from harp_tools.ingest.corpora.layout import folder_classes
from harp_tools.io.data.groups import find_groups
from harp_tools.io.data.ontology import HIERARCHY, ROOT
from harp_tools.io.images import UnreadableImage, read_image
from harp_tools.io.progress import Progress, metered
from harp_tools.io.tables import check_names, some

SUFFIXES = (*dl.SUFFIXES, ".bmp", ".gif", ".tif", ".tiff", ".webp")
_MASK_ENDING = re.compile(r"[ _-](mask|seg|segmentation|gt)([ _-]?\d+)?$", re.IGNORECASE)


def is_image(path: str) -> bool:
    """Whether the file has an image's suffix, or else can be read as one.

    A damaged image passes, for `encode` to report. One whose name no table could hold is refused.
    """
    if "__MACOSX" in Path(path).parts:
        return False
    if not path.lower().endswith(SUFFIXES):
        try:
            read_image(path)
        except UnreadableImage:
            return False
    check_names([path])
    return True


def read(root: Path, paths: list[str], progress: Progress) -> dl.Download:
    """Read the files of SOURCE/[SPLIT/]CLASS/IMAGE. Folders in folders give the hierarchy."""
    notes: list[str] = []
    files = [file.relative_to(root) for file in _pictures(paths, progress, notes)]
    splits, classes = folder_classes({file.parent.parts for file in files}, notes)
    files = [file for file in files if file.parent.parts in classes]
    places = [classes[file.parent.parts] for file in files]
    if len({place for place in places if place}) < 2:
        refusal = (
            f"{root} holds no CSV file, and no two folders of images that are classes. Sort the "
            "images into a folder for each class, or name the table of images with --table."
        )
        raise HarpError(" ".join([refusal, *notes]))
    pairs = {pair for place in set(places) for pair in zip(place, (ROOT, *place), strict=False)}
    edges = pd.DataFrame(sorted(pairs), columns=["child", "parent"])
    if barred := [name for name in edges["child"] if "|" in name]:
        raise HarpError(f"The folder {barred[0]!r} has a '|', which joins labels. Rename it.")
    ids = [file.as_posix() for file in files]
    labels = [place[-1] if place else "?" for place in places]
    notes.append(
        f"The folders are the classes: {some(sorted(set(labels) - {'?'}))}. `harp explain` needs "
        "no ontology for them."
    )
    if loose := labels.count("?"):
        notes.append(f"Images in no class's folder, which have no label: {loose:,}.")
    images = pd.DataFrame({"id": ids, "study": ids, "patient": ids, "view": "unknown"})
    images["image"] = [str(root / file) if (root / file).stat().st_size else "" for file in files]
    images = images.assign(present=labels, label=labels)
    images["split"] = [splits.get(file.parent.parts, "") for file in files]
    images[dl.GROUP] = find_groups(images[["id"]], {"id": "id"}, None, images["label"], root, notes)
    if images[dl.GROUP].is_unique:
        notes.append("Each image counts as a patient of its own.")
    given = root / HIERARCHY
    return dl.Download(
        root.name, "A folder for each class", images, "The folders' names", ["label"],
        unit="image", notes=notes, hierarchy=given if given.is_file() else edges,
    )  # fmt: skip


def _pictures(paths: list[str], progress: Progress, notes: list[str]) -> list[Path]:
    """The files that are images, and not another image's mask."""
    files = []
    skipped: Counter[str] = Counter()
    for path in map(Path, metered(paths, progress, "Checking images")):
        if is_image(str(path)):
            files.append(path)
        elif path.name != HIERARCHY:
            # What follows a dot may be part of an id, which no note holds.
            plain = re.fullmatch(r"\.[a-z][a-z\d]{1,6}", path.suffix.lower())
            skipped[plain[0] if plain else "others"] += 1
    if skipped:
        kinds = some([f"{kind} ({count:,})" for kind, count in skipped.most_common()])
        notes.append(f"Files that cannot be read as images, which are left out: {kinds}.")
    stems = {(file.parent, file.stem) for file in files}
    masks = {
        file
        for file in files
        if (ending := _MASK_ENDING.search(file.stem))
        and (file.parent, file.stem[: ending.start()]) in stems
    }
    if masks:
        notes.append(f"Files named as another image's masks, which are left out: {len(masks):,}.")
    return [file for file in files if file not in masks]
