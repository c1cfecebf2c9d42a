"""`HarpLoss` against geoopt, and inside SAELens's own training step."""

import geoopt
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from harp_core import HarpError, poincare
from harp_core.alignment import HarpLoss

N, D, V, R = 12, 10, 5, 3


def problem(seed=0, c=1.0):
    torch.manual_seed(seed)
    loss = HarpLoss(D, poincare.expmap0(0.6 * torch.randn(V, R), c), curvature=c)
    torch.nn.init.normal_(loss.head.weight, std=0.2)
    labels = torch.zeros(N, V)
    for row in range(2, N):  # the first two have no label, and the rest one or two
        labels[row, torch.randint(V, (2,))] = 1
    return loss, torch.randn(N, D).relu(), labels


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.sampled_from([0.5, 1.0, 2.0]))
def test_it_is_equation_8(seed, c):
    loss, codes, labels = problem(seed, c)
    codes, ball = codes.double().requires_grad_(), geoopt.PoincareBall(torch.tensor(c).double())
    ends = [loss.prototypes[row.nonzero()[[0, -1], 0]] for row in labels[2:]]
    means = torch.stack([ball.geodesic(torch.tensor(0.5), *pair) for pair in ends])
    points = ball.expmap0(codes[2:] @ loss.head.weight.double().T + loss.head.bias)
    values = loss(codes, labels), ball.dist(points, means).square().mean()
    assert values[0].item() == pytest.approx(values[1].item(), rel=1e-6)
    gradients = (torch.autograd.grad(value, [codes, *loss.parameters()]) for value in values)
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    "form", [torch.Tensor.bool, torch.Tensor.numpy, sparse.csr_array, torch.Tensor.tolist, None]
)
def test_labels_in_any_form_and_ready_targets_agree(form):
    loss, codes, labels = problem()
    assert loss(codes, (form or loss.targets)(labels)) == loss(codes, labels)


@pytest.mark.parametrize("head", [torch.float32, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("kind", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_any_float_type(kind, head):
    loss, codes, labels = problem()
    wanted, prototypes = loss(codes, labels).item(), loss.prototypes.clone()
    codes = codes.to(kind).requires_grad_()
    with torch.autocast("cpu"):
        found = loss.to(head)(codes, labels)
    found.backward()
    assert found.item() == pytest.approx(wanted, rel=0.02) and codes.grad[2:].any(1).all()
    assert torch.equal(loss.prototypes, prototypes)


def test_a_batch_without_labels_costs_nothing_and_a_state_restores():
    (loss, codes, labels), other = problem(), problem(1)[0]
    (nothing := loss(codes, 0 * labels)).backward()
    assert nothing == 0 and not loss.head.weight.grad.any()
    other.load_state_dict(loss.state_dict())
    assert other(codes, labels) == loss(codes, labels)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda loss, z, y: loss(z[:, 1:], y), "10 atoms"),
        (lambda loss, z, y: loss(z, y[:, 1:]), "each of the 5 prototypes"),
        (lambda loss, z, y: loss(z, y[:1]), "same rows"),
        (lambda loss, z, y: loss(z, -y), "0 or 1"),
        (lambda loss, z, y: loss(z, problem(c=2.0)[0].targets(y)), "curvature 2.0"),
        (lambda loss, z, y: HarpLoss(D, np.eye(3)), "not inside the ball"),
        (lambda loss, z, y: HarpLoss(D, np.zeros(3)), "concepts × dimensions"),
    ],
)
def test_a_mismatch_is_named(call, message):
    with pytest.raises(HarpError, match=message):
        call(*problem())


def test_it_aligns_a_saelens_dictionary():
    sae_lens = pytest.importorskip("sae_lens", reason="`make test-peers` installs SAELens")
    from sae_lens.saes.sae import TrainStepInput

    def held_out(aligns):
        torch.manual_seed(0)
        labels = torch.rand(400, V) < 0.3
        # The concepts move the features too little for reconstruction alone to keep them.
        x = torch.cat([0.3 * labels, torch.randn(400, 11)], 1)
        sae = sae_lens.TopKTrainingSAE(sae_lens.TopKTrainingSAEConfig(d_in=16, d_sae=32, k=6))
        harp = HarpLoss(32, poincare.expmap0(0.5 * torch.randn(V, R)))
        targets = harp.targets(labels[:300])
        optimiser = torch.optim.Adam([*sae.parameters(), *harp.parameters()], 0.02)
        for step in range(300):
            given = TrainStepInput(x[:300], {}, None, step, False)
            out = sae.training_forward_pass(given)
            codes = out.feature_acts if aligns else out.feature_acts.detach()
            optimiser.zero_grad()
            (out.loss + 10 * harp(codes, targets)).backward()
            optimiser.step()
        return harp(sae.encode(x[300:]), labels[300:]).item()

    assert held_out(True) < 0.5 * held_out(False)
