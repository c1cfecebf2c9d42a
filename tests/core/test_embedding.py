import math
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from harp_core import HarpError, poincare
from harp_core.embedding import _distances, _Negatives, ancestor_map, embed
from harp_core.ontology import Concept, Edge, Ontology
from harp_tools.io.ontologies import load_ontology

quick = settings(derandomize=True, deadline=None, max_examples=25, database=None)


def tree(size: int, branching: int = 2) -> Ontology:
    return Ontology.from_edges((str(v), str((v - 1) // branching)) for v in range(1, size))


def random_graph(size: int, rng: np.random.Generator) -> Ontology:
    """One or two parents for each concept, in an order that is not topological."""
    edges = [Edge(str(v), str(p)) for v in range(1, size) for p in rng.integers(v, size=1 + v % 2)]
    return Ontology((Concept(str(v), str(v)) for v in rng.permutation(size)), edges)


def test_defaults_recover_the_bundled_ontology() -> None:
    ontology = load_ontology(Path(__file__).parents[2] / "data" / "chest.obo")
    result = embed(ontology)
    assert result.points.shape == (len(ontology), 128) and result.points.dtype == torch.float64
    assert ancestor_map(ontology, result.points, strict=True) > 0.9
    norms = result.points.norm(dim=1).numpy()
    assert norms.max() < 1 - 10 * poincare.EPSILON
    below, above = ontology.ancestors.nonzero()
    assert np.mean(norms[below] > norms[above]) > 0.9


@pytest.mark.parametrize("c", [0.5, 2.0])
def test_other_curvatures(c: float) -> None:
    ontology = tree(40, 3)
    result = embed(ontology, curvature=c)
    assert ancestor_map(ontology, result.points, curvature=c) > 0.9
    norms = result.points.norm(dim=1).numpy() * math.sqrt(c)
    assert norms.max() < 1 - 10 * poincare.EPSILON
    assert (np.diff([norms[ontology.depth == depth].mean() for depth in range(4)]) > 0).all()


def test_the_seed_decides_and_global_generators_are_untouched() -> None:
    def states() -> list[object]:
        state = np.random.get_state()  # noqa: NPY002
        return [torch.get_rng_state().tolist(), state[1].tolist(), state[2]]

    before = states()
    with torch.no_grad():  # Training must not depend on the caller's mode either.
        first, again, other = (embed(tree(15), epochs=3, seed=seed).points for seed in (0, 0, 1))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert states() == before


def test_the_first_loss_is_that_of_chance() -> None:
    losses = embed(tree(15), negatives=9, epochs=30).losses
    assert losses[0] == pytest.approx(math.log(10), abs=0.05)
    assert len(losses) == 30 and losses[-1] < losses[0] / 2


def test_training_distances_and_gradients_equal_the_plain_ones() -> None:
    x = torch.from_numpy(np.random.default_rng(0).uniform(-0.3, 0.3, (5, 4))).requires_grad_()
    nodes, others = np.array([3, 0, 3]), np.array([[1, 1], [4, 3], [0, 2]])
    fast, plain = _distances(x, nodes, others, 2), poincare.distance(x[nodes, None], x[others], 2)
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(*(torch.autograd.grad(d.sum(), x) for d in (fast, plain)))


@quick
@given(st.integers(0, 2**32), st.integers(2, 14))
def test_negatives_are_exactly_the_unrelated_concepts(seed: int, size: int) -> None:
    rng = np.random.default_rng(seed)
    ontology = random_graph(size, rng)
    above, sampler = ontology.ancestors.toarray(), _Negatives(ontology.ancestors)
    for v, unrelated in enumerate(~(above | above.T | np.eye(size, dtype=bool))):
        assert sampler.available[v] == unrelated.sum()
        if unrelated.any():
            shares = np.bincount(sampler.draw(np.array([v]), 4000, rng)[0], minlength=size) / 4000
            assert np.array_equal(shares > 0, unrelated)
            assert shares == pytest.approx(unrelated / unrelated.sum(), abs=0.04)


@quick
@given(st.integers(0, 2**32), st.booleans())
def test_map_agrees_with_scikit_learn(seed: int, strict: bool) -> None:
    rng = np.random.default_rng(seed)
    ontology = random_graph(12, rng)
    points = torch.from_numpy(rng.integers(-2, 3, (12, 2)) / 4)  # A grid, so that there are ties.
    above, scores = ontology.ancestors.toarray(), []
    for v in np.flatnonzero(above.any(axis=1)):
        keep = (np.arange(12) != v) & (strict | ~above[:, v])
        nearness = -poincare.distance(points[v], points, 0.5).numpy()
        scores.append(average_precision_score(above[v, keep], nearness[keep]))
    assert ancestor_map(ontology, points, curvature=0.5, strict=strict) == pytest.approx(
        np.mean(scores)
    )


def test_a_long_run_at_a_high_rate_stays_finite() -> None:
    result = embed(tree(7), lr=1, epochs=500)
    assert np.isfinite(result.losses).all()
    assert result.points.norm(dim=1).max() <= 1 - poincare.EPSILON + 1e-15


def test_an_overflow_stops_the_run_and_names_the_epoch() -> None:
    with pytest.raises(HarpError, match="in epoch 1\\."):
        embed(tree(7), lr=1e300, sharpness=1e300)


def test_a_star_whose_hub_has_no_negative() -> None:
    star = tree(5, 4)
    assert ancestor_map(star, embed(star, epochs=20).points) == 1
    assert embed(star, epochs=1).isolated == ()


def test_an_isolated_concept_is_reported() -> None:
    star = tree(5, 4)
    ontology = Ontology([*star.concepts, Concept("alone", "alone")], star.edges)
    assert embed(ontology, epochs=2).isolated == ("alone",)
    assert set(
        _Negatives(ontology.ancestors).draw(np.array([0]), 50, np.random.default_rng(0))[0]
    ) == {5}


def test_graphs_with_nothing_to_learn() -> None:
    chain, lone = embed(tree(4, 1)), embed(Ontology([Concept("a", "a")], []))
    assert (chain.losses, chain.isolated, lone.losses, lone.isolated) == ((), (), (), ("a",))
    assert chain.points.isfinite().all() and lone.points.isfinite().all()


@pytest.mark.parametrize(
    "name", ["dimensions", "curvature", "negatives", "epochs", "lr", "sharpness", "batch_size"]
)
def test_settings_must_be_positive(name: str) -> None:
    with pytest.raises(HarpError, match=name):
        embed(tree(7), **{name: 0})


def test_map_refuses_what_it_cannot_score() -> None:
    with pytest.raises(HarpError, match="3 points for 7 concepts"):
        ancestor_map(tree(7), torch.zeros(3, 2))
    with pytest.raises(HarpError, match="rescale"):
        ancestor_map(tree(7), torch.full((7, 2), 0.6), curvature=2.0)
    with pytest.raises(HarpError, match="nothing to rank"):
        ancestor_map(Ontology([Concept("a", "a")], []), torch.zeros(1, 2))
