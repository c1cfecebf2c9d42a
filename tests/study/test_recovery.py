"""The constructed hierarchy, and the measures of the two conditions and the proposition."""

from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import cosine

from harp_core import pursuit
from harp_core.hierarchy import Tree
from harp_tools.study.experiments import recovery

#: Uneven, with a crowd, an only child and a pair.
PARENT = np.array([-1, -1, -1, 0, 0, 0, 1, 3, 3])
UNEVEN = Tree(PARENT, np.random.default_rng(0).normal(size=(9, 8)), np.arange(9))


def test_the_ideal_tree_meets_both_conditions():
    tree = recovery.ideal_tree()
    points, below = tree.embeddings, tree.parent >= 0
    assert points.shape == (sum(3**d for d in range(1, 8)), 50)
    assert np.abs((tree.atoms * points[tree.parent]).sum(axis=1)[below]).max() < 1e-6
    assert recovery.orthogonality(tree) < 1e-6
    # Balls around siblings, each holding a whole subtree, do not meet.
    radius = np.zeros(len(points))
    for above in tree.paths.T:
        distance = np.linalg.norm(points - points[above], axis=1)
        np.maximum.at(radius, above[above >= 0], distance[above >= 0])
    for a, b in combinations(np.arange(len(points)).reshape(-1, 3).T, 2):
        assert (tree.parent[a] == tree.parent[b]).all()
        assert (radius[a] + radius[b] < np.linalg.norm(points[a] - points[b], axis=1)).all()
    x, leaves = recovery.noisy_leaves(tree, noise=0, count=100)
    assert recovery.clustering(tree, x, leaves) == 1
    for code in (pursuit.exact(x, tree), pursuit.beam(x, tree)):
        np.testing.assert_array_equal(code.atoms, tree.paths[leaves])
        np.testing.assert_allclose(code.values, 1, atol=1e-3)


@pytest.mark.parametrize("tree", [UNEVEN, recovery.ideal_tree(depth=3, width=8)])
def test_the_measures_match_loops(tree):
    x, leaves = recovery.noisy_leaves(tree, noise=2, count=60, seed=1)
    wrong, clustered = [], []
    for row, padded in zip(x, tree.paths[leaves], strict=True):
        path = padded[padded >= 0]
        for t, node in enumerate(path):
            prefix = tree.atoms[path[:t]].T
            siblings = np.flatnonzero(tree.parent == tree.parent[node])
            residual = row - prefix @ np.linalg.lstsq(prefix, row)[0]
            c = np.abs(tree.atoms @ residual) / np.linalg.norm(tree.atoms, axis=1)
            wrong.append([c.argmax() not in path, siblings[c[siblings].argmax()] != node])
            if node != path[-1] and len(siblings) > 1:
                distances = np.linalg.norm(tree.embeddings[siblings] - row, axis=1)
                clustered.append(siblings[distances.argmin()] == node)
    rates = recovery.wrong_atom_rates(tree, x, leaves)
    assert [rates["OMP"], rates["HB-OMP"]] == pytest.approx(np.mean(wrong, axis=0))
    assert recovery.clustering(tree, x, leaves) == pytest.approx(np.mean(clustered))
    a = tree.embeddings
    cosines = [1 - cosine(a[j] - a[i], a[i]) for j, i in enumerate(tree.parent) if i >= 0]
    assert recovery.orthogonality(tree) == pytest.approx(np.abs(cosines).mean(), abs=1e-6)


@pytest.mark.parametrize("tree", [UNEVEN, recovery.ideal_tree(depth=3, width=8, decay=0.9)])
def test_the_cones_match_loops(tree):
    def angle(i, j):
        return np.arccos(np.clip(1 - cosine(tree.embeddings[i], tree.embeddings[j]), -1, 1))

    nodes = range(len(tree.parent))
    below = [[k for k in nodes if k != i and i in tree.paths[k]] for i in nodes]
    kin = [[j for j in nodes if j != i and tree.parent[j] == tree.parent[i]] for i in nodes]
    width = [max((angle(i, k) for k in below[i]), default=0) for i in nodes]
    nested = [
        all(angle(k, i) <= angle(k, j) for j in kin[i]) for i in nodes if kin[i] for k in below[i]
    ]
    pairs = [(i, j) for i in nodes for j in kin[i] if below[i] or below[j]]
    disjoint = [angle(i, j) > width[i] + width[j] for i, j in pairs]
    assert recovery.cones(tree) == pytest.approx(
        {"nested": np.mean(nested), "disjoint": np.mean(disjoint)}
    )


def test_with_positive_steps_a_row_opposite_to_a_child_no_longer_chooses_it():
    flat = Tree(np.full(3, -1), np.eye(3), np.arange(3))
    x = np.array([[-0.9, 0.3, 0.1]])
    for positive, chosen in ((False, 0), (True, 1)):
        rates = recovery.wrong_atom_rates(flat, x, np.array([1]), positive=positive)
        assert list(rates.values()) == [1 - chosen] * 2
        for width in (1, 3):
            assert pursuit.beam(x, flat, beam_width=width, positive=positive).atoms == [[chosen]]


def test_a_wide_beam_with_positive_steps_is_the_exact_solver():
    tree = recovery.ideal_tree(depth=3, width=8, decay=0.9)
    x = recovery.noisy_leaves(tree, noise=3, count=200)[0]
    wide, narrow = (pursuit.beam(x, tree, beam_width=b, positive=True).atoms for b in (27, 1))
    np.testing.assert_array_equal(wide, pursuit.exact(x, tree).atoms)
    assert (wide != narrow).any() and (wide != pursuit.beam(x, tree, beam_width=27).atoms).any()
