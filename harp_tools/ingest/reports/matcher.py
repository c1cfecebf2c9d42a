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
from harp_tools.ingest.reports.language import vocabulary
from harp_tools.ingest.reports.negation import statuses
from harp_tools.ingest.reports.patterns import Patterns, Span
from harp_tools.ingest.reports.quickumls import quickumls_finder
from harp_tools.ingest.reports.sections import findings_text
from harp_tools.ingest.reports.wordings import in_other_sense, stem
from harp_tools.ingest.reports.words import tokens
from harp_tools.io.messages import check_choice
from harp_tools.io.tables import check_keys, read_table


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


def make_matcher(
    ontology: Ontology, name: str = "patterns", index: Path | None = None
) -> Callable[[str], Mentions]:
    """A function from text to its mentions. `quickumls` needs its extra, and an `index` folder."""
    check_choice("--matcher", name, ("patterns", "quickumls"))
    if name == "patterns" and index is not None:
        raise HarpError("Only the quickumls matcher reads an index. Choose it, or give no index.")
    find = Patterns(ontology) if name == "patterns" else quickumls_finder(ontology, index)

    @lru_cache(maxsize=2**17)  # radiologists repeat their sentences
    def read(clause: str) -> list[tuple[Span, Status]]:
        words = tokens(clause)
        meant = [span for span in find(words) if not in_other_sense(words, *span[:2])]
        spans = _without_topics(words, meant)
        return list(zip(spans, statuses(words, spans), strict=True))

    def match(text: str) -> Mentions:
        sets: dict[str, set[int]] = {status: set() for status in Mentions._fields}
        for item in items(plain_lines(text)):
            for clause in clauses(item):
                for (_, _, v), status in read(clause.text):
                    sets[clause.answer or status].add(v)
        present, uncertain, negated = map(frozenset, sets.values())
        return Mentions(present, uncertain - present, negated - uncertain - present)

    return match


def report_reader(
    ontology: Ontology, name: str, index: Path | None
) -> Callable[[str], Mentions | None]:
    """A matcher of whole reports, which gives None for one with no usable section in English."""
    match, terms = make_matcher(ontology, name, index), vocabulary(ontology)
    return lambda report: None if (text := findings_text(report, terms)) is None else match(text)


def read_mentions(path: Path, ontology: Ontology) -> dict[str, Mentions]:
    """The rows of `mentions.csv` that are not `?`, without the ids that the ontology lacks."""
    table = read_table(path, ["id", *Mentions._fields])
    check_keys(table["id"], path)
    at = ontology.index
    return {
        key: Mentions(*(frozenset(at[i] for i in cell.split("|") if i in at) for cell in cells))
        for key, *cells in table[["id", *Mentions._fields]].itertuples(index=False, name=None)
        if "?" not in cells
    }


def _without_topics(words: Sequence[str], spans: list[Span]) -> list[Span]:
    """Drop the spans of a label that its value repeats: "Fracture: no rib fracture"."""
    if ":" not in words:
        return spans
    colon = words.index(":")
    said, again = set(map(stem, words[colon:])), {v for start, _, v in spans if start > colon}
    return [
        (start, end, v)
        for start, end, v in spans
        if end > colon or not (v in again or stem(words[end - 1]) in said)
    ]
