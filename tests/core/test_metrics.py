"""CFS, DW@K and the reconstruction error, against closed forms and the paper's sums."""

import math

import geoopt
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from scipy.stats import entropy

from harp_core import HarpError, metrics, sampling
from harp_core._blocks import CHUNK
from harp_core.dictionary import Dictionary
from harp_core.ontology import membership

examples = settings(derandomize=True, deadline=None, max_examples=40, database=None)
CODES = arrays(float, (6, 5), elements=st.just(0.0) | st.floats(0.01, 100), fill=st.nothing())
LABELS = arrays(bool, (6, 3), fill=st.nothing())


@pytest.mark.parametrize(
    ("codes", "wanted"),
    [
        ([[3, 0, 0], [5, 0, 0]], 1),
        (np.eye(7), 7),
        ([[2, 1, 0], [0, 0, 1]], 2**1.5),
        ([[3, 0], [0, 1]], 4 / 3**0.75),  # mass is pooled: rows are not normalised first
    ],
)
def test_cfs_closed_forms(codes, wanted):
    assert metrics.cfs(np.array(codes), np.ones((len(codes), 1), bool)) == pytest.approx([wanted])


@examples
@given(CODES, LABELS)
def test_cfs_is_equations_10_to_12_wherever_there_is_mass(codes, labels):
    wanted = []
    for members in labels.T:
        mass = [sum(codes[i, j] for i in np.flatnonzero(members)) for j in range(5)]
        p = [value / (sum(mass) + 1e-12) for value in mass]
        wanted.append(math.exp(-sum(q * math.log(q + 1e-12) for q in p)) if any(mass) else np.nan)
    for form in (np.asarray, sparse.csr_array, sparse.csc_array):
        np.testing.assert_allclose(metrics.cfs(form(codes), form(labels)), wanted, rtol=1e-8)


@examples
@given(CODES, LABELS, st.floats(1e-20, 1e20), st.permutations(range(5)))
def test_cfs_ignores_scale_order_repeats_and_dead_atoms(codes, labels, scale, order):
    changed = np.pad(np.tile(scale * codes[::-1, order], (2, 1)), ((0, 0), (0, 3)))
    found = metrics.cfs(changed, np.tile(labels[::-1], (2, 1)))
    np.testing.assert_allclose(found, metrics.cfs(codes, labels))


@examples
@given(CODES, LABELS)
def test_cfs_is_bounded_by_the_atoms_used_and_doubles_when_each_is_split(codes, labels):
    found, used = metrics.cfs(codes, labels), (labels.T @ codes > 0).sum(1)
    assert ((found >= 1 - 1e-9) & (found <= used + 1e-9))[used > 0].all()
    np.testing.assert_allclose(metrics.cfs(np.hstack([codes, codes]), labels), 2 * found)


def test_a_concept_that_never_fires_is_undefined_rather_than_perfect():
    found = metrics.cfs(np.array([[0.0, 0], [1, 1]]), np.eye(2, 3, dtype=bool))
    np.testing.assert_allclose(found, [np.nan, 2, np.nan])


@pytest.mark.parametrize(
    ("codes", "message"),
    [([[-1.0]], "negative"), ([[np.nan]], "NaN"), ([[1.0], [1.0]], "labels, not 2")],
)
def test_codes_that_make_no_sense_are_refused(codes, message):
    with pytest.raises(HarpError, match=message):
        metrics.cfs(np.array(codes), np.ones((1, 1), bool))


def test_support_counts_from_tau_inclusive():
    labels = membership([[0, 1, 2], [1, 2], [2]], 4)
    assert sampling.supported(labels, 2).tolist() == [1, 2]
    with pytest.raises(HarpError, match="most frequent has 3"):
        sampling.supported(labels, 4)


def test_the_null_draws_whole_patients():
    patients = np.arange(120) // 3
    codes, labels = np.eye(40)[patients], (patients < 10)[:, None]  # an atom for each patient
    np.testing.assert_allclose(
        metrics.cfs_null(codes, labels, patients=patients, draws=5), np.full((5, 1), 10)
    )
    assert metrics.cfs_null(codes, labels, draws=5).min() > 15


def test_a_gathered_concept_lies_below_its_null():
    codes = np.eye(30)[np.r_[np.zeros(20, int), np.arange(100) % 30]]
    labels = (np.arange(120) < 20)[:, None]
    assert metrics.cfs(codes, labels) == 1 and metrics.cfs_null(codes, labels).min() > 4


@pytest.mark.parametrize("c", [1.0, 2.0])
def test_distance_weighted_recall_is_equation_13(c):
    rng, ball = np.random.default_rng(0), geoopt.PoincareBall(torch.tensor(c).double())
    points = ball.expmap0(torch.from_numpy(rng.normal(0, 0.6, (12, 3))))
    sets = [[], *(rng.choice(np.arange(2, 12), n % 4, replace=False) for n in range(15)), []]
    retrieved = np.array([rng.choice(12, 3, replace=False) for _ in sets])
    wanted = [
        np.mean([max(math.exp(-ball.dist(points[v], points[t])) for v in found) for t in truth])
        if len(truth)
        else np.nan
        for found, truth in zip(retrieved, sets, strict=True)
    ]
    found = metrics.distance_weighted_recall(retrieved, membership(sets, 12), points, curvature=c)
    np.testing.assert_allclose(found, wanted, rtol=1e-6)


def test_distance_weighted_recall_is_undefined_where_no_row_has_a_concept():
    points, labels = torch.zeros(3, 2).double(), membership([[], []], 3)
    assert np.isnan(metrics.distance_weighted_recall(np.zeros((2, 1), int), labels, points)).all()


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f4", ">f2"])
def test_codes_and_errors_follow_equation_1_across_chunks(dtype):
    rng = np.random.default_rng(0)
    e, b_e, d, b_d = (rng.normal(size=shape).astype("f4") for shape in ((6, 4), 6, (6, 4), 4))
    weights = {"encoder": e, "encoder_bias": b_e, "decoder": d, "decoder_bias": b_d}
    dictionary = Dictionary(**{name: torch.from_numpy(w) for name, w in weights.items()}, k=3)
    features = rng.normal(size=(CHUNK + 50, 4)).astype(dtype)
    rows = rng.permutation(len(features))[:-10]
    x = features[rows].astype(float)
    z = np.maximum(x @ e.T + b_e, 0)
    z[z < np.sort(z)[:, [-3]]] = 0
    codes = dictionary.encode(features, rows)
    np.testing.assert_allclose(codes.toarray(), z, atol=1e-5)
    assert codes.nnz == np.count_nonzero(z) < 3 * len(rows)
    np.testing.assert_allclose(metrics.firing_rates(codes), (z > 0).mean(0))
    errors, spreads = metrics.squared_errors(dictionary, features, rows)
    np.testing.assert_allclose(errors, np.square(x - z @ d - b_d).mean(1), rtol=1e-3)
    assert spreads.mean() == pytest.approx(x.var(0).mean())
    with pytest.raises(HarpError, match="rows of 4 values"):
        dictionary.encode(features[:, :3])
    with pytest.raises(HarpError, match="NaN"):
        dictionary.encode(np.full((1, 4), np.nan))


def test_a_concept_that_is_only_a_view_is_not_below_a_null_that_keeps_views():
    views = np.arange(200) % 2
    codes, labels = np.eye(2)[views], ((views == 0) & (np.arange(200) < 80))[:, None]
    assert metrics.cfs(codes, labels) == 1 and metrics.cfs_null(codes, labels).min() > 1.8
    np.testing.assert_allclose(metrics.cfs_null(codes, labels, views=views), 1)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_replicates_are_the_cfs_of_the_rows_that_remain(kind):
    rng = np.random.default_rng(0)
    codes = rng.random((60, 40)) * (rng.random((60, 40)) < 0.1)
    labels = rng.random((60, 3)) < [0.5, 0.2, 0]
    labels[0, 2] = codes[0, 0] = 1  # a concept that one replicate loses whole
    groups = np.arange(60) % 5 == np.arange(5)[:, None]
    parts = (kind(labels[gone].T @ codes[gone]) for gone in groups)
    replicates = metrics.cfs_replicates(kind(labels.T @ codes), parts)
    masses = [labels[kept].T @ codes[kept] for kept in (np.ones(60, bool), *~groups)]
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(replicates, np.exp(entropy(masses, axis=-1)))
    assert np.isnan(replicates).sum() == 1


def test_the_best_atom_is_chosen_without_the_held_out_rows():
    codes = np.array([[0, 0, 2, 1], [0, 0, 3, 0], [0, 0, 0, 2], [0, 0, 1, 3]])
    labels = np.array([[1, 0], [1, 0], [0, 1], [0, 1]])
    held_out = sparse.csr_array([[9, 8, 7, 6]])
    assert metrics.best_atom(codes, labels, held_out).tolist() == [[7, 6]]
