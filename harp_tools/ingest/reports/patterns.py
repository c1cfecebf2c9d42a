"""The default source of spans: an ontology's names and synonyms, found in a clause's tokens."""

import re
from collections.abc import Iterator, Sequence

from harp_core.ontology import Ontology, fold
from harp_tools.ingest.reports.wordings import WORDINGS, stem
from harp_tools.ingest.reports.words import SIDES, is_modifier, spell_out, tokens, word_set
from harp_tools.io.ontologies.obo import is_label_only

#: A match's first token, the token after its last, and its concept.
Span = tuple[int, int, int]

# Skipped inside a match, so that "heart size is mildly enlarged" reads "heart enlarged".
_FILLERS = word_set(
    "the is are was were be been has have appear appears remain remains again still now also not"
    " may size stable mildly moderately markedly severely slightly minimally significantly"
    " partially partly completely partial complete : does do seem seems no longer"
    " xxxx"  # OpenI's mark for a removed word
)
_MOST_SKIPPED = 8
_STATES = frozenset(("prominent", "tortuous", "borderline", "irregular", "ectatic", "large"))
# What picks out one side, lobe or rib.
_WHICH = re.compile(
    r"the|both|left|right|bilateral|sided|upper|middle|lower|entire|anterior|posterior|lateral"
    r"|dome|of|several|multiple|first|second|third|[a-z]{3,}th|\d\w*"
)
_JOINTS = word_set("and or nor / ,")
_PLACES = word_set("in on at over overlying within along into to")


class Patterns:
    """Finds an ontology's terms in a clause, in a time that does not grow with their number."""

    def __init__(self, ontology: Ontology) -> None:
        self.terms: dict[str, int] = {}
        self.prefixes: set[str] = set()
        for label, v in _labels(ontology):
            stems = [stem(w) for w in tokens(spell_out(label)) if w not in ("the", ":")]
            key = " ".join(stems)
            if len(key) > 2 and not key.isdigit():  # "as" and "no" abbreviate something in UMLS
                self.terms.setdefault(key, v)
                self.prefixes.update(" ".join(stems[:n]) for n in range(1, len(stems)))

    def __call__(self, words: Sequence[str]) -> list[Span]:
        """The longest match at each word, unless it lies inside another, and the split terms."""
        stems = [stem(word) for word in words]
        longest = [self._longest(words, stems, start) for start in range(len(words))]
        spans: set[Span] = set()
        inside: set[int] = set()
        reached = 0
        for start, end, v in filter(None, longest):
            # Two terms may share a noun, but no state: "tortuous aorta enlarged heart".
            claimed = _is_state(words[start]) or (_is_state(words[end - 1]) and longest[end - 1])
            if end > reached and not (start < reached and claimed):
                spans.add((start, end, self._after_shared_adjective(stems, start, end, v)))
                inside.update(range(start + 1, end))
                reached = end
        for start, key in enumerate(stems):
            if start not in inside:
                spans.update(self._reversed(words, stems, start))
            if key not in self.prefixes:
                continue
            spans.update(self._before_shared_noun(words, stems, start))
            # "Lower lobe consolidation and collapse", where "collapse" alone is no term.
            if start + 3 < len(words) and words[start + 2] in ("and", "or", "/"):
                term = f"{key} {stems[start + 3]}"
                bare = not (longest[start + 3] or _is_state(words[start + 3]))
                if bare and longest[start + 1] and term in self.terms:
                    spans.add((start, start + 4, self.terms[term]))
        return sorted(spans)

    def _longest(self, words: Sequence[str], stems: list[str], start: int) -> Span | None:
        key, skipped = stems[start], 0
        best = (start, start + 1, self.terms[key]) if key in self.terms else None
        for end in range(start + 1, len(stems)):
            if key not in self.prefixes or skipped > _MOST_SKIPPED:
                break
            longer = f"{key} {stems[end]}"
            if longer in self.terms:
                best = (start, end + 1, self.terms[longer])
            elif longer not in self.prefixes and words[end] in _FILLERS:
                skipped += 1
                continue
            key = longer
        return best

    def _after_shared_adjective(self, stems: list[str], start: int, end: int, v: int) -> int:
        """The concept of the last word in "pericardial thickening or effusion"."""
        if end - start > 1 or start < 3 or stems[start - 1] not in ("and", "or"):
            return v
        adjective = stems[start - 3]
        return v if adjective in self.terms else self.terms.get(f"{adjective} {stems[start]}", v)

    def _reversed(self, words: Sequence[str], stems: list[str], start: int) -> Iterator[Span]:
        """A finding before its site: "collapse of the lower lobe", "fractured left 5th rib"."""
        first, state = start + 1, _is_state(words[start])
        if not state:
            if first < len(words) and words[first] in _JOINTS:  # "collapse and scarring of the"
                first += 2
            if first >= len(words) or words[first] not in ("of", "in"):
                return
            first += 1
        for n in range(first, min(first + _MOST_SKIPPED, len(words))):
            keys = [f"{site} {stems[start]}" for site in (stems[n], words[n].removesuffix("s"))]
            # An adjective of what follows is no site: "in the pleural fat".
            adjective = n + 1 < len(words) and words[n].endswith(("al", "ar", "ary", "ic"))
            for key in [*keys, f"{stems[start]} {stems[n]}"] if state else keys:
                if key in self.terms and not adjective:
                    yield start, n + 1, self.terms[key]
            listed = words[n] in _JOINTS and _WHICH.fullmatch(words[n - 1])
            if not (listed or _WHICH.fullmatch(words[n])):
                return

    def _before_shared_noun(
        self, words: Sequence[str], stems: list[str], start: int
    ) -> Iterator[Span]:
        """The first term of "pleural and pericardial effusions"."""
        key, joint = stems[start], start + 1
        if joint < len(words) and f"{key} {stems[joint]}" in self.prefixes:  # "central venous"
            key, joint = f"{key} {stems[joint]}", joint + 1
        if joint == len(words) or words[joint] not in _JOINTS:
            return
        # A noun can stand alone: "clear lungs and ...", "port in the left chest and ...".
        noun = key in self.terms
        if noun and (words[joint - 1][-1] == "s" or _PLACES & {*words[max(start - 3, 0) : start]}):
            return
        for n in range(joint + 1, min(joint + _MOST_SKIPPED, len(words))):
            if (term := f"{key} {stems[n]}") in self.terms:
                links = _JOINTS.intersection(words[joint:n]) - {","}
                alike = not noun or stems[n - 1] in self.terms
                shared = alike or words[n][-1] == "s" or links != {"and"}
                if links and shared and words[n - 1] not in _JOINTS | SIDES:
                    yield start, n + 1, self.terms[term]
                return
            if not (words[n] in _JOINTS or stems[n] in self.prefixes or is_modifier(words[n])):
                return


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
    for v, concept in enumerate(ontology.concepts):
        if wordings := WORDINGS.get(concept.name.lower()):
            safe += [(label, v) for label in wordings.split("|")]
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
