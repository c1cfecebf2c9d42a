"""What pursuit is compared with, and the classifier that reads any of their codes."""

from typing import Any

import numpy as np
import torch
from scipy import special

from harp_core.hierarchy import Tree
from harp_core.probes import Linear
from harp_core.pursuit import Code

__all__: list[str] = []

#: On the summed log-loss, for unit-norm rows. The strongest comes first.
PENALTIES = (0.1, 0.01, 0.001)


def _path(tree: Tree, ends: np.ndarray) -> Code:
    return Code(tree.paths[ends], (tree.paths[ends] >= 0).astype(np.float32))


def closeness(x: np.ndarray, tree: Tree) -> np.ndarray:
    """(n, N) in the type of x, falling as the distance from each synset rises."""
    embeddings = tree.embeddings.astype(x.dtype)
    return x @ embeddings.T - np.square(embeddings).sum(axis=1) / 2


def nearest_allowed(close: np.ndarray, level: slice, allowed: np.ndarray) -> np.ndarray:
    """(n,) each row's nearest node among those of a level that it is allowed."""
    return np.where(allowed, close[:, level], -np.inf).argmax(axis=1) + level.start


def nearest_mean(x: np.ndarray, tree: Tree) -> Code:
    """The path of the nearest class mean, for (n, m) rows."""
    return _path(tree, np.where(tree.is_leaf, closeness(x, tree), -np.inf).argmax(axis=1))


def descend(x: np.ndarray, tree: Tree) -> Code:
    """Hierarchical nearest neighbour: from the root, always step to the nearest child."""
    close, at = closeness(x, tree), np.full(len(x), -1)
    for level in tree.levels:
        allowed = tree.parent[level] == at[:, None]
        at = np.where(allowed.any(axis=1), nearest_allowed(close, level, allowed), at)
    return _path(tree, at)


def _logits(x: np.ndarray, y: np.ndarray, exclusive: bool, penalty: float, w: torch.Tensor) -> None:
    """Move the (m + 1, L) weights to the minimum. scikit-learn would fit L labels one by one."""
    inputs, targets = torch.from_numpy(x), torch.from_numpy(y).float()
    optimiser = torch.optim.LBFGS([w], max_iter=60, history_size=10, line_search_fn="strong_wolfe")
    functions = torch.nn.functional
    loss = functions.cross_entropy if exclusive else functions.binary_cross_entropy_with_logits

    def closure() -> Any:
        optimiser.zero_grad()
        total = loss(torch.addmm(w[-1], inputs, w[:-1]), targets, reduction="sum")
        total = total + penalty / 2 * w[:-1].square().sum()
        total.backward()
        return total.detach()

    optimiser.step(closure)


def fit_logits(x: np.ndarray, y: np.ndarray, *, exclusive: bool, groups: np.ndarray) -> Linear:
    """Logistic regression of (n, L) labels on (n, m) rows; a softmax if they are `exclusive`.

    The penalty is chosen by two-fold cross-validation, with each of the (n,) groups split evenly.
    """
    fold = np.argsort(np.argsort(groups, kind="stable")) % 2 == 0
    mean = x.mean(axis=0)
    x, losses = (x - mean).astype(np.float32), np.zeros(len(PENALTIES))
    start = torch.zeros(x.shape[1] + 1, y.shape[1])
    start[-1] = torch.from_numpy(special.logit((y.sum(axis=0) + 0.5) / (len(y) + 1)))
    for held in (fold, ~fold):
        w = start.clone().requires_grad_()
        for i, penalty in enumerate(PENALTIES):
            _logits(x[~held], y[~held], exclusive, penalty, w)
            z = Linear(w.detach().numpy()[:-1], w.detach().numpy()[-1])(x[held])
            fit = (
                special.log_softmax(z, 1)[y[held]]
                if exclusive
                else special.log_expit(np.where(y[held], z, -z))
            )
            losses[i] -= fit.sum()
    _logits(x, y, exclusive, PENALTIES[losses.argmin()], w)
    weight, bias = w.detach().numpy()[:-1], w.detach().numpy()[-1]
    return Linear(weight, bias - mean @ weight)


def bottleneck(logits: np.ndarray, sparsity: int) -> Code:
    """A concept bottleneck's code: of (n, N) concept logits, the likeliest that pass one half.

    The likeliest of all is always kept, so that no explanation is empty.
    """
    atoms = np.argsort(-logits, axis=1)[:, :sparsity]
    chances = special.expit(np.take_along_axis(logits, atoms, axis=1))
    kept = (chances > 0.5) | (np.arange(atoms.shape[1]) == 0)
    return Code(np.where(kept, atoms, -1), chances * kept)
