"""OBO files, our ontology format: names, synonyms, cross-references, is-a and part-of."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from io import StringIO
from itertools import count
from pathlib import Path
from typing import Any

import obonet

from harp_core import HarpError
from harp_core.ontology import Concept, Edge, Ontology
from harp_tools.io.files import blaming, reading

Tags = dict[str, Any]
PART_OF = {"part_of", "BFO:0000050"}
#: Comments, and tags that we do not use. They are most of a large file, and slow to parse.
UNUSED = ("def:", "comment:", "property_value:", "created_by:", "creation_date:", "!")
SYNONYM = re.compile(r'"([^"\\]*(?:\\.[^"\\]*)*)"([\w\s]*)')  # the text, then its scope and type
SCOPES = ("EXACT", "BROAD", "NARROW", "RELATED")
LABEL, MATCH = "HARP_LABEL", "HARP_MATCH"
#: Our synonym types. A synonym that has neither is used only if it is EXACT.
TYPES = {
    LABEL: "Finds its term as a label only: risky in free text",
    MATCH: "Not exact, but finds its term as a label and in reports",
}
QUOTED = re.compile(r"\w*synonym:\s*" + SYNONYM.pattern)
FIRST_WORD = re.compile(r"(?:\\.|\S)*")
SPACE = re.compile(r"\s")
UNESCAPES = {"n": "\n", "t": "\t", "W": " "}
ESCAPES = str.maketrans({"\n": "\\n", "\r": "\\n", "\t": "\\t"} | {c: "\\" + c for c in '\\"!{}'})


class TypedSynonym(str):
    """A synonym of one of our `TYPES`. As a string, it is plain text to the digests users store."""

    scope: str
    type: str


def is_label_only(spelling: str) -> bool:
    """Whether the ontology marks this synonym as too risky to match in free text."""
    return isinstance(spelling, TypedSynonym) and spelling.type == LABEL


@dataclass
class Graph:
    """Concepts and edges as a file gives them: loops, repeats and cycles are still there."""

    concepts: list[Concept]
    edges: list[Edge]
    remarks: list[str] = field(default_factory=list)  #: where they came from
    dropped: Counter[str] = field(default_factory=Counter)  #: what the reader left out, by cause
    notes: list[str] = field(default_factory=list)  #: what the reader assumed


def read_obo(path: Path) -> Graph:
    """An OBO file's live terms as they stand, cycles and all."""
    try:
        with reading(path), path.open(encoding="utf-8-sig") as lines, blaming(path):
            return _graph(lines)
    except UnicodeDecodeError:
        raise HarpError(f"{path} is not UTF-8 text. Unpack it, or save it as UTF-8.") from None


def format_obo(ontology: Ontology, remarks: Iterable[str] = ()) -> str:
    """The OBO document that reads back as this ontology of is-a and part-of edges."""
    links: dict[str, list[str]] = {concept.id: [] for concept in ontology.concepts}
    for child, parent, relation in ontology.edges:
        tag = "is_a:" if relation == "is_a" else "relationship: part_of"
        name = ontology.concepts[ontology.index[parent]].name
        links[child].append(f"{tag} {_escape_word(parent)} ! {_escape(name)}")
    types = {s.type for c in ontology.concepts for s in c.synonyms if isinstance(s, TypedSynonym)}
    lines = ["format-version: 1.2", *(f'synonymtypedef: {t} "{TYPES[t]}"' for t in sorted(types))]
    lines += [f"remark: {_escape(remark)}" for remark in remarks]
    for concept in ontology.concepts:
        lines += ["", "[Term]", f"id: {_escape_word(concept.id)}", f"name: {_escape(concept.name)}"]
        for synonym in concept.synonyms:
            tags = (
                f"{synonym.scope} {synonym.type}" if isinstance(synonym, TypedSynonym) else "EXACT"
            )
            lines.append(f'synonym: "{_escape(synonym)}" {tags} []')
        lines += [f"xref: {_escape_word(xref)}" for xref in concept.xrefs]
        lines += links[concept.id]
    lines += ["", "[Typedef]", "id: part_of", "name: part of", "xref: BFO:0000050", ""]
    return "\n".join(lines)


def _graph(lines: Iterable[str]) -> Graph:
    parsed = obonet.read_obo(StringIO("\n".join(_strict(lines))), ignore_obsolete=False)
    remarks = parsed.graph.get("remark", [])
    if "data-version" in parsed.graph:
        remarks.insert(0, f"Source version {parsed.graph['data-version']}")
    graph = Graph([], [], list(map(_unescape, remarks)))
    links: list[Edge] = []
    obsolete: set[str] = set()
    aliases: dict[str, str] = {}
    # Edges come from the terms' tags, since the graph would regroup them by parent.
    terms = (node for node in parsed.nodes(data=True) if "number" in node[1])
    for number, (name, term) in enumerate(terms, 1):
        if not (key := _word(name)):
            raise HarpError(f"[Term] number {number} has no id. Add an `id:` line.")
        if term["number"] != [str(number)]:  # obonet merged a later term into this one
            raise HarpError(f"The concept id {key!r} is used twice. Keep one.")
        if _word(term.get("is_obsolete", "")) == "true":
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
    graph.dropped["obsolete terms"] = len(obsolete)
    for edge in links:
        if edge.parent not in ids:
            edge = edge._replace(parent=aliases.get(edge.parent, edge.parent))
        if edge.parent in obsolete:
            graph.dropped["edges to obsolete terms"] += 1
        elif edge.parent in ids:
            graph.edges.append(edge)
        else:  # most often a term that is imported from another ontology
            graph.dropped["edges to undefined concepts"] += 1
    return graph


def _strict(lines: Iterable[str]) -> Iterator[str]:
    """The layout that obonet needs, from the looser one that OBO allows."""
    yield "ontology: unnamed"  # or it logs a warning
    terms = count(1)
    for number, line in enumerate(map(str.strip, lines), 1):
        if line.startswith("["):  # a blank line before each stanza, and none inside it
            is_term = line.startswith("[Term]")
            yield f"\n[Term]\nid:\nnumber: {next(terms)}" if is_term else "\n[Typedef]"
        elif "!" in line and (quoted := QUOTED.match(line)):  # in quotes, it starts no comment
            yield quoted[0].replace(" !", " \\!")
        elif line and not line.startswith(UNUSED):
            if line.find(":") < 1:
                raise HarpError(f"Line {number} is not `tag: value`: {line[:60]!r}. Is it OBO?")
            # Under its own tag, obonet fails on a second space, and does not name the term.
            yield re.sub("^relationship:", "link:", line)


def _concept(key: str, term: Tags) -> Concept:
    synonyms: list[str] = []
    for tag in ("synonym", "exact_synonym"):  # The second is OBO 1.0's spelling.
        for value in term.get(tag, []):
            match = SYNONYM.match(value)
            if match is None:
                raise HarpError(f"A synonym of {key} is not in quotes: {value}. Quote it.")
            words = match[2].split()
            scope = "EXACT" if tag == "exact_synonym" else "RELATED"  # OBO's default
            if words and words[0] in SCOPES and tag == "synonym":
                scope = words[0]
            if words and words[-1] in TYPES:
                synonyms.append(typed := TypedSynonym(_unescape(match[1])))
                typed.scope, typed.type = scope, words[-1]
            elif scope == "EXACT":
                synonyms.append(_unescape(match[1]))
    name = _unescape(term.get("name", "")) or key
    return Concept(key, name, tuple(synonyms), tuple(map(_word, term.get("xref", []))))


def _edges(key: str, term: Tags) -> Iterator[Edge]:
    for value in term.get("is_a", []):
        yield Edge(key, _word(value), "is_a")
    for value in term.get("link", []):
        parts = value.split(maxsplit=1)
        if len(parts) < 2:
            raise HarpError(f"A relationship of {key} has no target: {value!r}. Add one.")
        if parts[0] in PART_OF:
            yield Edge(key, _word(parts[1]), "part_of")


def _word(value: str) -> str:
    """An identifier, without the description or modifiers that may follow it."""
    return _unescape(FIRST_WORD.findall(value)[0])


def _unescape(text: str) -> str:
    return re.sub(r"\\(.)", lambda match: UNESCAPES.get(match[1], match[1]), text)


def _escape(text: str) -> str:
    return text.translate(ESCAPES)


def _escape_word(text: str) -> str:
    # Any space would end the word, the no-break ones of pasted text too.
    return SPACE.sub(r"\\\g<0>", _escape(text).replace(" ", "\\W"))
