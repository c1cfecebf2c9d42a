"""HCEP's two geometric conditions and its proposition, on real and on constructed hierarchies."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from harp_core import pursuit
from harp_core.hierarchy import Tree, unit_rows
from harp_tools.explain.labelled import Labelled
from harp_tools.study.chapter import Study
from harp_tools.study.experiments import tradeoff, tradeoff_baselines
from harp_tools.study.experiments.tradeoff import BEAM, EXACT

__all__: list[str] = []

SYNTHETIC = "Synthetic"
REAL, SHUFFLED = "Real hierarchy", "Shuffled hierarchy"


def clustering(tree: Tree, points: np.ndarray, leaves: np.ndarray) -> float:
    """Over each of (n, m) points and each inner node above its leaf: the share of pairs in which
    the point is nearer to that node than to any of the node's siblings."""
    close = tradeoff_baselines.closeness(points.astype(float), tree)
    wins = []
    for level, nodes in zip(tree.levels, tree.paths[leaves].T, strict=True):
        siblings = tree.parent[level] == tree.parent[nodes, None]
        nearest = tradeoff_baselines.nearest_allowed(close, level, siblings)
        wins.append((nearest == nodes)[(nodes >= 0) & ~tree.is_leaf[nodes] & (siblings.sum(1) > 1)])
    counted = np.concatenate(wins)
    return float(counted.mean()) if len(counted) else np.nan


def cosines(tree: Tree) -> np.ndarray:
    """|cos| between each non-zero atom and its parent's embedding, below the first level."""
    below = (tree.parent >= 0) & tree.atoms.any(axis=1)
    atoms, parents = unit_rows(tree.atoms[below]), unit_rows(tree.embeddings[tree.parent[below]])
    return np.abs(np.einsum("nm,nm->n", atoms, parents))


def _measured(task: Labelled) -> tuple[float, float]:
    tree, test = task.fit(task.rows("train")), task.rows("test")
    leaves, angles = tree.leaves(task.classes[test]), cosines(tree)
    share = clustering(tree, task.x(test[leaves >= 0]), leaves[leaves >= 0])
    return share, angles.mean() if len(angles) else np.nan


def _dealt(task: Labelled, seed: int) -> Labelled:
    """The same rows and tree, with the classes dealt to the leaves anew."""
    classes = np.unique(task.classes[task.rows("train")])
    renamed = np.full(len(task.hierarchy) + 1, -1)
    renamed[classes] = np.random.default_rng(seed).permutation(classes)
    return replace(task, classes=renamed[task.classes])


def geometry(study: Study, table: str) -> None:
    """Both conditions, for each real tree and for its shuffled copies."""
    seeds = range(study.preset.seed, study.preset.seed + study.preset.seeds)
    runs = dict.fromkeys(seeds, f"notebooks/{study.chapter}.py")
    for task in tradeoff.tasks(study):
        controls = np.array([_measured(_dealt(task, seed)) for seed in seeds]).T
        fields = {"dataset": task.data.title, "split": "test", "count": len(task.rows("test"))}
        for i, real in enumerate(_measured(task)):
            metric = ("clustered", "cosine")[i]
            study.manifest.add(table, metric, real, method=REAL, **fields)
            study.manifest.add_seeds(table, metric, controls[i], runs, method=SHUFFLED, **fields)


def ideal_tree(
    branching: int = 3, depth: int = 7, width: int = 50, decay: float = 0.45, seed: int = 0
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
    tree: Tree, noise: float, count: int = 500, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Random leaves' embeddings plus Gaussian noise of about this norm, and those leaves."""
    rng = np.random.default_rng(seed)
    leaves, width = rng.choice(np.flatnonzero(tree.is_leaf), count), tree.embeddings.shape[1]
    return tree.embeddings[leaves] + rng.normal(0, noise / width**0.5, (count, width)), leaves


def recovery(
    study: Study, table: str, tree: Tree, noises: Sequence[float], widths: Sequence[int]
) -> None:
    for noise in noises:
        x, leaves = noisy_leaves(tree, noise)
        codes = {"OMP": pursuit.omp(x, tree.atoms, sparsity=len(tree.levels))}
        codes |= {
            f"{BEAM}, B = {width}": pursuit.beam(x, tree, beam_width=width) for width in widths
        }
        codes[EXACT] = pursuit.exact(x, tree)
        for method, code in codes.items():
            precision = pursuit.support_scores(code.atoms, tree.paths[leaves])[0].mean()
            fields = {"method": method, "dataset": SYNTHETIC, "item": f"{noise:g}", "count": len(x)}
            study.manifest.add(table, "precision", precision, **fields)


def wrong_atom_rates(tree: Tree, x: np.ndarray, leaves: np.ndarray) -> tuple[float, float]:
    """How often OMP, and HB-OMP, extend a correct prefix of a path by an atom that is off it."""
    paths, residual, unit = tree.paths[leaves], x.astype(np.float32), unit_rows(tree.atoms)
    last, wrong = np.full(len(x), -1), []
    for nodes in paths.T:
        correlation = residual @ unit.T
        score = np.abs(correlation) + 100 * pursuit.TIE * correlation
        choices = (
            score.argmax(axis=1),
            np.where(tree.parent == last[:, None], score, -1).argmax(axis=1),
        )
        wrong.append([(paths != choice[:, None]).all(axis=1)[nodes >= 0] for choice in choices])
        q, last = tree.basis.directions[nodes], nodes
        residual = residual - q * np.einsum("nm,nm->n", residual, q)[:, None]
    free, restricted = np.concatenate(wrong, axis=1).mean(axis=1)
    return float(free), float(restricted)


def _add_rates(
    study: Study, table: str, dataset: str, tree: Tree, x: np.ndarray, leaves: np.ndarray
) -> None:
    for method, rate in zip(("OMP", BEAM), wrong_atom_rates(tree, x, leaves), strict=True):
        study.manifest.add(table, "wrong", rate, method=method, dataset=dataset, count=len(x))


def proposition(
    study: Study, table: str, ideal: Tree | None = None, noises: Sequence[float] = ()
) -> None:
    """The rate of wrong atoms on a constructed tree at each noise, and on each real set."""
    for noise in noises if ideal else ():
        assert ideal is not None
        _add_rates(
            study, table, f"{SYNTHETIC} (noise {noise:g})", ideal, *noisy_leaves(ideal, noise)
        )
    for task in tradeoff.tasks(study):
        tree, test = task.fit(task.rows("train")), task.rows("test")
        leaves = tree.leaves(task.classes[test])
        _add_rates(
            study, table, task.data.title, tree, task.x(test[leaves >= 0]), leaves[leaves >= 0]
        )
