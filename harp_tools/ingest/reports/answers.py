"""A checklist's answers: the "No" of "Pneumothorax: No"."""

import re
from typing import Literal

from harp_tools.ingest.reports.words import SEEN, SIDES, SIZES, VERBS, spell_out, tokens, word_set

Status = Literal["present", "uncertain", "negated"]
Answer = Status | Literal["blank"]

_WORDINGS: dict[Answer, str] = {
    "present": "yes|y|true|1|positive|pos|present|seen|+|stable|unchanged|no change|not resolved|"
    + "|".join(SIZES),
    "negated": "no|n|false|0|none|nil|nothing|negative|absent|not|no longer|never|resolved|removed"
    "|excluded|ruled out|denied|nope|zero|undetected|undetectable|-|–|—|−"
    "|normal|within normal limits|wnl|unremarkable|nad|clear",
    "uncertain": "?|maybe|possible|possibly|uncertain|unsure|unclear|equivocal|indeterminate"
    "|questionable|query|suspected|suspicious|unlikely|doubtful|not excluded|not ruled out"
    "|can not excluded|can not exclude|can not ruled out|can not rule out|not sure",
    "blank": "n / a|na|unknown|not applicable|not assessed|not evaluated|not available"
    "|not reported|not assessable|not imaged|can not assess|can not assessed",
}
_ANSWERS = {words: kind for kind, all_ in _WORDINGS.items() for words in all_.split("|")}
# They add nothing to an answer: "none is seen on this study".
_PADDING = (SEEN | SIDES) - {"suspected"} | word_set(
    "is are was there be been has have of on in the this either both side sides evidence sign signs"
    " definite definitely significant obvious convincing radiographic now today currently current"
    " study exam examination film radiograph bilaterally entirely completely totally clearly"
    " for"
)
_ASIDE = re.compile(r"[,(;]| [-–—] ")
_SEPARATOR = re.compile(r"[:=?]| [-–—]+ |[–—]|-{2}| ?-(?= )|\.{2}|…| ?\(|->|→| \| ")
_LAST_WORD = re.compile(
    r"(?<=\w)(?:[,;.]? |-)(yes|no|y|n|none|nil|negative|n/a)\.?$", re.IGNORECASE
)
_NO_LABEL = VERBS | word_set("and or but with shows demonstrate show reveal see again otherwise")
_LONGEST = 80


def answer(value: str) -> Answer | None:
    """What a value says of its label. None if it is more than an answer: "no change"."""
    first, *rest = _ASIDE.split(value.strip(" (").rstrip(" .)")[: 2 * _LONGEST])
    words = tokens(spell_out(first))
    if SIDES.intersection(words) and SIZES.union(["yes", "present"]) & {*tokens(" ".join(rest))}:
        return "present"  # "none on the left, small on the right"
    kept = [word for word in words if word not in _PADDING] or words
    return _ANSWERS.get(" ".join(kept) or first.strip())


def split_answer(text: str) -> tuple[str, Answer, str] | None:
    """The label, the answer and what follows it, if the text is a line of a checklist."""
    for mark in _SEPARATOR.finditer(text):
        value = text[mark.end() : mark.end() + 2 * _LONGEST].lstrip(" .>")
        if value[:1] == "-" and value[1:].strip():
            value = value.lstrip("- >")
        counts = value[:1].isdigit() and mark[0] not in ":="  # "Nodule (1)", "T 1 - 0"
        if (kind := answer(value)) and mark.start() and not counts:
            aside = _ASIDE.search(text, text.index(value[:1], mark.end()) + 1)
            return text[: mark.start()], kind, text[aside.end() :] if aside else ""
    last = _LAST_WORD.search(text) if len(text) < _LONGEST else None
    if last and last[1].lower() == "negative" and "," in text[: last.start()]:
        return None  # "pneumonia, cultures negative"
    if last and not _NO_LABEL.intersection(tokens(text)) and (kind := answer(last[1])):
        return text[: last.start()], kind, ""
    return None


def ends_in_answer(line: str) -> bool:
    answered = split_answer(re.split(r"(?<!\.)\. ", line[-_LONGEST:])[-1])
    return answered is not None and not answered[2] and line[-1] != ","


def lead_in(line: str) -> str | None:
    """The answer that a line such as "No evidence of:" gives to every item of the list below."""
    extra = word_set(": for following any findings finding pertinent these")
    sentence = line[-_LONGEST:].rpartition(". ")[2]
    words = [word for word in tokens(spell_out(sentence)) if word not in extra]
    if "no" in words and words[-1] in ("no", "of"):  # "The lungs show no evidence of"
        words = words[words.index("no") :]
    elif words[:1] == ["differential"]:
        words = ["possible"]
    kind = answer(" ".join(words).replace("negatives", "negative").replace("without", "no"))
    return {"negated": "no", "uncertain": "possible"}.get(kind or "")
