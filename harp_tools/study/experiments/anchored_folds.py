"""The cross-validation, by patient, that chose the anchored method.

It fits and scores no test row. Test labels are only counted, to find the supported concepts.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from harp_core import inspection, metrics, poincare, probes
from harp_core.anchors import fit_anchors
from harp_tools.runs import fit
from harp_tools.runs.cache import Entry
from harp_tools.runs.lab import Lab
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study import Study, arm
from harp_tools.study.experiments.diagnostics import DENSE

FOLDS = 4
#: A sibling's rows count this much as positives; and the distance over which closeness fades.
SHARED, FADING = 0.3, 2.0


def splits(lab: Lab) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows to fit and rows to score, out of the labelled training and validation rows."""
    rows = np.concatenate([ScoredRows.of(lab, split=split).rows for split in ("train", "val")])
    patients = np.unique(lab.data.patients[rows], return_inverse=True)[1]
    fold = np.random.default_rng(0).permutation(patients.max() + 1)[patients] % FOLDS
    return ((rows[fold != f], rows[fold == f]) for f in range(FOLDS))


def _labels(lab: Lab, concepts: list[int]) -> np.ndarray:
    return lab.data.labels(lab.ontology).matrix[:, concepts].toarray().astype(bool)


def _auroc(scores: np.ndarray, truth: np.ndarray) -> float:
    return np.nanmean(probes.auroc(scores, truth))


def _dense(lab: Lab, concepts: list[int], seen: np.ndarray, held: np.ndarray) -> dict[str, Any]:
    x, y, tune = lab.data.features, _labels(lab, concepts), lab.data.patients[seen] % 7 == 0
    train, val = seen[~tune], seen[tune]
    probe = probes.logistic(x[train], y[train], x[val], y[val], together=True)
    return dict.fromkeys(("one_atom", "five_atoms"), _auroc(probe(x[held]), y[held]))


def _dictionary(
    lab: Lab, method: Any, concepts: list[int], seen: np.ndarray, held: np.ndarray
) -> dict[str, Any]:
    x, y = lab.data.features, _labels(lab, concepts)
    source = fit.Source(lab, replace(lab.preset, method=method), lab.data, seen)
    dictionary = fit.finish(fit.start(source, "", lab.device), lab.preset.epochs).dictionary
    codes, new = dictionary.encode(x, seen), dictionary.encode(x, held)
    found = [inspection.choose_atoms(codes, column, most=5) for column in y[seen].T]
    errors, spreads = metrics.squared_errors(dictionary, x, held)
    scores = (np.column_stack([atoms.scores(new, n) for atoms in found]) for n in (1, 5))
    one, five = (_auroc(each, y[held]) for each in scores)
    return {"fvu": errors.sum() / spreads.sum(), "one_atom": one, "five_atoms": five}


def _detectors(
    lab: Lab, variant: str, penalty: float, concepts: list[int], seen: np.ndarray, held: np.ndarray
) -> dict[str, Any]:
    graph, y = lab.ontology, _labels(lab, concepts)
    sets, soft = lab.data.labels(graph).matrix[seen], y[seen].astype(float)
    if variant == "siblings":
        kin = np.column_stack([graph.ancestors[:, graph.parents[v]].sum(axis=1) for v in concepts])
        soft = np.maximum(soft, SHARED * (sets @ kin > 0))
    elif variant == "poincare":
        points = lab.prototypes()
        close = np.exp(-poincare.pairwise_distance(points[concepts], points).numpy() / FADING)
        soft = np.maximum(soft, np.column_stack([(sets * c).max(axis=1).toarray() for c in close]))
    weight, bias = fit_anchors(
        lab.data.features, soft, rows=seen, penalty=penalty, rate=lab.preset.anchor_rate
    )
    scores = lab.data.features[held] @ weight.numpy().T + bias.numpy()
    return {"uncut": _auroc(scores, y[held]), "one_atom": _auroc(scores.clip(0), y[held])}


def _folded(lab: Lab, score: Callable[..., dict[str, Any]], *arguments: object) -> Entry:
    """The mean over the folds of `score(lab, *arguments, seen, held)`."""

    def build() -> dict[str, Any]:
        results = [score(lab, *arguments, seen, held) for seen, held in splits(lab)]
        return {metric: np.mean([result[metric] for result in results]) for metric in results[0]}

    recipe, reads = lab.recipe(replace(lab.preset, method="anchored"))
    return Entry("folds", [reads, recipe.code, lab.embedding().key, lab.device, arguments], build)


def _record(study: Study, table: str, label: str, entry: Entry, *, trained: bool = False) -> None:
    """Only a `trained` dictionary has a seed: the rest are convex fits."""
    fields = {"method": label, "dataset": study.data.title, "split": "cross-validation"}
    for metric, value in entry.get().items():
        if trained:
            runs = {study.preset.seed: entry.key}
            study.manifest.add_seeds(table, metric, [value], runs, **fields)
        else:
            study.record(table, metric, value, source=entry.key, **fields)


def detectors(
    study: Study, table: str, variants: Mapping[str, tuple[float, str]], concepts: list[int]
) -> None:
    """Record detectors' AUROCs in cross-validation, before any dictionary is trained.

    A variant is a penalty, and how negatives are softened: "", `siblings` or `poincare`.
    """
    for label, (penalty, softened) in variants.items():
        _record(study, table, label, _folded(study.lab, _detectors, softened, penalty, concepts))


def dictionaries(study: Study, table: str, concepts: list[int]) -> None:
    """Record the dense probe's, and the plain and anchored dictionaries', in cross-validation."""
    lab = study.lab
    _record(study, table, DENSE, _folded(lab, _dense, concepts))
    makers = {m: partial(_folded, lab, _dictionary, m, concepts) for m in ("plain", "anchored")}
    lab.delegate(makers.values())
    for method, make in makers.items():
        _record(study, table, arm(method).label, make(), trained=True)
