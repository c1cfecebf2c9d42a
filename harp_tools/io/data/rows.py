"""The names of splits and views, and how a split is checked or drawn."""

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


def check_split(splits: pd.Series, patients: pd.Series, table: Path) -> None:
    """Refuse a blank split, and a patient in two. Both columns are indexed by their lines."""
    remedy = f"Write train, val or test, or remove the column {splits.name!r} to have one drawn."
    if (blank := splits == "").any():
        raise HarpError(f"{table}, line {blank.idxmax()}: the split is ''. {remedy}")
    if lines := disagreement(patients, splits):
        places = " and in ".join(f"{splits[line]} (line {line})" for line in lines)
        remedy = "Keep each patient in one split"
        if patients.name != "patient":
            remedy += f", or add a 'patient' column if {patients.name!r} does not tell who it is"
        raise HarpError(f"{table}: the patient {patients[lines[0]]!r} is in {places}. {remedy}.")


def disagreement(keys: pd.Series, values: pd.Series) -> list[int]:
    """The first two lines that have one key and two values, or none. Blanks do not count."""
    pairs = pd.DataFrame({"key": keys, "value": values})[(keys != "") & (values != "")]
    keys = pairs.drop_duplicates()["key"]
    again = keys[keys.duplicated()]
    return keys.index[keys == again.iloc[0]][:2].tolist() if len(again) else []


def drawn_split(patients: np.ndarray, seed: int) -> np.ndarray:
    """60 / 10 / 30 by patient; from three patients up, no split is empty."""
    count = int(patients.max()) + 1
    val, test = max(round(0.1 * count), int(count > 2)), round(0.3 * count)
    shares = np.repeat(SPLITS, [count - val - test, val, test])
    return lasting_rng(seed).permutation(shares)[patients]


def lasting_rng(seed: int) -> np.random.RandomState:
    """A generator whose draws are the same in every version of NumPy, unlike `default_rng`'s.

    A drawn split is part of the fingerprint that a dictionary stores.
    """
    if seed < 0:
        raise HarpError(f"The seed is {seed}. Give 0 or more.")
    return np.random.RandomState(np.random.PCG64(seed))
