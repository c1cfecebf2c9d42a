"""Which functions the map names, and which of them a chapter shows."""

import re
from pathlib import PurePosixPath

from harp_tools.book.source_links import locate
from harp_tools.io.files import bundled

#: The site also takes out the parameters cell.
CLOSED = {"hide-input", "remove-input", "hide-cell", "remove-cell", "parameters"}


def map_rows(text=None):
    """Each line of the map: what it is about, its chapters, its functions, and its test."""
    text = text or bundled("book", "map.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (.*?) \| (\[.*?) \| (.*?) \| `(.*)`: `(.*)` \|$", text, re.M)
    assert len(rows) == len(re.findall(r"^\|.*`", text, re.M)), "a line is malformed"
    return [
        (what, re.findall(r"chapters/(\w+)", pages), re.findall(r"`(.*?)`", functions), *test)
        for what, pages, functions, *test in rows
    ]


def numbers(what):
    return [int(n) for n in re.findall(r"\d+", re.match(r"[\d, ]*", what)[0])]


def excerpts(notebook):
    """The module and line of each definition that a `literalinclude` shows."""
    text = "\n".join(
        cell.source
        for cell in notebook.cells
        if cell.cell_type == "markdown" and not CLOSED & set(cell.metadata.get("tags", []))
    )
    found = re.findall(r"\{literalinclude\} \.\./\.\./(\S+)\.py\n(?::.*\n)*?:pyobject: (\S+)", text)
    modules = ((PurePosixPath(file.removesuffix("/__init__")).parts, name) for file, name in found)
    return {locate(".".join([*parts, name])) for parts, name in modules}


def unshown(row, chapters):
    """The functions of a map line that none of its chapters shows."""
    _, names, functions, *_ = row
    shown = set().union(*(excerpts(chapters[name]) for name in names))
    return [function for function in functions if locate(function) not in shown]
