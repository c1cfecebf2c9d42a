"""Pursuit's baselines, against scikit-learn and naive loops."""

import numpy as np
import pytest
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV
from sklearn.neighbors import NearestCentroid

from harp_core import probes
from harp_core.hierarchy import class_means, make_tree, unit_rows
from harp_core.ontology import Ontology, membership
from harp_tools.study.experiments import tradeoff_baselines

GRAPH = Ontology.from_edges(map(tuple, ["Ar", "Br", "ar", "bA", "cA", "CB", "dB", "eC", "fC"]))
rng = np.random.default_rng(0)
CLASSES = np.tile([GRAPH.index[name] for name in "abcdef"], 30)
X = unit_rows(rng.normal(size=(len(GRAPH), 6))[CLASSES] + 1.5 * rng.normal(size=(180, 6)))
TREE = make_tree(GRAPH, class_means(X, membership(CLASSES[:, None], len(GRAPH))))


def test_nearest_mean_matches_scikit_learn():
    ends = tradeoff_baselines.nearest_mean(X, TREE).atoms.max(axis=1)
    np.testing.assert_array_equal(TREE.concepts[ends], NearestCentroid().fit(X, CLASSES).predict(X))


def test_descend_steps_to_the_nearest_child():
    for x, found in zip(X, tradeoff_baselines.descend(X, TREE).atoms, strict=True):
        path = [-1]
        while len(below := np.flatnonzero(TREE.parent == path[-1])):
            path.append(below[np.linalg.norm(TREE.embeddings[below] - x, axis=1).argmin()])
        assert found[found >= 0].tolist() == path[1:]


@pytest.mark.parametrize("exclusive", [True, False])
def test_logits_match_scikit_learn(exclusive, monkeypatch):
    monkeypatch.setattr(tradeoff_baselines, "PENALTIES", (1000, 0.1))  # the first must lose
    y = CLASSES[:, None] == np.unique(CLASSES)
    logits = tradeoff_baselines.fit_logits(X, y, exclusive=exclusive, groups=CLASSES)(X)
    model = LogisticRegression(C=10, tol=1e-8, max_iter=1000)
    if exclusive:
        found, expected = special.softmax(logits, axis=1), model.fit(X, CLASSES).predict_proba(X)
    else:
        found = special.expit(logits)
        expected = np.transpose([model.fit(X, column).predict_proba(X)[:, 1] for column in y.T])
    np.testing.assert_allclose(found, expected, atol=0.01)


def test_bottleneck_keeps_the_likeliest():
    code = tradeoff_baselines.bottleneck(np.array([[1.0, 3, 2], [-2, -1, -3]]), 2)
    assert code.atoms.tolist() == [[1, 2], [1, -1]]
    np.testing.assert_allclose(code.values, special.expit([[3, 2], [-1, -np.inf]]))


@pytest.mark.parametrize("classes", [CLASSES, CLASSES % 2])
def test_classify_matches_scikit_learn(classes):
    x = np.c_[np.zeros(180), X]
    expected = RidgeClassifierCV(np.logspace(-3, 2, 6)).fit(x[:120], classes[:120]).predict(x[120:])
    codes = sparse.csr_array(x)
    np.testing.assert_array_equal(
        probes.classify(codes[:120], classes[:120], codes[120:]), expected
    )


def test_empty_codes_give_the_commonest_class():
    empty = sparse.csr_array((3, 4))
    assert probes.classify(empty, np.array([2, 5, 5]), empty).tolist() == [5, 5, 5]
