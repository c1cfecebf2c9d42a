import math
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse
from torch import Tensor

from harp_core import HarpError, poincare
from harp_core.ontology import membership

curvatures = pytest.mark.parametrize("c", [0.5, 1.0, 2.0])
quick = settings(derandomize=True, deadline=None, max_examples=40, database=None)
seeds, any_curvature = st.integers(0, 2**32), st.floats(0.1, 10)


def close(actual: Tensor, expected: object, tolerance: float = 1e-10) -> None:
    expected = torch.as_tensor(expected, dtype=torch.float64).expand_as(actual)
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)


def cloud(
    n: int, r: int, c: float = 1.0, *, seed: int = 0, gaps: tuple[float, float] = (0.05, 1)
) -> Tensor:
    """Points in random directions, whose gaps to the boundary are log-uniform in `gaps`."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, r))
    radii = 1 - np.exp(rng.uniform(*np.log(gaps), size=(n, 1)))
    return torch.from_numpy(x / np.linalg.norm(x, axis=1, keepdims=True) * radii / math.sqrt(c))


def mean_of(points: Tensor, c: float = 1.0) -> Tensor:
    return poincare.karcher_mean(points, membership([range(len(points))], len(points)), c)[0]


def residual(mean: Tensor, points: Tensor, c: float = 1.0) -> float:
    """The length of the mean log map, which is 0 at the Karcher mean and only there."""
    return float(
        poincare.logmap(mean, points, c).mean(0).norm() * poincare.conformal_factor(mean, c)
    )


@curvatures
def test_closed_forms_at_the_origin(c: float) -> None:
    x = cloud(20, 5, c)
    close(poincare.distance(torch.zeros(5), x, c), 2 * (c**0.5 * x.norm(dim=1)).atanh() / c**0.5)
    close(poincare.distance(-x, x, c), 4 * poincare.logmap0(x, c).norm(dim=1))
    close(poincare.conformal_factor(torch.zeros(5), c), 2)


@curvatures
def test_agrees_with_geoopt_away_from_the_boundary(c: float) -> None:
    x, y, v, ball = cloud(20, 5, c), cloud(20, 5, c, seed=1), cloud(20, 5) / 9, poincare.ball(c)
    close(ball.c, c, 1e-15)
    close(poincare.distance(x, y, c), ball.dist(x, y))
    close(poincare.squared_distance(x, y, c), ball.dist2(x, y))
    close(poincare.pairwise_distance(x[:7], y, c), ball.dist(x[:7, None], y))
    close(poincare.expmap0(v * 20, c), ball.expmap0(v * 20))
    close(poincare.logmap0(y, c), ball.logmap0(y))
    close(poincare.expmap(x, v, c), ball.expmap(x, v))
    close(poincare.logmap(x, y, c), ball.logmap(x, y))
    close(poincare.conformal_factor(x, c), ball.lambda_x(x))
    close(poincare.project(3 * x, c), ball.projx(3 * x))


def test_distance_at_the_clamp_agrees_with_28_digit_arithmetic() -> None:
    u, v = cloud(2, 3, gaps=(1e-5, 1e-5))
    a, b = (np.array([Decimal(t) for t in x.tolist()]) for x in (u, v))
    cosh = 1 + 2 * ((a - b) @ (a - b)) / (1 - a @ a) / (1 - b @ b)
    close(poincare.distance(u, v), float((cosh + (cosh**2 - 1).sqrt()).ln()), 1e-11)


def test_float32_goes_in_and_float64_comes_out() -> None:
    x, y = cloud(4, 3).float(), cloud(4, 3, seed=1).float()
    for one in (poincare.project, poincare.expmap0, poincare.logmap0, poincare.conformal_factor):
        close(one(x), one(x.double()), 0)
    for two in (poincare.distance, poincare.pairwise_distance, poincare.expmap, poincare.logmap):
        close(two(x, y), two(x.double(), y.double()), 0)
    close(mean_of(x), mean_of(x.double()), 0)


def test_importing_does_not_load_geoopt_and_loading_it_is_quiet() -> None:
    code = (
        "import sys, harp_core.embedding, harp_core.poincare as p;"
        "assert 'geoopt' not in sys.modules; p.ball()"
    )
    done = subprocess.run([sys.executable, "-W", "error", "-c", code], capture_output=True)
    assert done.returncode == 0, done.stderr


@curvatures
def test_proposition_3_1(c: float) -> None:
    q, mu = cloud(20, 6, c, gaps=(1e-5, 1)).requires_grad_(), cloud(20, 6, c, seed=1)
    (gradient,) = torch.autograd.grad(poincare.squared_distance(q, mu, c).sum(), q)
    riemannian = gradient / poincare.conformal_factor(q, c)[:, None] ** 2
    close(riemannian, -2 * poincare.logmap(q, mu, c))


def test_maps_have_the_identity_as_derivative_at_zero() -> None:
    x, zero, jacobian = cloud(1, 3)[0], torch.zeros(3).double(), torch.autograd.functional.jacobian
    close(jacobian(poincare.expmap0, zero), torch.eye(3))
    close(jacobian(poincare.logmap0, zero), torch.eye(3))
    close(jacobian(lambda v: poincare.expmap(x, v), zero), torch.eye(3))
    close(jacobian(lambda y: poincare.logmap(x, y), x), torch.eye(3))


@quick
@given(seeds, any_curvature)
def test_distance_is_a_metric_that_rescales(seed: int, c: float) -> None:
    x = cloud(8, 2, c, seed=seed, gaps=(1e-5, 1))
    d = poincare.distance(x[:, None], x, c)
    close(d, d.T)
    assert torch.equal(d == 0, torch.eye(8, dtype=torch.bool))
    assert (d[:, None, :] <= d[:, :, None] + d + 1e-9).all()
    unit = poincare.rescale(x, old=c, new=1.0)
    close(poincare.distance(unit[:, None], unit), d * math.sqrt(c))


@quick
@given(seeds, any_curvature)
def test_maps_invert_each_other(seed: int, c: float) -> None:
    x, y = cloud(16, 4, c, seed=seed, gaps=(1e-5, 1)).split(8)
    v = poincare.logmap(x, y, c)
    close(v.norm(dim=1) * poincare.conformal_factor(x, c), poincare.distance(x, y, c))
    close(poincare.expmap(x, v, c), y)
    close(poincare.expmap0(poincare.logmap0(y, c), c), y)


@curvatures
def test_karcher_mean_agrees_with_a_general_optimiser(c: float) -> None:
    x = cloud(5, 3, c, gaps=(0.01, 0.5))

    def objective(v: np.ndarray) -> float:
        return float(poincare.squared_distance(poincare.expmap0(torch.tensor(v), c), x, c).sum())

    best = optimize.minimize(objective, np.zeros(3), jac="3-point", tol=1e-9).x
    close(mean_of(x, c), poincare.expmap0(torch.tensor(best), c), 1e-6)


@quick
@given(seeds, any_curvature, st.integers(2, 20), st.integers(1, 8), st.sampled_from([1, 1e-3]))
def test_log_maps_cancel_at_the_mean(seed: int, c: float, k: int, r: int, spread: float) -> None:
    x = cloud(k, r, c, seed=seed, gaps=(1e-5, 1))
    x = torch.lerp(x[0], x, spread)  # A small spread makes a tight cluster, often near the edge.
    assert residual(mean_of(x, c), x, c) * math.sqrt(c) < 2e-8


def test_batched_means_equal_separate_ones(monkeypatch: pytest.MonkeyPatch) -> None:
    x, rng = cloud(6, 3), np.random.default_rng(0)
    sets = [rng.choice(6, rng.integers(1, 5), replace=False) for _ in range(40)]
    separate = torch.stack([mean_of(x[members]) for members in sets])
    monkeypatch.setattr("harp_core._hyperboloid.CHUNK", 40)
    close(poincare.karcher_mean(x, membership(sets, 6)), separate)


def test_stored_zeros_and_repeats_do_not_change_a_set() -> None:
    x = cloud(4, 3)
    sets = sparse.csr_array(([1, 0, 1, 1], [3, 1, 0, 3], [0, 4]), shape=(1, 4))
    close(poincare.karcher_mean(x, sets)[0], mean_of(x[[0, 3]]))


def test_karcher_mean_refuses_what_it_cannot_do(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(poincare, "_MAX_STEPS", 2)
    with pytest.raises(HarpError, match="not converged in 2 steps"):
        poincare.karcher_mean(cloud(5, 3), membership([range(5)], 5))
    with pytest.raises(HarpError, match="4 concepts but there are 5 points"):
        poincare.karcher_mean(cloud(5, 3), membership([[0]], 4))


@curvatures
def test_large_tangents_do_not_land_on_the_boundary(c: float) -> None:
    v = (torch.tensor([[0.0], [10], [1000]]) * torch.tensor([0.6, 0.8])).requires_grad_()
    q = poincare.expmap0(v, c)
    close(q.norm(dim=1) * math.sqrt(c), [0, 1 - 1e-5, 1 - 1e-5], 1e-15)
    loss = poincare.squared_distance(q, torch.tensor([0.3, -0.2]), c).sum()
    (gradient,) = torch.autograd.grad(loss, v)
    assert loss.isfinite() and gradient.isfinite().all() and (gradient != 0).all()


def test_different_pairs_near_the_boundary_get_different_distances() -> None:
    x = 0.9999 * torch.tensor([[1.0, 0], [0, 1], [-1, 0]])
    for d in (poincare.distance(x[0], x[1:]), poincare.pairwise_distance(x[:1], x[1:])[0]):
        assert d.tolist() == pytest.approx([19.11, 19.81], abs=0.005)


@pytest.mark.parametrize("norm", [0, 0.5, 1 - 1e-5])
def test_equal_points_give_zero_loss_and_zero_gradient(norm: float) -> None:
    q = torch.tensor([0.0, norm], requires_grad=True)
    for function in (poincare.distance, poincare.squared_distance):
        loss = function(q, q.detach())
        assert loss == 0 and not torch.autograd.grad(loss, q)[0].any()
    assert torch.autograd.grad(poincare.pairwise_distance(q[None], q[None]), q)[0].isfinite().all()


@pytest.mark.parametrize(
    ("norm", "c", "message"),
    [(1.2, 1, "rescale"), (1, 1, "rescale"), (0.9, 2, "rescale"), (math.nan, 1, "not finite")],
)
def test_points_outside_the_ball_are_refused(norm: float, c: float, message: str) -> None:
    x = torch.tensor([[0.0, 0], [0, norm]])
    for function in (poincare.check_inside, mean_of):
        with pytest.raises(HarpError, match=message):
            function(x, c)


@pytest.mark.parametrize("c", [0, -1, math.nan])
def test_curvature_must_be_positive(c: float) -> None:
    with pytest.raises(HarpError, match="positive"):
        poincare.rescale(cloud(2, 2), old=1, new=c)


def test_karcher_mean_survives_float32_near_the_boundary() -> None:
    x = cloud(30, 8, gaps=(1e-5, 1e-4)).float()
    opposite = torch.tensor([[0.99999, 0], [-0.99999, 0]])
    close(mean_of(x[:1]), x[0], 1e-15)
    close(mean_of(opposite), 0)
    assert residual(mean_of(x), x) < 2e-8
    close(poincare.karcher_mean(x, membership([[], [1], []], 30))[::2], 0, 0)
    close(poincare.karcher_mean(x, membership([[], []], 30)), 0, 0)
