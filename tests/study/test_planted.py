"""The planted worlds and the random codes, against their closed forms."""

import numpy as np
import pytest

from harp_core import metrics
from harp_tools.study.chapter import Study
from harp_tools.study.experiments import planted
from harp_tools.study.experiments.planted import Trick, World


@pytest.mark.parametrize("fragments", [1, 2, 8])
def test_the_true_score_is_twice_the_root_of_fragments_times_background(fragments):
    sample = World(fragments, concepts=2, background=9, patients=2000).sample()
    expected = 2 * np.sqrt(fragments * 9)
    assert metrics.cfs(sample.codes, sample.labels) == pytest.approx(expected, rel=0.01)


def test_a_patient_has_two_rows_one_concept_and_one_half():
    sample = World(2, patients=25).sample()
    assert (np.bincount(sample.patients) == 2).all()
    assert (sample.labels[::2] == sample.labels[1::2]).all()
    assert not np.intersect1d(*np.split(sample.patients, 2)).size


def test_recovery_ignores_scale_and_order_but_not_sign_or_mixing():
    learnt = np.array([[0, 0.01, 0, 0], [7, 0, 0, 0], [0, 0, -1, 0], [0, 0, 1, 1]])
    assert planted.recovered(np.eye(4), learnt) == 0.5
    assert planted.recovered(np.eye(4), learnt[:0]) == 0


def two_levels(share, few, many):
    """CFS with `share` of the mass even over `few` atoms, and the rest over `many`."""
    return (few / share) ** share * (many / (1 - share)) ** (1 - share)


@pytest.mark.parametrize(
    ("trick", "expected"),
    [
        (Trick(), 32),
        (Trick(live=0.5), 16),
        (Trick(always_on=2, strength=12), two_levels(24 / 32, 2, 32)),
        (Trick(rescale=31, rows=10_000), two_levels(1 / 2, 1, 31)),
    ],
)
def test_each_trick_has_its_closed_form(trick, expected):
    codes, labels, *_ = planted.constructed(trick, atoms=32, k=8, concepts=2)
    assert metrics.cfs(codes, labels).mean() == pytest.approx(expected, rel=0.03)


def test_the_null_follows_a_trick():
    study = Study("trial", {"null_draws": 3})
    tricks = {"a": Trick(), "b": Trick(always_on=4, strength=20), "c": Trick(rescale=1000)}
    planted.fool(study, "t", {name: trick._replace(rows=50) for name, trick in tricks.items()})
    assert study.value("t", "cfs_change", method="a") == 0
    assert study.value("t", "cfs_change", method="b") < -0.9
    assert study.value("t", "always_on", method="b") == 4
    assert np.isclose(study.value("t", "cfs_unit", method="c"), study.value("t", "cfs", method="a"))
    assert abs(study.value("t", "cfs_excess", method="b")) < 0.01
    assert study.manifest.frame()["dataset"].str.startswith("SYNTHETIC").all()


def test_the_pipeline_finds_a_planted_difference_and_no_other():
    study = Study("trial", {"seeds": 1, "null_draws": 2})
    compact, spread = World(1), World(4)
    planted.fragmentation(study, "t", [compact, spread])
    for item, truth in ((1, 8), (4, 16)):
        assert study.value("t", "cfs", item=item) == pytest.approx(truth, rel=0.2)
        assert study.value("t", "cfs_null", item=item) > 2 * truth
        assert study.value("t", "recovered", item=item) > 0.9
    pairs = [(compact, spread), (spread, compact), (World(4, draw=1), spread)]
    planted.compare(study, "tests", pairs)
    verdicts = study.records("tests", metric="verdict")["text"].tolist()
    assert verdicts == ["fires", "does not fire", "does not fire"]
    # All twelve concepts agree, and Holm's correction counts three tests.
    assert study.value("tests", "cfs_p", method="F = 1") == pytest.approx(3 * 2 / 2**12)
    assert study.manifest.frame()["dataset"].str.startswith("SYNTHETIC").all()
