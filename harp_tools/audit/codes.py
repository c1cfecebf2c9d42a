"""Codes of any density, read so that memory does not grow with a dense file."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse import csc_array

from harp_core import HarpError
from harp_core._blocks import CHUNK, Matrix
from harp_core.dictionary import pool_codes
from harp_core.metrics import checked_codes

POOLS = ("max", "mean")
BLOCK_VALUES = 2**23
#: Dense codes with more activations than this stay where they are, and are read in blocks.
MOST_STORED = 2**25


@dataclass(frozen=True, eq=False)
class Codes:
    """Some rows of a checked matrix, with a weight on each atom. Make one with `check_codes`."""

    matrix: Matrix
    rows: np.ndarray
    weights: np.ndarray
    unit_atoms: bool  #: The weights are the atoms' norms. Bare codes have none.
    tokens: int | None  #: How many were pooled into each row.
    pool: str

    def __getitem__(self, rows: np.ndarray) -> "Codes":
        return replace(self, rows=self.rows[rows])

    def raw(self) -> "Codes":
        """The activations as they were given."""
        return replace(self, weights=np.ones(len(self.weights)))

    def levelled(self, rows: np.ndarray) -> "Codes":
        """Each atom divided by its mean where it fires on these rows, so that none has a scale."""
        raw = self[rows].raw()
        total = raw.mass(sparse.csr_array(np.ones((len(raw.rows), 1)))).toarray()[0]
        return replace(self, weights=raw.firing() / np.where(total, total, np.inf))

    def blocks(self) -> Iterator[tuple[slice, Matrix]]:
        """The rows in order, without the weights."""
        dense = isinstance(self.matrix, np.ndarray)
        step = max(1, BLOCK_VALUES // len(self.weights) if dense else len(self.rows))
        for start in range(0, len(self.rows), step):
            block = self.matrix[self.rows[start : start + step]]
            kind = np.result_type(block.dtype, np.float32) if dense else np.float64
            yield slice(start, start + step), block.astype(kind, copy=False)

    def mass(self, labels: sparse.csr_array, *, firing: bool = False) -> sparse.csr_array:
        """(V, d) activation summed over each concept's rows, or the number of them that fire.

        It is sparse, so that the cost follows the activations and not the number of atoms.
        """
        total = None
        for rows, block in self.blocks():
            values = (block > 0).astype(np.float32) if firing else block
            part = (labels[rows].T.tocsr().astype(values.dtype) @ values).astype(float, copy=False)
            total = part if total is None else total + part
        mass = sparse.csr_array((labels.shape[1], len(self.weights)) if total is None else total)
        mass.data *= (self.weights > 0 if firing else self.weights)[mass.indices]
        mass.eliminate_zeros()
        return mass

    def sparse(self) -> sparse.csr_array:
        """The weighted codes, whole."""
        whole = sparse.vstack([sparse.csr_array(part) for _, part in self.blocks()], format="csr")
        whole.data *= self.weights[whole.indices]
        whole.eliminate_zeros()
        return whole

    def firing(self) -> np.ndarray:
        """(d,) the number of rows on which each atom fires."""
        every = sparse.csr_array(np.ones((len(self.rows), 1)))
        return self.mass(every, firing=True).toarray()[0].astype(np.int64)

    def columns(self, atoms: np.ndarray) -> csc_array:
        """(n, K) weighted codes of some atoms."""
        parts = [sparse.csr_array(block[:, atoms]) for _, block in self.blocks()]
        columns = csc_array(sparse.vstack(parts, format="csr"), dtype=float)
        columns.data *= self.weights[atoms].repeat(np.diff(columns.indptr))
        columns.eliminate_zeros()
        return columns


def check_codes(
    matrix: Matrix, known: np.ndarray, norms: np.ndarray | None = None, pool: str = "max"
) -> Codes:
    """All rows of codes, with any tokens pooled. The `known` must be finite and not negative."""
    if tokens := count_tokens(matrix, len(known)):
        matrix = _pooled(matrix, tokens, known, pool)
    weights = np.ones(matrix.shape[1]) if norms is None else np.asarray(norms, float)
    if weights.shape != matrix.shape[1:] or not (np.isfinite(weights) & (weights >= 0)).all():
        raise HarpError(f"Give {matrix.shape[1]:,} norms, one for each atom, finite and 0 or more.")
    if not isinstance(matrix, np.ndarray):
        matrix = sparse.csr_array(matrix, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    codes = Codes(matrix, np.arange(len(known)), weights, norms is not None, tokens, pool)
    parts, stored = [], 0
    for rows, block in codes.blocks():
        used = block if known[rows].all() else block[known[rows]]
        values = used if isinstance(used, np.ndarray) else used.data
        # The extremes speak for the block, NaN included, and spare it a sparse copy.
        checked_codes(np.array([[values.min(initial=0), values.max(initial=0)]], float))
        if isinstance(block, np.ndarray) and stored <= MOST_STORED:
            where = np.flatnonzero(block != 0)  # several times faster than SciPy's conversion
            stored += len(where)
            starts = np.searchsorted(where, np.arange(len(block) + 1) * block.shape[1])
            index = (where % block.shape[1]).astype(np.int32), starts.astype(np.int32)
            parts.append(sparse.csr_array((block.ravel()[where], *index), block.shape))
    if parts and stored <= MOST_STORED:
        return replace(codes, matrix=sparse.vstack(parts, format="csr"))
    return codes


def count_tokens(
    codes: Matrix, rows: int, features: tuple[int, ...] = (), grid: tuple[int, int] | None = None
) -> int | None:
    """The tokens of each row, in (n, tokens, d) codes or sparse (n × tokens, d); else None.

    Refuses codes that do not suit the `rows`, the shape of any `features`, or the `grid`.
    """
    dense = isinstance(codes, np.ndarray)
    dimensions = (2, 3) if dense else (2,)
    if codes.ndim not in dimensions or codes.dtype.kind not in "fiub" or 0 in codes.shape[1:]:
        raise HarpError(
            f"The codes hold {codes.dtype} values in the shape {codes.shape}. "
            "Give numbers in two dimensions, rows × atoms, or if dense as rows × tokens × atoms."
        )
    lines = codes.shape[0]
    if lines != rows and (dense or lines < rows or lines % rows):
        raise HarpError(
            f"The codes have {lines:,} rows but the labels have {rows:,}. "
            "Give codes for every row, of every split, in the same order. Codes of tokens are "
            "rows × tokens × atoms or, if sparse, have the same number of lines for each row."
        )
    if codes.ndim == 2 and lines == rows:
        return None
    tokens = codes.shape[1] if dense else lines // rows
    for source, sides in {"features": features[1:-1], "grid in features.json": grid}.items():
        if sides and tokens != np.prod(sides):
            raise HarpError(
                f"The codes have {tokens:,} tokens for each row, against {np.prod(sides):,} in the "
                f"{source}. Give codes of those same tokens, in the same order."
            )
    if not dense and len(features) == 2 and not grid:  # likelier a wrong file
        raise HarpError(
            f"The codes have {lines:,} rows, but the features are pooled and have "
            f"{rows:,}. Give codes of the same rows. If these are of tokens, pool them, or state "
            'their "grid" in features.json.'
        )
    return tokens


def of_images(codes: Matrix, tokens: int, start: int, stop: int) -> sparse.csr_array:
    """Those images' (images × tokens, d) codes. Sparse `codes` must be CSR."""
    if not isinstance(codes, np.ndarray):
        return codes[start * tokens : stop * tokens].astype(np.result_type(codes.dtype, "f4"))
    block = np.asarray(codes[start:stop], np.result_type(codes.dtype, "f4"))
    return sparse.csr_array(block.reshape(-1, codes.shape[2]))


def _pooled(codes: Matrix, tokens: int, known: np.ndarray, pool: str) -> sparse.csr_array:
    """(n, d) codes, read a few images at a time. Rows that are not `known` are left empty."""
    codes = codes if isinstance(codes, np.ndarray) else sparse.csr_array(codes)
    step, blocks = max(1, CHUNK // tokens), []
    for start in range(0, len(known), step):
        block = of_images(codes, tokens, start, start + step)
        block.sum_duplicates()
        block.data[~known[start : start + step].repeat(tokens).repeat(np.diff(block.indptr))] = 0
        # Checked first, because pooling would hide a negative value.
        blocks.append(pool_codes(checked_codes(block), tokens, pool))
    return sparse.vstack(blocks, format="csr")
