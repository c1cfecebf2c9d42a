"""Many Karcher means at once, at c = 1.

In the hyperboloid model a mean is a weighted sum of its k points, so a step of its descent needs
only their Gram matrix.
"""

from collections.abc import Callable

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

TINY = 1e-15
CHUNK = 2**21  # Numbers in one working array.


def each_set(mean: Callable[[Tensor], Tensor], points: Tensor, sets: sparse.csr_array) -> Tensor:
    """(n, r) `mean` of the (V, r) points in each of (n, V) sets. Equal sets are solved once."""
    sets = sparse.csr_array(sets != 0).sorted_indices()
    sizes, width = np.diff(sets.indptr), points.shape[1]
    means = points.new_zeros(len(sizes), width)
    for size in np.unique(sizes[sizes > 0]).tolist():
        rows = np.flatnonzero(sizes == size)
        members = sets.indices[sets.indptr[rows, None] + np.arange(size)]
        distinct, inverse = np.unique(members, axis=0, return_inverse=True)
        chunks = torch.from_numpy(distinct).split(max(1, CHUNK // (size * max(size, width))))
        means[rows] = torch.cat([mean(points[chunk]) for chunk in chunks])[inverse.ravel()]
    return means


class Means:
    """A moving point for each of (n, k, r) sets. Those that have arrived are set aside."""

    def __init__(self, x: Tensor) -> None:
        self.x, self.scale = x, (scale := 2 / (1 - x.square().sum(-1)))
        chords = torch.cdist(x, x, compute_mode="donot_use_mm_for_euclid_dist")
        self.gram = 1 + chords.square() * scale[:, :, None] * scale[:, None, :] / 2  # cosh d
        self.weights, self.w = torch.empty_like(scale), torch.ones_like(scale)
        self.active = torch.arange(len(x), device=x.device)

    def mean_logmap(self) -> tuple[Tensor, Tensor]:
        """The mean of the log maps to the k points, as weights, and the mean of d coth d."""
        cosh = (self.gram @ self.w[..., None]).squeeze(-1)
        length = (self.w * cosh).sum(-1, keepdim=True).sqrt()
        self.w, cosh = self.w / length, (cosh / length).clamp_min(1 + TINY)
        pull = cosh.acosh() / ((cosh - 1) * (cosh + 1)).sqrt() / self.x.shape[1]
        stiffness = (pull * cosh).sum(-1, keepdim=True)
        return pull - stiffness * self.w, stiffness

    def advance(self, tangent: Tensor, rate: Tensor, tolerance: float) -> bool:
        """The exponential map of rate × tangent. True once every tangent is within `tolerance`."""
        square = -(tangent * (self.gram @ tangent[..., None]).squeeze(-1)).sum(-1, keepdim=True)
        norm = square.clamp_min(TINY**2).sqrt()
        self.weights[self.active], step = self.w, norm * rate
        self.w = step.cosh() * self.w + step.sinh() / norm * tangent
        if (done := norm.squeeze(-1) <= tolerance).any():
            self.active, self.w, self.gram = self.active[~done], self.w[~done], self.gram[~done]
        return bool(done.all())

    def in_the_ball(self) -> Tensor:
        total = ((self.weights * self.scale)[:, None] @ self.x).squeeze(1)
        return total / (1 + (self.weights * (self.scale - 1)).sum(-1, keepdim=True))
