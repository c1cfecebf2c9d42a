"""A matplotlib figure as HTML, and as the vector files that a reader downloads."""

import base64
import io
import re

from jinja2 import Environment
from matplotlib import rc_context
from matplotlib.figure import Figure
from PIL import Image

#: A figure keeps this many pixels to the inch, so that its labels stay legible. A phone scrolls it.
LEGIBLE = 78
#: The widest figure, in inches, that a phone shows whole.
NARROW = 4.4
_PAGE = Environment(autoescape=True).from_string("""\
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


def html(figure: Figure, **about: str) -> str:
    # With a palette, the published plots take a third of the space.
    pixels = Image.open(io.BytesIO(saved(figure, "png"))).convert("RGB")
    figure.set_layout_engine(None)  # the vector files reuse this layout, which is slow to solve
    pixels.quantize(method=Image.Quantize.MAXCOVERAGE).save(
        file := io.BytesIO(), "png", optimize=True
    )
    width, png = figure.get_figwidth(), base64.b64encode(file.getvalue()).decode()
    kind, least = ("wide", round(width * LEGIBLE)) if width > NARROW else ("narrow", 0)
    return _PAGE.render(png=png, kind=kind, least=least, **about)
