"""A chapter's parameters cell: what it declares, and the table that readers get."""

import ast
import typing
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

import nbformat
from nbformat import NotebookNode
from papermill.translators import PythonTranslator
from sphinx.pycode import ModuleAnalyzer

from harp_core import HarpError
from harp_tools.runs.presets import Preset, convert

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
    helps = {"preset": "`open`, `paper`, or a YAML file of parameters."}
    for owner in reversed(Preset.__mro__[:-1]):
        docstrings = ModuleAnalyzer.for_module(owner.__module__).find_attr_docs()
        for (scope, name), lines in docstrings.items():
            if scope == owner.__name__:
                helps[name] = " ".join(lines).strip()
    defaults = asdict(Preset()) | {"preset": "open"}
    return {n: Parameter(n, "", _shown(value), helps[n]) for n, value in defaults.items()}


def _shown(value: object) -> str:
    return ", ".join(map(str, value)) if isinstance(value, tuple | list) else str(value)


def declared(notebook: NotebookNode) -> dict[str, Parameter]:
    """The parameters that papermill sees in a chapter. Those that are not `shared` are its own."""
    parameters = {}
    for cell in notebook.cells:
        if "parameters" in cell.metadata.get("tags", []):
            for name, annotation, default, comment in PythonTranslator.inspect(cell):
                with suppress(ValueError, SyntaxError):  # what is no literal is shown as written
                    default = _shown(ast.literal_eval(default))
                if annotation != "None":
                    own = Parameter(name, annotation, default, comment)
                    parameters[name] = shared().get(name, own)
    return parameters


def table(parameters: Iterable[Parameter]) -> str:
    """The parameters as a Markdown table."""
    lines = ["| Parameter | Default | Meaning |", "|---|---|---|"]
    for parameter in parameters:
        cells = f"`{parameter.name}`", f"`{parameter.default or ' '}`", parameter.help
        lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    return "\n".join(lines) + "\n"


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
