"""OBO files, our ontology format: names, EXACT synonyms, cross-references, is-a and part-of."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from obonet.read import get_sections

from harp_core import HarpError
from harp_core.ontology import Concept, Edge, Ontology

__all__ = ["format_obo", "parse_obo", "read_obo"]

PART_OF = {"part_of", "BFO:0000050"}
SYNONYM = re.compile(r'"((?:[^"\\]|\\.)*)"\s*(\w*)')
FIRST_WORD = re.compile(r"(?:\\.|\S)*")
UNESCAPES = {"n": "\n", "t": "\t", "W": " "}
ESCAPES = str.maketrans({"\n": "\\n", "\t": "\\t"} | {c: "\\" + c for c in '\\"!{}'})


def read_obo(path: str | Path) -> Ontology:
    """The ontology in a UTF-8 OBO file."""
    try:
        return parse_obo(Path(path).read_text(encoding="utf-8"))
    except OSError as error:
        raise HarpError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise HarpError(f"{path} is not UTF-8 text. Unpack it, or save it as UTF-8.") from None
    except HarpError as error:
        raise HarpError(f"{path}: {error}") from None


def parse_obo(text: str) -> Ontology:
    """The live terms of an OBO document. Other relations and synonym scopes are left out."""
    _, terms, _, _ = get_sections(_tidy(text))
    if not terms:
        raise HarpError("There is no [Term] stanza. Give an ontology in OBO format.")
    live, obsolete, aliases = [], set(), {}
    for number, term in enumerate(terms, 1):
        if not term.get("id"):
            raise HarpError(f"[Term] number {number} has no id. Add an `id:` line.")
        term["id"] = _word(term["id"])
        if term.get("is_obsolete") != "true":
            live.append(term)
            aliases.update(dict.fromkeys(map(_word, term.get("alt_id", [])), term["id"]))
        else:
            obsolete.add(term["id"])
            if term.get("replaced_by"):
                aliases[term["id"]] = _word(term["replaced_by"][0])
    ids = {term["id"] for term in live}
    edges = []
    for term in live:
        for relation, named in _parents(term):
            parent = named if named in ids else aliases.get(named, named)
            if parent not in obsolete:
                edges.append(Edge(term["id"], parent, relation))
    return Ontology(map(_concept, live), edges)


def format_obo(ontology: Ontology) -> str:
    """The OBO document that `parse_obo` reads back as this ontology."""
    links: dict[str, list[str]] = {concept.id: [] for concept in ontology.concepts}
    for child, parent, relation in ontology.edges:
        if relation not in ("is_a", "part_of"):
            raise HarpError(f"{child!r} has the relation {relation!r}. Use is_a or part_of.")
        tag = "is_a:" if relation == "is_a" else "relationship: part_of"
        name = ontology.concepts[ontology.index[parent]].name
        links[child].append(f"{tag} {_escape_word(parent)} ! {_escape(name)}")
    lines = ["format-version: 1.2"]
    for concept in ontology.concepts:
        lines += ["", "[Term]", f"id: {_escape_word(concept.id)}", f"name: {_escape(concept.name)}"]
        lines += [f'synonym: "{_escape(synonym)}" EXACT []' for synonym in concept.synonyms]
        lines += [f"xref: {_escape_word(xref)}" for xref in concept.xrefs]
        lines += links[concept.id]
    lines += ["", "[Typedef]", "id: part_of", "name: part of", "xref: BFO:0000050", ""]
    return "\n".join(lines)


def _tidy(text: str) -> Iterator[str]:
    """Lines as obonet needs them: it takes any blank line, and only that, for a stanza's end."""
    yield "format-version: 1.2"  # Without a header obonet logs a warning.
    for number, raw in enumerate(text.removeprefix("\ufeff").split("\n"), 1):
        line = raw.strip()
        if line.startswith("["):
            yield from ("", line)
        elif line and not line.startswith("!"):
            if ":" not in line[1:]:
                raise HarpError(f"Line {number} is not `tag: value`: {line[:60]!r}. Is it OBO?")
            # obonet would take a ! inside quotes for the start of a comment.
            yield SYNONYM.sub(lambda quoted: quoted[0].replace(" !", " \\!"), line)


def _concept(term: dict[str, Any]) -> Concept:
    synonyms = []
    for tag in ("synonym", "exact_synonym"):  # The second is OBO 1.0's spelling.
        for value in term.get(tag, []):
            match = SYNONYM.match(value)
            if match is None:
                raise HarpError(f"A synonym of {term['id']} is not in quotes: {value}. Quote it.")
            if tag == "exact_synonym" or match[2] == "EXACT":
                synonyms.append(_unescape(match[1]))
    name = _unescape(term.get("name", "")) or term["id"]
    return Concept(term["id"], name, tuple(synonyms), tuple(map(_word, term.get("xref", []))))


def _parents(term: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for value in term.get("is_a", []):
        yield "is_a", _word(value)
    for value in term.get("relationship", []):
        parts = value.split(maxsplit=1)
        if len(parts) < 2:
            raise HarpError(f"A relationship of {term['id']} has no target: {value!r}. Add one.")
        if parts[0] in PART_OF:
            yield "part_of", _word(parts[1])


def _word(value: str) -> str:
    """An identifier, without the description or modifiers that may follow it."""
    return _unescape(FIRST_WORD.findall(value)[0])


def _unescape(text: str) -> str:
    return re.sub(r"\\(.)", lambda match: UNESCAPES.get(match[1], match[1]), text)


def _escape(text: str) -> str:
    return text.translate(ESCAPES)


def _escape_word(text: str) -> str:
    return _escape(text).replace(" ", "\\W")
