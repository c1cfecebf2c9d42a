"""Assemble fresh and published chapters with the prose pages, and build the HTML."""

import re
import shutil
import subprocess
import sys
from collections.abc import Collection
from importlib import resources
from pathlib import Path
from typing import Any

import nbformat
import yaml
from sphinx_external_toc.parsing import parse_toc_yaml

from harp_core import HarpError
from harp_tools.book import parameters
from harp_tools.book.execute import read_notebook, write_notebook
from harp_tools.runs.presets import PARAMETERS

_CHAPTERS = "book/chapters/"
_BANNER = """\
```{admonition} Published copy: not run in this build
:class: note harp-published
These are the published results, at the default settings. They do not reflect this build's
preset or parameters, and are not in its manifest. `harp reproduce NAME` runs the chapter.
```
"""
_NOT_RERUN = '<small class="harp-check">A published result: not run in this build.</small>\n'
_MODULE = "# NAME\n\n```{eval-rst}\n.. automodule:: NAME\n```\n"


def chapter_names(root: Path) -> list[str]:
    """The chapters that the table of contents lists, in its order."""
    pages = parse_toc_yaml(root / "_toc.yml")
    return [Path(page).stem for page in pages if page.startswith(_CHAPTERS)]


def build_site(root: Path, out: Path, stage: Path) -> None:
    """Write `out/html` from the book in `root`, preferring the chapters executed in `out`.

    `stage` is a new folder for the assembled sources.
    """
    _stage(root, out, stage)
    # A process of its own: Sphinx keeps global state, and autodoc imports torch.
    # -P: the staged copy of our packages is there to be quoted, and not imported.
    jupyter_book = "from jupyter_book.cli.main import main; main()"
    command = [sys.executable, "-P", "-X", "utf8", "-c", jupyter_book]
    command += ["build", ".", "-W", "-n", "--keep-going", "-q"]
    built = subprocess.run(
        command, cwd=stage, capture_output=True, encoding="utf-8", errors="replace"
    )
    if built.returncode:
        raise HarpError(f"The book did not build:\n{_complaints(built.stderr, stage)}")
    html = out / "html"
    shutil.move(stage / "_build" / "html", html)
    # Sphinx does not follow the download links inside HTML outputs.
    _copy(stage / "book" / "results", html / "book" / "results")


def _stage(root: Path, out: Path, stage: Path) -> None:
    book = stage / "book"
    _copy(root / "book", book, leave=("chapters", "results"))
    for package in ("harp_core", "harp_tools"):  # as in a checkout, for `literalinclude`
        _copy(Path(str(resources.files(package))), stage / package, ("_bundle", "__pycache__"))
    (book / "results").mkdir()
    table = parameters.table(parameters.shared()[name] for name in PARAMETERS)
    (book / "results" / "parameters.md").write_text(table, encoding="utf-8")
    shutil.copyfile(root / "_config.yml", stage / "_config.yml")
    if (root / "data" / "README.md").is_file():
        (stage / "data").mkdir()
        shutil.copyfile(root / "data" / "README.md", stage / "data" / "README.md")

    toc = yaml.safe_load((root / "_toc.yml").read_text(encoding="utf-8"))
    _stage_api(book, toc)
    ran_any = (out / "chapters").is_dir()  # only then can a published page be taken for a fresh one
    for name in chapter_names(root):
        page, results = Path("chapters", f"{name}.ipynb"), Path("results", name)
        source = out if (out / page).is_file() else root / "book"
        if not (source / page).is_file():
            raise HarpError(f"The chapter {name} has no published copy. Name it too, so it runs.")
        _copy(source / results, book / results)
        notebook = read_notebook(source / page)
        parameters.add_section(notebook, name)
        if ran_any and source != out:
            _mark_published(name, notebook, book / results)
        write_notebook(notebook, book / page)
        (book / results / "summary.md").touch()  # a page may include it, though no run wrote it
    (stage / "_toc.yml").write_text(yaml.safe_dump(toc), encoding="utf-8")


def api_modules(page: Path) -> list[str]:
    """The modules that the API's page lists."""
    return re.findall(r"(?m)^   (harp_[\w.]+)$", page.read_text(encoding="utf-8"))


def _stage_api(book: Path, toc: dict[str, Any]) -> None:
    """A page for each module, below the API's entry in the contents."""
    for entry in (c for part in toc["parts"] for c in part["chapters"] if c["file"] == "book/api"):
        (book / "api").mkdir()
        modules = api_modules(book / "api.md")
        for module in modules:
            text = _MODULE.replace("NAME", module)
            (book / "api" / f"{module}.md").write_text(text, encoding="utf-8")
        entry["sections"] = [{"file": f"book/api/{module}.md"} for module in modules]


def _mark_published(name: str, notebook: nbformat.NotebookNode, results: Path) -> None:
    banner = _BANNER.replace("NAME", name)
    for cell in notebook.cells:
        if cell.cell_type == "markdown" and (title := re.search(r"(?m)^# .*$", cell.source)):
            cell.source = f"{cell.source[: title.end()]}\n\n{banner}{cell.source[title.end() :]}"
            break
    else:
        notebook.cells.insert(0, nbformat.v4.new_markdown_cell(banner))
    for finding in results.glob("finding*.md"):  # the front page shows it apart from its chapter
        finding.write_text(f"{finding.read_text('utf-8')}\n\n{_NOT_RERUN}", encoding="utf-8")


def _copy(source: Path, target: Path, leave: Collection[str] = ()) -> None:
    """Copy contents but not permissions: an installation may be read-only."""
    target.mkdir(parents=True, exist_ok=True)
    for entry in source.iterdir() if source.is_dir() else ():
        if entry.name in leave or entry.name.startswith("."):
            continue
        if entry.is_dir():
            _copy(entry, target / entry.name, leave)
        else:
            shutil.copyfile(entry, target / entry.name)


def _complaints(log: str, stage: Path) -> str:
    """Sphinx's warnings, with paths as in the sources, less Jupyter Book's own traceback."""
    log = re.sub(r"\x1b\[[0-9;]*m", "", log).replace(str(stage), ".")
    return (log.partition("Traceback (most recent call last)")[0].strip() or log).strip()
