"""HCEP's two geometric conditions."""

from collections.abc import Mapping

import numpy as np

from harp_core.hierarchy import Tree, unit_rows
from harp_tools.explain.labelled import Labelled
from harp_tools.study.chapter import Study
from harp_tools.study.experiments import tradeoff
from harp_tools.study.experiments.tradeoff_baselines import nearest

__all__ = ["clustering", "orthogonality", "record"]

REAL, SHUFFLED = "Real hierarchy", "Shuffled hierarchy"
Figures = Mapping[str, float]


def clustering(tree: Tree, x: np.ndarray, leaves: np.ndarray) -> float:
    """The share of pairs, of one of (n, m) rows and a synset above its leaf, in which no sibling
    of the synset is nearer. A synset with no sibling is not counted."""
    wins: list[bool] = []
    for own in tree.paths[leaves].T:  # (n,) each row's synset at one depth
        siblings = tree.parent == tree.parent[own, None]
        counted = (own >= 0) & ~tree.is_leaf[own] & (siblings.sum(axis=1) > 1)
        winner = nearest(x[counted].astype(float), tree.embeddings, siblings[counted])
        wins.extend(winner == own[counted])
    return float(np.mean(wins)) if wins else np.nan


def orthogonality(tree: Tree) -> float:
    """The mean absolute cosine of a non-zero atom and its parent, below the first level."""
    j = np.flatnonzero((tree.parent >= 0) & tree.atoms.any(axis=1))
    cosines = np.vecdot(unit_rows(tree.atoms[j]), unit_rows(tree.embeddings[tree.parent[j]]))
    return float(np.abs(cosines).mean()) if len(j) else np.nan


def record(
    study: Study, table: str, task: Labelled, *, real: Figures, shuffled: Mapping[int, Figures]
) -> None:
    """Enter each metric of a set's real tree, and of the shuffled tree of each seed."""
    runs, fields = dict.fromkeys(shuffled, f"notebooks/{study.chapter}.py"), tradeoff.about(task)
    for metric, value in real.items():
        controls = [figures[metric] for figures in shuffled.values()]
        study.record(table, metric, value, method=REAL, **fields)
        study.manifest.add_seeds(table, metric, controls, runs, method=SHUFFLED, **fields)
