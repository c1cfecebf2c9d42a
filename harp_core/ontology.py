"""A graph of concepts whose edges point from child to parent (HARP section 3.2)."""

from collections.abc import Iterable
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
from scipy import sparse

from harp_core import HarpError

__all__ = ["Concept", "Edge", "Ontology", "membership"]


class Concept(NamedTuple):
    """One term of an ontology."""

    id: str  #: Unique within the ontology.
    name: str  #: The preferred spelling.
    synonyms: tuple[str, ...] = ()  #: Other spellings.
    xrefs: tuple[str, ...] = ()  #: Its ids in other ontologies.


class Edge(NamedTuple):
    """A link from a concept to one above it."""

    child: str  #: The lower concept's id.
    parent: str  #: The upper concept's id.
    relation: str = "is_a"  #: Such as `is_a` or `part_of`.


def fold(label: str) -> str:
    """The form in which labels are compared: no case, underscores or repeated spaces; NFC."""
    return " ".join(normalize("NFC", label.casefold()).replace("_", " ").split())


class Ontology:
    """Concepts 0 … V-1 and their acyclic is-a and part-of edges."""

    def __init__(self, concepts: Iterable[Concept], edges: Iterable[Edge]) -> None:
        #: Each concept, at its number.
        self.concepts = tuple(concepts)
        #: The edges, without repeats.
        self.edges = tuple(dict.fromkeys(edges))
        #: The number of each id.
        self.index: dict[str, int] = {}
        for position, concept in enumerate(self.concepts):
            if self.index.setdefault(concept.id, position) != position:
                raise HarpError(f"The concept id {concept.id!r} is used twice. Keep one.")
        if not self.concepts:
            raise HarpError("The ontology has no concepts.")
        #: Each concept's parents, in the order of the edges.
        self.parents: list[list[int]] = [[] for _ in self.concepts]
        for edge in self.edges:
            for end in (edge.child, edge.parent):
                if end not in self.index:
                    raise HarpError(f"An edge names {end!r}, which is not a concept. Define it.")
            parents = self.parents[self.index[edge.child]]
            if self.index[edge.parent] not in parents:
                parents.append(self.index[edge.parent])
        try:
            #: Every concept, parents before children.
            self.order = list(TopologicalSorter(dict(enumerate(self.parents))).static_order())
        except CycleError as error:
            cycle = " → ".join(self.concepts[v].id for v in reversed(error.args[1]))
            raise HarpError(f"The hierarchy has a cycle: {cycle}. Remove one edge.") from None

    @classmethod
    def from_edges(cls, edges: Iterable[tuple[str, ...]]) -> "Ontology":
        """From (child, parent) or (child, parent, relation) tuples. Each id is also the name."""
        edges = list(edges)
        if any(np.shape(edge) not in ((2,), (3,)) for edge in edges):
            raise HarpError("Give the ontology as (child, parent) pairs, such as ('cat', 'pet').")
        typed = [Edge(*map(str, edge)) for edge in edges]
        ids = dict.fromkeys(end for edge in typed for end in (edge.parent, edge.child))
        return cls((Concept(i, i) for i in ids), typed)

    def __len__(self) -> int:
        return len(self.concepts)

    @property
    def names(self) -> list[str]:
        """Each concept's preferred spelling."""
        return [concept.name for concept in self.concepts]

    def find(self, label: str) -> int | None:
        """The concept with this id, else this name, else this synonym; None if there is none."""
        if label in self.index:
            return self.index[label]
        for table in self._spellings:
            matches = sorted(table.get(fold(label), ()))
            if len(matches) > 1:
                ids = ", ".join(self.concepts[v].id for v in matches)
                raise HarpError(f"{label!r} could mean any of {ids}. Give the id instead.")
            if matches:
                return matches[0]
        return None

    @cached_property
    def _spellings(self) -> list[dict[str, set[int]]]:
        tables: list[dict[str, set[int]]] = [{}, {}, {}]
        for v, concept in enumerate(self.concepts):
            forms = ([concept.id], [concept.name], concept.synonyms)
            for table, labels in zip(tables, forms, strict=True):
                for label in labels:
                    table.setdefault(fold(label), set()).add(v)
        return tables

    @cached_property
    def depth(self) -> np.ndarray:
        """(V,) edges on the longest way up to a root."""
        depth = np.zeros(len(self), dtype=np.int64)
        for v in self.order:
            depth[v] = max((depth[p] + 1 for p in self.parents[v]), default=0)
        return depth

    @cached_property
    def ancestors(self) -> sparse.csr_array:
        """(V, V) transitive closure, in which [u, v] is true when v lies above u."""
        above: list[set[int]] = [set() for _ in self.concepts]
        for v in self.order:
            above[v] = set(self.parents[v]).union(*(above[p] for p in self.parents[v]))
        return membership(above, len(self))


def membership(sets: Iterable[Iterable[int]], width: int) -> sparse.csr_array:
    """(n, width) boolean matrix with one row for each set of column numbers."""
    rows = [sorted(set(members)) for members in sets]
    columns = np.array([v for row in rows for v in row], dtype=np.int64)
    starts = np.cumsum([0, *map(len, rows)])
    return sparse.csr_array((np.ones(len(columns), bool), columns, starts), (len(rows), width))
