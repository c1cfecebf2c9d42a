"""Finds the ontology or hierarchy that a user names."""

from pathlib import Path

from harp_core.ontology import Ontology
from harp_tools.io.files import blaming, bundled, user_path
from harp_tools.io.ontologies.edges import read_edges
from harp_tools.io.ontologies.formats import is_obo
from harp_tools.io.ontologies.obo import Graph, read_obo
from harp_tools.io.progress import Progress
from harp_tools.io.tables import some

__all__ = ["load_ontology"]


def load_ontology(source: str | Path = "chest", *, progress: Progress | None = None) -> Ontology:
    """The bundled ``chest`` ontology, an OBO file, or a table of ``child, parent`` edges.

    ``progress`` is told what was left out or merged, and the roots if there are several.
    """
    graph = load_graph(source)
    with blaming(source):
        ontology = Ontology(graph.concepts, graph.edges)
    if progress is not None and source != "chest":
        dropped = [f"Dropped {cause}: {count:,}" for cause, count in (+graph.dropped).items()]
        for line in (*dropped, *graph.notes, *root_notes(ontology)):
            progress(f"{source}: {line}")
    return ontology


def load_graph(source: str | Path) -> Graph:
    """What `load_ontology` reads, before it is checked."""
    path = bundled("data", "chest.obo") if source == "chest" else user_path(source)
    return read_obo(path) if is_obo(path) else read_edges(path)


def root_notes(ontology: Ontology) -> list[str]:
    """A note that lists the roots if there are several, since one may be a misspelt parent."""
    roots = [name for name, up in zip(ontology.names, ontology.parents, strict=True) if not up]
    return [f"There are {len(roots):,} roots: {some(roots)}"] if len(roots) > 1 else []
