"""Linear probes of each corpus's labels (HARP section 4.4), cached and entered in the manifest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from harp_core import HarpError, probes, sampling, stats
from harp_core._blocks import Matrix
from harp_core.stats import delong
from harp_tools.io.data.rows import SPLITS
from harp_tools.runs.cache import Arrays, Entry
from harp_tools.runs.lab import Arm, Lab, Run
from harp_tools.runs.scored_rows import ScoredRows, mean_auroc
from harp_tools.study import measure
from harp_tools.study.chapter import Study

__all__: list[str] = []

#: A corpus with at most this many labels is probed on all of them, as the paper does for NIH.
SMALL = 14
FREQUENT = 5
COMPETITION = ("atelectasis", "cardiomegaly", "consolidation", "edema", "pleural effusion")
#: The ceiling, which has no dictionary.
DENSE = Arm("Dense features", {})
#: The floor: the plain dictionary's codes, with the training and validation labels shuffled.
SHUFFLED = measure.arm("plain", "Shuffled labels")


@dataclass(frozen=True, eq=False)
class Task:
    """A corpus's three splits and the concepts that are probed on it."""

    train: ScoredRows
    val: ScoredRows
    test: ScoredRows
    family: str
    concepts: list[int]
    left_out: list[str]

    @classmethod
    def of(cls, lab: Lab, corpus: str | None = None) -> "Task":
        train, val, test = (ScoredRows.of(lab, corpus, split) for split in SPLITS)
        family, chosen, unmapped = _family(lab, train)
        usable = np.ones(len(lab.ontology), bool)
        for cohort in (train, test):
            counts = cohort.labels.sum(axis=0)
            usable &= (counts > 0) & (counts < len(cohort.rows))
        if not usable[chosen].any():
            raise HarpError(
                f"{train.data.title} has no label to probe. One must be in the ontology, and "
                "both present and absent among the train rows and among the test rows."
            )
        left_out = [lab.preset.names(lab.ontology)[v] for v in chosen if not usable[v]] + unmapped
        return cls(train, val, test, family, [v for v in chosen if usable[v]], left_out)


def _family(lab: Lab, train: ScoredRows) -> tuple[str, list[int], list[str]]:
    """Its name, its concepts, and those of its labels that the ontology lacks."""
    if train.data.title.casefold() == "chexpert":
        found = {name: lab.ontology.find(name) for name in COMPETITION}
        missing = [name for name, v in found.items() if v is None]
        return "Competition findings", [v for v in found.values() if v is not None], missing
    labels = train.data.labels(lab.ontology)
    used = labels.matrix.sum(axis=0) > 0
    order = [int(v) for v in np.argsort(-train.labels.sum(axis=0), kind="stable") if used[v]]
    if len(order) <= SMALL:
        return "All of its labels", order, list(labels.unmapped)
    return "Most frequent in training", order[:FREQUENT], []


def corpora(study: Study) -> tuple[str, ...]:
    return (study.preset.data, *study.preset.external)


def probe(task: Task, run: Run | None, *, shuffled: bool = False) -> Arrays:
    """(n, L) test logits and (1 + G, L) AUROCs, from a run's codes or else the dense features."""

    def build() -> dict[str, Any]:
        features, dictionary = task.test.data.features, run.load().dictionary if run else None
        rng = np.random.default_rng(run.preset.seed if run else 0)

        def inputs(cohort: ScoredRows) -> Matrix:
            return dictionary.encode(features, cohort.rows) if dictionary else features[cohort.rows]

        pairs: list[Any] = []
        for cohort in (task.train, task.val):
            order = sampling.shuffle_patients(cohort.patients, rng) if shuffled else slice(None)
            pairs += [inputs(cohort), cohort.truth(task.concepts)[order]]
        logits = probes.logistic(*pairs)(inputs(task.test))
        return {"logits": logits, "auroc": task.test.aurocs(logits, task.concepts)}

    key = [run and run.entry.key, task.test.key, task.concepts, shuffled]
    return Entry("probes", key, build).get()


def _probes(lab: Lab, task: Task, arm: Arm) -> list[Arrays]:
    if arm is DENSE:
        return [probe(task, None)]
    return [probe(task, run, shuffled=arm is SHUFFLED) for run in lab.runs(arm)]


def _each(study: Study, task: Task, arms: Sequence[Arm]) -> Iterator[tuple[Arm, list[Arrays]]]:
    study.lab.prepare(arm for arm in arms if arm is not DENSE)
    return ((arm, _probes(study.lab, task, arm)) for arm in arms)


def _add(
    study: Study, table: str, metric: str, values: Sequence[Any], arm: Arm, fields: dict[str, Any]
) -> None:
    if arm is DENSE:  # a convex fit with no seed
        study.manifest.add(table, metric, values[0], **fields)
    else:
        runs = measure.sources(study.lab.runs(arm))
        study.manifest.add_seeds(table, metric, values, runs, **fields)


def macro_auroc(study: Study, table: str, arms: Sequence[Arm], corpus: str | None = None) -> None:
    """Macro-AUROC on a corpus's test rows, by default the training corpus's."""
    task = Task.of(study.lab, corpus)
    for arm, results in _each(study, task, arms):
        values = [mean_auroc(result["auroc"]) for result in results]
        _add(study, table, "auroc", values, arm, measure.where(arm, task.test))


def families(study: Study, table: str) -> list[str]:
    """Enter each corpus's label family, and name the labels that could not be probed."""
    left_out = []
    for corpus in corpora(study):
        task = Task.of(study.lab, corpus)
        study.manifest.add(table, "labels", len(task.concepts), dataset=task.test.data.title)
        study.manifest.add(table, "family", task.family, dataset=task.test.data.title)
        left_out += [f"{name} ({task.test.data.title})" for name in task.left_out]
    return left_out


def compare_macro(
    study: Study, table: str, arms: Sequence[Arm], baseline: Arm, corpus: str | None = None
) -> None:
    """Each arm's macro-AUROC less the baseline's, at the same seed and on the same patients."""
    task = Task.of(study.lab, corpus)
    base = _probes(study.lab, task, baseline)
    for arm, results in _each(study, task, arms):
        gaps = [mean_auroc(r["auroc"] - b["auroc"]) for r, b in zip(results, base, strict=True)]
        _add(study, table, "auroc_change", gaps, arm, measure.where(arm, task.test))


def by_label(study: Study, table: str, arm: Arm, baseline: Arm, corpus: str | None = None) -> None:
    """Each label's AUROC and its change from the baseline's. The labels form one Holm family."""
    task = Task.of(study.lab, corpus)
    labels, runs = task.test.truth(task.concepts).T, measure.sources(study.lab.runs(arm))
    pairs = list(zip(*(_probes(study.lab, task, a) for a in (arm, baseline)), strict=True))
    tests = [map(delong, a["logits"].T, b["logits"].T, labels) for a, b in pairs]
    corrected = np.array([stats.holm(list(p_values)) for p_values in tests])
    for j, v in enumerate(task.concepts):
        fields = measure.where(arm, task.test) | {"item": study.names[v]}
        study.manifest.add(table, "positives", labels[j].sum(), **fields)
        _add(study, table, "auroc_label", [a["auroc"][:, j] for a, _ in pairs], arm, fields)
        gaps = [(a["auroc"] - b["auroc"])[:, j] for a, b in pairs]
        _add(study, table, "auroc_label_change", gaps, arm, fields)
        fields["test"] = f"DeLong against {baseline.label}, Holm"
        study.manifest.add_tests(table, "auroc_p", corrected[:, j], runs, **fields)
