"""HCEP's two conditions and its proposition: their measures, and a tree built to meet them."""

import numpy as np

from harp_core._search import magnitude
from harp_core.hierarchy import Tree, unit_rows
from harp_tools.explain.labelled import Labelled
from harp_tools.study import Study
from harp_tools.study.experiments.tradeoff import BEAM, POSITIVE, about
from harp_tools.study.experiments.tradeoff_baselines import nearest

REAL, SHUFFLED = "Real hierarchy", "Shuffled hierarchy"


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


def _mean(values: list) -> float:
    return float(np.mean(values)) if values else np.nan


def clustering(tree: Tree, x: np.ndarray, leaves: np.ndarray) -> float:
    """The share of pairs, of one of (n, m) rows and a synset above its leaf, in which no sibling
    of the synset is nearer. A synset with no sibling is not counted."""
    wins: list[bool] = []
    for own in tree.paths[leaves].T:  # (n,) each row's synset at one depth
        siblings = tree.parent == tree.parent[own, None]
        counted = (own >= 0) & ~tree.is_leaf[own] & (siblings.sum(axis=1) > 1)
        winner = nearest(x[counted].astype(float), tree.embeddings, siblings[counted])
        wins.extend(winner == own[counted])
    return _mean(wins)


def cones(tree: Tree) -> dict[str, float]:
    """The first condition, on the synsets' own directions. NaN where no synset has any below it.

    `nested` is the share of pairs, of a synset and an ancestor that has siblings, in which no such
    sibling is at a smaller angle. `disjoint` is the share of pairs of siblings, not both leaves,
    whose cones do not meet; a cone is the narrowest around a synset that holds all below it.
    """
    unit = unit_rows(tree.embeddings).astype(float)
    nested, disjoint = [], []
    for depth, level in enumerate(tree.levels):
        kin = tree.parent[level] == tree.parent[level, None]
        own = tree.paths[level.stop :, depth] - level.start
        angles = np.arccos((unit[level.stop :] @ unit[level].T).clip(-1, 1))
        mine, widths = angles[np.arange(len(own)), own], np.zeros(len(kin))
        nearest = np.where(kin[own], angles, np.inf).min(axis=1)
        nested += (mine <= nearest)[kin[own].sum(axis=1) > 1].tolist()
        np.maximum.at(widths, own, mine)
        between, inner = np.arccos((unit[level] @ unit[level].T).clip(-1, 1)), ~tree.is_leaf[level]
        pairs = np.triu(kin & (inner | inner[:, None]), 1)
        disjoint += (between > widths + widths[:, None])[pairs].tolist()
    return {"nested": _mean(nested), "disjoint": _mean(disjoint)}


def orthogonality(tree: Tree) -> float:
    """The mean absolute cosine of a non-zero atom and its parent, below the first level."""
    j = np.flatnonzero((tree.parent >= 0) & tree.atoms.any(axis=1))
    cosines = np.vecdot(unit_rows(tree.atoms[j]), unit_rows(tree.embeddings[tree.parent[j]]))
    return _mean(np.abs(cosines).tolist())


def _conditions(task: Labelled) -> dict[str, float]:
    tree = task.fit(task.rows("train"))
    images = clustering(tree, *task.held_out(tree))
    return cones(tree) | {"clustered": images, "cosine": orthogonality(tree)}


def conditions(study: Study, table: str, task: Labelled) -> None:
    """Record all four measures of a set's tree, and with its classes shuffled at each seed."""
    seeds = range(study.preset.seed, study.preset.seed + study.preset.seeds)
    shuffled = [_conditions(task.shuffled(seed=seed)) for seed in seeds]
    runs = dict.fromkeys(seeds, f"notebooks/{study.chapter}.py")
    for metric, value in _conditions(task).items():
        controls = [figures[metric] for figures in shuffled]
        study.record(table, metric, value, method=REAL, **about(task))
        study.manifest.add_seeds(table, metric, controls, runs, method=SHUFFLED, **about(task))
