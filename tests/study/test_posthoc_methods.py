"""Each control finds a planted labelling, and only where there is one."""

import numpy as np
import pytest
import torch
from scipy import sparse

from harp_core import metrics
from harp_core.ontology import Ontology, membership
from harp_core.probes import ridge
from harp_tools.study.experiments import posthoc_methods

TREE = Ontology.from_edges(
    [("a", "root"), ("b", "root"), ("a1", "a"), ("a2", "a"), ("b1", "b"), ("a11", "a1")]
)
MATCHERS = [posthoc_methods.spectral_matching, posthoc_methods.graph_matching]
CONCEPTS, ATOMS = 12, 20


def ids(*names):
    return [TREE.index[name] for name in names]


def graph(rng, size):
    upper = np.triu(rng.random((size, size)) ** 3, 1)
    return upper + upper.T


def recovered(control, shuffle):
    """The share of concepts whose planted atom gets their name. The other atoms are noise."""
    rng = np.random.default_rng(0)
    present, planted = rng.random((600, CONCEPTS)) < 0.2, rng.permutation(ATOMS)[:CONCEPTS]
    z = rng.random((600, ATOMS)) * (rng.random((600, ATOMS)) < 0.2)
    z[:, planted] += present * rng.uniform(1, 2, present.shape)
    present = rng.permutation(present) if shuffle else present
    codes, labels = sparse.csr_array(z), sparse.csr_array(present)
    if control is posthoc_methods.nearest_neighbour:
        found = control(rng.normal(size=(ATOMS, 32)), codes, labels)
    elif control is posthoc_methods.linear_projection:
        tangents = rng.normal(size=(CONCEPTS, 16))
        y = present @ tangents
        found = control(ridge(codes[:500], y[:500], codes[500:], y[500:]).weight, tangents)
    else:
        graphs = posthoc_methods.correlation(codes, codes), graph(rng, CONCEPTS)
        found = control(posthoc_methods.correlation(codes, labels), *graphs, 0.1)
    return np.mean(found[planted] == np.arange(CONCEPTS))


@pytest.mark.parametrize(
    "control", [posthoc_methods.nearest_neighbour, posthoc_methods.linear_projection, *MATCHERS]
)
def test_a_planted_labelling_is_recovered_unless_the_labels_are_shuffled(control):
    assert recovered(control, shuffle=False) == 1
    assert recovered(control, shuffle=True) <= 0.25


@pytest.mark.parametrize("match", MATCHERS)
def test_the_graphs_decide_where_the_affinity_cannot(match):
    rng = np.random.default_rng(1)
    concepts, planted = graph(rng, CONCEPTS), rng.permutation(CONCEPTS)
    # Each atom is as close to a wrong concept as to its own.
    affinity = (planted[:, None] // 2 == np.arange(CONCEPTS) // 2).astype(float)
    atoms = concepts[np.ix_(planted, planted)]
    assert (match(affinity, atoms, concepts, 0.9) == planted).all()
    assert (match(affinity, graph(rng, CONCEPTS), concepts, 0.9) != planted).any()


@pytest.mark.parametrize("match", MATCHERS)
@pytest.mark.parametrize("shape", [(5, 3), (3, 5), (1, 1)])
def test_matching_is_one_to_one_even_with_nothing_to_go_on(match, shape):
    found = match(np.zeros(shape), np.eye(shape[0]), np.eye(shape[1]), 0.5)
    assert len(set(found[found >= 0])) == (found >= 0).sum() == min(shape)


def test_correlation_is_numpys_and_a_dead_atom_has_none():
    x = np.random.default_rng(0).random((30, 4)) * [1, 1, 1, 0]
    found = posthoc_methods.correlation(sparse.csr_array(x), sparse.csr_array(x[:, :3]))
    np.testing.assert_allclose(found, [*np.corrcoef(x[:, :3].T), [0, 0, 0]])


def test_kinship_by_hand():
    found = posthoc_methods.kinship(TREE, np.array(ids("a1", "a2", "b1")))
    assert found[0].tolist() == [1, 2 / 4, 1 / 5]


def test_votes_add_up_and_ties_go_to_the_first_concept():
    codes = sparse.csr_array(np.array([[2.0, 2, 3, 9], [0, 0, 1, 0]]))
    found = posthoc_methods.retrieve(codes, np.array([3, 3, 2, -1]), 4, 3)
    assert found.tolist() == [[3, 2, 0], [2, 0, 1]]


def test_the_three_scores_by_hand():
    labels = membership([ids("a1"), ids("a11", "b1"), ids("a2"), []], len(TREE))
    found = [("a", "a11", "a2"), ("a", "b1", "root"), ("a1", "b", "root"), ("a", "b", "a1")]
    found = np.array([ids(*names) for names in found])
    sh, sr = posthoc_methods.hierarchy_precision, posthoc_methods.semantic_recall
    np.testing.assert_allclose(sh(found, labels, TREE), [2 / 3, 2 / 3, 0, np.nan])
    np.testing.assert_allclose(sr(found, labels, TREE), [1, 1 / 2, 0, np.nan])
    # On a diameter, the points tanh(t / 2) lie their difference in t apart.
    t = torch.zeros(len(TREE), 1, dtype=torch.float64)
    t[ids("a", "a1", "a11", "a2", "b", "b1"), 0] = torch.tensor([1.0, 2, 3, 5, -1, -2]).double()
    dw = metrics.distance_weighted_recall(found, labels, (t / 2).tanh())
    np.testing.assert_allclose(dw, [np.exp(-1), (np.exp(-2) + 1) / 2, np.exp(-3), np.nan])
