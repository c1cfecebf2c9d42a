"""What the columns of `rows.csv` mean: ids, concepts, patients and splits."""

from pathlib import Path

import numpy as np
import pandas as pd

from harp_core import HarpError

__all__: list[str] = []

SPLITS = ("train", "val", "test")
SPLIT_NAMES = {s: s for s in SPLITS} | dict.fromkeys(("valid", "validate", "validation"), "val")
OPTIONAL = ("concepts", "label", "patient", "split", "image")
_YES, _NO = {"1", "1.0", "true"}, {"0", "0.0", "false"}
_MISSING = {"na", "n/a", "#n/a", "nan", "null", "none", "-"}
Concepts = list[tuple[str, ...] | None]


def row_concepts(rows: pd.DataFrame, table: Path) -> tuple[Concepts, list[str]]:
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


def _flagged_concepts(rows: pd.DataFrame) -> tuple[Concepts, list[str]]:
    """The concepts of a table that has one 0/1 column for each."""
    flags, others = {}, []
    for name in rows.columns.drop(["id", *OPTIONAL], errors="ignore"):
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


def patient_codes(rows: pd.DataFrame) -> np.ndarray:
    """Codes in the sorted order of the names, so that the order of rows does not matter."""
    given = rows["patient"].tolist() if "patient" in rows else [""] * len(rows)
    keys = [f"p{p}" if p else f"r{i}" for p, i in zip(given, rows["id"].tolist(), strict=True)]
    code = {key: number for number, key in enumerate(sorted(set(keys)))}
    return np.array([code[key] for key in keys], dtype=np.int64)


def given_split(rows: pd.DataFrame, patients: np.ndarray, table: Path) -> np.ndarray:
    named = rows["split"].str.casefold().map(SPLIT_NAMES)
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


def drawn_split(patients: np.ndarray, seed: int) -> np.ndarray:
    """60 / 10 / 30 by patient; from three patients up, no split is empty."""
    count = int(patients.max()) + 1
    val, test = max(round(0.1 * count), int(count > 2)), round(0.3 * count)
    shares = np.repeat(SPLITS, [count - val - test, val, test])
    return lasting_rng(seed).permutation(shares)[patients]


def lasting_rng(seed: int) -> np.random.RandomState:
    """NumPy keeps these draws the same in every version, and not those of `default_rng`.

    A drawn split is part of the fingerprint that a dictionary stores.
    """
    if seed < 0:
        raise HarpError(f"The seed is {seed}. Give 0 or more.")
    return np.random.RandomState(np.random.PCG64(seed))
