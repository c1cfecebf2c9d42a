"""HCEP's synset embeddings and hierarchical dictionary."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from harp_core import HarpError
from harp_core._blocks import CHUNK, require_finite, require_pooled
from harp_core._labels import label_matrix
from harp_core.ontology import Ontology

__all__ = ["Tree", "class_means", "make_tree", "unit_rows"]

MAX_DEPTH, MAX_NODES = 64, 100_000


class Basis(NamedTuple):
    """Each atom, orthogonalised against its ancestors' atoms. It is the same for every image."""

    directions: np.ndarray
    """(N, m) unit vectors q, signed to agree with their atoms; 0 for an atom that adds nothing."""
    mix: np.ndarray
    """(N, D) weights that make q from the atoms on its path."""
    cosines: np.ndarray
    """(N,) between q and its atom."""
    twins: np.ndarray
    """(2, K) nodes that repeat a direction q, and the first that has it."""


@dataclass(frozen=True, eq=False)
class Tree:
    """N nodes in breadth-first order, siblings adjacent. The root, at 0, is not among them."""

    parent: np.ndarray
    """(N,) node numbers; -1 for the root."""
    embeddings: np.ndarray
    """(N, m) synset embeddings."""
    concepts: np.ndarray
    """(N,) the ontology's concept at each node."""

    def __post_init__(self) -> None:
        if (np.diff(self.parent) < 0).any() or (self.parent >= np.arange(len(self.parent))).any():
            raise HarpError("A tree's nodes must be in breadth-first order. Use `make_tree`.")

    @cached_property
    def atoms(self) -> np.ndarray:
        """(N, m) the dictionary D, which is each synset less its parent."""
        a, parent = self.embeddings, self.parent
        return a - np.where(parent[:, None] >= 0, a[parent], 0)  # the root embeds at 0

    @cached_property
    def levels(self) -> list[slice]:
        """The nodes at each depth."""
        levels = [slice(0, int(self.parent.searchsorted(0)))]
        while (start := levels[-1].stop) < len(self.parent):
            levels.append(slice(start, int(self.parent.searchsorted(start))))
        return levels

    @cached_property
    def paths(self) -> np.ndarray:
        """(N, D) the nodes from below the root down to each node, padded with -1."""
        paths = np.full((len(self.parent), len(self.levels)), -1)
        for depth, level in enumerate(self.levels):
            paths[level, :depth] = paths[self.parent[level], :depth]
            paths[level, depth] = np.arange(level.start, level.stop)
        return paths

    @cached_property
    def is_leaf(self) -> np.ndarray:
        """(N,) true for a node with no child."""
        return ~np.isin(np.arange(len(self.parent)), self.parent)

    def leaves(self, concepts: np.ndarray) -> np.ndarray:
        """The leaf that holds each concept's own rows; -1 for a concept that has none."""
        leaf = {int(self.concepts[j]): j for j in np.flatnonzero(self.is_leaf)}
        return np.array([leaf.get(int(v), -1) for v in concepts], dtype=np.int64)

    @cached_property
    def basis(self) -> Basis:
        """The atoms orthogonalised by Gram-Schmidt, a level at a time. For the solvers alone.

        :meta private:
        """
        atoms, norms = self.atoms, np.linalg.norm(self.atoms, axis=1)
        directions, mix, lengths = atoms.astype(float), np.zeros(self.paths.shape), 0 * norms
        for depth, level in enumerate(self.levels):
            mix[level, depth] = 1
            for above in self.paths[level, :depth].T:
                overlap = np.einsum("nm,nm->n", directions[level], directions[above])[:, None]
                directions[level] -= overlap * directions[above]
                mix[level] -= overlap * mix[above]
            remaining = np.linalg.norm(directions[level], axis=1)
            lengths[level] = np.where(remaining > 1e-7 * norms.max(), remaining, 0)
            for table in (directions, mix):
                table[level] /= np.where(lengths[level], lengths[level], np.inf)[:, None]
        cosines = lengths / np.where(norms, norms, 1)
        q = directions.astype(np.float32)
        return Basis(q, mix.astype(np.float32), cosines.astype(np.float32), repeats(q))

    @cached_property
    def families(self) -> list[tuple[slice, np.ndarray, sparse.csr_array]]:
        """Each level below the first, its parents, and the matrix that sums their children.

        :meta private:
        """
        families = []
        for level in self.levels[1:]:
            parents, own = np.unique(self.parent[level], return_inverse=True)
            marks = np.ones(len(own), np.float32), (own, np.arange(len(own)))
            families.append((level, parents, sparse.csr_array(marks)))
        return families


def repeats(rows: np.ndarray) -> np.ndarray:
    """(2, K) non-zero rows that repeat an earlier one, and that earlier row."""
    seen: dict[bytes, int] = {}
    first = np.array([seen.setdefault(row.tobytes(), j) for j, row in enumerate(rows)])
    later = np.flatnonzero((first != np.arange(len(rows))) & rows.any(axis=1))
    return np.stack([later, first[later]])


def unit_rows(x: np.ndarray) -> np.ndarray:
    """(n, m) rows at unit norm, as float32. A zero row stays zero."""
    require_pooled(x, "Pursuit")
    x = np.asarray(x, np.result_type(np.asarray(x), np.float32))
    with np.errstate(over="ignore"):
        norms = np.sqrt(np.vecdot(x, x))[:, None]
    if x.dtype == np.float32 and not ((norms > 1e-15) & (norms < np.inf)).all():
        return unit_rows(x.astype(np.float64))  # its squares do not fit in float32
    return (x / np.where(norms, norms, 1)).astype(np.float32, copy=False)


def class_means(
    x: np.ndarray,
    labels: np.ndarray | sparse.csr_array,
    *,
    unit: bool = True,
    then: Callable[[np.ndarray], np.ndarray] | None = None,
) -> dict[int, np.ndarray]:
    """For (n, V) labels, the mean of each concept's (n, m) rows, first made `unit` length.

    The labels may also be (n,) class numbers. `then` is a further change to the rows, such as a
    whitening.
    """
    require_pooled(x, "A class mean")
    if np.ndim(labels) == 1 and (classes := np.asarray(labels)).dtype.kind in "iu":
        if (classes < 0).any():
            raise HarpError("Class numbers must be 0 or more. Leave out the unlabelled rows.")
        labels = sparse.csr_array((np.ones(len(classes), bool), (np.arange(len(classes)), classes)))
    labels = label_matrix(labels, len(x))
    used = np.unique(labels.nonzero()[1])
    members, sums = labels[:, used].astype(float), np.zeros((len(used), x.shape[1]))
    for start in range(0, len(x), CHUNK):  # x may be memory-mapped
        rows = slice(start, start + CHUNK)
        block = unit_rows(x[rows]) if unit else x[rows]
        sums += members[rows].T @ (then(block) if then else block).astype(float)
    return dict(zip(used.tolist(), sums / members.sum(axis=0)[:, None], strict=True))


def synset_embeddings(parent: np.ndarray, means: list[np.ndarray]) -> np.ndarray:
    """(N, m) embeddings, from a `Tree`'s (N,) parents and the (m,) class mean of each leaf."""
    inner = np.isin(np.arange(len(parent)), parent)
    a = np.zeros((len(parent), len(means[0])))
    a[~inner] = means
    for i in np.flatnonzero(inner)[::-1]:  # from the bottom up
        children = slice(*parent.searchsorted([i, i + 1]))
        a[i] = a[children].mean(axis=0)
    return a


def make_tree(ontology: Ontology, means: dict[int, np.ndarray]) -> Tree:
    """A leaf embeds at its class mean, and an inner node at the mean of its children.

    Concepts with no class at or below them are left out. Of several parents, the deepest is
    kept, then the first listed. Several roots hang from one new root. A class on an inner node
    becomes a further leaf below it, with the same concept.
    """
    if len(means) < 2:
        raise HarpError("Pursuit needs training rows of at least two classes.")
    if len(ontology) > MAX_NODES or ontology.depth.max() >= MAX_DEPTH:
        raise HarpError(
            f"A hierarchy can have {MAX_NODES:,} nodes and {MAX_DEPTH} levels. Prune it."
        )
    require_finite(all(np.isfinite(mean).all() for mean in means.values()))
    children: dict[int, list[int]] = {}
    for v in reversed(ontology.order):
        if v in means or v in children:
            above = max(ontology.parents[v], key=ontology.depth.__getitem__, default=-1)
            children.setdefault(above, []).append(v)
    roots = [v for v, parents in enumerate(ontology.parents) if not parents]

    def below(v: int) -> list[tuple[int, bool]]:
        """Each child, and whether it is a leaf."""
        own_rows = [(v, True)] if v in means else []
        return [(c, c not in children) for c in sorted(children[v])] + own_rows

    nodes = [(-1, *child) for child in below(roots[0] if len(roots) == 1 else -1)]
    for number, (_, v, is_leaf) in enumerate(nodes):  # the list grows as it is walked
        if not is_leaf:
            nodes += [(number, *child) for child in below(v)]
    parent, concepts, leaf = map(np.array, zip(*nodes, strict=True))
    return Tree(parent, synset_embeddings(parent, [means[v] for v in concepts[leaf]]), concepts)
