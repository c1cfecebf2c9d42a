"""A chapter's parameters cell: what it declares, its help, and the table that readers get."""

import ast
import typing
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

import nbformat
from nbformat import NotebookNode

from harp_core import HarpError
from harp_tools.runs.presets import PARAMETERS, Preset, convert

_SECTION = """\
## Run this chapter

```console
$ harp reproduce {name}
```

Add `-p NAME VALUE` to change one of these parameters, or
[any other of the preset's](../running.md#parameters).

{table}"""


class Parameter(NamedTuple):
    name: str
    annotation: str
    default: str
    help: str

    def convert(self, value: object) -> object:
        """`value` as the declared type."""
        try:
            kind = eval(self.annotation, vars(typing) | {"Path": Path})
        except NameError as error:
            raise HarpError(f"The type of {self.name} must be built in, but {error}.") from None
        return convert(self.name, value, kind)


@cache
def shared() -> dict[str, Parameter]:
    """What every chapter takes. The help is each field's docstring, which Python discards."""
    from sphinx.pycode import ModuleAnalyzer

    helps = {"preset": "`open`, `paper`, or a YAML file of parameters."}
    for owner in reversed(Preset.__mro__[:-1]):
        found = ModuleAnalyzer.for_module(owner.__module__).find_attr_docs().items()
        helps |= {n: " ".join(text).strip() for (of, n), text in found if of == owner.__name__}
    defaults = asdict(Preset()) | {"preset": "open"}
    return {n: Parameter(n, "", _shown(value), helps[n]) for n, value in defaults.items()}


def _shown(value: object) -> str:
    return ", ".join(map(str, value)) if isinstance(value, tuple | list) else str(value)


def _declarations(notebook: NotebookNode) -> Iterator[tuple[NotebookNode, str, ast.AnnAssign]]:
    # Not papermill's inspection, which silently drops `X | None` and a help that holds `=`.
    for cell in notebook.cells:
        if "parameters" in cell.metadata.get("tags", []):
            for node in ast.parse(cell.source).body:
                if isinstance(node, ast.AnnAssign):
                    yield cell, ast.unparse(node.target), node


def _last_line(cell: NotebookNode, node: ast.AnnAssign) -> tuple[int, str, str]:
    """The index of a declaration's last line, its code, and its comment."""
    index = (node.end_lineno or 1) - 1
    line, end = cell.source.split("\n")[index].encode(), node.end_col_offset  # counted in bytes
    return index, line[:end].decode(), line[end:].decode().strip("# ")


def declared(notebook: NotebookNode) -> dict[str, Parameter]:
    """The parameters that a chapter names. Those that are not `shared` are its own."""
    found = {}
    for cell, name, node in _declarations(notebook):
        default = ast.unparse(node.value) if node.value else ""
        with suppress(ValueError, SyntaxError):  # anything but a literal is shown as written
            default = _shown(ast.literal_eval(default))
        own = Parameter(name, ast.unparse(node.annotation), default, _last_line(cell, node)[2])
        found[name] = shared().get(name, own)
    return found


def add_help(notebook: NotebookNode) -> None:
    """Give each shared parameter its help as a comment, for `papermill --help-notebook`."""
    for cell, name, node in _declarations(notebook):
        if name in shared():
            lines, (index, code, _) = cell.source.split("\n"), _last_line(cell, node)
            # papermill cannot parse a line with a second `=`.
            lines[index] = f"{code}  # {shared()[name].help.replace('=', 'equal to')}"
            cell.source = "\n".join(lines)


def table(parameters: Iterable[Parameter] | None = None) -> str:
    """These parameters, or all of the preset's, in Markdown."""
    chosen = map(shared().__getitem__, PARAMETERS) if parameters is None else parameters
    cells = ((f"`{p.name}`", f"`{p.default or ' '}`", p.help) for p in chosen)
    rows = (" | ".join(cell.replace("|", r"\|") for cell in row) for row in cells)
    return "| Parameter | Default | Meaning |\n|---|---|---|\n" + "".join(
        f"| {r} |\n" for r in rows
    )


def add_section(notebook: NotebookNode, name: str) -> None:
    """Show the parameters as a table at the end, in place of their cell."""
    for cell in list(notebook.cells):
        tags = cell.metadata.get("tags", [])
        if "parameters" in tags:
            cell.metadata["tags"] = ["parameters", "remove-cell"]
            text = _SECTION.format(name=name, table=table(declared(notebook).values()))
            notebook.cells.append(nbformat.v4.new_markdown_cell(text, id="rerun"))
        elif "injected-parameters" in tags:  # each table's command shows them, without paths
            notebook.cells.remove(cell)
