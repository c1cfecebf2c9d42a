"""Draws one image's explanations as a tree."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from harp_core.hierarchy import Tree
from harp_core.pursuit import Code
from harp_tools.study.display import plots

RIGHT, WRONG, MISSED = "#cfe6f5", "#f9d9bf", "white"
LABEL: dict[str, Any] = {"va": "center", "fontsize": 8, "clip_on": False, "in_layout": False}


def draw(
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
