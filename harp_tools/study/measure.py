"""Scores arms on a cohort and enters the figures in the manifest."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from harp_core import stats
from harp_tools.runs import scores
from harp_tools.runs.lab import Arm, Run
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study.chapter import Study

__all__: list[str] = []

#: CFS is never shown without these.
CFS = ("cfs", "cfs_null", "live", "fvu")
LABELS = {
    "plain": "Plain",
    "atom-euclidean": "Atom Euclidean",
    "atom-poincare": "Atom Poincaré",
    "sample-euclidean": "Sample Euclidean",
    "harp": "HARP",
    "supervised": "AlignSAE-style",
    "anchored": "Anchored (ours)",
}


def arm(
    method: str, label: str = "", *, control: str = "", item: object = "", **changes: Any
) -> Arm:
    """A method, with any departures from the preset. `item` is its place in a sweep."""
    return Arm(label or LABELS[method], {"method": method, **changes}, control, str(item))


def sources(runs: Sequence[Run]) -> dict[int, str]:
    return {run.preset.seed: run.entry.key for run in runs}


def where(arm: Arm, cohort: ScoredRows) -> dict[str, Any]:
    """The manifest fields that say what was scored, and on which rows."""
    about = {"dataset": cohort.data.title, "split": cohort.split, "count": len(cohort.rows)}
    return about | {"method": arm.label, "item": arm.item}


def each(study: Study, arms: Sequence[Arm]) -> Iterator[tuple[Arm, list[Run]]]:
    study.lab.prepare(arms)
    return ((arm, study.lab.runs(arm)) for arm in arms)


def macro(per_concept: np.ndarray) -> np.ndarray:
    """The mean over the last axis, among the concepts whose CFS is defined."""
    return np.ma.masked_invalid(per_concept).mean(axis=-1, keepdims=True).filled(np.nan)[..., 0]


def fragmentation(
    study: Study,
    table: str,
    arms: Sequence[Arm],
    cohort: ScoredRows | None = None,
    min_support: int | None = None,
) -> None:
    """CFS, never without its null, the live atoms and the unexplained variance."""
    cohort = cohort or ScoredRows.of(study.lab)
    for arm, runs in each(study, arms):
        results = [scores.fragmentation(study.lab, run, cohort, min_support) for run in runs]
        for result in results:
            result["concepts"] = np.array(len(result["cfs_null"]))
            result["cfs_excess"] = (macro(result["cfs"])[0] / macro(result["cfs_null"]) - 1)[None]
            result["undefined"] = np.isnan(result["cfs"][0]).sum()
        for metric in results[0]:
            values = [macro(r[metric]) if metric.startswith("cfs") else r[metric] for r in results]
            study.manifest.add_seeds(table, metric, values, sources(runs), **where(arm, cohort))


def by_concept(study: Study, table: str, arms: Sequence[Arm]) -> None:
    """CFS and its null for each supported concept, as the mean over seeds."""
    cohort = ScoredRows.of(study.lab)
    concepts, support = cohort.supported(study.preset.min_support), cohort.labels.sum(axis=0)
    for arm, runs in each(study, arms):
        results = [scores.fragmentation(study.lab, run, cohort) for run in runs]
        for position, v in enumerate(concepts):
            fields = where(arm, cohort) | {"item": study.names[v], "count": support[v]}
            for metric in ("cfs", "cfs_null"):
                values = [result[metric][..., position] for result in results]
                study.manifest.add_seeds(table, metric, values, sources(runs), **fields)


def retrieval(study: Study, table: str, arms: Sequence[Arm]) -> None:
    """DW@K by the common readout, and by a method's own head."""
    cohort = ScoredRows.of(study.lab)
    for arm, runs in each(study, arms):
        results = [scores.retrieval(study.lab, run, cohort) for run in runs]
        for metric in results[0]:
            fields = where(arm, cohort) | {"count": np.isfinite(results[0][metric]).sum()}
            values = [cohort.mean(result[metric]) for result in results]
            study.manifest.add_seeds(table, metric, values, sources(runs), **fields)


def compare_cfs(
    study: Study, table: str, arms: Sequence[Arm], baseline: Arm, cohort: ScoredRows | None = None
) -> None:
    """Each arm against the baseline at the same seed. The arms form one Holm family."""
    cohort, lab = cohort or ScoredRows.of(study.lab), study.lab
    base = [scores.fragmentation(lab, run, cohort) for run in lab.runs(baseline)]
    p_values = []
    for arm, runs in each(study, arms):
        both = list(
            zip((scores.fragmentation(lab, run, cohort) for run in runs), base, strict=True)
        )
        pairs = [(ours["cfs"], theirs["cfs"]) for ours, theirs in both]
        figures = {
            "cfs_change": [macro(ours) / macro(theirs) - 1 for ours, theirs in pairs],
            "reduction": [macro(theirs) / macro(ours) for ours, theirs in pairs],
            "cfs_lower": [np.mean(ours[0] < theirs[0]) for ours, theirs in pairs],
            "mse_change": [ours["mse"] / theirs["mse"] - 1 for ours, theirs in both],
        }
        for metric, values in figures.items():
            study.manifest.add_seeds(table, metric, values, sources(runs), **where(arm, cohort))
        p_values.append([stats.wilcoxon(ours[0], theirs[0]) for ours, theirs in pairs])
    test = f"Wilcoxon over concepts against {baseline.label}, Holm"
    add_tests(study, table, "cfs_p", p_values, arms, cohort, test)


def compare_retrieval(study: Study, table: str, arms: Sequence[Arm], baseline: Arm) -> None:
    """As `compare_cfs`, for DW@K. A patient's rows are one query."""
    cohort, lab = ScoredRows.of(study.lab), study.lab
    base = [scores.retrieval(lab, run, cohort)["dw"] for run in lab.runs(baseline)]
    patients, p_values = np.unique(cohort.patients, return_inverse=True)[1], []
    for arm, runs in each(study, arms):
        gaps = [scores.retrieval(lab, r, cohort)["dw"] - b for r, b in zip(runs, base, strict=True)]
        values = [cohort.mean(gap) for gap in gaps]
        study.manifest.add_seeds(table, "dw_change", values, sources(runs), **where(arm, cohort))
        counts = np.bincount(patients, np.isfinite(gaps[0]))
        means = [
            np.bincount(patients, np.nan_to_num(g))[counts > 0] / counts[counts > 0] for g in gaps
        ]
        p_values.append([stats.wilcoxon(mean, np.zeros_like(mean)) for mean in means])
    test = f"Wilcoxon over patients against {baseline.label}, Holm"
    add_tests(study, table, "dw_p", p_values, arms, cohort, test)


def add_tests(
    study: Study,
    table: str,
    metric: str,
    p_values: Sequence[Sequence[float]],
    arms: Sequence[Arm],
    cohort: ScoredRows,
    test: str,
) -> None:
    """Enter (arms, seeds) p-values, corrected within each seed. The summary is the largest."""
    corrected = np.apply_along_axis(stats.holm, 0, np.array(p_values))
    for arm, row in zip(arms, corrected, strict=True):
        fields, runs = where(arm, cohort) | {"test": test}, sources(study.lab.runs(arm))
        study.manifest.add_tests(table, metric, row, runs, **fields)


def training_length(study: Study, table: str) -> None:
    """The plain dictionary's validation error after each epoch, to twice the preset's length."""
    curve = scores.validation_curve(study.lab, 2 * study.preset.epochs)
    fields = {"method": LABELS["plain"], "dataset": study.lab.data.title, "split": "val"}
    fields["count"] = str(len(study.lab.data.select("val")))
    for epoch, value in enumerate(curve, 1):
        study.manifest.add_seeds(
            table, "fvu", [value], {study.preset.seed: "length"}, item=epoch, **fields
        )
    study.manifest.add(table, "best_epoch", int(curve.argmin()) + 1, **fields)
