"""The chapter on the paper's number: its copies of a corpus, and rules that can fail."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA

from harp_tools.io.data import load_data
from harp_tools.study import Study
from harp_tools.study.experiments import course, derived
from harp_tools.study.experiments.claims import SHUFFLED


def test_the_reduced_features_are_the_training_rows_principal_components_rotated(data_folder):
    source = load_data(data_folder)
    copy = load_data(derived.reduced(source, 5))
    rows = source.select("train")
    scores = PCA(5, svd_solver="full").fit(source.features[rows]).transform(source.features)
    centred = copy.features - copy.features[rows].mean(axis=0)
    np.testing.assert_allclose(centred @ centred.T, scores @ scores.T, atol=1e-3)
    assert copy.concepts == source.concepts and (copy.split == source.split).all()
    assert not set(copy.rows["id"]) & set(source.rows["id"])


def test_a_copy_of_restricted_data_is_restricted(data_folder):
    for restricted in (False, True):
        source = replace(load_data(data_folder), restricted=restricted)
        assert load_data(derived.reduced(source, 3)).restricted == restricted


def test_validation_rows_come_from_whole_training_patients_and_never_from_test(data_folder):
    source = load_data(data_folder)
    assert derived.with_validation(source) is source
    source = replace(source, split=np.where(source.split == "val", "train", source.split))
    source = replace(source, people=source.patients // 2)  # each has two patient ids
    split = derived.with_validation(source).split
    assert ((split == "test") == (source.split == "test")).all()
    held, kept = (set(source.people[split == name]) for name in ("val", "train"))
    assert not held & kept and len(held) == pytest.approx(len(kept) / 4, abs=1)


def test_a_length_in_steps_is_the_fewest_epochs_that_reach_it(tiny):
    study = Study("trial", tiny | {"batch_size": 50})  # 120 rows make 3 steps
    assert course.stages(study, "A", [10, 3000], None) == {
        "A: 12 steps, 4 epochs": 4,
        "A: 3,000 steps, 1,000 epochs": 1000,
    }
    assert list(course.stages(study, "A", [500, 1000, 2000, 4000], 4).values()) == [1, 2, 4]


def changes(**by_name):
    growing = {"Scale 1": 0, "Scale 0.3": -0.3, "Scale 0.15": -0.6, "λ_s × 44": -0.6}
    growing |= {f"{name}, noise": value for name, value in growing.items()}
    growing |= {"λ_s × 11, noise": -0.3} | by_name
    return pd.Series({("Set", name): value for name, value in growing.items()})


def test_one_step_that_does_not_grow_refutes_the_weight():
    assert course.weight(changes()).stands
    broken = course.weight(changes(**{"Scale 0.15": -0.2}))
    assert not broken.stands and "6 of 7" in broken.evidence and "−30% to" in broken.evidence


@pytest.mark.parametrize(("change", "stands"), [(-0.31, True), (-0.29, False)])
def test_a_factor_that_halves_a_drop_refutes_that_nothing_else_counts(change, stands):
    assert course.nothing_else(changes(**{"Scale 0.15, mentions": change})).stands == stands


def recorded(table, metric, value, **fields):
    study = Study("trial")
    study.record(table, metric, value, dataset="Set", item="A", method="HARP", **fields)
    return study


@pytest.mark.parametrize(("shuffled", "stands"), [(-0.21, True), (-0.19, False), (0.2, False)])
def test_shuffled_targets_must_give_half_of_the_drop(shuffled, stands):
    study = recorded("deciding", "cfs_change", -0.4)
    study.record("deciding", "cfs_change", shuffled, dataset="Set", item="A", method=SHUFFLED)
    assert course.no_labels(study).stands == stands


@pytest.mark.parametrize(
    ("high", "explained", "stands"), [(-0.01, -0.1, False), (0.01, -0.1, True), (-0.01, 0.3, True)]
)
def test_a_clear_gain_with_nothing_explained_refutes_the_third(high, explained, stands):
    study = recorded("gain", "cfs_change", -0.1, low=-0.2, high=high)
    study.record("deciding", "target_explained", explained, dataset="Set", item="A", method="HARP")
    assert course.only_where_predicted(study).stands == stands


@pytest.mark.parametrize(("second_seed", "stands"), [(-0.3, True), (-0.15, False)])
def test_the_drop_must_grow_with_length_at_every_seed(second_seed, stands):
    study = Study("trial")
    for item, drops in {
        "A: 1,000 steps": [-0.5, second_seed],
        "A: 500 steps": [-0.1, -0.1],
    }.items():
        where = {"dataset": "Set", "item": item, "method": "HARP"}
        study.manifest.add_seeds("deciding-course", "cfs_change", drops, {0: "", 1: ""}, **where)
    assert course.length(study, [("Set", "A")]).stands == stands


def test_the_rivals_are_the_nearest_and_the_least_fragmented_of_the_accurate():
    plain = pd.DataFrame(
        {"fvu": [0.21, 0.1, 0.19, 0.4], "live": [490, 500, 100, 50], "cfs": [300, 250, 80, 20]}
    )
    assert list(course.rivals(pd.Series({"fvu": 0.2, "live": 500}), plain).values()) == [0, 2]


def test_keeping_a_tables_metrics_leaves_other_tables_whole():
    study = Study("trial")
    for table in "ab":
        for metric in ("cfs", "fvu", "live"):
            study.manifest.add_seeds(table, metric, [1, 2], {0: "", 1: ""})
    study.manifest.keep("a", ["cfs", "fvu"], by_seed=["cfs"])
    counts = study.manifest.frame().groupby(["table", "metric"]).size()
    assert counts["a"].to_dict() == {"cfs": 3, "fvu": 1} and counts["b"].sum() == 9
