"""The book's one visual style, and the plots that several chapters draw from the manifest."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from harp_tools.render.columns import COLUMNS
from harp_tools.study.namespace import spelt

#: The widest figure, in inches, that a phone shows whole.
NARROW = 4.4
INK, GREY = "#222222", "#8c8c8c"
#: Okabe and Ito's palette, which is safe for colour-blind readers; markers repeat the difference.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
STYLES = {
    "Plain": ("#555555", "o"),
    "Atom Euclidean": ("#e69f00", "s"),
    "Atom Poincaré": ("#d55e00", "D"),
    "Sample Euclidean": ("#56b4e9", "v"),
    "HARP": ("#0072b2", "^"),
    "AlignSAE-style": ("#cc79a7", "P"),
    "Anchored (ours)": ("#009e73", "*"),
    # HCEP's methods take Paul Tol's muted palette, which is safe too.
    "OMP": ("#999933", "o"),
    "Concept bottleneck": ("#aa4499", "P"),
    "Hierarchical neighbour": ("#88ccee", "s"),
    "Nearest class mean": ("#cc6677", "D"),
    "HB-OMP": ("#332288", "^"),
    "HB-OMP, positive steps": ("#882255", "v"),
    "Exact (ours)": ("#117733", "*"),
}


def style(method: str) -> dict[str, Any]:
    """A method's colour and marker. A variant, named `Method, …`, takes its method's."""
    colour, marker = STYLES.get(method) or STYLES.get(method.split(",")[0], (GREY, "X"))
    return {"color": colour, "marker": marker}


def line(method: str) -> dict[str, Any]:
    """As `style`, but dashed and hollow where the targets are shuffled."""
    hollow = {"linestyle": "--", "fillstyle": "none"} if "shuffled" in method else {}
    return style(method) | hollow


def canvas(
    columns: int = 1, height: float = 3.4, rows: int = 1, width: float = 0, **options: Any
) -> tuple[Figure, Any]:
    """A figure that shows only when asked. By default one column fits a phone, and more a page."""
    sns.set_theme("notebook", "ticks", PALETTE, font="sans-serif", font_scale=0.85)
    sns.set_style("ticks", {"axes.spines.top": False, "axes.spines.right": False})
    sns.mpl.rcParams["font.sans-serif"] = ["DejaVu Sans", "sans-serif"]  # an SVG names both
    sns.mpl.rcParams.update({"legend.frameon": False, "text.parse_math": False})
    figure = Figure((width or (NARROW if columns == 1 else 7.4), height), layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def grid(count: int, height: float, legend: float = 0.8) -> tuple[Figure, list[Axes]]:
    """Panels of this height, two in a row."""
    rows = -(-count // 2)
    figure, panels = canvas(min(count, 2), height * rows + legend, rows, squeeze=False)
    for spare in panels.flat[count:]:
        spare.remove()
    return figure, list(panels.flat[:count])


def log_axis(axes: Axes, ticks: Sequence[float]) -> None:
    """A logarithmic x axis with plain numbers. It is linear below the least positive tick."""
    axes.set_xscale("symlog", linthresh=min(tick for tick in ticks if tick > 0), linscale=0.5)
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()


def shared_legend(figure: Figure, columns: int = 3) -> None:
    """The first panel's legend, below all the panels."""
    entries = figure.axes[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=columns)


def lines(axes: Axes, records: pd.DataFrame, xlabel: str, **options: Any) -> None:
    """One metric against a numeric `item`, with a line for each method."""
    for method, part in records.groupby("method", sort=False):
        drawn: dict[str, Any] = line(str(method)) | {"label": method} | options
        axes.plot(part["item"].astype(float), part["value"], **drawn)
    axes.set(xlabel=xlabel, ylabel=COLUMNS[records["metric"].iloc[0]].header)


def against_error(sweep: pd.DataFrame, name: str) -> Figure:
    """A sweep's CFS against its unexplained variance. A marker's shape gives the value."""
    figure, axes = canvas(height=3 + 0.2 * (sweep["method"].nunique() + sweep[name].nunique()))
    shapes = dict(zip(sweep[name].unique().tolist(), cycle("osD^vP*X<>ph")))
    families: dict[str, list[str]] = {}
    for method in sweep["method"].unique():
        families.setdefault(method.split(",")[0], []).append(method)
    taken = {STYLES[family][0] for family in families if family in STYLES}
    spare = cycle([colour for colour in PALETTE if colour not in taken] or PALETTE)
    crosses, moved = cycle("x+1234"), False
    for family, methods in families.items():
        colour = STYLES[family][0] if family in STYLES else next(spare)
        for method, dashes in zip(methods, cycle(["-", "--", ":", "-."])):
            part = sweep[sweep["method"] == method].assign(shape=list(shapes.values()))
            if len(at := part[["fvu", "cfs"]].drop_duplicates()) == 1:
                # A method that stays put is one cross, which hides nothing under it.
                axes.plot(*at.iloc[0], next(crosses), c=colour, ms=12, zorder=3, label=method)
                continue
            moved = True
            axes.plot("fvu", "cfs", data=part.sort_values(name), c=colour, ls=dashes, label=method)
            face = colour if method == methods[0] else "white"
            for point in part.itertuples():
                axes.plot(point.fvu, point.cfs, marker=point.shape, color=colour, mfc=face)
    for value, shape in shapes.items() if moved else ():
        axes.plot([], [], marker=shape, color=INK, ls="", label=f"{name} = {spelt(value)}")
    axes.set(xlabel="Unexplained variance (lower is better)", ylabel="CFS (lower is better)")
    axes.locator_params("x", nbins=4)  # close values have long labels
    shared_legend(figure, columns=1)
    return figure


def dots(
    axes: Axes,
    records: pd.DataFrame,
    mark: float | None = None,
    xlabel: str = "",
    by: str = "method",
) -> None:
    """One metric with its interval, on a line for each record. `mark` gets a dotted line."""
    column = COLUMNS[records["metric"].iloc[0]]
    for y, record in enumerate(records.to_dict("records")):
        drawn = style(record["method"])
        axes.plot([record["low"], record["high"]], [y, y], color=drawn["color"])
        axes.plot(record["value"], y, **drawn)
    axes.set_yticks(range(len(records)), records[by])
    axes.set(xlabel=xlabel or column.header, ylim=(len(records) - 0.5, -0.5))
    if mark is not None:
        axes.axvline(mark, color=GREY, linestyle=":")
    axes.locator_params("x", nbins=5)  # more would overprint at a phone's width
    if column.format.endswith("%"):
        axes.xaxis.set_major_formatter(PercentFormatter(1))
