"""Run chapters with papermill, several at a time, each in its own process."""

import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import jupytext
import nbformat
import yaml
from ipykernel.kernelspec import write_kernel_spec
from nbformat import NotebookNode

from harp_core import HarpError
from harp_tools.book.parameters import completed
from harp_tools.cluster import cores
from harp_tools.io.files import cache_folder
from harp_tools.io.progress import EVERY, Progress

_KERNEL = "harp-reproduce"
_MOST_JOBS = 4  # each chapter holds its own copy of torch and of the data
_STATE = re.compile(r"(?m)(\w+: [\d,]+ of [\d,]+, [\d:]+ left)$|\| (\d+/\d+) \[")
_THREADS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def read_notebook(path: Path) -> NotebookNode:
    """Read a `.ipynb` file, or turn a jupytext source into a notebook."""
    return jupytext.read(path) if path.suffix == ".py" else nbformat.read(path, as_version=4)


def write_notebook(notebook: NotebookNode, path: Path) -> None:
    """Write a `.ipynb` file, with the same bytes on every platform."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(nbformat.writes(notebook) + "\n", encoding="utf-8", newline="\n")


def normalise(notebook: NotebookNode) -> NotebookNode:
    """Strip, in place, what differs between two runs with the same outputs."""
    notebook.metadata = nbformat.from_dict(
        {
            "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
            "language_info": {"name": "python", "pygments_lexer": "ipython3"},
        }
    )
    seen: Counter[str] = Counter()
    for cell in notebook.cells:
        # Ids follow the text, so that adding a cell does not renumber the others.
        digest = hashlib.sha256(cell.source.encode()).hexdigest()[:8]
        seen[digest] += 1
        cell.id = f"{digest}-{seen[digest]}"
        for key in ("papermill", "execution", "lines_to_next_cell"):
            cell.metadata.pop(key, None)
        if not cell.metadata.get("tags"):
            cell.metadata.pop("tags", None)
    return notebook


@contextmanager
def _exiting_on_sigterm() -> Iterator[None]:
    """Make `kill` raise SystemExit. By default it skips `finally`, so chapters would run on."""
    with ExitStack() as stack:
        with suppress(ValueError):  # only the main thread can set a handler
            earlier = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
            stack.callback(signal.signal, signal.SIGTERM, earlier or signal.SIG_DFL)
        yield


@_exiting_on_sigterm()
def execute(
    sources: Mapping[str, Path],
    parameters: Mapping[str, Mapping[str, object]],
    *,
    out: Path,
    work: Path,
    jobs: int | None,
    variables: Mapping[str, str],
    progress: Progress,
) -> None:
    """Write `out/chapters/NAME.ipynb` and `out/results/NAME/` for each source, in their order.

    Each chapter gets its entry of `parameters`. `work` takes the scratch files, and the kernels
    get `variables`. The first failure stops the other chapters.
    """
    jobs = min(jobs or min(cores(), _MOST_JOBS), len(sources))
    environment = {**_environment(work, out / "results", max(1, cores() // jobs)), **variables}
    waiting = list(sources)
    running: dict[str, subprocess.Popen[bytes]] = {}
    began: dict[str, float] = {}
    reported = time.monotonic()
    try:
        while waiting or running:
            while waiting and len(running) < jobs:
                name = waiting.pop(0)
                progress(f"Running {name}")
                began[name] = time.monotonic()
                running[name] = _papermill(name, sources[name], parameters[name], work, environment)
            time.sleep(0.1)
            for name in [name for name, process in running.items() if process.poll() is not None]:
                if running.pop(name).returncode:
                    raise _failure(name, work)
                executed = normalise(read_notebook(work / f"{name}.ipynb"))
                write_notebook(executed, out / "chapters" / f"{name}.ipynb")
                progress(f"Finished {name} in {time.monotonic() - began[name]:.0f} s")
            if running and time.monotonic() - reported >= EVERY:
                progress(" | ".join(_state(name, began[name], work) for name in running))
                reported = time.monotonic()
    finally:
        for process in running.values():
            process.kill()  # its kernel notices within a second, and ends too
            process.wait()


def _state(name: str, began: float, work: Path) -> str:
    """The latest in a chapter's log: its own report of the time left, or papermill's count."""
    log = work / f"{name}.log"
    states = _STATE.findall(log.read_text("utf-8", "replace"))
    own, cells = states[-1] if states else ("", "0")
    if own:
        return f"{name}: {own}"
    return f"{name}: cells run: {cells}, after {time.monotonic() - began:.0f} s"


def _environment(work: Path, results: Path, threads: int) -> dict[str, str]:
    # The user's `python3` kernel may belong to another environment, so bring our own.
    write_kernel_spec(work / "kernels" / _KERNEL)
    (work / "ipython").mkdir()
    results.mkdir(parents=True)

    return {
        **dict.fromkeys(_THREADS, os.environ.get(_THREADS[0], str(threads))),
        **os.environ,
        "JUPYTER_PATH": str(work),
        "IPYTHONDIR": str(work / "ipython"),  # personal start-up files would alter the outputs
        "HARP_RESULTS": str(results),
        "HARP_BOOK": "1",
    }


def _papermill(
    name: str,
    source: Path,
    parameters: Mapping[str, object],
    work: Path,
    environment: Mapping[str, str],
) -> subprocess.Popen[bytes]:
    write_notebook(normalise(completed(read_notebook(source))), work / f"{name}.in.ipynb")
    plain = json.loads(json.dumps(dict(parameters), default=str))  # paths become strings
    (work / f"{name}.yaml").write_text(yaml.safe_dump(plain), encoding="utf-8")
    # Relative names, because papermill takes braces in a path for a template.
    command = [sys.executable, "-m", "papermill", f"{name}.in.ipynb", f"{name}.ipynb"]
    command += ["--kernel", _KERNEL, "--cwd", str(Path.cwd()), "-f", f"{name}.yaml"]
    command += ["--progress-bar", "--no-request-save-on-cell-execute"]
    command += ["--start-timeout", "300"]
    with (work / f"{name}.log").open("wb") as log:
        return subprocess.Popen(command, cwd=work, env=environment, stdout=log, stderr=log)


def _failure(name: str, work: Path) -> HarpError:
    executed = work / f"{name}.ipynb"
    cells = []
    with suppress(OSError, ValueError):  # a kill or a full disk leaves none, or half of one
        cells = read_notebook(executed).cells
    errors = [
        output
        for cell in cells
        if "raises-exception" not in cell.metadata.get("tags", [])
        for output in cell.get("outputs", [])
        if output.output_type == "error"
    ]
    if errors and errors[0].ename == HarpError.__name__:
        return HarpError(f"Chapter {name} failed: {errors[0].evalue}")

    # With no error in a cell, the kernel died or never started, and only the log can say why.
    evidence = executed if errors else work / f"{name}.log"
    kept = cache_folder() / "failed" / evidence.name
    kept.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(evidence, kept)
    if errors:
        cause = f"{errors[0].ename}: {errors[0].evalue}"
        return HarpError(f"Chapter {name} failed: {cause}\nThe failed notebook is kept at {kept}")
    last = evidence.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]
    return HarpError(
        f"Chapter {name} failed: its kernel stopped ({last or 'no message'}). "
        "If memory ran out, run fewer chapters at a time; if the disk is full, free some space."
        f"\nThe log is kept at {kept}"
    )
