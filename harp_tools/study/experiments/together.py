"""Pursuit down the chest ontology, beside the dictionaries on the same concepts."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from scipy.stats import rankdata

from harp_core import metrics, probes, pursuit
from harp_core._blocks import Matrix, standardisation
from harp_core.hierarchy import Tree, class_means, make_tree
from harp_tools.io.data.rows import SPLITS
from harp_tools.runs import scores
from harp_tools.runs.cache import Entry
from harp_tools.runs.lab import Arm
from harp_tools.runs.scored_rows import ScoredRows, mean_auroc
from harp_tools.study import measure
from harp_tools.study.chapter import Study
from harp_tools.study.experiments import probes as probing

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


def atom_aurocs(codes: Matrix, labels: Matrix) -> np.ndarray:
    """(V, d) AUROC of each atom alone for each concept; NaN where a class is missing."""
    ranks, count = metrics.checked_codes(codes).tocsc(copy=True), codes.shape[0]
    ranks.eliminate_zeros()
    silent = count - np.diff(ranks.indptr)
    # Ranks above that which the zeros share, so that the matrix stays sparse.
    for j, (start, stop) in enumerate(pairwise(ranks.indptr)):
        ranks.data[start:stop] = rankdata(ranks.data[start:stop]) + (silent[j] - 1) / 2
    positives = np.asarray(labels.sum(axis=0), float).reshape(-1, 1)
    wins = metrics.activation_mass(ranks, labels) + positives * (silent - positives) / 2
    pairs = positives * (count - positives)
    return wins / np.where(pairs, pairs, np.nan)


def _best_atoms(
    codes: Sequence[Any], train: ScoredRows, test: ScoredRows, concepts: np.ndarray
) -> np.ndarray:
    """(1 + G,) mean test AUROC of each concept's best atom on the training rows."""
    best = np.nan_to_num(atom_aurocs(codes[0], train.labels[:, concepts])).argmax(axis=1)
    return mean_auroc(test.aurocs(codes[-1][:, best].toarray(), concepts.tolist()))


def best_atoms(study: Study, table: str, arms: Sequence[Arm]) -> None:
    train, test = ScoredRows.of(study.lab, split="train"), ScoredRows.of(study.lab)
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
    cohorts = [ScoredRows.of(lab, split=split) for split in SPLITS]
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
        y, y_val = (cohort.truth(task.concepts) for cohort in (train, task.val))
        logits = probes.logistic(signed[0], y, signed[1], y_val)(signed[2])
        errors, spreads = (
            np.square(x).mean(axis=1) for x in (residuals[2], rows[2] - rows[2].mean(0))
        )
        found = scores.cfs_with_controls(codes[2], labels, test.patients, p.null_draws)
        return {
            "cfs": measure.macro(found["cfs"]),
            "cfs_null": measure.macro(found["cfs_null"]),
            "live": found["live"],
            "fvu": test.mean(errors) / test.mean(spreads),
            "best_atom": _best_atoms(codes, train, test, concepts),
            "auroc": mean_auroc(test.aurocs(logits, task.concepts)),
        }

    for count in counts:
        inputs = [test.key, task.concepts, p.min_support, p.null_draws, count]
        entry = Entry("findings", inputs, lambda count=count: build(count))  # type: ignore[misc]
        arm = Arm(f"Pursuit, {count} path{'s' * (count > 1)}", {})
        for metric, value in entry.get().items():
            study.manifest.add(table, metric, value, source=entry.key, **measure.where(arm, test))
