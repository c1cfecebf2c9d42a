"""Which rows an audit scores."""

import numpy as np

from harp_core import HarpError
from harp_core.ontology import fold
from harp_tools.io.data.rows import SPLIT_NAMES


def choose_rows(
    parts: np.ndarray, known: np.ndarray, trained: np.ndarray, on: str | None, *, drawn: bool
) -> tuple[np.ndarray, str, list[str]]:
    """The rows, a name for them, and warnings. Those that `trained` must be asked for, by `on`."""
    name = on or ("all" if drawn else "test")
    name = "all" if fold(name) == "all" else str(splits(np.array([name]))[0])
    chosen = known & ((parts == name) | (name == "all"))
    if not chosen.any():
        raise HarpError(f"No row of the split {name!r} has known concepts. Choose another, or all.")
    if not (count := int((chosen & trained).sum())):
        return np.flatnonzero(chosen), name, []
    rows = "rows" if name == "all" else f"{name} rows"
    fact = (
        f"{count:,} of the {chosen.sum():,} {rows} trained the dictionary, or are of patients "
        "who did"
    )
    if on:
        warning = (
            f"{fact}. They are scored as asked, so CFS may flatter it. No probe is tested on them."
        )
        return np.flatnonzero(chosen), name, [warning]
    if count == chosen.sum():
        raise HarpError(
            f"{fact}. Give rows that it has not seen, or ask for these with --split {name}."
        )
    name = "held-out" if name == "all" else name
    return np.flatnonzero(chosen & ~trained), name, [f"{fact}, and are left out."]


def splits(values: np.ndarray) -> np.ndarray:
    spellings, index = np.unique(values.astype(str), return_inverse=True)
    for spelling in spellings.tolist():
        if fold(spelling) not in SPLIT_NAMES:
            raise HarpError(f"There is no split {spelling!r}. Choose train, val, test or all.")
    return np.array([SPLIT_NAMES[fold(spelling)] for spelling in spellings])[index]
