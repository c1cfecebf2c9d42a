"""The specification curve: a line for each reading, and a marker for each method."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, PercentFormatter

from harp_tools.study.display import plots


def _panel(axes: Axes, values: pd.DataFrame, label: str, first: int = 0) -> None:
    """`values` has a row for each reading, and a column for each method."""
    for method in map(str, values):
        drawn: dict[str, Any] = plots.line(method) | {"linestyle": "", "label": method}
        axes.plot(values[method], range(first, first + len(values)), **drawn)
    axes.set(xlabel=label, ylim=(first + len(values) - 0.5, -0.5))
    axes.grid(axis="y", color="#eeeeee")


def ratios(readings: Any, paper: pd.Series) -> Figure:
    """CFS over the plain dictionary's, below the `paper`'s on each corpus; and target explained.

    `readings` has a row for each, and columns (metric, method).
    """
    figure, (left, right) = plots.canvas(2, height=5.2, sharey=True, width_ratios=(2, 1))
    cfs, above = readings["cfs"], len(paper)
    shares = cfs.drop(columns="Plain").div(cfs["Plain"], axis=0)
    _panel(left, shares, "CFS over the plain dictionary's", above)
    left.plot(paper, range(above), "*", color=plots.PALETTE[1], markersize=9, label="The paper")
    left.set_xscale("log")
    left.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    left.xaxis.set_major_formatter("{x:g}")
    left.minorticks_off()
    left.set_yticks(range(above + len(cfs)), [*(f"Paper: {n}" for n in paper.index), *cfs.index])
    _panel(right, readings["target_explained"], "Target explained", above)
    for axes, level in ((left, 1), (right, 0)):
        axes.axvline(level, color=plots.GREY, linestyle=":")
    plots.shared_legend(figure)
    return figure


def levels(scores: pd.DataFrame) -> Figure:
    """One dictionary's `cfs` and `cfs_null`, with a row for each setting. It fits a phone."""
    figure, axes = plots.canvas(height=2.4)
    heights = range(len(scores))
    bars = axes.barh(scores.index, scores["cfs"], 0.6, color="#bbbbbb", label="One concept")
    axes.plot(
        scores["cfs_null"], heights, "|", c=plots.INK, ms=13, label="Random group of patients"
    )
    axes.bar_label(bars, fmt="%.0f", padding=9)
    axes.margins(x=0.18)
    axes.invert_yaxis()
    axes.set_xlabel("Atoms used (CFS)")
    plots.shared_legend(figure)
    return figure


def changes(grid: pd.DataFrame, paper: pd.DataFrame) -> Figure:
    """The change from plain in CFS and in MSE, for the `paper`'s row and then each of the grid's.

    Both have columns (metric, method), and the grid has rows (set, setting).
    """
    blocks: dict[str, Any] = {"The paper": paper}
    blocks |= {title: grid.loc[title] for title in grid.index.unique(0)}
    sizes = [len(block) + 1 for block in blocks.values()]
    options: dict[str, Any] = {"sharex": "col", "sharey": "row", "height_ratios": sizes}
    figure, panels = plots.canvas(2, 1.4 + 0.22 * sum(sizes), len(blocks), **options)
    for pair, (title, block) in zip(panels, blocks.items(), strict=True):
        for axes, metric in zip(pair, ("cfs_change", "mse_change"), strict=True):
            _panel(axes, block[metric], "")
            axes.axvline(0, color=plots.GREY, linestyle=":")
            axes.xaxis.set_major_formatter(PercentFormatter(1))
            axes.locator_params("x", nbins=4)
        pair[0].set_yticks(range(len(block)), block.index)
        pair[0].set_title(title, loc="left")
    for axes, label in zip(panels[-1], ("CFS", "MSE"), strict=True):
        axes.set_xlabel(f"{label}, against plain")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
