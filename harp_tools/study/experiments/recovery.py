"""A hierarchy built to meet HCEP's two conditions, and the measure of its proposition."""

import numpy as np

from harp_core._search import magnitude
from harp_core.hierarchy import Tree, unit_rows
from harp_tools.study.experiments.tradeoff import BEAM, POSITIVE


def ideal_tree(
    *, branching: int = 3, depth: int = 7, width: int = 50, decay: float = 0.45, seed: int = 0
) -> Tree:
    """Siblings form a regular simplex, orthogonal to their parent and centred on it.

    Steps shrink by `decay` at each level, which below 0.46 keeps three siblings' subtrees apart.
    """
    rng = np.random.default_rng(seed)
    simplex = unit_rows(np.eye(branching) - 1 / branching)
    levels = [np.zeros((1, width))]
    for level in range(depth):
        above = levels[-1]
        frames = np.concatenate(
            [above[..., None], rng.normal(size=(len(above), width, branching))], axis=2
        )
        steps = simplex @ np.linalg.qr(frames).Q[..., 1:].mT
        levels.append((above[:, None] + decay**level * steps).reshape(-1, width))
    embeddings = np.concatenate(levels[1:])
    nodes = np.arange(len(embeddings))
    return Tree(nodes // branching - 1, embeddings, nodes)


def noisy_leaves(
    tree: Tree, *, noise: float, count: int = 500, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """(n, m) random leaves plus Gaussian noise of about this norm, and those (n,) leaves."""
    rng = np.random.default_rng(seed)
    leaves, width = rng.choice(np.flatnonzero(tree.is_leaf), count), tree.embeddings.shape[1]
    return tree.embeddings[leaves] + rng.normal(0, noise / width**0.5, (count, width)), leaves


def wrong_atom_rates(
    tree: Tree, x: np.ndarray, leaves: np.ndarray, *, positive: bool = False
) -> dict[str, float]:
    """How often OMP, and HB-OMP, extend a correct prefix by an atom that is off the path, for
    (n, m) rows and their (n,) leaves. With `positive`, both go by the signed correlation."""
    paths, residual, unit = tree.paths[leaves], x.astype(np.float32), unit_rows(tree.atoms)
    wrong = []
    for true in paths.T:  # (n,) the next true atom, or -1 after the leaf
        anywhere = magnitude(residual @ unit.T, positive)
        children = np.where(tree.parent == tree.parent[true, None], anywhere, -np.inf)
        chosen = np.stack([anywhere.argmax(axis=1), children.argmax(axis=1)])
        wrong.append((chosen[..., None] != paths).all(axis=2)[:, true >= 0])
        q = tree.basis.directions[true]
        residual -= q * np.vecdot(residual, q)[:, None]
    names = ("OMP, positive steps", POSITIVE) if positive else ("OMP", BEAM)
    return dict(zip(names, np.hstack(wrong).mean(axis=1).tolist(), strict=True))
