"""The Poincaré ball of curvature -c and radius 1/√c (HARP sections 3.2 and 3.3).

Points lie along the last axis. Everything is computed and returned in float64, because float32
cannot tell points near the boundary apart. Distances and maps trust that their points are inside
the ball: pass points that come from elsewhere through `check_inside` first.
"""

import math
import warnings
from typing import Any

import torch
from scipy import sparse
from torch import Tensor

from harp_core import HarpError
from harp_core._hyperboloid import Means, each_set
from harp_core._labels import label_matrix

__all__ = [
    "EPSILON",
    "check_inside",
    "conformal_factor",
    "distance",
    "expmap",
    "expmap0",
    "karcher_mean",
    "logmap",
    "logmap0",
    "pairwise_distance",
    "project",
    "rescale",
    "squared_distance",
]

EPSILON = 1e-5  #: Points keep this share of the radius clear of the boundary.
_TINY = 1e-15  # Stands in for 0 in ratios such as tanh(t)/t.
_TOLERANCE, _MAX_STEPS = 1e-8, 1000  # Of the Karcher mean's descent.
_STUCK = "A Karcher mean has not converged in {} steps. Keep the points farther from the boundary."


def _norm(x: Tensor) -> Tensor:
    return torch.linalg.vector_norm(x, dim=-1, keepdim=True)  # Its gradient at 0 is 0, not NaN.


def _margin(x: Tensor, c: float) -> Tensor:
    return 1 - c * x.square().sum(-1, keepdim=True)


def _check_curvature(c: float) -> None:
    if not 0 < c < math.inf:
        raise HarpError(f"The curvature c is {c}. Give a positive number: the ball's is then -c.")


def project(x: Tensor, c: float = 1.0) -> Tensor:
    """(..., r) points, with norms clamped to (1 - ε)/√c."""
    x, limit = x.double(), (1 - EPSILON) / math.sqrt(c)
    return x / (_norm(x) / limit).clamp_min(1)


def check_inside(points: Tensor, c: float = 1.0) -> None:
    """Raise unless all the (..., r) points are finite and strictly inside the ball."""
    _check_curvature(c)
    if not points.isfinite().all():
        raise HarpError("Some points are not finite. Embed the ontology again.")
    if (_margin(points.double(), c) <= 0).any():
        raise HarpError(
            f"A point of norm {_norm(points.double()).max().item():.6g} is not inside the ball of "
            f"radius {c**-0.5:.6g} (c = {c:g}). If it was made at another curvature, use `rescale`."
        )


def rescale(points: Tensor, *, old: float, new: float) -> Tensor:
    """(..., r) points moved from curvature `old` to `new`. Distances scale by √(old/new)."""
    check_inside(points, old)
    _check_curvature(new)
    return points.double() * math.sqrt(old / new)


def conformal_factor(x: Tensor, c: float = 1.0) -> Tensor:
    """(..., r) → (...): λ_x = 2 / (1 - c‖x‖²) of Proposition 3.1."""
    return 2 / _margin(x.double(), c).squeeze(-1)


def distance(u: Tensor, v: Tensor, c: float = 1.0) -> Tensor:
    """(..., r), (..., r) → (...): equation 4, with asinh because artanh saturates near the edge."""
    u, v, root = u.double(), v.double(), math.sqrt(c)
    ratio = _norm(u - v) * _margin(u, c).rsqrt() * _margin(v, c).rsqrt()
    return 2 / root * torch.asinh(root * ratio.squeeze(-1))


def squared_distance(u: Tensor, v: Tensor, c: float = 1.0) -> Tensor:
    """(..., r), (..., r) → (...): the terms of equation 8. Value and gradient are 0 at u = v."""
    return distance(u, v, c).square()


def distance_from_products(uu: Tensor, uv: Tensor, vv: Tensor, c: float = 1.0) -> Tensor:
    """Equation 4 from ‖u‖², u·v and ‖v‖², which broadcast. Blind to chords below about 1e-8."""
    uu, uv, vv = c * uu.double(), c * uv.double(), c * vv.double()
    chord = (uu + vv - 2 * uv).clamp_min(_TINY**2).sqrt()
    return 2 / math.sqrt(c) * torch.asinh(chord * (1 - uu).rsqrt() * (1 - vv).rsqrt())


def pairwise_distance(u: Tensor, v: Tensor, c: float = 1.0) -> Tensor:
    """(n, r), (V, r) → (n, V): equation 4 by one matrix product, for ranking neighbours."""
    u, v = u.double(), v.double()
    return distance_from_products(u.square().sum(-1, keepdim=True), u @ v.T, v.square().sum(-1), c)


def expmap0(v: Tensor, c: float = 1.0) -> Tensor:
    """(..., r) tangents at the origin → points, clamped as by `project` (equation 7)."""
    v = v.double()
    t = (math.sqrt(c) * _norm(v)).clamp_min(_TINY)
    return v * (t.tanh().clamp_max(1 - EPSILON) / t)


def logmap0(y: Tensor, c: float = 1.0) -> Tensor:
    """(..., r) points → tangents at the origin: the inverse of `expmap0`."""
    y = y.double()
    t = (math.sqrt(c) * _norm(y)).clamp_min(_TINY)
    return y * (t.atanh() / t)


def _mobius_add(x: Tensor, y: Tensor, c: float) -> Tensor:
    # Written in x + y: the textbook form, which geoopt uses, cancels near the boundary.
    margin, square = _margin(x, c), c * (x + y).square().sum(-1, keepdim=True)
    return (margin * (x + y) + square * x) / (margin * _margin(y, c) + square)


def expmap(x: Tensor, v: Tensor, c: float = 1.0) -> Tensor:
    """(..., r) points x and tangents v → the ends of their geodesics, clamped as by `project`."""
    x = x.double()
    half = v.double() / _margin(x, c)
    t = (math.sqrt(c) * _norm(half)).clamp_min(_TINY)
    return project(_mobius_add(x, half * (t.tanh() / t), c), c)


def logmap(x: Tensor, y: Tensor, c: float = 1.0) -> Tensor:
    """(..., r) points x and y → the tangents at x that `expmap` takes to y (equation 14)."""
    x, y = x.double(), y.double()
    t = (math.sqrt(c) / 2 * distance(x, y, c)).unsqueeze(-1).clamp_min(_TINY)
    return _mobius_add(-x, y, c) * (_margin(x, c) * t / t.tanh())


def ball(c: float = 1.0) -> Any:
    """This ball as a `geoopt.PoincareBall`, for geoopt's optimisers."""
    _check_curvature(c)
    with warnings.catch_warnings():  # geoopt compiles TorchScript on import: slow, and deprecated.
        warnings.filterwarnings("ignore", r".*torch\.jit")  # its category depends on the release
        import geoopt
    # "Exact" steps along geodesics; straight steps overshoot onto the clamp and stick there.
    # A Python float for c would be rounded to float32.
    return geoopt.PoincareBallExact(torch.tensor(c, dtype=torch.float64))


@torch.no_grad()
def karcher_mean(points: Tensor, sets: sparse.csr_array, c: float = 1.0) -> Tensor:
    """(V, r) points and (n, V) memberships → (n, r) means (equations 5 and 6).

    Each mean is within 1e-8/√c of the true one. An empty set gets the origin: mask it.
    """
    check_inside(points, c)
    sets = label_matrix(sets)
    if sets.shape[1] != len(points):
        raise HarpError(
            f"The sets range over {sets.shape[1]} concepts but there are {len(points)} points. "
            "Use the embedding of the same ontology."
        )
    return each_set(_descend, points.double() * math.sqrt(c), sets) / math.sqrt(c)


def _descend(h: Tensor) -> Tensor:
    """Equation 6 at c = 1 for (n, k, r) points: the (n, r) u that minimise Σ d(u, h)²."""
    u = Means(h)
    for _ in range(_MAX_STEPS):
        direction, stiffness = u.mean_logmap()  # minus the gradient, by Proposition 3.1
        # The Hessian lies between 1 and `stiffness`. A step of 1 overshoots near the boundary.
        if u.advance(direction, rate=2 / (1 + stiffness), tolerance=_TOLERANCE):
            return u.in_the_ball()
    raise HarpError(_STUCK.format(_MAX_STEPS))


@torch.no_grad()
def centre(points: Tensor, c: float = 1.0) -> Tensor:
    """The (r,) Karcher mean of (n, r) points that are too many for `karcher_mean`'s n × n table."""
    u = torch.zeros(points.shape[1], dtype=torch.float64)
    for _ in range(_MAX_STEPS):
        direction = logmap(u, points, c).mean(dim=0)
        if conformal_factor(u, c) * direction.norm() * math.sqrt(c) <= _TOLERANCE:
            return u
        reach = (distance(u, points, c) * math.sqrt(c)).clamp_min(_TINY)
        u = expmap(u, direction * 2 / (1 + (reach / reach.tanh()).mean()), c)
    raise HarpError(_STUCK.format(_MAX_STEPS))
