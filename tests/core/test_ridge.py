"""The ridge readout, against scikit-learn."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

from harp_core.probes import ridge


@pytest.mark.parametrize(("rows", "noise"), [(80, 0.01), (80, 3.0), (10, 0.5)])
def test_ridge_is_scikit_learns_at_the_penalty_best_on_validation(rows, noise):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows + 40, 15)).clip(0).astype("f4").astype(float)
    x[:, 0] = 0  # a dead atom
    y = 5 + x @ rng.normal(size=(15, 3)) + rng.normal(0, noise, (len(x), 3))
    (x, x_val), (y, y_val) = np.split(x, [rows]), np.split(y, [rows])
    penalties = rows * x.var(0).mean() * np.logspace(-4, 3, 15)
    fits = [Ridge(alpha=penalty).fit(x, y) for penalty in penalties]
    best = min(fits, key=lambda fit: np.square(fit.predict(x_val) - y_val).sum())
    found = ridge(sparse.csr_array(x, dtype="f4"), y, sparse.csr_array(x_val), y_val)
    np.testing.assert_allclose(found.weight, best.coef_.T, atol=1e-7)
    np.testing.assert_allclose(found(x_val), best.predict(x_val), atol=1e-7)


def test_ridge_on_codes_that_never_fire_predicts_the_mean():
    x, y = sparse.csr_array((4, 3)), np.arange(8.0).reshape(4, 2)
    np.testing.assert_allclose(ridge(x, y, x, y)(x), [[3, 4]] * 4)
