"""From a report's lines to its items: a paragraph of prose, an entry of a list, a ticked box."""

import re
from collections.abc import Iterable, Iterator
from html import unescape
from itertools import groupby, takewhile
from typing import NamedTuple

from harp_tools.ingest.reports.answers import answer, lead_in
from harp_tools.ingest.reports.words import VERBS, tokens
from harp_tools.ingest.reports.wraps import CELL, LABEL, is_wrap

_MARKER = re.compile(
    r"(?:[-*+–—](?: |(?!(?i:i?ve)\b)(?=[^\W\d_]))|[•·●○◦▪■‣►→] ?|o (?=[A-Z])"
    r"|[(#]?\d{1,3}(?:\.?\)|\.(?!\d)|:(?= )| ?-(?= )) ?|\(?(?:[a-zA-Z]|[ivx]{2,4})[.)] )"
)
_BOX = re.compile(r"(\[ ?[xX✓✔+_-]? ?\]|\( \)|\([xX+-]\)|[☐□☑☒✓✔✅✗✘❌])")
_TICKED = frozenset("xX✓✔+☑☒✅")
_RULE = re.compile(r"[-=_*~#|:+ ]+")
_EMPHASIS = re.compile(r"\*{2,3}|(?<![\w*])[*_]{1,2}(?=[^\W_])|(?<=[^\W_]|[:.])[*_]{1,2}(?![\w*])")
_BOLD_LABEL = re.compile(r"^\*\*([^*:]{1,60})\*\* (?=[A-Z\d])")
_TAG = re.compile(r"</?(?:b|i|u|em|strong|span)>", re.IGNORECASE)
# Also as JSON, spreadsheets and HL7 escape a line break.
_TAG_BREAK = re.compile(
    r"</?(?:br|p|li|ul|ol|div|h\d) ?/?>|(?-i:(?:\\r)?\\n)|_x000D_\n?|\\\.br\\", re.IGNORECASE
)
_ENTITY = re.compile(r"&#?\w{2,6};")
_SIDE = re.compile(r"(?:left|right|[lr])(?: side)? ?[:-]", re.IGNORECASE)
_TWO_SENTENCES = re.compile(r"[^\W\d]{3}\. \w")
_LEADS = (" of", " for", " OF", " FOR")


class _Entry(NamedTuple):
    text: str
    marked: bool
    gap: bool  # whether a blank line is above it


def plain_lines(text: str) -> Iterator[str]:
    """The lines, without Markdown, tags or runs of spaces. A table's row reads `label: value`."""
    text = _ENTITY.sub(lambda entity: unescape(entity[0]), text)
    for raw in _TAG_BREAK.sub("\n", _TAG.sub("", text)).splitlines():
        line = " ".join(raw.lstrip("\ufeff").split())
        if _RULE.fullmatch(line):
            line = ""
        if "*" in line or "_" in line:  # rare, and the patterns are slow
            line = _EMPHASIS.sub("", _BOLD_LABEL.sub(r"\1: ", line))
        line = line.strip("#=> ")
        if line.count("|") > 1 and line[0] == "|":
            line = "- " + line.strip("| ").replace("|", ":", 1).replace("|", ",")
        yield line


def items(lines: Iterable[str]) -> Iterator[str]:
    """The items, unwrapped and without markers. A box or a lead-in becomes `finding: answer`."""
    heading = ""
    below: list[_Entry] = []
    for entry in _entries(lines):
        if entry.text.endswith(":") or (entry.text.endswith(_LEADS) and lead_in(entry.text)):
            yield from _under(heading, below)
            heading, below = entry.text.rstrip(": "), []
        else:
            below.append(entry)
    yield from _under(heading, below)


def _entries(lines: Iterable[str]) -> Iterator[_Entry]:
    gap = False
    for filled, group in groupby(lines, bool):
        for marked, text in _unwrap(list(group)) if filled else ():
            for part in _boxes(text) if _BOX.search(text) else [text]:
                yield _Entry(part, marked, gap)
                gap = False
        gap = not filled


def _under(heading: str, below: list[_Entry]) -> list[str]:
    """The items under a heading, which may lead a list in, label what follows, or stand blank."""
    texts = [entry.text for entry in below]
    if not heading:
        return texts
    if shared := lead_in(heading):
        for n, entry in enumerate(below):
            if (n and entry.gap) or entry.marked != below[0].marked or LABEL.match(entry.text):
                break
            texts[n] = f"{entry.text.rstrip('.,;')}: {shared}"
        return [f"{heading}.", *texts]  # it may state something: "Mild edema with no evidence of"
    if texts and answer(texts[0]):
        return [f"{heading}: {texts[0]}", *texts[1:]]
    if heading.count(" ") > 3 or re.search("[.;:]", heading) or VERBS & {*tokens(heading)}:
        return [heading, *texts]
    if sides := [f"{heading} {text}" for text in takewhile(_SIDE.match, texts)]:
        return sides + texts[len(sides) :]
    if texts and not below[0].gap and not LABEL.match(texts[0]):
        texts[0] = f"{heading}: {texts[0]}"
    return texts


def _unwrap(lines: list[str]) -> list[tuple[bool, str]]:
    """One paragraph's items, each with whether it had a marker."""
    width = max(map(len, lines))
    stops = lines[-1][-1] in ".?!" or any(map(_TWO_SENTENCES.search, lines))

    def joins(parts: list[str], text: str, marked: bool) -> bool:
        if (parts[0] if _BOX.match(text) else parts[-1])[-1] in ":?" and _only_answers(text):
            return True
        if marked or _BOX.match(text) or (_BOX.search(parts[-1]) and not text[0].islower()):
            return False
        labelled = len(parts) > 1 and (parts[-2][-1] in ":?" or CELL.fullmatch(parts[-1]))
        above = f"{parts[-2][-80:]} {parts[-1]}" if labelled else parts[-1]
        return is_wrap(above, text, capital=parts[0][0].isupper(), width=width, stops=stops)

    found: list[tuple[bool, list[str]]] = []
    for line in lines:
        marker = _MARKER.match(line)
        text = line[marker.end() :] if marker else line
        if text and found and joins(found[-1][1], text, bool(marker)):
            found[-1][1].append(text)
        elif text:
            found.append((bool(marker), [text]))
    return [(marked, " ".join(parts)) for marked, parts in found]


def _only_answers(text: str) -> bool:
    choices = [part for part in _BOX.split(text)[::2] if part.strip()]
    return bool(choices) and all(map(answer, choices))


def _boxes(item: str) -> Iterator[str]:
    """Read a line of boxes. Each goes with the words after it, unless a box ends the line."""
    parts = _BOX.split(item)
    ticks = [not _TICKED.isdisjoint(box) for box in parts[1::2]]
    texts = [part.strip(" ,;:/") for part in parts[::2]]
    behind = bool(texts[0]) and not texts[-1].strip(".")
    label, choices = ("", texts[:-1]) if behind else (texts[0], texts[1:])
    if behind and len(choices) > 1 and all(map(answer, choices[1:])):  # "Edema: yes [ ] no [x]"
        label, _, choices[0] = choices[0].rpartition(" ")
    if label and all(map(answer, choices)):
        chosen = [choice for choice, tick in zip(choices, ticks, strict=True) if tick]
        yield f"{label.rstrip(' :?')}: {chosen[0] if len(chosen) == 1 else 'n/a'}"
        return
    if label:
        yield label if any(ticks) else f"{label.rstrip(':')}: n/a"
    for choice, tick in zip(choices, ticks, strict=True):
        if choice:
            yield choice if tick else f"{choice.partition(':')[0].rstrip('.')}: no"
