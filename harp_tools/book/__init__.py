"""Run the chapters and build the book: what `harp reproduce` does."""

import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import torch

from harp_core import HarpError
from harp_core._checks import suggestion
from harp_tools.book.execute import execute, read_notebook
from harp_tools.book.parameters import declared, shared
from harp_tools.book.site import build_site, chapter_names
from harp_tools.io.files import bundled, user_path, whole_file
from harp_tools.io.outputs import Output
from harp_tools.io.progress import Progress, announce_device, silent
from harp_tools.io.tables import read_table, write_table
from harp_tools.runs import workers
from harp_tools.runs.presets import PARAMETERS, Preset, origin, resolve

__all__ = ["reproduce"]

_DEFAULT_PRESET = "open"
#: The longest chapters start first, so that none is left running alone at the end.
FIRST = (
    "number",
    "siglip",
    "tradeoff",
    "anchored",
    "controls",
    "positive",
    "classifier",
    "collapse",
)
#: These read what the others compute, and would only wait on their locks.
LAST = ("claims",)


def reproduce(
    chapters: Sequence[str] = (),
    *,
    preset: str = _DEFAULT_PRESET,
    parameters: Mapping[str, object] | None = None,
    out: Path = Path("_build"),
    update: bool = False,
    published: bool = False,
    overwrite: bool = False,
    jobs: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Callable[[str], None] | None = None,
) -> Path:
    """Run `chapters` (all, if none is named), build the book, and return its `index.html`.

    `out` gets `html/`, and for the chapters that ran, `manifest.csv`, `results/` and
    `chapters/`. The other pages are the published ones, and say so. `out` is replaced only
    once everything has succeeded, and keeps the chapters that ran earlier with these settings.
    Results of other settings are refused, unless `overwrite` is set.
    `update` also refreshes the published chapters in a checkout.
    Up to `jobs` chapters run at a time. Dictionaries train on `device`, and on the workers of a
    Dask `scheduler` if its address is given. `parameters` are the preset's, which every chapter
    gets, or a chapter's own, which only the chapters that declare them get. `published` runs no
    chapter, and builds the book as it was published.
    """
    root = bundled()
    report = progress or silent
    if published:
        if chapters or parameters or update or preset != _DEFAULT_PRESET:
            raise HarpError(
                "--published runs nothing, so it takes no chapter, preset, parameter or --update. "
                "Leave out either it or those."
            )
        output = Output(out, "book", overwrite=overwrite)
        with output.folder() as draft, TemporaryDirectory(dir=draft) as scratch:
            report("Building the published book")
            build_site(root, draft, Path(scratch) / "site")
        return user_path(out) / "html" / "index.html"
    sources = _sources(root, chapters)
    own = {name: value for name, value in (parameters or {}).items() if name not in shared()}
    common = {name: value for name, value in (parameters or {}).items() if name not in own}
    settings, resolved = _settings(preset, common)
    injected = {name: settings | mine for name, mine in _own_values(root, sources, own).items()}
    if jobs is not None and jobs < 1:
        raise HarpError(f"jobs is {jobs}. Give 1 or more, or leave it out.")
    if update:
        _check_update(root, settings | own)

    output = Output(out, "book", origin=origin(resolved, own), overwrite=overwrite)
    with output.folder() as draft, TemporaryDirectory(dir=draft) as scratch:
        work = Path(scratch)
        # Settled here, so that all chapters agree on the runs' keys.
        if scheduler is None:
            device = _local_device(device, report)
        else:
            with workers.connect(scheduler, resolved, report) as cluster:
                device = cluster.device(device)
            report(f"Device of the workers: {device}.")
        variables = {"HARP_DEVICE": device, "HARP_SCHEDULER": scheduler or ""}
        order = [*FIRST, *(name for name in sources if name not in (*FIRST, *LAST)), *LAST]
        execute(
            {name: sources[name] for name in order if name in sources},
            injected,
            out=draft,
            work=work,
            jobs=jobs,
            variables=variables | {"HARP_UPDATE": "1" if update else ""},
            progress=report,
        )
        kept = [] if output.loss() else _keep_earlier(user_path(out), draft, chapter_names(root))
        _join_manifests([name for name in chapter_names(root) if name in (*sources, *kept)], draft)
        report("Building the book")
        build_site(root, draft, work / "site")
        if update:
            for name in sources:
                _publish(name, draft, root / "book")
    return user_path(out) / "html" / "index.html"


def _local_device(name: str, progress: Progress) -> str:
    """The chapters' device. A subprocess tries the GPU, as this process would keep hold of it."""
    if name in ("auto", "cuda") and torch.cuda.is_available():
        trial = "import torch; torch.ones(1, device='cuda').sum().item()"
        if subprocess.run([sys.executable, "-c", trial], capture_output=True).returncode == 0:
            progress("Device: cuda.")
            return "cuda"
    return announce_device(name, progress)


def _sources(root: Path, chapters: Sequence[str]) -> dict[str, Path]:
    """The source of each chapter to run, in the book's order."""
    known = chapter_names(root)
    for name in chapters:
        if name not in known:
            raise HarpError(f"There is no chapter {name!r}. {suggestion(name, known)}")
    sources = {
        name: root / "notebooks" / f"{name}.py" for name in known if name in (chapters or known)
    }
    for name, source in sources.items():
        if not source.is_file():
            raise HarpError(f"_toc.yml lists {name}, but {source} is missing. Restore the file.")
    return sources


def _settings(preset: str, parameters: Mapping[str, object]) -> tuple[dict[str, object], Preset]:
    """What papermill injects, checked here because papermill only warns of a misspelt name."""
    overrides = dict(parameters)
    chosen = str(overrides.pop("preset", preset))  # papermill's users write `-p preset NAME`
    if preset not in (_DEFAULT_PRESET, chosen):
        raise HarpError(f"The preset is given as both {preset!r} and {chosen!r}. Give only one.")
    injected = overrides if chosen == _DEFAULT_PRESET else {"preset": chosen, **overrides}
    return injected, resolve(chosen, overrides)


def _own_values(
    root: Path, running: Iterable[str], given: Mapping[str, object]
) -> dict[str, dict[str, object]]:
    """For each running chapter, those of the `given` values that it declares, converted."""
    paths = root.glob("notebooks/*.py") if given else ()
    takes = {path.stem: declared(read_notebook(path)) for path in sorted(paths)}
    values: dict[str, dict[str, object]] = {chapter: {} for chapter in running}
    for name, value in given.items():
        owners = [chapter for chapter in takes if name in takes[chapter]]
        if not owners:
            known = list(dict.fromkeys([*PARAMETERS, *(n for c in values for n in takes[c])]))
            raise HarpError(f"There is no parameter {name!r}. {suggestion(name, known)}")
        if values.keys().isdisjoint(owners):
            raise HarpError(
                f"No chapter being run has the parameter {name!r}. It belongs to "
                f"{', '.join(owners)}: run that too, or leave the parameter out."
            )
        for chapter in values.keys() & owners:
            values[chapter][name] = takes[chapter][name].convert(value)
    return values


def _check_update(root: Path, settings: Mapping[str, object]) -> None:
    if settings:
        raise HarpError(
            "--update publishes the default results only. "
            f"Leave out either --update or these settings: {', '.join(settings)}."
        )
    if not (root / "pyproject.toml").is_file():
        raise HarpError(
            "--update rewrites the published chapters, so it needs a checkout installed with "
            "`pip install -e .`. Leave it out to build the book."
        )


def _keep_earlier(out: Path, draft: Path, chapters: Iterable[str]) -> list[str]:
    """Copy the chapters that ran into `out` before and did not run now, and give their names."""
    kept = []
    for name in chapters:
        notebook = Path("chapters", f"{name}.ipynb")
        earlier = (out / notebook).exists() and (out / "results" / name / "manifest.csv").exists()
        if earlier and not (draft / notebook).exists():
            shutil.copyfile(out / notebook, draft / notebook)
            shutil.copytree(out / "results" / name, draft / "results" / name)
            kept.append(name)
    return kept


def _join_manifests(names: Sequence[str], out: Path) -> None:
    parts = []
    for name in names:
        part = out / "results" / name / "manifest.csv"
        if not part.is_file():
            raise HarpError(
                f"Chapter {name} ran but wrote no manifest.csv. Its last cell should save it."
            )
        parts.append(read_table(part))  # as text, so that no digit changes
    write_table(pd.concat(parts), out / "manifest.csv")


def _publish(name: str, out: Path, book: Path) -> None:
    with whole_file(book / "chapters" / f"{name}.ipynb") as draft:
        shutil.copyfile(out / "chapters" / f"{name}.ipynb", draft)
    results = book / "results" / name
    shutil.rmtree(results, ignore_errors=True)  # a table that was dropped must not linger
    shutil.copytree(out / "results" / name, results, ignore=shutil.ignore_patterns(".*"))
