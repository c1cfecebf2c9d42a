"""What a method aims at: a point for each row, labels for reserved atoms, or fixed detectors."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from harp_core import HarpError, poincare
from harp_core._blocks import Matrix
from harp_core._labels import booleans, label_matrix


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


def make_targets(prototypes: Tensor, labels: Matrix, curvature: float | None) -> Targets:
    """Equation 5 for (n, V) labels: the Karcher mean, or the plain mean for a curvature of None.

    Give `Settings.geometry` as the curvature.
    """
    prototypes, labels = torch.as_tensor(prototypes), label_matrix(labels)
    if labels.shape[1] != len(prototypes):
        raise HarpError(
            f"The labels have shape {labels.shape}. Give a column for each of the "
            f"{len(prototypes)} prototypes."
        )
    sizes = torch.from_numpy(labels.sum(axis=1))
    if curvature is None:
        mu = torch.from_numpy(labels @ prototypes.numpy()) / sizes.clamp(min=1)[:, None]
    else:
        mu = poincare.karcher_mean(prototypes, labels, curvature)
    return Targets(prototypes, mu, mask=sizes > 0, curvature=curvature)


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


def make_supervision(labels: Matrix, known: np.ndarray) -> Supervision:
    """The supervision of (n, C) labels, given the (n,) rows where they are known."""
    known = booleans(known)
    present, mask = label_matrix(labels, len(known)), torch.from_numpy(known)
    counts = torch.from_numpy(present[known].sum(axis=0))
    return Supervision(torch.from_numpy(present.toarray()), mask, counts / mask.sum())


def check_room(concepts: int, atoms: int) -> None:
    if concepts > atoms:
        raise HarpError(
            f"There are more concepts ({concepts:,}) than atoms ({atoms:,}) to reserve for them. "
            "Raise min_support or atoms."
        )


class Anchors(NamedTuple):
    """Fixed detectors on raw features, which become the encoder's first C rows."""

    weight: Tensor
    """(C, m) directions."""
    bias: Tensor
    """(C,) offsets. A detector fires where its score is above zero."""


def take(targets: Any, rows: np.ndarray | Tensor) -> Any:
    """Some rows of any method's targets. Anchors belong to no row."""
    if targets is None or isinstance(targets, Anchors):
        return targets
    return targets.take(rows) if isinstance(targets, Targets | Supervision) else targets[rows]
