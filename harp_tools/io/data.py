"""A DATA folder: `rows.csv`, `features.npy` and, optionally, `features.json`."""

import hashlib
import json
import mmap
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from harp_core import HarpError
from harp_core.ontology import Ontology, fold, membership
from harp_tools.io.files import bundled, cache_folder, read_json, recover_folder, write_json
from harp_tools.io.tables import read_table

__all__ = ["SPLITS", "Data", "Labels", "load_data"]

SPLITS = ("train", "val", "test")
_SPLIT_NAMES = {s: s for s in SPLITS} | dict.fromkeys(("valid", "validate", "validation"), "val")
_OPTIONAL = ("concepts", "label", "patient", "split", "image")
_YES, _NO = {"1", "1.0", "true"}, {"0", "0.0", "false"}
_MISSING = {"na", "n/a", "#n/a", "nan", "null", "none", "-"}
_CHUNK_BYTES = 2**25
_MEMO_BYTES = 2**26
_Concepts = list[tuple[str, ...] | None]


class Labels(NamedTuple):
    matrix: sparse.csr_array  #: (n, V) boolean
    known: np.ndarray  #: (n,) false where the row's concepts are `?`
    names: list[str]
    unmapped: dict[str, int]  #: rows that carry each label which the ontology lacks


@dataclass(frozen=True, eq=False, repr=False)
class Data:
    """Rows with their features, concepts, patients and splits. Make one with `load_data`."""

    name: str
    title: str
    folder: Path
    rows: pd.DataFrame
    features: np.ndarray
    concepts: _Concepts
    patients: np.ndarray
    split: np.ndarray
    has_split: bool
    notes: tuple[str, ...] = ()  #: what we assumed, for the caller to show
    encoder: str = "unknown encoder"
    unit: str = "row"
    concept_source: str = "The concepts in rows.csv"
    _stamp: tuple[int, ...] = ()  # size and times of `features.npy` when it was mapped

    def select(self, split: str) -> np.ndarray:
        """The row numbers of a split, or of "all"."""
        if fold(split) == "all":
            return np.arange(len(self.rows))
        if fold(split) not in _SPLIT_NAMES:
            raise HarpError(f"There is no split {split!r}. Choose train, val, test or all.")
        if not len(chosen := np.flatnonzero(self.split == _SPLIT_NAMES[fold(split)])):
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
            try:
                column = {label: v for label in counts if (v := ontology.find(label)) is not None}
            except HarpError as error:
                raise HarpError(f"{self.folder / 'rows.csv'}: {error}") from None
        sets = ([column[label] for label in row or () if label in column] for row in self.concepts)
        known = np.array([row is not None for row in self.concepts])
        unmapped = {label: count for label, count in counts.most_common() if label not in column}
        return Labels(membership(sets, len(names)), known, names, unmapped)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the features, ids, concepts, patients and splits. Refuses NaN and infinity."""
        ids, patients, split = self.rows["id"].tolist(), self.patients.tolist(), self.split.tolist()
        return _digest([self._remembered_hash(), ids, self.concepts, patients, split])

    def _remembered_hash(self) -> str:
        # Only the whole file, as it was loaded, may be known by its stamp: not a slice of it.
        mapped = isinstance(self.features, np.memmap) and isinstance(self.features.base, mmap.mmap)
        if not (mapped and self._stamp) or self.features.nbytes < _MEMO_BYTES:
            return self._hash_features()
        key = _digest([str(getattr(self.features, "filename", "")), self._stamp])
        memo = cache_folder() / "fingerprints" / f"{key}.json"
        with suppress(HarpError, KeyError):
            return str(read_json(memo)["hash"])
        found = self._hash_features()
        with suppress(HarpError):  # a cache that cannot be written costs only time
            write_json(memo, {"hash": found})
        return found

    def _hash_features(self) -> str:
        features = self.features
        digest = hashlib.sha256(f"{features.dtype.str}{features.shape}".encode())
        step = max(1, _CHUNK_BYTES // max(1, features.shape[1] * features.itemsize))
        for start in range(0, len(features), step):
            chunk = np.ascontiguousarray(features[start : start + step])
            if not (finite := np.isfinite(chunk).all(axis=1)).all():
                raise HarpError(
                    f"{self.folder / 'features.npy'} has NaN or infinite values for the id "
                    f"{self.rows['id'].iloc[start + int(finite.argmin())]!r}. "
                    "Encode that row again, or remove it from both files."
                )
            digest.update(chunk.tobytes())
        return digest.hexdigest()


def load_data(source: str | Path, *, seed: int = 0, features: bool = True) -> Data:
    """Read a DATA folder, or the bundled set of that name. `seed` splits rows that are not."""
    folder = _locate(source)
    table = folder / "rows.csv"
    rows = read_table(table, ["id"], optional=_OPTIONAL)
    _check_ids(rows["id"], table)
    concepts, notes = _concepts(rows, table)
    patients = _patients(rows)
    if "split" in rows:
        rows["split"] = split = _given_split(rows, patients, table)
    else:
        split = _drawn_split(patients, seed)
    about = read_json(folder / "features.json") if (folder / "features.json").exists() else {}
    array, stamp = _features(folder, len(rows)) if features else (np.empty((len(rows), 0)), ())
    return Data(
        name=folder.name,
        title=str(about.get("title") or folder.name),
        folder=folder,
        rows=rows.reset_index(drop=True),
        features=array,
        concepts=concepts,
        patients=patients,
        split=split,
        has_split="split" in rows,
        notes=tuple(notes),
        encoder=str(about.get("encoder") or Data.encoder),
        unit=str(about.get("unit") or Data.unit),
        concept_source=str(about.get("concept_source") or Data.concept_source),
        _stamp=stamp,
    )


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _locate(source: str | Path) -> Path:
    recover_folder(source)
    local = Path(source).expanduser().resolve()
    sets = {table.parent.name: table.parent for table in bundled("data").glob("*/rows.csv")}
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


def _check_ids(ids: pd.Series, table: Path) -> None:
    if ids.empty:
        raise HarpError(f"{table} has a header but no rows. Add one line for each row.")
    if (blank := ids == "").any():
        raise HarpError(f"{table}, line {blank.idxmax()}: the id is blank. Give it one.")
    if (repeated := ids.duplicated()).any():
        line = ids.index[repeated][0]
        raise HarpError(
            f"{table}, line {line}: the id {ids[line]!r} is also on line "
            f"{(ids == ids[line]).idxmax()}. Give each row its own id."
        )


def _concepts(rows: pd.DataFrame, table: Path) -> tuple[_Concepts, list[str]]:
    if (column := "concepts" if "concepts" in rows else "label") not in rows:
        return _flagged_concepts(rows)
    parsed: dict[str, tuple[str, ...] | None] = {}
    notes = []
    for line, cell in rows[column].drop_duplicates().items():
        parts = map(str.split, cell.split("|"))  # pasted names bring no-break spaces
        labels = tuple(dict.fromkeys(" ".join(words) for words in parts if words))
        if "?" in labels and len(labels) > 1:
            raise HarpError(f"{table}, line {line}: {cell!r} mixes '?' with concepts. Keep either.")
        if cell.casefold() in _MISSING:
            notes.append(
                f"{cell!r} (line {line} of rows.csv) is taken as a concept's name. "
                "Leave the cell empty for no concept, or write '?' for unknown."
            )
        parsed[cell] = None if "?" in labels else labels
    return [parsed[cell] for cell in rows[column].tolist()], notes


def _flagged_concepts(rows: pd.DataFrame) -> tuple[_Concepts, list[str]]:
    """The concepts of a table that has one 0/1 column for each."""
    flags, others = {}, []
    for name in rows.columns.drop(["id", *_OPTIONAL], errors="ignore"):
        values = {value.casefold() for value in rows[name].unique()} - {"", "?"}
        if values and values <= _YES | _NO and not name.startswith("Unnamed: "):
            flags[name] = rows[name].str.casefold()
        else:
            others.append(name)
    if not flags:
        note = "rows.csv has no 'concepts', 'label' or 0/1 column, so all concepts are unknown."
        return [None] * len(rows), [note]
    cells = pd.DataFrame(flags)
    names = cells.columns.to_numpy(object)
    present, unknown = cells.isin(_YES).to_numpy(), (cells == "?").any(axis=1).tolist()
    note = f"With no 'concepts' column, the 0/1 columns are the concepts: {', '.join(flags)}."
    if (cells == "").any(axis=None):
        note += " Blank cells count as 0."
    if others:
        note += f" Not taken, as they hold other values: {', '.join(others)}."
    pairs = zip(present, unknown, strict=True)
    return [None if doubt else tuple(names[row]) for row, doubt in pairs], [note]


def _patients(rows: pd.DataFrame) -> np.ndarray:
    """Codes in the sorted order of the names, so that the order of rows does not matter."""
    given = rows["patient"].tolist() if "patient" in rows else [""] * len(rows)
    keys = [f"p{p}" if p else f"r{i}" for p, i in zip(given, rows["id"].tolist(), strict=True)]
    code = {key: number for number, key in enumerate(sorted(set(keys)))}
    return np.array([code[key] for key in keys], dtype=np.int64)


def _given_split(rows: pd.DataFrame, patients: np.ndarray, table: Path) -> np.ndarray:
    named = rows["split"].str.casefold().map(_SPLIT_NAMES)
    if named.isna().any():
        line = rows.index[named.isna()][0]
        raise HarpError(
            f"{table}, line {line}: the split is {rows['split'][line]!r}. "
            "Write train, val or test, or remove the column to have the rows split by patient."
        )
    split = np.array(named.tolist())
    first = np.unique(patients, return_index=True)[1][patients]
    if len(clashes := np.flatnonzero(split != split[first])):
        a, b = first[clashes[0]], clashes[0]
        raise HarpError(
            f"{table}: the patient {rows['patient'].iloc[a]!r} is in {split[a]} (line "
            f"{rows.index[a]}) and in {split[b]} (line {rows.index[b]}). "
            "Keep each patient in one split."
        )
    return split


def _drawn_split(patients: np.ndarray, seed: int) -> np.ndarray:
    """60 / 10 / 30 by patient; from three patients up, no split is empty."""
    if seed < 0:
        raise HarpError(f"The seed is {seed}. Give 0 or more.")
    count = int(patients.max()) + 1
    val, test = max(round(0.1 * count), int(count > 2)), round(0.3 * count)
    shares = np.repeat(SPLITS, [count - val - test, val, test])
    return np.random.default_rng(seed).permutation(shares)[patients]


def _features(folder: Path, count: int) -> tuple[np.ndarray, tuple[int, ...]]:
    path = folder / "features.npy"
    try:
        status = path.stat()
        array = np.lib.format.open_memmap(path, mode="r")  # never unpickles
    except FileNotFoundError:
        raise HarpError(f"{path} is missing. Add it, or write it with `harp encode`.") from None
    except OSError as error:
        raise HarpError(f"Cannot read {path}: {error.strerror}. Check the file.") from None
    except (ValueError, EOFError):
        remedy = "Copy it again, or save an array of floats with numpy.save."
        raise HarpError(f"{path} is cut short, pickled or not a NumPy array. {remedy}") from None
    if array.dtype.kind != "f" or array.ndim != 2 or not array.shape[1]:
        remedy = "Save floats in two dimensions, rows × features."
        raise HarpError(f"{path} holds {array.dtype} values in the shape {array.shape}. {remedy}")
    if len(array) != count:
        raise HarpError(
            f"{path} has {len(array):,} rows but rows.csv has {count:,}. "
            "Give both the same rows in the same order, or run `harp encode` again."
        )
    return array, (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
