"""Naming a fixed dictionary's atoms, and scoring what the names retrieve (HARP Table 6).

The paper defines neither, so this is our reading. A labelling is (d,): each atom's concept, or -1.
"""

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from harp_core.metrics import row_means
from harp_core.ontology import Ontology

STEPS = 30


def _covariance(x: sparse.csr_array, y: sparse.csr_array) -> np.ndarray:
    x, y = x.astype(np.float64), y.astype(np.float64)
    return (x.T @ y).toarray() / x.shape[0] - np.outer(x.mean(axis=0), y.mean(axis=0))


def correlation(x: sparse.csr_array, y: sparse.csr_array) -> np.ndarray:
    """(a, b) correlations of the columns of (n, a) and (n, b); 0 for a constant column."""
    spreads = np.outer(*(_covariance(m, m).diagonal().clip(0) ** 0.5 for m in (x, y)))
    return _covariance(x, y) / np.where(spreads > 0, spreads, np.inf)


def kinship(ontology: Ontology, concepts: np.ndarray) -> np.ndarray:
    """(C, C) Jaccard overlap of the concepts' lineages: each concept with its ancestors."""
    above = (ontology.ancestors + sparse.eye_array(len(ontology), format="csr"))[concepts]
    shared = (above @ above.T).toarray()
    return shared / (shared.diagonal() + shared.diagonal()[:, None] - shared)


def _by_cosine(atoms: np.ndarray, concepts: np.ndarray) -> np.ndarray:
    match = atoms @ concepts.T / np.linalg.norm(concepts, axis=1).clip(1e-12)
    return np.where(match.max(axis=1) > 0, match.argmax(axis=1), -1)


def nearest_neighbour(
    atoms: np.ndarray, codes: sparse.csr_array, labels: sparse.csr_array
) -> np.ndarray:
    """Each of the (d, m) atoms takes the concept whose centred mean reconstruction it points at."""
    return _by_cosine(atoms, _covariance(labels, codes) @ atoms)


def linear_projection(weight: np.ndarray, tangents: np.ndarray) -> np.ndarray:
    """Each atom takes the (C, r) concept towards which its row of a (d, r) readout pushes."""
    return _by_cosine(weight, tangents)


def _edges(similarity: np.ndarray) -> np.ndarray:
    """No loops, no negative weights, and a mean of 1, so that one `weight` suits any graph."""
    edges = similarity.clip(0) * (1 - np.eye(len(similarity)))
    return edges / (edges.mean() or 1.0)


def _one_to_one(gain: np.ndarray) -> np.ndarray:
    atoms, concepts = linear_sum_assignment(gain, maximize=True)
    labelling = np.full(len(gain), -1)
    labelling[atoms] = concepts
    return labelling


def spectral_matching(
    affinity: np.ndarray, atoms: np.ndarray, concepts: np.ndarray, weight: float
) -> np.ndarray:
    """Leordeanu and Hebert's method, for a (d, C) affinity and (d, d) and (C, C) similarities.

    Pairs (i, u) and (j, v) agree by affinity[i, u] affinity[j, v] (1 - weight + weight atoms[i, j]
    concepts[u, v]). The leading eigenvector is found without forming that matrix, then rounded.
    """
    a, b, affinity = _edges(atoms), _edges(concepts), affinity.clip(0)
    x = np.ones_like(affinity)
    for _ in range(STEPS):
        x = affinity * x
        x = affinity * ((1 - weight) * x.sum() + weight * a @ x @ b)
        x /= np.linalg.norm(x) or 1.0
    return _one_to_one(x)


def graph_matching(
    affinity: np.ndarray, atoms: np.ndarray, concepts: np.ndarray, weight: float
) -> np.ndarray:
    """Quadratic assignment on the same inputs: (1 - weight) affinity + weight edge agreement.

    Frank-Wolfe steps, as in SciPy's `quadratic_assignment`, which has no affinity term.
    """
    a, b = _edges(atoms) * weight / min(affinity.shape), _edges(concepts)
    linear = (1 - weight) * affinity / (np.abs(affinity).max() or 1.0)
    x = np.full(affinity.shape, 1 / max(affinity.shape))
    for _ in range(STEPS):
        gradient = linear + 2 * a @ x @ b
        step = (_one_to_one(gradient)[:, None] == np.arange(len(b))) - x
        slope, bend = (gradient * step).sum(), (a @ step @ b * step).sum()
        if slope <= 1e-12:
            break
        x += step * (min(1, -slope / (2 * bend)) if bend < 0 else 1)
    return _one_to_one(x)


def retrieve(codes: sparse.csr_array, labelling: np.ndarray, width: int, count: int) -> np.ndarray:
    """(n, count) of `width` concepts, by their atoms' summed activation. Ties go to the first."""
    votes = codes @ sparse.csr_array(labelling[:, None] == np.arange(width))
    return np.argsort(-votes.toarray(), axis=1, kind="stable")[:, :count]


def hierarchy_precision(
    retrieved: np.ndarray, labels: sparse.csr_array, ontology: Ontology
) -> np.ndarray:
    """(n,) SH: the share of (n, K) concepts that are true, or above or below a true one.

    A root is above everything, so it earns nothing as an ancestor. NaN for a row with no concept.
    """
    above = labels @ ontology.ancestors.multiply(ontology.depth > 0)
    related = sparse.csr_array(labels + above + labels @ ontology.ancestors.T)
    hits = related[np.arange(len(retrieved))[:, None], retrieved].toarray() > 0
    return np.where(labels.sum(axis=1) > 0, hits.mean(axis=1), np.nan)


def semantic_recall(
    retrieved: np.ndarray, labels: sparse.csr_array, ontology: Ontology
) -> np.ndarray:
    """(n,) SR: the share of true concepts within one edge of the (n, K) retrieved; NaN if none."""
    near = np.eye(len(ontology), dtype=bool)
    for child, parents in enumerate(ontology.parents):
        near[child, parents] = near[parents, child] = True
    rows, concepts = labels.nonzero()
    return row_means(rows, near[concepts[:, None], retrieved[rows]].any(axis=1), labels.shape[0])
