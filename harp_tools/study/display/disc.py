"""Drawing in the two-dimensional Poincaré ball."""

import math

import torch
from matplotlib.axes import Axes
from matplotlib.patches import Circle
from torch import Tensor

from harp_core import poincare
from harp_tools.study.display import plots


def outline(axes: Axes, c: float = 1) -> None:
    """Make a panel the ball of curvature -c."""
    axes.add_patch(Circle((0, 0), c**-0.5, facecolor="#f4f4f4", edgecolor=plots.INK))
    limits = (-1.03 * c**-0.5, 1.03 * c**-0.5)
    axes.set(aspect="equal", xlim=limits, ylim=limits)
    axes.set_axis_off()


def point(share: float, degrees: float, c: float) -> Tensor:
    """(2,) the point at this share of the radius, and this angle."""
    angle = math.radians(degrees)
    return torch.tensor([math.cos(angle), math.sin(angle)], dtype=torch.float64) * share / c**0.5


def arc(start: Tensor, end: Tensor, c: float, points: int = 60) -> Tensor:
    steps = torch.linspace(0, 1, points)[:, None] * poincare.logmap(start, end, c)
    return poincare.expmap(start, steps, c)


def geodesic(axes: Axes, start: Tensor, end: Tensor, c: float) -> None:
    path = arc(start, end, c)
    axes.plot(*path.T, color=plots.PALETTE[0], marker="o", markersize=4, markevery=[0, -1])


def circle(axes: Axes, centre: Tensor, radius: float, c: float) -> None:
    directions = torch.stack([point(1, degrees, 1) for degrees in range(0, 361, 6)])
    tangents = radius * directions / poincare.conformal_factor(centre, c)
    axes.plot(*poincare.expmap(centre, tangents, c).T, color=plots.PALETTE[0], linewidth=1)
