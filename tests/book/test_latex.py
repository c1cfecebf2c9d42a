"""Every published table compiles with a real TeX, and fits an article's page."""

import re
import shutil
import subprocess

import pytest

from harp_tools.io.files import bundled
from harp_tools.render import latex

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("pdflatex"), reason="cannot find pdflatex"),
]
START = r"\documentclass{article}\usepackage{booktabs,graphicx,longtable}\begin{document}"


def complaints(folder, tables):
    body = "".join(f"{table}\\clearpage\n" for table in tables)
    (folder / "all.tex").write_text(f"{START}\n{body}\\end{{document}}\n", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "all.tex"]
    log = subprocess.run(command, cwd=folder, capture_output=True, errors="replace").stdout
    return re.findall(r"(?m)^(?:!|Overfull|.*Float too large).*", log)


def test_the_published_tables(tmp_path):
    tables = [path.read_text("utf-8") for path in bundled("book", "results").glob("*/*.tex")]
    assert len(tables) > 60 and not any(r"\caption{Table" in table for table in tables)
    assert {len(re.findall(r"\\begin{(table|longtable)}", table)) for table in tables} == {1}
    assert complaints(tmp_path, tables) == []


def test_a_caption_does_not_pass_our_table_off_as_the_papers():
    table = latex.table(["Method"], [["HARP"]], "Table 2. Transfer.")
    assert r"\caption{Counterpart of the HARP paper's Table 2. Transfer.}" in table


@pytest.mark.parametrize(("columns", "kind"), [(20, "table"), (3, "longtable")])
def test_a_large_table_of_awkward_text_stays_whole(tmp_path, columns, kind):
    head = ["Name", *(f"Column {n} ↓" for n in range(columns))]
    body = [[rf"[{n}] \input{{x}} 5% & a_b", *["−0.123\n0.1 to 0.2"] * columns] for n in range(70)]
    table = latex.table(head, body, "λ_s ≤ 1 #")
    assert re.findall(r"\\begin{(table|longtable)}", table) == [kind]
    assert complaints(tmp_path, [table]) == []


def test_the_check_can_fail(tmp_path):
    wide = r"\begin{tabular}{l}" + "word " * 60 + r"\end{tabular}"
    assert [line[:8] for line in complaints(tmp_path, [wide, "φ"])] == ["Overfull", "! LaTeX "]
