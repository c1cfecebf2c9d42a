"""The package as users get it: installed outside the checkout."""

import email
import os
import re
import shutil
import site
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from harp_tools.io.files import bundled

pytestmark = pytest.mark.slow
ROOT = bundled()


def run(*command, cwd=None):
    # In a git hook, GIT_DIR and its kin would point our git commands at the checkout.
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHONPATH", "GIT_"))}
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
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        *options,
        "--no-cache-dir",
        source,
    )
    found = run(python, "-c", "import harp_core; print(harp_core.__file__)", cwd=folder)
    assert Path(found.strip()).is_relative_to(packages)
    return folder / "bin" / "harp"


def installed(harp):
    files = (path for path in harp.parents[1].rglob("*") if path.is_file())
    return {path: path.stat().st_mtime_ns for path in files if "__pycache__" not in path.parts}


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    """A copy of what git would hold, uncommitted changes included.

    Packing the features takes most of a build, so those that no test here reads are left empty.
    """
    if not shutil.which("git") or not (ROOT / ".git").exists():
        pytest.skip("needs git and a clone")
    folder = tmp_path_factory.mktemp("repository")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in map(Path, listed.split("\0")):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if name.match("data/*/features.npy") and name.parent.name != "openi":
                (folder / name).touch()
            else:
                shutil.copy(ROOT / name, folder / name)
    return folder


@pytest.fixture(scope="module")
def wheel(tree, tmp_path_factory):
    """Built from the sdist, so that a file missing from either is noticed."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, tree)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def git_url(tree):
    settings = ["user.name=test", "user.email=test@example.invalid", "commit.gpgsign=false"]
    settings += ["core.compression=0", f"core.hooksPath={os.devnull}"]
    git = ["git", *(word for setting in settings for word in ("-c", setting))]
    for command in (["init"], ["add", "."], ["commit", "-m", "The working tree"]):
        run(*git, *command, cwd=tree)
    return f"git+{tree.as_uri()}"


@pytest.fixture(scope="module")
def harp(wheel, tmp_path_factory):
    return install(wheel, tmp_path_factory.mktemp("env"))


@pytest.fixture
def here(harp, tmp_path):
    """An awkwardly named folder to work in. The work must leave the installation as it was."""
    folder, before = tmp_path / "mes résultats", installed(harp)
    folder.mkdir()
    yield folder
    assert installed(harp) == before


def test_git_installs_what_the_wheel_does(harp, git_url, tmp_path):
    """So the tests of the wheel speak for both."""

    def digests(command):
        (record,) = command.parents[1].glob("lib/*/site-packages/harp_core-*.dist-info/RECORD")
        lines = record.read_text(encoding="utf-8").splitlines()
        # These two name the environment and the source.
        return {line for line in lines if not re.search(r"/bin/harp,|/direct_url.json,", line)}

    other = install(git_url, tmp_path)
    assert digests(other) == digests(harp) != set()
    assert "reproduce" in run(other, "--help", cwd=tmp_path)


def test_it_holds_every_source_of_the_book(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = {name.removeprefix("harp_tools/_bundle/") for name in archive.namelist()}
    folders = ("book", "notebooks", "data", "harp_core", "harp_tools")
    files = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.is_file()]
    wanted = {path.relative_to(ROOT).as_posix() for path in files} | {"_toc.yml", "_config.yml"}
    assert {name for name in wanted - names if not re.search(r"__pycache__|/\.", name)} == set()


def test_it_runs_a_chapter_anywhere(harp, here):
    chapter = next(harp.parents[1].rglob("_bundle")) / "book" / "chapters" / "objective.ipynb"
    run(harp.with_name("python"), "-m", "papermill", chapter, "out.ipynb", cwd=here)

    fresh = pd.read_csv(Path(os.environ["HARP_RESULTS"], "objective", "manifest.csv"))
    published = pd.read_csv(ROOT / "book" / "results" / "objective" / "manifest.csv")
    pd.testing.assert_frame_equal(fresh, published, rtol=1e-7)


def test_the_wheel_carries_its_terms_and_does_not_call_the_data_mit(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        (name,) = [name for name in names if name.endswith(".dist-info/METADATA")]
        metadata = email.message_from_bytes(archive.read(name))
    assert "LicenseRef-Non-Commercial-Data" in metadata["License-Expression"].split(" AND ")
    assert not [line for line in metadata.get_all("Classifier") if line.startswith("License")]
    carried = {name.partition(".dist-info/licenses/")[2] for name in names}
    assert carried >= {"LICENSE", "NOTICE.md", "data/README.md", "data/WORDNET-LICENSE.txt"}
    assert "book/_static/mathjax/LICENSE" in carried
