"""Sparse codes over a tree's atoms: OMP, HCEP's hierarchical beam OMP, and our exact solver.

A node has one path, so its atom orthogonalised against its ancestors' atoms, q, is fixed. The
least-squares residual of a path is ‖x‖² - Σ (qᵀx)², and one matrix product scores them all.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from harp_core import HarpError
from harp_core._blocks import require_finite
from harp_core._devices import choose_device, enough_memory
from harp_core.hierarchy import Tree, repeats

__all__ = ["Code", "beam", "exact", "omp", "support_scores"]

#: Scores this close, relative to ‖x‖², are tied. Two only children have opposite atoms, so
#: their residuals always tie; the positive step wins.
TIE = 1e-6
#: Numbers in one block of scores, so that memory does not grow with the number of images.
BLOCK = 2**20


class Code(NamedTuple):
    """Sparse codes of n rows, with at most T atoms each."""

    atoms: np.ndarray
    """(n, T) in the order chosen, padded with -1."""
    values: np.ndarray
    """(n, T) their least-squares coefficients."""

    def matrix(self, size: int) -> sparse.csr_array:
        """As an (n, size) matrix, for a dictionary of `size` atoms."""
        used = self.atoms >= 0
        starts = np.r_[0, used.sum(axis=1).cumsum()]
        return sparse.csr_array((self.values[used], self.atoms[used], starts), (len(used), size))


def support_scores(found: np.ndarray, true: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(n,) precision and recall of (n, T) atoms against (n, D) true ones, both padded with -1."""
    hits = ((found[:, :, None] == true[:, None]).any(axis=2) & (found >= 0)).sum(axis=1)
    return hits / (found >= 0).sum(axis=1).clip(1), hits / (true >= 0).sum(axis=1).clip(1)


@enough_memory()
def _blockwise(
    x: np.ndarray, atoms: np.ndarray, steps: int, cost: int, solve: Callable[[np.ndarray], Code]
) -> Code:
    """Run `solve` on blocks of rows, of which each needs `cost` numbers."""
    if x.ndim != 2 or x.shape[1] != atoms.shape[1]:
        raise HarpError(f"The atoms have {atoms.shape[1]} values, but x has shape {x.shape}.")
    code = Code(np.empty((len(x), steps), np.int64), np.empty((len(x), steps), np.float32))
    size = max(1, BLOCK // max(cost, x.shape[1]))
    for start in range(0, len(x), size):
        rows = slice(start, start + size)
        block = np.require(x[rows], np.float32, ["C", "W", "E"])
        require_finite(np.isfinite(block).all())
        code.atoms[rows], code.values[rows] = solve(block)
    return code


def _limit(sparsity: int | None, most: int) -> int:
    if sparsity is not None and sparsity < 1:
        raise HarpError(f"sparsity is {sparsity}. Give 1 or more.")
    return min(sparsity or most, most)


def omp(x: np.ndarray, atoms: np.ndarray, *, sparsity: int, device: str = "cpu") -> Code:
    """Orthogonal matching pursuit of (n, m) rows over (N, m) atoms, normalised for selection.

    It stops early once no atom correlates with the residual.
    """
    steps, norms = _limit(sparsity, min(atoms.shape)), np.linalg.norm(atoms, axis=1)
    norms = np.where(norms > 1e-7 * norms.max(), norms, np.inf)
    norms[repeats(atoms)[0]] = np.inf
    unit = torch.from_numpy(atoms / norms[:, None]).float().to(choose_device(device))

    def solve(rows: np.ndarray) -> Code:
        block = torch.from_numpy(rows).to(unit)
        residual, n = block.clone(), len(block)
        floor = 10 * TIE * block.norm(dim=1)
        basis = block.new_zeros(n, steps, block.shape[1])
        chosen = block.new_full((n, steps), -1, dtype=torch.int64)
        upper, gains = torch.eye(steps).to(block).repeat(n, 1, 1), block.new_zeros(n, steps, 1)
        for t in range(steps):
            correlation = residual @ unit.T
            best, j = correlation.abs().add_(correlation, alpha=100 * TIE).max(dim=1)
            live = best > floor
            overlap = (basis[:, :t] @ unit[j][..., None])[..., 0] * live[:, None]
            q = unit[j] - (overlap[:, None] @ basis[:, :t])[:, 0]
            length = torch.where(live, q.norm(dim=1), 1)
            basis[:, t] = q * (live / length)[:, None]
            upper[:, :t, t], upper[:, t, t], chosen[:, t] = overlap, length, j.where(live, -1)
            gains[:, t, 0] = (basis[:, t] * residual).sum(dim=1)
            residual -= gains[:, t] * basis[:, t]
        values = torch.linalg.solve_triangular(upper, gains, upper=True)[..., 0]
        found = chosen.numpy(force=True)
        return Code(found, values.numpy(force=True) / norms[found])

    return _blockwise(x, atoms, steps, len(atoms) + steps * atoms.shape[1] // 4, solve)


def _scorer(tree: Tree, count: int, device: str) -> Callable[[np.ndarray], np.ndarray]:
    """From (n, m) rows to (count, n) qᵀx, nodes first so that a path's sum adds whole rows."""
    directions, where = tree.basis.directions[:count], choose_device(device)
    moved = None if where.type == "cpu" else torch.tensor(directions, device=where)
    later, first = tree.twins[:, tree.twins[0] < count]

    def score(block: np.ndarray) -> np.ndarray:
        if moved is None:  # NumPy's product: mixing in torch's makes their threads compete
            scores = directions @ block.T
        else:
            scores = (moved @ torch.from_numpy(block).to(moved).T).numpy(force=True)
        scores[later] = scores[first]  # the product can round equal rows differently
        return scores

    return score


def _ends(tree: Tree, last: slice) -> np.ndarray:
    """The nodes at which a path can end, if it stops at the level `last`."""
    return np.r_[np.flatnonzero(tree.is_leaf[: last.start]), last.start : last.stop]


def _along(tree: Tree, ends: np.ndarray, scores: np.ndarray, steps: int) -> Code:
    """The code of the path to each of (n,) end nodes, from the (n, N) scores qᵀx."""
    paths = tree.paths[ends, :steps]
    gains = np.take_along_axis(scores, paths, axis=1) * (paths >= 0)
    return Code(paths, (gains[:, None] @ tree.basis.mix[:, :steps][paths])[:, 0])


def beam(
    x: np.ndarray,
    tree: Tree,
    *,
    beam_width: int = 16,
    sparsity: int | None = None,
    device: str = "cpu",
) -> Code:
    """HB-OMP of (n, m) rows, with paths of at most `sparsity` atoms.

    Each hypothesis is extended by the `beam_width` children most correlated with its residual,
    and as many of the smallest residuals survive. A path that has reached a leaf stays in the beam.
    """
    if beam_width < 1:
        raise HarpError(f"The beam's width is {beam_width}. Give 1 or more.")
    levels = tree.levels[: _limit(sparsity, len(tree.levels))]
    count = levels[-1].stop
    score = _scorer(tree, count, device)
    _, firsts, sizes = np.unique(tree.parent[:count], return_index=True, return_counts=True)
    crowded = [
        slice(a, a + size) for a, size in zip(firsts, sizes, strict=True) if size > beam_width
    ]
    ends, handicap = _ends(tree, levels[-1]), 1e-14 * np.arange(count)[:, None]  # breaks ties

    def top(values: np.ndarray) -> np.ndarray:
        """The `beam_width` largest of each column, the least of them first."""
        return np.sort(values.T.copy()).T[-beam_width:]

    def solve(block: np.ndarray) -> Code:
        scores, norms = score(block), np.linalg.norm(block, axis=1).astype(float)
        totals = scores + TIE * norms
        totals *= scores
        for siblings in crowded:
            s, cosines = scores[siblings], tree.basis.cosines[siblings, None]
            correlation = (np.abs(s) + 100 * TIE * s) * cosines - handicap[siblings] * norms
            totals[siblings][correlation < top(correlation)[0]] = -np.inf
        # The bar only rises, so a finished path that has left the beam can stay in the pool.
        finished, bar = totals[:0], np.full(len(block), -np.inf)
        for level in levels:
            here = totals[level]
            here -= handicap[level] * norms**2
            if level.start:
                parents, which = np.unique(tree.parent[level], return_inverse=True)
                here += np.where(totals[parents] >= bar, totals[parents], -np.inf)[which]
            finished = top(np.concatenate([finished, here[tree.is_leaf[level]]]))
            bar = top(np.concatenate([finished, here[~tree.is_leaf[level]]]))[0]
        return _along(tree, ends[totals[ends].argmax(axis=0)], scores.T, len(levels))

    return _blockwise(x, tree.atoms, len(levels), count, solve)


def exact(
    x: np.ndarray,
    tree: Tree,
    *,
    sparsity: int | None = None,
    positive: bool = True,
    device: str = "cpu",
) -> Code:
    """The best of all rooted paths for (n, m) rows. This is our addition to HCEP.

    It maximises Σ (qᵀx)², which is the least residual. With `positive` it maximises
    Σ max(qᵀx, 0)², so that moving *away* from a child is no reason to choose it; this is not
    non-negative least squares. Ties go to the larger Σ qᵀx.
    """
    steps = _limit(sparsity, len(tree.levels))
    last = tree.levels[steps - 1]
    ends = _ends(tree, last)
    paths, score = tree.paths[ends], _scorer(tree, last.stop, device)

    def solve(block: np.ndarray) -> Code:
        scores = score(block).T
        totals = scores.T.clip(0 if positive else -np.inf, np.inf)
        totals *= totals
        for level in tree.levels[1:steps]:
            totals[level] += totals[tree.parent[level]]
        totals = totals[ends]
        near = totals >= totals.max(axis=0) * (1 - TIE)
        path, row = np.divmod(np.flatnonzero(near), len(block))
        signed = (scores[row[:, None], paths[path]] * (paths[path] >= 0)).sum(axis=1, dtype=float)
        order = np.lexsort((-signed, row))
        winners = order[row[order].searchsorted(np.arange(len(block)))]
        return _along(tree, ends[path[winners]], scores, steps)

    return _blockwise(x, tree.atoms, steps, last.stop, solve)
