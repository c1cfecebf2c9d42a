"""How much a few selective atoms tell of each concept, against the features and baselines."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import rankdata

from harp_core import inspection, probes, stats
from harp_core._blocks import chunks
from harp_core.anchors import fit_anchors
from harp_core.probes import mean_auroc
from harp_tools.io.data.rows import SPLITS
from harp_tools.runs.cache import Arrays, Entry
from harp_tools.runs.lab import Arm, Lab, Run
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study import Study, arm, measure
from harp_tools.study.experiments.diagnostics import DENSE

FIVE = ("cardiomegaly", "opacity", "atelectasis", "pleural effusion", "hypoinflation")
AS_OFTEN, ANY_FINDING = "Plain, firing as often", "One detector of any finding"


def supported(study: Study, *, corpus: str | None = None) -> list[int]:
    """The concepts that have τ rows both in training and among a corpus's scored rows."""
    train, scored = ScoredRows.of(study.lab, split="train"), ScoredRows.of(study.lab, corpus)
    counts = train.labels.sum(axis=0)
    enough = np.minimum(counts, scored.labels.sum(axis=0)) >= study.preset.min_support
    return np.flatnonzero(enough & (counts < len(train.rows))).tolist()


def five(study: Study) -> list[int]:
    """Those of the five target findings that are supported; failing that, any five concepts."""
    usable = supported(study)
    return [v for v in map(study.ontology.find, FIVE) if v in usable] or usable[:5]


def _dense(lab: Lab, concepts: Sequence[int], scored: ScoredRows) -> Arrays:
    def build() -> dict[str, Any]:
        train, val = (ScoredRows.of(lab, split=split) for split in SPLITS[:2])
        x, x_val, x_scored = (c.data.features[c.rows] for c in (train, val, scored))
        probe = probes.logistic(x, train.truth(concepts), x_val, val.truth(concepts), together=True)
        return {
            "val": probes.auroc(probe(x_val), val.truth(concepts)),
            "scored": scored.macro_auroc(probe(x_scored), concepts),
        }

    return Entry("inspection", [lab.data.fingerprint, scored.key, concepts], build).get()


def pair_correlations(columns: np.ndarray) -> np.ndarray:
    """The correlation of each pair of the columns that vary."""
    columns = columns[:, np.ptp(columns, axis=0) > 0]
    if columns.shape[1] < 2:
        return np.full(1, np.nan)
    return np.corrcoef(columns.T)[np.triu_indices(columns.shape[1], 1)]


def describe(scored: ScoredRows, scores: np.ndarray, concepts: Sequence[int]) -> dict[str, Any]:
    """AUROCs, firing rate and median correlation of (n, C) scores: one atom for each concept."""
    return {
        "aurocs": scored.aurocs(scores, concepts),
        "firing": (scores != 0).mean(),
        "correlation": np.median(pair_correlations(scores)),
    }


def chosen_atoms(lab: Lab, run: Run, concepts: Sequence[int], scored: ScoredRows) -> Entry:
    """Figures of each concept's best selective atoms. `rates` are the first's, in training."""

    def build() -> dict[str, Any]:
        train, val = (ScoredRows.of(lab, split=split) for split in SPLITS[:2])
        dictionary, ceilings = run.load().dictionary, _dense(lab, concepts, scored)["val"]
        z, z_val, z_scored = (part.codes(dictionary) for part in (train, val, scored))
        columns = zip(train.truth(concepts).T, val.truth(concepts).T, ceilings, strict=True)
        chosen = [inspection.inspect(z, y, z_val, y_val, top) for y, y_val, top in columns]
        one, several = (np.column_stack([c.scores(z_scored, n) for c in chosen]) for n in (1, 5))
        counts = np.array([c.count or np.inf for c in chosen])
        return describe(scored, one, concepts) | {
            "five_atoms": scored.macro_auroc(several, concepts),
            "within_one": (counts <= 1).mean(),
            "reached": np.isfinite(counts).mean(),
            "rates": [(c.scores(z, 1) != 0).mean() for c in chosen],
        }

    return Entry("inspection", [run.entry.key, scored.key, concepts], build)


def selective_atoms(
    study: Study,
    table: str,
    arms: Sequence[Arm],
    concepts: Sequence[int],
    *,
    corpus: str | None = None,
) -> None:
    """Record what one and five selective atoms tell of these concepts, beside a dense probe.

    Atoms and probes are chosen on the training corpus, and frozen for any other.
    """
    lab, scored = study.lab, ScoredRows.of(study.lab, corpus)
    ceiling = _dense(lab, concepts, scored)["scored"]
    several = ("five_atoms", "within_one", "reached")
    for metric in ("one_atom", "five_atoms"):
        study.record(table, metric, ceiling, method=DENSE, **scored.where)
    for one, runs in measure.each(lab, arms):
        figures = []
        for run in runs:
            own = chosen_atoms(lab, run, concepts, scored).get()
            figures.append({"one_atom": mean_auroc(own["aurocs"])} | {m: own[m] for m in several})
        measure.enter(study.manifest, table, runs, figures, **scored.where, **measure.named(one))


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
    rows = {AS_OFTEN: [_matched(lab, a, b, concepts) for a, b in zip(ours, plain, strict=True)]}
    if not ScoredRows.of(lab, split="train").labels.sum(axis=1).all():
        rows[ANY_FINDING] = [_matched(lab, run, None, concepts) for run in ours]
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
