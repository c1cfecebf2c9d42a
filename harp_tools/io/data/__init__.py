"""A DATA folder: its rows and features, and what ``prepare`` and ``encode`` say about them."""

import hashlib
import mmap
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from harp_core import HarpError
from harp_core.ontology import Ontology, fold, membership
from harp_tools.io import files
from harp_tools.io.data.listing import read_listing
from harp_tools.io.data.loaded import Concepts, named_rows, patients_and_split, row_concepts
from harp_tools.io.data.restricted import is_restricted
from harp_tools.io.data.rows import SPLIT_NAMES
from harp_tools.io.outputs import file_digest
from harp_tools.io.provenance import portable
from harp_tools.io.tables import check_keys, read_table

__all__ = ["Data", "Labels", "load_data"]

_CHUNK_BYTES = 2**25
_MEMO_BYTES = 2**26


class Labels(NamedTuple):
    """Which of V concepts each of n rows has."""

    matrix: sparse.csr_array  #: (n, V) boolean.
    known: np.ndarray  #: (n,) false where the row's concepts are ``?``.
    names: list[str]  #: The name of each column.
    unmapped: dict[str, int]  #: The labels that the ontology lacks, with their numbers of rows.


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Data:
    """Rows with their features, concepts, patients and splits. Make one with :func:`load_data`."""

    name: str  #: The folder's name.
    title: str  #: What captions call it.
    folder: Path  #: Where it was read from.
    rows: pd.DataFrame  #: ``rows.csv``, as text.
    features: np.ndarray  #: (n, m), or (n, tokens, m); memory-mapped and read-only.
    concepts: Concepts  #: Each row's labels as written; None where they are unknown.
    patients: np.ndarray  #: (n,) a number for each row's patient.
    #: (n,) what reports count: `patients`, merged wherever the table suggests that two are one.
    people: np.ndarray
    split: np.ndarray  #: (n,) ``train``, ``val`` or ``test``.
    has_split: bool  #: False if the split was drawn from the seed.
    notes: tuple[str, ...] = ()  #: What we assumed, for the caller to show.
    encoder: str = "unknown encoder"  #: What made the features, without the path to it.
    unit: str = "row"  #: What a row is, such as an image or a study.
    concept_source: str = "The concepts in rows.csv"  #: Where the labels come from.
    restricted: bool = False  #: Credentialed: no id, text or image may be shown.
    unreadable: tuple[int, ...] = ()  #: Rows without features, which :meth:`select` leaves out.
    #: The columns of `rows` that are neither names nor labels, such as view, sex and age.
    covariates: tuple[str, ...] = ()
    #: The (rows, columns) that an image's tokens fill, row by row, where that is known.
    #: It also holds for codes, so it is set when the features are pooled or not loaded.
    grid: tuple[int, int] | None = None
    #: What ``features.json`` says.
    #:
    #: :meta private:
    about: dict[str, Any] = field(default_factory=dict)
    _stamp: tuple[int, ...] = ()  # `features.npy` when it was mapped: see `_file_stamp`

    @property
    def tokens(self) -> int | None:
        """The tokens of each row; None for pooled features."""
        return self.features.shape[1] if self.features.ndim == 3 else None

    @cached_property
    def views(self) -> np.ndarray:
        """(n,) each row's view, in one spelling; blank where there is no such column."""
        cells = self.rows.get("view", pd.Series("", self.rows.index))
        return cells.map({cell: fold(cell) for cell in cells.unique()}).to_numpy(str)

    def select(self, split: str) -> np.ndarray:
        """The row numbers of a split, or of "all", without the unreadable rows."""
        if fold(split) == "all":
            return np.flatnonzero(self._usable)
        if fold(split) not in SPLIT_NAMES:
            raise HarpError(f"There is no split {split!r}. Choose train, val, test or all.")
        marked = self.split == SPLIT_NAMES[fold(split)]
        if not len(chosen := np.flatnonzero(marked & self._usable)):
            if marked.any():
                raise HarpError(
                    f"Every {split!r} row is listed in {self.folder / 'unreadable.csv'}. "
                    "Mend the images, and run `harp encode` again."
                )
            table = self.folder / "rows.csv"
            raise HarpError(f"{table} has no {split!r} rows. Mark some in a 'split' column.")
        return chosen

    def labels(self, ontology: Ontology | None = None) -> Labels:
        """Rows × the ontology's concepts, or × the sorted plain labels if there is none."""
        counts = Counter(label for row in self.concepts for label in row or ())
        if ontology is None:
            spelling: dict[str, str] = {}
            for label in sorted(counts, key=lambda label: (-counts[label], label)):
                spelling.setdefault(fold(label), label)  # the commonest spelling names them all
            position = {key: v for v, key in enumerate(sorted(spelling))}
            names = [spelling[key] for key in position]
            column = {label: position[fold(label)] for label in counts}
        else:
            names = ontology.names
            with files.blaming(self.folder / "rows.csv"):
                column = {label: v for label in counts if (v := ontology.find(label)) is not None}
        sets = ([column[label] for label in row or () if label in column] for row in self.concepts)
        known = np.array([row is not None for row in self.concepts])
        unmapped = {label: count for label, count in counts.most_common() if label not in column}
        return Labels(membership(sets, len(names)), known, names, unmapped)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the features, ids, concepts, patients and splits. Refuses NaN and infinity."""
        ids, patients, split = self.rows["id"].tolist(), self.patients.tolist(), self.split.tolist()
        return files.digest([self._remembered_hash(), ids, self.concepts, patients, split])

    def check_unchanged(self) -> None:
        """Refuse to go on if ``features.npy`` was saved over, replaced or removed since loading.

        :meta private:
        """
        if not self._stamp:
            return
        path = self.folder / "features.npy"
        remedy = "Run the command again, and leave the file alone until it ends."
        try:
            now = _file_stamp(path)
        except OSError:
            raise HarpError(f"{path} was moved or removed during the run. {remedy}") from None
        # Neither proves it alone: `chmod` moves the ctime, and some mounts renumber their files.
        replaced = now[2] != self._stamp[2] and now[3] != self._stamp[3]
        if replaced or now[:2] != self._stamp[:2]:
            raise HarpError(f"{path} changed during the run. {remedy}")

    @property
    def _usable(self) -> np.ndarray:
        usable = np.ones(len(self.rows), dtype=bool)
        usable[list(self.unreadable)] = False
        return usable

    def _remembered_hash(self) -> str:
        # Only the whole file, as it was loaded, may be known by its stamp: not a slice of it.
        mapped = isinstance(self.features, np.memmap) and isinstance(self.features.base, mmap.mmap)
        if not (mapped and self._stamp) or self.features.nbytes < _MEMO_BYTES:
            return self._hash_features()
        key = [str(getattr(self.features, "filename", "")), self._stamp, *self.unreadable]
        return _remembered(key, self._hash_features)

    def _hash_features(self) -> str:
        features = self.features
        digest = hashlib.sha256(f"{features.dtype.str}{features.shape}".encode())
        if self.unreadable:
            digest.update(str(self.unreadable).encode())
        usable = self._usable
        step = max(1, _CHUNK_BYTES // max(1, features[:1].nbytes))
        for start in range(0, len(features), step):
            chunk = np.ascontiguousarray(features[start : start + step])
            finite = np.isfinite(chunk).reshape(len(chunk), -1).all(axis=1)
            finite |= ~usable[start : start + step]
            if not finite.all():
                raise HarpError(
                    f"{self.folder / 'features.npy'} has NaN or infinite values for the id "
                    f"{self.rows['id'].iloc[start + int(finite.argmin())]!r}. "
                    "Encode that row again, or remove it from both files."
                )
            digest.update(chunk.tobytes())
        return digest.hexdigest()


def load_data(source: str | Path, *, seed: int = 0, features: bool = True) -> Data:
    """Read a DATA folder, or the bundled set of that name.

    ``seed`` draws the split where ``rows.csv`` has none. With ``features`` off,
    ``features.npy`` is not needed, and the features have no columns.
    """
    folder = _locate(source)
    table = folder / "rows.csv"
    listing = read_listing(table, "id")
    if listing.table.empty:
        raise HarpError(f"{table} has a header but no rows. Add one line for each row.")
    rows, notes = named_rows(listing), list(listing.notes)
    concepts = row_concepts(listing, notes)
    patients, people, split = patients_and_split(listing, seed, notes)
    about, cohort = _optional(folder / "features.json"), _optional(folder / "cohort.json")
    said = about | {k: cohort[k] for k in ("title", "unit", "concept_source") if cohort.get(k)}
    if left_out := _unreadable(folder, rows["id"]):
        notes.append(
            f"Left out, as listed in unreadable.csv: {len(left_out):,} of {len(rows):,} rows."
        )
    view = [listing.roles["view"]] if "view" in listing.roles else []
    array, stamp = _features(folder, listing.lines) if features else (np.empty((len(rows), 0)), ())
    grid = _grid(about.get("grid"), array.shape[1] if array.ndim == 3 else None, notes)
    return Data(
        name=folder.name,
        title=str(said.get("title") or folder.name),
        folder=folder,
        rows=rows,
        features=array,
        concepts=concepts,
        patients=patients,
        people=people,
        split=split,
        has_split="split" in rows,
        notes=tuple(notes),
        encoder=portable(str(about.get("encoder") or Data.encoder)),
        unit=str(said.get("unit") or Data.unit),
        concept_source=str(said.get("concept_source") or Data.concept_source),
        restricted=is_restricted(folder),
        unreadable=left_out,
        covariates=tuple(n for n in view + listing.others if n not in ("codes", "label", "text")),
        grid=grid,
        about=about,
        _stamp=stamp,
    )


def is_data(source: str | Path) -> bool:
    """Whether `load_data` would find a folder by this name."""
    return (files.user_path(source) / "rows.csv").is_file() or str(source) in _bundled_sets()


def refuse_tokens(folder: Path, user: str) -> None:
    """For a `user` that takes one vector for each row. It reads only the features' header."""
    try:
        shape = np.lib.format.open_memmap(folder / "features.npy", mode="r").shape
    except Exception:  # `load_data` says what is wrong, once the folder is needed
        return
    if len(shape) == 3:
        raise HarpError(
            f"{folder} holds {shape[1]} tokens for each image, but {user} takes one vector for "
            "each. Give a folder encoded without `--pooling none`, or one whose features.npy is "
            "the tokens' mean. Tokens suit `harp train`, `audit` and `compare`."
        )


def _bundled_sets() -> dict[str, Path]:
    return {table.parent.name: table.parent for table in files.bundled("data").glob("*/rows.csv")}


def check_titles(sets: Iterable[Data]) -> None:
    """Refuse two sets with one title, since their figures would share rows of the manifest."""
    folders: dict[str, Path] = {}
    for data in sets:
        if not folders.setdefault(data.title, data.folder).samefile(data.folder):
            raise HarpError(
                f"{folders[data.title]} and {data.folder} are both titled {data.title!r}. Rename "
                'one folder, or change the "title" in its cohort.json or features.json.'
            )


def _optional(path: Path) -> dict[str, Any]:
    return files.read_json(path) if path.exists() else {}


def _grid(stated: object, tokens: int | None, notes: list[str]) -> tuple[int, int] | None:
    match stated:
        case [int(rows), int(columns)] if rows > 0 and columns > 0:
            if tokens in (None, rows * columns):
                return rows, columns
    if tokens and stated is not None:
        notes.append(
            f"The grid in features.json, {stated}, does not hold the {tokens} tokens, so their "
            "places are unknown. Give [rows, columns], and save no class or register token."
        )
    return None


def _unreadable(folder: Path, ids: pd.Series) -> tuple[int, ...]:
    if not (path := folder / "unreadable.csv").exists():
        return ()
    return tuple(np.flatnonzero(ids.isin(read_table(path, ["id"])["id"])).tolist())


def _locate(source: str | Path) -> Path:
    files.recover_folder(source)
    local = files.user_path(source).resolve()
    sets = _bundled_sets()
    ours = sets[str(source)].resolve() if str(source) in sets else None
    if (local / "rows.csv").exists():
        if ours not in (None, local):
            raise HarpError(
                f"{str(source)!r} is both a bundled set and a folder here. "
                f"Give the full path: {local} for yours, or {ours} for the bundled one."
            )
        return local
    if ours:
        return ours
    if local.is_dir():
        raise HarpError(f"{source} has no rows.csv. Add one, or write it with `harp prepare`.")
    raise HarpError(
        f"{source} is not a folder. Give the folder that holds rows.csv, "
        f"or the name of a bundled set: {', '.join(sorted(sets))}."
    )


def _features(folder: Path, lines: pd.Series) -> tuple[np.ndarray, tuple[int, ...]]:
    path = folder / "features.npy"
    try:
        stamp = _file_stamp(path)
        array = np.lib.format.open_memmap(path, mode="r")  # never unpickles
    except FileNotFoundError:
        raise HarpError(f"{path} is missing. Add it, or write it with `harp encode`.") from None
    except OSError as error:
        raise HarpError(f"Cannot read {path}: {error.strerror}. Check the file.") from None
    except Exception:  # NumPy raises anything at all on a damaged header
        remedy = "Copy it again, or save an array of floats with numpy.save."
        raise HarpError(f"{path} is cut short, pickled or not a NumPy array. {remedy}") from None
    if array.dtype.kind != "f" or array.ndim not in (2, 3) or 0 in array.shape[1:]:
        remedy = "Save floats as rows × features, or as rows × tokens × features."
        raise HarpError(f"{path} holds {array.dtype} values in the shape {array.shape}. {remedy}")
    if len(array) != (count := lines.nunique()):
        if len(array) == len(lines):  # each line has its own features, so they cannot be merged
            remedy = (
                f"Give each line its own {lines.name}, or keep one row of {path.name} for each."
            )
            check_keys(lines, folder / "rows.csv", remedy=remedy)
        raise HarpError(
            f"{path} has {len(array):,} rows but rows.csv has {count:,}. "
            "Give both the same rows in the same order, or run `harp encode` again."
        )
    return array, stamp


def remembered_digest(path: Path) -> str:
    """A file's SHA-256. A large one is read again only once it has changed."""
    if (stamp := _file_stamp(path))[0] < _MEMO_BYTES:
        return file_digest(path)
    return _remembered(["file", str(path.resolve()), stamp], lambda: file_digest(path))


def _remembered(key: object, make_hash: Callable[[], str]) -> str:
    memo = files.cache_folder() / "fingerprints" / f"{files.digest(key)}.json"
    with suppress(HarpError, KeyError):
        return str(files.read_json(memo)["hash"])
    hashed = make_hash()
    with suppress(HarpError):  # a cache that cannot be written costs only time
        files.write_json(memo, {"hash": hashed})
    return hashed


def _file_stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
