"""Finds the ontology or hierarchy that a user names."""

from pathlib import Path
from unicodedata import normalize

from harp_core import HarpError
from harp_core.ontology import Concept, Edge, Ontology
from harp_tools.io.files import blaming, bundled, user_path
from harp_tools.io.ontologies.obo import Graph, read_obo
from harp_tools.io.progress import Progress
from harp_tools.io.tables import FENCE, check_keys, read_table

__all__ = ["load_ontology"]


def load_ontology(source: str | Path = "chest", *, progress: Progress | None = None) -> Ontology:
    """The bundled ``chest`` ontology, an OBO file, or a table of ``child, parent`` edges.

    ``progress`` is told what was left out, and the roots if there are several.
    """
    graph = load_graph(source)
    with blaming(source):
        ontology = Ontology(graph.concepts, graph.edges)
    if progress is not None and source != "chest":
        for cause, count in (+graph.dropped).items():
            progress(f"{source}: dropped {cause}: {count:,}")
    return ontology


def load_graph(source: str | Path) -> Graph:
    """What `load_ontology` reads, before it is checked."""
    path = bundled("data", "chest.obo") if source == "chest" else user_path(source)
    if ".obo" in (suffix.lower() for suffix in path.suffixes):
        return read_obo(path)
    return Graph(*read_edges(path))


def read_edges(path: Path) -> tuple[list[Concept], list[Edge]]:
    """An edge table as it stands, cycles and all. A line with no parent declares a root."""
    optional = ["relation", "child_name", "parent_name"]
    table = read_table(path, ["child", "parent"], optional=optional)
    check_keys(table["child"], path, unique=False)
    names: dict[str, str] = {}
    edges = []
    for line, row in zip(table.index, table.to_dict("records"), strict=True):
        if FENCE.fullmatch(row["child"]):
            raise HarpError(
                f"{path}, line {line}: {row['child']} is a Markdown code fence. "
                "Remove it, and any text that is not the table."
            )
        for end in ("parent", "child"):
            row[end] = normalize("NFC", row[end])  # one concept, however its accents are typed
            if row[end]:
                names[row[end]] = names.get(row[end]) or row.get(f"{end}_name", "")
        if row["parent"]:
            edges.append(Edge(row["child"], row["parent"], _relation(row.get("relation", ""))))
    return [Concept(key, name or key) for key, name in names.items()], edges


def _relation(text: str) -> str:
    letters = "".join(filter(str.isalpha, text.casefold()))
    return {"": "is_a", "isa": "is_a", "partof": "part_of"}.get(letters, text)
