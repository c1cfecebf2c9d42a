"""The trainable dictionary, its head, and the objective of HARP equation 9."""

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from harp_core import losses, poincare
from harp_core._sparse import DenseCode, SparseCode
from harp_core.settings import Settings

__all__ = ["Anchors", "Supervision", "Targets", "make_supervision", "make_targets"]

#: An atom that has not fired for this many rows counts as dead in the auxiliary loss.
DEAD_AFTER = 10_000


class Targets(NamedTuple):
    """What the alignment term aims at."""

    prototypes: Tensor
    """(V, r) concept embeddings."""
    means: Tensor
    """(n, r) target of each row."""
    mask: Tensor
    """(n,) rows that have a concept."""
    curvature: float | None
    """Of the ball in which the means were taken; None for Euclidean space."""

    def take(self, rows: np.ndarray | Tensor) -> "Targets":
        """The targets of some rows."""
        return self._replace(means=self.means[rows], mask=self.mask[rows])


def make_targets(prototypes: Tensor, labels: sparse.csr_array, curvature: float | None) -> Targets:
    """Equation 5 for (n, V) labels: the Karcher mean, or the plain mean for a curvature of None.

    Give `Settings.geometry` as the curvature.
    """
    counts = torch.from_numpy(labels.sum(axis=1))
    if curvature is None:
        means = torch.from_numpy(labels @ prototypes.numpy()) / counts.clamp(min=1)[:, None]
    else:
        means = poincare.karcher_mean(prototypes, labels, curvature)
    return Targets(prototypes, means, counts > 0, curvature)


class Supervision(NamedTuple):
    """Labels for the reserved atoms, which are the first C."""

    labels: Tensor
    """(n, C) booleans."""
    mask: Tensor
    """(n,) rows whose labels are known."""
    prevalence: Tensor
    """(C,) share of those rows that have each concept."""

    def take(self, rows: np.ndarray | Tensor) -> "Supervision":
        """The labels of some rows."""
        return Supervision(self.labels[rows], self.mask[rows], self.prevalence)

    def weights(self) -> Tensor:
        """(n, C), such that each concept's positives and negatives count equally."""
        share = torch.where(self.labels, self.prevalence, 1 - self.prevalence)
        return self.mask[:, None] / (2 * share.clamp(min=1e-9))


def make_supervision(labels: sparse.csr_array, known: np.ndarray) -> Supervision:
    """From (n, C) labels, and the (n,) rows where they are known."""
    dense, mask = torch.from_numpy(labels.toarray() > 0), torch.from_numpy(known)
    return Supervision(dense, mask, dense[mask].sum(0) / mask.sum())


class Anchors(NamedTuple):
    """Fixed detectors on raw features, which become the encoder's first C rows."""

    weight: Tensor
    """(C, m) directions."""
    bias: Tensor
    """(C,) offsets. A detector fires where its score is above zero."""


class Terms(NamedTuple):
    """One batch's objective and its unweighted parts."""

    total: Tensor
    reconstruction: Tensor
    sparsity: Tensor
    alignment: Tensor
    assignment: Tensor | None
    """φ, for the atom-level methods."""


class Model(nn.Module):
    """Works on standardised rows of `width` values; the head has `dimensions` outputs.

    With a `dense` type, the large products are whole matrices of that type.
    """

    idle: Tensor

    def __init__(
        self, width: int, dimensions: int, settings: Settings, dense: torch.dtype | None = None
    ) -> None:
        super().__init__()
        self.settings, self.dense = settings, dense
        self._spares: list[Tensor] = []
        # The atoms are drawn first, so that every method starts from the same dictionary.
        generator = torch.Generator().manual_seed(settings.seed)
        atoms = nn.functional.normalize(torch.randn(settings.atoms, width, generator=generator))
        self.encoder = nn.Parameter(atoms.clone())
        self.encoder_bias = nn.Parameter(torch.zeros(settings.atoms))
        self.decoder = nn.Parameter(atoms)
        self.decoder_bias = nn.Parameter(torch.zeros(width))
        inputs = {"sample": settings.atoms, "atom": width, None: 0}[settings.aligns]
        head = torch.randn(inputs, dimensions, generator=generator)
        self.head = nn.Parameter(head * settings.head_scale / max(dimensions, 1) ** 0.5)
        self.head_bias = nn.Parameter(torch.zeros(dimensions))
        self.register_buffer("idle", torch.zeros(settings.atoms, dtype=torch.int64))

    def optimiser(self) -> torch.optim.Optimizer:
        s, gpu = self.settings, self.encoder.is_cuda
        return torch.optim.AdamW(
            self.parameters(), s.lr, weight_decay=s.weight_decay, fused=True, capturable=gpu
        )

    def recycle(self) -> None:
        """Clear the gradients, and keep the two large ones' memory for the next."""
        self._spares[:] = [w.grad for w in (self.encoder, self.decoder) if w.grad is not None]
        self.zero_grad()

    def bias(self) -> Tensor:
        """b_E of equation 1, with the optional pre-bias folded in."""
        if self.settings.pre_bias:
            return self.encoder_bias - self.encoder @ self.decoder_bias
        return self.encoder_bias

    def forward(self, x: Tensor, targets: Targets | Supervision | None = None) -> Terms:
        """Equation 9 on an (n, m) batch, with the targets of the same rows."""
        s, c = self.settings, self.settings.geometry
        parts = x, self.encoder, self.bias(), s.k
        code = DenseCode(*parts, self.dense) if self.dense else SparseCode(*parts, self._spares)
        residual = code.times(self.decoder).add_(self.decoder_bias).sub_(x)
        error = losses.reconstruction(residual, reduction=s.reduction)
        size = losses.sparsity(code.values)

        alignment, weight, assignment = x.new_zeros(()), s.lambda_s, None
        if isinstance(targets, Supervision):
            count, weight = len(targets.prevalence), s.lambda_c
            before = torch.addmm(self.bias()[:count], x, self.encoder[:count].T)
            alignment = losses.concept(before, targets.labels, targets.weights())
        elif targets is not None and s.aligns == "sample":
            points = losses.place(code.times(self.head) + self.head_bias, c)
            alignment = losses.sample(points, targets.means, targets.mask, c)
        elif targets is not None and s.aligns == "atom":
            points = losses.place(self.decoder @ self.head + self.head_bias, c)
            alignment, assignment = losses.prototype(points, targets.prototypes, c)

        total = error + s.lambda_sp * size + weight * alignment
        if s.lambda_aux:
            total = total + s.lambda_aux * self._revive(x, residual, code.atoms[code.values > 0])
        return Terms(total, error, size, alignment, assignment)

    def _revive(self, x: Tensor, residual: Tensor, fired: Tensor) -> Tensor:
        self.idle += len(x)
        self.idle[fired] = 0
        dead = self.idle >= DEAD_AFTER
        if not dead.any():
            return x.new_zeros(())
        before = x @ self.encoder[dead].T + self.bias()[dead]
        return losses.auxiliary(before, self.decoder[dead], residual, self.settings.reduction)
