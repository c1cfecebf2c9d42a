"""Scores of one run on one cohort, cached. A leading axis of 1 + G holds jackknife replicates."""

from functools import partial
from typing import Any

import numpy as np

from harp_core import losses, metrics, sampling, stats
from harp_core._blocks import Matrix
from harp_core.training import Trainer
from harp_tools.runs.cache import Arrays, Entry
from harp_tools.runs.lab import Arm, Lab, Run
from harp_tools.runs.readout import Readout
from harp_tools.runs.scored_rows import ScoredRows

__all__: list[str] = []


def cfs_with_controls(codes: Matrix, labels: Matrix, patients: np.ndarray, draws: int) -> Arrays:
    """Each concept's CFS with its jackknife replicates and its null, and the atoms that fire."""
    codes = metrics.checked_codes(codes)
    rates, masks = metrics.firing_rates(codes), stats.jackknife_masks(patients)
    return {
        "cfs": np.array([metrics.cfs(codes[keep], labels[keep]) for keep in masks]),
        "cfs_null": metrics.cfs_null(codes, labels, patients=patients, draws=draws).mean(axis=0),
        "live": (rates > 0).sum(),
        "always_on": (rates > 0.5).sum(),
    }


def fragmentation(lab: Lab, run: Run, cohort: ScoredRows, min_support: int | None = None) -> Arrays:
    """CFS for each supported concept, with what is needed to read it."""
    draws, threshold = lab.preset.null_draws, min_support or lab.preset.min_support

    def build() -> dict[str, Any]:
        trained, features = run.load(), cohort.data.features
        codes = trained.dictionary.encode(features, cohort.rows)
        labels = cohort.labels[:, cohort.supported(threshold)]
        mass = metrics.activation_mass(codes, labels)
        errors, spreads = metrics.squared_errors(trained.dictionary, features, cohort.rows)
        return cfs_with_controls(codes, labels, cohort.patients, draws) | {
            "cfs_unit": metrics.effective_atoms(mass * trained.dictionary.norms),
            "mse": cohort.mean(errors) / trained.scale**2,
            "fvu": cohort.mean(errors) / cohort.mean(spreads),
        }

    inputs = [run.entry.key, cohort.key, threshold, draws]
    return Entry("fragmentation", inputs, build).get()


def at_size(lab: Lab, run: Run, cohort: ScoredRows, size: int) -> Arrays:
    """CFS and its null with every supported concept cut down to `size` rows."""
    p = lab.preset

    def build() -> dict[str, Any]:
        codes = run.load().dictionary.encode(cohort.data.features, cohort.rows)
        labels = cohort.labels[:, cohort.supported(p.min_support)]
        cut = partial(metrics.cfs_at_size, codes, patients=cohort.patients, size=size)
        rng = np.random.default_rng(0)
        nulls = [
            cut(labels[sampling.permute_patients(cohort.patients, rng)], draws=1, seed=draw)[0]
            for draw in range(p.null_draws)
        ]
        return {"cfs": cut(labels, draws=p.null_draws).mean(axis=0), "cfs_null": np.mean(nulls, 0)}

    inputs = [run.entry.key, cohort.key, p.min_support, p.null_draws, size]
    return Entry("sizes", inputs, build).get()


def retrieval(lab: Lab, run: Run, cohort: ScoredRows) -> Arrays:
    """Each row's DW@K at c = 1: by the common readout, and by the run's own head if it has one."""
    count = lab.preset.retrieved

    def build() -> dict[str, Any]:
        trained, points = run.load(), lab.prototypes()
        codes = trained.dictionary.encode(cohort.data.features, cohort.rows)
        read = Readout.of(lab, trained.dictionary).points(codes)
        found = {"dw": losses.nearest(read, points, 1.0, count)}
        if run.preset.aligns == "sample":
            own = lab.prototypes(run.preset.curvature, run.preset.reembed)
            found["dw_own"] = losses.nearest(trained.points(codes), own, run.preset.geometry, count)
        return {"recall": metrics.recall(found["dw"].numpy(), cohort.labels)} | {
            name: metrics.distance_weighted_recall(concepts.numpy(), cohort.labels, points)
            for name, concepts in found.items()
        }

    return Entry("retrieval", [run.entry.key, cohort.key, lab.embedding().key, count], build).get()


def validation_curve(lab: Lab, epochs: int) -> np.ndarray:
    """(epochs,) unexplained variance of the plain dictionary on the validation rows."""
    lab.delegate([partial(_curve, lab, epochs)])
    return _curve(lab, epochs).get()["fvu"]


def _curve(lab: Lab, epochs: int) -> Entry:
    run = lab.runs(Arm("", {"method": "plain", "epochs": epochs}))[0]

    def build() -> dict[str, Any]:
        rows = lab.data.select("train")
        trainer = Trainer(lab.data.features, run.preset.settings, rows=rows, device=lab.device)
        curve = []
        for _ in range(epochs):
            trainer.epoch()
            errors, spreads = metrics.squared_errors(
                trainer.result().dictionary, lab.data.features, lab.data.select("val")
            )
            curve.append(errors.sum() / spreads.sum())
        return {"fvu": curve}

    return Entry("length", run.entry.key, build)
