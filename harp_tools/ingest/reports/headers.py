"""Which words head a section of a report, and what kind of section."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import lru_cache
from typing import Literal

from harp_tools.ingest.reports.words import VERBS, word_set
from harp_tools.ingest.reports.wraps import CONTINUES

Kind = Literal[
    "findings", "impression", "view", "subheading", "history", "method", "aside", "title", "final"
]

# The first kind that has a word of the header wins: "clinical findings" are history.
_NAMES: dict[Kind, frozenset[str]] = {
    "aside": word_set(
        "wet provisional preliminary pfi notification recommendation addendum communication"
        " signed signature dictated attestation plan advice icd cpt billing"
    ),
    "history": word_set(
        "indication history hx reason clinical information condition question complaint symptom"
        " admitting referral referring request background patient name mrn dob age sex"
    ),
    "findings": word_set("finding observation"),
    "impression": word_set("impression conclusion opinion"),
    "method": word_set(
        "comparison technique examination exam procedure study accession dose date protocol"
    ),
}
# These head a section only on their own: not in "dose summary" or "prior report".
_ALONE: dict[str, Kind] = {
    **dict.fromkeys(("report", "result", "description", "narrative", "reading"), "findings"),
    **dict.fromkeys(("summary", "interpretation", "assessment"), "impression"),
    **dict.fromkeys(("discussion", "final diagnosis"), "impression"),
    **dict.fromkeys(("prior", "prior report", "previous report", "prior finding"), "history"),
    **dict.fromkeys(("previous finding", "prior impression", "previous impression"), "history"),
    **dict.fromkeys(("radiology report", "imaging report"), "title"),
    "diagnosis": "subheading",  # the referrer's before the findings, the reader's after them
    "follow up": "aside",
    "final report": "final",
}
_IMAGES = word_set("view radiograph radiography film xray ray cxr projection")
_VIEWS = _IMAGES | word_set("chest thorax pa ap lateral lat frontal portable upright supine")
_ORGANS = word_set(
    "lung pleura pleural heart cardiac cardiomediastinal mediastinum hila bone osseous tissue"
    " line tube device abdomen diaphragm airway"
)
# Words that go with those above, and head nothing themselves.
_MINOR = word_set(
    "and or of for the this to a x s one two three single semi erect bedside only dated on at am pm"
    " m p past medical present presenting illness chief relevant brief pertinent underlying detail"
    " data note statement number type final overall additional other incidental key main imaging"
    " radiographic radiologic radiological radiology report read summary diagnosis by xr contrast"
    " electronically radiation soft support upper space size structure silhouette wall"
)
_KEYWORDS = sorted(word for names in _NAMES.values() for word in names if word[5:])
_KNOWN = _MINOR.union(_VIEWS, _ORGANS, _ALONE, *_NAMES.values())
_CAPITALS = "FINDINGS?|IMPRESSIONS?|CONCLUSIONS?|INDICATIONS?|HISTORY|COMPARISONS?|TECHNIQUE"
_TITLES = "Findings?|Impressions?|Conclusions?|Indications?|History"
_NAME = r"[A-Za-z0-9][\w ()/,&'-]{1,70}?"
_WITH_COLON = re.compile(rf"(?:^|(?<=[.?;] ))({_NAME}) ?:(?!\d\d)|\b({_CAPITALS}|{_TITLES}) ?:")
_LOWERED = re.compile(r"(?<!\bclinical)(?<!\bprior)(?<!\bprevious) (findings|impression) ?:")
_WITH_MARK = re.compile(rf"({_NAME})(?: ?[-–—=]+ |[–—]|--|[.;] )")
_WITH_NOTHING = re.compile(rf"(?:^|(?<=[.?] ))((?:CLINICAL )?(?:{_CAPITALS})) (?=\d|[A-Z]?[ a-z])")
_RUN_IN = re.compile(rf"((?:CLINICAL |Clinical )?(?:{_TITLES.upper()}|{_TITLES})) (?=([A-Z]\w*))")
_NUMBER = re.compile(r"(?:[-*•]|\d{1,2}[.)]|[IVX]{1,4}[.)]) ")


def pieces(line: str, after_break: bool) -> Iterator[tuple[Kind | None, str]]:
    """Each header's kind with the text after it. Without `after_break`, the line may be a wrap."""
    bare = line[number.end() :] if (number := _NUMBER.match(line)) else line
    may_head = after_break or bare[:1].isupper()
    # A full stop more often ends a wrapped sentence: "NO ACUTE / FINDINGS."
    alone = may_head and len(bare) < 80 and ":" not in bare and (after_break or bare[-1:] != ".")
    if alone and (kind := _kind(bare, True)) and kind != "subheading":
        yield "title" if kind == "view" else kind, ""
        return
    marks = [(m, _kind(m[1] or m[2], False)) for m in _WITH_COLON.finditer(bare)]
    if bare.islower() and marks and marks[0][1] in ("history", "method"):  # a corpus in lower case
        marks += [(m, _kind(m[1], True)) for m in _LOWERED.finditer(bare)]
    marks += [(m, _kind(m[1], True)) for m in _WITH_NOTHING.finditer(bare)]
    first = _WITH_MARK.match(bare)
    if after_break and first and (bare[0].isupper() or first[0][-2:] != ". "):
        marks.append((first, _kind(first[1], True)))
    if (first := _RUN_IN.match(bare)) and first[2].lower() not in CONTINUES:
        named = _kind(first[1], True)
        marks.append((first, named if after_break or named in ("findings", "impression") else None))
    kind, reached = None, 0
    for match, named in sorted(marks, key=lambda mark: mark[0].start()):
        inside = named == "subheading" and match.start() and kind not in ("history", "method")
        if named is None or match.start() < reached or inside:
            continue
        if kind or match.start():
            yield kind, bare[reached : match.start()].strip()
        kind, reached = named, match.start() if named == "subheading" else match.end()
    yield kind, bare[reached:].strip() if kind else line


@lru_cache(maxsize=4096)
def _kind(header: str, strict: bool) -> Kind | None:
    """The kind of section that a header opens. If `strict`, all of its words must be known."""
    words = re.findall(r"[a-z]+", header.lower().replace("(s)", ""))
    if not 0 < len(words) <= 10 or VERBS.intersection(words) or words[0] in ("no", "normal"):
        return None
    words = list(map(_spelling, words))
    if kind := _ALONE.get(" ".join(words)):
        return kind
    known = _KNOWN.issuperset(words)
    if not known and (strict or len(words) > (10 if header.isupper() else 4)):
        return None
    # "Patient rotation: none" and "Age-indeterminate fracture: yes" are findings.
    named = set(words) if known else set(words) - {"patient", "age", "question", "name"}
    kind = next((kind for kind, names in _NAMES.items() if names & named), None)
    view = _VIEWS.intersection(words) if known else _IMAGES.intersection(words)
    if kind is None and known and _ORGANS.union(["wall"]).intersection(words):
        return "subheading"
    if view and (kind is None or (kind == "method" and not {"comparison", "technique"} & named)):
        return "view"
    if kind == "method" and not known and (words[0] not in _NAMES[kind] or "with" in words):
        return None  # "Limited study:" and "Comparison with 2010:" lead up to findings
    if kind == "findings" and {"additional", "other", "incidental"} & named:
        return "impression"  # more findings, so what stands before them counts too
    return kind


@lru_cache(maxsize=4096)
def _spelling(word: str) -> str:
    """The header's word of which this is a plural or a misspelling."""
    for form in (word, word.removesuffix("s"), word.removesuffix("es"), word[:-3] + "y"):
        if form in _KNOWN and (form[-1:] != "y" or word.endswith(("y", "ys", "ies"))):
            return form
    # The same first letter, or "compression" would be an impression.
    near = [key for key in _KEYWORDS if key[0] == word[0] and abs(len(key) - len(word)) < 3]
    return (get_close_matches(word.removesuffix("s"), near, 1, 0.84) or [word])[0]
