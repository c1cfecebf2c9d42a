"""The logistic probe: converged, tuned, and blind to scale and storage."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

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


@pytest.mark.parametrize(
    "form", [np.asarray, np.asfortranarray, sparse.csr_array, sparse.csc_matrix]
)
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


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("value", [0, 0.1, 0.7, 1e6 / 3])
def test_constant_codes_score_chance(form, value):
    _, y, _, y_val, _ = problem()
    x = form(np.full((len(y), 5), value))
    assert auroc(logistic(x, y, x, y_val)(x), y_val).tolist() == [0.5] * 3


def test_a_large_constant_atom_changes_nothing():
    x, y, x_val, y_val, _ = problem()
    z, z_val = (sparse.csr_array(np.c_[part, np.full(len(y), 1e8)]) for part in (x, x_val))
    found, wanted = logistic(z, y, z_val, y_val)(z_val), logistic(x, y, x_val, y_val)(x_val)
    np.testing.assert_allclose(found, wanted, atol=0.01)


def test_nan_is_refused():
    x, y, x_val, y_val, _ = problem()
    x[3, 4] = np.nan
    with pytest.raises(HarpError, match="NaN"):
        logistic(x, y, x_val, y_val)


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
@pytest.mark.parametrize("together", [False, True])
def test_it_gives_scikit_learns_scores(monkeypatch, signal, together):
    monkeypatch.setattr("harp_core.probes.PENALTIES", np.array([1e-4]))
    x, y, x_val, y_val, _ = problem(signal=signal)
    model = LogisticRegression(C=1e4 / len(x) / x.var(axis=0).sum(), tol=1e-8, max_iter=1000)
    wanted = np.transpose([model.fit(x, label).predict_proba(x_val)[:, 1] for label in y.T])
    found = logistic(x, y, x_val, y_val, together=together)(x_val)
    np.testing.assert_allclose(expit(found), wanted, atol=1e-3)
