"""Synset embeddings, the dictionary and its orthogonalised atoms."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harp_core import HarpError, hierarchy
from harp_core.hierarchy import Tree, class_means, make_tree
from harp_core.ontology import Ontology, membership


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.integers(0, 10**6), st.sampled_from([2, 12]))
def test_random_graphs_become_sound_trees(seed, width):
    rng = np.random.default_rng(seed)
    edges = [(str(v), str(p)) for v in range(1, 20) for p in rng.choice(v, rng.integers(3))]
    graph = Ontology.from_edges(edges)
    classes = rng.permutation(len(graph))[: rng.integers(2, len(graph))]
    means = {int(v): rng.normal(size=width) for v in classes}
    tree = make_tree(graph, means)
    assert tree.is_leaf.sum() == len(means)
    np.testing.assert_array_equal(tree.embeddings[tree.leaves(classes)], list(means.values()))
    for j, padded in enumerate(tree.paths):
        path = padded[padded >= 0]
        assert [-1, *path] == [*tree.parent[path], j]
        atoms, q = tree.atoms[path], tree.basis.directions[path]
        np.testing.assert_allclose(atoms.sum(axis=0), tree.embeddings[j], atol=1e-12)
        if not tree.is_leaf[j]:
            np.testing.assert_allclose(
                tree.embeddings[tree.parent == j].mean(0), tree.embeddings[j]
            )
        np.testing.assert_allclose(q @ q.T, np.diag(q.any(axis=1)), atol=1e-5)
        assert q.any(axis=1).sum() == np.linalg.matrix_rank(atoms, tol=1e-9)
        np.testing.assert_allclose(tree.basis.mix[j, : len(path)] @ atoms, q[-1], atol=1e-4)
        length = tree.basis.cosines[j] * np.linalg.norm(atoms[-1])
        assert 0 <= length == pytest.approx(q[-1] @ atoms[-1], abs=1e-5)


@pytest.mark.parametrize("unit", [True, False])
def test_class_means(unit, monkeypatch):
    monkeypatch.setattr(hierarchy, "CHUNK", 2)
    x = np.array([[3, 4], [0, 0], [0, 2], [9, 9], [-5, 0]], np.float16)
    means = class_means(x, membership([[0], [0], [0, 2], [], [2]], 4), unit=unit)
    expected = [[0.2, 0.6], [-0.5, 0.5]] if unit else [[1, 2], [-2.5, 1]]
    assert list(means) == [0, 2]
    np.testing.assert_allclose(list(means.values()), expected, atol=1e-6)


def test_class_means_never_copy_the_features(monkeypatch):
    monkeypatch.setattr(hierarchy, "CHUNK", 64)
    x, labels = np.ones((4000, 256), np.float32), membership([[0], [1]] * 2000, 2)
    tracemalloc.start()
    class_means(x, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 4


def test_refusals():
    chain = Ontology.from_edges((str(v + 1), str(v)) for v in range(64))
    pair, one = Ontology.from_edges([("a", "r"), ("b", "r")]), np.ones(2)
    with pytest.raises(HarpError, match="64 levels"):
        make_tree(chain, {1: one, 2: one})
    with pytest.raises(HarpError, match="two classes"):
        make_tree(pair, {1: one})
    with pytest.raises(HarpError, match="NaN"):
        make_tree(pair, {1: one, 2: np.nan * one})
    with pytest.raises(HarpError, match="breadth-first"):
        Tree(np.array([-1, 0, -1]), np.eye(3), np.arange(3))
