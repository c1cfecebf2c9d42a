"""Three answers for a claim: its direction, its size and its cause."""

from collections.abc import Collection, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from harp_tools.study import Study
from harp_tools.study.display.prose import plain
from harp_tools.study.manifest import FRAGILE

ALPHA = 0.05
#: A cause holds where its control keeps less than this share of the effect.
KEPT = 0.5
#: Rounding sends training down another path, much as another seed does. A margin is safe from
#: that when its mean lies this many standard deviations over seeds from 0.
SAFE = 3
LEGEND = f"{FRAGILE} Rounding on another processor could change this answer."
UNLEARNT = (
    "HARP's cause is untestable where target explained is 0 or below: its head predicts held-out "
    "reports no better than a constant, so these features could not have shown it."
)
#: The chapter opens with these tables' sizes, so it does not show them again.
DECIDING = ("table-7", "ours", "poster")
#: The table that shows each claim's effect.
TABLES = {
    "H1": "fragmentation/table-1",
    "H2": "transfer/table-2-reduction",
    "H3": "probes/table-3",
    "H4": "collapse/table-5-atoms",
    "Curvature": "curvature/table-5",
    "Post-hoc": "posthoc/table-6",
    "A1": "anchored/cost",
    "A2": "anchored/rates",
    "Clustering": "recovery/conditions",
    "Orthogonality": "recovery/conditions",
    "Proposition": "recovery/proposition",
    "Trade-off": "tradeoff/trade-off",
    "Few-shot": "tradeoff/few-shot",
    "Exact": "tradeoff/trade-off",
    "Whitening": "classifier/whitening",
    "Risk": "classifier/risk",
}

#: Conditions that must all be met. Each is an (S,) margin, above 0 at the seeds that meet it.
Test = Sequence[np.ndarray]


class Answer(NamedTuple):
    word: str = ""
    fragile: bool = False

    def __str__(self) -> str:
        return f"{self.word} {FRAGILE}" if self.fragile else self.word


UNTESTABLE = Answer("untestable")


class Verdict(NamedTuple):
    paper: str
    claim: str
    statement: str
    direction: Answer = UNTESTABLE
    size: str = ""
    cause: Answer = Answer()
    evidence: str = ""


def word(met: Collection[bool], yes: str = "holds", no: str = "fails", some: str = "mixed") -> str:
    return yes if all(met) else some if any(met) else no


def whether(met: Collection[bool], yes: str = "Yes", no: str = "No") -> str:
    """A chapter's answer to a question that each run answers for itself."""
    return word(met, yes, no, "Not in every run")


def answer(*tests: Test, room: float | None = None) -> Answer:
    """`holds` if every test passes at every seed, `fails` if none does at any, else `mixed`.

    `room` is how far rounding can move a margin that has no seeds.
    """
    if not all(np.isfinite(test).all() for test in tests):
        return UNTESTABLE
    margins = [np.array(test) for test in tests]
    overall = word(np.concatenate([(m > 0).all(axis=0) for m in margins]).tolist())
    if room is None and margins[0].shape[1] == 1:
        return Answer(overall, fragile=True)
    ranges = [(m.mean(axis=1), room or SAFE * m.std(axis=1, ddof=1)) for m in margins]
    best, worst = (word([(mean + sign * by > 0).all() for mean, by in ranges]) for sign in (1, -1))
    return Answer(overall, fragile=best != worst)


def significant(p: np.ndarray) -> np.ndarray:
    """A margin that is above 0 where p is below `ALPHA`."""
    return np.log(ALPHA / p.clip(min=1e-300))


def vanishes(effect: np.ndarray, control: np.ndarray) -> Test:
    """There is an effect, counted upwards, and most of it is gone under the control."""
    return [effect, KEPT * effect - control]


def survives(effect: Any, control: Any) -> Any:
    """Whether the control keeps `KEPT` of an effect or more, whichever the effect's sign."""
    return np.sign(effect) * control >= KEPT * abs(effect)


def show(
    study: Study, table: str, verdicts: Sequence[Verdict], caption: str, note: str = ""
) -> None:
    """Record the answers, and show them with their evidence."""
    parts = ("direction", "size", "cause", "evidence")
    for v, part in product(verdicts, parts):
        if text := str(getattr(v, part)):
            study.record(table, part, text, method=v.claim, item=v.statement)
    note = " ".join([note or study.provenance, *_notes(verdicts)])
    shown = [part for part in parts if part != "size" or table not in DECIDING]
    rows = {"method": "Claim", "item": "Statement"}
    study.table(table, shown, caption, rows=rows, note=note, more=parts)


class Group(NamedTuple):
    """Some claims' answers, and the same claims' on other data."""

    title: str
    verdicts: Sequence[Verdict]
    other: str = ""
    beside: Sequence[Verdict] = ()


def publish(study: Study, *groups: Group) -> None:
    """Save the verdicts' files, and the tables that open the chapter."""
    deciding = [v for group in groups for v in group.verdicts]
    beside = [v for group in groups for v in group.beside]
    study.attach("verdicts.csv", frame(deciding))
    study.attach("verdicts-beside.csv", frame(beside))
    blocks = [markdown(group) for group in groups if group.verdicts]
    study.attach("verdicts.md", "\n".join([*blocks, "\n\n".join(_notes(deciding + beside))]))


def _notes(verdicts: Sequence[Verdict]) -> list[str]:
    unlearnt = any(v.paper == "HARP" and v.cause.word == UNTESTABLE.word for v in verdicts)
    fragile = any(v.direction.fragile or v.cause.fragile for v in verdicts)
    return [note for note, needed in ((UNLEARNT, unlearnt), (LEGEND, fragile)) if needed]


def frame(verdicts: Sequence[Verdict]) -> pd.DataFrame:
    """The lines of verdicts.csv. Its answers are single words, so the mark is in the evidence."""
    lines = []
    for v in verdicts:
        flips = [part for part in ("direction", "cause") if getattr(v, part).fragile]
        mark = f" {FRAGILE} Rounding could change the {' and the '.join(flips)}." if flips else ""
        why = f"{v.evidence} {UNLEARNT}" if UNLEARNT in _notes([v]) else v.evidence
        name = f"{v.claim}: {v.statement}"
        lines.append((v.paper, name, v.direction.word, v.size, v.cause.word, why + mark))
    return pd.DataFrame(lines, columns=["paper", "claim", "direction", "size", "cause", "evidence"])


def markdown(group: Group) -> str:
    """A group's table, with links to the other chapters' tables."""
    others = {v.claim: f"**{v.direction}**{_cause(v, '; cause ')}" for v in group.beside}
    heads = [plain(group.title), "Direction", "Size", "Cause"]
    heads += [f"On {plain(group.other)}"] if others else []
    rows = [heads, ["---"] * len(heads)]
    for v in group.verdicts:
        link = TABLES[v.claim.partition(", ")[0]].replace("/", ".ipynb#")
        name = f"{v.paper}: {v.claim}. [{v.statement}]({link})"
        row = [name, f"**{v.direction}**", plain(v.size), _cause(v), others.get(v.claim, "")]
        rows.append(row[: len(heads)])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _cause(v: Verdict, lead: str = "") -> str:
    """Beside a direction that holds, a bare `fails` would read as a contradiction."""
    uncaused = (v.direction.word, v.cause.word) == ("holds", "fails")
    why = ": most of it survives shuffling" if uncaused else ""
    return f"{lead}**{v.cause}**{why}" if v.cause.word else ""
