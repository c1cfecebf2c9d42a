"""OBO files, our ontology format: names, EXACT synonyms, cross-references, is-a and part-of."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from obonet.read import parse_tag_line

from harp_core import HarpError
from harp_core.ontology import Concept, Edge, Ontology

__all__: list[str] = []

Tags = dict[str, list[str]]
PART_OF = {"part_of", "BFO:0000050"}
SYNONYM = re.compile(r'"([^"\\]*(?:\\.[^"\\]*)*)"\s*(\w*)')
FIRST_WORD = re.compile(r"(?:\\.|\S)*")
SPACE = re.compile(r"\s")
UNESCAPES = {"n": "\n", "t": "\t", "W": " "}
SPECIAL = re.compile(r'[\n\r\t\\"!{}]')  # searching is much faster than translating
ESCAPES = str.maketrans({"\n": "\\n", "\r": "\\n", "\t": "\\t"} | {c: "\\" + c for c in '\\"!{}'})


@dataclass
class Graph:
    """Concepts and edges as a file gives them: loops, repeats and cycles are still there."""

    concepts: list[Concept]
    edges: list[Edge]
    remarks: list[str] = field(default_factory=list)  #: where they came from
    dropped: Counter[str] = field(default_factory=Counter)  #: what the reader left out, by cause


def read_obo(path: str | Path) -> Graph:
    """An OBO file's live terms as they stand, cycles and all."""
    try:
        with Path(path).open(encoding="utf-8-sig") as lines:
            return _graph(lines)
    except OSError as error:
        raise HarpError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise HarpError(f"{path} is not UTF-8 text. Unpack it, or save it as UTF-8.") from None
    except HarpError as error:
        raise HarpError(f"{path}: {error}") from None


def format_obo(ontology: Ontology, remarks: Iterable[str] = ()) -> str:
    """The OBO document that reads back as this ontology."""
    links: dict[str, list[str]] = {concept.id: [] for concept in ontology.concepts}
    for child, parent, relation in ontology.edges:
        if relation not in ("is_a", "part_of"):
            raise HarpError(f"{child!r} has the relation {relation!r}. Use is_a or part_of.")
        tag = "is_a:" if relation == "is_a" else "relationship: part_of"
        name = ontology.concepts[ontology.index[parent]].name
        links[child].append(f"{tag} {_escape_word(parent)} ! {_escape(name)}")
    lines = ["format-version: 1.2", *(f"remark: {_escape(remark)}" for remark in remarks)]
    for concept in ontology.concepts:
        lines += ["", "[Term]", f"id: {_escape_word(concept.id)}", f"name: {_escape(concept.name)}"]
        lines += [f'synonym: "{_escape(synonym)}" EXACT []' for synonym in concept.synonyms]
        lines += [f"xref: {_escape_word(xref)}" for xref in concept.xrefs]
        lines += links[concept.id]
    lines += ["", "[Typedef]", "id: part_of", "name: part of", "xref: BFO:0000050", ""]
    return "\n".join(lines)


def _graph(lines: Iterable[str]) -> Graph:
    stanzas = _stanzas(lines)
    _, header = next(stanzas)
    remarks = [f"Source version {version}" for version in header.get("data-version", [])]
    graph = Graph([], [], [_text(remark) for remark in remarks + header.get("remark", [])])
    links: list[Edge] = []
    obsolete: set[str] = set()
    aliases: dict[str, str] = {}
    for number, term in enumerate((tags for kind, tags in stanzas if kind == "[Term]"), 1):
        if not (key := _word(term.get("id", [""])[-1])):
            raise HarpError(f"[Term] number {number} has no id. Add an `id:` line.")
        if "true" in map(_word, term.get("is_obsolete", [])):
            obsolete.add(key)
            if "replaced_by" in term:
                aliases[key] = _word(term["replaced_by"][0])
        else:
            graph.concepts.append(_concept(key, term))
            aliases.update(dict.fromkeys(map(_word, term.get("alt_id", [])), key))
            links += _edges(key, term)
    if not graph.concepts and not obsolete:
        raise HarpError("There is no [Term] stanza. Give an ontology in OBO format.")
    ids = {concept.id for concept in graph.concepts}
    for edge in links:
        if edge.parent not in ids:
            edge = edge._replace(parent=aliases.get(edge.parent, edge.parent))
        if edge.parent not in obsolete:
            graph.edges.append(edge)
    graph.dropped["obsolete terms"] = len(obsolete)
    graph.dropped["edges to obsolete terms"] = len(links) - len(graph.edges)
    return graph


def _stanzas(lines: Iterable[str]) -> Iterator[tuple[str, Tags]]:
    """The header, then each stanza. obonet would hold them all, and match every line slowly."""
    kind = ""
    tags: Tags = {}
    for number, raw in enumerate(lines, 1):
        line = raw.strip()
        if not line or line[0] == "!":
            continue
        if line[0] == "[":
            yield kind, tags
            kind, tags = line.partition("]")[0] + "]", {}
            continue
        tag, colon, value = line.partition(":")
        if not (tag and colon):
            raise HarpError(f"Line {number} is not `tag: value`: {line[:60]!r}. Is it OBO?")
        tags.setdefault(tag, []).append(value.lstrip())
    yield kind, tags


def _concept(key: str, term: Tags) -> Concept:
    synonyms = []
    for tag in ("synonym", "exact_synonym"):  # The second is OBO 1.0's spelling.
        for value in term.get(tag, []):
            match = SYNONYM.match(value)
            if match is None:
                raise HarpError(f"A synonym of {key} is not in quotes: {value}. Quote it.")
            if tag == "exact_synonym" or match[2] == "EXACT":
                synonyms.append(_unescape(match[1]))
    name = _text(term.get("name", [""])[-1]) or key
    return Concept(key, name, tuple(synonyms), tuple(map(_word, term.get("xref", []))))


def _edges(key: str, term: Tags) -> Iterator[Edge]:
    for value in term.get("is_a", []):
        yield Edge(key, _word(value), "is_a")
    for value in term.get("relationship", []):
        parts = value.split(maxsplit=1)
        if len(parts) < 2:
            raise HarpError(f"A relationship of {key} has no target: {value!r}. Add one.")
        if parts[0] in PART_OF:
            yield Edge(key, _word(parts[1]), "part_of")


def _word(value: str) -> str:
    """An identifier, without the description or modifiers that may follow it."""
    if "\\" not in value:
        return value.split(maxsplit=1)[0] if value else ""
    return _unescape(FIRST_WORD.findall(value)[0])


def _text(value: str) -> str:
    """Free text, without the modifiers or comment that may follow it."""
    if "!" in value or "{" in value:
        value = parse_tag_line(f"tag: {value}").value or ""
    return _unescape(value)


def _unescape(text: str) -> str:
    if "\\" not in text:
        return text
    return re.sub(r"\\(.)", lambda match: UNESCAPES.get(match[1], match[1]), text)


def _escape(text: str) -> str:
    return text.translate(ESCAPES) if SPECIAL.search(text) else text


def _escape_word(text: str) -> str:
    # Any space would end the word, the no-break ones of pasted text too.
    return SPACE.sub(r"\\\g<0>", _escape(text).replace(" ", "\\W"))
