"""Three answers for a claim: its direction, its size and its cause."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from harp_tools.study.chapter import Study
from harp_tools.study.display.prose import plain
from harp_tools.study.manifest import FRAGILE

__all__: list[str] = []

ALPHA = 0.05
#: A cause holds where its control keeps less than this share of the effect.
KEPT = 0.5
#: Rounding sends training down another path, much as another seed does. A margin is safe from
#: that when its mean lies this many standard deviations over seeds from 0.
SAFE = 3
LEGEND = f"{FRAGILE} Rounding on another processor could change this answer."

#: Conditions that must all be met. Each is an (S,) margin, above 0 at the seeds that meet it.
Test = Sequence[np.ndarray]


class Answer(NamedTuple):
    word: str = ""
    fragile: bool = False

    def __str__(self) -> str:
        return self.word + f" {FRAGILE}" * self.fragile


UNTESTABLE = Answer("untestable")


class Verdict(NamedTuple):
    paper: str
    claim: str
    statement: str
    direction: Answer
    size: str = ""
    cause: Answer = Answer()
    evidence: str = ""


def word(met: Sequence[bool], yes: str = "holds", no: str = "fails") -> str:
    return yes if all(met) else "mixed" if any(met) else no


def answer(*tests: Test) -> Answer:
    """`holds` if every test passes at every seed, `fails` if none does at any, else `mixed`."""
    if not all(np.isfinite(test).all() for test in tests):
        return UNTESTABLE
    margins = [np.array(test) for test in tests]
    found = word(np.concatenate([(m > 0).all(axis=0) for m in margins]).tolist())
    if margins[0].shape[1] == 1:
        return Answer(found, fragile=True)
    best, worst = (
        word([(m.mean(axis=1) + sign * SAFE * m.std(axis=1, ddof=1) > 0).all() for m in margins])
        for sign in (1, -1)
    )
    return Answer(found, fragile=best != worst)


def significant(p: np.ndarray) -> np.ndarray:
    return np.log(ALPHA / p.clip(min=1e-300))


def vanishes(effect: np.ndarray, control: np.ndarray) -> Test:
    """There is an effect, counted upwards, and most of it is gone under the control."""
    return [effect, KEPT * effect - control]


def show(study: Study, table: str, verdicts: Sequence[Verdict], caption: str) -> None:
    """Record the answers, and show them as a table."""
    parts = ("direction", "size", "cause", "evidence")
    for v, part in product(verdicts, parts):
        if text := str(getattr(v, part)):
            study.record(table, part, text, method=v.claim, item=v.statement)
    note = study.provenance + f" {LEGEND}" * _any_fragile(verdicts)
    study.table(table, parts, caption, rows={"method": "Claim", "item": "Statement"}, note=note)


def publish(
    study: Study, verdicts: Sequence[Verdict], beside: Sequence[Verdict], title: str
) -> None:
    """Save the verdicts' files, and the table that the README repeats."""
    study.attach("verdicts.csv", frame(verdicts))
    study.attach("verdicts-siglip.csv", frame(beside))
    study.attach("readme.md", markdown(verdicts, beside, title))


def _any_fragile(verdicts: Sequence[Verdict]) -> bool:
    return any(v.direction.fragile or v.cause.fragile for v in verdicts)


def frame(verdicts: Sequence[Verdict]) -> pd.DataFrame:
    """The lines of verdicts.csv. Its answers are single words, so the mark is in the evidence."""
    lines = []
    for v in verdicts:
        flips = [part for part in ("direction", "cause") if getattr(v, part).fragile]
        mark = f" {FRAGILE} Rounding could change the {' and the '.join(flips)}." * bool(flips)
        name = f"{v.claim}: {v.statement}"
        lines.append((v.paper, name, v.direction.word, v.size, v.cause.word, v.evidence + mark))
    return pd.DataFrame(lines, columns=["paper", "claim", "direction", "size", "cause", "evidence"])


def markdown(verdicts: Sequence[Verdict], beside: Sequence[Verdict], title: str) -> str:
    """For the front page, with the same claims' answers on a second corpus."""
    others = {v.claim: v for v in beside}
    heads = ["Claim", "Direction", "Size", "Cause", *[f"On {plain(title)}"] * bool(others)]
    rows = [heads, ["---"] * len(heads)]
    for v in verdicts:
        row = [f"{v.paper}, {v.claim}: {v.statement}", f"**{v.direction}**", plain(v.size)]
        row.append(f"**{v.cause}**" if v.cause.word else "")
        rows.append(row + [_brief(others.get(v.claim))] * bool(others))
    legend = f"\n{LEGEND}\n" * _any_fragile([*verdicts, *beside])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + legend


def _brief(v: Verdict | None) -> str:
    if v is None or v.direction == UNTESTABLE:
        return "" if v is None else str(v.direction)
    cause = f"; cause **{v.cause}**" * bool(v.cause.word)
    return f"**{v.direction}**; {plain(v.size.partition('; paper')[0])}{cause}"
