"""The first `make`, on a copy of the Makefile, with a fake Python that downloads nothing."""

import os
import shutil
import subprocess
import sys

import pytest

from harp_tools.io.files import bundled

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")

#: The machine is the words of $FACTS. The file `torch` says which build is installed.
PYTHON = r"""#!/bin/sh
has() { case " $FACTS " in *" $1 "*) ;; *) return 1;; esac; }
echo "$*" >> calls
case "$*" in
  *ensurepip*) ! has no-ensurepip;;
  "-m venv"*) mkdir -p .venv/bin; test -x .venv/bin/python || cp "$0" .venv/bin/python; touch pip;;
  "-m pip --version") test -f pip;;
  *"config list") ! has mirror || echo "global.index-url='mirror'";;
  *torch==*) test -f torch && exit
    case "$*" in
      *--no-index*) has folder && echo folder > torch;;
      *--index-url*) has online && echo cpu > torch;;
      *+cpu*) has mirrored-cpu && echo mirrored-cpu > torch;;
      *) ! has broken && echo default > torch;;
    esac;;
  "-m pip install"*) test -f pip;;
esac
"""
PROGRAMS = {
    "python3": PYTHON,
    "nvidia-smi": '#!/bin/sh\necho "$FACTS" | grep -q gpu',
    "uname": '#!/bin/sh\necho "$FACTS" | grep -q mac && echo Darwin || echo Linux',
}


@pytest.fixture
def make(tmp_path):
    for name in ("Makefile", "constraints.txt", "pyproject.toml"):
        shutil.copy(bundled(name), tmp_path)
    for name, script in PROGRAMS.items():
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)

    def run(facts, *settings):
        variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "FACTS": facts}
        words = ["make", ".venv/.installed", *settings]
        return subprocess.run(words, cwd=tmp_path, env=variables, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    ("facts", "settings", "build", "asks_pytorch", "warns"),
    [
        ("online", [], "cpu", True, False),
        ("folder", [], "folder", False, False),
        ("online mirror mirrored-cpu", [], "mirrored-cpu", False, False),
        ("online mirror", [], "default", False, True),
        ("", [], "default", True, True),
        ("online gpu", [], "default", False, True),
        ("online", ["GPU=yes"], "default", False, True),
        ("online gpu", ["GPU=no"], "cpu", True, False),
        ("online mac", [], "default", False, False),
    ],
)
def test_cuda_is_never_fetched_in_silence(
    make, tmp_path, facts, settings, build, asks_pytorch, warns
):
    done = make(facts, *settings)
    calls = (tmp_path / "calls").read_text().splitlines()
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "torch").read_text() == f"{build}\n"
    assert any("download.pytorch.org" in call for call in calls) == asks_pytorch
    assert ("CUDA build: about 3 GB" in done.stdout) == warns
    assert [call for call in calls if "torch==" in call and "--quiet" in call] == []


@pytest.mark.parametrize("facts", ["online", "online gpu"])
def test_an_installed_torch_is_kept(make, tmp_path, facts):
    (tmp_path / "torch").write_text("mine")
    done = make(facts)
    assert done.returncode == 0 and "Fetching" not in done.stdout
    assert "+cpu" not in (tmp_path / "calls").read_text()


@pytest.mark.parametrize("half_made", [False, True])
def test_a_python_without_ensurepip_is_named_and_can_be_mended(make, tmp_path, half_made):
    if half_made:
        (tmp_path / ".venv/bin").mkdir(parents=True)
        shutil.copy(tmp_path / "python3", tmp_path / ".venv/bin/python")
    done = make("no-ensurepip online")
    assert done.returncode and "python3-venv" in done.stderr
    assert (tmp_path / ".venv").exists() == half_made
    assert make("online").returncode == 0


def test_a_broken_download_is_tried_again_from_the_cpu_build(make, tmp_path):
    assert make("broken").returncode
    assert make("online").returncode == 0
    assert (tmp_path / "torch").read_text() == "cpu\n"


def test_an_unsupported_python_is_refused_before_anything_is_created(make, tmp_path):
    # Should the check fail, the bad option stops pip before any download.
    done = make("mac", f"PYTHON={sys.executable}", "PYTHONS=3.99", "TORCH=--no-such-option")
    assert done.returncode
    assert f"Python 3.99, but {sys.executable} is Python 3." in done.stderr
    assert not (tmp_path / ".venv").exists()
