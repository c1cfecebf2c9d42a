"""HCEP and its baselines on sets of photographs, cached and entered in the manifest."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from harp_core import probes, pursuit, stats
from harp_core.hierarchy import Tree
from harp_core.pursuit import Code
from harp_tools.explain.labelled import Labelled
from harp_tools.io.data import check_titles
from harp_tools.runs.cache import Arrays, Entry, digest
from harp_tools.study.chapter import Study
from harp_tools.study.experiments import tradeoff_baselines

__all__: list[str] = []

BEAM, EXACT, DENSE = "HB-OMP", "Exact (ours)", "Dense probe"
BASELINES = ("OMP", "Concept bottleneck", "Hierarchical neighbour", "Nearest class mean")
METRICS = ("accuracy", "precision", "support_recall")
FULL = "full"


def tasks(study: Study) -> list[Labelled]:
    found = [Labelled.load(name, seed=study.preset.seed) for name in study.preset.photographs]
    check_titles(task.data for task in found)
    return found


def provenance(study: Study) -> str:
    encoders = dict.fromkeys(task.data.encoder for task in tasks(study))
    return f"An analogue of the poster's study, on {' and '.join(encoders)} features."


def _solvers(
    task: Labelled, tree: Tree, train: np.ndarray, width: int
) -> dict[str, Callable[..., Code]]:
    """Each takes rows and a sparsity."""
    above = np.zeros((len(train), len(tree.parent) + 1), bool)
    np.put_along_axis(above, task.true_paths(tree, train), True, axis=1)  # -1 lands in the spare
    concepts = tradeoff_baselines.fit_logits(
        task.x(train), above[:, :-1], exclusive=False, groups=task.classes[train]
    )

    def cut(method: Callable[..., Code], x: np.ndarray, s: int) -> Code:
        return Code(*(part[:, :s] for part in method(x, tree)))

    rivals: list[Callable[..., Code]] = [
        lambda x, s: pursuit.omp(x, tree.atoms, sparsity=s),
        lambda x, s: tradeoff_baselines.bottleneck(concepts(x), s),
        partial(cut, tradeoff_baselines.descend),
        partial(cut, tradeoff_baselines.nearest_mean),
    ]
    return dict(zip(BASELINES, rivals, strict=True)) | {
        BEAM: lambda x, s: pursuit.beam(x, tree, beam_width=width, sparsity=s),
        EXACT: lambda x, s: pursuit.exact(x, tree, sparsity=s),
    }


def _entry(task: Labelled, inputs: object, build: Callable[[], dict[str, Any]]) -> Entry:
    key = [task.data.fingerprint, digest(task.classes.tolist(), task.hierarchy.edges)]
    return Entry("photographs", [key, inputs], build)


def _mean(task: Labelled, values: np.ndarray) -> np.ndarray:
    """(1 + G, ...) jackknife means of a value for each test row."""
    masks = stats.jackknife_masks(task.data.patients[task.rows("test")])
    return (masks / masks.sum(axis=1, keepdims=True)) @ values


def _scores(task: Labelled, train: np.ndarray, sparsities: Sequence[int], width: int) -> Entry:
    """For each method, (sparsities, 1 + G, 3) accuracy, precision and recall."""

    def build() -> dict[str, Any]:
        tree, test = task.fit(train), task.rows("test")
        x, true, size = task.x(np.r_[train, test]), task.true_paths(tree, test), len(train)
        found: dict[str, list[np.ndarray]] = {}
        for name, solver in _solvers(task, tree, train, width).items():
            for sparsity in sparsities:
                code = solver(x, sparsity)
                matrix = code.matrix(len(tree.parent))
                predicted = probes.classify(matrix[:size], task.classes[train], matrix[size:])
                figures = (
                    predicted == task.classes[test],
                    *pursuit.support_scores(code.atoms[size:], true),
                )
                found.setdefault(name, []).append(_mean(task, np.column_stack(figures)))
        return found

    return _entry(task, [digest(train.tolist()), list(sparsities), width], build)


def _fields(task: Labelled, method: str, item: object) -> dict[str, Any]:
    about = {"dataset": task.data.title, "split": "test", "count": len(task.rows("test"))}
    return about | {"method": method, "item": item}


def _depth(task: Labelled) -> int:
    return len(task.fit(task.rows("train")).levels)


def _sweep(task: Labelled, width: int) -> tuple[list[int], Entry]:
    depth = _depth(task)
    sparsities = [s for s in (1, 2, 4, 8) if s < depth] + [depth]
    return sparsities, _scores(task, task.rows("train"), sparsities, width)


def trade_off(study: Study, table: str) -> None:
    """Every method at sparsities up to the tree's depth, whose item is `full`."""
    for task in tasks(study):
        sparsities, entry = _sweep(task, study.preset.beam_width)
        for method, results in entry.get().items():
            for item, result in zip([*sparsities[:-1], FULL], results, strict=True):
                for metric, values in zip(METRICS, result.T, strict=True):
                    study.manifest.add(
                        table, metric, values, source=entry.key, **_fields(task, method, item)
                    )


def dense_probe(study: Study, table: str) -> None:
    """The ceiling: a softmax on the features themselves, which explains nothing."""
    for task in tasks(study):
        train, test = task.rows("train"), task.rows("test")

        def build(
            task: Labelled = task, train: np.ndarray = train, test: np.ndarray = test
        ) -> Arrays:
            classes = np.unique(task.classes[train])
            labels = task.classes[train, None] == classes
            probe = tradeoff_baselines.fit_logits(
                task.x(train), labels, exclusive=True, groups=task.classes[train]
            )
            return {
                "accuracy": _mean(
                    task, classes[probe(task.x(test)).argmax(axis=1)] == task.classes[test]
                )
            }

        entry = _entry(task, DENSE, build)
        study.manifest.add(
            table,
            "accuracy",
            entry.get()["accuracy"],
            source=entry.key,
            **_fields(task, DENSE, FULL),
        )


def few_rows(task: Labelled, shots: int, seed: int) -> np.ndarray:
    """At most `shots` random training rows of each class."""
    rows = np.random.default_rng(seed).permutation(task.rows("train"))
    return np.sort(
        np.concatenate(
            [rows[task.classes[rows] == v][:shots] for v in np.unique(task.classes[rows])]
        )
    )


def few_shot(study: Study, table: str, shots: Sequence[int] = (5, 12, 25, 50)) -> None:
    """Every method at full depth, refitted on a few rows of each class; a draw for each seed."""
    p = study.preset
    for task in tasks(study):
        whole, depth = _sweep(task, p.beam_width)[1], _depth(task)
        for count in shots:
            entries = {}
            for seed in range(p.seed, p.seed + p.seeds):
                rows = few_rows(task, count, seed)
                all_rows = len(rows) == len(task.rows("train"))
                entries[seed] = whole if all_rows else _scores(task, rows, [depth], p.beam_width)
            results, keys = (
                [e.get() for e in entries.values()],
                {s: e.key for s, e in entries.items()},
            )
            for method in results[0]:
                for column, metric in enumerate(METRICS):
                    values = [result[method][-1, :, column] for result in results]
                    study.manifest.add_seeds(
                        table, metric, values, keys, **_fields(task, method, count)
                    )


def solvers(study: Study, table: str, widths: Sequence[int]) -> None:
    """Support precision at full depth, as the search widens from one path to all of them."""
    for task in tasks(study):
        tree, test = task.fit(task.rows("train")), task.rows("test")
        x, true = task.x(test), task.true_paths(tree, test)
        codes = {
            f"{BEAM}, B = {width}": pursuit.beam(x, tree, beam_width=width) for width in widths
        }
        codes["Exact, least residual"] = pursuit.exact(x, tree, positive=False)
        codes["Exact, positive steps"] = pursuit.exact(x, tree)
        for method, code in codes.items():
            precision = pursuit.support_scores(code.atoms, true)[0]
            study.manifest.add(
                table, "precision", _mean(task, precision), **_fields(task, method, "")
            )
