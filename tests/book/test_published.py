"""The committed chapters are nbval's reference, so they must be current, complete and clean."""

import ast
import re
import symtable
from functools import cache

import papermill
import pytest

from book import sources
from harp_tools.book.execute import normalise, read_notebook, write_notebook
from harp_tools.book.parameters import completed
from harp_tools.book.site import chapter_names
from harp_tools.io.files import bundled
from harp_tools.runs.presets import PARAMETERS

BOOK = bundled("book")
PUBLISHED = sorted((BOOK / "chapters").glob("*.ipynb"))
SOURCES = {path.stem: path for path in sorted(bundled("notebooks").glob("*.py"))}
IMAGE = re.compile(r'base64,[A-Za-z0-9+/=]+|"image/\w+": "[^"]*"')
MACHINE_PATH = re.compile(
    r"(?<![\w./])/(?:home|Users|root|tmp|work|var|opt|mnt|private)/|\b[A-Z]:\\\\Users|site-packages"
)
each_chapter = pytest.mark.parametrize("path", PUBLISHED, ids=lambda path: path.stem)
each_source = pytest.mark.parametrize("name", SOURCES)
read = cache(read_notebook)


def code_cells(path):
    return [cell for cell in read(path).cells if cell.cell_type == "code"]


def inputs(notebook):
    return [(cell.cell_type, cell.source, cell.metadata.get("tags", [])) for cell in notebook.cells]


def test_every_listed_chapter_is_published_and_no_other():
    listed = set(chapter_names(bundled()))
    assert set(SOURCES) == listed
    assert {path.stem for path in PUBLISHED} == listed, "run `make update`"
    assert {path.parent.name for path in BOOK.glob("results/*/manifest.csv")} == listed


@each_chapter
def test_it_matches_its_source(path):
    source = completed(read_notebook(SOURCES[path.stem]))
    assert inputs(read(path)) == inputs(source), f"run `harp reproduce {path.stem} --update`"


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


def parameters_cell(notebook):
    (cell,) = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", [])]
    return cell.source


@each_source
def test_papermill_sees_every_parameter_with_its_type_and_help(name, tmp_path):
    # papermill drops a line that it cannot parse, such as `X | None` or one with a second `=`.
    notebook = normalise(completed(read_notebook(SOURCES[name])))
    write_notebook(notebook, tmp_path / "chapter.ipynb")
    lines = ast.parse(parameters_cell(notebook)).body
    assert all(isinstance(line, ast.AnnAssign) for line in lines), "annotate every parameter"
    types = {line.target.id: ast.unparse(line.annotation) for line in lines}
    seen = papermill.inspect_notebook(tmp_path / "chapter.ipynb")
    assert {name: found["inferred_type_name"] for name, found in seen.items()} == types
    assert [name for name, found in seen.items() if not found["help"]] == []
    assert len(types) == len(lines) and types.keys() >= {"preset", "overwrite", *PARAMETERS}


@pytest.mark.parametrize("equation", range(1, 15))
def test_an_equation_is_shown_with_its_source(equation):
    # The equations come first on the map, before the tables of the same numbers.
    row = next(row for row in sources.map_rows() if equation in sources.numbers(row[0]))
    assert sources.unshown(row, {name: read(SOURCES[name]) for name in row[1]}) == []


@each_source
def test_no_variable_or_import_takes_a_parameters_name(name):
    """Every chapter takes every parameter, so papermill would overwrite such a name."""
    source = SOURCES[name]
    cells = code_cells(source)
    code = "\n".join(c.source for c in cells if "parameters" not in c.metadata.get("tags", []))
    symbols = symtable.symtable(code, source.name, "exec").get_symbols()
    bound = {s.get_name() for s in symbols if s.is_assigned() or s.is_imported()}
    assert "study" in bound and not bound & {"preset", *PARAMETERS}
