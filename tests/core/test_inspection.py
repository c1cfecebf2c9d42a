"""Atoms to inspect counts planted fragments, and resists the tricks that lower CFS."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import roc_auc_score

from harp_core.inspection import choose_atoms, inspect


def planted(fragments, seed, rows=1200):
    """The concept's rows take turns among its atoms; 20 further atoms are noise."""
    rng = np.random.default_rng(seed)
    codes = (rng.random((rows, fragments + 20)) < 0.1) * rng.uniform(1, 2, (rows, fragments + 20))
    labels = np.arange(rows) < 240
    codes[:, :fragments] = 0
    codes[np.arange(240), np.arange(240) % fragments] = rng.uniform(1, 2, 240)
    return codes, labels


def counted(fragments, change=lambda codes, labels: codes, reference=1.0):
    parts = [planted(fragments, seed) for seed in (0, 1)]
    (z, y), (z_val, y_val) = ((sparse.csr_array(change(*p)), p[1]) for p in parts)
    return inspect(z, y, z_val, y_val, reference)


@pytest.mark.parametrize("fragments", [1, 2, 4, 8, 12])
def test_it_counts_planted_fragments(fragments):
    found = counted(fragments)
    assert found.count == math.ceil(0.85 * fragments)
    assert set(found.atoms[:fragments]) == set(range(fragments))


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(0, 1000))
def test_rescaling_atoms_changes_nothing(seed):
    scales = 10 ** np.random.default_rng(seed).uniform(-4, 4, 28)
    before, after = counted(8), counted(8, lambda codes, labels: codes * scales)
    assert (after.count, list(after.atoms)) == (before.count, list(before.atoms))


def test_an_always_on_atom_is_no_help_even_if_it_separates_the_concept():
    found = counted(8, lambda codes, labels: np.column_stack([codes, 100 + labels]))
    assert found.count == counted(8).count and 28 not in found.atoms


def test_it_says_why_there_is_no_count():
    for found, words in [
        (counted(24), "not reached"),
        (counted(2, lambda codes, labels: 0 * codes), "not reached"),
        (counted(2, reference=0.52), "near chance"),
        (counted(2, reference=np.nan), "lack a class"),
    ]:
        assert found.count is None and words in found.status


def test_training_rows_of_one_class_are_the_reason_given():
    codes, labels = planted(2, 0)
    z = sparse.csr_array(codes)
    assert inspect(z, labels & False, z, labels, 0.9).status == "the training rows lack a class"


def test_the_first_atom_has_the_best_auroc():
    rng = np.random.default_rng(0)
    labels = rng.random(500) < 0.2
    codes = (rng.normal(size=(500, 30)) + labels[:, None] * rng.random(30) - 1).clip(0)
    aurocs = [roc_auc_score(labels, column) for column in codes.T]
    found = choose_atoms(sparse.csr_array(codes), labels)
    assert found.atoms[0] == np.argmax(aurocs)
    assert roc_auc_score(labels, found.scores(sparse.csr_array(codes), 1)) == max(aurocs)
