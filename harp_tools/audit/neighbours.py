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


def concept_ids(ontology: Ontology | None, names: Sequence[str]) -> dict[str, str]:
    """The id of each name that the ontology knows, in just one sense."""
    ids = {}
    for name in names:
        with suppress(HarpError):
            if ontology is not None and (v := ontology.find(name)) is not None:
                ids[name] = ontology.concepts[v].id
    return ids


def ontology_for(
    names: Sequence[str], source: str | Path | None, progress: Progress
) -> Ontology | None:
    """The given ontology; or else the chest ontology, if it knows half of the names."""
    ontology = load_ontology(source or "chest", progress=progress)
    return ontology if source or 2 * len(concept_ids(ontology, names)) >= len(names) else None


def neighbours(ontology: Ontology, ids: dict[str, str]) -> dict[str, list[str]]:
    """For each name in `concept_ids`, the concepts fewest edges away; parents first."""
    graph, nearest = membership(ontology.parents, len(ontology)).astype(float), {}
    graph.indices, graph.indptr = graph.indices.astype("i4"), graph.indptr.astype("i4")  # for SciPy
    for name, own in ids.items():
        steps = csgraph.dijkstra(graph, directed=False, indices=ontology.find(own))
        order = np.lexsort((ontology.depth, steps))[1 : NEIGHBOURS + 1]
        nearest[name] = [ontology.concepts[u].name for u in order if np.isfinite(steps[u])]
    return nearest
