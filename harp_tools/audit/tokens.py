"""From an image's tokens to one row, so that everything after this counts images."""

from typing import Any

import numpy as np
from scipy import sparse

from harp_core import HarpError
from harp_core._blocks import CHUNK, Matrix
from harp_core.dictionary import pool_codes
from harp_core.metrics import checked_codes
from harp_tools.io.data import Data
from harp_tools.io.files import read_json

POOLS = ("max", "mean")


def count(codes: Matrix, rows: int) -> int | None:
    """The tokens of each of so many rows, in (n, tokens, d) codes or sparse (n × tokens, d)."""
    if codes.ndim == 3 and codes.shape[0] == rows and not sparse.issparse(codes):
        return codes.shape[1]
    if codes.ndim == 2 and sparse.issparse(codes) and codes.shape[0] > rows:
        return None if codes.shape[0] % rows else codes.shape[0] // rows
    return None


def of_images(codes: Matrix, tokens: int, start: int, stop: int) -> sparse.csr_array:
    """Those images' (images × tokens, d) codes. Sparse `codes` must be CSR."""
    if not isinstance(codes, np.ndarray):
        return codes[start * tokens : stop * tokens].astype(np.result_type(codes.dtype, "f4"))
    block = np.asarray(codes[start:stop], np.result_type(codes.dtype, "f4"))
    return sparse.csr_array(block.reshape(-1, codes.shape[2]))


def pooled(codes: Matrix, tokens: int, known: np.ndarray, pool: str) -> sparse.csr_array:
    """(n, d) codes, read a few images at a time. Rows that are not `known` are left empty."""
    step, blocks = max(1, CHUNK // tokens), []
    for start in range(0, len(known), step):
        block = of_images(codes, tokens, start, start + step)
        block.sum_duplicates()
        block.data[~known[start : start + step].repeat(tokens).repeat(np.diff(block.indptr))] = 0
        # Checked first, because pooling would hide a negative value.
        blocks.append(pool_codes(checked_codes(block), tokens, pool))
    return sparse.vstack(blocks, format="csr")


def mean_features(features: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(rows, m) float32 features; for tokens, each image's mean."""
    if features.ndim == 2:
        return np.asarray(features[rows], np.float32)
    return np.array([features[row].mean(axis=0, dtype=np.float32) for row in rows])


def origin(pool: str) -> list[str]:
    """What pooling adds to an output's origin. The default adds nothing, so reruns still match."""
    return [] if pool == "max" else [pool]


def described(data: Data) -> tuple[dict[str, Any], tuple[int, int] | None]:
    """What `features.json` says, and its grid. Both also hold for codes, which need no features."""
    path = data.folder / "features.json"
    about = read_json(path) if path.exists() else {}
    match about.get("grid"):
        case [int(rows), int(columns)] if rows > 0 and columns > 0:
            return about, (rows, columns)
    return about, None


def check_count(
    codes: Matrix, rows: int, features: tuple[int, ...], grid: tuple[int, int] | None = None
) -> None:
    """Refuse codes whose tokens do not suit the shape of any `features`, or the `grid`."""
    if not (tokens := count(codes, rows)):
        return
    stated = {"features": features[1:-1], "grid in features.json": grid}
    for source, sides in stated.items():
        if sides and tokens != np.prod(sides):
            raise HarpError(
                f"The codes have {tokens:,} tokens for each row, against {np.prod(sides):,} in the "
                f"{source}. Give codes of those same tokens, in the same order."
            )
    if sparse.issparse(codes) and len(features) == 2 and not grid:  # likelier a wrong file
        raise HarpError(
            f"The codes have {rows * tokens:,} rows, but the features are pooled and have "
            f"{rows:,}. Give codes of the same rows. If these are of tokens, pool them, or state "
            'their "grid" in features.json.'
        )
