"""Figures of a run as it trains, and of where its activation mass ends up."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from harp_tools.render import pages
from harp_tools.render.columns import COLUMNS
from harp_tools.study.display import plots
from harp_tools.study.result import Result

#: What the front page calls each method.
PLAIN_WORDS = {"Plain": "Plain", "HARP": "True labels", "HARP, shuffled targets": "Shuffled labels"}


def _lines(axes: Axes, records: pd.DataFrame, metric: str) -> None:
    for method, part in records[records["metric"] == metric].groupby("method", sort=False):
        drawn: dict[str, Any] = plots.line(str(method)) | {"label": method, "markersize": 5}
        if method == "Plain":  # the baseline's line lies on top of it
            drawn |= {"markersize": 9, "linewidth": 3}
        axes.errorbar(part["steps"], part["value"], part["spread"].fillna(0), **drawn)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set(xlim=(0, None))


def courses(records: pd.DataFrame) -> Figure:
    """CFS against the steps, with a panel for each set and setting."""
    groups = records.sort_index().groupby(["dataset", "setting"], sort=False)
    figure, panels = plots.grid(len(groups), height=2.4, legend=0.4)
    for axes, ((title, name), part) in zip(panels, groups, strict=True):
        _lines(axes, part, "cfs")
        axes.set(title=f"{title}: {name}", xlabel="Steps", ylabel="CFS")
        axes.set_ylim(0, 1.08 * axes.get_ylim()[1])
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


def explorer(records: pd.DataFrame, scales: Sequence[str], note: str) -> str:
    """HTML in which a reader moves the scale and the length, from a course's records of CFS."""
    data = []
    for title, own in records.sort_index().groupby("dataset", sort=False):
        settings: dict[str, list[dict[str, Any]]] = {}
        for item, stage in own.groupby("item", sort=False):
            name, _, label = str(item).partition(": ")
            cfs = stage.set_index("method")["value"][list(PLAIN_WORDS)].round(3).tolist()
            settings.setdefault(name, []).append({"label": label, "cfs": cfs})
        data.append({"title": title, "top": own["value"].max(), "settings": settings})
    lengths = records.groupby(["dataset", "setting"])["steps"].nunique().max()
    template = Path(__file__).with_suffix(".html.j2")
    return pages.render(template, data=data, scales=scales, lengths=lengths, note=note)


def by_scale(changes: pd.DataFrame, scales: Sequence[str]) -> Figure:
    """HARP's change in CFS as the scale falls. `changes` is (set, setting) × methods."""
    titles = changes.index.unique(0)
    figure, panels = plots.canvas(len(titles), 2.6, width=plots.NARROW, sharey=True, squeeze=False)
    for axes, title in zip(panels.flat, titles, strict=True):
        for method in list(PLAIN_WORDS)[1:]:
            values = changes[method][title][[f"Scale {scale}" for scale in scales]]
            axes.plot(scales, values, label=PLAIN_WORDS[method], **plots.line(method))
        axes.axhline(0, color=plots.GREY, linestyle=":")
        axes.set(title=title.removesuffix(", reduced"), xlabel="Input scale")
        axes.yaxis.set_major_formatter(lambda x, _: f"{x:+.0%}".replace("+0%", "0%"))
    panels[0, 0].set_ylabel("Change in atoms")
    plots.shared_legend(figure)
    return figure


def one_setting(figures: pd.Series) -> Figure:
    """Bars of CFS and unexplained variance, from one setting's figures by (metric, method)."""
    figure, panels = plots.canvas(2, 1.8, width=plots.NARROW, sharey=True)
    colours = [plots.GREY, plots.PALETTE[0], plots.PALETTE[5]]
    measures = {"cfs": ("Atoms per concept", "%.0f"), "fvu": ("Reconstruction error", "%.2f")}
    for axes, (metric, (label, form)) in zip(panels, measures.items(), strict=True):
        values = figures[metric][list(PLAIN_WORDS)]
        bars = axes.barh(list(PLAIN_WORDS.values()), values, color=colours)
        axes.bar_label(bars, fmt=form, padding=3)
        axes.set(xlabel=label, xlim=(0, 1.33 * values.max()), ylim=(2.5, -0.5))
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
