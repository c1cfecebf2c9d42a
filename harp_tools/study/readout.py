"""The one readout from codes to the ball, by which every method's DW is scored."""

from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from harp_core import poincare
from harp_core.dictionary import Dictionary
from harp_core.features import Matrix
from harp_core.model import make_targets
from harp_core.probes import Linear
from harp_tools.study.cohort import Cohort
from harp_tools.study.lab import Lab

__all__: list[str] = []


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


class Readout(NamedTuple):
    """From a frozen dictionary's codes to the tangents of the rows' targets, at c = 1."""

    fit: Linear
    centre: np.ndarray
    """(r,) mean of the training targets."""

    @classmethod
    def of(cls, lab: Lab, dictionary: Dictionary) -> "Readout":
        pairs: list[Any] = []
        for split in ("train", "val"):
            part = Cohort.of(lab, split=split)
            _, means, mask, _ = make_targets(lab.prototypes(), part.labels, 1.0)
            codes = dictionary.encode(lab.data.features, part.rows[mask.numpy()])
            pairs += [codes, poincare.logmap0(means[mask]).numpy()]
        return cls(ridge(*pairs), pairs[1].mean(axis=0))

    def points(self, codes: sparse.csr_array) -> Tensor:
        return poincare.expmap0(torch.from_numpy(self.fit(codes)))
