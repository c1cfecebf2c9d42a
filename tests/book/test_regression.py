"""Both regression checks hold under other arithmetic, and both can fail."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pandas as pd
import pytest

from harp_tools.io.files import bundled
from harp_tools.study.manifest import departures, read_manifest

pytestmark = pytest.mark.slow

OBJECTIVE = bundled("book", "chapters", "objective.ipynb")
NBVAL = ["--nbval", "--nbval-current-env", "--nbval-sanitize-with"]
NBVAL += [str(Path(__file__).parents[1] / "nbval.cfg"), "-p", "no:cacheprovider", "--color=no"]
#: Equation 8 divided by every row, rather than by those that have a concept.
WRONG_LOSS = """

def sample(points, targets, mask, c):
    open(__file__ + ".called", "w").close()
    return (squared_distance(points, targets, c) * mask).mean()
"""
CELLS = [
    "from harp_tools.study import Study, arm",
    'study = Study("trial", {})',
    '# NBVAL_IGNORE_OUTPUT\narms = [arm("plain", atoms=32, k=4, epochs=2)]\n'
    'study.score("t", arms)\nstudy.table("t", ["cfs", "fvu"], "Trained.")',
    'study.check("t")',
    "study.save()",
]


def python(folder, *words, threads=1, **variables):
    """Runs a module, with `folder` first on its path and on that of its kernel."""
    variables |= {f"{name}_NUM_THREADS": str(threads) for name in ("OMP", "MKL", "OPENBLAS")}
    return subprocess.run(
        [sys.executable, "-m", *words],
        cwd=folder,
        env=os.environ | variables | {"PYTHONPATH": str(folder)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def nbval(notebook, folder, **options):
    return python(folder, "pytest", *NBVAL, str(notebook), **options)


def copy_package(name, folder):
    shutil.copytree(bundled(name), folder / name, ignore=shutil.ignore_patterns("__pycache__"))


def assert_one_output_differs(done):
    assert done.returncode == 1 and " 1 failed" in done.stdout, done.stdout
    assert "Cell outputs differ" in done.stdout, done.stdout


def test_the_objective_keeps_every_digit_under_other_arithmetic(tmp_path):
    done = nbval(OBJECTIVE, tmp_path, threads=2, ATEN_CPU_CAPABILITY="default")
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout


def test_a_wrong_alignment_loss_fails(tmp_path):
    copy_package("harp_core", tmp_path)
    with (tmp_path / "harp_core" / "losses.py").open("a", encoding="utf-8") as source:
        source.write(WRONG_LOSS)
    done = nbval(OBJECTIVE, tmp_path, HARP_RESULTS=str(tmp_path / "results"))
    assert (tmp_path / "harp_core" / "losses.py.called").exists(), "the copy was not imported"
    assert_one_output_differs(done)
    fresh, published = (
        read_manifest(root / "results" / "objective" / "manifest.csv")
        for root in (tmp_path, bundled("book"))
    )
    methods = {line.split(", ")[1] for line in departures(fresh, published)[1]}
    assert methods == {"HARP", "Sample Euclidean"}, "it must fail for this reason alone"


def test_training_each_row_on_its_neighbours_target_fails(tmp_path):
    copy_package("harp_core", tmp_path)
    file = tmp_path / "harp_core" / "training.py"
    right, text = "take(self.targets, positions // self._per_row)", file.read_text("utf-8")
    assert text.count(right) == 1
    wrong = "take(self.targets, (positions + 1) % len(self.rows))"
    file.write_text(text.replace(right, wrong), "utf-8")
    done = nbval(OBJECTIVE, tmp_path, HARP_RESULTS=str(tmp_path / "results"))
    assert done.returncode == 1 and "Cell outputs differ" in done.stdout, done.stdout
    fresh = read_manifest(tmp_path / "results" / "objective" / "manifest.csv")
    pairing = fresh[fresh["table"] == "pairing"].pivot(
        index="method", columns="metric", values="value"
    )
    assert len(pairing) == 3 and (pairing["paired"] < pairing["rows"]).all()


def test_retraining_passes_until_a_published_number_is_wrong(tmp_path):
    # A copy of the package finds its data and published results beside itself.
    copy_package("harp_tools", tmp_path)
    (tmp_path / "data").symlink_to(bundled("data"), target_is_directory=True)
    notebook, results = tmp_path / "trial.ipynb", tmp_path / "book" / "results"
    cells = [nbformat.v4.new_code_cell(source) for source in CELLS]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), notebook)
    words = ["papermill", notebook.name, notebook.name, "-k", "python3", "-l", "python"]
    done = python(tmp_path, *words, HARP_UPDATE="1", HARP_RESULTS=str(results))
    assert done.returncode == 0, done.stdout

    cache = tmp_path / "empty"
    done = nbval(
        notebook, tmp_path, HARP_CACHE=str(cache), threads=2, ATEN_CPU_CAPABILITY="default"
    )
    assert done.returncode == 0, done.stdout
    assert len(list((cache / "runs").glob("*.npz"))) == 3, "it did not retrain"

    path = results / "trial" / "manifest.csv"
    published = pd.read_csv(path)
    published.loc[(published["metric"] == "fvu") & (published["seed"] == "all"), "value"] *= 1.25
    published.to_csv(path, index=False)
    done = nbval(notebook, tmp_path)
    assert_one_output_differs(done)
    assert "depart" in done.stdout
