"""A table of manifest records as HTML, LaTeX and CSV, with the paper's values set apart."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import pandas as pd
from jinja2 import Environment
from markupsafe import Markup, escape

from harp_tools.render import latex
from harp_tools.render.columns import COLUMNS
from harp_tools.study.manifest import ALL

#: The two weights, as the manifest spells them.
_WEIGHT = re.compile(r"λ_(sp|s)\b")


def _typeset(text: object) -> Markup:
    """Escaped, with real subscripts, and with no arrow alone on a line."""
    joined = re.sub(r" ([↓↑])$", "\N{NO-BREAK SPACE}\\1", escape(text))
    return Markup(_WEIGHT.sub(r"λ<sub>\1</sub>", joined))


_PAGE = Environment(autoescape=True, trim_blocks=True, finalize=_typeset).from_string("""\
<figure class="harp-table" id="{{ name }}">
<figcaption>{{ caption }}</figcaption>
<div class="harp-scroll" tabindex="0"><table><thead>
{% if groups|length > 1 or groups[0][0] %}
<tr><td colspan="{{ stubs|length }}"></td>{% for title, paper, span in groups %}\
<th scope="colgroup" colspan="{{ span }}" class="group{{ ' paper' if paper }}">{{ title }}</th>\
{% endfor %}</tr>
{% endif %}
<tr>{% for stub in stubs %}<th scope="col" class="{{ 'name' if loop.last }}">{{ stub }}</th>\
{% endfor %}\
{% for column in columns %}<th scope="col" class="{{ column.style }}">{{ column.heading }}</th>\
{% endfor %}</tr></thead><tbody>
{% for row in rows %}
<tr{% if not loop.changed(row[0]) %} class="same"{% endif %}>\
{% for label in row %}<th scope="row" class="{{ 'name' if loop.last }}">{{ label }}\
{% if loop.last and not loop.first %}<small>{{ row[0] }}</small>{% endif %}</th>{% endfor %}\
{% for column in columns %}{% set cell = column.cells.get(row, blank) %}\
<td class="{{ column.style }}">{{ cell.text }}\
{% if cell.interval %}<small>{{ cell.interval }}</small>{% endif %}</td>{% endfor %}</tr>
{% endfor %}
</tbody></table></div>
<p class="harp-source">{{ note }} Download <a href="{{ link }}.csv" download>CSV</a> or \
<a href="{{ link }}.tex" download>LaTeX</a>; regenerate with <code>{{ command }}</code></p>
</figure>""")


class Cell(NamedTuple):
    text: str = "–"
    interval: str = ""


def number(value: float, metric: str) -> str:
    """A value, rounded as its metric is."""
    if pd.isna(value):
        return "undefined"
    return format(value, COLUMNS[metric].format).replace("-", "−")


def _cell(record: Any) -> Cell:
    if record.text:
        return Cell(record.text)
    text, interval = number(record.value, record.metric), ""
    if pd.notna(record.spread):
        text += " ± " + number(record.spread, record.metric).lstrip("+")
    if pd.notna(record.low):
        interval = f"{number(record.low, record.metric)} to {number(record.high, record.metric)}"
    return Cell(text, interval)


@dataclass
class _Column:
    group: str
    metric: str
    paper: bool
    records: pd.DataFrame
    heading: str
    cells: dict[tuple[str, ...], Cell]

    @property
    def style(self) -> str:
        wordy = any(len(text) > 12 for text in self.records["text"])
        return ("text" if wordy else "num") + " paper" * self.paper


class Table:
    """`rows` name the fields that label a row; `across`, one whose values group the columns."""

    def __init__(
        self,
        ours: pd.DataFrame,
        paper: pd.DataFrame,
        metrics: Sequence[str],
        rows: dict[str, str],
        across: str | None,
        retrieved: int,
    ) -> None:
        self._fields, self._stubs = list(rows), list(rows.values())
        self._columns: list[_Column] = []
        for records, is_paper in ((ours, False), (paper, True)):
            records = records[records["metric"].isin(metrics)]
            for group in records[across].unique() if across else [""]:
                part = records[records[across] == group] if across else records
                if is_paper:
                    named = {group} if across else set(part["dataset"]) - {""}
                    group = f"Paper: {named.pop()}" if len(named) == 1 else "Paper"
                elif len(paper) and not group:
                    group = "This run"
                for metric in metrics:
                    found = part[part["metric"] == metric]
                    heading = COLUMNS[metric].heading.replace(
                        "@K", f"@{10 if is_paper else retrieved}"
                    )
                    if len(found):
                        cells = dict(
                            zip(self._keys(found), map(_cell, found.itertuples()), strict=True)
                        )
                        if len(cells) < len(found):
                            raise ValueError(f"Two {metric} records fall in one cell.")
                        self._columns.append(
                            _Column(group, metric, is_paper, found, heading, cells)
                        )
        shown = (records[records["metric"].isin(metrics)] for records in (ours, paper))
        keys = list(dict.fromkeys(key for records in shown for key in self._keys(records)))
        firsts = [key[0] for key in keys]
        self._rows = sorted(keys, key=lambda key: firsts.index(key[0]))  # a corpus stays together

    def _keys(self, records: pd.DataFrame) -> list[tuple[str, ...]]:
        return list(records[self._fields].itertuples(index=False, name=None))

    def legend(self, sampled: str = "patients") -> str:
        """What the ± and the ranges in this table mean."""
        records = pd.concat(column.records for column in self._columns if not column.paper)
        parts = []
        if records["spread"].notna().any():
            parts.append("Mean ± standard deviation over seeds.")
        if ((records["seed"] == ALL) & records["spread"].isna() & records["value"].notna()).any():
            parts.append("A figure without ± comes from one seed.")
        if len(ranged := records[records["low"].notna()]):
            seeds = ", and over seeds beside a ±" * bool(ranged["spread"].notna().any())
            if ranged["spread"].notna().all():
                seeds = " and seeds"
            parts.append(f"Ranges are 95% intervals over {sampled}{seeds}.")
        return " ".join(parts)

    def html(self, **about: str) -> str:
        runs = groupby(self._columns, lambda column: (column.group, column.paper))
        groups = [(title, paper, len(list(members))) for (title, paper), members in runs]
        shape = {"stubs": self._stubs, "columns": self._columns, "rows": self._rows}
        return _PAGE.render(groups=groups, blank=Cell(), **shape, **about)

    def latex(self, caption: str) -> str:
        body = []
        for row in self._rows:
            cells = (column.cells.get(row, Cell()) for column in self._columns)
            body.append([*row, *("\n".join(filter(None, cell)) for cell in cells)])
        head = [*self._stubs, *map(_title, self._columns)]
        return latex.table(head, body, caption, len(self._stubs))

    def text(self, caption: str) -> str:
        """For a terminal, without the intervals."""
        cells = [[c.cells.get(row, Cell()).text for c in self._columns] for row in self._rows]
        rows = pd.MultiIndex.from_tuples(self._rows, names=self._stubs)
        groups = pd.MultiIndex.from_tuples([(c.group, c.heading) for c in self._columns])
        return f"{textwrap.fill(caption, 100)}\n{pd.DataFrame(cells, rows, groups).to_string()}\n"

    def wide(self) -> pd.DataFrame:
        """Unrounded, with spreads and limits in columns of their own."""
        wide = pd.DataFrame(self._rows, columns=self._stubs)
        for column in self._columns:
            records = column.records.assign(
                value=column.records["text"].where(
                    column.records["text"] != "", column.records["value"]
                )
            )
            for field in ("value", "spread", "low", "high"):
                if field == "value" or records[field].notna().any():
                    values = dict(zip(self._keys(records), records[field], strict=True))
                    name = _title(column) + ("" if field == "value" else f" ({field})")
                    wide[name] = [values.get(row) for row in self._rows]
        return wide


def _title(column: _Column) -> str:
    return ", ".join(filter(None, (column.group, column.heading)))
