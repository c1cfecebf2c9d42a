"""A table of manifest records as HTML, LaTeX and CSV, with the paper's values set apart."""

import re
import textwrap
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import pandas as pd
from jinja2 import Environment
from markupsafe import Markup, escape

from harp_core import HarpError
from harp_tools.render import latex, pages
from harp_tools.render.columns import COLUMNS
from harp_tools.study.manifest import ALL, KEY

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
<tr>{% for stub in stubs %}<th scope="col">{{ stub }}</th>{% endfor %}\
{% for column in columns %}<th scope="col" class="{{ column.style }}">{{ column.heading }}</th>\
{% endfor %}</tr></thead><tbody>
{% for row in rows %}
<tr{% if not loop.changed(row[0]) %} class="same"{% endif %}>\
{% for label in row %}<th scope="row">{{ label }}</th>{% endfor %}\
{% for column in columns %}{% set cell = column.cell(row) %}\
<td class="{{ column.style }}">{{ cell.text }}\
{% if cell.interval %}<small>{{ cell.interval }}</small>{% endif %}</td>{% endfor %}</tr>
{% endfor %}
</tbody></table></div>
<p class="harp-source">{{ note }} Download <a href="{{ link }}.csv" download>CSV</a> or \
<a href="{{ link }}.tex" download>LaTeX</a>\
{% if command %}; regenerate with <code>{{ command }}</code>{% else %}.{% endif %}</p>
</figure>""")


class Cell(NamedTuple):
    text: str
    interval: str = ""


def number(value: float, metric: str) -> str:
    """A value, rounded as its metric is."""
    return pages.number(value, COLUMNS[metric].format)


class _Column(NamedTuple):
    group: str
    heading: str
    paper: bool
    records: dict[tuple[str, ...], Any]  #: The manifest's, by the labels of their rows.

    @property
    def title(self) -> str:
        return ", ".join(filter(None, (self.group, self.heading)))

    @property
    def style(self) -> str:
        kind = "text" if any(len(r.text) > 12 for r in self.records.values()) else "num"
        return f"{kind} paper" if self.paper else kind

    def cell(self, row: tuple[str, ...]) -> Cell:
        record = self.records.get(row)
        if record is None or record.text:
            return Cell(record.text if record else "–")
        text, interval = number(record.value, record.metric), ""
        if pd.notna(record.spread):
            text += " ± " + number(record.spread, record.metric).lstrip("+")
        if pd.notna(record.low):
            interval = " to ".join(number(end, record.metric) for end in (record.low, record.high))
        return Cell(text, interval)


def _crowded(records: pd.DataFrame, metric: str) -> HarpError:
    first = records["row"][records["row"].duplicated()].iloc[0]
    alike = records[records["row"].map(first.__eq__)]
    field = next(name for name in KEY if alike[name].nunique() > 1)
    return HarpError(
        f"Two {metric} records fall in one cell, since they differ in `{field}`. Add it to `rows`, "
        f'give across="{field}", or choose one, as in {field}="{alike[field].iloc[0]}".'
    )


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
        self._stubs, self._columns = list(rows.values()), []
        self._ours, labels = ours[ours["metric"].isin(metrics)], []
        for source, is_paper in ((ours, False), (paper, True)):
            records: Any = source[source["metric"].isin(metrics)]
            records = records.assign(
                row=list(records[list(rows)].itertuples(index=False, name=None))
            )
            labels += records["row"].tolist()
            for key, part in records.groupby(across, sort=False) if across else [("", records)]:
                group = str(key) or ("This run" if len(paper) else "")
                if is_paper:
                    named = {key} if across else set(part["dataset"]) - {""}
                    group = f"Paper: {named.pop()}" if len(named) == 1 else "Paper"
                for metric in metrics:
                    own = part[part["metric"] == metric]
                    if own["row"].duplicated().any():
                        raise _crowded(own, metric)
                    k = 10 if is_paper else retrieved
                    heading = COLUMNS[metric].heading.replace("@K", f"@{k}")
                    if by_row := {record.row: record for record in own.itertuples()}:
                        self._columns.append(_Column(group, heading, is_paper, by_row))
        firsts = [row[0] for row in labels]  # a corpus's rows stay together
        self._rows = sorted(dict.fromkeys(labels), key=lambda row: firsts.index(row[0]))

    def legend(self, sampled: str | None) -> str:
        """What the ± mean, and the ranges, which are over what was `sampled`, if they show."""
        records, parts = self._ours, []
        spread, ranged = records["spread"].notna(), records["low"].notna()
        if spread.any():
            parts.append("Mean ± standard deviation over seeds.")
        if ((records["seed"] == ALL) & ~spread & records["value"].notna()).any():
            parts.append("A figure without ± comes from one seed.")
        if sampled and ranged.any():
            if spread[ranged].any():
                sampled += " and seeds" if spread[ranged].all() else ", and over seeds beside a ±"
            parts.append(f"Ranges are 95% intervals over {sampled}.")
        return " ".join(parts)

    def html(self, **about: str) -> str:
        runs = groupby(self._columns, lambda column: (column.group, column.paper))
        groups = [(title, paper, len(list(members))) for (title, paper), members in runs]
        shape = {"stubs": self._stubs, "columns": self._columns, "rows": self._rows}
        return _PAGE.render(groups=groups, **shape, **about)

    def latex(self, caption: str) -> str:
        body = []
        for row in self._rows:
            cells = (column.cell(row) for column in self._columns)
            body.append([*row, *("\n".join(filter(None, cell)) for cell in cells)])
        head = [*self._stubs, *(column.title for column in self._columns)]
        return latex.table(head, body, caption, len(self._stubs))

    def text(self, caption: str) -> str:
        """For a terminal, without the intervals."""
        cells = [[column.cell(row).text for column in self._columns] for row in self._rows]
        rows = pd.MultiIndex.from_tuples(self._rows, names=self._stubs)
        groups = pd.MultiIndex.from_tuples([(c.group, c.heading) for c in self._columns])
        heads = groups if any(c.group for c in self._columns) else groups.droplevel()
        return f"{textwrap.fill(caption, 100)}\n{pd.DataFrame(cells, rows, heads).to_string()}\n"

    def wide(self) -> pd.DataFrame:
        """Unrounded, with spreads and limits in columns of their own."""
        wide = pd.DataFrame(self._rows, columns=self._stubs)
        for column in self._columns:
            records = [column.records.get(row) for row in self._rows]
            wide[column.title] = [(r.text or r.value) if r else None for r in records]
            for field in ("spread", "low", "high"):
                values = pd.Series([getattr(r, field, None) for r in records], dtype=float)
                if values.notna().any():
                    wide[f"{column.title} ({field})"] = values
        return wide
