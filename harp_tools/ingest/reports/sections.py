"""The part of a radiology report that says what the image shows."""

import re
from collections.abc import Container, Iterator

from harp_tools.ingest.reports.clauses import clauses
from harp_tools.ingest.reports.headers import Kind, pieces
from harp_tools.ingest.reports.items import items, plain_lines
from harp_tools.ingest.reports.language import is_readable
from harp_tools.ingest.reports.wraps import LABEL, UNFINISHED

# What stands in a table's cell, or under a header, when nobody wrote anything.
_PLACEHOLDER = re.compile(
    r"|n ?a|nan|null|tbd|unknown|missing|blank|empty|deleted|redacted|x+(?: x+)*"
    r"|(?:see|as|same as) (?:above|below|findings|impression|report|addendum|attached)"
    r"|no (?:report|text|data|dictation)(?: is)?(?: available| found| provided)?"
    r"|(?:report |results? )?(?:is )?(?:pending|to follow|unavailable|"
    r"not (?:yet )?(?:available|applicable|reported|provided|dictated|done|performed))"
)
_PREAMBLE = ("history", "method")
_STOP = re.compile(r"(?<!\bdr)(?<!\bvs)\. ", re.IGNORECASE)
# How a sentence about the technique or the comparison begins or ends.
_METHOD = re.compile(
    r"\d(?![\d.]* ?[cm]m\b)|(?:prior|previous|xxxx)\b"
    r"|(?:\S+ ){0,3}(?:views?|projections?|radiographs?|x-?rays?|films?|images?|ct|mri|pa|ap"
    r"|contrast|dose|technique|comparisons?)\b|.*\b(?:obtained|performed|acquired|submitted)$"
)
_REPORTS = re.compile(r"\b(?:there|shows?|demonstrates?|reveals?|compared|in comparison)\b")

_Section = tuple[Kind, list[str]]


def findings_text(text: str, terms: Container[str] = ()) -> str | None:
    """What the final report says of the image, unwrapped, with a blank line between items.

    That is its findings, its impression and what stands under a view's or an organ's name. Text
    with no header of its own counts too, unless findings follow it. None if nothing is usable,
    or if it is not English. `terms` is the `vocabulary` of an ontology other than ours.
    """
    if text.strip(" .\r\n").lower() in ("none", "nil"):  # under a header it means "no finding"
        return None
    sections = list(_sections(text))
    final = next((n for n, (kind, _) in enumerate(sections) if kind == "final"), 0)
    stamped = 0 < final == len(sections) - 1  # FINAL REPORT signs off, and heads nothing
    usable = _read(sections[final:]) or (_read(sections) if stamped else None)
    return usable if usable and is_readable(usable, terms) else None


def _sections(text: str) -> Iterator[_Section]:
    current: Kind = "title"
    lines: list[str] = []
    for line in plain_lines(text):
        for kind, words in pieces(line, not lines or _seems_finished(lines[-1])):
            if kind == "title" and current in ("findings", "impression"):
                kind = "view"
            # "LUNGS:" begins a section only where it ends the history or the technique.
            if kind and (kind != "subheading" or current in _PREAMBLE):
                yield current, lines
                current, lines = kind, []
            lines.append(words)
    yield current, lines


def _seems_finished(line: str) -> bool:
    if not line or line[-1] in ".?!:":
        return True
    return len(line) < 40 and not line.isupper() and line.rpartition(" ")[2] not in UNFINISHED


def _read(sections: list[_Section]) -> str | None:
    kept: list[list[str]] = []
    doubtful: list[list[str]] = []
    findings_follow, following = False, None
    for kind, lines in reversed(sections):
        if kind in ("findings", "impression", "view"):
            kept.append(_usable(lines))
            findings_follow |= kind == "findings" and bool(kept[-1])
        elif kind != "aside" and not findings_follow:
            loose = _usable(_trailing(kind, lines) if kind in _PREAMBLE else lines)
            # Between two headers of the preamble, it is more likely to be preamble too.
            (doubtful if following in _PREAMBLE and kind != "subheading" else kept).append(loose)
        following = kind
    chosen = kept if any(kept) else doubtful
    return "\n\n".join(item for part in reversed(chosen) for item in part) or None


def _trailing(kind: Kind, lines: list[str]) -> list[str]:
    """What follows the header's own paragraph. A technique or comparison ends at a full stop."""
    first = next((n for n, line in enumerate(lines) if line), len(lines))
    for n, line in enumerate(lines[first:], first):
        if n > first:
            ended = kind == "method" and _ends_method(lines[n - 1], line)
            if not line or ended or (first == 0 and LABEL.match(line)):
                return lines[n:]
        for stop in _STOP.finditer(line) if kind == "method" else ():
            if not _is_method(line[stop.end() : stop.end() + 120]):
                return [line[stop.end() :], *lines[n + 1 :]]
    return []


def _ends_method(line: str, below: str) -> bool:
    if line.lower().endswith((".", "none")):
        return True
    return _seems_finished(line.lower()) and below[:2].istitle() and not _is_method(below[:120])


def _is_method(text: str) -> bool:
    """Whether the first sentence says more of how the image was taken, and not what it shows."""
    sentence = _STOP.split(text.lower())[0].rstrip(".")
    return not _says(sentence) or bool(_METHOD.match(sentence) and not _REPORTS.search(sentence))


def _usable(lines: list[str]) -> list[str]:
    return [item for item in items(lines) if any(_says(clause.text) for clause in clauses(item))]


def _says(clause: str) -> bool:
    return not _PLACEHOLDER.fullmatch(" ".join(re.findall(r"[^\W\d_]+", clause)))
