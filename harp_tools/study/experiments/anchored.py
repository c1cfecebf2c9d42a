"""How much a few selective atoms tell of each concept, against the dense features."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from harp_core import inspection, probes
from harp_core.probes import mean_auroc
from harp_tools.io.data.rows import SPLITS
from harp_tools.runs.cache import Arrays, Entry
from harp_tools.runs.lab import Arm, Lab, Run
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study import measure
from harp_tools.study.chapter import Study
from harp_tools.study.experiments.probes import DENSE

FIVE = ("cardiomegaly", "opacity", "atelectasis", "pleural effusion", "hypoinflation")


def supported(study: Study, *, corpus: str | None = None) -> list[int]:
    """The concepts that have τ rows both in training and among a corpus's scored rows."""
    train, scored = ScoredRows.of(study.lab, split="train"), ScoredRows.of(study.lab, corpus)
    counts = train.labels.sum(axis=0)
    enough = np.minimum(counts, scored.labels.sum(axis=0)) >= study.preset.min_support
    return np.flatnonzero(enough & (counts < len(train.rows))).tolist()


def five(study: Study) -> list[int]:
    """Those of the five target findings that are supported; failing that, any five concepts."""
    usable = supported(study)
    return [v for v in map(study.ontology.find, FIVE) if v in usable] or usable[:5]


def _dense(lab: Lab, concepts: Sequence[int], scored: ScoredRows) -> Arrays:
    def build() -> dict[str, Any]:
        train, val = (ScoredRows.of(lab, split=split) for split in SPLITS[:2])
        x, x_val, x_scored = (c.data.features[c.rows] for c in (train, val, scored))
        probe = probes.logistic(x, train.truth(concepts), x_val, val.truth(concepts), together=True)
        return {
            "val": probes.auroc(probe(x_val), val.truth(concepts)),
            "scored": scored.macro_auroc(probe(x_scored), concepts),
        }

    return Entry("inspection", [lab.data.fingerprint, scored.key, concepts], build).get()


def pair_correlations(columns: np.ndarray) -> np.ndarray:
    """The correlation of each pair of the columns that vary."""
    columns = columns[:, np.ptp(columns, axis=0) > 0]
    if columns.shape[1] < 2:
        return np.full(1, np.nan)
    return np.corrcoef(columns.T)[np.triu_indices(columns.shape[1], 1)]


def describe(scored: ScoredRows, scores: np.ndarray, concepts: Sequence[int]) -> dict[str, Any]:
    """AUROCs, firing rate and median correlation of (n, C) scores: one atom for each concept."""
    return {
        "aurocs": scored.aurocs(scores, concepts),
        "firing": (scores != 0).mean(),
        "correlation": np.median(pair_correlations(scores)),
    }


def chosen_atoms(lab: Lab, run: Run, concepts: Sequence[int], scored: ScoredRows) -> Entry:
    """Figures of each concept's best selective atoms. `rates` are the first's, in training."""

    def build() -> dict[str, Any]:
        train, val = (ScoredRows.of(lab, split=split) for split in SPLITS[:2])
        dictionary, ceilings = run.load().dictionary, _dense(lab, concepts, scored)["val"]
        z, z_val, z_scored = (part.codes(dictionary) for part in (train, val, scored))
        columns = zip(train.truth(concepts).T, val.truth(concepts).T, ceilings, strict=True)
        chosen = [inspection.inspect(z, y, z_val, y_val, top) for y, y_val, top in columns]
        one, several = (np.column_stack([c.scores(z_scored, n) for c in chosen]) for n in (1, 5))
        counts = np.array([c.count or np.inf for c in chosen])
        return describe(scored, one, concepts) | {
            "five_atoms": scored.macro_auroc(several, concepts),
            "within_one": (counts <= 1).mean(),
            "reached": np.isfinite(counts).mean(),
            "rates": [(c.scores(z, 1) != 0).mean() for c in chosen],
        }

    return Entry("inspection", [run.entry.key, scored.key, concepts], build)


def selective_atoms(
    study: Study,
    table: str,
    arms: Sequence[Arm],
    concepts: Sequence[int],
    *,
    corpus: str | None = None,
) -> None:
    """Record what one and five selective atoms tell of these concepts, beside a dense probe.

    Atoms and probes are chosen on the training corpus, and frozen for any other.
    """
    lab, scored = study.lab, ScoredRows.of(study.lab, corpus)
    ceiling = _dense(lab, concepts, scored)["scored"]
    for metric in ("one_atom", "five_atoms"):
        study.record(table, metric, ceiling, method=DENSE, **scored.where)
    for arm, runs in measure.each(lab, arms):
        by_seed = [chosen_atoms(lab, run, concepts, scored).get() for run in runs]
        figures = [
            {"one_atom": mean_auroc(own["aurocs"])}
            | {metric: own[metric] for metric in ("five_atoms", "within_one", "reached")}
            for own in by_seed
        ]
        measure.enter(study.manifest, table, runs, figures, **scored.where, **measure.named(arm))
