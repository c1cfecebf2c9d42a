"""Whether a line break only wraps a sentence, or ends a finding that has no full stop."""

import re

from harp_tools.ingest.reports.answers import answer, ends_in_answer
from harp_tools.ingest.reports.words import (
    NOUN_ENDING,
    SEEN,
    SIDES,
    SIZES,
    VERBS,
    is_modifier,
    spell_out,
    tokens,
    word_set,
)

LABEL = re.compile(r"[^\W\d_][\w ()/&-]{0,40}:(?!\d\d)")
CELL = re.compile(r"Yes|No|None|Absent|Present|Negative|Positive|N/A", re.IGNORECASE)

_LINKS = word_set(
    "and or nor of for with without to in on at by from than as versus vs but which that within"
    " after since"
)
# No statement ends with one of the first, or begins with one of the second.
UNFINISHED = (_LINKS | VERBS) - {"persists", "persist", "remains", "remain"} | word_set(
    ", / no not neither a an the any be been there suggest suggests suggesting represent"
    " represents reflect exclude rule see identify show demonstrate evidence longer"
)
CONTINUES = (_LINKS | VERBS | SEEN) - {"suspected"} | word_set(
    ", / be been excluded ruled out removed"
)
_ADVERB = re.compile(r".{2,}[^a]ly")
_NOUN = re.compile(f".*{NOUN_ENDING}")
_COMPLETE = word_set("normal abnormal clear negative positive removal bilaterally")
_NARROWEST = 30  # nobody wraps prose at fewer columns


def is_wrap(line: str, below: str, *, capital: bool, width: int, stops: bool) -> bool:
    """Whether `below` goes on with `line`.

    `capital` says that the item began with one. `width` is the paragraph's, and `stops` whether it
    has full stops. Grammar decides first, then capitals, then whether the line was full.
    """
    before, after = tokens(spell_out(line[-80:])), tokens(spell_out(below[:80]))
    if not before or not after or line[-1] in ".!;":
        return False
    if line[-1] in ":?":
        return answer(below) is not None
    if CELL.fullmatch(below) and len(line) < _NARROWEST and not ends_in_answer(line):
        return True  # a table that was pasted with a cell to a line
    lower = below[0].islower()
    fresh = below[0].isupper() and not below.split()[0].isupper()
    fresh |= below[0].isupper() and not below.isupper() and below[1:2] == " "
    if ends_in_answer(line):  # but for "Lungs: No / consolidation."
        goes_on = (capital and lower) or (stops and not fresh and len(line) >= _NARROWEST)
        return goes_on and before[-1] == "no" and not (LABEL.match(below) or ends_in_answer(below))
    if before[-1] in UNFINISHED or line[-1] in "-(":
        return True
    if LABEL.match(below) and not (capital and lower):
        return False
    if after[0] in CONTINUES and not fresh:
        return True
    # A capital says little in title case, or after "no pleural" and "or focal".
    expected = before[1:] and (line.istitle() or before[-2] in ("no", "or", "of", "and", "a"))
    if _waits(before) and after[0] not in ("no", "there", "the") and (expected or not fresh):
        return not ends_in_answer(below)
    if fresh:
        return False
    full = width >= _NARROWEST and len(line) + 1 + len(below.split()[0]) > width
    if capital and lower and not _NOUN.fullmatch(before[-1]):
        return stops or full
    another = _NOUN.fullmatch(after[0]) or after[0] in SIZES | SIDES
    return stops and full and ((capital and lower) or not (another and _NOUN.fullmatch(before[-1])))


def _waits(words: list[str]) -> bool:
    """Whether the last word describes one to come, as it does not in "the effusion is small"."""
    last, previous = words[-1], words[-2] if words[1:] else ""
    if last in _COMPLETE:
        return False
    if previous in VERBS or previous == ":" or _ADVERB.fullmatch(last):
        return bool(_ADVERB.fullmatch(last))
    place = {"in", "on", "at", "within"}.intersection(words[-6:-1]) and "the" in words[-5:-1]
    if place and last in ("left", "right", "lobe", "lung", "chest"):
        return False  # "in the left lung"
    return is_modifier(last) or (previous in ("no", "or") and last.endswith("ed"))
