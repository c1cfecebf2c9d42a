"""Scores HCEP and its baselines on sets of photographs."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from harp_core import pursuit, stats
from harp_core._classify import classify
from harp_core.hierarchy import Tree
from harp_core.pursuit import Code
from harp_tools.explain.labelled import Labelled
from harp_tools.io.data import check_titles
from harp_tools.study.chapter import Study
from harp_tools.study.experiments.tradeoff_baselines import (
    bottleneck,
    cached,
    descend,
    nearest_mean,
    softmax_probe,
)

__all__ = ["dense_probe", "few_shot", "solvers", "tasks", "trade_off"]

BEAM, EXACT, DENSE = "HB-OMP", "Exact (ours)", "Dense probe"
BASELINES = ("OMP", "Concept bottleneck", "Hierarchical neighbour", "Nearest class mean")
METRICS = ("accuracy", "precision", "support_recall")
FULL = "full"

#: By name, each called with (n, m) rows and a keyword `sparsity`.
Solvers = Mapping[str, Callable[..., Code]]
Fit = Callable[[Labelled, np.ndarray], tuple[Tree, Solvers]]


def tasks(study: Study) -> list[Labelled]:
    """The sets that the parameter `photographs` names."""
    found = [Labelled.load(name, seed=study.preset.seed) for name in study.preset.photographs]
    check_titles(task.data for task in found)
    return found


def solvers(task: Labelled, train: np.ndarray, tree: Tree, *, beam_width: int = 16) -> dict:
    """The baselines, HB-OMP and our exact solver, fitted on these rows and their tree."""
    return {
        "OMP": partial(pursuit.omp, atoms=tree.atoms),
        "Concept bottleneck": bottleneck(task.x(train), task.classes[train], tree),
        "Hierarchical neighbour": partial(descend, tree=tree),
        "Nearest class mean": partial(nearest_mean, tree=tree),
        BEAM: partial(pursuit.beam, tree=tree, beam_width=beam_width),
        EXACT: partial(pursuit.exact, tree=tree),
    }


def provenance(study: Study) -> str:
    encoders = dict.fromkeys(task.data.encoder for task in tasks(study))
    return f"An analogue of the poster's study, on {' and '.join(encoders)} features."


def about(task: Labelled) -> dict[str, Any]:
    return {"dataset": task.data.title, "split": "test", "count": len(task.rows("test"))}


def _mean(task: Labelled, values: np.ndarray) -> np.ndarray:
    """(1 + G,) jackknife means of a value for each test row."""
    masks = stats.jackknife_masks(task.data.patients[task.rows("test")])
    return masks @ values.astype(float) / masks.sum(axis=1)


def _classify(atoms: np.ndarray, values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The classes of the codes that follow those whose `classes` are given."""
    matrix = Code(atoms, values).matrix(atoms.max(initial=0) + 1)
    return classify(matrix[: len(classes)], classes, matrix[len(classes) :])


def score(task: Labelled, train: np.ndarray, tree: Tree, code: Code) -> tuple[str, dict[str, Any]]:
    """A cache key, and each metric on the test rows, whose codes follow the training rows'."""
    test = task.rows("test")
    key, predicted = cached(_classify, code.atoms, code.values, task.classes[train])
    support = pursuit.support_scores(code.atoms[len(train) :], task.true_paths(tree, test))
    figures = predicted == task.classes[test], *support
    return key, {metric: _mean(task, v) for metric, v in zip(METRICS, figures, strict=True)}


def trade_off(study: Study, table: str, fit: Fit) -> None:
    """Enter each solver's scores at sparsities up to the tree's depth, whose item is `full`.

    `fit(task, rows)` returns a tree and a dict of solvers, each called as `solve(x, sparsity=s)`.
    """
    for task in tasks(study):
        tree, methods = fit(task, train := task.rows("train"))
        x, depth = task.x(np.r_[train, task.rows("test")]), len(tree.levels)
        for method, solve in methods.items():
            for s in [s for s in (1, 2, 4, 8) if s < depth] + [depth]:
                key, figures = score(task, train, tree, solve(x, sparsity=s))
                fields = about(task) | {"method": method, "item": s if s < depth else FULL}
                for metric, values in figures.items():
                    study.record(table, metric, values, source=key, **fields)


def dense_probe(study: Study, table: str) -> None:
    """Enter the ceiling: a softmax on the features themselves, which explains nothing."""
    for task in tasks(study):
        train, test = task.rows("train"), task.rows("test")
        key, predicted = cached(softmax_probe, task.x(train), task.classes[train], task.x(test))
        accuracy = _mean(task, predicted == task.classes[test])
        study.record(
            table, "accuracy", accuracy, source=key, method=DENSE, item=FULL, **about(task)
        )


def few_rows(task: Labelled, shots: int, seed: int) -> np.ndarray:
    """At most `shots` random training rows of each class."""
    rows = np.random.default_rng(seed).permutation(task.rows("train"))
    classes = task.classes[rows]
    return np.sort(np.concatenate([rows[classes == v][:shots] for v in np.unique(classes)]))


def few_shot(study: Study, table: str, fit: Fit, *, shots: Sequence[int] = (5, 12, 25, 50)) -> None:
    """As `trade_off` at full depth, refitted on a few rows of each class; a draw for each seed."""
    seeds = range(study.preset.seed, study.preset.seed + study.preset.seeds)
    for task, count in product(tasks(study), shots):
        found: dict[str, list[tuple[str, dict[str, Any]]]] = {}
        for seed in seeds:
            tree, methods = fit(task, train := few_rows(task, count, seed))
            x = task.x(np.r_[train, task.rows("test")])
            for method, solve in methods.items():
                code = solve(x, sparsity=len(tree.levels))
                found.setdefault(method, []).append(score(task, train, tree, code))
        for method, metric in product(found, METRICS):
            keys, figures = zip(*found[method], strict=True)
            runs, fields = dict(zip(seeds, keys, strict=True)), {"method": method, "item": count}
            values = [each[metric] for each in figures]
            study.manifest.add_seeds(table, metric, values, runs, **fields, **about(task))
