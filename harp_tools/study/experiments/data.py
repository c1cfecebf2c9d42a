"""Enters what needs no dictionary: cohorts, the ontology, its embedding and the settings."""

from collections.abc import Mapping

import numpy as np
from scipy.stats import spearmanr

from harp_core.embedding import ancestor_map
from harp_tools.io.corpora import openi_codes
from harp_tools.io.data.rows import SPLITS
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study.chapter import Study

__all__: list[str] = []


def listing(study: Study, table: str, values: Mapping[str, float | str]) -> None:
    """A table of names and values."""
    for name, value in values.items():
        study.manifest.add(table, "setting", value, item=name)


def cohorts(study: Study, table: str) -> None:
    """The rows on which each corpus is scored."""
    for name in (study.preset.data, *study.preset.external):
        cohort = ScoredRows.of(study.lab, name)
        figures = {
            "rows": len(cohort.rows),
            "patients": len(np.unique(cohort.patients)),
            "concepts": (cohort.labels.sum(axis=0) >= study.preset.min_support).sum(),
        }
        fields = {"dataset": cohort.data.title, "split": cohort.split, "count": len(cohort.rows)}
        for metric, value in figures.items():
            study.manifest.add(table, metric, value, **fields)
        study.manifest.add(table, "source", cohort.data.concept_source, **fields)


def splits(study: Study, table: str) -> None:
    """Each corpus's splits, and the labels that the ontology lacks."""
    for name in (study.preset.data, *study.preset.external):
        data = study.lab.corpus(name)
        labels = data.labels(study.lab.ontology)
        study.manifest.add(table, "unmapped", len(labels.unmapped), dataset=data.title)
        for split in SPLITS:
            rows = np.isin(np.arange(len(data.split)), data.select("all")) & (data.split == split)
            figures = {
                "rows": rows.sum(),
                "patients": len(np.unique(data.patients[rows])),
                "unknown": (rows & ~labels.known).sum(),
                "empty": (rows & labels.known & (labels.matrix.sum(axis=1) == 0)).sum(),
            }
            for metric, value in figures.items():
                study.manifest.add(table, metric, value, dataset=data.title, split=split)


def support(study: Study, table: str) -> None:
    """Rows and patients of each supported concept of the training corpus, most frequent first."""
    cohort = ScoredRows.of(study.lab)
    concepts, columns = cohort.supported(study.preset.min_support), cohort.labels.tocsc()
    for v in sorted(concepts, key=lambda v: -columns[:, [v]].nnz):
        rows = columns[:, [v]].nonzero()[0]
        fields = {"dataset": cohort.data.title, "split": cohort.split}
        fields["item"] = study.names[v]
        study.manifest.add(table, "rows", len(rows), **fields)
        study.manifest.add(table, "patients", len(np.unique(cohort.patients[rows])), **fields)


def coverage(study: Study, table: str) -> None:
    """The share of label uses that reach a concept; from OpenI's own codes where they are kept."""
    for name in (study.preset.data, *study.preset.external):
        data = study.lab.corpus(name)
        if "codes" in data.rows:
            uses, mapped, _ = openi_codes.coverage(data.rows["codes"], study.lab.ontology)
        else:
            uses = sum(len(row or ()) for row in data.concepts)
            mapped = uses - sum(data.labels(study.lab.ontology).unmapped.values())
        study.manifest.add(table, "number", uses, dataset=data.title)
        study.manifest.add(table, "coverage", mapped / max(uses, 1), dataset=data.title, count=uses)


def embedding(study: Study, table: str) -> None:
    """How well the embedding keeps the graph: MAP, and norm against depth."""
    ontology, points = study.lab.ontology, study.lab.prototypes()
    norms, fields = points.norm(dim=1).numpy(), {"source": study.lab.embedding().key}
    figures = {
        "map": ancestor_map(ontology, points),
        "map_strict": ancestor_map(ontology, points, strict=True),
        "depth_correlation": spearmanr(norms, ontology.depth).statistic,
    }
    for metric, value in figures.items():
        study.manifest.add(table, metric, value, method="Embedding", count=len(ontology), **fields)
    for depth in np.unique(ontology.depth):
        level = norms[ontology.depth == depth]
        study.manifest.add(table, "norm", level.mean(), item=depth, count=len(level), **fields)
