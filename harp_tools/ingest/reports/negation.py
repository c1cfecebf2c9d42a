"""Whether a clause affirms, doubts or denies each mention: how far each cue reaches.

The rules follow NegEx (Chapman et al., 2001). They are for English, and need no parser or model.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise

from harp_tools.ingest.reports.answers import Status
from harp_tools.ingest.reports.cues import Cue, cues
from harp_tools.ingest.reports.patterns import Span
from harp_tools.ingest.reports.words import SEEN, SIDES, SIZES, VERBS, is_modifier, word_set

# Each begins a statement of its own, unless it is what is denied: "no evidence of persistent ...".
_STATEMENTS = word_set("which stable unchanged persistent otherwise")
# What follows these is the setting, and is not denied: "no pneumothorax after tube placement".
_SETTINGS = word_set(
    "after following despite since because around given setting patient upon during"
    " before background"
)
_SETTINGS_AFTER_A_NOUN = word_set("post status adjacent prior related")
# After a comma or "and", these open a statement of their own: "no effusion, mild cardiomegaly".
_OPENERS = SIZES | word_set(
    "a an new increased increasing worsening improving continued possible possibly probable likely"
    " questionable placement insertion development interval just only 1 one two"
)
# So do these, anywhere before the next: "removal of the tube and left residual pneumothorax".
_STILL_THERE = word_set(
    "residual remaining recurrent recurring recurrence ongoing continuing persisting persistence"
    " lingering reaccumulating reaccumulated reaccumulation enlarging developing progressive"
    " worsened improved decreased decreasing subsequent resultant resulting remnant leftover"
    " some now return chronic"
)
_AFTER_COMMA = _OPENERS | SIDES | {"with", "the"}
_PREDICATES = VERBS | word_set("present absent unchanged stable again place situ show demonstrate")
_GOVERNS = word_set("of for or any no that think believe suggest indicate if whether")
_LIKENS = word_set("consistent compatible keeping associated")


def statuses(words: Sequence[str], spans: list[Span]) -> list[Status]:
    """The status of each span of a clause's tokens. A denial outweighs a doubt."""
    if not (spans and (signals := list(cues(words, {start for start, _, _ in spans})))):
        return ["present"] * len(spans)
    clause = _Clause(words, spans, signals)
    # A count of the scopes that open and close at each token, so that many cues cost little.
    steps = {status: [0] * (len(words) + 1) for status in ("negated", "uncertain")}
    for cue in signals:
        if cue.status != "present":
            start, end = clause.scope(cue)
            steps[cue.status][start] += 1
            steps[cue.status][end] -= 1
    denied, doubted = (list(accumulate(counts)) for counts in steps.values())
    return [
        "negated" if denied[end - 1] else "uncertain" if doubted[end - 1] else "present"
        for _, end, _ in spans
    ]


class _Clause:
    """Where statements, settings and the members of lists begin, as sorted token positions."""

    def __init__(self, words: Sequence[str], spans: list[Span], signals: list[Cue]) -> None:
        self.words, self.ends = words, sorted(end for _, end, _ in spans)
        self.starts = {start for start, _, _ in spans}
        self.commas, self.ors, self.withs = self._at({","}), self._at({"or"}), self._at({"with"})
        self.links, self.verbs = self._at({"and", "or"}), self._at(VERBS)
        self.joints, self.predicates = self._at({",", "and"}), self._at(_PREDICATES)
        ahead = (cue for cue in signals if cue.reach in ("ahead", "object"))
        self.denials = [cue.start for cue in ahead if cue.status == "negated"]
        self.gone = [cue.end - 1 for cue in signals if cue.reach == "object"]
        self.statements = sorted(
            {cue.start for cue in signals if cue.status == "present"}
            | {n for n in self._at(_STATEMENTS | {"there"}) if words[n - 1] not in _GOVERNS}
            | {a + 1 for a, b in pairwise([*self.joints, len(words)]) if self._stands_alone(a, b)}
        )
        self.settings = sorted(
            self._at(_SETTINGS)
            + [n for n in self.withs if words[n - 1] not in _LIKENS]
            + [n for n in self.ends if n < len(words) and words[n] in _SETTINGS_AFTER_A_NOUN]
            + [n for n in self._at({"presence"}) if words[n - 2] == "in"]
        )
        # Where a list of things ends: after a mention that nothing joins to another.
        self.list_ends = [n for n in self.ends if not self._joined(n)]

    def scope(self, cue: Cue) -> tuple[int, int]:
        if cue.reach == "subject":
            return max(cue.start - 1, 0), cue.start
        start = self._behind(cue) if cue.reach in ("behind", "both") else cue.end
        return start, cue.end if cue.reach == "behind" else self._ahead(cue)

    def _ahead(self, cue: Cue) -> int:
        limits = [self.statements]
        if cue.status == "negated":
            limits.append(self.settings)
        if cue.reach == "object":
            limits += [self.verbs, self.list_ends]
        # "Removal of the tube, effusion and edema" is rarer than "After removal of the tube, ...".
        if cue.reach == "object" and _SETTINGS & {*self.words[max(cue.start - 3, 0) : cue.start]}:
            limits.append(self.commas)
        return min(self._next(positions, cue.end) for positions in limits)

    def _behind(self, cue: Cue) -> int:
        at = cue.start
        which = _last(self.statements, at)
        if self.words[which] == "which" and cue.reach == "behind" and _last(self.ends, at) <= which:
            at = which  # "the edema, which was mild, has resolved"
        start = max(_last(self.statements, at), _last(self.withs, at))
        if self.words[cue.start] == "removed":
            start = max(start, _last(self.settings, at))
        if _last(self.links, at) <= start:  # a comma, but no list
            start = max(start, _last(self.commas, at - 1))
        # What has a verb of its own is not among this cue's subjects.
        if verb := _last(self.predicates, _last(self.joints, at - 1)):
            start = max(start, self._next(self.joints, verb))
        return start

    def _stands_alone(self, joint: int, end: int) -> bool:
        """Whether the words from a comma or "and" to the next make a statement, not a list."""
        words, comma = self.words, self.words[joint] == ","
        # What is left after something went. With nothing gone, "no edema, residual mass" may list.
        stated = words[joint + 1 : min(end, self._next(self.ends, joint))]
        if joint > self._next(self.gone, -1) and _STILL_THERE.intersection(stated):
            return True
        if joint + 1 == end or self._next(self.ors, joint) < self._next(self.denials, joint):
            return False
        if comma and words[joint + 1] in _AFTER_COMMA:
            return True
        if joint < self._next(self.denials, -1):  # "edema and a small effusion have resolved"
            return False
        if words[joint + 1] in _OPENERS:
            return True
        if (verb := self._next(self.predicates, joint)) >= end:
            return False
        # "No edema and effusion is seen" has one verb for both; "..., effusion persists" has not.
        predicate = set(words[verb : verb + 4])
        shared = bool(SEEN & predicate) and not {"again", "still", "not"} & predicate
        if comma and joint == self.commas[0] and not is_modifier(words[joint - 1]):
            shared = shared and "present" not in predicate and joint >= self.ends[0]
        return not shared or words[joint + 1] == "the" or _last(self.predicates, joint) > 0

    def _joined(self, end: int) -> bool:
        word = self.words[end] if end < len(self.words) else ""
        listed = word == "," and self._next(self.links, end) < len(self.words)
        return listed or word in ("and", "or", "/") or end in self.starts

    def _at(self, wanted: frozenset[str] | set[str]) -> list[int]:
        return [n for n, word in enumerate(self.words) if word in wanted]

    def _next(self, positions: list[int], at: int) -> int:
        n = bisect_right(positions, at)
        return positions[n] if n < len(positions) else len(self.words)


def _last(positions: list[int], at: int) -> int:
    n = bisect_left(positions, at)
    return positions[n - 1] if n else 0
