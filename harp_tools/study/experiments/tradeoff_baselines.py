"""What pursuit is compared with. Each method gives a `Code` over a tree's nodes."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV

from harp_core import HarpError, _logits
from harp_core.hierarchy import Tree
from harp_core.pursuit import Code
from harp_tools.runs.cache import Entry

#: On the summed log-loss, for unit-norm rows. The strongest comes first.
PENALTIES = (0.1, 0.01, 0.001)
MAX_STEPS = 1000


def cached(function: Callable[..., np.ndarray], *arrays: np.ndarray) -> tuple[str, np.ndarray]:
    """A key and `function(*arrays)`. Keyed by content, so that any chapter's arms can share it."""
    content = [[a.shape, a.dtype.str, hashlib.sha256(a.tobytes()).hexdigest()] for a in arrays]
    entry = Entry("photographs", [function.__name__, content], lambda: {"out": function(*arrays)})
    return entry.key, entry.get()["out"]


def nearest(x: np.ndarray, synsets: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """(n,) which of (N, m) synsets is nearest to each (n, m) row, among those allowed to it."""
    a = synsets.astype(x.dtype)
    return np.where(allowed, x @ a.T - np.square(a).sum(axis=1) / 2, -np.inf).argmax(axis=1)


def _path(tree: Tree, ends: np.ndarray, sparsity: int | None) -> Code:
    atoms = tree.paths[ends, :sparsity]
    return Code(atoms, (atoms >= 0).astype(np.float32))


def nearest_mean(x: np.ndarray, tree: Tree, *, sparsity: int | None = None) -> Code:
    """The path towards the nearest class mean, for (n, m) rows."""
    return _path(tree, nearest(x, tree.embeddings, tree.is_leaf), sparsity)


def descend(x: np.ndarray, tree: Tree, *, sparsity: int | None = None) -> Code:
    """Hierarchical nearest neighbour of (n, m) rows: always step to the nearest child."""
    at = np.full(len(x), -1)
    for level in tree.levels[:sparsity]:
        children = tree.parent[level] == at[:, None]
        child = level.start + nearest(x, tree.embeddings[level], children)
        at = np.where(children.any(axis=1), child, at)
    return _path(tree, at, sparsity)


def classify(seen: Code, classes: np.ndarray, new: Code) -> np.ndarray:
    """The classes of `new` codes, by a ridge classifier whose penalty leave-one-out chooses."""
    size = max(seen.atoms.max(), new.atoms.max(), 0) + 1
    used = np.union1d(seen.atoms[seen.atoms >= 0], [0])  # scikit-learn needs at least one column
    z, z_new = (code.matrix(size)[:, used].astype(float).toarray() for code in (seen, new))
    model = RidgeClassifierCV(np.logspace(-3, 2, 6)).fit(z, classes)
    scores = model.decision_function(z_new)
    scores = np.c_[-scores, scores] if scores.ndim == 1 else scores
    # Classes that share a code tie. The first wins, and not the one that rounding favours.
    return model.classes_[(scores >= scores.max(axis=1, keepdims=True) - 1e-8).argmax(axis=1)]


def _halves(classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two folds of the training rows, with each class split evenly."""
    fold = np.argsort(np.argsort(classes, kind="stable")) % 2 == 0
    return fold, ~fold


def _best_penalty(loss: Callable[[int, float], float]) -> float:
    """Weaken the penalty until the held-out `loss(fold, penalty)` rises. Weak ones fit slowly."""
    best, least = PENALTIES[0], np.inf
    for penalty in PENALTIES:
        total = loss(0, penalty) + loss(1, penalty)
        if total >= least:
            break
        best, least = penalty, total
    return best


def softmax_probe(x: np.ndarray, classes: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The classes of `new` rows, by a softmax on (n, m) rows with a cross-validated penalty."""
    # At the intercept's scale the solver needs fewer steps. C undoes the factor.
    m, halves = x.shape[1], _halves(classes)
    x, new = ((rows - x.mean(axis=0)) * m**0.5 for rows in (x, new))
    *folds, final = (LogisticRegression(tol=2e-5, max_iter=MAX_STEPS) for _ in range(3))

    def fit(model: LogisticRegression, rows: np.ndarray | slice, penalty: float) -> Any:
        model.set_params(C=1 / (penalty * m), warm_start=True).fit(x[rows], classes[rows])
        if model.n_iter_.max() >= MAX_STEPS:
            raise HarpError(_logits.UNCONVERGED)
        return model

    def loss(fold: int, penalty: float) -> float:
        held = halves[fold]
        if not np.ptp(classes[~held]):  # one class cannot be fitted
            return 0.0
        model = fit(folds[fold], ~held, penalty)
        return -model.predict_log_proba(x[held])[classes[held, None] == model.classes_].sum()

    return fit(final, slice(None), _best_penalty(loss)).predict(new)


def concept_probes(x: np.ndarray, y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """(m + 1, L) weights and intercepts, with the penalty that cross-validates best in all."""
    mean = x.mean(axis=0)
    axes = np.linalg.eigh((x - mean).T @ (x - mean))[1]  # on which the curvature is near diagonal
    x, halves = (x - mean) @ axes, _halves(classes)
    start = np.zeros((x.shape[1] + 1, y.shape[1]), np.float32)
    start[-1] = special.logit((y.sum(axis=0) + 0.5) / (len(y) + 1))
    latest, by_penalty = [start, start], {}  # each fit starts from an earlier one

    def loss(fold: int, penalty: float) -> float:
        held = halves[fold]
        w = _logits.solve(x[~held], y[~held], penalty, latest[fold], within=0.01)
        latest[fold] = by_penalty[penalty] = w
        z = x[held] @ w[:-1] + w[-1]
        return -special.log_expit(np.where(y[held], z, -z)).sum()

    best = _best_penalty(loss)
    w = _logits.solve(x, y, best, by_penalty[best], within=0.01)
    return np.r_[axes @ w[:-1], [w[-1] - mean @ axes @ w[:-1]]]


def bottleneck(x: np.ndarray, classes: np.ndarray, tree: Tree) -> Callable[..., Code]:
    """Fit a logistic probe for each synset, on (n, m) training rows and their (n,) classes.

    The result, called as `solve(x, sparsity=s)`, keeps the s likeliest synsets that pass one
    half. The likeliest of all is always kept, so that no explanation is empty.
    """
    above = (tree.paths[tree.leaves(classes), :, None] == np.arange(len(tree.parent))).any(axis=1)
    w = cached(concept_probes, x.astype(np.float32), above, classes)[1]

    def solve(x: np.ndarray, *, sparsity: int) -> Code:
        logits = x @ w[:-1] + w[-1]
        atoms = np.argsort(-logits, axis=1)[:, :sparsity]
        chances = special.expit(np.take_along_axis(logits, atoms, axis=1))
        kept = (chances > 0.5) | (np.arange(atoms.shape[1]) == 0)
        return Code(np.where(kept, atoms, -1), chances * kept)

    return solve
