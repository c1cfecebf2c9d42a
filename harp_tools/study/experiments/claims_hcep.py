"""The rules for HCEP's claims and for our additions, on the figures that a chapter has recorded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from harp_tools.study import Study
from harp_tools.study.experiments import tradeoff
from harp_tools.study.experiments.classifier import NEAREST, WHITE
from harp_tools.study.experiments.recovery import REAL, SHUFFLED
from harp_tools.study.experiments.tradeoff import BASELINES, BEAM, EXACT, FULL, METRICS, POSITIVE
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


def _count(met: Any) -> str:
    return f"{np.sum(met)} of {len(met)} sets"


def _on_each(*margins: Any) -> Answer:
    """Each of the margins has a value for every set, and all must be above 0."""
    sets = np.column_stack(margins)
    return answer(*(row[:, None] for row in sets), room=ROUNDING) if len(sets) else UNTESTABLE


@dataclass(frozen=True)
class Sets:
    """The records of some sets of photographs."""

    study: Study
    titles: Sequence[str]

    def wide(self, table: str, metric: str, **where: Any) -> Any:
        records = self.study.records(table, dataset=list(self.titles), metric=metric, **where)
        return records.pivot(index=["dataset", "item"], columns="method", values="value")

    def leads(self, method: str, rivals: Sequence[str]) -> np.ndarray:
        """On each set, the lead of the method's best point."""
        records = self.study.records("trade-off", dataset=[*self.titles], method=[method, *rivals])
        points = (tradeoff.frontier(part) for _, part in records.groupby("dataset"))
        return np.array([each["lead"][method].max() for each in points]) + TIE


def clustering(sets: Sets) -> Verdict:
    near, apart = (sets.wide("conditions", metric) for metric in ("nested", "disjoint"))
    claim = Verdict("HCEP", "Clustering", "Most groups of classes are nearest their own ancestor")
    if (near := near.dropna()).empty:
        return claim._replace(evidence="No tree has a synset below one with siblings.")
    halved = (near[REAL] - 0.5) / 2 - (near[SHUFFLED] - 0.5)
    return claim._replace(
        direction=_on_each(near[REAL] - 0.5),
        size=f"{_span(near[REAL], '.0%')} are; with the classes shuffled, "
        f"{_span(near[SHUFFLED], '.0%')}, which halves the lead over 50% on {_count(halved > 0)}",
        cause=_on_each(near[REAL] - 0.5, halved),
        evidence=f"Of pairs of siblings, {_span(apart[REAL], '.0%')} have disjoint cones, and with "
        f"the classes shuffled {_span(apart[SHUFFLED], '.0%')}.",
    )


def orthogonality(sets: Sets) -> Verdict:
    claim = Verdict("HCEP", "Orthogonality", "Steps are nearly orthogonal to their parents")
    if (cosine := sets.wide("conditions", "cosine").dropna()).empty:
        return claim._replace(evidence="No tree has a second level.")
    real, dealt = cosine[REAL], cosine[SHUFFLED]
    return claim._replace(
        direction=_on_each(ORTHOGONAL - real),
        size=f"mean |cos| {_span(real)}, below {ORTHOGONAL} on {_count(real < ORTHOGONAL)}; with "
        f"the classes shuffled, {_span(dealt)}",
        cause=_on_each(dealt - 2 * real),
        evidence=f"Shuffling the classes doubles the mean |cos| on {_count(dealt > 2 * real)}.",
    )


def proposition(sets: Sets, sign: str) -> Verdict:
    wrong, (flat, beam) = sets.wide("proposition", "wrong"), SIGNS[sign]
    errs = wrong[wrong[flat] > 0]
    return Verdict(
        "HCEP",
        f"Proposition{sign}",
        "HB-OMP picks a wrong atom less often than OMP",
        _on_each(errs[flat] - errs[beam]),
        f"it does on {_count(errs[flat] > errs[beam])}: wrong in {_span(wrong[beam], '.1%')} of "
        f"steps, against OMP's {_span(wrong[flat], '.1%')}",
        evidence=f"It can be tested only where OMP errs: on {_count(wrong[flat] > 0)}.",
    )


def trade_off(sets: Sets, paper: str, claim: str, method: str) -> Verdict:
    theirs, every = (sets.leads(method, rivals) for rivals in (THEIRS, BASELINES))
    accuracy, precision = (sets.wide("trade-off", metric, item=FULL) for metric in METRICS[:2])

    def against(rival: str) -> str:
        gaps = (_span(f[method] - f[rival], "+.3f") for f in (accuracy, precision))
        return "accuracy {}, precision {}".format(*gaps)

    solver = "our solver" if method == EXACT else BEAM
    statement = f"None of three rivals beats {solver}, at its best, on both accuracy and precision"
    return Verdict(paper, claim, statement, _on_each(theirs))._replace(
        size=f"unbeaten on {_count(theirs > 0)}; against OMP at full depth, {against('OMP')}",
        evidence=f"With the nearest class mean as a fourth rival, it is unbeaten on "
        f"{_count(every > 0)}. Against that one, at full depth: {against(MEAN)}.",
    )


def few_shot(sets: Sets, sign: str) -> Verdict:
    beam, scores = SIGNS[sign][1], [sets.wide("few-shot", metric) for metric in METRICS]

    def leads(rivals: Sequence[str]) -> pd.DataFrame:
        ahead = [figures[rivals].rsub(figures[beam], axis=0) for figures in scores]
        ahead[1] = ahead[1].where(ahead[0] <= COMPETITIVE, 1)
        return pd.concat([gaps.min(axis=1) for gaps in ahead], axis=1) + TIE

    def losses(rivals: Sequence[str]) -> str:
        lost = (leads(list(rivals)) <= 0).sum()
        return "on accuracy in {}, on precision in {} and on recall in {}".format(*lost)

    cases = leads(THEIRS).min(axis=1)
    worst = cases.groupby("dataset").min()
    return Verdict(
        "HCEP",
        f"Few-shot{sign}",
        "With few images, none of three rivals ever beats HB-OMP on accuracy or recall, nor on "
        f"precision with an accuracy within {COMPETITIVE} of HB-OMP's",
        _on_each(worst),
        f"beaten on {_count(worst <= 0)}: of {len(cases)} cases, {losses(THEIRS)}",
        evidence=f"A case is one set at one number of images. OMP alone wins {losses(['OMP'])}. "
        f"With the nearest class mean as a fourth, a rival wins {losses(BASELINES)}.",
    )


def hcep_claims(study: Study, titles: Sequence[str]) -> list[Verdict]:
    """The poster's claims. It has plots and no numbers, so there is no size of its own to give."""
    sets = Sets(study, titles)
    return [
        clustering(sets),
        orthogonality(sets),
        *(proposition(sets, sign) for sign in SIGNS),
        *(trade_off(sets, "HCEP", f"Trade-off{sign}", SIGNS[sign][1]) for sign in SIGNS),
        *(few_shot(sets, sign) for sign in SIGNS),
    ]


def our_claims(study: Study, titles: Sequence[str]) -> list[Verdict]:
    sets = Sets(study, titles)
    raw, white = (sets.wide(t, "path_accuracy", item=FULL) for t in ("trade-off", "whitened"))
    gain, dense = white - raw, sets.wide("trade-off", "accuracy", item=FULL)[tradeoff.DENSE]
    risk, p, recall = (sets.wide("risk", m, item=RISK) for m in ("risk", "risk_p", METRICS[2]))
    whitening = Verdict("Ours", "Whitening", "Whitening makes the path more often right")._replace(
        direction=_on_each(gain[EXACT]),
        size=f"accuracy {_span(gain[EXACT], '+.3f')}, a gain on {_count(gain[EXACT] > 0)}",
        evidence=f"The nearest class mean gains {_span(gain[MEAN], '+.3f')}. Against logistic "
        f"regression: {_span(white[EXACT] - dense, '+.3f')}.",
    )
    promise = Verdict(
        "Ours",
        "Risk",
        f"Paths that stop where unsure keep a promise of {RISK:.0%} wrong, up to chance",
        _on_each(p[WHITE] - ALPHA, recall[WHITE] - RECALL + TIE),
        f"{_span(risk[WHITE], '.1%')} are wrong, which exceeds {RISK:.0%} by more than chance on "
        f"{_count(p[WHITE] <= ALPHA)}; recall {_span(recall[WHITE], '.2f')} (it needs {RECALL})",
        evidence=f"The nearest class mean, treated alike: {_span(risk[NEAREST], '.1%')}, at a "
        f"recall of {_span(recall[NEAREST], '.2f')}.",
    )
    return [trade_off(sets, "Ours", "Exact", EXACT), whitening, promise]
