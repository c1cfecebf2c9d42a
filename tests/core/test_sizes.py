"""CFS at a fixed size, and recall, against naive loops."""

from itertools import combinations

import numpy as np
from scipy import sparse, stats

from harp_core import metrics

rng = np.random.default_rng(0)
CODES = rng.integers(1, 4, (40, 6)) * (rng.random((40, 6)) < [0, 0.1, 0.3, 0.5, 0.9, 1])
LABELS = rng.random((40, 5)) < [0, 0.2, 0.3, 0.5, 1]


def test_cfs_at_size_draws_whole_patients():
    patients, labels = np.arange(40) // 2 * 7, np.arange(40)[:, None] < [8, 4, 2]
    found = metrics.cfs_at_size(
        CODES, sparse.csr_array(labels), patients=patients, size=4, draws=40
    )
    masses = [CODES[np.isin(patients, two)].sum(axis=0) for two in combinations([0, 7, 14, 21], 2)]
    possible = [np.exp(stats.entropy(mass)) for mass in masses]
    matches = np.isclose(found[:, :1], possible)
    assert matches.any(axis=1).all() and matches.any(axis=0).all()
    np.testing.assert_allclose(found[:, 1], possible[0])
    assert np.isnan(found[:, 2]).all()


def test_recall_matches_a_loop():
    labels, retrieved = LABELS[:, :-1], np.random.default_rng(0).integers(4, size=(40, 2))
    expected = [
        np.mean([v in got for v in np.flatnonzero(row)]) if row.any() else np.nan
        for row, got in zip(labels, retrieved, strict=True)
    ]
    np.testing.assert_allclose(metrics.recall(retrieved, sparse.csr_array(labels)), expected)
