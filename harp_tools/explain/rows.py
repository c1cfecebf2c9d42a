"""The rows or image files to be explained, and what may be shown of them."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from harp_core import HarpError
from harp_tools.explain import pictures
from harp_tools.explain.labelled import UNLABELLED, row_labels
from harp_tools.explain.model import PathModel
from harp_tools.io.data import Data
from harp_tools.io.data.restricted import is_restricted
from harp_tools.io.files import user_path
from harp_tools.io.images import image_paths
from harp_tools.io.progress import Progress
from harp_tools.io.provenance import same_encoder
from harp_tools.io.tables import check_names
from harp_tools.render.pages import unplaced


@dataclass(frozen=True, kw_only=True)
class Rows:
    """The n rows to be explained, with their labels and pictures."""

    title: str
    ids: list[str]
    features: np.ndarray
    rows: np.ndarray  #: (n,) which of the features.
    images: Callable[[int], list[Path]]  #: The files of one of the n rows.
    labels: np.ndarray  #: (n,) as written, or "".
    leaves: np.ndarray  #: (n,) each label's leaf; -1 if the model has no such class.
    restricted: bool
    notes: list[str] = field(default_factory=list)
    data: Data | None = None
    unreadable: dict[str, str] = field(default_factory=dict)  #: Why, for each file.


def data_rows(model: PathModel, data: Data, split: str | None) -> Rows:
    """The rows of a split. None is the test rows, or else the val rows, or else all."""
    split = split or next((name for name in ("test", "val") if (data.split == name).any()), "all")
    rows, blank = data.select(split), pd.Series("", data.rows.index)
    labels = row_labels(data)
    labels = (blank if labels is None else labels).iloc[rows].replace(list(UNLABELLED), "")
    concepts = {label: model.hierarchy.find(label) for label in labels.unique() if label}
    cells = data.rows.get("image", blank).iloc[rows]
    notes = []
    if data.has_split and split != "test":
        notes.append(f"These are {'all the' if split == 'all' else f'the {split}'} rows.")
    if not data.has_split and split != "all":
        notes.append("The data give no split, so one was drawn.")
    if data.unreadable:
        notes.append(f"Rows of the data with no features, left out: {len(data.unreadable):,}.")
    return Rows(
        title=data.title,
        ids=data.rows["id"].iloc[rows].tolist(),
        features=data.features,
        rows=rows,
        images=lambda row: image_paths(cells.iloc[row], data.folder),
        labels=labels.to_numpy(),
        leaves=model.tree.leaves(labels.map(concepts).astype(float).fillna(-1).to_numpy(np.int64)),
        restricted=data.restricted,
        notes=notes,
        data=data,
    )


def new_rows(model: PathModel, data: Data, split: str | None, say: Progress) -> Rows:
    """The rows of data that a saved model meets: all of them, if the data give no split."""
    ours = model.encoder.get("encoder", Data.encoder)
    same = same_encoder(ours, data.encoder)
    if same is False or data.features.shape[1] != model.width:
        raise HarpError(
            f"The model takes {model.width} features from {ours}, but {data.title} has "
            f"{data.features.shape[1]} from {data.encoder}. Encode its images with the model's "
            "encoder, or give the image files themselves."
        )
    rows = data_rows(model, data, split or (None if data.has_split else "all"))
    if len(rows.rows) < len(data.select("all")):
        rows.notes.append("Only one split is explained. `--split all` takes every row.")
        for note in data.notes:  # not on the page, as they can quote a patient or a path
            say(note)
    if same is None:
        rows.notes.append(
            "Whether these features come from the model's encoder cannot be checked, so it is "
            "taken on trust."
        )
    return rows


def image_rows(
    model: PathModel, files: list[str], encoder: str | Path | None, say: Progress
) -> Rows:
    """Encode image files. They count as restricted if the model's training rows were."""
    names, paths = _names(files), [user_path(file) for file in files]
    check_names([*files, *names])
    features, problems = pictures.encode_files(model, files, encoder, say)
    if all(problems):
        others = " No other file could be read either." if len(files) > 1 else ""
        raise HarpError(problems[0] + others)
    rows = np.flatnonzero(np.array(problems) == "")
    failed = zip(names, paths, problems, strict=True)
    return Rows(
        title="1 image" if len(rows) == 1 else f"{len(rows):,} images",
        ids=[names[row] for row in rows],
        features=features,
        rows=rows,
        images=lambda row: [paths[rows[row]]],
        labels=np.full(len(rows), "", object),
        leaves=np.full(len(rows), -1),
        restricted=model.restricted or in_restricted_folder(paths),
        unreadable={name: unplaced(why, path) for name, path, why in failed if why},
    )


def in_restricted_folder(files: Iterable[Path]) -> bool:
    """Whether a folder above any of the files, or above what it links to, is marked so."""
    places = (place for file in files for place in (file.absolute(), os.path.realpath(file)))
    return any(map(is_restricted, {folder for place in places for folder in Path(place).parents}))


def _names(files: list[str]) -> list[str]:
    """The files as they were typed; but from their common folder if any path is absolute."""
    if not any(user_path(file).is_absolute() for file in files):
        return files
    paths = [user_path(file).absolute() for file in files]
    common = os.path.commonpath([path.parent for path in paths])
    return [str(path.relative_to(common)) for path in paths]
