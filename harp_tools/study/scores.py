"""Scores of one run on one cohort, cached. A leading axis of 1 + G holds jackknife replicates."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from scipy import sparse

from harp_core import HarpError, losses, metrics, poincare, probes, stats
from harp_core.model import make_targets
from harp_core.training import Trainer
from harp_tools.io.data import Data
from harp_tools.study.cache import Arrays, Entry
from harp_tools.study.lab import Arm, Lab, Run

__all__: list[str] = []


@dataclass(frozen=True, eq=False)
class Cohort:
    """The rows of a split whose concepts are known."""

    data: Data
    split: str
    rows: np.ndarray
    labels: sparse.csr_array
    key: list[str]

    @classmethod
    def of(cls, lab: Lab, corpus: str | None = None, split: str | None = None) -> "Cohort":
        """By default the training corpus's test rows, or all of a corpus never trained on."""
        data = lab.corpus(corpus or lab.preset.data)
        split = split or ("test" if data.folder == lab.data.folder else "all")
        labels, rows = data.labels(lab.ontology), data.select(split)
        rows = rows[labels.known[rows]]
        if not len(rows):
            raise HarpError(f"No {split} row of {data.title} has known concepts. Add some.")
        key = [data.fingerprint, lab.ontology_key, split]
        return cls(data, split, rows, labels.matrix[rows], key)

    @property
    def patients(self) -> np.ndarray:
        return self.data.patients[self.rows]

    @cached_property
    def masks(self) -> np.ndarray:
        return stats.jackknife_masks(self.patients)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """(1 + G,) mean of a value for each row, leaving out NaN."""
        return self.masks @ np.nan_to_num(values) / (self.masks & np.isfinite(values)).sum(axis=1)

    def supported(self, min_support: int) -> np.ndarray:
        try:
            return metrics.supported(self.labels, min_support)
        except HarpError as error:
            raise HarpError(f"{self.data.title}, {self.split} rows: {error}") from None


def fragmentation(lab: Lab, run: Run, cohort: Cohort, min_support: int | None = None) -> Arrays:
    """CFS for each supported concept, with what is needed to read it."""
    draws, threshold = lab.preset.null_draws, min_support or lab.preset.min_support

    def build() -> dict[str, Any]:
        trained, features = run.load(), cohort.data.features
        codes = trained.dictionary.encode(features, cohort.rows)
        labels = cohort.labels[:, cohort.supported(threshold)]
        mass = metrics.activation_mass(codes, labels)
        errors, spreads = metrics.squared_errors(trained.dictionary, features, cohort.rows)
        rates = metrics.firing_rates(codes)
        return {
            "cfs": [metrics.cfs(codes[keep], labels[keep]) for keep in cohort.masks],
            "cfs_null": metrics.cfs_null(codes, labels, cohort.patients, draws).mean(axis=0),
            "cfs_unit": metrics.effective_atoms(mass * trained.dictionary.norms),
            "live": (rates > 0).sum(),
            "always_on": (rates > 0.5).sum(),
            "mse": cohort.mean(errors) / trained.scale**2,
            "fvu": cohort.mean(errors) / cohort.mean(spreads),
        }

    inputs = [run.entry.key, cohort.key, threshold, draws]
    return Entry("fragmentation", inputs, build).get()


def at_size(lab: Lab, run: Run, cohort: Cohort, size: int) -> Arrays:
    """CFS and its null with every supported concept cut down to `size` rows."""
    p = lab.preset

    def build() -> dict[str, Any]:
        codes = run.load().dictionary.encode(cohort.data.features, cohort.rows)
        labels = cohort.labels[:, cohort.supported(p.min_support)]
        null = labels[stats.permute_patients(cohort.patients, np.random.default_rng(0))]
        return {
            name: metrics.cfs_at_size(codes, sets, cohort.patients, size, p.null_draws).mean(axis=0)
            for name, sets in (("cfs", labels), ("cfs_null", null))
        }

    inputs = [run.entry.key, cohort.key, p.min_support, p.null_draws, size]
    return Entry("sizes", inputs, build).get()


def retrieval(lab: Lab, run: Run, cohort: Cohort) -> Arrays:
    """Each row's DW@K at c = 1: by the common readout, and by the run's own head if it has one."""
    count = lab.preset.retrieved

    def build() -> dict[str, Any]:
        trained, points = run.load(), lab.prototypes()
        pairs: list[Any] = []
        for split in ("train", "val"):
            part = Cohort.of(lab, split=split)
            targets = make_targets(points, part.labels, 1.0)
            pairs.append(
                trained.dictionary.encode(lab.data.features, part.rows[targets.mask.numpy()])
            )
            pairs.append(poincare.logmap0(targets.means[targets.mask]).numpy())
        codes = trained.dictionary.encode(cohort.data.features, cohort.rows)
        read = poincare.expmap0(torch.from_numpy(probes.ridge(*pairs)(codes)))
        found = {"dw": losses.nearest(read, points, 1.0, count)}
        if run.preset.unit == "sample":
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
