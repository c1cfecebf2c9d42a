"""The committed chapters are nbval's reference, so they must be current, complete and clean."""

import ast
import re
import symtable

import papermill
import pytest

from harp_tools.io.files import bundled
from harp_tools.runs.presets import PARAMETERS
from harp_tools.study.book.execute import read_notebook
from harp_tools.study.book.site import chapter_names

BOOK = bundled("book")
PUBLISHED = sorted((BOOK / "chapters").glob("*.ipynb"))
IMAGE = re.compile(r'base64,[A-Za-z0-9+/=]+|"image/\w+": "[^"]*"')
MACHINE_PATH = re.compile(
    r"(?<![\w./])/(?:home|Users|root|tmp|work|var|opt|mnt|private)/|\b[A-Z]:\\\\Users|site-packages"
)
each_chapter = pytest.mark.parametrize("path", PUBLISHED, ids=lambda path: path.stem)


def code_cells(path):
    return [cell for cell in read_notebook(path).cells if cell.cell_type == "code"]


def inputs(path):
    cells = read_notebook(path).cells
    return [(cell.cell_type, cell.source, cell.metadata.get("tags", [])) for cell in cells]


def test_every_listed_chapter_is_published_and_no_other():
    listed = set(chapter_names(bundled()))
    assert {path.stem for path in bundled("notebooks").glob("*.py")} == listed
    assert {path.stem for path in PUBLISHED} == listed, "run `make update`"
    assert {path.parent.name for path in BOOK.glob("results/*/manifest.csv")} == listed


@each_chapter
def test_it_matches_its_source(path):
    source = bundled("notebooks", f"{path.stem}.py")
    assert inputs(path) == inputs(source), f"run `harp reproduce {path.stem} --update`"


@each_chapter
def test_it_ran_from_top_to_bottom(path):
    # nbval passes a cell that was never run, whatever it prints.
    counts = [cell.execution_count for cell in code_cells(path)]
    assert counts == list(range(1, len(counts) + 1))


@each_chapter
def test_it_shows_results_and_no_error_or_warning(path):
    outputs = [output for cell in code_cells(path) for output in cell.outputs]
    assert outputs
    assert [o for o in outputs if o.output_type == "error" or o.get("name") == "stderr"] == []


@each_chapter
def test_it_and_its_results_name_no_machine_path(path):
    results = (BOOK / "results" / path.stem).glob("*")
    for file in [path, *(f for f in results if f.suffix in {".csv", ".json", ".md", ".tex"})]:
        text = IMAGE.sub("", file.read_text(encoding="utf-8"))
        assert MACHINE_PATH.findall(text) == [], file.name
        assert f"{bundled()}/" not in text, file.name


@each_chapter
def test_papermill_sees_every_parameter_with_its_type(path):
    # papermill drops a line that it cannot parse, such as `X | None` or a default holding `=`.
    (cell,) = [cell for cell in code_cells(path) if "parameters" in cell.metadata.get("tags", [])]
    lines = ast.parse(cell.source).body
    assert all(isinstance(line, ast.AnnAssign) for line in lines), "annotate every parameter"
    declared = {line.target.id: ast.unparse(line.annotation) for line in lines}
    seen = papermill.inspect_notebook(path)
    assert {name: found["inferred_type_name"] for name, found in seen.items()} == declared
    assert "preset" in declared


@pytest.mark.parametrize("source", sorted(bundled("notebooks").glob("*.py")), ids=lambda p: p.stem)
def test_no_variable_or_import_takes_a_parameters_name(source):
    """Every chapter takes every parameter, so papermill would overwrite such a name."""
    cells = [c for c in read_notebook(source).cells if c.cell_type == "code"]
    code = "\n".join(c.source for c in cells if "parameters" not in c.metadata.get("tags", []))
    symbols = symtable.symtable(code, source.name, "exec").get_symbols()
    bound = {s.get_name() for s in symbols if s.is_assigned() or s.is_imported()}
    assert "study" in bound and not bound & {"preset", *PARAMETERS}
