"""OpenI's manual coding, `Head/qualifier/…;Head/…`, as concepts of an ontology."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from harp_core.ontology import Concept, Ontology, fold

NORMAL, UNKNOWN = "normal", "no indexing"


class Coverage(NamedTuple):
    uses: int
    mapped: int
    #: The heads that reach no concept, with their uses, commonest first.
    unmapped: dict[str, int]


def code_concepts(code: str, ontology: Ontology) -> list[Concept]:
    """The concepts that one code stands for.

    A head is often anatomy, with the finding in a qualifier (`Lung/hypoinflation`). So each
    `Head/qualifier` pair that the ontology knows counts, and the head alone only if none does.
    """
    head, *qualifiers = (part.strip() for part in code.split("/"))
    if fold(head) in ("", NORMAL, UNKNOWN):
        return []
    for labels in ([f"{head}/{qualifier}" for qualifier in qualifiers], [head]):
        if positions := [v for v in map(ontology.find, labels) if v is not None]:
            return [ontology.concepts[v] for v in dict.fromkeys(positions)]
    return []


def coverage(codes: Iterable[str], ontology: Ontology) -> Coverage:
    """How many uses of codes reach a concept. Each item is one code, or several joined by `;`."""
    single = (code for item in codes for code in item.split(";"))
    uses = Counter(code for code in single if fold(code) not in ("", NORMAL, UNKNOWN))
    unmapped: Counter[str] = Counter()
    for code, count in uses.items():
        if not code_concepts(code, ontology):
            unmapped[" ".join(code.split("/")[0].split())] += count
    return Coverage(uses.total(), uses.total() - unmapped.total(), dict(unmapped.most_common()))
