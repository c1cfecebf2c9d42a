"""Reads (n, m) features or (n, tokens, m), which may be memory-mapped, a block at a time."""

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from harp_core import HarpError

CHUNK = 2048

Matrix: TypeAlias = np.ndarray | sparse.csr_array


def require_finite(finite: object, what: str = "features") -> None:
    if not finite:
        raise HarpError(f"The {what} hold NaN or infinite values. Remove those rows.")


def as_features(features: Any) -> np.ndarray:
    """An array from a tensor, a table or lists. An array stays where it is, on disk too."""
    try:
        if torch.is_tensor(features):
            features = features.float().numpy(force=True)
        elif sparse.issparse(features) or getattr(features, "dtype", "O") == "O":
            features = np.asarray(features, np.float32)
    except (TypeError, ValueError) as error:
        raise HarpError(f"Give the features as a dense matrix of numbers: {error}") from None
    if features.ndim not in (2, 3) or 0 in features.shape[1:] or features.dtype.kind not in "biuf":
        raise HarpError(
            f"The features are {features.dtype} of shape {features.shape}. Give rows × numbers, "
            "or images × tokens × numbers."
        )
    return features


def require_pooled(features: object, user: str) -> None:
    if getattr(features, "ndim", None) == 3:
        raise HarpError(
            f"{user} takes one vector for each image, not tokens. Pool them, as by "
            "`features.mean(axis=1)`."
        )


def token_count(features: np.ndarray) -> int:
    """The vectors in a row: 1 for pooled features."""
    return math.prod(features.shape[1:-1])


def row_numbers(features: np.ndarray, rows: np.ndarray | None) -> np.ndarray:
    """Rows given by number, by a mask, or as None for all."""
    return np.arange(len(features))[slice(None) if rows is None else rows]


def read_rows(features: np.ndarray, rows: np.ndarray | tuple[np.ndarray, np.ndarray]) -> Tensor:
    """A float32 copy of some rows, or of single tokens by their (rows, places)."""
    block = np.asarray(features[rows])
    # torch converts half floats much faster than NumPy, but reads only native types.
    return torch.from_numpy(np.asarray(block, None if block.dtype == "f2" else "f4")).float()


def chunks(features: np.ndarray, rows: np.ndarray | None = None) -> Iterator[Tensor]:
    """The rows in float32 blocks, so that memory does not grow with their number."""
    rows, size = row_numbers(features, rows), math.ceil(CHUNK / token_count(features))
    for start in range(0, len(rows), size):
        yield read_rows(features, rows[start : start + size])


def mean_vector(features: np.ndarray, rows: np.ndarray) -> Tensor:
    """The (m,) mean of the rows, or of all their tokens, in float64."""
    total = torch.zeros(features.shape[-1], dtype=torch.float64)
    for x in chunks(features, rows):
        total += x.flatten(0, -2).double().sum(0)
    return total / (len(rows) * token_count(features))


def standardisation(features: np.ndarray, rows: np.ndarray, centre: bool) -> tuple[Tensor, float]:
    """The (m,) shift and the one scale that give the rows a mean square of 1."""
    mean, count = mean_vector(features, rows), len(rows) * token_count(features)
    spread = sum(float(x.double().sub_(mean).square_().sum()) for x in chunks(features, rows))
    variance, offset = spread / count / len(mean), float(mean.square().mean())
    require_finite(math.isfinite(variance))
    if variance <= 1e-12 * offset:
        raise HarpError("All training rows have the same features. Check the encoder's input.")
    if not centre:
        return torch.zeros(len(mean)), math.sqrt(variance + offset)
    return mean.float(), math.sqrt(variance)
