"""What flatters the anchored atoms: they fire often, and their detectors resemble each other."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.stats import rankdata

from harp_core import inspection, stats
from harp_core._blocks import chunks
from harp_core.anchors import fit_anchors
from harp_core.probes import mean_auroc
from harp_tools.runs.cache import Entry
from harp_tools.runs.lab import Arm, Lab, Run
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study import measure
from harp_tools.study.arms import arm
from harp_tools.study.chapter import Study

__all__ = ["correlations", "equal_rates"]

AS_OFTEN, ANY_FINDING = "Plain, firing as often", "One detector of any finding"


def as_often(
    seen: np.ndarray, new: np.ndarray, labels: np.ndarray, rates: np.ndarray
) -> np.ndarray:
    """(n', C) scores of the column of (n', d) `new` that tells each concept best on (n, d) `seen`.

    Every column is first cut so that it fires on the concept's share in (C,) `rates`.
    """
    ranks, scores = rankdata(seen, axis=0), []
    for present, rate in zip(labels.T, rates, strict=True):
        own, silent = ranks[present], len(seen) * (1 - rate)
        lift = np.where(own > silent, own, (silent + 1) / 2).mean(axis=0) - (len(seen) + 1) / 2
        j = np.abs(lift).argmax()  # AUROC is linear in the mean rank
        cut = np.quantile(seen[:, j], 1 - rate)
        scores.append(np.sign(lift[j]) * (new[:, j] - cut).clip(0))
    return np.column_stack(scores)


def _before(lab: Lab, weight: Any, rows: np.ndarray) -> np.ndarray:
    return np.concatenate([(x @ weight.T).numpy() for x in chunks(lab.data.features, rows)])


def _pairs(columns: np.ndarray) -> np.ndarray:
    """The correlation of each pair of the columns that vary."""
    columns = columns[:, np.ptp(columns, axis=0) > 0]
    if columns.shape[1] < 2:
        return np.full(1, np.nan)
    return np.corrcoef(columns.T)[np.triu_indices(columns.shape[1], 1)]


def _figures(test: ScoredRows, scores: np.ndarray, concepts: list[int]) -> dict[str, Any]:
    figures = {"firing": (scores != 0).mean(), "correlation": np.median(_pairs(scores))}
    return figures | {"aurocs": test.aurocs(scores, concepts)}


def _chosen(lab: Lab, run: Run, concepts: list[int]) -> Entry:
    """Each concept's best selective atom, with how often it fires in training."""
    train, test = ScoredRows.of(lab, split="train"), ScoredRows.of(lab)

    def build() -> dict[str, Any]:
        dictionary = run.load().dictionary
        seen, new = train.codes(dictionary), test.codes(dictionary)
        found = [inspection.choose_atoms(seen, y, most=1) for y in train.truth(concepts).T]
        rates = [(f.scores(seen, 1) != 0).mean() for f in found]
        scores = np.column_stack([f.scores(new, 1) for f in found])
        return _figures(test, scores, concepts) | {"rates": rates}

    return Entry("rates", [run.entry.key, test.key, concepts], build)


def _matched(lab: Lab, ours: Run, plain: Run | None, concepts: list[int]) -> Entry:
    """At our atoms' rates: the plain encoder's best row, or else one detector of any concept."""
    train, test = ScoredRows.of(lab, split="train"), ScoredRows.of(lab)
    chosen, penalty = _chosen(lab, ours, concepts), lab.preset.anchor_penalty

    def build() -> dict[str, Any]:
        truth = train.truth(concepts)
        if plain:
            weight = plain.load().dictionary.encoder
        else:
            marks = _any_concept(train)[:, None]
            weight = fit_anchors(lab.data.features, marks, rows=train.rows, penalty=penalty).weight
        seen, new = (_before(lab, weight, part.rows) for part in (train, test))
        return _figures(test, as_often(seen, new, truth, chosen.get()["rates"]), concepts)

    return Entry("rates", [chosen.key, plain and plain.entry.key, penalty], build)


def _any_concept(train: ScoredRows) -> np.ndarray:
    return train.labels.sum(axis=1) > 0


def equal_rates(study: Study, table: str, arms: Sequence[Arm], concepts: Sequence[int]) -> None:
    """Record each arm's best selective atoms against plain ones that fire as often as ours.

    Those are the plain encoder's rows, each cut at the rate of the concept's anchored atom.
    """
    lab, test, concepts = study.lab, ScoredRows.of(study.lab), list(concepts)
    ours, plain = (lab.runs(arm(method)) for method in ("anchored", "plain"))
    match = partial(_matched, lab, concepts=concepts)
    rows = {AS_OFTEN: list(map(match, ours, plain))}
    if not _any_concept(ScoredRows.of(lab, split="train")).all():
        rows[ANY_FINDING] = [match(run, None) for run in ours]
    for one, runs in measure.each(lab, arms):
        rows[one.label] = [_chosen(lab, run, concepts) for run in runs]
    base, family = [entry.get()["aurocs"] for entry in rows[AS_OFTEN]], []
    for label, entries in rows.items():
        found, fields = [entry.get() for entry in entries], test.where | {"method": label}
        keys = dict(zip(measure.sources(ours), (entry.key for entry in entries), strict=True))
        figures = {metric: [f[metric] for f in found] for metric in ("firing", "correlation")}
        figures["one_atom"] = [mean_auroc(f["aurocs"]) for f in found]
        if label != AS_OFTEN:
            pairs = [(f["aurocs"], theirs) for f, theirs in zip(found, base, strict=True)]
            figures["one_atom_change"] = [mean_auroc(a) - mean_auroc(b) for a, b in pairs]
            named = {"test": f"Wilcoxon over concepts against {AS_OFTEN}, Holm"}
            family.append(([stats.wilcoxon(a[0], b[0]) for a, b in pairs], keys, fields | named))
        for metric, values in figures.items():
            study.manifest.add_seeds(table, metric, values, keys, **fields)
    study.manifest.add_tests(table, "one_atom_p", family)


def correlations(study: Study, table: str, groups: Mapping[str, Sequence[int]]) -> None:
    """Record how each group's detectors, and its labels, correlate in pairs on the test rows."""
    lab, test = study.lab, ScoredRows.of(study.lab)
    reserved = [study.ontology.find(name) for name in lab.source.findings.names]
    encoder = lab.runs(arm("anchored"))[0].load().dictionary.encoder
    for item, concepts in groups.items():
        detectors = _before(lab, encoder[[reserved.index(v) for v in concepts]], test.rows)
        for method, columns in (("Detectors", detectors), ("Labels", 1.0 * test.truth(concepts))):
            figures = np.quantile(_pairs(columns), [0, 0.5, 1])
            for end, value in zip(("_least", "", "_most"), figures, strict=True):
                fields = test.where | {"method": method, "item": item}
                study.record(table, f"correlation{end}", value, **fields)
