"""Whole tables as LaTeX that fits an article's page, with users' text kept as text."""

import re
import textwrap
from collections.abc import Sequence

_TEX = {character: "\\" + character for character in "&%$#_{}"}
_TEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_TEX |= {"–": "--", "−": "$-$", "<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "°": r"$^\circ$"}
_TEX |= {"±": r"$\pm$", "×": r"$\times$", "≥": r"$\geq$", "≤": r"$\leq$", "†": r"$\dagger$"}
_TEX |= {"↓": r"$\downarrow$", "↑": r"$\uparrow$", "λ": r"$\lambda$", "τ": r"$\tau$"}
_TEX |= {"φ": r"$\phi$", "π": r"$\pi$", "ε": r"$\epsilon$", "σ": r"$\sigma$"}
#: Characters across a page in small type, and the lines down it that a long caption leaves.
WIDTH, LINES = 84, 50
#: A column with a longer line is prose, and wraps.
PROSE = 24

_FLOAT = r"""%% Needs the booktabs and graphicx packages.
\begin{table}[!htbp]
\centering
\caption{%(caption)s}
\scriptsize\setlength{\tabcolsep}{3pt}
\resizebox*{!}{\ifdim\totalheight>0.75\textheight 0.75\textheight\else\totalheight\fi}{%%
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%%
\begin{tabular}{%(columns)s}
\toprule
%(head)s\midrule
%(body)s\bottomrule
\end{tabular}}}
\end{table}
"""
_LONG = r"""%% Needs the booktabs and longtable packages.
{\scriptsize\setlength{\tabcolsep}{3pt}
\begin{longtable}{%(columns)s}
\caption{\normalsize %(caption)s}\\
\toprule
%(head)s\midrule\endfirsthead
\toprule
%(head)s\midrule\endhead
\bottomrule\endfoot
%(body)s\end{longtable}}
"""


def escape(text: str) -> str:
    return re.sub(r"lambda\$\\_(sp|s)\b", r"lambda_{\1}$", text.translate(str.maketrans(_TEX)))


def table(head: Sequence[str], body: Sequence[Sequence[str]], caption: str, stubs: int = 1) -> str:
    """The first `stubs` columns name the rows. A line break in a cell stays one.

    A long table runs over several pages if it is narrow enough. Any other shrinks to fit one.
    """
    widths, columns = [], []
    for position, (title, *cells) in enumerate(zip(head, *body, strict=True)):
        longest = max((len(line) for cell in cells for line in cell.split("\n")), default=0)
        widths.append(max([min(longest, PROSE), 6, *map(len, title.split())]))
        columns.append("l" if position < stubs or longest > PROSE else "r")
    lines = sum(max(map(len, map(_wrapped, row, widths))) for row in body)
    is_long = lines > LINES and sum(widths) + 2 * len(widths) <= WIDTH
    return (_LONG if is_long else _FLOAT) % {
        # LaTeX numbers its tables itself.
        "caption": escape(re.sub(r"^(?=Table \d)", "Counterpart of the HARP paper's ", caption)),
        "columns": "".join(columns),
        "head": _row(head, columns, widths, "b"),
        "body": "".join(_row(row, columns, widths, "t") for row in body),
    }


def _wrapped(cell: str, width: int) -> list[str]:
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    return [line for part in cell.split("\n") for line in wrapper.wrap(part)]


def _row(cells: Sequence[str], columns: list[str], widths: list[int], anchor: str) -> str:
    texts = []
    for cell, column, width in zip(cells, columns, widths, strict=True):
        lines = _wrapped(cell, width)
        text = r"\\".join(map(escape, lines))
        if len(lines) > 1:
            text = rf"\begin{{tabular}}[{anchor}]{{@{{}}{column}@{{}}}}{text}\end{{tabular}}"
        texts.append(text)
    return " & ".join(texts) + " \\\\\n"
