"""The anchored method's detectors, and that training leaves them in place."""

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.linear_model import Ridge

from harp_core import HarpError
from harp_core.anchors import fit_anchors
from harp_core.settings import Settings
from harp_core.training import train
from harp_tools.train import train_dictionary

RNG = np.random.default_rng(0)
LABELS = RNG.random((600, 2)) < [0.3, 0.02]
X = (100 + 20 * (RNG.normal(size=(600, 10)) + LABELS @ RNG.normal(size=(2, 10)))).astype("f4")
ROWS = np.arange(500)


def test_detectors_are_ridge_regressions_cut_at_their_rates():
    weight, bias = (
        t.numpy() for t in fit_anchors(X, LABELS[ROWS], rows=ROWS, penalty=0.5, rate=0.2)
    )
    x = X[ROWS].astype(float) - X[ROWS].mean(0)
    theirs = Ridge(0.5 * len(ROWS)).fit(x / x.std(), LABELS[ROWS]).coef_
    unit = [w / np.linalg.norm(w, axis=1, keepdims=True) for w in (weight, theirs)]
    np.testing.assert_allclose(*unit, atol=1e-4)
    fires, without = X[ROWS] @ weight.T + bias > 0, ~LABELS[ROWS]
    rates = (fires & without).sum(0) / without.sum(0)
    np.testing.assert_allclose(rates, [0.2, 3.5 * LABELS[ROWS, 1].mean()], atol=0.005)


@pytest.mark.parametrize("options", [{}, {"pre_bias": True}, {"unit_atoms": True, "centre": False}])
def test_training_keeps_the_anchors_and_k(options):
    anchors = fit_anchors(X, LABELS[ROWS], rows=ROWS)
    settings = Settings(method="anchored", atoms=16, k=4, epochs=3, batch_size=50, **options)
    dictionary = train(X, settings, targets=anchors, rows=ROWS).dictionary
    torch.testing.assert_close(dictionary.encoder[:2], anchors.weight)
    torch.testing.assert_close(dictionary.encoder_bias[:2], anchors.bias, atol=1e-3, rtol=1e-5)
    assert np.diff(dictionary.encode(X).indptr).max() == 4


def test_it_needs_anchors_and_both_classes():
    with pytest.raises(HarpError, match="needs Anchors"):
        train(X, Settings(method="anchored", atoms=16, k=4))
    with pytest.raises(HarpError, match="with and without"):
        fit_anchors(X, np.ones((500, 1), bool), rows=ROWS)


def test_it_trains_on_labels_that_no_ontology_has(tiny, tmp_path):
    data, out = tiny.pop("data"), tmp_path / "out"
    del tiny["ontology"]
    rows = tmp_path / "data" / "rows.csv"
    rows.write_text(rows.read_text().replace("nodule", "my own label"))
    train_dictionary(data, "anchored", out, parameters=tiny)
    assert "my own label" in (out / "harp.json").read_text()


def test_rows_can_be_a_mask_or_all_but_must_match_the_labels():
    wanted, mask = fit_anchors(X, LABELS[ROWS], rows=ROWS), np.arange(600) < 500
    torch.testing.assert_close(fit_anchors(X, LABELS[ROWS], rows=mask), wanted)
    torch.testing.assert_close(fit_anchors(X[ROWS], LABELS[ROWS]), wanted)
    with pytest.raises(HarpError, match="600 rows of labels for 500"):
        fit_anchors(X, LABELS, rows=ROWS)


def test_sparse_labels_and_several_passes_give_the_same_anchors(monkeypatch):
    rng = np.random.default_rng(0)
    x, labels = rng.normal(size=(300, 5)), rng.random((300, 7)) < 0.2
    whole = fit_anchors(x, labels)
    monkeypatch.setattr("harp_core.anchors.HELD", 900)
    torch.testing.assert_close(fit_anchors(x, sparse.csr_array(labels)), whole)
