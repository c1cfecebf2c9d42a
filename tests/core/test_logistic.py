"""The logistic probe: converged, tuned, and blind to scale and storage."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

from harp_core import HarpError
from harp_core.probes import PENALTIES, auroc, logistic


def problem(n=600, d=30, signal=2.0):
    """Training and validation pairs of non-negative codes and three labels, and the true logits."""
    rng = np.random.default_rng(0)
    x = rng.exponential(size=(2 * n, d)) * (rng.random((2 * n, d)) < 0.2)
    logits = signal * (x[:, :3] - x[:, 3:6]) - 1
    y = rng.random(logits.shape) < expit(logits)
    return x[:n], y[:n], x[n:], y[n:], logits[n:]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("together", [False, True])
def test_it_is_the_optimum_for_one_penalty_of_the_grid(form, together):
    x, y, x_val, y_val, _ = problem()
    fit = logistic(form(x), y, form(x_val), y_val, together=together)
    residual = expit(fit(x)) - y
    gradient, pull = x.T @ residual / len(x), x.var(axis=0).sum() * fit.weight
    assert np.abs(residual.mean(axis=0)).max() < 1e-5
    assert min(np.abs(gradient + penalty * pull).max() for penalty in PENALTIES) < 2e-5


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_neither_scale_nor_storage_matters_and_the_input_is_kept(form, scale):
    x, y, x_val, y_val, _ = problem()
    given = form(scale * x)
    found = logistic(given, y, form(scale * x_val), y_val)(form(scale * x_val))
    np.testing.assert_allclose(found, logistic(x, y, x_val, y_val)(x_val), atol=0.01)
    np.testing.assert_array_equal(sparse.csr_array(given).toarray(), scale * x)


def test_it_nearly_matches_the_true_model_from_offset_half_floats():
    x, y, x_val, y_val, truth = problem()
    x, x_val = (x + 50).astype("f2"), (x_val + 50).astype("f2")
    assert (auroc(logistic(x, y, x_val, y_val)(x_val), y_val) > auroc(truth, y_val) - 0.05).all()


def test_validation_rows_shrink_a_probe_of_noise():
    noise, signal = (np.abs(logistic(*problem(signal=s)[:4]).weight).max() for s in (0, 2))
    assert noise < 0.05 < 1 < signal


def test_dead_codes_score_chance():
    _, y, _, y_val, _ = problem()
    dead = sparse.csr_array((len(y), 5))
    assert auroc(logistic(dead, y, dead, y_val)(dead), y_val).tolist() == [0.5] * 3


def test_a_label_needs_both_classes_in_training_but_not_in_validation():
    x, y, x_val, y_val, _ = problem()
    y_val[:, 0] = False
    assert np.isfinite(logistic(x, y, x_val, y_val).weight).all()
    with pytest.raises(HarpError, match="with and without each label"):
        logistic(x_val, y_val, x, y)


def test_codes_stay_sparse():
    rng = np.random.default_rng(0)
    x = sparse.random_array((20_000, 2048), density=0.004, format="csr", rng=rng)
    y = rng.random((20_000, 1)) < 0.2
    tracemalloc.start()
    logistic(x, y, x[:500], ~y[:500])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < np.prod(x.shape)  # an eighth of a dense copy


@pytest.mark.parametrize("signal", [0, 2, 50])
def test_all_labels_at_once_give_scikit_learns_scores(signal):
    x, y, x_val, y_val, _ = problem(signal=signal)
    wanted, found = (logistic(x, y, x_val, y_val, together=t)(x_val) for t in (False, True))
    np.testing.assert_allclose(expit(found), expit(wanted), atol=0.01)
