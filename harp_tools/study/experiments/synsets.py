"""HCEP's two geometric conditions."""

from collections.abc import Mapping

import numpy as np

from harp_core.hierarchy import Tree, unit_rows
from harp_tools.explain.labelled import Labelled
from harp_tools.study.chapter import Study
from harp_tools.study.experiments.tradeoff import about
from harp_tools.study.experiments.tradeoff_baselines import nearest

REAL, SHUFFLED = "Real hierarchy", "Shuffled hierarchy"
Figures = Mapping[str, float]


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


def conditions(task: Labelled) -> dict[str, float]:
    """All four measures, for the tree of a set's training rows."""
    tree = task.fit(task.rows("train"))
    images = clustering(tree, *task.held_out(tree))
    return cones(tree) | {"clustered": images, "cosine": orthogonality(tree)}


def record(
    study: Study, table: str, task: Labelled, *, real: Figures, shuffled: Mapping[int, Figures]
) -> None:
    """Enter each metric of a set's real tree, and of the shuffled tree of each seed."""
    runs = dict.fromkeys(shuffled, f"notebooks/{study.chapter}.py")
    for metric, value in real.items():
        controls = [figures[metric] for figures in shuffled.values()]
        study.record(table, metric, value, method=REAL, **about(task))
        study.manifest.add_seeds(table, metric, controls, runs, method=SHUFFLED, **about(task))
