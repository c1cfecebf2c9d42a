"""The rows that a dictionary was trained with, kept as hashes, and found again in any DATA."""

from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from harp_core._blocks import chunks
from harp_tools.io.checkpoints.tensors import misfit, read_tensors, write_tensors
from harp_tools.io.data import Data
from harp_tools.io.progress import Meter, Progress

__all__: list[str] = []

FILE = "rows.safetensors"
# Users' folders hold what these decide, so they cannot change.
PARTS, DIRECTIONS = ("train", "val", "test"), 8
#: A row encoded twice lies within this share of the usual distance between two rows.
NEAR = 0.3


class Roster(NamedTuple):
    """Something of each of n rows, from which no id or image can be read."""

    ids: np.ndarray  #: (n,) hashes.
    patients: np.ndarray  #: (n,) hashes of their names; 0 for none.
    features: np.ndarray  #: (n,) hashes.
    sketches: np.ndarray  #: (n, 8) sums of the features, which rounding hardly moves.
    parts: np.ndarray  #: (n,) places in `PARTS`.


class Found(NamedTuple):
    parts: np.ndarray  #: (n,) the split that each row's patient had in training, or "".
    namesakes: int  #: Rows that have only an id or a patient's name in common with training rows.


def take(data: Data, progress: Progress) -> Roster:
    """Of the readable rows, in their order."""
    rows, width = data.select("all"), data.features.shape[1]
    seeds = (f"{feature} {j}".encode() for feature in range(width) for j in range(DIRECTIONS))
    signs = np.where(_hashes(seeds) < 0, -1.0, 1.0).reshape(width, DIRECTIONS)
    exact, sketches, meter = [], [], Meter(progress, "Rows hashed", len(rows))
    for block in chunks(data.features, rows):
        exact.append(_hashes(row.tobytes() for row in np.asarray(block.numpy(), "<f4")))
        sketches.append((block.double() @ torch.from_numpy(signs)).float().numpy())
        meter.advance(len(block))
    names = data.rows["patient"].to_numpy()[rows] if "patient" in data.rows else [""] * len(rows)
    return Roster(
        ids=_hashes(str(name).encode() for name in data.rows["id"].to_numpy()[rows]),
        patients=_hashes(str(name).encode() for name in names) * (np.asarray(names) != ""),
        features=np.concatenate(exact),
        sketches=np.concatenate(sketches),
        parts=pd.Index(PARTS).get_indexer(pd.Index(data.split[rows])).astype(np.int8),
    )


def write(folder: Path, roster: Roster) -> None:
    write_tensors(folder / FILE, {k: torch.from_numpy(v) for k, v in roster._asdict().items()})


def read(folder: Path) -> Roster:
    tensors = read_tensors(folder / FILE, *Roster._fields)
    rows = (tensors["ids"].numel(),)
    wanted = [(torch.int64, rows)] * 3 + [(torch.float32, (*rows, DIRECTIONS)), (torch.int8, rows)]
    if [(tensors[name].dtype, tensors[name].shape) for name in Roster._fields] != wanted:
        raise misfit(folder / FILE)
    roster = Roster(*(tensors[name].numpy() for name in Roster._fields))
    if not rows[0] or not np.isin(roster.parts, range(len(PARTS))).all():
        raise misfit(folder / FILE)
    return roster


def find(then: Roster, data: Data, progress: Progress) -> Found:
    """A row is known by its features, and a patient by a known row or by name.

    Ids and names alone prove nothing, since many a corpus numbers them from 0.
    """
    now, rows, unseen = take(data, progress), data.select("all"), len(PARTS)
    twin = _twins(then, now)
    parts = np.where(twin >= 0, then.parts[twin], unseen)
    named = np.full(len(rows), unseen)
    for part in reversed(range(len(PARTS))):
        named[np.isin(now.patients, then.patients[then.parts == part]) & (now.patients != 0)] = part
    # Names count where the known rows show that they have kept their meaning.
    kept = (then.patients[twin] == now.patients)[(twin >= 0) & (now.patients != 0)]
    if kept.sum() > len(kept) / 2:
        parts = np.minimum(parts, named)
    earliest = np.full(data.patients.max() + 1, unseen)
    np.minimum.at(earliest, data.patients[rows], parts)
    parts = earliest[data.patients]
    alike = (named == 0) | np.isin(now.ids, then.ids[then.parts == 0])
    return Found(np.array([*PARTS, ""])[parts], int((alike & (parts[rows] == unseen)).sum()))


def _twins(then: Roster, now: Roster) -> np.ndarray:
    """For each row of `now`, the same row in `then`, or -1."""
    by_id = _places(then.ids, now.ids)
    exact = (by_id >= 0) & (then.features[by_id] == now.features)
    # Encoded again, as on another device. A few near rows among many far ones are chance.
    rest = (by_id >= 0) & ~exact
    distance = np.square(then.sketches[by_id] - now.sketches, dtype=float).sum(axis=1)
    near = rest & (distance <= NEAR**2 * 2 * then.sketches.var(axis=0, dtype=float).sum())
    same = exact | (near & (near.sum() > rest.sum() / 4))
    return np.where(same, by_id, _places(then.features, now.features))


def _places(known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each wanted hash lies; -1 if nowhere, or in several places, as a blank image's may."""
    values, first, counts = np.unique(known, return_index=True, return_counts=True)
    at = np.searchsorted(values, wanted).clip(max=len(values) - 1)
    return np.where((values[at] == wanted) & (counts[at] == 1), first[at], -1)


def _hashes(contents: Iterable[bytes]) -> np.ndarray:
    digests = b"".join(sha256(content).digest()[:8] for content in contents)
    return np.frombuffer(digests, "<i8").astype(np.int64)
