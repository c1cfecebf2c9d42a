"""The rules for HCEP's claims and for our additions, on the figures that a chapter has recorded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from harp_tools.study.chapter import Study
from harp_tools.study.display.prose import listed
from harp_tools.study.experiments.classifier import NEAREST, WHITE
from harp_tools.study.experiments.synsets import REAL, SHUFFLED
from harp_tools.study.experiments.tradeoff import (
    BASELINES,
    BEAM,
    DENSE,
    EXACT,
    FULL,
    METRICS,
    POSITIVE,
    frontier,
)
from harp_tools.study.experiments.verdicts import ALPHA, UNTESTABLE, Answer, Verdict, answer

TABLES = ("conditions", "proposition", "trade-off", "few-shot", "whitened", "risk")
ORTHOGONAL, COMPETITIVE, RISK, RECALL = 0.1, 0.05, 0.05, 0.6
#: Pursuit has no seeds. Rounding moves a few images, and so a score by less than this.
ROUNDING = 0.002
#: A tie counts as a lead.
TIE = 1e-9
#: The poster names no baseline. The nearest class mean has no code, so it only stands beside.
THEIRS, MEAN = list(BASELINES[:-1]), BASELINES[-1]
SIGNS = {"": ("OMP", BEAM), ", positive steps": ("OMP, positive steps", POSITIVE)}


def _span(values: Any, spec: str = ".3f") -> str:
    low, high = (format(v, spec).replace("-", "−") for v in (np.min(values), np.max(values)))
    return low if low == high else f"{low} to {high}"


def _on_each(*margins: Any) -> Answer:
    """Each of the margins has a value for every set, and all must be above 0."""
    sets = np.column_stack(margins)
    return answer(*(row[:, None] for row in sets), room=ROUNDING) if len(sets) else UNTESTABLE


@dataclass(frozen=True)
class Sets:
    """The records of some sets of photographs."""

    study: Study
    titles: Sequence[str]

    def records(self, table: str, **where: Any) -> pd.DataFrame:
        return self.study.records(table, dataset=list(self.titles), **where)

    def wide(self, table: str, metric: str, **where: Any) -> Any:
        records = self.records(table, metric=metric, **where)
        return records.pivot(index=["dataset", "item"], columns="method", values="value")

    def leads(self, method: str, rivals: Sequence[str]) -> np.ndarray:
        """On each set, the lead of the method's best point."""
        records = self.records("trade-off", method=[method, *rivals])
        each = (frontier(part)["lead"][method].max() for _, part in records.groupby("dataset"))
        return np.fromiter(each, float) + TIE


def clustering(sets: Sets) -> Verdict:
    near, apart = (sets.wide("conditions", metric) for metric in ("nested", "disjoint"))
    claim = Verdict("HCEP", "Clustering", "Synsets are well clustered")
    if (near := near.dropna()).empty:
        return claim._replace(evidence="No tree has a synset below one with siblings.")
    return claim._replace(
        direction=_on_each(near[REAL] - 0.5),
        size=f"{_span(near[REAL], '.0%')} of synsets are nearest to their own ancestor",
        cause=_on_each(near[REAL] - 0.5, (near[REAL] - 0.5) / 2 - (near[SHUFFLED] - 0.5)),
        evidence=f"With the classes dealt at random, {_span(near[SHUFFLED], '.0%')} are. Of pairs "
        f"of siblings, {_span(apart[REAL], '.0%')} have disjoint cones, and at random "
        f"{_span(apart[SHUFFLED], '.0%')}.",
    )


def orthogonality(sets: Sets) -> Verdict:
    claim = Verdict("HCEP", "Orthogonality", "Steps are orthogonal to their parents")
    if (cosine := sets.wide("conditions", "cosine").dropna()).empty:
        return claim._replace(evidence="No tree has a second level.")
    return claim._replace(
        direction=_on_each(ORTHOGONAL - cosine[REAL]),
        size=f"mean |cos| {_span(cosine[REAL])}",
        cause=_on_each(cosine[SHUFFLED] - 2 * cosine[REAL]),
        evidence=f"With the classes dealt at random it is {_span(cosine[SHUFFLED])}.",
    )


def proposition(sets: Sets, sign: str) -> Verdict:
    wrong, (flat, beam) = sets.wide("proposition", "wrong"), SIGNS[sign]
    errs = wrong[wrong[flat] > 0]
    return Verdict(
        "HCEP",
        f"Proposition{sign}",
        "HB-OMP adds fewer wrong atoms",
        _on_each(errs[flat] - errs[beam]),
        f"wrong in {_span(wrong[beam], '.1%')} of steps, against OMP's {_span(wrong[flat], '.1%')}",
        evidence=f"OMP errs on {len(errs)} of {len(wrong)} sets, and more than HB-OMP on "
        f"{(errs[flat] > errs[beam]).sum()}.",
    )


def trade_off(sets: Sets, claim: Verdict, method: str) -> Verdict:
    theirs, every = (sets.leads(method, rivals) for rivals in (THEIRS, BASELINES))
    accuracy, precision = (sets.wide("trade-off", metric, item=FULL) for metric in METRICS[:2])

    def against(rival: str) -> str:
        gaps = (_span(f[method] - f[rival], "+.3f") for f in (accuracy, precision))
        return "accuracy {}, precision {}".format(*gaps)

    return claim._replace(
        direction=_on_each(theirs),
        size=f"against OMP: {against('OMP')}; on the frontier of {(every > 0).sum()} of "
        f"{len(every)} sets once the nearest class mean is added",
        evidence=f"Against the nearest class mean, at full depth: {against(MEAN)}.",
    )


def few_shot(sets: Sets, sign: str) -> Verdict:
    beam, scores = SIGNS[sign][1], [sets.wide("few-shot", metric) for metric in METRICS]

    def leads(rivals: Sequence[str]) -> pd.DataFrame:
        ahead = [figures[rivals].rsub(figures[beam], axis=0) for figures in scores]
        ahead[1] = ahead[1].where(ahead[0] <= COMPETITIVE, 1)
        return pd.concat([gaps.min(axis=1) for gaps in ahead], axis=1) + TIE

    def counts(ahead: pd.DataFrame) -> str:
        return f"{listed((ahead > 0).sum().tolist())} of {len(ahead)}"

    theirs = leads(THEIRS)
    return Verdict(
        "HCEP",
        f"Few-shot{sign}",
        "It leads with few images",
        _on_each(theirs.min(axis=1).groupby("dataset").min()),
        f"leads on accuracy, precision and recall in {counts(theirs)} cases",
        evidence=f"Against OMP alone it leads in {counts(leads(['OMP']))}. With the nearest class "
        f"mean among the rivals, in {counts(leads(list(BASELINES)))}.",
    )


def hcep_claims(study: Study, titles: Sequence[str]) -> list[Verdict]:
    """The poster's claims. It has plots and no figures, so there is no size of its own to give."""
    sets, best = Sets(study, titles), "It has the best trade-off"
    return [
        clustering(sets),
        orthogonality(sets),
        *(proposition(sets, sign) for sign in SIGNS),
        trade_off(sets, Verdict("HCEP", "Trade-off", best), BEAM),
        trade_off(sets, Verdict("HCEP", "Trade-off, positive steps", best), POSITIVE),
        *(few_shot(sets, sign) for sign in SIGNS),
    ]


def our_claims(study: Study, titles: Sequence[str]) -> list[Verdict]:
    sets = Sets(study, titles)
    raw, white = (sets.wide(t, "path_accuracy", item=FULL) for t in ("trade-off", "whitened"))
    gain, dense = white - raw, sets.wide("trade-off", "accuracy", item=FULL)[DENSE]
    risk, p, recall = (sets.wide("risk", m, item=RISK) for m in ("risk", "risk_p", METRICS[2]))
    best = "Our solver has the best trade-off among the poster's baselines"
    whitening = Verdict(
        "Ours",
        "Whitening",
        "Whitening makes the path more often right",
        _on_each(gain[EXACT]),
        f"accuracy {_span(gain[EXACT], '+.3f')}; the nearest class mean's "
        f"{_span(gain[MEAN], '+.3f')}",
        evidence=f"Against logistic regression: {_span(white[EXACT] - dense, '+.3f')}.",
    )
    promise = Verdict(
        "Ours",
        "Risk",
        f"At most {RISK:.0%} of cut paths hold a wrong node, by a binomial test",
        _on_each(p[WHITE] - ALPHA, recall[WHITE] - RECALL + TIE),
        f"{_span(risk[WHITE], '.1%')} do, at a recall of {_span(recall[WHITE], '.2f')}",
        evidence=f"The nearest class mean, treated alike: {_span(risk[NEAREST], '.1%')}, at a "
        f"recall of {_span(recall[NEAREST], '.2f')}.",
    )
    return [trade_off(sets, Verdict("Ours", "Exact", best), EXACT), whitening, promise]
