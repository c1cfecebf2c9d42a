"""A parameter's help reaches the reader, and a chapter's own parameter reaches that chapter."""

import pytest
from book.tiny_book import reproduce, write_book

from harp_core import HarpError
from harp_tools import book
from harp_tools.book import parameters
from harp_tools.book.execute import read_notebook
from harp_tools.io.files import bundled
from harp_tools.runs.presets import Preset


@pytest.fixture
def root(tmp_path):
    return write_book(tmp_path / "source")


def declare(root, chapter, line):
    source = root / "notebooks" / f"{chapter}.py"
    source.write_text(source.read_text().replace("curvature: float", f"{line}\ncurvature: float"))
    return read_notebook(source)


def injected(root, monkeypatch, chapters, given):
    seen = {}
    monkeypatch.setattr(book, "execute", lambda sources, values, **options: seen.update(values))
    with pytest.raises(HarpError, match="wrote no manifest"):
        reproduce(chapters, parameters=given, out=root.parent / "out", root=root)
    return seen


def test_the_table_has_the_presets_defaults_and_the_chapters_own(root):
    notebook = declare(root, "one", 'k: int = None\nmark: str = "é"  # P(a | b).')
    parameters.add_section(parameters.completed(notebook), "one")
    lines = notebook.cells[-1].source.splitlines()
    assert not any("`atoms`" in line for line in lines)
    assert "| `k` | `32` | Atoms kept for each row. |" in lines
    assert "| `levels` | `4` | How many levels. |" in lines
    assert r"| `mark` | `é` | P(a \| b). |" in lines


def test_only_the_chapters_that_declare_a_parameter_get_it(root, monkeypatch):
    declare(root, "two", "sizes: list[int] = [1]\nwide: Optional[bool] = None")
    given = {"levels": "3", "k": "2", "sizes": "8, 16", "wide": "no"}
    assert injected(root, monkeypatch, [], given) == {
        "one": {"k": "2", "levels": 3},
        "two": {"k": "2", "sizes": [8, 16], "wide": False},
    }


def test_each_chapter_converts_by_its_own_type(root, monkeypatch):
    declare(root, "two", 'levels: str = "all"')
    both = injected(root, monkeypatch, [], {"levels": "3"})
    assert both == {"one": {"levels": 3}, "two": {"levels": "3"}}
    assert injected(root, monkeypatch, ["two"], {"levels": "few"}) == {"two": {"levels": "few"}}


@pytest.mark.parametrize("chapter", ["siglip", "claims"])
@pytest.mark.parametrize(("atoms", "used"), [(None, 2048), (Preset.atoms, Preset.atoms)])
def test_the_size_on_siglip_is_recorded_even_if_it_is_the_presets(chapter, atoms, used):
    source = bundled("notebooks", f"{chapter}.py").read_text(encoding="utf-8")
    opening = source[: source.index("globals())") + len("globals())")]
    given = opening.replace("atoms: Optional[int] = None", f"atoms: Optional[int] = {atoms}")
    variables = {}
    exec(given, variables)
    assert variables["study"].parameters["wide_atoms"] == used


def test_a_type_that_only_the_kernel_knows_is_explained(root):
    declare(root, "two", "shape: Shape = None")
    with pytest.raises(HarpError, match=r"type of shape must be built in.*'Shape'"):
        reproduce(parameters={"shape": "1"}, out=root.parent / "out", root=root)
