"""Our addition: a regularised detector for each concept, to be fixed as an atom's encoder row."""

import numpy as np
import torch

from harp_core import HarpError
from harp_core._blocks import CHUNK, chunks, row_numbers, standardisation
from harp_core.model import Anchors

__all__ = ["fit_anchors"]

#: Activation for one standard deviation of a detector's score. Free atoms reach about 1, so an
#: anchor that passes its threshold all but always wins a place among the k.
GAIN = 10.0
#: A detector fires on at most this many times its concept's prevalence, so that rare concepts
#: leave the k places to atoms that reconstruct.
REACH = 3.5


def fit_anchors(
    features: np.ndarray,
    labels: np.ndarray,
    *,
    rows: np.ndarray | None = None,
    penalty: float = 1.0,
    rate: float = 0.22,
) -> Anchors:
    """Ridge detectors of the (n, C) labels of `rows`, which are numbers, a mask, or None for all.

    Each fires on at most `rate` of the rows without its concept.
    A label between 0 and 1 marks a row that lacks the concept, but resembles those that have it.
    """
    rows, present = row_numbers(features, rows), labels == 1
    if len(labels) != len(rows):
        raise HarpError(f"There are {len(labels)} rows of labels for {len(rows)} of features.")
    if not (present.any(axis=0) & ~present.all(axis=0)).all():
        raise HarpError("An anchor needs training rows with and without its concept.")
    shift, scale = standardisation(features, rows, centre=True)
    covariance = penalty * len(rows) * torch.eye(len(shift), dtype=torch.float64)
    cross = covariance.new_zeros(len(shift), labels.shape[1])
    for block, y in zip(chunks(features, rows), torch.from_numpy(labels).split(CHUNK), strict=True):
        x = (block - shift).double() / scale
        covariance += x.T @ x
        cross += x.T @ y.double()
    weight = (torch.linalg.solve(covariance, cross).T / scale).float()
    scores = torch.cat([x @ weight.T for x in chunks(features, rows)]).numpy()
    rates = np.minimum(rate, REACH * present.mean(axis=0))
    cuts = [np.quantile(s[~p], 1 - r) for s, p, r in zip(scores.T, present.T, rates, strict=True)]
    gain = GAIN / torch.from_numpy(scores.std(axis=0)).clamp(min=1e-12)
    return Anchors(weight * gain[:, None], -torch.tensor(cuts, dtype=torch.float32) * gain)
