"""Which concepts count, and how patients are shuffled.

Training needs these as well as scoring. They stand apart from `metrics` and `stats`, so that a
change to a score does not retrain the cached runs.
"""

import numpy as np
from scipy import sparse

from harp_core import HarpError
from harp_core._labels import label_matrix

__all__ = ["supported"]


def supported(labels: np.ndarray | sparse.csr_array, min_support: int) -> np.ndarray:
    """V_τ: the columns of (n, V) labels that hold at least τ rows."""
    support = label_matrix(labels).sum(axis=0)
    if not (support >= min_support).any():
        raise HarpError(
            f"No concept has {min_support} rows; the most frequent has "
            f"{int(support.max(initial=0))}. Lower min_support."
        )
    return np.flatnonzero(support >= min_support)


def permute_patients(
    patients: np.ndarray, rng: np.random.Generator, views: np.ndarray | None = None
) -> np.ndarray:
    """(n,) row numbers that hand each patient the rows of a random patient with as many rows.

    With (n,) `views`, that is as many of each view, and every row gets one of its own view.
    Counts that fewer than five patients share are pooled, or they would hardly move.
    """
    codes = np.unique(patients, return_inverse=True)[1]
    view = np.zeros_like(codes) if views is None else np.unique(views, return_inverse=True)[1]
    marks = np.random.default_rng(0).integers(1, 2**32, view.max() + 1)  # a sum tells the counts
    kinds = np.unique(np.bincount(codes, marks[view]), return_inverse=True)[1] + 1
    strata = np.where(np.bincount(kinds)[kinds] >= 5, kinds, 0)[codes]
    source, drawn = np.empty(len(codes), dtype=np.int64), rng.permutation(len(kinds))
    source[np.lexsort((codes, strata, view))] = np.lexsort((drawn[codes], strata, view))
    return source


def shuffle_patients(patients: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(n,) row numbers that deal the patients' rows out again, in a random order of patients.

    `permute_patients` keeps row counts, and so would leak labels: the ill are imaged more often.
    """
    names, codes = np.unique(patients, return_inverse=True)
    source = np.empty(len(codes), dtype=np.int64)
    drawn = rng.permutation(len(names))[codes]
    source[np.argsort(codes, kind="stable")] = np.argsort(drawn, kind="stable")
    return source
