"""A user's images with no table, sorted into a folder for each class."""

from pathlib import Path

import pandas as pd

from harp_core import HarpError
from harp_core.ontology import fold
from harp_tools.io.corpora import download as dl
from harp_tools.io.data.rows import split_name
from harp_tools.io.tables import some

__all__: list[str] = []

HIERARCHY = "hierarchy.csv"
SUFFIXES = (*dl.SUFFIXES, ".bmp", ".gif", ".tif", ".tiff", ".webp")
ROOT = "(root)"


def is_image(path: str) -> bool:
    return path.lower().endswith(SUFFIXES) and "__MACOSX" not in Path(path).parts


def read(request: dl.Request) -> dl.Download:
    """SOURCE/[SPLIT/]CLASS/IMAGE. Folders within folders give the hierarchy."""
    root, notes = request.root, []
    files = [Path(file) for file in dl.walk(root, request.progress) if is_image(file)]
    places = [file.relative_to(root).parent.parts for file in files]
    splits = {place[0]: split_name(place[0]) or "" for place in places if place}
    if splits and all(splits.values()):
        parts = [splits[place[0]] if place else "" for place in places]
        places = [place[1:] for place in places]
    else:
        parts = [""] * len(files)
    if len({fold(place[-1]) for place in places if place} | {fold(p[0]) for p in places if p}) < 2:
        raise HarpError(
            f"{root} holds no CSV file, and no two folders of images. Sort the images into a "
            "folder for each class, or name the table of images with --table."
        )
    places = _spelt_alike(places)
    edges = _edges(places)
    if len(set(edges["child"])) < len(edges):  # such as cat/images and dog/images
        notes.append("Inner folders repeat their names, so the outermost folders are the classes.")
        edges = _edges(places := [place[:1] for place in places])
    if barred := [name for name in edges["child"] if "|" in name]:
        raise HarpError(f"The folder {barred[0]!r} has a '|', which joins labels. Rename it.")
    ids, labels = (
        [f.relative_to(root).as_posix() for f in files],
        [p[-1] if p else "?" for p in places],
    )
    images = pd.DataFrame({"id": ids, "study": ids, "patient": ids, "view": "unknown"})
    images["image"] = [str(file) if file.stat().st_size else "" for file in files]
    images = images.assign(split=parts, present=labels, label=labels)
    notes.append(
        f"The folders are the classes: {some(sorted(set(labels) - {'?'}))}. `harp explain` needs "
        "no ontology for them. Each image counts as a patient of its own."
    )
    if loose := labels.count("?"):
        notes.append(f"Images in no class's folder, which have no label: {loose:,}.")
    given = root / HIERARCHY
    return dl.Download(
        root.name, "A folder for each class", images, "labels", "The folders' names", ["label"],
        unit="image", notes=notes, hierarchy=given if given.is_file() else edges,
    )  # fmt: skip


def _spelt_alike(places: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """train/Dog and test/dog are one class."""
    first: dict[str, str] = {}
    return [tuple(first.setdefault(fold(name), name.strip()) for name in place) for place in places]


def _edges(places: list[tuple[str, ...]]) -> pd.DataFrame:
    pairs = {pair for place in set(places) for pair in zip(place, (ROOT, *place), strict=False)}
    return pd.DataFrame(sorted(pairs), columns=["child", "parent"])
