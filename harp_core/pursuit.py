"""Sparse codes over a tree's atoms: OMP, HCEP's hierarchical beam OMP, and our exact solver.

A node has one path, so its atom orthogonalised against its ancestors' atoms, q, is fixed. The
least-squares residual of a path is ‖x‖² - Σ (qᵀx)², and one matrix product scores them all.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from harp_core import HarpError
from harp_core._devices import enough_memory
from harp_core._search import TIE, Arrays, Beam, Flat, LeastSquares, Paths, checked
from harp_core.hierarchy import Tree

__all__ = ["Code", "beam", "exact", "omp", "path_scores", "support_scores"]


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


def omp(x: np.ndarray, atoms: np.ndarray, *, sparsity: int, device: str = "cpu") -> Code:
    """Orthogonal matching pursuit of (n, m) rows over (N, m) atoms, normalised for selection.

    It stops early once no atom correlates with the residual.
    """
    dictionary = Flat(atoms, sparsity, device)

    def solve(fit: LeastSquares) -> Arrays:
        for _ in range(dictionary.steps):
            j = fit.largest(fit.residual @ dictionary.unit.T)  # argmax |⟨r, d⟩| / ‖d‖
            fit.project_out(j)  # r = x - Dz, for the least-squares z on the chosen atoms
        return fit.code()

    return Code(*dictionary.map(solve, x))


def beam(
    x: np.ndarray,
    tree: Tree,
    *,
    beam_width: int = 16,
    sparsity: int | None = None,
    positive: bool = False,
    device: str = "cpu",
) -> Code:
    """HB-OMP of (n, m) rows, with paths of at most `sparsity` atoms.

    Each hypothesis is extended by the `beam_width` children most correlated with its residual,
    and as many of the smallest residuals survive. A path that has reached a leaf stays in the beam.
    The poster leaves the sign open. With `positive`, a step away from a child earns nothing.
    """
    if beam_width < 1:
        raise HarpError(f"The beam's width is {beam_width}. Give 1 or more.")
    paths = Paths(tree, sparsity, device)
    crowded = paths.families(larger_than=beam_width)

    def solve(rows: np.ndarray) -> Arrays:
        qx = paths.project(rows)  # (N, n); a step to a node takes (qᵀx)² off ‖r‖²
        hypotheses = Beam(paths, rows, qx, beam_width, positive)
        for siblings in crowded:  # a node has one path, so its residual is known beforehand
            hypotheses.allow_most_correlated(siblings)
        for children in paths.levels:
            hypotheses.extend(children)
            hypotheses.keep_least_residuals(children)
        return paths.code(hypotheses.best(), qx)

    return Code(*paths.map(solve, x))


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
    paths = Paths(tree, sparsity, device)
    return Code(*paths.map(lambda rows: _best(paths, rows, positive)[0], x))


def _best(paths: Paths, rows: np.ndarray, positive: bool) -> tuple[Arrays, np.ndarray, np.ndarray]:
    qx = paths.project(rows)  # (N, n)
    totals = paths.sum(qx.clip(0, np.inf) ** 2 if positive else qx**2)
    ends = paths.argmax(totals, ties=qx)
    return paths.code(ends, qx), ends, totals


@enough_memory()
def path_scores(
    x: np.ndarray, tree: Tree, *, positive: bool = True, device: str = "cpu"
) -> tuple[Code, np.ndarray]:
    """`exact`'s code of (n, m) unit rows, and the (n, L) sums that it maximises, for every leaf.

    The leaves are in the tree's order, and the chosen one wins a tie. All rows are held at once.
    """
    paths = Paths(tree, None, device)
    code, ends, totals = _best(paths, checked(x, tree.atoms), positive)
    totals[paths.ends.searchsorted(ends), np.arange(len(x))] += 2 * TIE
    return Code(*code), totals.T
