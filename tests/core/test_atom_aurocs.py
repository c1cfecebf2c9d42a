"""Every atom's AUROC at once, against scikit-learn."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score

from harp_core.metrics import atom_aurocs

rng = np.random.default_rng(0)
CODES = rng.integers(1, 4, (40, 6)) * (rng.random((40, 6)) < [0, 0.1, 0.3, 0.5, 0.9, 1])
LABELS = rng.random((40, 5)) < [0, 0.2, 0.3, 0.5, 1]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_atom_aurocs_match_scikit_learn(form):
    found = atom_aurocs(form(CODES), form(LABELS))
    assert np.isnan(found[[0, -1]]).all()
    expected = [[roc_auc_score(y, z) for z in CODES.T] for y in LABELS.T[1:-1]]
    np.testing.assert_allclose(found[1:-1], expected)
