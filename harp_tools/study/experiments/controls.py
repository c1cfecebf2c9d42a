"""Measurements that explain a result: baselines, collapse, sample size and the factorial."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from harp_core import losses, metrics
from harp_core.model import Targets
from harp_core.training import HISTORY, assignment_entropy
from harp_tools.runs import scores
from harp_tools.runs.lab import Arm
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study import measure
from harp_tools.study.chapter import Study
from harp_tools.study.measure import arm, each, macro, sources, where

__all__: list[str] = []


def retrieval_baselines(study: Study, table: str) -> None:
    """DW@K of three lists that ignore the image."""
    lab, cohort = study.lab, ScoredRows.of(study.lab)
    points, count = lab.prototypes(), min(study.preset.retrieved, len(lab.ontology))
    shape, rng = (len(cohort.rows), count), np.random.default_rng(0)
    frequent = np.argsort(-lab.training_labels.sum(axis=0), kind="stable")[:count]
    lists = {
        "Most frequent concepts": np.broadcast_to(frequent, shape),
        "Most central concepts": np.broadcast_to(points.norm(dim=1).argsort()[:count], shape),
        "Random concepts": np.array([rng.choice(len(points), count, False) for _ in cohort.rows]),
    }
    for label, retrieved in lists.items():
        figures = {
            "dw": metrics.distance_weighted_recall(retrieved, cohort.labels, points),
            "recall": metrics.recall(retrieved, cohort.labels),
        }
        for metric, values in figures.items():
            fields = where(Arm(label, {}), cohort) | {"count": np.isfinite(values).sum()}
            study.manifest.add(table, metric, cohort.mean(values), **fields)


def rescaling(study: Study, table: str, curvatures: Sequence[float]) -> None:
    """The alignment loss of one trained head, with its outputs and targets moved to each c."""
    lab, base = study.lab, arm("harp", curvature=1.0, seeds=1)
    (run,), rows = lab.runs(base), lab.data.select("train")
    trained = run.load()
    points = trained.points(trained.dictionary.encode(lab.data.features, rows))
    for c in curvatures:
        targets = lab.targets(replace(run.preset, curvature=c, reembed=False))
        assert isinstance(targets, Targets)
        loss = losses.sample(points / c**0.5, targets.means, targets.mask, c).item()
        for metric, value in (("alignment", loss), ("scaled", c * loss)):
            study.manifest.add_seeds(table, metric, [value], sources([run]), item=f"{c:g}")


def collapse(study: Study, table: str, arms: Sequence[Arm]) -> None:
    """H(φ) before, during and after training, and where the atoms end up."""
    lab = study.lab
    for one, runs in each(study, arms):
        fields = where(one, ScoredRows.of(lab)) | {"count": runs[0].preset.atoms, "split": "atoms"}
        trained, p = [run.load() for run in runs], runs[0].preset
        prototypes = lab.prototypes(p.curvature, p.reembed)
        assigned = [losses.nearest(t.points(), prototypes, p.geometry)[:, 0] for t in trained]
        traces = np.array([t.history[:, HISTORY.index("entropy")] for t in trained])
        figures = {
            "entropy_start": list(traces[:, 0]),
            "entropy": [float(assignment_entropy(a)) for a in assigned],
            "prototypes": [len(a.unique()) for a in assigned],
            "top_share": [int(a.bincount().max()) / len(a) for a in assigned],
        }
        for metric, values in figures.items():
            study.manifest.add_seeds(table, metric, values, sources(runs), **fields)
        top = dict.fromkeys(int(a.bincount().argmax()) for a in assigned)
        named = (f"{study.names[v]} (depth {lab.ontology.depth[v]})" for v in top)
        study.manifest.add(table, "top_concept", "; ".join(named), **fields)
        for step in np.unique(np.geomspace(1, traces.shape[1], 30).astype(int)) - 1:
            at_step = fields | {"item": step}
            study.manifest.add_seeds(
                table, "entropy_trace", traces[:, step], sources(runs), **at_step
            )


def factorial(study: Study, table: str) -> None:
    """The two main effects on CFS and their interaction, as ratios of geometric means."""
    lab, cohort = study.lab, ScoredRows.of(study.lab)
    cells = [arm(m) for m in ("harp", "sample-euclidean", "atom-poincare", "atom-euclidean")]
    logs = np.log(
        [
            [macro(scores.fragmentation(lab, run, cohort)["cfs"]) for run in runs]
            for _, runs in each(study, cells)
        ]
    )
    contrasts = {
        "Samples, against atoms": (0.5, 0.5, -0.5, -0.5),
        "Poincaré, against Euclidean": (0.5, -0.5, 0.5, -0.5),
        "Interaction": (1, -1, -1, 1),
    }
    by_cell = [sources(lab.runs(cell)) for cell in cells]
    runs = {seed: "|".join(keys[seed] for keys in by_cell) for seed in by_cell[0]}
    for label, weights in contrasts.items():
        effect = np.expm1(np.tensordot(weights, logs, 1))
        study.manifest.add_seeds(table, "effect", effect, runs, **where(Arm(label, {}), cohort))


def thresholds(study: Study, table: str, arms: Sequence[Arm], values: Sequence[int]) -> None:
    """CFS at each support threshold that leaves a concept."""
    cohort = ScoredRows.of(study.lab)
    for value in values:
        if 0 < value <= cohort.labels.sum(axis=0).max():
            marked = [one._replace(item=str(value)) for one in arms]
            measure.fragmentation(study, table, marked, cohort, value)


def sample_sizes(study: Study, table: str, arms: Sequence[Arm], sizes: Sequence[int]) -> None:
    """CFS of the same concepts, each cut down to the same number of rows."""
    cohort = ScoredRows.of(study.lab)
    for one, runs in each(study, arms):
        for size in filter(None, sizes):
            results = [scores.at_size(study.lab, run, cohort, size) for run in runs]
            fields = where(one, cohort) | {"item": size}
            for metric in results[0]:
                values = [macro(result[metric]) for result in results]
                study.manifest.add_seeds(table, metric, values, sources(runs), **fields)


def best_weight(study: Study, weights: Sequence[float], max_cost: float) -> float:
    """The λ_s with the lowest validation CFS, among those that add at most `max_cost` to MSE."""
    lab, cohort = study.lab, ScoredRows.of(study.lab, split="val")
    # The same prevalence as τ asks of the test rows, since the validation split is smaller.
    threshold = round(study.preset.min_support * len(cohort.rows) / len(ScoredRows.of(lab).rows))
    threshold = int(np.clip(threshold, 1, cohort.labels.sum(axis=0).max()))

    def score(one: Arm) -> tuple[float, float]:
        result = scores.fragmentation(lab, lab.runs(one)[0], cohort, threshold)
        return float(result["mse"][0]), float(macro(result["cfs"])[0])

    limit = (1 + max_cost) * score(arm("atom-euclidean"))[0]
    found = {weight: score(arm("harp", lambda_s=weight)) for weight in weights}
    return min(found, key=lambda weight: (max(found[weight][0], limit), found[weight][1]))


def matched_weight(study: Study) -> float:
    """The λ_s, to two digits, at which the Euclidean sample loss starts as large as HARP's."""
    sizes = []
    for method in ("harp", "sample-euclidean"):
        preset = study.lab.runs(arm(method))[0].preset
        targets = study.lab.targets(preset)
        assert isinstance(targets, Targets)
        origin = 0 * targets.means  # where a small head puts every row
        sizes.append(losses.sample(origin, targets.means, targets.mask, preset.geometry).item())
    return float(f"{study.preset.lambda_s * sizes[0] / sizes[1]:.2g}")
