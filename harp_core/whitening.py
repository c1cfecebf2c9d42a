"""Our addition to HCEP: evening out how the rows vary within their classes."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import linalg, sparse
from sklearn.covariance import ledoit_wolf

from harp_core import HarpError
from harp_core._blocks import require_pooled
from harp_core.hierarchy import unit_rows

__all__ = ["Whitening", "fit_whitening"]

#: The triangular product is taken in strips, which skips most of its zeros. Narrower ones gain
#: nothing, and BLAS would round a row differently at each place in the batch.
STRIPS, NARROWEST = 6, 64


@dataclass(frozen=True, eq=False)
class Whitening:
    """Call it on (n, m) unit rows: it centres them, whitens them and makes them unit again."""

    mean: np.ndarray  #: (m,) of the training rows.
    matrix: np.ndarray  #: (m, m) upper triangular W, with WWᵀ = (S + s̄I)⁻¹.

    def __call__(self, x: np.ndarray) -> np.ndarray:
        centred = np.subtract(x, self.mean, dtype=np.float32)
        strips = np.clip(len(self.mean) // NARROWEST, 1, STRIPS)
        out, edges = np.empty_like(centred), np.linspace(0, len(self.mean), strips + 1, dtype=int)
        for start, stop in pairwise(edges):
            np.matmul(centred[:, :stop], self.matrix[:stop, start:stop], out=out[:, start:stop])
        return unit_rows(out)


def fit_whitening(x: np.ndarray, classes: np.ndarray) -> Whitening:
    """From (n, m) unit rows and their (n,) classes.

    S is the Ledoit–Wolf covariance within classes, and s̄ its mean eigenvalue. W is (S + s̄I)^(−1/2)
    but for a rotation, which changes no distance, angle or code.
    """
    require_pooled(x, "Whitening")
    classes = np.asarray(classes)
    if classes.shape != (len(x),) or (classes.dtype.kind in "if" and not (classes >= 0).all()):
        raise HarpError(
            f"Give one class for each of the {len(x)} rows, not a matrix of labels, and leave out "
            "the rows marked -1 or NaN."
        )
    _, own, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    sums = sparse.csr_array((np.ones(len(x)), (own, np.arange(len(x))))) @ x
    within = x - (sums / sizes[:, None]).astype(x.dtype)[own]
    covariance = ledoit_wolf(within, assume_centered=True)[0]
    floor = max(np.trace(covariance) / len(covariance), 1e-12)  # classes of one row do not vary
    covariance[np.diag_indices_from(covariance)] += floor
    matrix = linalg.lapack.strtri(linalg.cholesky(covariance.astype(np.float32, copy=False)))[0]
    return Whitening(*(np.ascontiguousarray(p, np.float32) for p in (x.mean(axis=0), matrix)))
