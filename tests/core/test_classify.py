"""The sparse classifier against scikit-learn's dense one."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import RidgeClassifierCV

from harp_core import _classify


@pytest.mark.parametrize("scale", [0.1, 1, 10])
@pytest.mark.parametrize("count", [2, 9])
def test_sparse_codes_give_scikit_learns_classes(monkeypatch, count, scale):
    monkeypatch.setattr(_classify, "DENSE", 0)
    monkeypatch.setattr(_classify, "BLOCK", 500)
    rng = np.random.default_rng(count)
    classes = 3 * rng.integers(count, size=400)
    x = scale * (np.eye(30)[classes] + rng.normal(size=(400, 30))) * (rng.random((400, 30)) < 0.4)
    codes, done = sparse.csr_array(x), []
    found = _classify.classify(
        codes[:150], classes[:150], codes[150:], lambda n: done.append(-n) or done.append
    )
    wanted = RidgeClassifierCV(_classify.PENALTIES).fit(x[:150], classes[:150]).predict(x[150:])
    np.testing.assert_array_equal(found, wanted)
    assert len(done) > 8 and sum(done) == 0
