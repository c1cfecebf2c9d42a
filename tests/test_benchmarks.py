"""No other check runs the benchmarks, so a name that moved would break them unseen."""

import runpy

import pytest

from harp_tools.io.files import bundled

SCRIPTS = sorted(bundled("benchmarks").glob("*.py"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_its_imports_exist(script, monkeypatch):
    monkeypatch.syspath_prepend(script.parent)
    assert "main" in runpy.run_path(script) or script.stem == "timing"
