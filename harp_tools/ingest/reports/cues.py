"""The words that deny or doubt, and which way each one points."""

from collections.abc import Container, Iterator, Sequence
from typing import Literal, NamedTuple

from harp_tools.ingest.reports.answers import Status
from harp_tools.ingest.reports.words import AUXILIARIES, SEEN, word_set

#: `object` reaches only the noun that follows, with any joined to it; `subject` the one before.
Reach = Literal["ahead", "behind", "both", "object", "subject"]
Rule = tuple[Status, Reach]

# What looks like a cue and denies nothing. It ends the reach of others.
_NOTHING: Rule = ("present", "ahead")
_PHRASES: dict[Rule, str] = {
    _NOTHING: "not only|not just|not previously|no doubt|not absent|without doubt|without a doubt"
    "|or change in|or interval change in|or significant change in|positive for|little doubt"
    "|risk of malignancy|chance of malignancy",
    ("negated", "ahead"): "nor|neither|negative for|free of|free from|clear of|absence of|lack of"
    "|rather than|instead of|excludes|rules out|nothing to suggest|nothing to indicate|none of"
    "|fails to show|failed to show|fails to demonstrate|failed to demonstrate|fails to reveal"
    "|nil|denies|devoid of|inconsistent with|not positive for"
    "|family history|opposed to",
    # What only looks like a finding, or has not happened, is not on the image.
    ("negated", "object"): "mimic|mimics|mimicking|simulate|simulates|simulating|imitates"
    "|imitating|masquerading as"
    "|masquerades as|mistaken for|confused with|misread as|misinterpreted as|false impression of"
    "|false appearance of|risk for|risk of|risks of|risk factor for|risk factors for|danger of"
    "|risks include|prone to|susceptible to|vulnerable to|predisposes|predisposed"
    "|predispose the patient|predisposes the patient|predisposing"
    "|predispose|predisposition|potential for|prevent|prevention of"
    "|avoid|prophylaxis for|prophylaxis against|vaccinated against|exposure to|exposed to",
    ("negated", "subject"): "risk|precautions|prophylaxis|prevention|vaccine|vaccination"
    "|mimicked by|simulated by|is mimicked by|is simulated by",
    ("negated", "behind"): "none|not a feature",
    ("uncertain", "ahead"): "possible|possibly|may|might|could|questionable|question|questioned"
    "|suspicious for|suspicion|concerning for|concern for|worrisome for|suspect|equivocal"
    "|evaluate for|evaluation for|evaluation of|correlate for|correlate clinically for"
    "|differential|if|whether|perhaps|either|history of|possibility of|query"
    "|suggestive of|suggesting|suggest|suggests|assess for|look for|check for|uncertain for"
    "|indeterminate for|inconclusive for|low probability of|low likelihood of|doubt"
    "|resembles|resembling|resemble|monitor for|monitored for|monitoring for|watch for|observe for"
    "|screen for|screening for|surveillance for|in case of|in the event of|chance of"
    "|should a|should an|should there be|worried about|counseled about|counselled about"
    "|warned about|looks like|gives the appearance of|giving the appearance of",
    ("uncertain", "behind"): "is possible|are possible|also possible|remains possible"
    "|may be present|might be present|could be present|unlikely|not likely"
    "|less likely|a consideration"
    "|a possibility|is questionable|is equivocal|is uncertain|is inconclusive",
    ("uncertain", "subject"): "can not be assessed|can not be evaluated",
    ("uncertain", "both"): "versus|vs|?",
}
_RULES = {tuple(cue.split()): rule for rule, cues in _PHRASES.items() for cue in cues.split("|")}
_LONGEST = max(map(len, _RULES))

# What these mean depends on the words before them: "resolved", "nearly resolved", "not resolved".
_EXCLUDE = word_set("exclude excluded excluding rule ruled")
_GONE = word_set("resolved cleared removed disappeared discontinued gone explanted")
_GOING = word_set("resolution removal clearing clearance disappearance")
_CHANGE = word_set(
    "change changes changed increase increased decrease decreased improvement improved worsening"
    " worsened progression progressed reduction growth grown larger smaller worse better moved"
    " resolve difference"
)
_NEGATORS = word_set("no not without never")
_UNABLE = word_set("unable difficult impossible hard fails failed")
_PARTLY = word_set(
    "partial partially partly incomplete incompletely near nearly almost mostly largely some slight"
    " slightly somewhat"
)
_AWAITED = word_set("to should must will needs recommend recommended until for ensure document")
_BETWEEN = word_set(
    "be been being have has yet as to longer so far quite well at all even a any much appear seem"
    " significant substantial appreciable interval further complete full total definite evidence"
    " of shown show xxxx also now since"
)
_NOW = word_set("this today current present these")
# These go before a finding or after it: "absent edema", "edema is absent".
_VERDICTS: dict[str, Status] = {
    **dict.fromkeys(("absent", "denied", "undetectable", "undetected"), "negated"),
    **dict.fromkeys(("suspected", "doubtful"), "uncertain"),
}
_RELATIVES = word_set(
    "mother father mom mum dad parent parents brother brothers sister sisters sibling siblings son"
    " daughter uncle aunt cousin grandmother grandfather grandparent wife husband spouse"
    " grandma grandpa partner relative relatives family maternal paternal"
)
_HAD = word_set("had has have with died diagnosed treated suffered suffers developed history hx")
_AFTER_A_RELATIVE = word_set(
    "was were is also both who been once previously recently member s known to"
)
_WHOSE = word_set("the his her their patient s")
_FIRST = {cue[0] for cue in _RULES}.union(
    _NEGATORS, _UNABLE, _EXCLUDE, _GONE, _GOING, _VERDICTS, _RELATIVES, ("negative", "pseudo")
)
_WINDOW = 9


class Cue(NamedTuple):
    start: int
    end: int
    status: Status
    reach: Reach


def cues(words: Sequence[str], starts: Container[int]) -> Iterator[Cue]:
    """A clause's cues, in order and without overlap. `starts` has each mention's first token."""
    reached = 0
    for at, word in enumerate(words):
        if at >= reached and word in _FIRST and (cue := _read(words, at, starts)):
            reached, rule = cue
            yield Cue(at, reached, *rule)


def _read(words: Sequence[str], at: int, starts: Container[int]) -> tuple[int, Rule] | None:
    if _neither_excluded(words, at):
        return at + 1, ("uncertain", "ahead")
    if words[at] in ("mimic", "mimics") and at + 1 == len(words):  # "pneumothorax mimic"
        return at + 1, ("negated", "subject")
    for end in range(min(at + _LONGEST, len(words)), at, -1):
        if rule := _RULES.get(tuple(words[at:end])):
            there = rule[1] == "behind" and _word(words, at - 1) == "there"
            return end, (rule[0], "ahead") if there else rule  # "there is possible edema"
    word, after = words[at], _word(words, at + 1)
    if word == "pseudo" and at + 1 in starts:
        return at + 1, ("negated", "object")
    if word in _RELATIVES:
        return _of_a_relative(words, at)
    if word in _NEGATORS or word in _UNABLE:
        return _denied(words, at, starts)
    before = _modifiers(words, at)
    if word in _EXCLUDE:
        if word.startswith("rule") and after != "out":
            return None
        if after in ("from", "off"):  # from the image
            return at + 1, _NOTHING
        done = word.endswith("ed") and not before & (_AWAITED | {"may", "might"})
        return _excluded(words, at, starts, "negated" if done else "uncertain")
    if word in _GONE or word in _GOING:
        if before & (_PARTLY | _AWAITED) or after in _PARTLY - {"near", "some"}:
            return at + 1, _NOTHING
        if word in _GOING and after == "of":
            return at + 2, ("negated", "object")
        if word in _GOING:
            return (at + 1, ("negated", "subject")) if word == "removal" else None
        doubted = before & {"may", "might", "could", "possibly"}
        status: Status = "uncertain" if doubted else "negated"
        return at + 1, (status, "object" if _attributive(words, at, starts) else "behind")
    if word in _VERDICTS and (word != "doubtful" or _word(words, at - 1) != "of"):
        reach: Reach = "ahead" if _attributive(words, at, starts) else "behind"
        return at + 1, (_VERDICTS[word], reach)
    if word == "negative":  # it denies nothing in "gram negative pneumonia"
        if at == 0 and 1 in starts and after != "chest":
            return 1, ("negated", "object")
        noun = at - 1 - (_word(words, at - 1) in AUXILIARIES)
        last = after in ("", ",", "and", "with", "bilaterally", "today")
        if last and (noun in starts or noun - 1 in starts):
            return at + 1, ("negated", "behind")
    return None


def _of_a_relative(words: Sequence[str], at: int) -> tuple[int, Rule] | None:
    """The cue of another person's finding: "mother had pneumonia", "asthma in his father"."""
    end = at + 1 + (words[at + 1 : at + 3] == [",", "who"])
    while end < at + _WINDOW and _word(words, end) in _HAD | _AFTER_A_RELATIVE:
        end += 1
    before = [word for word in words[max(at - 4, 0) : at] if word not in _WHOSE]
    told = before[-1:] in (["with"], ["to"])  # "discussed with mother: pneumothorax"
    if not told and (_HAD.intersection(words[at:end]) or _word(words, end) == ":"):
        return end, ("negated", "ahead")
    if before[-1:] == ["in"] and _word(words, at + 1) not in ("s", "to"):
        return at + 1, ("negated", "behind")
    return None


def _neither_excluded(words: Sequence[str], at: int) -> bool:
    """Whether this word is a part of "neither edema nor pneumonia can be excluded"."""
    if words[at] in ("neither", "nor"):
        return not _EXCLUDE.isdisjoint(words[at : at + _WINDOW])
    return words[at] in _EXCLUDE and "nor" in words[max(at - _WINDOW, 0) : at]


def _denied(words: Sequence[str], at: int, starts: Container[int]) -> tuple[int, Rule] | None:
    """A negator's cue. It denies what follows, unless it goes with a verb: "not yet resolved"."""
    of_verb = words[at] not in ("no", "without") or _word(words, at + 1) in ("longer", "way")
    direct = True
    for n in range(at + 1, min(at + _WINDOW, len(words))):
        word = words[n]
        if n in starts or word in _NEGATORS:
            break
        if of_verb and word in _EXCLUDE:
            return _excluded(words, n, starts, "uncertain")
        if (of_verb and word in _GONE) or (direct and (word in _CHANGE or word in _GOING)):
            if not of_verb and word.endswith("ed"):  # "no increased opacity"
                break
            return n + 1 + (_word(words, n + 1) == "of"), _NOTHING
        if direct and of_verb and word in SEEN and words[at] not in _UNABLE:
            return n + 1, _unseen(words, at, n, starts)
        if word not in _BETWEEN and (word in SEEN or word in AUXILIARIES or word == "and"):
            break
        direct &= word in _BETWEEN or word.endswith("ly")
    return None if words[at] in _UNABLE else (at + 1, ("negated", "ahead"))


def _unseen(words: Sequence[str], at: int, verb: int, starts: Container[int]) -> Rule:
    """The rule of "not seen". "Not well seen" and "not seen on the prior film" deny nothing."""
    after = words[verb + 1 : verb + 5]
    elsewhere = after[:1] == ["on"] and _NOW.isdisjoint(after) and "longer" not in words[at:verb]
    earlier = {"previously", "before", "earlier"}.intersection(words[at : verb + 2])
    if "well" in words[at:verb] or elsewhere or earlier:
        return _NOTHING
    if _word(words, at - 1) in ("may", "might"):
        return "uncertain", "behind"
    active = _word(words, at - 1) in ("have", "has") and "been" not in words[at:verb]
    takes = _word(words, verb + 1) in ("a", "an", "any", ":") or verb + 1 in starts
    return "negated", "ahead" if takes and (active or at == 0) else "behind"


def _excluded(
    words: Sequence[str], at: int, starts: Container[int], status: Status
) -> tuple[int, Rule]:
    end = at + 1 + (_word(words, at + 1) == "out")
    if words[at].endswith("ed"):
        takes = end in starts or _word(words, end) in ("a", "an", "any", ":")
    else:  # "cannot exclude edema", but "edema is hard to exclude on this film"
        takes = _word(words, end) not in ("", ",", "on", "in", "at", "by", "given", "here", "with")
    return end, (status, "ahead" if takes else "behind")


def _modifiers(words: Sequence[str], at: int) -> set[str]:
    """The adverbs and auxiliaries that lead up to a word."""
    leading = set()
    for word in reversed(words[max(at - 4, 0) : at]):
        leading.add(word)
        if word not in _BETWEEN and not word.endswith("ly"):
            break
    return leading


def _attributive(words: Sequence[str], at: int, starts: Container[int]) -> bool:
    """Whether it describes what follows: "resolved left effusion", not "edema has resolved"."""
    if _modifiers(words, at) & AUXILIARIES:
        return False
    for n in range(at + 1, at + 6):
        if n in starts:
            return True
        if _word(words, n) in ("", ",", "and", "with", "in", "on", "at", "from", "after", "since"):
            break
    return False


def _word(words: Sequence[str], at: int) -> str:
    return words[at] if 0 <= at < len(words) else ""
