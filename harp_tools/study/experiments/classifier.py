"""What our two additions to HCEP promise, against what held-out rows show."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from scipy import stats

from harp_core import confidence, pursuit
from harp_core.pursuit import Code
from harp_tools.explain.labelled import Labelled
from harp_tools.explain.model import Model, Options
from harp_tools.runs.cache import Entry
from harp_tools.runs.fingerprint import Fingerprint
from harp_tools.study.chapter import Study
from harp_tools.study.experiments.tradeoff import BEAM, EXACT, about, mean, tasks

__all__ = ["far_rows", "risks"]

WHITE, NEAREST = f"{EXACT}, whitened", "Nearest class mean, whitened"


class NearestMean(Model):
    """The same calibration, on the nearest class mean's paths and its distances."""

    def search(self, x: np.ndarray) -> tuple[Code, np.ndarray]:
        means = self.tree.embeddings[self.leaves].astype(x.dtype)
        scores = 2 * x @ means.T - np.square(means).sum(axis=1)  # 1 - ‖x - a‖²
        atoms = self.tree.paths[self.leaves[scores.argmax(axis=1)]]
        return Code(atoms, (atoms >= 0).astype(np.float32)), scores


MODELS = {
    NEAREST: (NearestMean, Options(whiten=True)),
    f"{BEAM}, whitened": (Model, Options(whiten=True, solver="beam")),
    EXACT: (Model, Options()),
    WHITE: (Model, Options(whiten=True)),
}


def _held_out(study: Study, task: Labelled, method: str, others: Sequence[Labelled]) -> Entry:
    """One model's explanations of its test rows, and its share of far rows in some sets."""
    kind, options = MODELS[method]
    options = replace(options, seed=study.preset.seed, beam_width=study.preset.beam_width)

    def build() -> dict[str, Any]:
        features, test = task.data.features, task.rows("test")
        model = kind.fit(
            features, task.taught(), task.hierarchy, options, groups=task.data.patients
        )
        found = model.explain(features, test)
        far = (model.far(model.explain(o.data.features, o.rows("test"))).mean() for o in others)
        true = task.true_paths(model.tree, test)
        return found._asdict() | {"wrong": model.wrong, "true": true, "far": list(far)}

    inputs = [task.key, [other.key for other in others], method, vars(options)]
    return Entry("classifiers", inputs, build, Fingerprint(build, Labelled).digest)


def _alike(task: Labelled, sets: Sequence[Labelled]) -> list[Labelled]:
    kinds = [(one.data.encoder, one.data.features.shape[1]) for one in (task, *sets)]
    return [one for one, kind in zip(sets, kinds[1:], strict=True) if kind == kinds[0]]


def risks(study: Study, table: str, promised: Sequence[float]) -> None:
    """Record each method's held-out risk and recall, with its paths cut for each promised risk.

    With no `item`, also the uncut paths' mean probability, and how often they are right.
    """
    for task, method in product(sets := tasks(study), MODELS):
        entry = _held_out(study, task, method, _alike(task, sets))
        found, fields = entry.get(), about(task) | {"method": method, "source": entry.key}
        last = np.arange(len(found["atoms"])), (found["atoms"] >= 0).sum(axis=1) - 1
        right = (found["atoms"] == found["true"]).all(axis=1)
        study.record(table, "confidence", mean(task, found["chances"][last]), **fields)
        study.record(table, "path_accuracy", mean(task, right), **fields)
        for risk in promised:
            kept = found["chances"] > confidence.risk_level(found["wrong"], risk)
            atoms = np.where(kept, found["atoms"], -1)
            precision, recall = pursuit.support_scores(atoms, found["true"])
            wrong = (atoms >= 0).any(axis=1) & (precision < 1)
            fields["item"] = f"{risk:g}"
            study.record(table, "risk", mean(task, wrong), **fields)
            study.record(table, "support_recall", mean(task, recall), **fields)
            p = stats.binomtest(int(wrong.sum()), len(wrong), risk, "greater").pvalue
            study.record(table, "risk_p", p, test="One-sided binomial", **fields)


def far_rows(study: Study, table: str) -> None:
    """Record the share of each set's test rows that each set's model flags, for one encoder."""
    for task, method in product(sets := tasks(study), (EXACT, WHITE)):
        entry = _held_out(study, task, method, others := _alike(task, sets))
        for other, share in zip(others, entry.get()["far"], strict=True):
            fields = about(other) | {"method": method, "item": task.data.title}
            study.record(table, "far", float(share), source=entry.key, **fields)
