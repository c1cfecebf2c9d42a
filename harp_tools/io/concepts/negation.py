"""Whether a report affirms, doubts or denies what it mentions, by cue words within a clause.

The rules follow NegEx (Chapman et al., 2001). They are for English, and need no parser or model.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Literal
from unicodedata import normalize

__all__: list[str] = []

Status = Literal["present", "uncertain", "negated"]

_TOKEN = re.compile(r"[^\W_]+|[,?/]")
# A single line break is only a wrap, unless a list item follows it.
_BREAK = re.compile(
    r"(?<!\bvs)(?<!\be\.g)(?<!\be)\.(?!(?<=\d\.)\d)|[;!]|(?<=\?)\s|\n\s*\n|\n\s*(?:[-*•]|\d+\))\s"
    r"|\b(?:but|however|although|though|except|whereas|aside from|apart from|other than)\b"
    r"|(?:,|\band|\bwith)\s+(?=there\s+(?:is|are)\b)"
)
_CUES = {
    # These look like negations and deny nothing. The longest cue wins.
    "none": "no change|no interval change|no significant change|no significant interval change"
    "|no increase|no interval increase|no decrease|no improvement|no worsening|not changed"
    "|not significantly changed|without change|without interval change|without significant change"
    "|without significant interval change|not only|partial resolution|partially resolved"
    "|incomplete resolution|near complete resolution|nearly resolved|not resolved"
    "|not completely resolved|not well seen|not seen on|not present on|not previously"
    "|not visualized on",
    "negated ahead": "no|not|without|nor|neither|negative for|free of|clear of|absence of"
    "|resolution of|removal of|clearing of|rather than",
    "negated behind": "not seen|not identified|not present|not visualized|not visible|not evident"
    "|not appreciated|not demonstrated|not detected|absent|has resolved|have resolved|has cleared"
    "|have cleared|removed|ruled out|none|no longer seen|no longer visualized|no longer present"
    "|no longer visible|no longer identified|no longer evident",
    "negated both": "resolved",
    "uncertain ahead": "possible|possibly|may|might|could|questionable|question|questioned"
    "|suspicious for|suspicion|concerning for|concern for|worrisome for|suspect|equivocal"
    "|cannot exclude|can not exclude|difficult to exclude|cannot rule out|rule out|exclude"
    "|evaluate for|evaluation for|evaluation of|correlate for|correlate clinically for"
    "|differential|if|whether|perhaps|either|history of"
    "|suggestive of|suggesting|suggest|suggests",
    "uncertain behind": "not excluded|not be excluded|cannot be excluded|not entirely excluded"
    "|cannot be entirely excluded|cannot be completely excluded|cannot be ruled out|not ruled out"
    "|not be ruled out|is possible|are possible|also possible|may be present|unlikely|less likely"
    "|a consideration|a possibility",
    "uncertain both": "versus|vs|suspected|?",
    # A new statement begins, and what was denied before is not denied of it.
    "stop": "which|stable|unchanged|persistent|otherwise",
}
_RULES = {tuple(cue.split()): rule for rule, cues in _CUES.items() for cue in cues.split("|")}
_FIRST = {cue[0] for cue in _RULES}
_LONGEST = max(map(len, _RULES))
# After a comma these open a statement of their own: "no effusion, mild cardiomegaly".
_OPENERS = {"mild", "moderate", "severe", "minimal", "small", "left", "right", "with", "the"}


def clauses(text: str) -> list[str]:
    """The stretches of text, in lower case, beyond which no cue reaches."""
    lower = normalize("NFC", text.lower())
    return [" ".join(part.split()) for part in _BREAK.split(lower) if part.strip()]


def tokens(text: str) -> list[str]:
    return _TOKEN.findall(normalize("NFC", text.lower()))


def statuses(words: Sequence[str], spans: Sequence[tuple[int, int]]) -> list[Status]:
    """For each (start, end) span of one clause's tokens. A denial outweighs a doubt."""
    marks: dict[str, set[int]] = {"negated": set(), "uncertain": set()}
    cues = list(_cues(words))
    stops = {start for start, _, rule in cues if rule in ("stop", "none")}
    for i, word in enumerate(words[1:], 1):
        if words[i - 1] == "," and word in _OPENERS and "or" not in words[i:]:
            stops.add(i)
    for start, end, rule in cues:
        kind, _, direction = rule.partition(" ")
        if direction in ("ahead", "both"):
            stop = min((i for i in stops if i > end), default=len(words))
            marks[kind].update(range(end, stop))
        # "Resolved" and the like describe what follows them, when something does.
        follows = words[start] in ("resolved", "suspected") and any(a == end for a, _ in spans)
        if direction in ("behind", "both") and not follows:
            edges = [i for i in stops if i < start]
            if not {"and", "or"}.intersection(words[:start]):  # a comma, but no list
                edges += [i for i in range(start - 1) if words[i] == ","]
            edges += [i for i in range(start) if words[i] == "with"]
            marks[kind].update(range(max(edges, default=0), start))
    order: tuple[Status, ...] = ("negated", "uncertain")
    return [next((s for s in order if end - 1 in marks[s]), "present") for _, end in spans]


def _cues(words: Sequence[str]) -> Iterator[tuple[int, int, str]]:
    reached = 0
    for start, word in enumerate(words):
        if start >= reached and word in _FIRST:
            for end in range(min(start + _LONGEST, len(words)), start, -1):
                if rule := _RULES.get(tuple(words[start:end])):
                    reached = end
                    yield start, end, rule
                    break
