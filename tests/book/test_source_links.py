"""A name leads to the line that defines it. test_site.py follows the links themselves."""

import inspect
import pkgutil

import pytest

from harp_tools.book.source_links import locate


def line(name):
    module, number = locate(name)
    return module, inspect.getsource(pkgutil.resolve_name(module)).splitlines()[number - 1].strip()


@pytest.mark.parametrize(
    ("name", "module", "start"),
    [
        ("losses.sample", "harp_core.losses", "def sample("),
        ("harp_core.model.Model.forward", "harp_core.model", "def forward("),
        ("harp_core.HarpError", "harp_core", "class HarpError("),
        ("settings.Settings.k", "harp_core.settings", "k: int"),
        ("runs.presets.Preset.settings", "harp_tools.runs.presets", "def settings("),
        ("book.FIRST", "harp_tools.book", "FIRST = "),
        ("book.site._stage", "harp_tools.book.site", "def _stage("),
        ("study.chapter.Preset.seeds", "harp_tools.runs.presets", "seeds: int"),
    ],
)
def test_a_name_is_found_where_it_is_defined(name, module, start):
    found, text = line(name)
    assert found == module and text.startswith(start)


@pytest.mark.parametrize("name", ["losses.absent", "absent.sample", "losses.Tensor", "losses", ""])
def test_a_name_that_is_not_ours_is_refused(name):
    with pytest.raises(LookupError, match="not defined"):
        locate(name)
