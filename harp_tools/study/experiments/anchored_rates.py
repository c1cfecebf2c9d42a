"""The anchored atoms against baselines that are cut to fire as often as they do."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.stats import rankdata

from harp_core import stats
from harp_core._blocks import chunks
from harp_core.anchors import fit_anchors
from harp_core.probes import mean_auroc
from harp_tools.runs.cache import Entry
from harp_tools.runs.lab import Arm, Lab, Run
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study import measure
from harp_tools.study.arms import arm
from harp_tools.study.chapter import Study
from harp_tools.study.experiments.anchored import chosen_atoms, describe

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


def _matched(lab: Lab, ours: Run, plain: Run | None, concepts: list[int]) -> Entry:
    """At our atoms' rates: the plain encoder's best row, or else one detector of any concept."""
    train, test = ScoredRows.of(lab, split="train"), ScoredRows.of(lab)
    chosen, penalty = chosen_atoms(lab, ours, concepts, test), lab.preset.anchor_penalty

    def build() -> dict[str, Any]:
        features = lab.data.features
        if plain:
            weight = plain.load().dictionary.encoder
        else:
            any_concept = train.labels.sum(axis=1)[:, None] > 0
            weight = fit_anchors(features, any_concept, rows=train.rows, penalty=penalty).weight
        seen, new = (
            np.concatenate([(x @ weight.T).numpy() for x in chunks(features, part.rows)])
            for part in (train, test)
        )
        scores = as_often(seen, new, train.truth(concepts), chosen.get()["rates"])
        return describe(test, scores, concepts)

    return Entry("rates", [chosen.key, plain and plain.entry.key, penalty], build)


def equal_rates(study: Study, table: str, arms: Sequence[Arm], concepts: Sequence[int]) -> None:
    """Record each arm's best selective atoms against plain ones that fire as often as ours.

    Those are the plain encoder's rows, each cut at the rate of the concept's anchored atom.
    """
    lab, test, concepts = study.lab, ScoredRows.of(study.lab), list(concepts)
    ours, plain = (lab.runs(arm(method)) for method in ("anchored", "plain"))
    match = partial(_matched, lab, concepts=concepts)
    rows = {AS_OFTEN: list(map(match, ours, plain))}
    if not ScoredRows.of(lab, split="train").labels.sum(axis=1).all():
        rows[ANY_FINDING] = [match(run, None) for run in ours]
    for one, runs in measure.each(lab, arms):
        rows[one.label] = [chosen_atoms(lab, run, concepts, test) for run in runs]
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
