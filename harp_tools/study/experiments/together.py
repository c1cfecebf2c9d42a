"""Pursuit down the chest ontology, beside the dictionaries on the same concepts."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from harp_core import probes, pursuit
from harp_core._blocks import standardisation
from harp_core.hierarchy import Tree, class_means, make_tree
from harp_tools.io.data.rows import SPLITS
from harp_tools.runs import scores
from harp_tools.runs.cache import Entry
from harp_tools.runs.probed import Task
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study.chapter import Study

__all__ = ["chest_pursuit"]


def several_paths(x: np.ndarray, tree: Tree, count: int) -> tuple[sparse.csr_array, np.ndarray]:
    """Explain (n, m) rows by a path, then what is left by another, `count` times.

    Returns the (n, N) sum of the paths' codes, and the residual.
    """
    total = sparse.csr_array((len(x), len(tree.parent)))
    for _ in range(count):
        codes = pursuit.exact(x, tree).matrix(len(tree.parent))
        total, x = total + codes, x - codes @ tree.atoms
    return total, x


def chest_pursuit(study: Study, table: str, counts: Sequence[int]) -> None:
    """Record the dictionaries' scores for pursuit, with each of these `counts` of paths.

    The tree holds the concepts that are supported in training, with the mean row at its root.
    """
    lab, p, task = study.lab, study.preset, Task.of(study.lab)
    parts = [ScoredRows.of(lab, split=split) for split in SPLITS]
    train, _, test = parts
    concepts = test.supported(p.min_support)

    def build(count: int) -> dict[str, Any]:
        shift = standardisation(lab.data.features, lab.data.select("train"), centre=True)[0].numpy()
        rows = [lab.data.features[scored.rows] - shift for scored in parts]
        means = class_means(rows[0], train.labels, unit=False)
        tree = make_tree(
            lab.ontology, {v: means[v] for v in train.supported(p.min_support).tolist()}
        )
        signed, residuals = zip(*(several_paths(x, tree, count) for x in rows), strict=True)
        codes, labels = [z.maximum(0) for z in signed], test.labels[:, concepts]
        y, y_val = (scored.truth(task.concepts) for scored in (train, task.val))
        logits = probes.logistic(signed[0], y, signed[1], y_val)(signed[2])
        errors, spreads = (
            np.square(x).mean(axis=1) for x in (residuals[2], rows[2] - rows[2].mean(0))
        )
        found = scores.cfs_with_controls(codes[2], labels, test.patients, p.null_draws, test.views)
        return {
            "cfs": scores.macro(found["cfs"]),
            "cfs_null": scores.macro(found["cfs_null"]),
            "live": found["live"],
            "fvu": test.mean(errors) / test.mean(spreads),
            "best_atom": scores.best_atom(codes, train, test, p.min_support),
            "auroc": test.macro_auroc(logits, task.concepts),
        }

    for count in counts:
        inputs = [test.key, task.concepts, p.min_support, p.null_draws, count]
        entry = Entry("findings", inputs, partial(build, count))
        fields = test.where | {"method": f"Pursuit, {count} path{'s' * (count > 1)}"}
        for metric, value in entry.get().items():
            study.record(table, metric, value, source=entry.key, **fields)
