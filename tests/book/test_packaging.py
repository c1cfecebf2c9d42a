"""The files that describe the package agree with each other, and `--help` stays light."""

import re
import shutil
import subprocess
import sys
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from harp_core import __version__
from harp_tools.cli import harp
from harp_tools.io.files import bundled

ROOT = bundled()


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


PROJECT = tomllib.loads(read("pyproject.toml"))["project"]
PINS = dict(re.findall(r"(?m)^([\w-]+)==(\S+)", read("constraints.txt").lower()))
PYTHONS = re.findall(r"Python :: (3\.\d+)", " ".join(PROJECT["classifiers"]))
HELP = """
import sys
before = set(sys.modules)
from harp_tools.cli import main
try:
    main()
finally:
    loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
    print(*loaded - sys.stdlib_module_names, file=sys.stderr)
"""


@pytest.mark.parametrize("command", ["", *harp.commands])
def test_help_imports_no_library_but_click(command):
    words = [sys.executable, "-c", HELP, *command.split(), "--help"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert done.stdout.startswith(f"Usage: harp {command}")
    assert set(done.stderr.split()) == {"click", "harp_core", "harp_tools"}


def test_every_file_names_the_same_pythons():
    allowed = SpecifierSet(PROJECT["requires-python"])
    assert list(allowed.filter(f"3.{minor}" for minor in range(30))) == PYTHONS
    assert f"PYTHONS := {' '.join(PYTHONS)}\n" in read("Makefile")
    assert re.search(r"python=(\S+)", read("environment.yml"))[1] in PYTHONS


def test_the_tested_versions_lie_in_the_declared_ranges():
    for requirement in map(Requirement, PROJECT["dependencies"]):
        assert PINS[requirement.name] in requirement.specifier, requirement
    assert f"pytorch-cpu={PINS['torch']}" in yaml.safe_load(read("environment.yml"))["dependencies"]


def test_the_citation_is_of_this_version():
    assert yaml.safe_load(read("CITATION.cff"))["version"] == __version__


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint on PATH")
def test_the_workflow_passes_actionlint():
    workflows = sorted(ROOT.glob(".github/workflows/*.yml"))
    done = subprocess.run(["actionlint", *workflows], cwd=ROOT, capture_output=True, text=True)
    assert workflows and done.returncode == 0, done.stdout + done.stderr
