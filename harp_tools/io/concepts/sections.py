"""The part of a radiology report that says what the image shows."""

import re
from difflib import get_close_matches
from functools import lru_cache
from typing import Literal

__all__: list[str] = []

Kind = Literal["findings", "view", "other"]

_FINDINGS = ("findings", "impression", "conclusion")
# These name suspected diseases, earlier images or a preliminary reading.
_OTHER = (
    *("indication", "history", "comparison", "technique", "examination", "exam", "reason"),
    *("notification", "recommendation", "wet", "clinical", "information", "procedure", "study"),
    *("addendum", "accession", "summary", "dose", "date", "condition", "question"),
)
_VIEWS = {"chest", "view", "views", "radiograph", "radiographs", "pa", "ap", "lateral", "frontal"}
# A few words and a colon, at the start of a line or sentence; or a known word in capitals.
_HEADER = re.compile(
    r"(?:^|(?<=[.?] ))[ \t]*([A-Za-z][A-Za-z ()/,&-]{1,60}):"
    r"|\b(FINDINGS|IMPRESSION|CONCLUSION|INDICATION|HISTORY|COMPARISON):"
    r"|^[ \t]*(FINDINGS|IMPRESSION|CONCLUSION|INDICATION|HISTORY|COMPARISON)[ \t]*$",
    re.MULTILINE,
)
_PARAGRAPH = re.compile(r"\n[ \t]*\n\s*")


def findings_text(text: str) -> str | None:
    """A report's findings and impression, unwrapped, with a blank line between paragraphs.

    Text with no header is used whole. Without either section, one headed by a view (`CHEST,
    TWO VIEWS`) stands in, and then a last paragraph that has no header. None if nothing is usable.
    """
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    headers = [(m, kind) for m in _HEADER.finditer(text) if (kind := _kind(m[m.lastindex or 0]))]
    if not headers:
        return _unwrap([text])
    ends = [match.start() for match, _ in headers[1:]] + [len(text)]
    bodies: dict[Kind, list[str]] = {"findings": [], "view": [], "other": []}
    section: Kind = "other"
    for (match, kind), end in zip(headers, ends, strict=True):
        if (section, kind) != ("findings", "view"):  # there, a view is only a subheading
            section = kind
        bodies[section].append(text[match.end() : end])
    last = _PARAGRAPH.split(text[headers[-1][0].end() :].strip())[1:][-1:]
    return _unwrap(bodies["findings"]) or _unwrap(bodies["view"]) or _unwrap(last)


@lru_cache(maxsize=4096)
def _kind(header: str) -> Kind | None:
    """None for a label inside a section, such as `LUNGS:`."""
    words = re.findall(r"[a-z]+", header.lower())
    if len(words) > (8 if header.isupper() else 3):
        return None
    known = {
        close
        for word in words
        for close in get_close_matches(word, _FINDINGS + _OTHER, 1, 0.82 if word[5:] else 0.88)
    }
    if known.intersection(_FINDINGS) and not known.intersection(("clinical", "wet", "history")):
        return "findings"
    if known:
        return "other"
    return (
        "view" if header.isupper() and _VIEWS.intersection(words) and "wall" not in words else None
    )


def _unwrap(bodies: list[str]) -> str | None:
    paragraphs = (" ".join(part.split()) for body in bodies for part in _PARAGRAPH.split(body))
    return "\n\n".join(part for part in paragraphs if any(map(str.isalpha, part))) or None
