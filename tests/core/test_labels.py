"""Every function that takes labels gives the right value or a HarpError, whatever their form."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

from harp_core import HarpError, metrics, poincare, probes, sampling, stats
from harp_core.alignment import HarpLoss
from harp_core.anchors import fit_anchors
from harp_core.hierarchy import class_means
from harp_core.inspection import choose_atoms, inspect
from harp_core.model import make_supervision, make_targets
from harp_core.whitening import fit_whitening

rng = np.random.default_rng(0)
CLASSES = rng.integers(0, 3, 60)
Y, Z = CLASSES[:, None] == np.arange(3), rng.random((60, 5))
CODES, POINTS = sparse.csr_array(Z), torch.from_numpy(rng.normal(0, 0.2, (3, 2)))
RETRIEVED = rng.integers(0, 3, (60, 1))
OF_A_MATRIX = {
    "cfs": lambda y: metrics.cfs(Z, y),
    "cfs_null": lambda y: metrics.cfs_null(Z, y, draws=2),
    "cfs_at_size": lambda y: metrics.cfs_at_size(Z, y, patients=np.arange(60), size=5, draws=2),
    "atom_aurocs": lambda y: metrics.atom_aurocs(Z, y),
    "recall": lambda y: metrics.recall(RETRIEVED, y),
    "dw": lambda y: metrics.distance_weighted_recall(RETRIEVED, y, POINTS),
    "supported": lambda y: sampling.supported(y, 20),
    "auroc": lambda y: probes.auroc(Z[:, :3], y),
    "logistic": lambda y: probes.logistic(Z, y, Z, Y).weight,
    "logistic's validation": lambda y: probes.logistic(Z, Y, Z, y).weight,
    "make_targets": lambda y: make_targets(POINTS, y, 1.0).means,
    "flat targets": lambda y: make_targets(POINTS.numpy(), y, None).means,
    "karcher_mean": lambda y: poincare.karcher_mean(POINTS, y),
    "HarpLoss": lambda y: HarpLoss(5, POINTS).targets(y).means,
    "make_supervision": lambda y: make_supervision(y, np.ones(60, bool)).weights(),
    "fit_anchors": lambda y: fit_anchors(Z, y).weight,
    "class_means": lambda y: list(class_means(Z, y).values()),
}
OF_ONE_CONCEPT = {
    "auroc": lambda y: probes.auroc(Z[:, 0], y),
    "delong": lambda y: stats.delong(Z[:, 0], Z[:, 1], y),
    "choose_atoms": lambda y: choose_atoms(CODES, y),
    "inspect": lambda y: inspect(CODES, y, CODES, Y[:, 0], 0.9),
}


@pytest.mark.parametrize("name", OF_A_MATRIX)
def test_every_form_of_0_and_1_gives_one_value(name):
    call, with_zeros = OF_A_MATRIX[name], sparse.csr_array(np.ones(Y.shape))
    with_zeros.data[:] = Y.ravel()
    forms = [Y, Y.astype(int), Y.astype("f4"), Y.tolist(), pd.DataFrame(Y), sparse.coo_matrix(Y)]
    for labels in [*forms, with_zeros]:
        np.testing.assert_allclose(call(labels), call(sparse.csr_array(Y)), rtol=1e-6)


@pytest.mark.parametrize("name", OF_A_MATRIX)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_other_values_are_refused(name, form):
    for value in (-1, np.nan, 2):
        labels = Y.astype(float)
        labels[7, 1] = value
        with pytest.raises(HarpError, match="Labels must be"):
            OF_A_MATRIX[name](form(labels))


@pytest.mark.parametrize("name", sorted(OF_A_MATRIX.keys() - {"class_means"}))
def test_class_numbers_and_names_are_refused(name):
    for labels in (CLASSES, CLASSES[:, None], CLASSES % 2, np.array(list("abc"))[CLASSES]):
        with pytest.raises(HarpError, match="abels"):
            OF_A_MATRIX[name](labels)


@pytest.mark.parametrize("name", OF_ONE_CONCEPT)
def test_one_concepts_labels_are_checked_too(name):
    for labels in (CLASSES, CLASSES - 1, np.where(CLASSES, 1, np.nan), Y[:, :1], Y[1:, 0]):
        with pytest.raises(HarpError, match="abels"):
            OF_ONE_CONCEPT[name](labels)


def test_a_blank_in_a_pandas_table_is_refused():
    with pytest.raises(HarpError, match="Labels must be"):
        metrics.cfs(Z, pd.DataFrame(Y, dtype="boolean").mask(Y))


def test_class_means_of_integer_features_and_class_numbers():
    x = rng.integers(0, 256, (60, 4), dtype=np.uint8)
    found = class_means(x, 2 * CLASSES, unit=False)
    assert list(found) == [0, 2, 4]
    np.testing.assert_allclose(list(found.values()), pd.DataFrame(x).groupby(CLASSES).mean())
    unit = pd.DataFrame(x / np.linalg.norm(x, axis=1, keepdims=True)).groupby(CLASSES).mean()
    np.testing.assert_allclose(list(class_means(x, CLASSES).values()), unit, rtol=1e-5)
    with pytest.raises(HarpError, match="0 or more"):
        class_means(x, CLASSES - 1)


@pytest.mark.parametrize("classes", [Y, CLASSES[1:], CLASSES - 1, np.where(CLASSES, 1, np.nan)])
def test_whitening_takes_one_known_class_for_each_row(classes):
    with pytest.raises(HarpError, match="one class for each of the 60 rows"):
        fit_whitening(Z, classes)
