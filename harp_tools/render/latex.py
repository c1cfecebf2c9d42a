"""Tables as LaTeX that fits an article's page, with users' text kept as text."""

import re
import textwrap
from collections.abc import Sequence

_TEX = {character: "\\" + character for character in "&%$#_{}"}
_TEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_TEX |= {"–": "--", "−": "$-$", "<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "°": r"$^\circ$"}
_SYMBOLS = "±pm ↓downarrow ↑uparrow ×times ≥geq ≤leq λlambda τtau φphi πpi εepsilon σsigma †dagger"
_TEX |= {pair[0]: f"$\\{pair[1:]}$" for pair in _SYMBOLS.split()}
#: Characters across a page in small type, and the lines down it that a long caption leaves.
WIDTH, LINES = 88, 40


def escape(text: str) -> str:
    return re.sub(r"lambda\$\\_(sp|s)\b", r"lambda_{\1}$", text.translate(str.maketrans(_TEX)))


def table(head: Sequence[str], body: Sequence[Sequence[str]], caption: str, stubs: int = 1) -> str:
    """The first `stubs` columns name the rows. A line break in a cell stays one.

    Columns that do not fit, and rows past a page, go on in further tables.
    """
    columns = list(zip(head, *body, strict=True))
    prose = [i < stubs or _longest(column[1:]) > 24 for i, column in enumerate(columns)]
    widths = [
        max(min(_longest(c[1:]), 18 if i < stubs else 26), *map(len, c[0].split() or [""]), 6)
        for i, c in enumerate(columns)
    ]
    parts: list[list[int]] = [[]]
    for i in range(stubs, len(columns)):
        if parts[-1] and sum(widths[j] + 2 for j in (*range(stubs), *parts[-1], i)) > WIDTH:
            parts.append([])
        parts[-1].append(i)
    floats = []
    for shown in ([*range(stubs), *part] for part in parts):
        top, *rows = ([_wrapped(line[i], widths[i]) for i in shown] for line in (head, *body))
        sides = ["l" if prose[i] else "r" for i in shown]
        floats += [_tabular(top, page, sides) for page in _pages(rows)]
    # LaTeX numbers its tables itself.
    first = escape(re.sub(r"^Table (\d+)\b", r"The paper's Table \1", caption))
    captions = [first, *["Continued."] * (len(floats) - 1)]
    blocks = (
        f"\\begin{{table}}[!htbp]\n\\centering\n\\caption{{{text}}}\n{tabular}\\end{{table}}\n"
        for text, tabular in zip(captions, floats, strict=True)
    )
    return "% Needs the booktabs and graphicx packages.\n" + "".join(blocks)


def _longest(cells: Sequence[str]) -> int:
    return max((len(line) for cell in cells for line in cell.split("\n")), default=0)


def _wrapped(cell: str, width: int) -> list[str]:
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    parts = map(wrapper.wrap, cell.split("\n"))
    return [line for part in parts for line in part] or [""]


def _pages(rows: list[list[list[str]]]) -> list[list[list[list[str]]]]:
    pages: list[list[list[list[str]]]] = [[]]
    for row in rows:
        if pages[-1] and sum(max(map(len, one)) for one in (*pages[-1], row)) > LINES:
            pages.append([])
        pages[-1].append(row)
    return pages


def _tabular(head: list[list[str]], rows: list[list[list[str]]], sides: list[str]) -> str:
    def line(cells: list[list[str]], anchor: str) -> str:
        texts = [r"\\".join(map(escape, cell)) for cell in cells]
        boxes = (
            rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}"
            if len(cell) > 1
            else text
            for cell, text, side in zip(cells, texts, sides, strict=True)
        )
        return " & ".join(boxes) + r" \\"

    lines = [
        r"\scriptsize\setlength{\tabcolsep}{3pt}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{''.join(sides)}}}",
        *(r"\toprule", line(head, "b"), r"\midrule"),
        *(line(row, "t") for row in rows),
        *(r"\bottomrule", r"\end{tabular}}", ""),
    ]
    return "\n".join(lines)
