"""The runner, on a tiny book: what it writes, what it refuses and what a failure leaves."""

import inspect
import json
import re
import shutil
import subprocess
import textwrap
import time
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import psutil
import pytest
import torch
from book.tiny_book import append_cell, contents, reproduce, write_book
from bs4 import BeautifulSoup

from harp_core import HarpError
from harp_core.model import Model
from harp_tools import book
from harp_tools.book import site
from harp_tools.book.execute import _state, normalise, read_notebook

BANNER = "not run in this build"


@pytest.fixture
def unpublished(tmp_path):
    return write_book(tmp_path / "source")


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """A folder with `source`, whose chapters are both published, and its book in `out`."""
    folder = tmp_path_factory.mktemp("published")
    reproduce(out=folder / "out", update=True, root=write_book(folder / "source"))
    return folder


@pytest.fixture
def copy(published, tmp_path):
    shutil.copytree(published, tmp_path, dirs_exist_ok=True)
    return tmp_path / "source", tmp_path / "out"


@pytest.fixture
def staged(monkeypatch):
    """Stands in for Sphinx, and holds the text of each page that it would be given."""
    pages = {}

    def build(root, out, stage):
        site._stage(root, out, stage)
        for path in [*stage.glob("book/**/*.md"), *stage.glob("book/**/*.ipynb")]:
            pages[path.relative_to(stage).as_posix()] = path.read_text("utf-8")

    monkeypatch.setattr(book, "build_site", build)
    return pages


def page(out, name):
    return (out / "html" / "book" / f"{name}.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"chapters": ["twoo"]}, "no chapter 'twoo'. Did you mean two"),
        ({"parameters": {"curvatur": "2"}}, "Did you mean curvature"),
        ({"parameters": {"curvature": "flat"}}, "curvature cannot be 'flat'"),
        ({"preset": "nowhere"}, "no preset 'nowhere'"),
        ({"parameters": {"preset": "nowhere"}}, "no preset 'nowhere'"),
        ({"preset": "a.yml", "parameters": {"preset": "b.yml"}}, "Give only one"),
        ({"update": True, "parameters": {"curvature": "2"}}, "default results only"),
        ({"parameters": {"levels": "2.5"}}, "levels cannot be '2.5'"),
        ({"parameters": {"level": "2"}}, "no parameter 'level'. Did you mean levels"),
        ({"chapters": ["two"], "parameters": {"level": "2"}}, "no parameter 'level'. Use "),
        ({"chapters": ["two"], "parameters": {"levels": "2"}}, "It belongs to one"),
        ({"parameters": {"method": "plain"}}, "no parameter 'method'"),
        ({"update": True, "parameters": {"levels": "2"}}, "these settings: levels"),
        ({"jobs": 0}, "1 or more"),
        ({"published": True, "chapters": ["one"]}, "--published runs nothing"),
        ({"published": True, "parameters": {"k": 2}}, "--published runs nothing"),
        ({"published": True, "update": True}, "--published runs nothing"),
        ({"published": True, "preset": "paper"}, "--published runs nothing"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(unpublished, tmp_path, arguments, message):
    steps = []
    with pytest.raises(HarpError, match=message):
        reproduce(**arguments, out=tmp_path / "out", progress=steps.append, root=unpublished)
    assert steps == []
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_the_published_book_runs_no_chapter_and_has_no_banner(copy, staged):
    source, out = copy
    append_cell(source, "one", "raise ValueError")
    before = contents(out)
    with pytest.raises(HarpError, match="holds results"):
        reproduce(root=source, out=out, published=True)
    assert contents(out) == before
    reproduce(root=source, out=out, published=True, overwrite=True)
    assert "The **curvature**" in staged["book/chapters/one.ipynb"]
    assert BANNER not in "".join(staged.values())


@pytest.mark.slow
def test_a_rerun_gives_the_same_bytes_keeps_other_chapters_and_refuses_other_settings(copy, staged):
    root, out = copy
    before = contents(root)
    (root / "book" / "results" / "one" / "dropped.csv").write_text("stale")
    reproduce(["one"], out=out, update=True, root=root)
    assert contents(root) == before
    assert json.loads(before[Path("book/results/one/settings.json")])["update"] == "1"
    assert b"papermill" not in before[Path("book/chapters/one.ipynb")]
    assert (out / "manifest.csv").read_text() == "table,value\none,1.0\ntwo,1.0\n"
    for parameters in ({"curvature": "2.0"}, {"levels": "3"}):
        with pytest.raises(HarpError, match="other inputs"):
            reproduce(["one"], parameters=parameters, out=out, root=root)


def test_someone_elses_folder_is_refused(unpublished, tmp_path):
    out, steps = tmp_path / "thesis", []
    out.mkdir()
    (out / "draft.tex").write_text("mine")
    with pytest.raises(HarpError, match="not empty"):
        reproduce(out=out, progress=steps.append, root=unpublished)
    assert steps == []
    assert contents(out) == {Path("draft.tex"): b"mine"}


def test_update_needs_a_checkout(unpublished, tmp_path):
    (unpublished / "pyproject.toml").unlink()
    with pytest.raises(HarpError, match="needs a checkout"):
        reproduce(out=tmp_path / "out", update=True, root=unpublished)


@pytest.mark.parametrize(("status", "expected"), [(0, "cuda"), (1, "cpu")])
def test_another_process_tries_the_gpu(monkeypatch, status, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: SimpleNamespace(returncode=status))
    monkeypatch.setattr(torch, "ones", Mock(side_effect=RuntimeError("no kernel image")))
    assert book._local_device("auto", print) == expected
    assert torch.ones.called == (expected == "cpu")


def test_cell_ids_survive_an_added_cell(unpublished):
    source = unpublished / "notebooks" / "one.py"
    before = [cell.id for cell in normalise(read_notebook(source)).cells]
    source.write_text("# %%\n1\n\n# %%\n1\n\n" + source.read_text())
    after = [cell.id for cell in normalise(read_notebook(source)).cells]
    assert after[2:] == before
    assert len(set(after)) == len(after)


@pytest.mark.slow
def test_a_full_run_gives_the_book_and_one_manifest(published):
    out = published / "out"
    names = {entry.name for entry in out.iterdir()}
    assert names == {".harp.json", "chapters", "html", "manifest.csv", "results"}
    assert (out / "manifest.csv").read_text() == "table,value\none,1.0\ntwo,1.0\n"
    assert "Finding of two at 1.0" in page(out, "index")
    assert "Summary of two" in page(out, "chapters/two")
    assert "The data card" in page(out, "index")
    assert BANNER not in page(out, "index") + page(out, "chapters/one")
    assert "<strong>curvature</strong>" in page(out, "chapters/one")
    link = re.search(r'href="([^"]*table.csv)"', page(out, "chapters/one"))[1]
    assert (out / "html" / "book" / "chapters" / link).read_text() == "curvature\n1.0\n"


@pytest.mark.slow
def test_a_chapter_shows_real_source_and_links_to_the_rest(published):
    excerpt = BeautifulSoup(page(published / "out", "chapters/one"), "html.parser")
    excerpt = excerpt.select_one(".harp-excerpt")
    lines, first = inspect.getsourcelines(Model.forward)
    assert excerpt.pre.text == textwrap.dedent("".join(lines))
    assert excerpt.pre.select(".k"), "it is highlighted"
    assert excerpt.a["href"] == f"../../_modules/harp_core/model.html#line-{first}"


@pytest.mark.slow
def test_a_partial_run_keeps_settings_apart_and_sources_untouched(copy, tmp_path, monkeypatch):
    root, earlier = copy
    before = contents(root)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HARP_UPDATE", "1")  # left over in the shell: it must not reach a chapter
    Path("seeds=1 é.yml").write_text("seeds: 1\n")
    out = Path("livre d'été") / "c={2}"
    given = {"curvature": "2.0", "levels": "3"}
    shutil.copytree(earlier, out)  # its results had other settings, so none is kept
    options = {"preset": "seeds=1 é.yml", "parameters": given, "overwrite": True}
    index = reproduce(["one"], **options, out=out, root=root)

    assert index == out / "html" / "index.html"
    assert (out / "manifest.csv").read_text() == "table,value\none,2.0\n"
    assert [entry.name for entry in (out / "results").iterdir()] == ["one"]
    seen = json.loads((out / "results" / "one" / "settings.json").read_text())
    assert seen.pop("levels") == 3
    assert seen == {"update": None, "preset": "seeds=1 é.yml", "preset_text": "seeds: 1\n"}
    assert BANNER not in page(out, "chapters/one")
    assert page(out, "chapters/two").count(BANNER) == page(out, "index").count(BANNER) == 1
    assert (out / "html" / "book" / "results" / "two" / "table.csv").is_file()
    assert contents(root) == before


def test_a_chapter_that_neither_runs_nor_is_published_is_refused(unpublished, tmp_path):
    with pytest.raises(HarpError, match="chapter one has no published copy"):
        reproduce(out=tmp_path / "out", published=True, root=unpublished)


@pytest.mark.slow
def test_a_raising_cell_stops_the_rest_and_leaves_the_last_good_book(copy, tmp_path):
    root, out = copy
    pid = tmp_path / "pid"
    append_cell(root, "one", f"Path({str(pid)!r}).write_text(str(os.getpid()))")
    append_cell(root, "one", "import time\ntime.sleep(300)")
    wait = f"while not os.path.exists({str(pid)!r}):\n    time.sleep(0.1)"
    append_cell(root, "two", f"import time\n{wait}\n1 / 0")
    before, began = (contents(root), contents(out)), time.monotonic()

    with pytest.raises(HarpError, match="Chapter two failed: ZeroDivisionError") as caught:
        reproduce(out=out, update=True, jobs=2, root=root)

    assert time.monotonic() - began < 200
    assert (contents(root), contents(out)) == before
    assert "ZeroDivisionError" in Path(str(caught.value).rpartition("kept at ")[2]).read_text()
    assert list(tmp_path.glob(".harp-*")) == []
    assert ends_soon(int(pid.read_text()))


def ends_soon(pid):
    for _ in range(100):
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.1)
    return False


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "message"),
    [
        (
            "from harp_core import HarpError\nraise HarpError('Mend rows.csv.')",
            r"\AChapter one failed: Mend rows\.csv\.\Z",
        ),
        ("os._exit(1)", "Chapter one failed: its kernel stopped"),
    ],
    ids=["user's mistake", "dead kernel"],
)
def test_a_failure_is_explained(unpublished, tmp_path, code, message):
    append_cell(unpublished, "one", code)
    steps = []
    with pytest.raises(HarpError, match=message):
        reproduce(out=tmp_path / "out", jobs=1, progress=steps.append, root=unpublished)
    assert "Running two" not in steps
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_broken_link_fails_the_build(copy):
    root, out = copy
    (root / "book" / "index.md").write_text("# Tiny\n\n[Gone](nowhere.md) {source}`losses.gone`\n")
    before = contents(out)
    with pytest.raises(HarpError, match=r"did not build:\s+\S*index.md:3: ") as caught:
        reproduce(out=out, root=root, published=True, overwrite=True)
    assert "nowhere" in str(caught.value) and "losses.gone is not defined" in str(caught.value)
    assert contents(out) == before


def test_a_running_chapter_is_known_by_the_latest_in_its_log(tmp_path):
    def state(log):
        (tmp_path / "one.log").write_text(log)
        return _state("one", time.monotonic(), tmp_path)

    bar = "\rExecuting:  30%|███       | 3/10 [00:04<00:09,  1.33s/cell]"
    epochs = "[IPKernelApp] WARNING | Epochs: 1,030 of 2,000, 0:01:20 left\n"
    assert state(bar + epochs) == "one: Epochs: 1,030 of 2,000, 0:01:20 left"
    assert state(epochs + bar).startswith("one: cells run: 3/10, after")
    assert state("").startswith("one: cells run: 0, after")
