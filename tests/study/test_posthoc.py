"""Table 6 on the synthetic study."""

from dataclasses import replace

import numpy as np
import pytest

from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study import arm
from harp_tools.study.chapter import Study
from harp_tools.study.experiments import posthoc

POST_HOC = ("Nearest neighbour", "Linear projection", "Spectral matching", "Graph matching")
ROWS = {name: ("plain", name.lower().replace(" ", "_")) for name in POST_HOC}
ROWS |= {"Plain": ("plain", "readout"), "Frequent": ("plain", "frequent")}
ROWS |= {"AlignSAE-style": ("supervised", "reserved"), "HARP": ("harp", "head")}


@pytest.fixture
def study(tiny):
    return Study("posthoc", tiny)


def test_every_row_of_the_papers_table_is_recorded_for_every_seed(study):
    posthoc.read_concepts(study, "table-6", ROWS)
    records = study.records("table-6", by_seed=True)
    assert set(records["method"]) == {*study.paper("table-6")["method"], "Frequent"}
    assert len(records) == 8 * 3 * study.preset.seeds
    assert records["value"].between(0, 1).all()
    assert (records["low"] <= records["high"]).all()


@pytest.mark.parametrize("retrieved", [2, 50])
def test_every_method_lists_as_many_candidates_without_the_test_labels(tiny, retrieved):
    lab = Study("posthoc", tiny | {"retrieved": retrieved}).lab
    cohort, allowed = ScoredRows.of(lab), set(posthoc.candidates(lab))
    for method, way in ROWS.values():
        run = lab.runs(arm(method))[0]
        found = posthoc.lists(lab, run, replace(cohort, labels=None), [way])[way]
        assert {len(set(row) & allowed) for row in found} == {min(retrieved, len(allowed))}


def test_a_reserved_atom_retrieves_its_own_concept(study):
    lab = study.lab
    reader = posthoc.Reader(lab, lab.runs(arm("supervised"))[0])
    reserved = lab.source.reserved
    codes = type(reader.codes)(np.eye(len(reserved), lab.preset.atoms))
    assert (reader.read("reserved", codes)[:, 0] == reserved).all()


def test_only_lists_that_follow_the_patient_are_above_chance(study):
    posthoc.read_concepts(study, "gain", ROWS, above_chance=True)
    assert (study.records("gain", method="Frequent")["value"] == 0).all()
    assert study.value("gain", "post_dw", method="Graph matching") > 0.03


def test_the_unrestricted_head_lists_concepts_that_are_no_candidates(tiny):
    lab = Study("posthoc", tiny | {"retrieved": 50}).lab
    lists = posthoc.lists(lab, lab.runs(arm("harp"))[0], ScoredRows.of(lab), ["unrestricted_head"])
    assert set(lists["unrestricted_head"].ravel()) - set(posthoc.candidates(lab))
