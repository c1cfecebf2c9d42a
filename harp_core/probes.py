"""Linear readouts of frozen codes, fitted on training rows, tuned on validation rows, scored."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse, special
from scipy.stats import rankdata

from harp_core import HarpError, _logits
from harp_core._blocks import Matrix, require_finite, require_pooled
from harp_core._labels import booleans, label_matrix

__all__ = ["Linear", "auroc", "logistic"]

#: On the mean log-loss, for inputs of unit total variance. The strongest comes first.
PENALTIES = np.logspace(0, -7, 15)


class Linear(NamedTuple):
    """A fitted readout. Call it on (n, d) inputs for their scores."""

    weight: np.ndarray  #: (d, ...) weights.
    bias: np.ndarray  #: (...) intercepts.

    def __call__(self, x: Matrix) -> np.ndarray:
        return x @ self.weight + self.bias


def logistic(
    x: Matrix,
    y: np.ndarray,
    x_val: Matrix,
    y_val: np.ndarray,
    *,
    together: bool = False,
    on_fit: Callable[[int], object] | None = None,
) -> Linear:
    """L2-regularised logits of (n, L) boolean labels, from (n, d) codes or dense features.

    All labels share one penalty, since a rare label has too few validation rows to tune its own.
    It is weakened until the validation log-loss stops falling. The scale of x has no effect.
    `together` solves for all labels at once, which is faster on a large dense x. `on_fit` is told
    the number of fits just made, each of one label at one penalty.
    """
    require_pooled(x, "A probe")
    y, y_val = label_matrix(y, x.shape[0]).toarray(), label_matrix(y_val, x_val.shape[0]).toarray()
    if not (y.any(axis=0) & ~y.all(axis=0)).all():
        raise HarpError("A probe needs training rows with and without each label.")
    # Our own copy, changed in place below.
    x = (sparse.csr_array(x) if sparse.issparse(x) else x).astype(np.float64)
    mean = x.mean(axis=0)
    require_finite(np.isfinite(mean).all())
    if isinstance(x, np.ndarray):
        x -= (shift := mean)
    else:  # only the columns with no zero are centred, so that codes stay sparse
        shift = mean * (x.count_nonzero(axis=0) == len(y))
        x.data -= shift[x.indices]
    values = x.ravel("K") if isinstance(x, np.ndarray) else x.data
    variance = values @ values / len(y) - np.square(mean - shift).sum()
    # The variance of constant inputs is rounding alone, which must not be magnified.
    scale = np.sqrt(variance) if variance > 1e-20 * mean @ mean else np.inf
    values /= scale
    table = np.r_[np.zeros((x.shape[1], y.shape[1])), [special.logit(y.mean(axis=0))]]
    fits: list[tuple[float, Linear]] = []
    for penalty in PENALTIES * len(y):  # each solution is the next one's start
        for some in np.split(np.arange(y.shape[1]), 1 if together else y.shape[1]):
            table[:, some] = _logits.solve(x, y[:, some], penalty, table[:, some], within=1e-4)
            if on_fit is not None:
                on_fit(len(some))
        weight = table[:-1] / scale
        fit = Linear(weight, table[-1] - shift @ weight)
        fits.append((-special.log_expit(np.where(y_val, 1, -1) * fit(x_val)).mean(), fit))
        if len(fits) > 1 and fits[-1][0] > fits[-2][0]:
            break
        fits = [min(fits, key=lambda pair: pair[0])]  # each holds d × L weights
    return min(fits, key=lambda pair: pair[0])[1]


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


def auroc(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(...) AUROC of (n, ...) scores for labels of that shape; NaN where a class is missing.

    A tie counts a half. A value below 0.5 is never flipped: it is how misaligned rows show.
    """
    labels = booleans(labels)
    if labels.ndim != np.ndim(scores) or len(labels) != len(scores):
        raise HarpError(f"The scores have shape {np.shape(scores)}, and the labels {labels.shape}.")
    positives = labels.sum(axis=0)
    pairs = positives * (len(labels) - positives)
    wins = (rankdata(scores, axis=0) * labels).sum(axis=0) - positives * (positives + 1) / 2
    return wins / np.where(pairs, pairs, np.nan)


def mean_auroc(aurocs: np.ndarray) -> np.ndarray:
    """(1 + G,) means of (1 + G, L) AUROCs, each over the same labels.

    A replicate that loses all of a label's positives keeps that label's full-sample AUROC.
    """
    return np.where(np.isnan(aurocs), aurocs[0], aurocs).mean(axis=1)
