"""The steps of the solvers in `pursuit`, on blocks of rows, with ties broken in a fixed way."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from harp_core import HarpError
from harp_core._blocks import require_finite, require_pooled
from harp_core._devices import choose_device, enough_memory
from harp_core.hierarchy import Tree, repeats

#: Scores this close, relative to ‖x‖², are tied. Two only children have opposite atoms, so
#: their residuals always tie; the positive step wins.
TIE = 1e-6
#: Numbers in one block of scores, so that memory does not grow with the number of images.
BLOCK = 2**20

Arrays = tuple[np.ndarray, np.ndarray]


@enough_memory()
def blockwise(
    x: np.ndarray, atoms: np.ndarray, steps: int, cost: int, solve: Callable[[np.ndarray], Arrays]
) -> Arrays:
    """(n, steps) atoms and values, from `solve` on blocks of rows that each need `cost` numbers."""
    _check_shape(x, atoms)
    chosen, values = np.empty((len(x), steps), np.int64), np.empty((len(x), steps), np.float32)
    size = max(1, BLOCK // max(cost, x.shape[1]))
    for start in range(0, len(x), size):
        rows = slice(start, start + size)
        chosen[rows], values[rows] = solve(checked(x[rows], atoms))
    return chosen, values


def _check_shape(x: np.ndarray, atoms: np.ndarray) -> None:
    require_pooled(x, "Pursuit")
    if x.ndim != 2 or x.shape[1] != atoms.shape[1]:
        raise HarpError(f"The atoms have {atoms.shape[1]} values, but x has shape {x.shape}.")


def checked(x: np.ndarray, atoms: np.ndarray) -> np.ndarray:
    _check_shape(x, atoms)
    block = np.require(x, np.float32, ["C", "W", "E"])
    require_finite(np.isfinite(block).all())
    return block


def limit(sparsity: int | None, most: int) -> int:
    if sparsity is not None and sparsity < 1:
        raise HarpError(f"sparsity is {sparsity}. Give 1 or more.")
    return min(sparsity or most, most)


def magnitude(correlation: np.ndarray, positive: bool = False) -> np.ndarray:
    """The absolute value, with ties going to the positive. Or, for `positive` steps, the value."""
    return correlation if positive else np.abs(correlation) + 100 * TIE * correlation


class Flat:
    """(N, m) atoms with no hierarchy, of which a code may use `steps`."""

    def __init__(self, atoms: np.ndarray, sparsity: int, device: str) -> None:
        self.steps, norms = limit(sparsity, min(atoms.shape)), np.linalg.norm(atoms, axis=1)
        self.norms = np.where(norms > 1e-7 * norms.max(), norms, np.inf)
        self.norms[repeats(atoms)[0]] = np.inf
        self.unit = torch.from_numpy(atoms / self.norms[:, None]).float().to(choose_device(device))
        self._atoms = atoms

    def map(self, solve: Callable[["LeastSquares"], Arrays], x: np.ndarray) -> Arrays:
        cost = len(self.unit) + self.steps * self.unit.shape[1] // 4
        return blockwise(x, self._atoms, self.steps, cost, lambda b: solve(LeastSquares(self, b)))


class LeastSquares:
    """The fit of (n, m) rows by the atoms chosen so far, kept as a growing QR factorisation."""

    def __init__(self, flat: Flat, rows: np.ndarray) -> None:
        self._flat, self.residual = flat, torch.from_numpy(rows).to(flat.unit).clone()
        x, n, steps = self.residual, len(rows), flat.steps
        self._floor, self._basis = 10 * TIE * x.norm(dim=1), x.new_zeros(n, steps, x.shape[1])
        self._upper, self._gains = torch.eye(steps).to(x).repeat(n, 1, 1), x.new_zeros(n, steps, 1)
        self._chosen: list[Tensor] = []

    def largest(self, correlation: Tensor) -> Tensor:
        """(n,) the atom of the largest (n, N) `magnitude`; -1 where none correlates."""
        best, j = correlation.abs().add_(correlation, alpha=100 * TIE).max(dim=1)
        return j.where(best > self._floor, -1)

    def project_out(self, j: Tensor) -> None:
        """Add (n,) atoms to the fit."""
        t, live, atom, basis = len(self._chosen), j >= 0, self._flat.unit[j], self._basis
        overlap = (basis[:, :t] @ atom[..., None])[..., 0] * live[:, None]
        q = atom - (overlap[:, None] @ basis[:, :t])[:, 0]
        length = torch.where(live, q.norm(dim=1), 1)
        basis[:, t] = q * (live / length)[:, None]
        self._upper[:, :t, t], self._upper[:, t, t] = overlap, length
        self._gains[:, t, 0] = (basis[:, t] * self.residual).sum(dim=1)
        self.residual -= self._gains[:, t] * basis[:, t]
        self._chosen.append(j)

    def code(self) -> Arrays:
        values = torch.linalg.solve_triangular(self._upper, self._gains, upper=True)[..., 0]
        atoms = torch.stack(self._chosen, dim=1).numpy(force=True)
        return atoms, values.numpy(force=True) / self._flat.norms[atoms]


class Paths:
    """A tree's rooted paths of at most `sparsity` atoms, each named by its last node.

    Scores are (N, n), nodes first, so that a sum along paths adds whole rows.
    """

    def __init__(self, tree: Tree, sparsity: int | None, device: str) -> None:
        self.tree, self.levels = tree, tree.levels[: limit(sparsity, len(tree.levels))]
        last, where = self.levels[-1], choose_device(device)
        self.ends = np.r_[np.flatnonzero(tree.is_leaf[: last.start]), last.start : last.stop]
        self._q = tree.basis.directions[: last.stop]
        self._moved = None if where.type == "cpu" else torch.tensor(self._q, device=where)
        self._twins = tree.basis.twins[:, tree.basis.twins[0] < last.stop]

    def map(self, solve: Callable[[np.ndarray], Arrays], x: np.ndarray) -> Arrays:
        return blockwise(x, self.tree.atoms, len(self.levels), len(self._q), solve)

    def project(self, x: np.ndarray) -> np.ndarray:
        """(N, n) qᵀx of (n, m) rows."""
        if self._moved is None:  # NumPy's product: mixing in torch's makes their threads compete
            scores = self._q @ x.T
        else:
            scores = (self._moved @ torch.from_numpy(x).to(self._moved).T).numpy(force=True)
        later, first = self._twins
        scores[later] = scores[first]  # the product can round equal rows differently
        return scores

    def sum(self, gains: np.ndarray) -> np.ndarray:
        """(E, n) totals of (N, n) gains along the path to each end. It overwrites the gains."""
        for level in self.levels[1:]:
            gains[level] += gains[self.tree.parent[level]]
        return gains[self.ends]

    def argmax(self, totals: np.ndarray, ties: np.ndarray) -> np.ndarray:
        """(n,) the end of the largest (E, n) total, then of the largest sum of (N, n) `ties`."""
        n, near = totals.shape[1], totals >= totals.max(axis=0) * (1 - TIE)
        end, row = np.divmod(np.flatnonzero(near), n)
        paths = self.tree.paths[self.ends[end], : len(self.levels)]
        signed = ties[paths, row[:, None]] * (paths >= 0)
        order = np.lexsort((-signed.sum(axis=1, dtype=float), row))
        return self.ends[end[order[row[order].searchsorted(np.arange(n))]]]

    def code(self, ends: np.ndarray, scores: np.ndarray) -> Arrays:
        """The paths to (n,) ends, and their least-squares coefficients from (N, n) qᵀx."""
        paths = self.tree.paths[ends, : len(self.levels)]
        gains = np.take_along_axis(scores.T, paths, axis=1) * (paths >= 0)
        return paths, (gains[:, None] @ self.tree.basis.mix[:, : len(self.levels)][paths])[:, 0]

    def families(self, larger_than: int) -> list[slice]:
        """The sets of siblings that have more than this many members."""
        parent = self.tree.parent[: len(self._q)]
        _, firsts, sizes = np.unique(parent, return_index=True, return_counts=True)
        return [slice(a, a + n) for a, n in zip(firsts, sizes, strict=True) if n > larger_than]


class Beam:
    """The hypotheses of (n, m) rows: for every node, ‖x‖² less its path's squared residual.

    That is -∞ for a node that the search does not reach. Ties go to a positive step, and then to
    the earlier node.
    """

    def __init__(
        self, paths: Paths, x: np.ndarray, scores: np.ndarray, width: int, positive: bool
    ) -> None:
        self._paths, self._scores, self._width, self._positive = paths, scores, width, positive
        self._norms = np.linalg.norm(x, axis=1).astype(float)
        self._handicap = 1e-14 * np.arange(len(scores))[:, None]
        self._totals = (scores.clip(0) if positive else scores) + TIE * self._norms
        self._totals *= scores
        self._finished, self._bar = self._totals[:0], np.full(len(x), -np.inf)

    def _top(self, *parts: np.ndarray) -> np.ndarray:
        """The `width` largest of each column, the least of them first."""
        return np.sort(np.concatenate(parts).T.copy()).T[-self._width :]

    def allow_most_correlated(self, siblings: slice) -> None:
        """Close all siblings but the `width` most correlated with their parent's residual."""
        handicap = self._handicap[siblings] * self._norms
        cosines = self._paths.tree.basis.cosines[siblings, None]
        correlation = magnitude(self._scores[siblings], self._positive) * cosines - handicap
        self._totals[siblings][correlation < self._top(correlation)[0]] = -np.inf

    def extend(self, level: slice) -> None:
        """Extend each surviving hypothesis by its children, which are in this level."""
        totals = self._totals
        totals[level] -= self._handicap[level] * self._norms**2
        if level.start:
            parents, which = np.unique(self._paths.tree.parent[level], return_inverse=True)
            totals[level] += np.where(totals[parents] >= self._bar, totals[parents], -np.inf)[which]

    def keep_least_residuals(self, level: slice) -> None:
        # The bar only rises, so a finished path that has left the beam can stay in the pool.
        here, is_leaf = self._totals[level], self._paths.tree.is_leaf[level]
        self._finished = self._top(self._finished, here[is_leaf])
        self._bar = self._top(self._finished, here[~is_leaf])[0]

    def best(self) -> np.ndarray:
        """(n,) the end of the path with the least residual."""
        return self._paths.ends[self._totals[self._paths.ends].argmax(axis=0)]
