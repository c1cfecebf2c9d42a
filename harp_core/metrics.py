"""Fragmentation, reconstruction and retrieval (HARP section 4.1)."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from scipy import sparse, special, stats
from torch import Tensor

from harp_core import HarpError, losses, poincare
from harp_core._blocks import CHUNK, Matrix, chunks, mean_vector, require_finite, row_numbers
from harp_core._labels import label_matrix
from harp_core.dictionary import Dictionary
from harp_core.ontology import membership
from harp_core.sampling import permute_patients
from harp_core.targets import Targets

__all__ = [
    "cfs",
    "cfs_at_size",
    "cfs_null",
    "distance_weighted_recall",
    "effective_atoms",
    "firing_rates",
    "recall",
    "squared_errors",
    "target_explained",
]

#: An atom that fires on more than this share of the rows is always on.
ALWAYS_ON = 0.5


def checked_codes(codes: Matrix) -> sparse.csr_array:
    """(n, d) codes as a sparse matrix, if equation 10 makes sense on them."""
    codes = sparse.csr_array(codes, dtype=np.float64)
    require_finite(np.isfinite(codes.data).all(), "codes")
    if (codes.data < 0).any():
        raise HarpError("The codes hold negative values. CFS needs activations after the ReLU.")
    return codes


def activation_mass(codes: Matrix, labels: Matrix) -> np.ndarray:
    """(V, d) sum of the (n, d) codes over each concept's rows: equation 10's numerator."""
    labels = label_matrix(labels, codes.shape[0])
    return (sparse.csr_array(labels.T, dtype=np.float64) @ checked_codes(codes)).toarray()


def effective_atoms(mass: Matrix) -> np.ndarray:
    """exp(entropy) over the last axis of dense or sparse mass; NaN where there is none."""
    table = sparse.csr_array(mass.reshape(-1, mass.shape[-1]))  # a zero adds nothing to entropy
    total = table.sum(axis=1)
    # The paper's ε would score a concept that never fires as 1, the best score there is.
    total = np.where(total > 0, total, np.nan)
    p = table.data / total.repeat(np.diff(table.indptr))  # equation 10
    terms = sparse.csr_array((special.entr(p), table.indices, table.indptr), table.shape)
    entropy = terms.sum(axis=1)  # equation 11
    scores = np.where(total > 0, np.exp(entropy), np.nan)  # equation 12
    return scores.reshape(mass.shape[:-1])[()]


def cfs(codes: Matrix, labels: Matrix) -> np.ndarray:
    """(V,) CFS_v of (n, d) codes and (n, V) labels of 0 and 1, equation 12. NaN means undefined."""
    return effective_atoms(activation_mass(codes, labels))


def cfs_replicates(mass: Matrix, left_out: Iterable[Matrix]) -> np.ndarray:
    """(1 + G, V) CFS of (V, d) mass, then of what remains without each of G parts of it.

    Mass adds over rows, so the replicates of a jackknife cost one pass over the rows together.
    """
    whole = sparse.csr_array(mass)
    rests = (whole - sparse.csr_array(part) for part in left_out)
    floor = 1e-6 * whole  # rounding must not pass for activation
    return np.stack([effective_atoms(whole), *(effective_atoms(r * (r > floor)) for r in rests)])


def random_sets(
    labels: sparse.csr_array, patients: np.ndarray, views: np.ndarray | None, draws: int, seed: int
) -> Iterator[sparse.csr_array]:
    """The null's (n, V) labels: at each draw, every patient takes another patient's."""
    rng = np.random.default_rng(seed)
    patients = np.unique(patients, return_inverse=True)[1]  # numbers sort faster than names
    return (labels[permute_patients(patients, rng, views)] for _ in range(draws))


def cfs_null(
    codes: Matrix,
    labels: Matrix,
    *,
    patients: np.ndarray | None = None,
    views: np.ndarray | None = None,
    draws: int = 20,
    seed: int = 0,
) -> np.ndarray:
    """(draws, V) CFS of random sets with each concept's size, drawn as whole patients.

    With (n,) `views`, each set also has the concept's number of rows of each view.
    """
    labels, codes = label_matrix(labels), checked_codes(codes)
    patients = np.arange(labels.shape[0]) if patients is None else patients
    dealt = random_sets(labels, patients, views, draws, seed)
    return np.stack([cfs(codes, sets) for sets in dealt])


def cfs_at_size(
    codes: Matrix,
    labels: Matrix,
    *,
    patients: np.ndarray,
    size: int,
    draws: int = 20,
    seed: int = 0,
) -> np.ndarray:
    """(draws, V) CFS of `size` of each concept's rows, drawn as whole patients; NaN if too few.

    CFS rises with the rows that it pools, so sets of unequal size compare fairly only this way.
    """
    rng, labels, codes = np.random.default_rng(seed), label_matrix(labels), checked_codes(codes)
    patients = np.unique(patients, return_inverse=True)[1]
    members = [
        np.array(rows if len(rows) >= size else [], int) for rows in sparse.lil_array(labels.T).rows
    ]
    scores = []
    for _ in range(draws):
        rank = rng.permutation(len(patients))[patients]
        kept = [rows[np.argsort(rank[rows], kind="stable")[:size]] for rows in members]
        scores.append(cfs(codes, membership(kept, len(patients)).T))
    return np.stack(scores)


def firing_rates(codes: Matrix) -> np.ndarray:
    """(d,) share of the rows on which each atom is above zero."""
    return (checked_codes(codes) > 0).sum(axis=0) / codes.shape[0]


def atom_aurocs(codes: Matrix, labels: Matrix) -> np.ndarray:
    """(V, d) AUROC of each atom alone for each concept; NaN where a class is missing."""
    ranks, count = checked_codes(codes).tocsc(copy=True), codes.shape[0]
    labels = label_matrix(labels, count)
    ranks.eliminate_zeros()
    silent = count - np.diff(ranks.indptr)
    # Ranks above that which the zeros share, so that the matrix stays sparse.
    atom = np.repeat(np.arange(len(silent)), count - silent)
    by_atom_then_value = atom * len(atom) + np.unique(ranks.data, return_inverse=True)[1]
    ranks.data = stats.rankdata(by_atom_then_value) - ranks.indptr[atom] + (silent[atom] - 1) / 2
    positives = np.asarray(labels.sum(axis=0), float).reshape(-1, 1)
    wins = activation_mass(ranks, labels) + positives * (silent - positives) / 2
    pairs = positives * (count - positives)
    return wins / np.where(pairs, pairs, np.nan)


def best_atom(codes: Matrix, labels: Matrix, held_out: sparse.csr_array) -> np.ndarray:
    """(n, V) held-out activations of each concept's atom with the best AUROC on `codes`."""
    codes = checked_codes(codes)
    atoms = np.union1d(codes.indices, [0])  # dead atoms all tie, so they need not be ranked
    best = np.nan_to_num(atom_aurocs(codes[:, atoms], labels)).argmax(axis=1)
    return held_out[:, atoms[best]].toarray()


def squared_errors(
    dictionary: Dictionary, features: np.ndarray, rows: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """(n,) mean squared error of each row's reconstruction, and of the rows' own mean.

    The first averages to MSE; the ratio of their sums is the unexplained variance. An image's
    figure is the mean over its tokens, each rebuilt by itself.
    """
    rows = row_numbers(features, rows)
    mean, done = mean_vector(features, rows).numpy(), 0
    errors, spreads = np.empty((2, len(rows)))
    for block in chunks(features, rows):
        own, done = slice(done, done + len(block)), done + len(block)
        x = block.flatten(0, -2).numpy()
        missed = x - dictionary.decode(dictionary.encode(x))
        errors[own] = np.square(missed).reshape(len(block), -1).mean(1, dtype=float)
        spreads[own] = np.square(x - mean).reshape(len(block), -1).mean(1)
    return errors, spreads


def target_errors(points: Tensor, held_out: Targets, training: Targets) -> np.ndarray:
    """(2, n) each row's term of equation 8: at its (n, r) point, and at the best constant.

    That is the mean of the training targets. A row with no target has 0 for both.
    """
    c, seen = training.curvature, training.means[training.mask].double()
    constant = seen.mean(dim=0) if c is None else poincare.centre(seen, c)
    errors = [losses.squared_distance(q, held_out.means, c) for q in (points, constant)]
    return (torch.stack(errors) * held_out.mask).numpy(force=True)


def share_explained(own: np.ndarray, constant: np.ndarray) -> np.ndarray:
    """Target explained, from sums of `target_errors`; NaN where a constant has no error."""
    return 1 - own / np.where(constant > 1e-9, constant, np.nan)


def target_explained(points: Tensor, held_out: Targets, training: Targets) -> float:
    """1 − the loss of a head's (n, r) points on held-out rows, over that of the best constant.

    At 0 or below, the head has learnt nothing that carries over. This measure is ours.
    """
    return float(share_explained(*target_errors(points, held_out, training).sum(axis=1)))


def row_means(rows: np.ndarray, credit: np.ndarray, count: int) -> np.ndarray:
    """(count,) mean of the credit that falls to each row; NaN for a row with none."""
    sizes = np.bincount(rows, minlength=count)
    return np.bincount(rows, credit, count) / np.where(sizes > 0, sizes, np.nan)


def recall(retrieved: np.ndarray, labels: Matrix) -> np.ndarray:
    """(n,) share of a row's concepts among its (n, K) retrieved ones; NaN if it has none."""
    rows, concepts = label_matrix(labels, len(retrieved)).nonzero()
    return row_means(rows, (retrieved[rows] == concepts[:, None]).any(axis=1), len(retrieved))


def distance_weighted_recall(
    retrieved: np.ndarray, labels: Matrix, points: Tensor, *, curvature: float = 1.0
) -> np.ndarray:
    """(n,) DW@K of equation 13 for (n, K) retrieved concepts; NaN for a row with no concept."""
    labels = label_matrix(labels, len(retrieved))
    rows, true = labels.nonzero()  # each pair of a row and one of its concepts
    closeness = _closeness(points, true, retrieved[rows], curvature)  # exp(-d), (pairs, K)
    return row_means(rows, closeness.max(axis=1), labels.shape[0])


def _closeness(points: Tensor, true: np.ndarray, retrieved: np.ndarray, c: float) -> np.ndarray:
    used, true = np.unique(true, return_inverse=True)
    blocks = torch.from_numpy(used).split(CHUNK)
    table = torch.cat([(-poincare.pairwise_distance(points[b], points, c)).exp() for b in blocks])
    table[np.arange(len(used)), used] = 1  # exact, where the matrix product rounds
    return table.numpy()[true[:, None], retrieved]
