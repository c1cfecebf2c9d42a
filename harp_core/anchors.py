"""Our addition: a regularised detector for each concept, to be fixed as an atom's encoder row."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from harp_core import HarpError
from harp_core._blocks import CHUNK, chunks, require_pooled, row_numbers, standardisation
from harp_core.targets import Anchors

__all__ = ["fit_anchors"]

#: Activation for one standard deviation of a detector's score. Free atoms reach about 1, so an
#: anchor that passes its threshold all but always wins a place among the k.
GAIN = 10.0
#: A detector fires on at most this many times its concept's prevalence, so that rare concepts
#: leave the k places to atoms that reconstruct.
REACH = 3.5
#: The most scores to hold at once.
HELD = 2**24


def fit_anchors(
    features: np.ndarray,
    labels: np.ndarray | sparse.csr_array,
    *,
    rows: np.ndarray | None = None,
    penalty: float = 1.0,
    rate: float = 0.22,
) -> Anchors:
    """Ridge detectors of the (n, C) labels of `rows`, which are numbers, a mask, or None for all.

    Each fires on at most `rate` of the rows without its concept.
    A label between 0 and 1 marks a row that lacks the concept, but resembles those that have it.
    """
    require_pooled(features, "An anchor")
    if np.ndim(labels) != 2:
        raise HarpError(f"The labels have shape {np.shape(labels)}. Give rows × concepts.")
    rows, labels = row_numbers(features, rows), sparse.csr_array(labels)
    if not ((labels.data >= 0) & (labels.data <= 1)).all():
        raise HarpError(
            "Labels must be from 0 to 1. Decide what -1 and NaN mean, as with `y == 1`."
        )
    if labels.shape[0] != len(rows):
        raise HarpError(f"There are {labels.shape[0]} rows of labels for {len(rows)} of features.")
    present = sparse.csc_array(labels == 1)
    if np.isin(present.sum(axis=0), (0, len(rows))).any():
        raise HarpError("An anchor needs training rows with and without its concept.")
    weight = _ridge(features, rows, labels, penalty)
    rates = np.minimum(rate, REACH * (present.sum(axis=0) / len(rows)))
    cuts, spreads = [], []
    for v, scores in enumerate(_scores(features, rows, weight)):
        cuts.append(np.quantile(np.delete(scores, present[:, [v]].indices), 1 - rates[v]))
        spreads.append(scores.std())
    gain = GAIN / torch.tensor(spreads).clamp(min=1e-12)
    return Anchors(weight * gain[:, None], -torch.tensor(cuts, dtype=torch.float32) * gain)


def _ridge(features: np.ndarray, rows: np.ndarray, y: sparse.csr_array, penalty: float) -> Tensor:
    shift, scale = standardisation(features, rows, centre=True)
    covariance = penalty * len(rows) * torch.eye(len(shift), dtype=torch.float64)
    cross = np.zeros((y.shape[1], len(shift)))
    for start, block in zip(range(0, len(rows), CHUNK), chunks(features, rows), strict=True):
        x = (block - shift).double() / scale
        covariance.addmm_(x.T, x)
        cross += y[start : start + CHUNK].T @ x.numpy()
    return (torch.linalg.solve(covariance, torch.from_numpy(cross.T)).T / scale).float()


def _scores(features: np.ndarray, rows: np.ndarray, weight: Tensor) -> Iterator[np.ndarray]:
    """Each detector's (n,) scores, from as few passes over the features as memory allows."""
    for some in weight.split(max(1, HELD // len(rows))):
        yield from torch.cat([some @ x.T for x in chunks(features, rows)], dim=1).numpy()
