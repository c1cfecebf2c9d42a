"""The experiments of `make long`: when their stored figures are shown, and the planted signal."""

import ast

import numpy as np
import pandas as pd
import pytest

from harp_tools.io.files import bundled
from harp_tools.study import Study, published
from harp_tools.study.display import page
from harp_tools.study.manifest import KEY, read_manifest

POSITIVE = {"classes": "cifar100", "strengths": [0.125, 0.25, 0.5], "long": False}
TYPES = {"classes": str, "strengths": list[float], "long": bool}


def positive(**changes):
    return Study("positive", POSITIVE | changes | {"__annotations__": TYPES})


def test_stored_figures_come_whole_and_say_what_made_them(monkeypatch):
    shown = []
    monkeypatch.setattr(page, "in_notebook", lambda: True)
    monkeypatch.setattr(page, "display", lambda bundle, raw: shown.extend(bundle.values()))
    study = positive()
    assert study.recall("signal")
    stored = read_manifest(bundled("book", "long", "positive.csv.gz")).query("table == 'signal'")
    columns = [*KEY, "seed", "value", "low", "high", "spread", "text", "source"]
    np.testing.assert_equal(*(f[columns].to_dict("list") for f in (study.manifest.frame(), stored)))
    study.table("signal", ["cfs"], "A caption.", rows={"item": "Item", "method": "Method"}, note="")
    study.check("signal")
    maker = bundled("book", "long", "positive.txt").read_text().strip()
    assert " at commit " in maker and maker in shown[1] and "-p long True" in shown[1]
    assert "checked 0 of" in shown[2]


def test_a_fresh_figure_is_not_replaced_by_a_stored_one():
    stored = read_manifest(bundled("book", "long", "positive.csv.gz"))
    first = stored.query("table == 'gain' and metric == 'cfs_change'").iloc[0]
    study, where = positive(), first[["method", "dataset", "split", "item"]].to_dict()
    study.record("gain", "cfs_change", 7.0, **where)
    study.recall("gain")
    assert study.value("gain", "cfs_change", **where) == 7


@pytest.mark.parametrize("change", [{"long": "true"}, {"epochs": 5}, {"strengths": [0.5]}])
def test_any_parameter_asks_for_a_fresh_run(change):
    study = positive(**change)
    assert not study.recall("signal") and study.manifest.frame().empty


def test_a_recalled_sweep_is_shown_and_not_trained(tiny, monkeypatch):
    made = Study("trial", tiny)
    fresh = made.sweep("t", "plain", k=[2, 3])
    monkeypatch.setattr(published, "long_figures", lambda name: (made.manifest.frame(), "a test"))
    study = Study("trial", {})
    variant = study.variant(**tiny | {"epochs": 1})
    assert study.recall("t")
    pd.testing.assert_frame_equal(variant.sweep("t", "plain", k=[2, 3]), fresh)
    pd.testing.assert_frame_equal(study.manifest.frame(), made.manifest.frame())


def test_the_planted_signal_is_one_direction_of_that_length_for_each_concept(tiny):
    namespace, source = {}, bundled("notebooks", "positive.py").read_text("utf-8")
    for part in ast.parse(source).body:
        if isinstance(part, ast.Import | ast.ImportFrom | ast.FunctionDef):
            exec(ast.unparse(part), namespace)
    study = Study("trial", tiny)
    planted = namespace["with_signal"](study, 0.5).data
    assert "SEMI-SYNTHETIC" in planted.title and planted.concepts == study.data.concepts
    assert (planted.split == study.data.split).all()
    assert (pd.factorize(planted.patients)[0] == pd.factorize(study.data.patients)[0]).all()
    labels, added = study.data.labels().matrix.toarray(), planted.features - study.data.features
    directions = np.linalg.lstsq(labels * 1.0, added)[0]
    np.testing.assert_allclose(labels @ directions, added, atol=1e-5)
    typical = np.sqrt(study.data.features[:120].var(axis=0).sum())
    np.testing.assert_allclose(np.linalg.norm(directions, axis=1), 0.5 * typical, rtol=1e-4)
