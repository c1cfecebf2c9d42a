"""Finds an ontology's concepts in text, and whether each is affirmed, doubted or denied."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from harp_core import HarpError
from harp_core.ontology import Ontology
from harp_tools.ingest.reports.answers import Status
from harp_tools.ingest.reports.clauses import clauses
from harp_tools.ingest.reports.items import items, plain_lines
from harp_tools.ingest.reports.negation import statuses
from harp_tools.ingest.reports.patterns import Patterns, Span
from harp_tools.ingest.reports.wordings import in_other_sense, stem
from harp_tools.ingest.reports.words import tokens

MATCHERS = ("patterns", "quickumls")


class Mentions(NamedTuple):
    """Positions of concepts in the ontology. Each is in one set only: the first that applies."""

    present: frozenset[int]
    uncertain: frozenset[int]
    negated: frozenset[int]

    def concepts(self, *, uncertain: bool = False, negation: bool = True) -> frozenset[int]:
        """Those that count: doubted ones if `uncertain`, and denied ones without `negation`."""
        return self.present.union(
            self.uncertain if uncertain else (), () if negation else self.negated
        )


Matcher = Callable[[str], Mentions]
#: From a clause's tokens to each match's start, end and concept.
Finder = Callable[[Sequence[str]], list[Span]]


def make_matcher(ontology: Ontology, name: str = "patterns", index: Path | None = None) -> Matcher:
    """`patterns` needs only the ontology. `quickumls` needs the extra, and an `index` folder."""
    find: Finder
    if name == "quickumls":
        from harp_tools.ingest.reports.quickumls import quickumls_finder

        find = quickumls_finder(ontology, index)
    elif name != "patterns":
        raise HarpError(f"There is no matcher {name!r}. Choose {' or '.join(MATCHERS)}.")
    elif index is not None:
        raise HarpError("Only the quickumls matcher reads an index. Choose it, or give no index.")
    else:
        find = Patterns(ontology)

    @lru_cache(maxsize=2**17)  # radiologists repeat their sentences
    def read(clause: str) -> tuple[tuple[int, Status], ...]:
        words = tokens(clause)
        meant = [span for span in find(words) if not in_other_sense(words, *span[:2])]
        if not (found := _without_topics(words, meant)):
            return ()
        verdicts = statuses(words, [(start, end) for start, end, _ in found])
        return tuple(zip((v for _, _, v in found), verdicts, strict=True))

    def match(text: str) -> Mentions:
        sets: dict[str, set[int]] = {status: set() for status in Mentions._fields}
        for item in items(plain_lines(text)):
            for clause in clauses(item):
                for v, status in read(clause.text):
                    sets[clause.answer or status].add(v)
        present, uncertain, negated = map(frozenset, sets.values())
        return Mentions(present, uncertain - present, negated - uncertain - present)

    return match


def _without_topics(words: Sequence[str], found: list[Span]) -> list[Span]:
    """A label that its value repeats is only a topic: "Fracture: no rib fracture"."""
    if ":" not in words:
        return found
    colon = words.index(":")
    said, again = set(map(stem, words[colon:])), {v for start, _, v in found if start > colon}
    return [
        (start, end, v)
        for start, end, v in found
        if end > colon or not (v in again or stem(words[end - 1]) in said)
    ]
