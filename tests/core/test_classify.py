"""The sparse classifier against scikit-learn's dense one."""

import numpy as np
import pytest
from sklearn.linear_model import RidgeClassifierCV

from harp_core import _classify
from harp_core.pursuit import Code


@pytest.mark.parametrize("scale", [0.1, 1, 10])
@pytest.mark.parametrize("count", [2, 9])
@pytest.mark.parametrize("dense", [0, 10**6])
def test_sparse_codes_give_scikit_learns_classes(monkeypatch, count, scale, dense):
    monkeypatch.setattr(_classify, "DENSE", dense)
    monkeypatch.setattr(_classify, "BLOCK", 500)
    rng = np.random.default_rng(count)
    classes = 3 * rng.integers(count, size=400)
    x = scale * (np.eye(30)[classes] + rng.normal(size=(400, 30))) * (rng.random((400, 30)) < 0.4)
    atoms = np.where(x, np.arange(30), -1)
    readout = _classify.PathClassifier.fit(Code(atoms[:150], x[:150]), classes[:150])
    found = readout(Code(atoms[150:], x[150:]))
    wanted = RidgeClassifierCV(_classify.PENALTIES).fit(x[:150], classes[:150]).predict(x[150:])
    np.testing.assert_array_equal(found, wanted)
