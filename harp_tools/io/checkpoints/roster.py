"""The rows that a dictionary was trained with, found again in any DATA by their features.

Nothing here is made from an id or a patient's name, so no guess at one can be tested.
"""

from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.spatial import KDTree

from harp_core._blocks import chunks
from harp_tools.io.checkpoints.tensors import misfit, read_tensors, write_tensors
from harp_tools.io.data import Data
from harp_tools.io.progress import Meter, Progress

FILE = "rows.safetensors"
# Users' folders hold what these decide, so they cannot change.
PARTS, DIRECTIONS = ("train", "val", "test"), 8
#: A row encoded twice lies within this share of the usual distance between two rows …
NEAR = 0.3
#: … and within this share of its distance to the next row: where many rows do, and where few do.
AMONG_MANY, AMONG_FEW = 1 / 3, 1 / 5


class Roster(NamedTuple):
    """A hash, a sketch and the split of each of n rows. No id or image can be read from them."""

    features: np.ndarray  #: (n,) hashes.
    sketches: np.ndarray  #: (n, 8) sums of the features, which rounding hardly moves.
    parts: np.ndarray  #: (n,) places in `PARTS`.


def take(data: Data, progress: Progress) -> Roster:
    """The roster of the readable rows, in their order."""
    rows, width = data.select("all"), data.features.shape[-1]
    seeds = (f"{feature} {j}".encode() for feature in range(width) for j in range(DIRECTIONS))
    signs = np.where(hashed(seeds) < 0, -1.0, 1.0).reshape(width, DIRECTIONS)
    exact, sketches = np.empty(len(rows), np.int64), np.empty((len(rows), DIRECTIONS), np.float32)
    meter, done = Meter(progress, "Rows hashed", len(rows)), 0
    for block in chunks(data.features, rows):
        own, done = slice(done, done + len(block)), done + len(block)
        exact[own] = hashed(row.tobytes() for row in np.asarray(block.numpy(), "<f4"))
        pooled = block.double().mean(1) if data.tokens else block.double()
        sketches[own] = (pooled @ torch.from_numpy(signs)).float().numpy()
        meter.advance(len(block))
    parts = pd.Index(PARTS).get_indexer(pd.Index(data.split[rows])).astype(np.int8)
    return Roster(exact, sketches, parts)


def write(folder: Path, roster: Roster) -> None:
    write_tensors(folder / FILE, {k: torch.from_numpy(v) for k, v in roster._asdict().items()})


def read(folder: Path) -> Roster:
    tensors = read_tensors(folder / FILE, *Roster._fields)
    rows = (tensors["features"].numel(),)
    wanted = [(torch.int64, rows), (torch.float32, (*rows, DIRECTIONS)), (torch.int8, rows)]
    if [(tensors[name].dtype, tensors[name].shape) for name in Roster._fields] != wanted:
        raise misfit(folder / FILE)
    roster = Roster(*(tensors[name].numpy() for name in Roster._fields))
    sound = np.isin(roster.parts, range(len(PARTS))).all() and np.isfinite(roster.sketches).all()
    if not (rows[0] and sound):
        raise misfit(folder / FILE)
    return roster


def find(then: Roster, data: Data, progress: Progress) -> tuple[np.ndarray, int]:
    """(n,) the split that each row's patient had, or ""; and the count of absent training rows."""
    rows, twin = data.select("all"), _twins(then, take(data, progress))
    known, earliest = twin >= 0, np.full(data.people.max() + 1, len(PARTS))
    np.minimum.at(earliest, data.people[rows[known]], then.parts[twin[known]])
    absent = (then.parts == 0) & ~np.isin(then.features, then.features[twin[known]])
    return np.array([*PARTS, ""])[earliest[data.people]], int(absent.sum())


def _twins(then: Roster, now: Roster) -> np.ndarray:
    """For each row of `now`, the same row in `then`, or -1."""
    if np.array_equal(then.features, now.features):
        return np.arange(len(now.features))
    # Of rows with equal features, as blank images have, one that trained stands for them all.
    order = np.argsort(then.parts, kind="stable")
    hashes, first = np.unique(then.features[order], return_index=True)
    distinct, twin = order[first], pd.Index(hashes).get_indexer(pd.Index(now.features))
    rest = np.flatnonzero((twin < 0) & np.isfinite(now.sketches).all(axis=1))
    if len(rest) and not np.isin(hashes, now.features).all():
        twin[rest] = _encoded_again(then.sketches[distinct], now.sketches[rest])
    return np.where(twin >= 0, distinct[twin], -1)


def _encoded_again(known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each wanted sketch, the known one that it equals but for rounding, or -1."""
    distances, places = KDTree(known).query(wanted, k=2)
    nearest, second = distances.T
    near = nearest <= NEAR * np.sqrt(2 * known.var(axis=0, dtype=float).sum())
    same = near & (nearest <= AMONG_MANY * second)
    if same.mean() <= 1 / 4:  # a few such rows among many far ones may be chance
        same = near & (nearest <= AMONG_FEW * second)
    return np.where(same, places[:, 0], -1)


def hashed(contents: Iterable[bytes]) -> np.ndarray:
    """(n,) a number for each content, from which it cannot be read back."""
    digests = b"".join(sha256(content).digest()[:8] for content in contents)
    return np.frombuffer(digests, "<i8").astype(np.int64)
