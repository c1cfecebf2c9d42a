"""The cross-validation, by patient, that chose the anchored method.

It fits and scores no test row. Test labels are only counted, to find the supported concepts.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from harp_core import inspection, metrics, poincare, probes
from harp_core.anchors import fit_anchors
from harp_core.training import train
from harp_tools.runs import fit as anchoring
from harp_tools.runs.cache import Entry
from harp_tools.runs.lab import Lab
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study import measure
from harp_tools.study.chapter import Study
from harp_tools.study.experiments import anchored
from harp_tools.study.experiments import probes as probing

__all__: list[str] = []

FOLDS = 4
#: A sibling's rows count this much as positives; and the distance over which closeness fades.
SHARED, FADING = 0.3, 2.0


def splits(lab: Lab) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows to fit and rows to score, out of the labelled training and validation rows."""
    rows = np.concatenate([ScoredRows.of(lab, split=split).rows for split in ("train", "val")])
    patients = np.unique(lab.data.patients[rows], return_inverse=True)[1]
    fold = np.random.default_rng(0).permutation(patients.max() + 1)[patients] % FOLDS
    return ((rows[fold != f], rows[fold == f]) for f in range(FOLDS))


def _labels(lab: Lab) -> np.ndarray:
    return lab.data.labels(lab.ontology).matrix[:, anchored.five(lab)].toarray().astype(bool)


def _dense(lab: Lab, fit: np.ndarray, held: np.ndarray) -> dict[str, Any]:
    x, y, tune = lab.data.features, _labels(lab), lab.data.patients[fit] % 7 == 0
    probe = probes.logistic(x[fit[~tune]], y[fit[~tune]], x[fit[tune]], y[fit[tune]])
    return dict.fromkeys(
        ("one_atom", "five_atoms"), np.nanmean(probes.auroc(probe(x[held]), y[held]))
    )


def _dictionary(lab: Lab, method: Any, fit: np.ndarray, held: np.ndarray) -> dict[str, Any]:
    p, x, y, anchors = lab.preset, lab.data.features, _labels(lab), None
    if method == "anchored":
        _, rows, labels = anchoring.reserved(lab.data, lab.ontology, p, fit)
        anchors = fit_anchors(x, labels, rows=rows, penalty=p.anchor_penalty, rate=p.anchor_rate)
    settings = replace(p.settings, method=method)
    dictionary = train(x, settings, targets=anchors, rows=fit, device=lab.device).dictionary
    codes, new = dictionary.encode(x, fit), dictionary.encode(x, held)
    found = [inspection.choose_atoms(codes, column, most=5) for column in y[fit].T]
    errors, spreads = metrics.squared_errors(dictionary, x, held)
    return {"fvu": errors.sum() / spreads.sum()} | {
        metric: np.nanmean(
            probes.auroc(np.column_stack([f.scores(new, n) for f in found]), y[held])
        )
        for metric, n in (("one_atom", 1), ("five_atoms", 5))
    }


def _detectors(
    lab: Lab, variant: str, penalty: float, fit: np.ndarray, held: np.ndarray
) -> dict[str, Any]:
    graph, concepts, y = lab.ontology, anchored.five(lab), _labels(lab)
    sets, soft = lab.data.labels(graph).matrix[fit], y[fit].astype(float)
    if variant == "siblings":
        kin = np.column_stack([graph.ancestors[:, graph.parents[v]].sum(axis=1) for v in concepts])
        soft = np.maximum(soft, SHARED * (sets @ kin > 0))
    elif variant == "poincare":
        points = lab.prototypes()
        close = np.exp(-poincare.pairwise_distance(points[concepts], points).numpy() / FADING)
        soft = np.maximum(soft, np.column_stack([(sets * c).max(axis=1).toarray() for c in close]))
    weight, bias = fit_anchors(
        lab.data.features, soft, rows=fit, penalty=penalty, rate=lab.preset.anchor_rate
    )
    scores = lab.data.features[held] @ weight.numpy().T + bias.numpy()
    return {
        metric: np.nanmean(probes.auroc(values, y[held]))
        for metric, values in (("uncut", scores), ("one_atom", scores.clip(0)))
    }


def _entry(lab: Lab, inputs: object, score: Any) -> Entry:
    def build() -> dict[str, Any]:
        results = [score(fit, held) for fit, held in splits(lab)]
        return {metric: np.mean([result[metric] for result in results]) for metric in results[0]}

    recipe = lab.recipe(replace(lab.preset, method="anchored"))
    return Entry("folds", [lab.data.fingerprint, anchored.five(lab), recipe, inputs], build)


def _record(
    study: Study, table: str, label: str, inputs: object, score: Any, *, trained: bool = False
) -> None:
    """Only a `trained` dictionary has a seed: the rest are convex fits."""
    lab = study.lab
    entry = _entry(lab, inputs, score)
    fields = {"method": label, "dataset": lab.data.title, "split": "cross-validation"}
    for metric, value in entry.get().items():
        if trained:
            study.manifest.add_seeds(table, metric, [value], {lab.preset.seed: entry.key}, **fields)
        else:
            study.manifest.add(table, metric, value, source=entry.key, **fields)


def detectors(study: Study, table: str) -> None:
    """What we tried for the detectors, before any dictionary is trained."""
    lab, chosen = study.lab, study.preset.anchor_penalty
    variants = {f"Penalty {chosen * f:g}": ("", chosen * f) for f in (0.01, 0.1, 1, 10)}
    variants["… shared with siblings"] = ("siblings", chosen)
    variants["… with Poincaré-weighted negatives"] = ("poincare", chosen)
    for label, variant in variants.items():
        _record(
            study, table, label, [variant, lab.embedding().key], partial(_detectors, lab, *variant)
        )


def dictionaries(study: Study, table: str) -> None:
    lab = study.lab
    _record(study, table, probing.DENSE.label, "dense", partial(_dense, lab))
    jobs = {m: ([m, lab.device], partial(_dictionary, lab, m)) for m in ("plain", "anchored")}
    lab.delegate(partial(_entry, lab, *job) for job in jobs.values())
    for method, job in jobs.items():
        _record(study, table, measure.LABELS[method], *job, trained=True)
