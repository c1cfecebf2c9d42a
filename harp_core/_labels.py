"""Reads labels as 0 or 1. Any other value would silently act as a weight, or as true."""

from typing import Any

import numpy as np
from scipy import sparse

from harp_core import HarpError
from harp_core._checks import suggestion
from harp_core.ontology import Ontology, membership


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


def concept_matrix(labels: Any, ontology: Ontology | None, ordered: bool) -> tuple[Any, np.ndarray]:
    """The (n, V) matrix of labels in any form that `fit` takes, and the (n,) rows that are known.

    Columns without names are the ontology's concepts in their order, if the caller set that.
    """
    names = [name for name in getattr(labels, "columns", ()) if isinstance(name, str)]
    if not sparse.issparse(labels):
        labels = labels.tolist() if hasattr(labels, "requires_grad") else labels
        labels = np.atleast_1d(np.asarray(labels, None if hasattr(labels, "shape") else object))
    has_text = labels.dtype.kind in "OU" and any(isinstance(item, str) for item in labels.flat)
    if labels.ndim == 2 and labels.shape[1] and not has_text:
        matrix, known = label_matrix(labels), np.full(labels.shape[0], True)
        if len(names) != matrix.shape[1]:
            if ordered and (ontology is None or len(ontology) == matrix.shape[1]):
                return matrix, known
            raise HarpError(
                "It is unclear which concept each column of the labels is. Give names as labels, "
                "or an `Ontology` with a column for each of its `names`, in that order."
            )
        rows = [[names[v] for v in row] for row in matrix.tolil().rows]
    else:
        known = np.array([not _missing(row) for row in labels], bool)
        listed = (
            row if isinstance(row, list | tuple | set | np.ndarray) else [row] for row in labels
        )
        rows = [[str(name) for name in row if not _missing(name)] for row in listed]
    used = sorted({name for row in rows for name in row})
    column = {name: v if ontology is None else ontology.find(name) for v, name in enumerate(used)}
    if ontology and (lacking := [name for name in used if column[name] is None]):
        raise HarpError(
            f"The ontology lacks {len(lacking)} of the labels, such as {lacking[0]!r}. "
            f"{suggestion(lacking[0], ontology.names)} Or add them to it, or remove them."
        )
    sets: Any = (map(column.get, row) for row in rows)
    return membership(sets, len(ontology or used)), known


def _missing(label: object) -> bool:
    """None, NaN of any width, or pandas' NA."""
    return not isinstance(label, str | np.ndarray) and str(label) in ("None", "nan", "<NA>")
