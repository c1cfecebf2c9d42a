"""The section that ends each chapter's page: its parameters, and how to run it again."""

import ast
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache

import nbformat
from nbformat import NotebookNode

from harp_tools.runs.presets import PARAMETERS, Preset

__all__: list[str] = []

_SECTION = """\
## Run this chapter

```console
$ harp reproduce {name} -p NAME VALUE
```

{table}
These matter most here. Every chapter takes [every parameter](../running.md#parameters).
"""


@cache
def _meanings() -> dict[str, str]:
    """Each field's docstring, which Python itself discards."""
    from sphinx.pycode import ModuleAnalyzer

    modules = (ModuleAnalyzer.for_module(owner.__module__) for owner in Preset.__mro__[:-1])
    found = {key[1]: text for m in modules for key, text in m.find_attr_docs().items()}
    return {name: " ".join(lines).strip() for name, lines in found.items()}


def table(names: Sequence[str] = PARAMETERS) -> str:
    """These parameters in Markdown, with the `open` preset's values."""
    defaults = asdict(Preset()) | {"preset": "open"}
    meanings = _meanings() | {"preset": "`open`, `paper`, or a YAML file of parameters."}
    shown = {n: ", ".join(v) if isinstance(v, tuple) else v for n, v in defaults.items()}
    rows = (f"| `{n}` | `{shown[n]}` | {meanings[n]} |\n" for n in names if n in shown)
    return "| Parameter | Default | Meaning |\n|---|---|---|\n" + "".join(rows)


def add_section(notebook: NotebookNode, name: str) -> None:
    """Show the parameters as a table at the end, in place of their cell."""
    for cell in list(notebook.cells):
        tags = cell.metadata.get("tags", [])
        if "parameters" in tags:
            cell.metadata["tags"] = ["parameters", "remove-cell"]
            targets = ast.walk(ast.parse(cell.source))
            names = [t.id for t in targets if isinstance(t, ast.Name) and type(t.ctx) is ast.Store]
            text = _SECTION.format(name=name, table=table(names))
            notebook.cells.append(nbformat.v4.new_markdown_cell(text, id="rerun"))
        elif "injected-parameters" in tags:  # each table's command shows them
            cell.metadata["tags"] = [*tags, "remove-cell"]
