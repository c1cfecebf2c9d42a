"""Pursuit down the chest ontology, beside the dictionaries on the same concepts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from harp_core import metrics, probes, pursuit
from harp_core.features import standardisation
from harp_core.hierarchy import Tree, class_means, make_tree
from harp_tools.io.data import SPLITS
from harp_tools.study import measure, probing
from harp_tools.study.cache import Entry
from harp_tools.study.chapter import Study
from harp_tools.study.lab import Arm
from harp_tools.study.scores import Cohort

__all__: list[str] = []


def several_paths(x: np.ndarray, tree: Tree, count: int) -> tuple[sparse.csr_array, np.ndarray]:
    """Explain (n, m) rows by a path, then what is left by another, `count` times.

    Returns the (n, N) sum of the paths' codes, and the residual.
    """
    total = sparse.csr_array((len(x), len(tree.parent)))
    for _ in range(count):
        codes = pursuit.exact(x, tree).matrix(len(tree.parent))
        total, x = total + codes, x - codes @ tree.atoms
    return total, x


def _best_atoms(
    codes: Sequence[Any], train: Cohort, test: Cohort, concepts: np.ndarray
) -> np.ndarray:
    """(1 + G,) mean test AUROC of each concept's best atom on the training rows."""
    best = np.nan_to_num(metrics.atom_aurocs(codes[0], train.labels[:, concepts])).argmax(axis=1)
    scores, labels = codes[-1][:, best].toarray(), test.labels[:, concepts].toarray()
    return probing.macro(
        np.array([probes.auroc(scores[keep], labels[keep]) for keep in test.masks])
    )


def best_atoms(study: Study, table: str, arms: Sequence[Arm]) -> None:
    train, test = Cohort.of(study.lab, split="train"), Cohort.of(study.lab)
    for arm, runs in measure.each(study, arms):
        values = []
        for run in runs:
            dictionary = run.load().dictionary
            codes = [dictionary.encode(c.data.features, c.rows) for c in (train, test)]
            values.append(_best_atoms(codes, train, test, test.supported(study.preset.min_support)))
        study.manifest.add_seeds(
            table, "best_atom", values, measure.sources(runs), **measure.where(arm, test)
        )


def chest_pursuit(study: Study, table: str, counts: Sequence[int]) -> None:
    """The tree holds the concepts that are supported in training, with the mean row at its root."""
    lab, p, task = study.lab, study.preset, probing.Task.of(study.lab)
    cohorts = [Cohort.of(lab, split=split) for split in SPLITS]
    train, _, test = cohorts
    concepts = test.supported(p.min_support)

    def build(count: int) -> dict[str, Any]:
        shift = standardisation(lab.data.features, lab.data.select("train"), centre=True)[0].numpy()
        rows = [lab.data.features[cohort.rows] - shift for cohort in cohorts]
        means = class_means(rows[0], train.labels, unit=False)
        tree = make_tree(
            lab.ontology, {v: means[v] for v in train.supported(p.min_support).tolist()}
        )
        signed, residuals = zip(*(several_paths(x, tree, count) for x in rows), strict=True)
        codes, labels = [z.maximum(0) for z in signed], test.labels[:, concepts]
        probe = probes.logistic(signed[0], task.labels(train), signed[1], task.labels(task.val))
        logits, truth = probe(signed[2]), task.labels(test)
        errors, spreads = (
            np.square(x).mean(axis=1) for x in (residuals[2], rows[2] - rows[2].mean(0))
        )
        null = metrics.cfs_null(codes[2], labels, test.patients, p.null_draws).mean(axis=0)
        return {
            "cfs": measure.macro(
                np.array([metrics.cfs(codes[2][k], labels[k]) for k in test.masks])
            ),
            "cfs_null": measure.macro(null),
            "live": (metrics.firing_rates(codes[2]) > 0).sum(),
            "fvu": test.mean(errors) / test.mean(spreads),
            "best_atom": _best_atoms(codes, train, test, concepts),
            "auroc": probing.macro(
                np.array([probes.auroc(logits[k], truth[k]) for k in test.masks])
            ),
        }

    for count in counts:
        inputs = [test.key, task.concepts, p.min_support, p.null_draws, count]
        entry = Entry("findings", inputs, lambda count=count: build(count))  # type: ignore[misc]
        arm = Arm(f"Pursuit, {count} path{'s' * (count > 1)}", {})
        for metric, value in entry.get().items():
            study.manifest.add(table, metric, value, source=entry.key, **measure.where(arm, test))
