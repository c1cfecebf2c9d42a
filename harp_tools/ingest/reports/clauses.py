"""From an item to its clauses: the stretches of text beyond which no cue reaches."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from harp_tools.ingest.reports.answers import Status, answer, lead_in, split_answer
from harp_tools.ingest.reports.words import NOUN_ENDING, spell_out, tokens

_SENTENCE = re.compile(
    r"\.(?<!\bvs\.)(?<!\be\.g\.)(?<!\be\.)(?<!\bdr\.)(?<!\bapprox\.)(?!(?<=\bneg\.) for)(?<!\.\.)"
    r"(?!\.|(?<=\d\.)\d|(?<=\b[ap]\.)m\b| no\.(?! ?\d))|;(?! no\.?$)|[!•]"
    r"| (?<![:=-] )\(?\d{1,2}[.)](?= [a-z])",
    re.IGNORECASE,
)
# Where line breaks became spaces: "No pneumothorax Large effusion".
_LOST_BREAK = re.compile(
    rf"\b(?!tension|compression|aspiration)([a-z]*{NOUN_ENDING}) "
    r"(?!(?:Yes|No|None|Not|Nil|Absent|Present|Negative|Positive)\b)(?=[A-Z][a-z])"
)
_TURN = re.compile(
    r"\b(?:but|however|although|though|except|whereas|while|aside from|apart from|other than"
    r"|besides)\b|(?<=\?) | \| |\.{2,}|…| [-–—] (?!or\b|and\b)(?!(?:is|are|was|has|not|can)\b)"
)
_COLON = re.compile(r":(?!\d\d)")
_NEXT_LABEL = re.compile(r" (?=(?:[A-Z][a-z]+ ){0,2}[A-Z][a-z]+(?: [a-z]+){0,3} ?$)")
_DASHED = re.compile(
    r"((?:[-–—=?] ?|\()(?:yes|no|none|absent|present|negative|positive)\)?"
    r"|(?<=\w) (?:yes|no|negative|positive)(?=,)|(?<=\w) present(?=, [\w ]{1,40} (?:no|negative)$))"
    r"(?:,| \||(?-i: (?=[A-Z][a-z])))",
    re.IGNORECASE,
)
# "Findings were discussed with ..." speaks of the report, not of the image.
_MESSAGE = re.compile(
    r"(?:(?:the|these|this|above|critical) ){0,3}(?:findings?|results?) "
    r"(?:(?:was|were|has|have|been) ){0,2}(?:discussed|communicated|relayed|conveyed|called"
    r"|(?:tele)?phoned|reported to)\b"
)


class Clause(NamedTuple):
    """A clause in lower case. `answer` is a checklist's, and holds for all that it mentions."""

    text: str
    answer: Status | None = None


def clauses(item: str) -> Iterator[Clause]:
    for sentence in _SENTENCE.split(_LOST_BREAK.sub(r"\1. ", item)):
        yield from _of_sentence(sentence.strip())


@lru_cache(maxsize=2**16)  # radiologists repeat their sentences
def _of_sentence(sentence: str) -> tuple[Clause, ...]:
    parts: list[Clause] = []
    for field in _fields(sentence):
        if _MESSAGE.match(text := spell_out(field).strip()):
            continue
        if answered := split_answer(text):
            label, kind, text = answered
            *before, label = _TURN.split(label)
            parts += map(Clause, before)
            if kind != "blank":
                parts.append(Clause(label, None if kind == "present" else kind))
        parts += (Clause(part.strip()) for part in _TURN.split(text) if part.strip())
    return tuple(parts)


def _fields(sentence: str) -> Iterator[str]:
    """Cut a line such as "Edema: no, Effusion: yes" before each label but the first."""
    for part in _DASHED.sub("\\1\n", sentence).split("\n"):
        label, *values = _COLON.split(part)
        for value in values[:-1]:
            own, following = _cut(value)
            yield _field(label, own)
            label = following
        yield _field(label, values[-1]) if values else label


def _field(label: str, value: str) -> str:
    # "Absent: edema, effusion". A "no" needs no help, as it reaches across the colon.
    if "no" not in tokens(label) and (shared := lead_in(label)) and not answer(value):
        return f"{value}: {shared}"
    return f"{label}:{value}"


def _cut(text: str) -> tuple[str, str]:
    """Cut the text between two colons into one label's value and the next label."""
    text = text.strip()
    if (at := max(text.rfind(","), text.rfind("|"))) >= 0:
        return text[:at], text[at + 1 :]
    words = text.split(" ", 3)
    for n in range(len(words) - 1, 0, -1):
        if answer(" ".join(words[:n])) and not _NEXT_LABEL.search(" ".join(words[n:])[-80:]):
            return " ".join(words[:n]), " ".join(words[n:])
    if label := _NEXT_LABEL.search(text, max(len(text) - 80, 0)):
        return text[: label.start()], text[label.end() :]
    return ("", text) if len(words) < 4 else (text, "")  # a subheading: "Lungs: Edema: no"
