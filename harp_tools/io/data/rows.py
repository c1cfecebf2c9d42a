"""The names of splits and views, and how rows come by their patient's number and their split."""

import re
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd

from harp_core import HarpError

SPLITS = ("train", "val", "test")
SPLIT_NAMES = (
    dict.fromkeys(("train", "training", "trn", "trainval"), "train")
    | dict.fromkeys(("val", "valid", "validate", "validating", "validation"), "val")
    | dict.fromkeys(("dev", "devel", "development", "tune", "tuning"), "val")
    | dict.fromkeys(("test", "testing", "tst", "holdout", "heldout"), "test")
)
VIEWS = dict.fromkeys(("pa", "ap", "frontal", "posteroanterior", "anteroposterior"), "frontal") | (
    dict.fromkeys(("lateral", "lat", "l", "ll", "rl"), "lateral")
)
# Words beside a view that leave it what it is, unlike `oblique` or `decubitus`.
_POSTURE = re.compile(
    r"chest|cxr|view|left|right|semi|supine|erect|upright|standing|sitting|seated|horizontal"
    r"|portable|mobile|bedside|[\W_]"
)
Concepts = list[tuple[str, ...] | None]


def split_name(text: str) -> str | None:
    return SPLIT_NAMES.get(re.sub(r"[\s_.-]|(set|split)$", "", normalize("NFKC", text).casefold()))


def view_name(text: str) -> str | None:
    return VIEWS.get(_POSTURE.sub("", normalize("NFKC", text).casefold()))


def one_spelling(views: pd.Series) -> pd.Series:
    """`PA.`, `pa` and a full-width `PA` all become the commonest of their plain spellings."""
    commonest: dict[str, str] = {}
    spelt = {}
    for cell in views.value_counts().index:
        plain = normalize("NFKC", cell).replace(".", "").strip(" ,;:*")
        spelt[cell] = commonest.setdefault(re.sub(r"[\W_]", "", plain.casefold()), plain)
    return views.map(spelt)


def read_splits(column: pd.Series, path: Path, notes: list[str]) -> pd.Series:
    """train, val, test or a blank for each line."""
    names = {text: split_name(text) if text else "" for text in column.unique()}
    named = column.map(names)
    if (bad := named.isna()).any():
        raise HarpError(
            f"{path}, line {bad.idxmax()}: the split is {column[bad].iloc[0]!r}. Write train, val "
            f"or test, or remove the column {column.name!r} to have the rows split by patient."
        )
    for split in SPLITS:
        spellings = sorted({text.casefold() for text, name in names.items() if name == split})
        if len(spellings) > 1:
            notes.append(f"The splits {' and '.join(map(repr, spellings))} are all {split}.")
    return named


def patient_codes(patients: pd.Series | None, ids: pd.Series) -> np.ndarray:
    """Codes in the sorted order of the names, so that the order of rows does not matter."""
    given = [""] * len(ids) if patients is None else patients.tolist()
    keys = [f"p{p}" if p else f"r{i}" for p, i in zip(given, ids.tolist(), strict=True)]
    code = {key: number for number, key in enumerate(sorted(set(keys)))}
    return np.array([code[key] for key in keys], dtype=np.int64)


def given_split(
    splits: pd.Series, names: pd.Series | None, patients: np.ndarray, table: Path
) -> np.ndarray:
    if (blank := splits == "").any():
        raise HarpError(
            f"{table}, line {blank.idxmax()}: the split is ''. Write train, val or test, or "
            f"remove the column {splits.name!r} to have the rows split by patient."
        )
    split = np.array(splits.tolist())
    first = np.unique(patients, return_index=True)[1][patients]
    if names is not None and len(clashes := np.flatnonzero(split != split[first])):
        a, b = first[clashes[0]], clashes[0]
        remedy = "Keep each patient in one split"
        if names.name != "patient":
            remedy += f", or add a 'patient' column if {names.name!r} does not tell who it is"
        raise HarpError(
            f"{table}: the patient {names.iloc[a]!r} is in {split[a]} (line "
            f"{splits.index[a]}) and in {split[b]} (line {splits.index[b]}). {remedy}."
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
