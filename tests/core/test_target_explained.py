"""Target explained, against scikit-learn's R² and geoopt's distances."""

import geoopt
import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.metrics import r2_score

from harp_core import metrics, poincare
from harp_core.model import Targets


def drawn(seed, count, c=1.0, spread=0.6):
    tangents = np.random.default_rng(seed).normal(0.3, spread, (count, 5))
    return poincare.expmap0(torch.from_numpy(tangents), c)


def targets(means, c, mask=None):
    return Targets(means, means, torch.ones(len(means), dtype=bool) if mask is None else mask, c)


def test_in_flat_space_on_its_own_rows_it_is_r_squared():
    means = drawn(0, 50)
    points, flat = means + 0.3 * drawn(1, 50), targets(means, None)
    wanted = r2_score(means, points, multioutput="variance_weighted")
    assert metrics.target_explained(points, flat, flat) == pytest.approx(wanted)


@pytest.mark.parametrize(("c", "spread"), [(1.0, 0.6), (2.0, 0.6), (1.0, 2.0)])
def test_the_constant_is_the_karcher_mean(c, spread):
    points = drawn(0, 40, c, spread)
    wanted = poincare.karcher_mean(points, sparse.csr_array(np.ones((1, 40))), c)[0]
    assert poincare.distance(poincare.centre(points, c), wanted, c) < 1e-6


def test_in_the_ball_the_constant_comes_from_the_training_rows_that_have_a_target():
    c, mask = 2.0, torch.arange(30) % 3 > 0
    seen, new, points = (drawn(seed, 30, c) for seed in range(3))
    constant = poincare.karcher_mean(seen, sparse.csr_array(mask[None].numpy()), c)
    ball = geoopt.PoincareBall(torch.tensor(c).double())
    own, least = (ball.dist(q, new)[mask].square().sum().item() for q in (points, constant))
    training, held_out = targets(seen, c, mask), targets(new, c, mask)
    found = [metrics.target_explained(q, held_out, training) for q in (points, new, constant)]
    assert found == pytest.approx([1 - own / least, 1, 0], abs=1e-6)


def test_with_one_target_for_all_there_is_nothing_to_explain():
    same = targets(drawn(0, 1).expand(9, -1), 1.0)
    assert np.isnan(metrics.target_explained(drawn(1, 9), same, same))
