"""What a chapter shows: HTML in a notebook, text in a script, and the files behind both."""

import re
import textwrap
from pathlib import Path
from urllib.parse import quote

import pandas as pd
from IPython import get_ipython
from IPython.display import display
from matplotlib.figure import Figure

from harp_tools.io.tables import write_table
from harp_tools.study.display import figures
from harp_tools.study.display.tables import Table


def in_notebook() -> bool:
    return hasattr(get_ipython(), "kernel")


class Page:
    """`folder` is where its downloads will lie, as seen from the notebook."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.files: dict[str, str | bytes | pd.DataFrame] = {}

    def _link(self, name: str) -> str:
        return quote((self._folder / name).as_posix())

    def say(self, markdown: str) -> None:
        if in_notebook():
            display({"text/markdown": markdown}, raw=True)
        else:
            print(re.sub(r"(?<!\\)(?:</?small[^>]*>|\*\*)|\\(\W|_)", r"\1", markdown))

    def table(
        self,
        table: Table,
        name: str,
        caption: str,
        note: str,
        sampled: str,
        command: str,
        main: bool,
    ) -> None:
        text = table.text(f"{caption} {note} {table.legend(None)}")  # text has no room for ranges
        note = f"{note} {table.legend(sampled)}".strip()
        if in_notebook():
            about = {"caption": caption, "note": note, "command": command}
            display({"text/html": table.html(name=name, link=self._link(name), **about)}, raw=True)
        else:
            print(text)
        if main or "main.txt" not in self.files:
            self.files["main.txt"] = text
        self.files[f"{name}.tex"] = table.latex(f"{caption} {note}")

    def figure(self, figure: Figure, name: str | None, caption: str, alt: str) -> None:
        name = name or f"figure-{sum(file.endswith('.pdf') for file in self.files) + 1}"
        if in_notebook():
            page = figures.html(figure, name=name, caption=caption, alt=alt, link=self._link(name))
            display({"text/html": page}, raw=True)
        else:
            print(textwrap.fill(f"Figure: {caption}", 100))
            print(f"study.save() writes it to {self._folder / name}.svg and .pdf.\n")
        self.files |= {f"{name}.{form}": figures.saved(figure, form) for form in ("svg", "pdf")}

    def write(self, folder: Path) -> None:
        for name, content in self.files.items():
            if isinstance(content, str):
                (folder / name).write_text(content, encoding="utf-8")
            elif isinstance(content, bytes):
                (folder / name).write_bytes(content)
            else:
                write_table(content, folder / name)
