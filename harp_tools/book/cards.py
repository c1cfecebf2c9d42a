"""A Sphinx extension that gives each table cell its heading, so that a row can stand as a card.

harp.css lays the cards out, and harp.js keeps the tables that fit. Sphinx loads this file by
itself, without the package.
"""

from copy import copy
from typing import Any

from bs4 import BeautifulSoup, Tag
from sphinx.application import Sphinx

#: Cells of the paper's columns say so, and so the others need not.
_UNSAID = ("", "This run")


def _labels(page: BeautifulSoup, head: Tag) -> list[Tag]:
    """For each column, its group's heading and its own."""
    labels: dict[int, Tag] = {}
    for row in head.select("tr"):
        cells = [c for c in row.select("th, td") for _ in range(int(str(c.get("colspan", "1"))))]
        for column, cell in enumerate(cells):
            label = labels.setdefault(column, page.new_tag("span", attrs={"class": "harp-label"}))
            if cell.text not in _UNSAID:
                label.extend([", "] if label.contents else [])
                label.extend([copy(part) for part in (cell.p or cell).contents])
    return list(labels.values())


def _label_cells(app: Sphinx, name: str, template: str, context: dict[str, Any], tree: Any) -> None:
    if "<thead" not in context.get("body", ""):
        return
    page = BeautifulSoup(context["body"], "html.parser")
    for head in page.select("table > thead"):
        table: Any = head.parent
        table["class"] = [*table.get("class", []), "harp-cards"]
        labels = _labels(page, head)
        for row in table.select("tbody > tr"):
            for cell, label in zip(row.select("th, td"), labels, strict=False):
                if cell.text.strip():
                    cell.insert(0, " ")
                    cell.insert(0, copy(label))
    context["body"] = str(page)


def setup(app: Sphinx) -> None:
    app.connect("html-page-context", _label_cells)
