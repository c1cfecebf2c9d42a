"""Linear readouts of frozen codes, fitted on training rows and tuned on validation rows."""

from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

__all__ = ["Linear", "ridge"]

Matrix: TypeAlias = np.ndarray | sparse.csr_array


class Linear(NamedTuple):
    weight: np.ndarray
    bias: np.ndarray

    def __call__(self, x: Matrix) -> np.ndarray:
        return x @ self.weight + self.bias


def ridge(x: sparse.csr_array, y: np.ndarray, x_val: Matrix, y_val: np.ndarray) -> Linear:
    """Least squares from (n, d) codes to (n, r) targets, with the best penalty on validation."""
    x = x.astype(np.float64)
    x_mean, y_mean = x.mean(axis=0), y.mean(axis=0)
    # One eigendecomposition serves every penalty, and the codes stay sparse.
    spectrum, basis = np.linalg.eigh((x.T @ x).toarray() - len(y) * np.outer(x_mean, x_mean))
    projected = basis.T @ (x.T @ (y - y_mean))
    fits = []
    for penalty in (spectrum.mean() or 1.0) * np.logspace(-4, 3, 15):
        weight = basis @ (projected / (spectrum + penalty)[:, None])
        fits.append(Linear(weight, y_mean - x_mean @ weight))
    return min(fits, key=lambda fit: np.square(fit(x_val) - y_val).sum())
