"""The objective chapter's figures change when training pairs rows and targets wrongly."""

import inspect

import pandas as pd
import pytest
from synthetic import write_data

from harp_core import training
from harp_tools.io.files import bundled
from harp_tools.study import Study

TAKE = "take(self.targets, positions // self._per_row)"
ROLLED = "(t := take(self.targets, positions)) and t._replace(mask=t.mask.roll(1))"
SLIPS = {
    "the neighbour's target": (TAKE, "take(self.targets, (positions + 1) % len(self.rows))"),
    "the first targets": (TAKE, "take(self.targets, torch.arange(len(x)))"),
    "the neighbour's mask": (TAKE, ROLLED),
    "the neighbour's row": ("self.rows[images]", "self.rows[images - 1]"),
    "positions for rows": ("self.rows[images]", "images"),
}


def figures(parameters, monkeypatch, slip=None):
    """What the chapter records, with one slip in the source of `Trainer`."""
    source, changed, found = inspect.getsource(training.Trainer), dict(vars(training)), {}
    if slip:
        assert source.count(slip[0]) == 1
        exec(source.replace(*slip), changed)

    def record(self, table, metric, value, *, method, **where):
        found[metric, method] = f"{value:.6g}"

    chapter = bundled("notebooks", "objective.py").read_text(encoding="utf-8")
    with monkeypatch.context() as patch:
        patch.setattr(training, "Trainer", changed["Trainer"])
        patch.setattr(Study, "record", record)
        patch.setattr(Study, "table", lambda *given, **named: None)
        patch.setattr(Study, "save", lambda self: None)
        exec(chapter.replace("globals()", "given"), {"given": parameters})
    return found


@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_in_the_pairing_changes_the_figures(tiny, tmp_path, monkeypatch, slip):
    # The training rows come last, so that a row's number is not its position among them.
    table = write_data(tmp_path / "reversed") / "rows.csv"
    pd.read_csv(table, keep_default_na=False)[::-1].to_csv(table, index=False)
    tiny = tiny | {"data": str(table.parent)}
    right, wrong = figures(tiny, monkeypatch), figures(tiny, monkeypatch, SLIPS[slip])
    assert right["paired", "HARP"] == right["rows", "HARP"]
    assert wrong["loss", "HARP"] == right["loss", "HARP"], "the loss itself has no slip"
    assert wrong["stepped", "HARP"] != right["stepped", "HARP"]
    assert wrong["paired", "HARP"] != right["paired", "HARP"]
