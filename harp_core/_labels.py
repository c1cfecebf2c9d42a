"""Checks that labels are 0 or 1. Any other value would silently act as a weight, or as true."""

from typing import Any

import numpy as np
from scipy import sparse

from harp_core import HarpError


def booleans(labels: Any) -> np.ndarray:
    """Labels of any shape as a dense boolean array."""
    values = labels.toarray() if sparse.issparse(labels) else np.asarray(labels)
    try:
        valid = values.dtype == bool or np.isin(values, (0, 1)).all()
    except TypeError:  # pandas' NA is neither equal nor unequal to a number
        valid = False
    if not valid:
        raise HarpError(
            "Labels must be 0 or 1. Decide what -1 and NaN mean, as with `labels == 1`, or leave "
            "those rows out. For class numbers y, give `y[:, None] == np.unique(y)`."
        )
    return values.astype(bool, copy=False)


def label_matrix(labels: Any, rows: int | None = None) -> sparse.csr_array:
    """(n, V) labels as a sparse boolean matrix, where n must equal any `rows`."""
    if np.ndim(labels) != 2:
        raise HarpError(
            f"The labels have shape {np.shape(labels)}. Give rows × concepts: `y[:, None]` for one "
            "concept, or `y[:, None] == np.unique(y)` for classes."
        )
    if rows not in (None, np.shape(labels)[0]):
        raise HarpError(f"There are {np.shape(labels)[0]} rows of labels, not {rows}.")
    if not sparse.issparse(labels):
        return sparse.csr_array(booleans(labels))
    matrix = sparse.csr_array(labels, copy=True)
    matrix.data = booleans(matrix.data)
    matrix.sum_duplicates()  # a label that is stored twice counts once
    matrix.eliminate_zeros()
    return matrix
