"""Counts each corpus's rows, patients and labels."""

import numpy as np

from harp_tools.io.corpora import openi_codes
from harp_tools.io.data.rows import SPLITS
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study.chapter import Study

__all__ = ["cohorts", "coverage", "splits"]


def cohorts(study: Study, table: str) -> None:
    """Record the rows on which each corpus is scored."""
    for name in (study.preset.data, *study.preset.external):
        scored = ScoredRows.of(study.lab, name)
        figures = {
            "rows": len(scored.rows),
            "patients": len(np.unique(scored.patients)),
            "concepts": (scored.labels.sum(axis=0) >= study.preset.min_support).sum(),
        }
        for metric, value in figures.items():
            study.record(table, metric, value, **scored.where)
        study.record(table, "source", scored.data.concept_source, **scored.where)


def splits(study: Study, table: str) -> None:
    """Record each corpus's splits, and the labels that the ontology lacks."""
    for name in (study.preset.data, *study.preset.external):
        data = study.lab.corpus(name)
        labels = data.labels(study.lab.ontology)
        study.record(table, "unmapped", len(labels.unmapped), dataset=data.title)
        for split in SPLITS:
            rows = np.isin(np.arange(len(data.split)), data.select("all")) & (data.split == split)
            figures = {
                "rows": rows.sum(),
                "patients": len(np.unique(data.patients[rows])),
                "unknown": (rows & ~labels.known).sum(),
                "empty": (rows & labels.known & (labels.matrix.sum(axis=1) == 0)).sum(),
            }
            for metric, value in figures.items():
                study.record(table, metric, value, dataset=data.title, split=split)


def coverage(study: Study, table: str) -> None:
    """Record the share of label uses that reach a concept; from OpenI's codes where it has them."""
    for name in (study.preset.data, *study.preset.external):
        data = study.lab.corpus(name)
        if "codes" in data.rows:
            uses, mapped, _ = openi_codes.coverage(data.rows["codes"], study.lab.ontology)
        else:
            uses = sum(len(row or ()) for row in data.concepts)
            mapped = uses - sum(data.labels(study.lab.ontology).unmapped.values())
        study.record(table, "number", uses, dataset=data.title)
        study.record(table, "coverage", mapped / max(uses, 1), dataset=data.title, count=uses)
