import numpy as np
import pytest

from harp_tools.study.chapter import Study
from harp_tools.study.experiments.negation import HANDLED, IGNORED, Readings


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setenv("HARP_RESULTS", str(tmp_path / "results"))
    np.save(tmp_path / "features.npy", np.eye(4))
    rows = "id,split,concepts\na,train,\nb,test,nodule\nc,test,mass\nd,test,nodule\n"
    (tmp_path / "rows.csv").write_text(rows)
    return Study("negation", {"data": str(tmp_path), "min_support": 1})


def test_without_mentions_there_is_nothing_to_compare(study):
    readings = Readings(study)
    assert not readings.usable
    assert not readings.accuracy("extraction")


def test_denied_mentions_lower_precision_and_unknown_rows_are_left_out(study, tmp_path):
    ontology = study.lab.ontology
    nodule, mass = (ontology.concepts[ontology.find(name)].id for name in ("nodule", "mass"))
    lines = f"id,present,uncertain,negated\nd,?,?,?\nc,,{mass},{nodule}\nb,{nodule},,{mass}\n"
    (tmp_path / "mentions.csv").write_text(lines)
    readings = Readings(study)
    assert readings.shared.tolist() == [ontology.find("nodule")]
    with np.errstate(invalid="ignore"):  # two patients are too few for an interval
        readings.sizes("sets")
    for method, size, precision in ((HANDLED, 0.5, 1), (IGNORED, 1.5, 1 / 3)):
        assert study.value("sets", "set_size", method=method) == size
        assert study.value("sets", "set_precision", method=method) == pytest.approx(precision)
