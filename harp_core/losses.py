"""HARP's loss terms. Throughout, `c` is the ball's curvature, or None for Euclidean space."""

from typing import Literal

import torch
from torch import Tensor

from harp_core import HarpError, poincare

__all__ = ["prototype", "reconstruction", "sample", "sparsity"]


def reconstruction(residual: Tensor, *, reduction: Literal["mean", "sum"] = "mean") -> Tensor:
    """Equation 2 on (n, m) rows of x̂ - x. The `mean` divides it by m; the `sum` is as printed."""
    if reduction not in ("mean", "sum"):
        raise HarpError(f"reduction is {reduction!r}. Use mean or sum.")
    flat = residual.flatten()  # its product with itself makes no copy, unlike `mse_loss`
    return flat @ flat / (residual.numel() if reduction == "mean" else len(residual))


def sparsity(z: Tensor) -> Tensor:
    """Equation 2: the mean L1 norm of (n, d) codes, or of their (n, k) selected values."""
    return z.abs().sum() / len(z)


def place(outputs: Tensor, c: float | None) -> Tensor:
    """Equation 7: a head's (n, r) outputs as float64 points."""
    return outputs.double() if c is None else poincare.expmap0(outputs, c)


def squared_distance(u: Tensor, v: Tensor, c: float | None) -> Tensor:
    return (u - v).square().sum(-1) if c is None else poincare.squared_distance(u, v, c)


def sample(points: Tensor, targets: Tensor, mask: Tensor, c: float | None) -> Tensor:
    """Equation 8 on (n, r) points and targets. With no row in the (n,) mask it is 0."""
    return (mask * squared_distance(points, targets, c)).sum() / mask.sum().clamp(min=1)


@torch.no_grad()
def nearest(points: Tensor, prototypes: Tensor, c: float | None, count: int = 1) -> Tensor:
    """φ of equation 3: the (n, count) nearest of the (V, r) prototypes, nearest first."""
    lengths = prototypes.square().sum(1)
    gaps = torch.addmm(lengths, points, prototypes.T, alpha=-2)
    if c is not None:
        # Along a row, the Poincaré distance rises with |u - v|² / (1 - c|v|²).
        gaps.add_(points.square().sum(1, keepdim=True)).div_(1 - c * lengths)
    if count == 1:
        return gaps.min(1, keepdim=True).indices
    return gaps.topk(min(count, len(prototypes)), largest=False).indices


def prototype(points: Tensor, prototypes: Tensor, c: float | None) -> tuple[Tensor, Tensor]:
    """The loss under equation 3 for (d, r) atom points, and the (d,) assignment φ."""
    phi = nearest(points, prototypes, c)[:, 0]
    return squared_distance(points, prototypes[phi], c).mean(), phi


def concept(before: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """Weighted logistic loss of (n, C) reserved atoms' pre-activations, as in AlignSAE."""
    return torch.nn.functional.binary_cross_entropy_with_logits(before, labels.to(before), weights)


def auxiliary(
    before: Tensor, atoms: Tensor, residual: Tensor, reduction: Literal["mean", "sum"]
) -> Tensor:
    """Dead atoms (a, m), with pre-activations (n, a), cancel the (n, m) x̂ - x: no bias."""
    values, chosen = before.topk(min(len(atoms), max(1, residual.shape[1] // 2)))
    z = torch.zeros_like(before).scatter(1, chosen, values.relu())
    return reconstruction(z @ atoms + residual.detach(), reduction=reduction)
