"""How much a few selective atoms tell of each concept, against the dense features."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from harp_core import inspection, probes
from harp_tools.io.data.rows import SPLITS
from harp_tools.runs.cache import Arrays, Entry
from harp_tools.runs.lab import Arm, Lab, Run
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study import measure
from harp_tools.study.chapter import Study
from harp_tools.study.experiments.probes import DENSE

__all__ = ["five", "left_out", "selective_atoms", "supported"]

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


def left_out(study: Study) -> list[int]:
    """The supported concepts that the `half` control gives no atom."""
    taught = map(study.ontology.find, study.lab.source.findings.names[::2])
    return sorted(set(supported(study)) - set(taught))


def _dense(lab: Lab, concepts: Sequence[int], scored: ScoredRows) -> Arrays:
    def build() -> dict[str, Any]:
        train, val = (ScoredRows.of(lab, split=split) for split in SPLITS[:2])
        x, x_val, x_scored = (c.data.features[c.rows] for c in (train, val, scored))
        probe = probes.logistic(x, train.truth(concepts), x_val, val.truth(concepts))
        return {
            "val": probes.auroc(probe(x_val), val.truth(concepts)),
            "scored": scored.macro_auroc(probe(x_scored), concepts),
        }

    return Entry("inspection", [lab.data.fingerprint, scored.key, concepts], build).get()


def _atoms(lab: Lab, run: Run, concepts: Sequence[int], scored: ScoredRows) -> Arrays:
    def build() -> dict[str, Any]:
        train, val = (ScoredRows.of(lab, split=split) for split in SPLITS[:2])
        dictionary = run.load().dictionary
        z, z_val, z_scored = (c.codes(dictionary) for c in (train, val, scored))
        columns = (
            train.truth(concepts).T,
            val.truth(concepts).T,
            _dense(lab, concepts, scored)["val"],
        )
        found = [
            inspection.inspect(z, y, z_val, y_val, top)
            for y, y_val, top in zip(*columns, strict=True)
        ]
        figures = {
            metric: scored.macro_auroc(
                np.column_stack([f.scores(z_scored, n) for f in found]), concepts
            )
            for metric, n in (("one_atom", 1), ("five_atoms", 5))
        }
        counts = np.array([f.count or np.inf for f in found])
        return figures | {"within_one": (counts <= 1).mean(), "reached": np.isfinite(counts).mean()}

    return Entry("inspection", [run.entry.key, scored.key, concepts], build).get()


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
        found = [_atoms(lab, run, concepts, scored) for run in runs]
        measure.enter(study.manifest, table, runs, found, **scored.where, **measure.named(arm))
