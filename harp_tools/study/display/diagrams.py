"""The pictures that explain the two methods."""

import textwrap
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch
from torch import Tensor

from harp_core import metrics, poincare
from harp_core.hierarchy import Tree
from harp_core.ontology import Ontology, membership
from harp_core.pursuit import Code
from harp_tools.study.display import disc, plots

BLUE, ORANGE, GREEN = plots.PALETTE[:3]
RIGHT, WRONG, MISSED = "#cfe6f5", "#f9d9bf", "white"
LABEL: dict[str, Any] = {"va": "center", "fontsize": 8, "clip_on": False, "in_layout": False}


def _bare(axes: Axes) -> Axes:
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    return axes


def fragments(image: np.ndarray, codes: Mapping[str, np.ndarray]) -> Figure:
    """Each named (n, d) set of codes above its summed mass, beside an (s, s) grey image."""
    ratios: dict[str, Any] = {"width_ratios": (0.8, *[1] * len(codes)), "height_ratios": (2, 1)}
    figure, panels = plots.canvas(1 + len(codes), 1.9, 2, plots.NARROW, **ratios)
    _bare(panels[0, 0]).imshow(image, cmap="gray", interpolation="bicubic")
    panels[0, 0].set_title("One concept")
    _bare(panels[1, 0]).text(1, 0.3, "summed over\nits images", ha="right", va="center")
    highest = max(z.sum(axis=0).max() for z in codes.values())
    for (top, bottom), (name, z), colour in zip(
        panels[:, 1:].T, codes.items(), (ORANGE, BLUE), strict=True
    ):
        rows, atoms = z.nonzero()
        _bare(top).plot(*np.indices(z.shape).reshape(2, -1)[::-1], ".", color="#ccc", ms=1)
        top.scatter(atoms, rows, s=14 * z[rows, atoms], color=colour, linewidths=0)
        top.set(title=name, xlim=(-1, z.shape[1]), ylabel="images")
        _bare(bottom).bar(range(z.shape[1]), z.sum(axis=0), color=colour, linewidth=0)
        score = metrics.effective_atoms(z.sum(axis=0))
        bottom.set(xlabel=f"{score:.0f} atoms", xlim=top.get_xlim(), ylim=(0, highest))
    return figure


def pipeline(image: np.ndarray, x: np.ndarray, z: np.ndarray, rebuilt: np.ndarray) -> Figure:
    """HARP's training step, drawn with one row's (m,) features, (d,) code and reconstruction."""
    figure, page = plots.canvas(height=3.3)
    page.set(xlim=(0, 44), ylim=(0, 33))
    page.set_axis_off()

    def panel(title: str, *box: float) -> Axes:
        page.text(box[0] + box[2] / 2, box[1] + box[3] + 0.6, title, ha="center", weight="bold")
        return _bare(page.inset_axes((box[0], box[1], box[2], box[3]), transform=page.transData))

    def arrow(start: tuple[float, float], end: tuple[float, float], **style: Any) -> None:
        drawn: dict[str, Any] = {"arrowstyle": "->", "color": plots.INK, "zorder": 9} | style
        page.add_patch(FancyArrowPatch(start, end, mutation_scale=9, linewidth=1, **drawn))

    panel("Image", 0, 21, 8, 8).imshow(image, cmap="gray", interpolation="bicubic")
    for title, left, values in (("Features x", 13.5, x), ("Rebuilt x̂", 38, rebuilt)):
        shown = values[:16, None]
        panel(title, left, 21, 2, 8).imshow(shown, cmap="cividis", aspect="auto")
    panel("Code z", 21, 21, 11, 8).vlines(np.arange(len(z))[z > 0], 0, z[z > 0], BLUE, linewidth=1)
    for tail, tip, name in ((8.2, 13.3, "frozen\nencoder"), (16, 21, "TopK"), (32, 37.6, "atoms")):
        arrow((tail, 25), (tip, 25))
        page.text((tail + tip) / 2, 20.6 if "\n" in name else 24, name, ha="center", va="top")

    ball = panel("", 19.5, 2.5, 14, 14)
    disc.outline(ball)
    concepts = torch.stack([disc.point(0.85, degrees, 1) for degrees in (170, 235)])
    target = poincare.karcher_mean(concepts, membership([[0, 1]], 2))[0]
    code = disc.point(0.6, 60, 1)
    ball.plot(*concepts.T, "s", color=GREEN, markersize=5)
    ball.plot(*target, "*", color=ORANGE, markersize=11)
    ball.plot(*code, "o", color=BLUE)
    end, start = ((float(a), float(b)) for a, b in (target, code))
    ball.annotate("", end, start, arrowprops={"arrowstyle": "->", "color": ORANGE, "shrinkB": 6})
    ball.text(end[0] + 0.15, end[1] - 0.25, "target μ")
    page.text(26.5, 0.2, "Poincaré ball", ha="center", weight="bold")
    arrow((26.5, 20.6), (28.3, 13.4))
    page.text(28, 18, "head g")
    page.text(34.5, 9.5, "The loss\npulls the\ncode to\nthe target", va="center", color=ORANGE)
    page.text(5.5, 12.8, "Report", ha="center", weight="bold")
    for height, name, end in ((10.5, "cardiomegaly", (20.3, 10.5)), (6, "effusion", (22.7, 4.9))):
        page.text(5.5, height, name, ha="center", va="center", color=GREEN)
        arrow((11.3, height), end, color=GREEN)
    page.text(5.5, 2.5, "(training only)", ha="center")
    return figure


def layout(ontology: Ontology, step: float = 0.85) -> tuple[Tensor, list[int]]:
    """(V, 2) points, a distance of `step` for each level out, and the parent that each follows.

    A branch gets an angle in proportion to its leaves.
    """
    depth, leaves = ontology.depth, np.zeros(len(ontology))
    parent = [max(above, key=depth.__getitem__, default=-1) for above in ontology.parents]
    for v in reversed(ontology.order):
        leaves[v] = max(leaves[v], 1)
        if parent[v] >= 0:
            leaves[parent[v]] += leaves[v]
    free, middle = {-1: 0.0}, np.zeros(len(ontology))
    for v in ontology.order:
        free[v], middle[v] = free[parent[v]], free[parent[v]] + leaves[v] / 2
        free[parent[v]] += leaves[v]
    angle = 2 * np.pi * middle / free[-1]
    points = np.tanh(step * depth / 2) * np.stack([np.cos(angle), np.sin(angle)])
    return torch.from_numpy(points.T), parent


def ball(ontology: Ontology, concepts: Sequence[int]) -> Figure:
    """The ontology in the disc, with these concepts and their Karcher mean."""
    points, parent = layout(ontology)
    target = poincare.karcher_mean(points, membership([concepts], len(points)))[0]
    figure, axes = plots.canvas(height=4.6)
    disc.outline(axes)
    edges = [disc.arc(points[v], points[p], 1, 12) for v, p in enumerate(parent) if p >= 0]
    gap = torch.full((1, 2), torch.nan)  # one line with gaps keeps the SVG small
    joined = torch.cat([part for edge in edges for part in (edge, gap)])
    axes.plot(*joined.T, color=plots.GREY, linewidth=0.5)

    for v, marker in zip(concepts, cycle("soD^v"), strict=False):
        axes.plot(*disc.arc(points[v], target, 1).T, color=BLUE)
        axes.plot(*points[v], marker, color=BLUE, markersize=8, label=ontology.names[v])
    axes.plot(*target, "*", color=ORANGE, markersize=15, label="the study's target")
    plots.shared_legend(figure, 2)  # a study's concepts lie too close for labels beside them
    return figure


def descent(tree: Tree, names: Sequence[str], leaf: int, code: Code, left: np.ndarray) -> Figure:
    """One row's (1, T) code in its whole tree, and the (1 + T,) shares of ‖x‖² that steps leave."""
    figure, (whole, bars) = plots.canvas(2, 3.2, width=plots.NARROW, width_ratios=(3, 2))
    explanation(whole, tree, names, tree.paths[leaf], code, np.flatnonzero(tree.is_leaf))
    path = [names[tree.concepts[j]].replace("_", " ") for j in code.atoms[0] if j >= 0]
    steps = ["before any step", *(f"+ {textwrap.shorten(n, 20, placeholder='…')}" for n in path)]
    bars.barh(range(len(left)), left, height=0.35, color=BLUE)
    for y, (step, share) in enumerate(zip(steps, left, strict=True)):
        bars.text(0.02, y - 0.25, f"{step}: {share:.0%}")
    bars.set(xlabel="Residual left", yticks=[], ylim=(len(left) - 0.5, -0.7))
    bars.xaxis.set_major_formatter("{x:.0%}")
    return figure


def explanation(
    axes: Axes, tree: Tree, names: Sequence[str], true: np.ndarray, code: Code, shown: np.ndarray
) -> None:
    """The `shown` nodes' paths, marking one row's (1, T) code against its true path."""
    nodes = np.unique(tree.paths[shown[shown >= 0]])  # padding adds -1, the root
    children = {j: [c for c in nodes if c >= 0 and tree.parent[c] == j] for j in {-1, *nodes}}
    weights = dict(zip(code.atoms[0], code.values[0], strict=True))
    line = 0

    def place(j: int, depth: int) -> int:
        nonlocal line
        own, line = line, line + 1
        name = names[tree.concepts[j]].replace("_", " ") if j >= 0 else "root"
        text = textwrap.shorten(name, 24, placeholder="…")
        box = {"boxstyle": "round,pad=0.15", "facecolor": MISSED, "edgecolor": "none"}
        if j >= 0 and j in weights:
            text = f"{'✓' if j in true else '✗'} {text} {weights[j]:.2f}"
            box["facecolor"] = RIGHT if j in true else WRONG
        elif j >= 0 and j in true:
            box["edgecolor"] = plots.GREY
        axes.text(depth - 0.3, own, text, bbox=box, **LABEL)
        for child in children[j]:
            at = place(child, depth + 1)
            axes.plot([depth, depth, depth + 1], [own, at, at], color=plots.GREY, linewidth=0.7)
        return own

    place(-1, 0)
    axes.set(xlim=(-0.5, len(tree.levels) + 11), ylim=(line - 0.5, -0.5))
    axes.set_axis_off()
