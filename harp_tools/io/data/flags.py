"""Labels that come as one column for each concept: 1 and 0, yes and no, -1 for uncertain."""

import re
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np
import pandas as pd

YES, NO, UNCERTAIN, BLANK, UNKNOWN = 1, 0, -1, 2, 3
#: What R, pandas and spreadsheets write in an empty cell.
MISSING = frozenset({"na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "-"})
_WORDS = (
    dict.fromkeys(("yes", "y", "t", "present", "positive", "pos"), YES)
    | dict.fromkeys(("no", "n", "f", "absent", "negative", "neg"), NO)
    | dict.fromkeys(("uncertain", "unclear", "unsure", "maybe", "hedge", "u"), UNCERTAIN)
)
_OTHERS = {"true": YES, "false": NO, "?": UNKNOWN} | dict.fromkeys(("", *MISSING), BLANK)
_NUMBER = re.compile(r"([+-]?[01])(\.0*|,00?)?(e[+-]?0+)?")
_ACCOUNTING = re.compile(r"\(1(\.0*)?\)|1(\.0*)?-")  # a spreadsheet's other ways to show -1


def flag(cell: str) -> int | None:
    """What the cell says, or None if it is no label."""
    text = normalize("NFKC", cell[:40]).casefold().replace("\N{MINUS SIGN}", "-")
    if _ACCOUNTING.fullmatch(text):
        return UNCERTAIN
    if number := _NUMBER.fullmatch(text):
        return int(number[1])
    return _WORDS.get(text, _OTHERS.get(text))


def is_flags(column: pd.Series) -> bool:
    said = False
    for cell in column.unique():
        if (value := flag(cell)) is None:
            return False
        said |= value in (YES, NO) or (value == UNCERTAIN and not cell.isalpha())
    return said


def is_worded(column: pd.Series) -> bool:
    """Whether a column of flags says yes and no, and never 1, 0, true or false."""
    return all(c.casefold() in _WORDS for c in column.unique() if flag(c) in (YES, NO, UNCERTAIN))


def read_flags(table: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """(rows, names) values of columns that hold nothing but flags."""
    columns = [table[n].map({cell: flag(cell) for cell in table[n].unique()}) for n in names]
    return np.column_stack([column.to_numpy(np.int8) for column in columns])


def stray_line(column: pd.Series) -> int | None:
    """The first line that keeps a column of mostly flags from being one."""
    if not any(flag(cell) in (YES, NO) for cell in column.head(1000).unique()):
        return None
    odd = column.isin([cell for cell in column.unique() if flag(cell) is None])
    return int(column.index[odd][0]) if 0 < 2 * odd.sum() <= (column != "").sum() else None
