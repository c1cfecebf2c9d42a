"""The solvers against scikit-learn, the poster's words and brute force, on random trees."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import orthogonal_mp

from harp_core import HarpError, _search, pursuit
from harp_core.hierarchy import make_tree, unit_rows
from harp_core.ontology import Ontology

SOLVERS = {
    "omp": lambda x, tree: pursuit.omp(x, tree.atoms, sparsity=3),
    "greedy": lambda x, tree: pursuit.beam(x, tree, beam_width=1),
    "beam": lambda x, tree: pursuit.beam(x, tree, beam_width=4),
    "exact": pursuit.exact,
    "least": lambda x, tree: pursuit.exact(x, tree, positive=False),
}
seeded = settings(derandomize=True, deadline=None, max_examples=30, database=None)
seeds, limits = st.integers(0, 10**6), st.sampled_from([None, 1, 2, 3, 99])


def problem(seed, rows=5, width=16):
    """Random trees have chains, pairs, crowds and some classes on inner nodes."""
    rng = np.random.default_rng(seed)
    parents = [0, 0] + [rng.integers(v) for v in range(3, rng.integers(4, 25))]
    graph = Ontology.from_edges((str(v), str(p)) for v, p in enumerate(parents, 1))
    classes = [v for v in range(len(graph)) if v not in parents or rng.random() < 0.1]
    tree = make_tree(graph, {v: rng.normal(size=width) for v in classes})
    return unit_rows(rng.normal(size=(rows, width))), tree


def children(tree, path):
    return np.flatnonzero(tree.parent == (path[-1] if path else -1)).tolist()


def fit(x, tree, path):
    """Least-squares coefficients, and the residual."""
    atoms = tree.atoms[list(path)]
    z = np.linalg.lstsq(atoms.T, x.astype(float), rcond=1e-9)[0]
    return z, x - z @ atoms


def steps(x, tree, path):
    """How much each atom shortens the residual, signed by its coefficient as it enters."""
    fits = [fit(x, tree, path[:t]) for t in range(len(path) + 1)]
    drops = -np.diff([r @ r for _, r in fits])
    return np.sqrt(drops * (drops > 1e-14)) * np.sign([z[-1] for z, _ in fits[1:]])


def least_residual(x, tree, path):
    r = fit(x, tree, path)[1]
    return round(r @ r, 10), -steps(x, tree, path).sum()


def naive_beam(x, tree, width, sparsity):
    hypotheses = [()]
    for _ in range(min(sparsity or 99, len(tree.levels))):
        pool = []
        for path in hypotheses:
            r, below = fit(x, tree, path)[1], children(tree, path)
            c = {j: tree.atoms[j] @ r / (np.linalg.norm(tree.atoms[j]) or 1) for j in below}
            below.sort(key=lambda j: (-round(abs(c[j]), 10), -c[j]))
            pool += [(*path, j) for j in below[:width]] or [path]
        hypotheses = sorted(pool, key=lambda path: least_residual(x, tree, path))[:width]
    return hypotheses[0]


def every_path(tree, sparsity, path=()):
    if len(path) == sparsity or not children(tree, path):
        return [path]
    return [p for j in children(tree, path) for p in every_path(tree, sparsity, (*path, j))]


def listed(code):
    return [tuple(atoms[atoms >= 0].tolist()) for atoms in code.atoms]


@pytest.mark.parametrize("sparsity", [1, 4, 10])
def test_omp_matches_scikit_learn(sparsity):
    rng = np.random.default_rng(0)
    x, atoms = rng.normal(size=(20, 24)), rng.normal(size=(40, 24)) * rng.uniform(0.1, 9, (40, 1))
    norms = np.linalg.norm(atoms, axis=1)
    expected = orthogonal_mp(atoms.T / norms, x.T, n_nonzero_coefs=sparsity).T / norms
    found = pursuit.omp(x, atoms, sparsity=sparsity).matrix(40).toarray()
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_omp_stops_when_nothing_is_left_and_prefers_the_positive_atom():
    atoms = np.array([[0, 0, 0], [-2, 0, 0], [2, 0, 0], [0, 1.0, 0]])
    code = pursuit.omp(np.array([[3.0, 0, 1]]), atoms, sparsity=3)
    assert code.atoms.tolist() == [[2, -1, -1]]
    assert code.values.tolist() == [[1.5, 0, 0]]


@seeded
@given(seeds, st.sampled_from([1, 2, 3, 8]), limits)
def test_beam_follows_the_poster(seed, width, sparsity):
    x, tree = problem(seed)
    expected = [naive_beam(row, tree, width, sparsity) for row in x]
    assert listed(pursuit.beam(x, tree, beam_width=width, sparsity=sparsity)) == expected


@seeded
@given(seeds, st.booleans(), limits)
def test_exact_matches_brute_force(seed, positive, sparsity):
    x, tree = problem(seed)
    for row, path in zip(
        x, listed(pursuit.exact(x, tree, sparsity=sparsity, positive=positive)), strict=True
    ):
        every = {p: steps(row, tree, p) for p in every_path(tree, sparsity)}
        gain = {p: np.square(s.clip(0) if positive else s).sum() for p, s in every.items()}
        best = [p for p in every if gain[p] >= max(gain.values()) - 1e-10]
        assert path == max(best, key=lambda p: every[p].sum())


@seeded
@given(seeds, st.sampled_from(list(SOLVERS)))
def test_coefficients_are_least_squares(seed, solver):
    x, tree = problem(seed)
    code = SOLVERS[solver](x, tree)
    for row, path, values in zip(x, listed(code), code.values, strict=True):
        np.testing.assert_allclose(values[: len(path)], fit(row, tree, path)[0], atol=1e-5)
        assert not values[len(path) :].any()


@seeded
@given(seeds, st.sampled_from([1, 2, 16]))
def test_no_beam_beats_exact_even_with_more_levels_than_dimensions(seed, width):
    x, tree = problem(seed, width=width)
    codes = (
        pursuit.exact(x, tree, positive=False),
        *(pursuit.beam(x, tree, beam_width=b) for b in (99, 1)),
    )
    best, wide, narrow = (
        np.square(x - code.matrix(len(tree.parent)) @ tree.atoms).sum(axis=1) for code in codes
    )
    np.testing.assert_allclose(wide, best, atol=1e-5)
    assert (best <= narrow + 1e-5).all()
    assert {path for code in codes for path in listed(code)} <= set(every_path(tree, None))


@seeded
@given(seeds, st.sampled_from(list(SOLVERS)), st.sampled_from([2.0**-20, 2.0**20]))
def test_scale_changes_only_the_coefficients(seed, solver, scale):
    x, tree = problem(seed)
    code, scaled = SOLVERS[solver](x, tree), SOLVERS[solver](scale * x, tree)
    assert listed(code) == listed(scaled)
    np.testing.assert_allclose(scaled.values / scale, code.values, atol=1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("count", [3, 6, 21])
def test_of_identical_siblings_the_same_one_is_always_chosen(solver, count):
    rng = np.random.default_rng(0)
    means = rng.normal(size=(count, 48))
    means[-1] = means[0]
    graph = Ontology.from_edges((str(v), "root") for v in range(count))
    tree = make_tree(graph, dict(enumerate(means, 1)))
    x = unit_rows(means[0] + 0.3 * rng.normal(size=(203, 48)))
    parts = [x, *x[:20, None]]
    assert {path[0] for part in parts for path in listed(SOLVERS[solver](part, tree))} == {0}


@pytest.mark.parametrize("solver", SOLVERS)
def test_memory_is_bounded_by_the_block(solver, monkeypatch):
    """Even if the features are much wider than the tree."""
    x, tree = problem(1, rows=400, width=256)
    whole, sizes, blockwise = SOLVERS[solver](x, tree), [], _search.blockwise

    def counted(*arguments):
        *others, solve = arguments
        return blockwise(*others, lambda block: sizes.append(block.size) or solve(block))

    monkeypatch.setattr(_search, "BLOCK", 4096)
    monkeypatch.setattr(_search, "blockwise", counted)
    code = SOLVERS[solver](x, tree)
    assert max(sizes) <= 4096 and sum(sizes) == x.size
    assert listed(code) == listed(whole)
    np.testing.assert_allclose(code.values, whole.values, atol=1e-6)


@pytest.mark.parametrize("solver", SOLVERS.values(), ids=SOLVERS)
def test_odd_inputs(solver):
    x, tree = problem(0)
    assert len(solver(x[:0], tree).atoms) == 0
    assert not solver(0 * x, tree).values.any()
    with pytest.raises(HarpError, match="shape"):
        solver(x[:, 1:], tree)
    for x[2, 3] in (np.nan, np.inf):
        with pytest.raises(HarpError, match="NaN or infinite"):
            solver(x, tree)


def test_support_scores():
    found, true = (
        np.array([[4, 0, 2], [1, -1, -1], [-1, -1, -1]]),
        np.array([[0, 2], [1, 3], [1, -1]]),
    )
    np.testing.assert_allclose(pursuit.support_scores(found, true), [[2 / 3, 1, 0], [1, 0.5, 0]])
