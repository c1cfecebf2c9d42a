"""Tokens, and the classes of English words that more than one step needs."""

import re
from unicodedata import normalize

_TOKEN = re.compile(r"[^\W_]+|[,?/:]")
_SHORT = {
    "cannot": "can not", "can't": "can not", "cant": "can not", "won't": "will not",
    "w/o": "without", "w/": "with", "r/o": "rule out", "s/p": "after", "h/o": "history of",
    "c/w": "consistent with", "there's": "there is", "neg": "negative", "&": "and",
    "-ve": "negative", "–ve": "negative", "−ve": "negative", "+ve": "positive", "ø": "no",
    "-ive": "negative", "tb": "tuberculosis", "as well as": "and",
    "hemi-diaphragm": "hemidiaphragm", "hemi-diaphragms": "hemidiaphragms",
    "∅": "no", "zero": "no", "nought": "no", "fhx": "family history", "f/h": "family history",
}  # fmt: skip
_SHORTENED = re.compile(
    rf"(?<![\w/])(?:({'|'.join(map(re.escape, _SHORT))})"
    r"|(is|are|was|were|do|does|did|has|have|had|could|would|should)n'?t)(?![\w/])"
)
# A count of none: not a part of a number, a measure, or a grade.
_ZERO = re.compile(
    r"(?<![^\s(])(?<!day )(?<!pod )(?<!grade )(?<!stage )0(?= (?![cm]m\b|to\b)[a-z]{2}|$)"
)


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


AUXILIARIES = word_set(
    "is are was were has have had do does did can could may might should would will must"
)
#: A stretch of words with one of these is a statement, not a member of a list.
VERBS = AUXILIARIES | word_set(
    "appears appear remains remain persists persist seems seem shows demonstrates reveals"
    " measures terminates ends projects lies continues"
)
SEEN = word_set(
    "seen identified present visualized visualised visible evident appreciated demonstrated"
    " detected noted observed found apparent shown appreciable detectable identifiable"
    " discernible suspected suggested confirmed"
)
SIZES = word_set("mild moderate severe minimal small large tiny trace marked massive extensive")
SIDES = word_set("left right bilateral")
#: How the names of most findings end. A statement can stop at such a word.
NOUN_ENDING = r"(?:thorax|[st]ions?|sis|ema|onia|megaly|ules?|ures?|mass|ity|ities|ease)"
_MODIFIER = re.compile(r".{2,}(?:al|ic|ary|ous|ive|lar|ear|ile)|[^\W\d]")
_MODIFIERS = (SIZES | SIDES) | word_set(
    "acute new definite significant displaced possible probable residual recurrent sided upper"
    " middle lower lobe lung chest rib heart airspace air space free bony soft tissue overt frank"
    " gross discrete confluent underlying superimposed calcified volume hiatus tension other"
    " compression aspiration"
)


def is_modifier(word: str) -> bool:
    """Whether it is an adjective, or a noun that serves as one, and so waits for another word."""
    return word in _MODIFIERS or bool(_MODIFIER.fullmatch(word))


def tokens(text: str) -> list[str]:
    return _TOKEN.findall(normalize("NFC", text.lower()))


def spell_out(text: str) -> str:
    """The text in lower case, with contractions and shorthand in full: "isn't" gives "is not"."""
    lower = text.lower().replace("’", "'").replace("ʼ", "'").replace("´", "'").replace("`", "'")
    lower = _ZERO.sub("no", lower)
    return _SHORTENED.sub(lambda m: _SHORT[m[1]] if m[1] else f"{m[2]} not", lower)
