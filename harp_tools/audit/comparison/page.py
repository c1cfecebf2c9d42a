"""A comparison's files: its page, its tables and its LaTeX."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harp_tools.audit.comparison.tables import COMPARED, SCALED, Comparison
from harp_tools.audit.scatter import Axis, labelled
from harp_tools.io.data.restricted import LEAST
from harp_tools.io.files import write_json
from harp_tools.io.tables import write_table
from harp_tools.render import latex, pages
from harp_tools.render.columns import COLUMNS

FRAGMENTATION = ("cfs", "cfs_null", "cfs_excess", "cfs_raw")
METRICS = (*FRAGMENTATION, "fvu", "live", "best_atom_auroc", "probe_auroc")


def _cell(value: float, low: float, high: float, form: str) -> tuple[str, str]:
    span = f"{pages.number(low, form)} to {pages.number(high, form)}" if pages.known(low) else ""
    return pages.number(value, form, "–"), span


def _rows(table: pd.DataFrame) -> list[tuple[dict[Any, Any], list[tuple[str, ...]]]]:
    def cell(row: dict[Any, Any], metric: str) -> tuple[str, ...]:
        value, low, high = (row.get(metric + end, np.nan) for end in ("", "_low", "_high"))
        text, span = _cell(value, low, high, COLUMNS[metric].format)
        unranked = metric in SCALED and not row["unit_atoms"]
        return COLUMNS[metric].heading, text, "not ranked" if unranked else span

    return [(row, [cell(row, m) for m in METRICS]) for row in table.to_dict("records")]


def findings(result: Comparison) -> list[str]:
    """For each measure, who leads, and whether by more than the noise; then what is not claimed."""
    table = result.table.set_index("name")
    lines = []
    for metric in COMPARED:
        values = table.loc[table["unit_atoms"] | (metric not in SCALED), metric].dropna()
        if len(values) > 1:
            lines.append(_finding(result, metric, values))
    if single := ", ".join(table.index[table["seeds"] == 1]):
        lines.append(
            f"One seed only: {single}. Such an interval covers patients only, and training again "
            "could move the figure by more, so no difference between methods is claimed there. "
            "Give several seeds under one name."
        )
    if bare := ", ".join(table.index[~table["unit_atoms"]]):
        lines.append(f"Not ranked by CFS, as codes have no decoder to fix their scale: {bare}.")
    return lines


def _finding(result: Comparison, metric: str, values: pd.Series) -> str:
    form, lower = COLUMNS[metric].format, COLUMNS[metric].direction == "lower"
    best = str(values.idxmin() if lower else values.idxmax())
    figure, end = pages.number(values[best], form), "lowest" if lower else "highest"
    level = [str(name) for name, v in values.items() if pages.number(v, form) == figure]
    line = f"On {COMPARED[metric]}, the {end} figure is {figure}, for {' and '.join(level)}."
    gaps = result.differences.query("metric == @metric and covers == 'patients and seeds'")
    gaps = gaps[(gaps["name"] == best) | (gaps["other"] == best)]
    rivals = gaps["name"].where(gaps["name"] != best, gaps["other"])
    if beaten := " and ".join(rivals[gaps["clear"]]):
        line += f" That leads {beaten} by more than the noise."
    if unclear := " or ".join(rivals[~gaps["clear"]]):
        line += f" That cannot be told from {unclear}."
    return line


def _scope(result: Comparison) -> str:
    """What the figures are of, for the page and for the LaTeX caption."""
    return (
        "CFS is that of unit-norm atoms; raw CFS, and that of codes, is of the activations as they "
        f"are. Concepts in each mean: {result.summary['concepts']:,} for CFS, and "
        f"{result.summary['auroc_concepts']:,} for the AUROCs. Ranges are 95% intervals over "
        f"patients, and seeds where there are several. With under {LEAST} patients there is none."
    )


def _plot(result: Comparison) -> dict[str, Any] | None:
    """The plot of CFS against unexplained variance. Codes have no place on it."""
    table = result.table.dropna(subset="fvu")
    if table.empty:
        return None
    x = Axis(table["fvu"].tolist(), 64, 384, most=4)
    heights = table[["cfs", "cfs_low", "cfs_high", "cfs_null"]].to_numpy()
    y = Axis(heights.ravel().tolist(), 330, 10)
    points = [(x.at(row["fvu"]), y.at(row["cfs"]), row) for row in table.to_dict("records")]
    names = labelled([(at, height, row["name"]) for at, height, row in points])
    return {"x": x, "y": y, "points": points, "names": names}


def render(result: Comparison) -> str:
    pairs: dict[tuple[str, str], dict[str, Any]] = {}
    for row in result.differences.to_dict("records"):
        form = "+" + COLUMNS[row["metric"]].format.lstrip("+")
        cells = pairs.setdefault((row["name"], row["other"]), {"covers": row["covers"]})
        text, span = _cell(row["difference"], row["low"], row["high"], form)
        cells[row["metric"]] = text, span, row["clear"]
    return pages.render(
        Path(__file__).with_name("comparison.html.j2"),
        title=result.title,
        result=result,
        columns={metric: COLUMNS[metric] for metric in METRICS},
        compared=COMPARED,
        rows=_rows(result.table),
        seeds=_rows(result.seeds[result.seeds["name"].duplicated(keep=False)]),
        scope=_scope(result),
        pairs=pairs,
        findings=findings(result),
        plot=_plot(result),
    )


def write(result: Comparison, folder: Path) -> None:
    head = ["Name", "Seeds", *(COLUMNS[metric].heading for metric in METRICS)]
    body = [
        [row["name"], str(row["seeds"]), *("\n".join(filter(None, cell[1:])) for cell in cells)]
        for row, cells in _rows(result.table)
    ]
    caption = f"{result.title}. {_scope(result)}"
    (folder / "index.html").write_text(render(result), encoding="utf-8")
    (folder / "comparison.tex").write_text(latex.table(head, body, caption), encoding="utf-8")
    write_table(result.table, folder / "comparison.csv")
    for name in ("seeds", "differences", "concepts", "subgroups"):
        if len(table := getattr(result, name)):
            write_table(table, folder / f"{name}.csv")
    write_json(folder / "summary.json", {**result.summary, "warnings": result.warnings})
