"""How much a few selective atoms tell of each concept, against the dense features."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from harp_core import inspection, probes
from harp_tools.io.data.rows import SPLITS
from harp_tools.runs import fit as anchoring
from harp_tools.runs.cache import Arrays, Entry
from harp_tools.runs.lab import Arm, Lab, Run
from harp_tools.runs.scored_rows import ScoredRows, mean_auroc
from harp_tools.study import measure
from harp_tools.study.chapter import Study
from harp_tools.study.experiments import probes as probing

__all__: list[str] = []

FIVE = ("cardiomegaly", "opacity", "atelectasis", "pleural effusion", "hypoinflation")


def supported(lab: Lab, corpus: str | None = None) -> list[int]:
    """The concepts that have τ rows both in training and among a corpus's scored rows."""
    counts = np.minimum(
        lab.training_labels.sum(axis=0), ScoredRows.of(lab, corpus).labels.sum(axis=0)
    )
    known = len(ScoredRows.of(lab, split="train").rows)
    varied = lab.training_labels.sum(axis=0) < known
    return np.flatnonzero((counts >= lab.preset.min_support) & varied).tolist()


def five(lab: Lab) -> list[int]:
    """Those of the five target findings that are supported; failing that, any five concepts."""
    usable = supported(lab)
    return [v for v in map(lab.ontology.find, FIVE) if v in usable] or usable[:5]


def left_out(lab: Lab) -> list[int]:
    """The supported concepts that the `half` control gives no atom."""
    taught = map(lab.ontology.find, anchoring.reserved(lab.data, lab.ontology, lab.preset)[0][::2])
    return sorted(set(supported(lab)) - set(taught))


def _dense(lab: Lab, concepts: Sequence[int], scored: ScoredRows) -> Arrays:
    def build() -> dict[str, Any]:
        train, val = (ScoredRows.of(lab, split=split) for split in SPLITS[:2])
        x, x_val, x_scored = (c.data.features[c.rows] for c in (train, val, scored))
        probe = probes.logistic(x, train.truth(concepts), x_val, val.truth(concepts))
        return {
            "val": probes.auroc(probe(x_val), val.truth(concepts)),
            "scored": mean_auroc(scored.aurocs(probe(x_scored), concepts)),
        }

    return Entry("inspection", [lab.data.fingerprint, scored.key, concepts], build).get()


def _atoms(lab: Lab, run: Run, concepts: Sequence[int], scored: ScoredRows) -> Arrays:
    def build() -> dict[str, Any]:
        train, val = (ScoredRows.of(lab, split=split) for split in SPLITS[:2])
        dictionary = run.load().dictionary
        z, z_val, z_scored = (
            dictionary.encode(c.data.features, c.rows) for c in (train, val, scored)
        )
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
            metric: mean_auroc(
                scored.aurocs(np.column_stack([f.scores(z_scored, n) for f in found]), concepts)
            )
            for metric, n in (("one_atom", 1), ("five_atoms", 5))
        }
        counts = np.array([f.count or np.inf for f in found])
        return figures | {"within_one": (counts <= 1).mean(), "reached": np.isfinite(counts).mean()}

    return Entry("inspection", [run.entry.key, scored.key, concepts], build).get()


def record(
    study: Study,
    table: str,
    arms: Sequence[Arm],
    concepts: Sequence[int],
    corpus: str | None = None,
) -> None:
    """Atoms and probes are chosen on the training corpus, and frozen for any other."""
    lab, scored = study.lab, ScoredRows.of(study.lab, corpus)
    ceiling = _dense(lab, concepts, scored)["scored"]
    for metric in ("one_atom", "five_atoms"):
        study.manifest.add(table, metric, ceiling, **measure.where(probing.DENSE, scored))
    for arm, runs in measure.each(study, arms):
        results = [_atoms(lab, run, concepts, scored) for run in runs]
        for metric in results[0]:
            values = [result[metric] for result in results]
            study.manifest.add_seeds(
                table, metric, values, measure.sources(runs), **measure.where(arm, scored)
            )


def enter_audit(study: Study, table: str, method: str, concepts: pd.DataFrame) -> None:
    """An audit's table of concepts, which comes from the first seed's dictionary."""
    metrics = ("cfs", "cfs_null", "inspect_auroc", "probe_auroc")
    for row in concepts.to_dict("records"):
        fields = {"method": method, "dataset": study.lab.data.title, "split": "test"}
        fields |= {"item": row["concept"], "count": row["support"]}
        for metric in (*metrics, "ablated_auroc", "random_ablated_auroc"):
            study.manifest.add_seeds(
                table, metric, [row[metric]], {study.preset.seed: "audit"}, **fields
            )
        study.manifest.add(table, "reference_auroc", row["reference_auroc"], **fields)  # no seed
        count = row["atoms_to_inspect"]
        study.manifest.add(
            table, "to_inspect", row["inspect_status"] if np.isnan(count) else count, **fields
        )
