"""Figures of a run as it trains, and of where its activation mass ends up."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from harp_tools.render.columns import COLUMNS
from harp_tools.study.display import plots
from harp_tools.study.result import Result


def _lines(axes: Axes, records: pd.DataFrame, metric: str) -> None:
    for method, part in records[records["metric"] == metric].groupby("method", sort=False):
        drawn: dict[str, Any] = plots.style(str(method)) | {"label": method, "markersize": 5}
        if method == "Plain":  # the baseline's line lies on top of it
            drawn |= {"markersize": 9, "linewidth": 3}
        if "shuffled" in str(method):
            drawn |= {"linestyle": "--", "fillstyle": "none"}
        axes.errorbar(part["steps"], part["value"], part["spread"].fillna(0), **drawn)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set(xlim=(0, None))


def courses(records: pd.DataFrame) -> Figure:
    """CFS against the steps, with a panel for each set and setting."""
    groups = records.sort_index().groupby(["dataset", "setting"], sort=False)
    figure, panels = plots.grid(len(groups), height=2.4, legend=0.4)
    for axes, ((title, name), part) in zip(panels, groups, strict=True):
        _lines(axes, part, "cfs")
        axes.set(title=f"{title}: {name}", xlabel="Steps", ylabel="CFS", ylim=(0, None))
    plots.shared_legend(figure, columns=4)
    return figure


def companions(records: pd.DataFrame, metrics: Sequence[str]) -> Figure:
    """These metrics against the steps in one setting, three in a row."""
    figure, panels = plots.canvas(3, height=5.6, rows=-(-len(metrics) // 3), sharex=True)
    for axes, metric in zip(panels.flat, metrics, strict=True):
        _lines(axes, records.sort_index(), metric)
        axes.set_title(COLUMNS[metric].header)
    panels[-1, 1].set_xlabel("Steps")
    plots.shared_legend(figure, columns=4)
    return figure


def atom_mass(run: Result) -> np.ndarray:
    """(d,) each atom's share of all the activation on the run's rows."""
    mass = run.codes.sum(axis=0)
    return mass / mass.sum()


def takeover(runs: Mapping[str, Result]) -> Figure:
    """Each atom's share of the mass: by its rank for all runs, and by its weight in each head."""
    headed = {name: run for name, run in runs.items() if run.trained.head.numel()}
    figure, (ranked, *others) = plots.grid(1 + len(headed), height=2.5, legend=0.1)
    colours = dict(zip(runs, (plots.style("Plain")["color"], *plots.PALETTE), strict=False))
    for name, run in runs.items():
        shares = np.sort(atom_mass(run))[::-1].cumsum()
        ranked.plot(np.arange(len(shares)) + 1, shares, color=colours[name], label=name)
    ranked.set(xlabel="Atoms, heaviest first", ylabel="Share of all activation", ylim=(0, 1))
    ranked.yaxis.set_major_formatter("{x:.0%}")
    ranked.legend(fontsize="small")
    for axes, (name, run) in zip(others, headed.items(), strict=True):
        lengths = run.trained.head.norm(dim=1)
        axes.scatter(lengths, atom_mass(run), 9, colours[name], alpha=0.6, lw=0, rasterized=True)
        axes.set(title=name, xlabel="The atom's weight in the head", ylabel="Its share")
        axes.yaxis.set_major_formatter("{x:.1%}")
    return figure
