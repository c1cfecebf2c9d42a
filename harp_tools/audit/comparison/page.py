"""A comparison's files: its page, its tables and its LaTeX."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from harp_tools.audit.comparison.tables import Comparison
from harp_tools.audit.scatter import Axis, labelled
from harp_tools.io import latex, pages
from harp_tools.io.files import whole_folder, write_json
from harp_tools.io.tables import write_table

__all__: list[str] = []

KIND = "comparison"


class Shown(NamedTuple):
    heading: str
    form: str
    word: str = ""  #: In a sentence.


COLUMNS = {
    "cfs": Shown("CFS ↓", ",.1f", "CFS"),
    "cfs_null": Shown("Random sets", ",.1f"),
    "cfs_excess": Shown("Against random ↓", "+.1%", "CFS against random sets"),
    "fvu": Shown("Unexplained variance ↓", ".3f", "unexplained variance"),
    "live": Shown("Live atoms", ",.0f"),
    "best_atom_auroc": Shown("AUROC, best atom ↑", ".3f", "the best atom's AUROC"),
    "probe_auroc": Shown("AUROC, probe ↑", ".3f", "the probe's AUROC"),
}


def _cell(value: float, low: float, high: float, form: str) -> tuple[str, str]:
    span = f"{pages.number(low, form)} to {pages.number(high, form)}" * pages.known(low)
    return pages.number(value, form, "–"), span


def _rows(found: Comparison) -> list[tuple[dict[Any, Any], list[tuple[str, str]]]]:
    def cell(row: dict[Any, Any], metric: str) -> tuple[str, str]:
        value, low, high = (row.get(metric + end, np.nan) for end in ("", "_low", "_high"))
        return _cell(value, low, high, COLUMNS[metric].form)

    return [(row, [cell(row, m) for m in COLUMNS]) for row in found.table.to_dict("records")]


def findings(found: Comparison) -> list[str]:
    """For each measure, who leads, and who cannot be told from the leader."""
    lines, table, gaps = [], found.table.set_index("name"), found.differences
    for metric, shown in COLUMNS.items():
        if not shown.word or len(values := table[metric].dropna()) < 2:
            continue
        lower = shown.heading.endswith("↓")
        best = str(values.idxmin() if lower else values.idxmax())
        own = gaps[(gaps["metric"] == metric) & ((gaps["name"] == best) | (gaps["other"] == best))]
        level = [a if b == best else b for a, b in own[~own["clear"]][["name", "other"]].to_numpy()]
        rest = f"but cannot be told from {', '.join(level)}" if level else "by more than the noise"
        figure = pages.number(values[best], shown.form)
        lines.append(
            f"On {shown.word}, {best} is {'lowest' if lower else 'highest'} ({figure}), {rest}."
        )
    return lines


def _plot(found: Comparison) -> dict[str, Any]:
    """Codes have no decoder, so they stand in a strip of their own at the right."""
    table = found.table
    fvu, bare = table["fvu"].dropna(), table["fvu"].isna()
    x = Axis.around(fvu.tolist() or [0, 1], 64, 300 if bare.any() else 384, most=4)
    y = Axis.around([*table["cfs_low"], *table["cfs_high"], *table["cfs_null"]], 330, 10)
    strip = iter(np.linspace(316, 384, bare.sum() + 2)[1:-1])
    rows = table.to_dict("records")
    xs = [x.at(row["fvu"]) if pages.known(row["fvu"]) else round(next(strip), 1) for row in rows]
    points = [(at, y.at(row["cfs"]), row) for at, row in zip(xs, rows, strict=True)]
    names = labelled([(at, height, row["name"]) for at, height, row in points])
    return {
        "x": x if len(fvu) else None,
        "y": y,
        "points": points,
        "names": names,
        "bare": bare.any(),
    }


def render(found: Comparison) -> str:
    pairs: dict[tuple[str, str], dict[str, Any]] = {}
    for row in found.differences.to_dict("records"):
        form = "+" + COLUMNS[row["metric"]].form.lstrip("+")
        cell = *_cell(row["difference"], row["low"], row["high"], form), row["clear"]
        pairs.setdefault((row["name"], row["other"]), {"covers": row["covers"]})[row["metric"]] = (
            cell
        )
    return pages.render(
        Path(__file__).with_name("comparison.html.j2"),
        title=found.title,
        found=found,
        columns=COLUMNS,
        rows=_rows(found),
        pairs=pairs,
        findings=findings(found),
        plot=_plot(found),
    )


def write(found: Comparison, out: str | Path) -> None:
    head = ["Name", "Seeds", *(shown.heading for shown in COLUMNS.values())]
    body = [
        [row["name"], str(row["seeds"]), *("\n".join(filter(None, cell)) for cell in cells)]
        for row, cells in _rows(found)
    ]
    caption = (
        f"{found.title}. Ranges are 95% intervals over patients, and seeds where there are several."
    )
    tables = {
        "comparison": found.table,
        "differences": found.differences,
        "concepts": found.concepts,
    }
    with whole_folder(out, KIND) as staged:
        (staged / "index.html").write_text(render(found), encoding="utf-8")
        (staged / "comparison.tex").write_text(latex.table(head, body, caption), encoding="utf-8")
        for name, table in (tables | {"subgroups": found.subgroups}).items():
            if len(table):
                write_table(table, staged / f"{name}.csv")
        write_json(staged / "summary.json", {**found.summary, "warnings": found.warnings})
