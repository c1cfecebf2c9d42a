"""A chapter's parameters cell: what it declares, and the table that readers get."""

import ast
import typing
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import nbformat
from nbformat import NotebookNode
from papermill.translators import PythonTranslator
from sphinx.pycode import ModuleAnalyzer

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
_REST = "\n\n# Every chapter takes these too. None leaves one to the preset."
_OVERWRITE = "overwrite: bool = False  # Replace the saved results of other parameters."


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
    defaults = {"preset": "open"} | {name: getattr(Preset, name) for name in PARAMETERS}
    return {n: Parameter(n, _kind(v), _shown(v), helps[n]) for n, v in defaults.items()}


def _kind(default: object) -> str:
    return type(default).__name__ if isinstance(default, int | float) else "str"


def _shown(value: object) -> str:
    return ", ".join(map(str, value)) if isinstance(value, tuple | list) else str(value)


def declared(notebook: NotebookNode) -> dict[str, Parameter]:
    """The parameters in a chapter's source. Those that are not `shared` are its own."""
    parameters = {}
    for cell in notebook.cells:
        if "parameters" in cell.metadata.get("tags", []):
            written = {"source": cell.source.partition(_REST)[0]}
            for name, annotation, default, comment in PythonTranslator.inspect(written):
                with suppress(ValueError, SyntaxError):  # what is no literal is shown as written
                    default = _shown(ast.literal_eval(default))
                if annotation != "None":
                    own = Parameter(name, annotation, default, comment)
                    parameters[name] = shared().get(name, own)
    return parameters


def completed(notebook: NotebookNode) -> NotebookNode:
    """Add, in place, the rest of the preset to the parameters cell: papermill knows no others."""
    lines, written = [_REST], declared(notebook)
    for name, kind, default, meaning in (shared()[n] for n in PARAMETERS if n not in written):
        comment = f"{meaning} In `open`: {default}.".replace(" = ", " of ")  # papermill's limit
        lines.append(f"{name}: {kind} = None  # {comment}")
    for cell in notebook.cells:
        if "parameters" in cell.metadata.get("tags", []):
            cell.source += "\n".join([*lines, _OVERWRITE])
    return notebook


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
