"""What a chapter shows: HTML in a notebook, text in a script, and the files behind both."""

import base64
import io
import re
import textwrap
from pathlib import Path
from urllib.parse import quote

import pandas as pd
from IPython import get_ipython
from IPython.display import display
from jinja2 import Environment
from matplotlib import rc_context
from matplotlib.figure import Figure
from PIL import Image

from harp_tools.io.tables import write_table
from harp_tools.study.display.plots import NARROW
from harp_tools.study.display.tables import Table

#: A figure keeps this many pixels to the inch, so that its labels stay legible. A phone scrolls it.
LEGIBLE = 78
_FIGURE = Environment(autoescape=True).from_string("""\
<figure class="harp-figure {{ kind }}" id="{{ name }}"><div class="harp-scroll" tabindex="0">\
<img alt="{{ alt }}" style="min-width: {{ least }}px" src="data:image/png;base64,{{ png }}"></div>\
<figcaption>{{ caption }} <span class="harp-source">Download \
<a href="{{ link }}.svg" download>SVG</a> or <a href="{{ link }}.pdf" download>PDF</a>.</span>\
</figcaption></figure>""")
#: Without these, every build would write other bytes.
_UNDATED = {
    "png": {"Software": None},
    "svg": {"Creator": None, "Date": None},
    "pdf": {"Creator": None, "Producer": None, "CreationDate": None},
}


def saved(figure: Figure, form: str) -> bytes:
    """Text stays text, which an editor can change and a publisher accepts."""
    dpi = 200 if form == "png" and figure.get_figwidth() <= NARROW else 130
    with rc_context({"svg.hashsalt": "harp", "svg.fonttype": "none", "pdf.fonttype": 42}):
        figure.savefig(file := io.BytesIO(), format=form, dpi=dpi, metadata=_UNDATED[form])
    if form == "svg":  # a hundredth of a point is finer than any screen, and a third smaller
        return re.sub(rb'(?<=\d\.\d\d)\d{3,4}(?=[ "\n])', b"", file.getvalue())
    return file.getvalue()


def figure_html(figure: Figure, **about: str) -> str:
    # With a palette, the published plots take a third of the space.
    pixels = Image.open(io.BytesIO(saved(figure, "png"))).convert("RGB")
    figure.set_layout_engine(None)  # the vector files reuse this layout, which is slow to solve
    pixels = pixels.quantize(method=Image.Quantize.MAXCOVERAGE)
    pixels.save(file := io.BytesIO(), "png", optimize=True)
    width, png = figure.get_figwidth(), base64.b64encode(file.getvalue()).decode()
    kind, least = ("wide", round(width * LEGIBLE)) if width > NARROW else ("narrow", 0)
    return _FIGURE.render(png=png, kind=kind, least=least, **about)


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
            page = figure_html(figure, name=name, caption=caption, alt=alt, link=self._link(name))
            display({"text/html": page}, raw=True)
        else:
            print(textwrap.fill(f"Figure: {caption}", 100))
            print(f"study.save() writes it to {self._folder / name}.svg and .pdf.\n")
        self.files |= {f"{name}.{form}": saved(figure, form) for form in ("svg", "pdf")}

    def write(self, folder: Path) -> None:
        for name, content in self.files.items():
            if isinstance(content, str):
                (folder / name).write_text(content, encoding="utf-8")
            elif isinstance(content, bytes):
                (folder / name).write_bytes(content)
            else:
                write_table(content, folder / name)
