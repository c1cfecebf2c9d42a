"""The ridge classifier that reads a class from a sparse code (HCEP's last step)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from sklearn.linear_model import RidgeClassifierCV

from harp_core.pursuit import Code

PENALTIES = np.logspace(-3, 2, 6)
#: scikit-learn makes the codes and the classes dense. Past this many numbers they stay sparse …
DENSE = 2**24
#: … in blocks of this many, and at most this many rows choose the penalty.
BLOCK, TUNING_ROWS = 2**21, 1000


class PathClassifier(NamedTuple):
    """A ridge classifier. It keeps its training codes, which are sparse, and not its weights."""

    code: Code
    classes: np.ndarray
    penalty: float

    @classmethod
    def fit(cls, code: Code, classes: np.ndarray) -> "PathClassifier":
        """Fit it, with the penalty that leave-one-out chooses."""
        (codes,), names = _used(code), np.unique(classes)
        if not codes.shape[1]:
            return cls(code, classes, 1.0)
        if len(classes) * max(codes.shape[1], len(names)) <= DENSE:
            fitted = RidgeClassifierCV(PENALTIES).fit(codes.toarray(), classes)
            return cls(code, classes, float(fitted.alpha_))
        z, y = _with_intercept(codes), names.searchsorted(classes)
        some = np.random.default_rng(0).permutation(len(y))[:TUNING_ROWS]
        errors = [_left_out_error(z, y, penalty, some) for penalty in PENALTIES]
        return cls(code, classes, float(PENALTIES[np.argmin(errors)]))

    def __call__(self, new: Code) -> np.ndarray:
        """(n,) the classes of new codes."""
        z, others = map(_with_intercept, _used(self.code, new))
        names, y = np.unique(self.classes, return_inverse=True)
        blocks = _scores(z, y, self.penalty, others)
        return np.concatenate([names[scores.argmax(axis=0)] for scores, _ in blocks])


def _used(*codes: Code) -> list[sparse.csr_array]:
    """The codes as matrices, over the atoms that the first one uses."""
    size, atoms = max(code.atoms.max(initial=0) for code in codes) + 1, codes[0].atoms
    return [code.matrix(size)[:, np.unique(atoms[atoms >= 0])] for code in codes]


def _with_intercept(codes: sparse.csr_array) -> sparse.csr_array:
    return sparse.hstack([codes, sparse.csr_array(np.ones((codes.shape[0], 1)))], "csr", float)


def _scores(
    z: sparse.csr_array, y: np.ndarray, penalty: float, new: sparse.csr_array
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For blocks of b `new` rows, (C, b) scores and (b,) leverages. No weight is ever formed.

    Paths meet only in their ancestors, so their Gram matrix and its factors are sparse.
    """
    ridge = sparse.diags_array(np.r_[np.full(z.shape[1] - 1, penalty), 0])
    factors = splu((z.T @ z + ridge).tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0)
    sums = sparse.csr_array((np.ones(len(y)), (y, np.arange(len(y))))) @ z
    size = max(1, BLOCK // max(sums.shape))
    for start in range(0, new.shape[0], size):
        block = new[start : start + size].toarray().T
        solved = factors.solve(block)
        yield sums @ solved, np.einsum("ab,ab->b", block, solved)


def _left_out_error(z: sparse.csr_array, y: np.ndarray, penalty: float, rows: np.ndarray) -> float:
    total, own = 0.0, y[rows]
    for errors, leverages in _scores(z, y, penalty, z[rows]):
        errors[own[: len(leverages)], np.arange(len(leverages))] -= 1
        total += np.square(errors / (1 - leverages)).sum()
        own = own[len(leverages) :]
    return total
