"""The checklist gives its commands inline, where the manual's test does not look."""

import re
import shlex

import pytest

from harp_tools.cli import harp
from harp_tools.io.files import bundled
from harp_tools.study import Study

PAGE = bundled("book", "checklist.md").read_text("utf-8")


def test_its_commands_are_accepted():
    commands = [shlex.split(line) for line in re.findall(r"`harp (.*?)`", PAGE)]
    assert [name for name, *_ in commands] == ["audit", "compare", "concepts"]
    for name, *words in commands:
        harp.commands[name].make_context(name, words)


@pytest.mark.parametrize("call", re.findall(r"`(study\.sweep.*?)`", PAGE))
def test_its_sweeps_bring_the_controls(call, tiny):
    table = eval(call, {"study": Study("checks", tiny | {"seeds": 1})})
    assert {"Plain", "HARP", "HARP, shuffled targets"} <= set(table["method"])
    assert {"cfs_null", "fvu", "live", "target_explained"} <= set(table.columns)
