"""Finds an ontology's concepts in text, and whether each is affirmed, doubted or denied."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from harp_core import HarpError
from harp_core.ontology import Ontology, fold
from harp_tools.io.concepts.answers import Status
from harp_tools.io.concepts.clauses import clauses
from harp_tools.io.concepts.items import items, plain_lines
from harp_tools.io.concepts.negation import statuses
from harp_tools.io.concepts.words import spell_out, tokens
from harp_tools.io.ontologies.obo import is_label_only

__all__: list[str] = []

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
Finder = Callable[[Sequence[str]], list[tuple[int, int, int]]]

# Skipped inside a match, so that "heart size is mildly enlarged" reads "heart enlarged".
_FILLERS = {
    *("the", "is", "are", "was", "were", "be", "been", "has", "have", "appear", "appears"),
    *("remain", "remains", "again", "still", "now", "also", "not", "may", "size", "stable"),
    *("mildly", "moderately", "markedly", "severely", "slightly", "minimally", "significantly"),
    "xxxx",  # OpenI's mark for a removed word
    *(":", "does", "do", "seem", "seems", "no", "longer"),
}
_MOST_FILLERS = 8
_STATES = frozenset(("prominent", "tortuous", "borderline", "irregular", "ectatic", "large"))


def make_matcher(ontology: Ontology, name: str = "patterns", index: Path | None = None) -> Matcher:
    """`patterns` needs only the ontology. `quickumls` needs the extra, and an `index` folder."""
    find: Finder
    if name == "quickumls":
        from harp_tools.io.concepts.quickumls import quickumls_finder

        find = quickumls_finder(ontology, index)
    elif name != "patterns":
        raise HarpError(f"There is no matcher {name!r}. Choose {' or '.join(MATCHERS)}.")
    elif index is not None:
        raise HarpError("Only the quickumls matcher reads an index. Choose it, or give no index.")
    else:
        find = _Patterns(ontology)

    @lru_cache(maxsize=2**17)  # radiologists repeat their sentences
    def read(clause: str) -> tuple[tuple[int, Status], ...]:
        words = tokens(clause)
        if not (found := _without_topics(words, find(words))):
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


def _without_topics(
    words: Sequence[str], found: list[tuple[int, int, int]]
) -> list[tuple[int, int, int]]:
    """A label that its value repeats is only a topic: "Fracture: no rib fracture"."""
    if ":" not in words:
        return found
    colon = words.index(":")
    said, again = set(map(_stem, words[colon:])), {v for start, _, v in found if start > colon}
    return [
        (start, end, v)
        for start, end, v in found
        if end > colon or not (v in again or _stem(words[end - 1]) in said)
    ]


class _Patterns:
    """Leftmost longest match. The time for a clause does not grow with the number of terms."""

    def __init__(self, ontology: Ontology) -> None:
        self.terms: dict[str, int] = {}
        self.prefixes: set[str] = set()
        for label, v in _labels(ontology):
            stems = [_stem(w) for w in tokens(spell_out(label)) if w not in ("the", ":")]
            key = " ".join(stems)
            if len(key) > 2 and not key.isdigit():  # "as" and "no" abbreviate something in UMLS
                self.terms.setdefault(key, v)
                self.prefixes.update(" ".join(stems[:n]) for n in range(1, len(stems)))

    def __call__(self, words: Sequence[str]) -> list[tuple[int, int, int]]:
        stems, found, reached = [_stem(word) for word in words], [], 0
        for start, key in enumerate(stems):
            if start < reached:
                continue
            best = (start, start + 1, self.terms[key]) if key in self.terms else None
            skipped = 0
            for end in range(start + 1, len(stems)):
                if key not in self.prefixes or skipped > _MOST_FILLERS:
                    break
                longer = f"{key} {stems[end]}"
                if longer in self.terms:
                    best = (start, end + 1, self.terms[longer])
                elif longer not in self.prefixes and words[end] in _FILLERS:
                    skipped += 1
                    continue
                key = longer
            if best:
                found.append(best)
                reached = best[1]
        return found


def _stem(word: str) -> str:
    if len(word) < 5 or not word.endswith("s") or word.endswith(("ss", "is", "us")):
        return word
    return word[:-3] + "y" if word.endswith("ies") else word[:-1]


def _is_state(word: str) -> bool:
    return word.endswith("ed") or word in _STATES


def _labels(ontology: Ontology) -> Iterator[tuple[str, int]]:
    """Every wording with its concept. Where two concepts share one, the earlier keeps it."""
    plain = [(concept.name, v) for v, concept in enumerate(ontology.concepts)]
    codes: list[tuple[str, int]] = []
    for v, concept in enumerate(ontology.concepts):
        for synonym in concept.synonyms:
            (codes if "/" in synonym else plain).append((synonym, v))
    safe = [(label, v) for label, v in plain if not is_label_only(label)]
    yield from safe
    for label, v in safe:  # "enlarged heart" also gives "heart (is) enlarged"
        state, _, rest = label.lower().partition(" ")
        if rest and _is_state(state):
            yield f"{rest} {state}", v
    # A code such as `Cardiac Shadow/enlarged` is no wording, but it names a part and its state.
    heads = {fold(code.partition("/")[0]) for code, _ in codes}
    parts = {fold(label): v for label, v in reversed(plain) if fold(label) in heads}
    for code, v in codes:
        head, _, state = fold(code).partition("/")
        if head in parts and _is_state(state):
            part = ontology.concepts[parts[head]]
            for label in (part.name, *part.synonyms):
                yield from ((f"{label} {state}", v), (f"{state} {label}", v))
