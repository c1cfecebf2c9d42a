"""Scores HCEP and its baselines on sets of photographs."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from harp_core import pursuit, stats
from harp_core.hierarchy import Tree
from harp_core.pursuit import Code
from harp_tools.explain.labelled import Labelled
from harp_tools.io.data import check_titles
from harp_tools.runs.cache import Entry
from harp_tools.runs.fingerprint import Fingerprint
from harp_tools.study import Study
from harp_tools.study.experiments.tradeoff_baselines import (
    bottleneck,
    cached,
    classify,
    descend,
    nearest_mean,
    softmax_probe,
)

BEAM, POSITIVE, EXACT, DENSE = "HB-OMP", "HB-OMP, positive steps", "Exact (ours)", "Dense probe"
BASELINES = ("OMP", "Concept bottleneck", "Hierarchical neighbour", "Nearest class mean")
METRICS = ("accuracy", "precision", "support_recall")
FULL = "full"

#: By name, each called with (n, m) rows and a keyword `sparsity`.
Solvers = Mapping[str, Callable[..., Code]]
Fit = Callable[[Labelled, np.ndarray], tuple[Tree, Solvers]]


def load_tasks(study: Study) -> list[Labelled]:
    """The sets that the parameter `photographs` names."""
    tasks = [Labelled.load(name, seed=study.preset.seed) for name in study.preset.photographs]
    check_titles(task.data for task in tasks)
    return tasks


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


def provenance(tasks: Sequence[Labelled]) -> str:
    encoders = dict.fromkeys(task.data.encoder for task in tasks)
    return f"An analogue of the poster's study, on features of {' and '.join(encoders)}."


def about(task: Labelled) -> dict[str, Any]:
    """The manifest's fields for a set's test rows."""
    return {"dataset": task.data.title, "split": "test", "count": len(task.rows("test"))}


def jackknife_mean(task: Labelled, values: np.ndarray) -> np.ndarray:
    """(1 + G,) means of one value for each test row: of all, then without each group."""
    masks = stats.jackknife_masks(task.data.patients[task.rows("test")])
    return masks @ values.astype(float) / masks.sum(axis=1)


def _scored(task: Labelled, train: np.ndarray, fit: Fit, sparsities: Sequence[int]) -> Entry:
    """Each solver's replicates, named `method|sparsity|metric`. Full depth comes last."""

    def build() -> dict[str, np.ndarray]:
        tree, solvers = fit(task, train)
        test, depth, figures = task.rows("test"), len(tree.levels), {}
        x_train, x_test, true = task.x(train), task.x(test), task.true_paths(tree, test)
        steps = {str(s): s for s in sparsities if s < depth} | {FULL: depth}
        for method, item in product(solvers, steps):
            seen, new = (solvers[method](x, sparsity=steps[item]) for x in (x_train, x_test))
            right = classify(seen, task.classes[train], new) == task.classes[test]
            precision, recall = pursuit.support_scores(new.atoms, true)
            scores = right, precision, recall, precision * recall == 1
            for metric, values in zip((*METRICS, "path_accuracy"), scores, strict=True):
                figures[f"{method}|{item}|{metric}"] = jackknife_mean(task, values)
        return figures

    inputs = [task.key, train.tolist(), list(sparsities), Fingerprint(fit).digest]
    return Entry("photographs", inputs, build, Fingerprint(build, Labelled).digest)


def trade_off(
    study: Study, table: str, task: Labelled, fit: Fit, sparsities: Sequence[int] = ()
) -> None:
    """Record each solver's scores at these sparsities and the tree's depth, whose item is `full`.

    `fit(task, rows)` returns a tree and a dict of solvers, each called as `solve(x, sparsity=s)`.
    """
    entry = _scored(task, task.rows("train"), fit, sparsities)
    fields = about(task) | {"source": entry.key}
    for name, replicates in entry.get().items():
        method, item, metric = name.rsplit("|", 2)
        study.record(table, metric, replicates, method=method, item=item, **fields)


def dense_probe(study: Study, table: str, task: Labelled) -> None:
    """Record the ceiling: a softmax on the features themselves, which explains nothing."""
    train, test = task.rows("train"), task.rows("test")
    key, predicted = cached(softmax_probe, task.x(train), task.classes[train], task.x(test))
    accuracy = jackknife_mean(task, predicted == task.classes[test])
    study.record(table, "accuracy", accuracy, source=key, method=DENSE, item=FULL, **about(task))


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


def few_shot(study: Study, table: str, task: Labelled, fit: Fit, shots: int) -> None:
    """As `trade_off` at full depth, refitted on a few rows of each class; a draw for each seed."""
    seeds = range(study.preset.seed, study.preset.seed + study.preset.seeds)
    entries = {seed: _scored(task, few_rows(task, shots, seed), fit, ()) for seed in seeds}
    sources = {seed: entry.key for seed, entry in entries.items()}
    draws, fields = [entry.get() for entry in entries.values()], about(task) | {"item": shots}
    for name in draws[0]:
        method, _, metric = name.rsplit("|", 2)
        values = [draw[name] for draw in draws]
        study.manifest.add_seeds(table, metric, values, sources, method=method, **fields)
