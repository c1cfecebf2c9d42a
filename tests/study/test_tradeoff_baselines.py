"""Pursuit's baselines, against scikit-learn and naive loops."""

import numpy as np
import pytest
from scipy import special
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV
from sklearn.model_selection import GridSearchCV, PredefinedSplit

from harp_core import HarpError, _logits
from harp_core.hierarchy import class_means, make_tree, unit_rows
from harp_core.ontology import Ontology, membership
from harp_core.pursuit import Code
from harp_tools.study.experiments import tradeoff_baselines

GRAPH = Ontology.from_edges(map(tuple, ["Ar", "Br", "ar", "bA", "cA", "CB", "dB", "eC", "fC"]))
rng = np.random.default_rng(0)
CLASSES = np.tile([GRAPH.index[name] for name in "abcdef"], 30)
X = unit_rows(rng.normal(size=(len(GRAPH), 6))[CLASSES] + 1.5 * rng.normal(size=(180, 6)))
TREE = make_tree(GRAPH, class_means(X, membership(CLASSES[:, None], len(GRAPH))))


@pytest.mark.parametrize("sparsity", [None, 2])
def test_descend_steps_to_the_nearest_child(sparsity):
    code = tradeoff_baselines.descend(X, TREE, sparsity=sparsity)
    for x, found in zip(X, code.atoms, strict=True):
        path = [-1]
        while len(below := np.flatnonzero(TREE.parent == path[-1])):
            path.append(below[np.linalg.norm(TREE.embeddings[below] - x, axis=1).argmin()])
        assert found[found >= 0].tolist() == path[1:][:sparsity]


def test_concept_probes_match_scikit_learn(monkeypatch):
    monkeypatch.setattr(tradeoff_baselines, "PENALTIES", (1000, 0.1, 500))  # 0.1 must win
    y = CLASSES[:, None] == np.unique(CLASSES)
    w = tradeoff_baselines.concept_probes(X, y, CLASSES)
    model = LogisticRegression(C=10, tol=1e-8, max_iter=1000)
    expected = np.transpose([model.fit(X, column).predict_proba(X)[:, 1] for column in y.T])
    np.testing.assert_allclose(special.expit(X @ w[:-1] + w[-1]), expected, atol=0.003)


def test_the_softmax_has_the_penalty_that_a_grid_search_finds(monkeypatch):
    monkeypatch.setattr(tradeoff_baselines, "PENALTIES", penalties := (30, 0.3, 0.0001))
    folds = PredefinedSplit(np.arange(len(X)) // 6 % 2)
    model, grid = LogisticRegression(tol=1e-8, max_iter=1000), {"C": 1 / np.array(penalties)}
    search = GridSearchCV(model, grid, scoring="neg_log_loss", cv=folds).fit(X, CLASSES)
    assert search.best_index_ == 1
    new = unit_rows(np.random.default_rng(1).normal(size=(300, 6)))
    found = tradeoff_baselines.softmax_probe(X, CLASSES, new)
    np.testing.assert_array_equal(found, search.predict(new))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_probe_that_stops_short_is_refused(monkeypatch):
    monkeypatch.setattr(tradeoff_baselines, "MAX_STEPS", 1)
    monkeypatch.setattr(_logits, "MAX_STEPS", 1)
    with pytest.raises(HarpError, match="did not converge"):
        tradeoff_baselines.softmax_probe(X, CLASSES, X)
    with pytest.raises(HarpError, match="did not converge"):
        tradeoff_baselines.concept_probes(X, CLASSES[:, None] == np.unique(CLASSES), CLASSES)


@pytest.mark.parametrize("count", [2, 6])
def test_one_row_of_each_class_is_enough(count):
    x, classes = X[:count], CLASSES[:count]
    w = tradeoff_baselines.concept_probes(x, np.eye(count, dtype=bool), classes)
    assert (x @ w[:-1] + w[-1]).argmax(axis=1).tolist() == list(range(count))
    np.testing.assert_array_equal(tradeoff_baselines.softmax_probe(x, classes, x), classes)


def test_bottleneck_keeps_the_likeliest(monkeypatch):
    def identity(x, y, classes):
        paths = {"".join(GRAPH.names[v] for v in TREE.concepts[row]) for row in y}
        assert paths == {"a", "Ab", "Ac", "Bd", "BCe", "BCf"}
        return np.eye(4, 3)

    monkeypatch.setattr(tradeoff_baselines, "concept_probes", identity)
    monkeypatch.setattr(tradeoff_baselines, "cached", lambda f, *arrays: ("", f(*arrays)))
    solve = tradeoff_baselines.bottleneck(X, CLASSES, TREE)
    code = solve(np.array([[1.0, 3, 2], [-2, -1, -3]]), sparsity=2)
    assert code.atoms.tolist() == [[1, 2], [1, -1]]
    np.testing.assert_allclose(code.values, special.expit([[3, 2], [-1, -np.inf]]))


@pytest.mark.parametrize("classes", [CLASSES, CLASSES % 2])
def test_classify_matches_scikit_learn(classes):
    x = np.c_[np.zeros(180), X]
    expected = RidgeClassifierCV(np.logspace(-3, 2, 6)).fit(x[:120], classes[:120]).predict(x[120:])
    train, new = (Code(np.indices(part.shape)[1], part) for part in (x[:120], x[120:]))
    np.testing.assert_array_equal(tradeoff_baselines.classify(train, classes[:120], new), expected)


def test_of_classes_that_share_a_code_the_first_wins():
    classes = np.random.default_rng(0).permutation(600) % 60
    code = Code(classes[:, None] // 5, np.ones((600, 1)))
    found = tradeoff_baselines.classify(code, classes, code)
    np.testing.assert_array_equal(found, classes // 5 * 5)


def test_empty_codes_give_the_commonest_class():
    empty = Code(np.full((3, 4), -1), np.zeros((3, 4)))
    assert tradeoff_baselines.classify(empty, np.array([2, 5, 5]), empty).tolist() == [5, 5, 5]
