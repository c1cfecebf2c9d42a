"""Where an audit's concepts lie in an ontology."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from scipy.sparse import csgraph

from harp_core import HarpError
from harp_core.ontology import Ontology, membership
from harp_tools.io.ontologies import load_ontology
from harp_tools.io.progress import Progress

NEIGHBOURS = 5


def _locate(ontology: Ontology, names: Sequence[str]) -> dict[str, int]:
    """The concept's number for each name that the ontology knows, in just one sense."""
    numbers = {}
    for name in names:
        with suppress(HarpError):
            if (v := ontology.find(name)) is not None:
                numbers[name] = v
    return numbers


def ontology_for(
    names: Sequence[str], source: str | Path | None, progress: Progress
) -> Ontology | None:
    """The given ontology; or else the chest ontology, if it knows half of the names."""
    ontology = load_ontology(source or "chest", progress=progress)
    return ontology if source or 2 * len(_locate(ontology, names)) >= len(names) else None


def concept_ids(ontology: Ontology | None, names: Sequence[str]) -> list[str]:
    """Each name's id, or "" if it has none."""
    if ontology is None:
        return [""] * len(names)
    numbers = _locate(ontology, names)
    return [ontology.concepts[numbers[name]].id if name in numbers else "" for name in names]


def neighbours(ontology: Ontology, names: Sequence[str]) -> dict[str, list[str]]:
    """For each name that the ontology knows, the concepts fewest edges away; parents first."""
    graph, nearest = membership(ontology.parents, len(ontology)).astype(float), {}
    graph.indices, graph.indptr = graph.indices.astype("i4"), graph.indptr.astype("i4")  # for SciPy
    for name, v in _locate(ontology, names).items():
        steps = csgraph.dijkstra(graph, directed=False, indices=v)
        order = np.lexsort((ontology.depth, steps))[1 : NEIGHBOURS + 1]
        nearest[name] = [ontology.concepts[u].name for u in order if np.isfinite(steps[u])]
    return nearest
