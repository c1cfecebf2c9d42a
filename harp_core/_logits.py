"""The one solver for L2-regularised logistic regression of many labels."""

import numpy as np
import torch
from scipy import optimize, special

from harp_core import HarpError
from harp_core._blocks import CHUNK, Matrix

MAX_STEPS = 10_000
UNCONVERGED = "A logistic probe did not converge. Check the features for extreme values."


def solve(x: Matrix, y: np.ndarray, penalty: float, start: np.ndarray, within: float) -> np.ndarray:
    """(d + 1, L) weights and intercepts of (n, L) labels, `within` so many standard errors.

    The penalty is on the summed log-loss. scikit-learn would read x once for each label.
    """
    sign = 1 - 2 * y.astype(x.dtype)
    # Each label's rows are centred and scaled by its curvature, which saves most of the steps
    # and measures the gradient roughly in standard errors. The minimum is the same.
    h = special.expit(sign * (x @ start[:-1] + start[-1])) / 2
    centre = x.T @ h / (total := h.sum(axis=0))
    squares = sum((x[i : i + CHUNK] ** 2).T @ h[i : i + CHUNK] for i in range(0, len(y), CHUNK))
    scale = np.r_[squares - total * centre**2 + penalty, [total]] ** -0.5

    def weights(v: np.ndarray) -> np.ndarray:
        step = v.reshape(start.shape).astype(x.dtype) * scale
        step[-1] -= (centre * step[:-1]).sum(axis=0)
        return start + step

    def objective(v: np.ndarray) -> tuple[float, np.ndarray]:
        w = weights(v)
        z = torch.from_numpy(sign * (x @ w[:-1] + w[-1]))
        loss = torch.nn.functional.softplus(z).numpy().sum(dtype=float)
        bias = (error := sign * z.sigmoid().numpy()).sum(axis=0)
        slope = np.r_[x.T @ error + penalty * w[:-1] - centre * bias, [bias]] * scale
        return loss + penalty / 2 * np.square(w[:-1]).sum(dtype=float), slope.ravel().astype(float)

    options = {"gtol": within, "ftol": 0, "maxcor": 5, "maxiter": MAX_STEPS}
    result = optimize.minimize(
        objective, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options
    )
    if not np.abs(result.jac).max() < 0.05:  # rounding can end a line search just short of gtol
        raise HarpError(UNCONVERGED)
    return weights(result.x)
