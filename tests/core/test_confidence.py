"""Whitening, the temperature and the risk's level, against SciPy and scikit-learn."""

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.covariance import LedoitWolf

from harp_core import confidence
from harp_core.hierarchy import unit_rows
from harp_core.whitening import fit_whitening


@pytest.mark.parametrize("width", [3, 20, 200])
def test_whitening_is_the_symmetric_one_but_for_a_rotation(width):
    rng, classes = np.random.default_rng(0), np.arange(90) % 3
    x = unit_rows(rng.normal(size=(3, width))[classes] + rng.normal(size=(90, width)).cumsum(1))
    within = x - np.array([x[classes == c].mean(axis=0) for c in range(3)])[classes]
    s = LedoitWolf(assume_centered=True).fit(within).covariance_
    root = scipy.linalg.fractional_matrix_power(s + np.trace(s) / width * np.eye(width), -0.5)
    found, wanted = fit_whitening(x, classes)(x), unit_rows((x - x.mean(axis=0)) @ root.real)
    np.testing.assert_allclose(found @ found.T, wanted @ wanted.T, atol=1e-5)


def test_a_narrow_row_is_whitened_alike_at_every_place_in_the_batch():
    x = unit_rows(np.random.default_rng(0).uniform(size=(20, 3)))
    whitening = fit_whitening(x, np.arange(20) % 3)
    for shift in range(20):
        moved = whitening(np.roll(x, shift, axis=0))
        np.testing.assert_array_equal(moved, np.roll(whitening(x), shift, axis=0))


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_unit_rows_of_any_size(scale):
    x = np.array([[3, 4], [0, 0]], np.float32) * np.float32(scale)
    np.testing.assert_allclose(unit_rows(x), [[0.6, 0.8], [0, 0]], rtol=1e-6)


@pytest.mark.parametrize("temperature", [0.02, 0.3])
def test_the_temperature_that_drew_the_labels_is_found(temperature):
    rng = np.random.default_rng(0)
    scores = rng.random((20_000, 6)).astype("f4")
    true = (scores / temperature + rng.gumbel(size=scores.shape)).argmax(axis=1)
    assert confidence.fit_temperature(scores, true) == pytest.approx(temperature, rel=0.05)


def test_faultless_rows_do_not_make_the_model_certain():
    temperature = confidence.fit_temperature(np.eye(2)[[0, 1] * 4], np.array([0, 1] * 4))
    assert 1 / (1 + np.exp(-1 / temperature)) == pytest.approx(0.95, abs=0.005)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.integers(0, 300), st.floats(0.01, 0.6), st.floats(0, 1))
def test_the_level_is_the_lowest_whose_upper_bound_keeps_the_risk(count, risk, share):
    rng = np.random.default_rng(count)
    wrong = np.where(rng.random(count) < share, rng.random(count).round(2), -1)

    def keeps(level):
        errors = (wrong > level).sum()  # Clopper and Pearson's bound is a quantile of a beta
        return errors < count and scipy.special.betaincinv(errors + 1, count - errors, 0.95) <= risk

    wanted = min(filter(keeps, np.unique(wrong)), default=1)
    assert confidence.risk_level(wrong, risk) == wanted
    assert (count >= confidence.patients_needed(risk)) == (count > 0 and keeps(1))


def test_a_patients_like_rows_give_the_level_of_one_row_each():
    wrong, patients = np.random.default_rng(0).random(100), np.arange(100).repeat(5)
    assert confidence.effective_patients(patients) == 100
    assert confidence.risk_level(wrong[patients], 0.1, 100) == confidence.risk_level(wrong, 0.1)
    assert confidence.effective_patients(np.r_[np.zeros(900), 1:101]) == 1


def test_a_paths_wrong_probability_is_that_of_its_likeliest_wrong_node():
    atoms, true = np.array([[0, 2, 5], [0, 2, -1], [1, 3, -1]]), np.array([[0, 2, 4]] * 3)
    chances = np.array([[0.9, 0.8, 0.4], [0.9, 0.8, 0], [0.7, 0.6, 0]])
    assert confidence.wrong_probabilities(atoms, chances, true).tolist() == [0.4, -1, 0.7]
