"""The checks of test_published.py on what a chapter shows can pass, and can fail."""

import jupytext
import pytest

from book import sources


def notebook(*cells):
    return jupytext.reads("\n\n".join(f"# %% {cell}" for cell in cells), "py:percent")


def hidden(code, tag="remove-cell"):
    return f'tags=["{tag}"]\n{code}'


@pytest.mark.parametrize("tag", ["hide-input", "remove-input", "hide-cell", "remove-cell"])
def test_only_open_code_counts(tag):
    closed = hidden("x = 1", tag)
    skipped = hidden("x = 1", "nbval-ignore-output")
    book = [notebook(closed, closed, "[markdown]\n# Prose."), notebook(closed, skipped)]
    assert sources.open_share(book) == 0.25
    assert [sources.shows_work(chapter) for chapter in book] == [False, True]
    assert not sources.shows_work(notebook("\nimport torch\nfrom os import sep", closed))


@pytest.mark.parametrize(
    ("before", "shown", "fault"),
    [
        ("from harp_core import losses", "for _ in x:\n    losses.sample(x).sum()", None),
        ("import harp_core.losses as l", "l.sample", None),
        ("from harp_tools.study import Study", "study = Study('x', {})\nstudy.preset.k", None),
        ("from harp_tools.io.files import bundled\nstudy.lab", "x = 1", None),
        ("from harp_tools.io import files", "files = [1]\nfiles.pop()", None),
        ("from harp_tools.io.files import bundled as b", "b()", "harp_tools.io.files.bundled"),
        ("from harp_tools.io import files", "files.bundled()", "harp_tools.io.files.bundled"),
        ("import harp_core.losses", "harp_core.losses.torch", "harp_core.losses.torch"),
        ("", "from harp_tools.io.files import bundled", "harp_tools.io.files.bundled"),
        ("", "import harp_core._devices", "harp_core._devices"),
        ("from harp_core.losses import *", "x = 1", "harp_core.losses.*"),
        ("", "study.lab.runs(x)", "study.lab"),
        ("", "f'{study.manifest}'", "study.manifest"),
        ("lab = study.lab", "lab.runs(x)", "study.lab"),
        ("", "run()._codes = 1", "…._codes"),
        ("def _helper(): ...", "_helper()", "_helper"),
    ],
)
def test_a_private_name_in_an_open_cell_is_found(before, shown, fault):
    found = sources.private_uses(notebook(hidden(before), f"\n{shown}"))
    assert found == ({fault} if fault else set())


def test_an_equation_needs_each_of_its_functions_in_a_chapter_that_the_map_names():
    def showing(file, name):
        block = f"```{{literalinclude}} ../../harp_core/{file}.py\n:dedent:\n:pyobject: {name}\n```"
        return notebook("[markdown]\n# " + block.replace("\n", "\n# "))

    functions = "{source}`losses.sample`, {source}`model.Model.forward`"
    (row,) = sources.map_rows(
        f"| 8, 9: both | [a](chapters/a.ipynb), [b](chapters/b.ipynb) | {functions} | `f`: `t` |"
    )
    sample, forward = showing("losses", "sample"), showing("model", "Model.forward")
    other = showing("losses", "sparsity")
    assert sources.unshown(row, {"a": sample, "b": forward}) == []
    assert sources.unshown(row, {"a": other, "b": forward, "c": sample}) == ["losses.sample"]
