"""Scores HCEP and its baselines on sets of photographs."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from harp_core import pursuit, stats
from harp_core._classify import Readout
from harp_core.hierarchy import Tree
from harp_core.pursuit import Code
from harp_tools.explain.labelled import Labelled
from harp_tools.io.data import check_titles
from harp_tools.runs.cache import Entry
from harp_tools.runs.fingerprint import Fingerprint
from harp_tools.study.chapter import Study
from harp_tools.study.experiments.tradeoff_baselines import (
    bottleneck,
    cached,
    descend,
    nearest_mean,
    softmax_probe,
)

__all__ = ["dense_probe", "few_shot", "fit_all", "frontier", "tasks", "trade_off"]

BEAM, POSITIVE, EXACT, DENSE = "HB-OMP", "HB-OMP, positive steps", "Exact (ours)", "Dense probe"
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


def fit_all(task: Labelled, train: np.ndarray, *, beam_width: int = 16) -> tuple[Tree, Solvers]:
    """The tree of a set's training rows, and every method, fitted on them."""
    tree = task.fit(train)
    beam = partial(pursuit.beam, tree=tree, beam_width=beam_width)
    return tree, {
        "OMP": partial(pursuit.omp, atoms=tree.atoms),
        "Concept bottleneck": bottleneck(task.x(train), task.classes[train], tree),
        "Hierarchical neighbour": partial(descend, tree=tree),
        "Nearest class mean": partial(nearest_mean, tree=tree),
        "HB-OMP": beam,
        "HB-OMP, positive steps": partial(beam, positive=True),
        "Exact (ours)": partial(pursuit.exact, tree=tree),
    }


def provenance(study: Study) -> str:
    encoders = dict.fromkeys(task.data.encoder for task in tasks(study))
    return f"An analogue of the poster's study, on features of {' and '.join(encoders)}."


def about(task: Labelled) -> dict[str, Any]:
    return {"dataset": task.data.title, "split": "test", "count": len(task.rows("test"))}


def mean(task: Labelled, values: np.ndarray) -> np.ndarray:
    """(1 + G,) jackknife means of a value for each test row."""
    masks = stats.jackknife_masks(task.data.patients[task.rows("test")])
    return masks @ values.astype(float) / masks.sum(axis=1)


def _scores(task: Labelled, train: np.ndarray, tree: Tree, code: Code) -> list[np.ndarray]:
    """`METRICS` and the share of whole paths, for test codes that follow the training rows'."""
    test, parts = task.rows("test"), np.s_[: len(train), len(train) :]
    seen, new = (Code(code.atoms[at], code.values[at]) for at in parts)
    right = Readout.fit(seen, task.classes[train])(new) == task.classes[test]
    precision, recall = pursuit.support_scores(new.atoms, task.true_paths(tree, test))
    return [mean(task, v) for v in (right, precision, recall, precision * recall == 1)]


def _scored(
    task: Labelled, train: np.ndarray, fit: Fit, sparsities: Sequence[int]
) -> tuple[str, dict[tuple[str, str, str], np.ndarray]]:
    """A cache key, and the replicates by method, sparsity and metric. Full depth comes last."""

    def build() -> dict[str, Any]:
        tree, solvers = fit(task, train)
        x, depth = task.x(np.r_[train, task.rows("test")]), len(tree.levels)
        steps = {str(s): s for s in sparsities if s < depth} | {FULL: depth}
        rows = list(product(solvers, steps))
        found = [_scores(task, train, tree, solvers[m](x, sparsity=steps[s])) for m, s in rows]
        return {"rows": rows, "figures": found}

    inputs = [task.key, train.tolist(), list(sparsities), Fingerprint(fit).digest]
    entry = Entry("photographs", inputs, build, Fingerprint(build, Labelled).digest)
    found, metrics = entry.get(), (*METRICS, "path_accuracy")
    return entry.key, {
        (method, item, metric): replicates
        for (method, item), figures in zip(found["rows"].tolist(), found["figures"], strict=True)
        for metric, replicates in zip(metrics, figures, strict=True)
    }


def _each(study: Study, whiten: bool) -> list[Labelled]:
    return [task.whitened() if whiten else task for task in tasks(study)]


def trade_off(
    study: Study,
    table: str,
    fit: Fit,
    *,
    sparsities: Sequence[int] = (1, 2, 4, 8),
    whiten: bool = False,
) -> None:
    """Enter each solver's scores at these sparsities and the tree's depth, whose item is `full`.

    `fit(task, rows)` returns a tree and a dict of solvers, each called as `solve(x, sparsity=s)`.
    With `whiten`, the task's rows and tree are whitened.
    """
    for task in _each(study, whiten):
        key, found = _scored(task, task.rows("train"), fit, sparsities)
        for (method, item, metric), values in found.items():
            study.record(table, metric, values, source=key, method=method, item=item, **about(task))


def dense_probe(study: Study, table: str, *, whiten: bool = False) -> None:
    """Enter the ceiling: a softmax on the features themselves, which explains nothing."""
    for task in _each(study, whiten):
        train, test = task.rows("train"), task.rows("test")
        key, predicted = cached(softmax_probe, task.x(train), task.classes[train], task.x(test))
        accuracy, fields = mean(task, predicted == task.classes[test]), about(task)
        study.record(table, "accuracy", accuracy, source=key, method=DENSE, item=FULL, **fields)


def frontier(records: pd.DataFrame) -> pd.DataFrame:
    """One set's accuracy and precision by method and sparsity, with each point's `lead`.

    That is its margin over the rival method's point that comes nearest to beating it on both. At 0
    or above, it lies on the frontier.
    """
    points = records.pivot(index=["method", "item"], columns="metric", values="value")
    points = points[list(METRICS[:2])].dropna()
    values, method = points.to_numpy(), points.index.get_level_values("method").to_numpy()
    gaps = values[:, None] - values
    # A rival that ties on one score and wins on the other does beat it.
    lead = np.where(gaps.max(axis=2) == 0, gaps.min(axis=2), gaps.max(axis=2))
    return points.assign(lead=np.where(method[:, None] != method, lead, np.inf).min(axis=1))


def few_rows(task: Labelled, shots: int, seed: int) -> np.ndarray:
    """At most `shots` random training rows of each class."""
    rows = np.random.default_rng(seed).permutation(task.rows("train"))
    classes = task.classes[rows]
    return np.sort(np.concatenate([rows[classes == v][:shots] for v in np.unique(classes)]))


def few_shot(study: Study, table: str, fit: Fit, *, shots: Sequence[int] = (5, 12, 25, 50)) -> None:
    """As `trade_off` at full depth, refitted on a few rows of each class; a draw for each seed."""
    seeds = range(study.preset.seed, study.preset.seed + study.preset.seeds)
    for task, count in product(tasks(study), shots):
        draws = [_scored(task, few_rows(task, count, seed), fit, ()) for seed in seeds]
        runs = {seed: key for seed, (key, _) in zip(seeds, draws, strict=True)}
        for method, _, metric in draws[0][1]:
            values = [found[method, FULL, metric] for _, found in draws]
            fields = about(task) | {"method": method, "item": count}
            study.manifest.add_seeds(table, metric, values, runs, **fields)
