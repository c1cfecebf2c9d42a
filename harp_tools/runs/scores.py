"""Scores of one run on some rows, cached. A leading axis of 1 + G holds jackknife replicates."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from harp_core import losses, metrics, poincare, sampling, stats
from harp_core._blocks import Matrix
from harp_core.dictionary import Dictionary
from harp_core.probes import Linear, ridge
from harp_core.targets import Targets, make_targets
from harp_core.training import Trained
from harp_tools.runs import fit
from harp_tools.runs.cache import Arrays, Entry
from harp_tools.runs.lab import Arm, Lab, Run
from harp_tools.runs.scored_rows import ScoredRows


def cfs_with_controls(
    codes: Matrix, labels: Matrix, patients: np.ndarray, draws: int, views: np.ndarray | None = None
) -> Arrays:
    """Each concept's CFS with its jackknife replicates and its null, and the atoms that fire."""
    codes = metrics.checked_codes(codes)
    rates, masks = metrics.firing_rates(codes), stats.jackknife_masks(patients)
    left_out = (metrics.activation_mass(codes[~kept], labels[~kept]) for kept in masks[1:])
    null = metrics.cfs_null(codes, labels, patients=patients, views=views, draws=draws)
    return {
        "cfs": metrics.cfs_replicates(metrics.activation_mass(codes, labels), left_out),
        "cfs_null": null.mean(axis=0),
        "live": (rates > 0).sum(),
        "always_on": (rates > metrics.ALWAYS_ON).sum(),
    }


def target_explained(
    trained: Trained, codes: sparse.csr_array, scored: ScoredRows, seen: Targets, held_out: Targets
) -> np.ndarray:
    """(1 + G,) target explained of the head's points for the scored rows' codes."""
    errors = metrics.target_errors(trained.points(codes), held_out, seen)
    return metrics.share_explained(*errors @ scored.masks.T)


def fragmentation(lab: Lab, run: Run, scored: ScoredRows, min_support: int | None = None) -> Arrays:
    """CFS for each supported concept, with what is needed to read it."""
    draws, threshold = lab.preset.null_draws, min_support or lab.preset.min_support

    def build() -> dict[str, Any]:
        trained, features = run.load(), scored.data.features
        codes = trained.dictionary.encode(features, scored.rows)
        labels = scored.labels[:, scored.supported(threshold)]
        mass = metrics.activation_mass(codes, labels)
        errors, spreads = metrics.squared_errors(trained.dictionary, features, scored.rows)
        figures = cfs_with_controls(codes, labels, scored.patients, draws, scored.views)
        if targets := run.head_targets(scored.data, scored.rows):
            figures["target_explained"] = target_explained(trained, codes, scored, *targets)
        return figures | {
            "cfs_unit": metrics.effective_atoms(mass * trained.dictionary.norms),
            "mse": scored.mean(errors) / trained.scale**2,
            "fvu": scored.mean(errors) / scored.mean(spreads),
        }

    inputs = [run.entry.key, scored.key, threshold, draws]
    return Entry("fragmentation", inputs, build).get()


def macro(per_concept: np.ndarray) -> np.ndarray:
    """The mean over the last axis, among the concepts whose CFS is defined."""
    return np.ma.masked_invalid(per_concept).mean(axis=-1, keepdims=True).filled(np.nan)[..., 0]


def at_size(lab: Lab, run: Run, scored: ScoredRows, size: int) -> Arrays:
    """CFS and its null with every supported concept cut down to `size` rows."""
    p = lab.preset

    def build() -> dict[str, Any]:
        codes = scored.codes(run.load().dictionary)
        labels = scored.labels[:, scored.supported(p.min_support)]
        cut = partial(metrics.cfs_at_size, codes, patients=scored.patients, size=size)
        rng = np.random.default_rng(0)
        deal = partial(sampling.permute_patients, scored.patients, rng, scored.views)
        nulls = [cut(labels[deal()], draws=1, seed=draw)[0] for draw in range(p.null_draws)]
        return {"cfs": cut(labels, draws=p.null_draws).mean(axis=0), "cfs_null": np.mean(nulls, 0)}

    inputs = [run.entry.key, scored.key, p.min_support, p.null_draws, size]
    return Entry("sizes", inputs, build).get()


class BallReadout(NamedTuple):
    """From frozen codes to the tangents of the rows' targets at c = 1. It scores every DW."""

    fit: Linear
    centre: np.ndarray  #: (r,) mean of the training targets.

    @classmethod
    def of(cls, lab: Lab, dictionary: Dictionary) -> "BallReadout":
        pairs: list[Any] = []
        for part in ScoredRows.for_readouts(lab):
            _, means, mask, _ = make_targets(lab.prototypes(), part.labels, 1.0)
            codes = dictionary.encode(lab.data.features, part.rows[mask.numpy()])
            pairs += [codes, poincare.logmap0(means[mask]).numpy()]
        return cls(ridge(*pairs), pairs[1].mean(axis=0))

    def points(self, codes: sparse.csr_array) -> Tensor:
        return poincare.expmap0(torch.from_numpy(self.fit(codes)))


def retrieval(lab: Lab, run: Run, scored: ScoredRows) -> Arrays:
    """Each row's DW@K at c = 1: by the common readout, and by the run's own head if it has one."""
    count, among = lab.preset.retrieved, lab.vocabulary

    def build() -> dict[str, Any]:
        trained = run.load()
        codes = scored.codes(trained.dictionary)
        read = BallReadout.of(lab, trained.dictionary).points(codes)
        by_row = retrieved(lab, scored, losses.nearest(read, lab.prototypes()[among], 1.0, count))
        if run.preset.aligns == "sample" and _aims_at_concepts(run):
            own = lab.prototypes(run.preset.curvature, run.preset.reembed)[among]
            nearest = losses.nearest(trained.points(codes), own, run.preset.geometry, count)
            by_row["dw_own"] = retrieved(lab, scored, nearest)["dw"]
        return by_row

    inputs = [run.entry.key, scored.key, lab.embedding().key, count, among.tolist()]
    return Entry("retrieval", inputs, build).get()


def retrieved(lab: Lab, scored: ScoredRows, places: Any) -> Arrays:
    """Each row's DW@K and recall for (n, K) places in the vocabulary, which bounds its concepts."""
    lists, labels = np.asarray(places), scored.labels[:, lab.vocabulary]
    return {
        "dw": metrics.distance_weighted_recall(lists, labels, lab.prototypes()[lab.vocabulary]),
        "recall": metrics.recall(lists, labels),
    }


def _aims_at_concepts(run: Run) -> bool:
    """Whether the run's head aims at concepts' points. A user's may aim at anything."""
    if run.preset.definition.expects is Targets:
        return True
    return isinstance(fit.targets(fit.training(run.lab, run.preset)), Targets)


def validation_curve(lab: Lab, epochs: int) -> np.ndarray:
    """(epochs,) unexplained variance of the plain dictionary on the validation rows."""
    lab.delegate([partial(_curve, lab, epochs)])
    return _curve(lab, epochs).get()["fvu"]


def _curve(lab: Lab, epochs: int) -> Entry:
    run = lab.runs(Arm("", {"method": "plain", "epochs": epochs}))[0]

    def build() -> dict[str, Any]:
        trainer, curve = fit.start(fit.training(lab, run.preset), "", lab.device), []
        for passes in range(1, epochs + 1):
            dictionary, rows = fit.finish(trainer, passes).dictionary, lab.data.select("val")
            errors, spreads = metrics.squared_errors(dictionary, lab.data.features, rows)
            curve.append(errors.sum() / spreads.sum())
        return {"fvu": curve}

    return Entry("length", run.entry.key, build)
