"""What our two additions to HCEP promise, against what held-out rows show."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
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

__all__ = ["far_rows", "risks", "unseen_siblings"]

WHITE, NEAREST = f"{EXACT}, whitened", "Nearest class mean, whitened"


class NearestMean(Model):
    """The same calibration, on the nearest class mean's paths and its distances."""

    def search(self, x: np.ndarray) -> tuple[Code, np.ndarray]:
        means = self.tree.embeddings[self.leaves].astype(x.dtype)
        scores = 2 * x @ means.T - np.square(means).sum(axis=1)  # 1 - ‖x - a‖²
        atoms = self.tree.paths[self.leaves[scores.argmax(axis=1)]]
        return Code(atoms, (atoms >= 0).astype(np.float32)), scores


class Centred(Model):
    """Whitened as in the chapter's first table, whatever the solver."""

    @staticmethod
    def centres(options: Options) -> bool:
        return True


MODELS = {
    NEAREST: (NearestMean, Options(whiten=True)),
    f"{BEAM}, whitened": (Centred, Options(whiten=True, solver="beam")),
    EXACT: (Model, Options(whiten=False)),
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
        far = (model.explain(o.data.features, o.rows("test")).far.mean() for o in others)
        true = task.true_paths(model.tree, test)
        calibration = {"wrong": model.wrong, "patients": np.array([model.patients])}
        return found._asdict() | calibration | {"true": true, "far": list(far)}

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
            kept = found["chances"] > confidence.risk_level(
                found["wrong"], risk, found["patients"][0]
            )
            atoms = np.where(kept, found["atoms"], -1)
            precision, recall = pursuit.support_scores(atoms, found["true"])
            wrong = (atoms >= 0).any(axis=1) & (precision < 1)
            fields["item"] = f"{risk:g}"
            study.record(table, "risk", mean(task, wrong), **fields)
            study.record(table, "support_recall", mean(task, recall), **fields)
            p = stats.binomtest(int(wrong.sum()), len(wrong), risk, "greater").pvalue
            study.record(table, "risk_p", p, test="One-sided binomial", **fields)


def far_rows(study: Study, table: str) -> None:
    """Record the share of each set's test rows that lose their leaf, by models of its encoder."""
    for task, method in product(sets := tasks(study), (EXACT, WHITE)):
        entry = _held_out(study, task, method, others := _alike(task, sets))
        for other, share in zip(others, entry.get()["far"], strict=True):
            fields = about(other) | {"method": method, "item": task.data.title}
            study.record(table, "far", float(share), source=entry.key, **fields)


def _without_siblings(task: Labelled, options: Options) -> dict[str, Any]:
    """Leave one class of each family out of training, and explain its test rows."""
    tree, test = task.fit(task.rows("train")), task.rows("test")
    leaves = np.flatnonzero(tree.is_leaf & (tree.parent >= 0))
    _, first, sizes = np.unique(tree.parent[leaves], return_index=True, return_counts=True)
    unseen = tree.concepts[leaves[first[sizes > 1]]]
    rows = test[np.isin(task.classes[test], unseen)]
    if not len(rows) or tree.is_leaf.sum() - len(unseen) < 2:
        return {"far": np.zeros(0), "under_parent": np.zeros(0)}
    taught = np.where(np.isin(task.classes, unseen), -1, task.taught())
    model = Model.fit(
        task.data.features, taught, task.hierarchy, options, groups=task.data.patients
    )
    found = model.explain(task.data.features, rows)
    parents = tree.concepts[tree.parent[tree.leaves(task.classes[rows])]]
    kept = model.kept(found)
    reached = (kept >= 0) & (model.tree.concepts[kept] == parents[:, None])
    return {"far": found.far, "under_parent": reached.any(axis=1)}


def unseen_siblings(study: Study, table: str) -> None:
    """Record how the default model treats a class that it has not seen, beside one that it has."""
    options = Options(seed=study.preset.seed)
    for task in tasks(study):
        build, code = (
            partial(_without_siblings, task, options),
            Fingerprint(_without_siblings, Labelled),
        )
        entry = Entry("classifiers", [task.key, "siblings", vars(options)], build, code.digest)
        for metric, marks in entry.get().items():
            if len(marks):
                fields = about(task) | {"method": WHITE, "count": len(marks), "source": entry.key}
                study.record(table, metric, float(marks.mean()), **fields)
