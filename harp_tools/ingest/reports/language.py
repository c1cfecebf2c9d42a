"""Whether a text is English that we can read, and not another language or garbled."""

import re
import tomllib
from collections.abc import Container
from functools import cache, lru_cache
from importlib.resources import files

from harp_core.ontology import Ontology
from harp_tools.ingest.reports.wordings import WORDINGS, stem
from harp_tools.ingest.reports.words import spell_out, tokens, word_set
from harp_tools.io.ontologies import load_ontology

_LISTS = tomllib.loads(files(__package__).joinpath("language.toml").read_text(encoding="utf-8"))
_ENGLISH, _SHARED, _FOREIGN = (word_set(_LISTS[name]) for name in ("english", "shared", "foreign"))
_ENGLISH_ENDING = re.compile(
    r"[a-z]{3,}(?:ed|ly|ic|ous|[nl]ess|ity|[aeo]ry|omy|[pt]hy|(?:at|i[sz])ing)"
)
_SENTENCE = re.compile(r"[.;]\s|\.$|\n")
# A letter of another script, or the marks left by a wrong decoding. A lone Greek letter is a unit.
_OTHER_SCRIPT = re.compile(r"(?=[^\W\d_])[\u0400-\u1dff\u2e80-\ufaff]|[\u0370-\u03ff\ufffd]{2}")


def is_readable(text: str, terms: Container[str] = ()) -> bool:
    """Whether it has no sign of another language, and an English word for each unknown one.

    Medical terms, ours and the stems in `terms`, count for neither: many languages share them.
    """
    if _OTHER_SCRIPT.search(text):
        return False
    count = lead = 0
    for sentence in _SENTENCE.split(text):
        words, others = _words(sentence)
        unknown = [word for word in others if stem(word) not in terms]
        english = sum(map(_is_english, words))
        # A foreign sentence among English ones. A person's name has no word in lower case.
        foreign = not english and len(unknown) > 1 and not {*unknown}.isdisjoint(sentence.split())
        if foreign or not _FOREIGN.isdisjoint(words):
            return False
        count, lead = count + len(words), lead + english - len(unknown)
    return count > 0 and lead >= 0


def vocabulary(ontology: Ontology) -> frozenset[str]:
    """The stems of the words in an ontology's names and synonyms."""
    labels = (label for concept in ontology.concepts for label in (concept.name, *concept.synonyms))
    return frozenset(stem(word) for label in labels for word in tokens(label))


@lru_cache(maxsize=2**16)  # radiologists repeat their sentences
def _words(sentence: str) -> tuple[list[str], list[str]]:
    """Its words, and those among them that are neither English nor our medical terms."""
    plain = spell_out(sentence).replace("non-", "")  # "non" by itself is French or Italian
    words = [word for word in tokens(plain) if len(word) > 1 and word.isalpha()]
    return words, [word for word in words if not (_is_english(word) or stem(word) in _shared())]


@cache
def _shared() -> frozenset[str]:
    words = _SHARED.union(*map(tokens, WORDINGS.values()))
    return vocabulary(load_ontology()).union(map(stem, words))


@lru_cache(maxsize=2**16)
def _is_english(word: str) -> bool:
    if word in _ENGLISH or _ENGLISH_ENDING.fullmatch(word):
        return True
    if word.endswith("ing"):
        return word[:-3] in _ENGLISH or word[:-3] + "e" in _ENGLISH
    return stem(word) in _ENGLISH
