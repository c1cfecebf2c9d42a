"""The package as users get it: installed outside the checkout."""

import os
import site
import subprocess
import sys
import venv
from pathlib import Path

import pandas as pd
import pytest

from harp_tools.io.files import bundled
from harp_tools.study.site import chapter_names

pytestmark = pytest.mark.slow
ROOT = bundled()


def run(*command, cwd=None):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def install(source, folder):
    """A new environment that borrows our dependencies, but not our editable install."""
    venv.create(folder, symlinks=True)
    python = folder / "bin" / "python"
    packages = Path(run(python, "-c", "import site; print(site.getsitepackages()[0])").strip())
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    options = ["--no-deps", "--no-build-isolation", "--ignore-installed", "--no-compile"]
    run(sys.executable, "-m", "pip", "--python", python, "install", *options, source)
    found = run(python, "-c", "import harp_core; print(harp_core.__file__)", cwd=folder)
    assert Path(found.strip()).is_relative_to(packages)
    return folder / "bin" / "harp"


@pytest.fixture(scope="module")
def harp(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT)
    return install(next(folder.glob("*.whl")), folder / "env")


def test_a_wheel_builds_the_same_book_anywhere(harp, tmp_path):
    here = tmp_path / "mes résultats"
    here.mkdir()
    installed = {path for path in harp.parents[1].rglob("*") if "__pycache__" not in path.parts}
    run(harp, "reproduce", "objective", cwd=here)

    fresh = pd.read_csv(here / "_build" / "manifest.csv")
    published = pd.read_csv(ROOT / "book" / "results" / "objective" / "manifest.csv")
    pd.testing.assert_frame_equal(fresh, published, rtol=1e-7)
    pages = {page.stem for page in (here / "_build/html/book/chapters").glob("*.html")}
    assert pages == set(chapter_names(ROOT))
    assert {p for p in harp.parents[1].rglob("*") if "__pycache__" not in p.parts} == installed
