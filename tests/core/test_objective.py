"""The sparse step against dense autograd, written from the paper's equations 1 to 9."""

import geoopt
import numpy as np
import pytest
import torch
from scipy import sparse

from harp_core import HarpError, controls, losses
from harp_core.model import DEAD_AFTER, Model, Targets, make_supervision, make_targets
from harp_core.ontology import membership
from harp_core.settings import METHODS as ALL_METHODS
from harp_core.settings import Settings
from harp_core.training import Trainer, assignment_entropy, train

#: The anchored method has the plain loss; test_anchors.py covers the rest of it.
METHODS = [method for method in ALL_METHODS if method != "anchored"]

N, M, D, K, R, V = 14, 10, 20, 4, 3, 7
LABELS, KNOWN = np.arange(N)[:, None] % [2, 4, 5] == 0, np.arange(N) % 3 > 0
OPTIONS = {
    "paper": {},
    "c=2": {"curvature": 2.0},
    "sum": {"reduction": "sum"},
    "pre_bias": {"pre_bias": True},
    "aux": {"lambda_aux": 0.3},
    "all": {"pre_bias": True, "lambda_aux": 0.3, "reduction": "sum", "curvature": 0.5},
}


def settings(**changes):
    return Settings(
        **{"atoms": D, "k": K, "lambda_sp": 0.05, "lambda_s": 0.7, "lambda_c": 0.4} | changes
    )


def problem(s):
    """A model away from its symmetric start, a batch, and targets with some rows masked."""
    rng = np.random.default_rng(0)
    model = Model(M, R, s).double()
    for weights in model.parameters():
        weights.data = torch.from_numpy(rng.normal(0, 0.2, tuple(weights.shape)))
    model.encoder_bias.data -= 0.5  # so that the ReLU cuts some of the top k
    model.encoder_bias.data[-7:] -= 0.4
    prototypes, means = (torch.from_numpy(rng.uniform(-0.35, 0.35, (n, R))) for n in (V, N))
    targets = Targets(prototypes, means, torch.arange(N) % 3 > 0, s.geometry)
    x = torch.from_numpy(rng.normal(size=(N, M)))
    if s.method == "supervised":
        targets = make_supervision(sparse.csr_array(LABELS), KNOWN)
    return model, x, targets


def keep_largest(values, k):
    return values * (values.argsort(1, descending=True).argsort(1) < k)


def dense(w, x, targets, s, idle=False):
    """The total, then its three terms. `idle` says that no atom has fired for a long time."""
    before = (x - w["decoder_bias"] if s.pre_bias else x) @ w["encoder"].T + w["encoder_bias"]
    z = keep_largest(before.relu(), s.k)
    x_hat = z @ w["decoder"] + w["decoder_bias"]
    divisor = x.shape[1] if s.reduction == "mean" else 1
    error, size = (x - x_hat).square().sum(1).mean() / divisor, z.abs().sum(1).mean()

    ball = geoopt.PoincareBall(torch.tensor(s.curvature, dtype=torch.float64))
    curved = s.method in ("harp", "atom-poincare")

    def squared(outputs, v):
        if curved:
            return ball.dist(ball.expmap0(outputs.double()), v).square()
        return (outputs - v).square().sum(-1)

    alignment = torch.zeros(())
    if s.method.startswith("atom"):
        outputs = w["decoder"] @ w["head"] + w["head_bias"]
        alignment = squared(outputs[:, None], targets.prototypes[None]).min(1).values.mean()
    elif s.method == "supervised":
        share, p = torch.from_numpy(LABELS[KNOWN].mean(0)), before[:, :3].sigmoid()
        each = torch.where(targets.labels, -p.log() / share, -(1 - p).log() / (1 - share)) / 2
        alignment = each[targets.mask].sum() / each.numel()
    elif s.method != "plain":
        alignment = squared(z @ w["head"] + w["head_bias"], targets.means)[targets.mask].mean()
    weight = s.lambda_c if s.method == "supervised" else s.lambda_s
    total = error + s.lambda_sp * size + weight * alignment
    if idle and s.lambda_aux:
        spare = keep_largest(before.relu() * (z == 0).all(0), x.shape[1] // 2)
        assert spare.any(), "the example must give the dead atoms something to do"
        left = (x - x_hat).detach() - spare @ w["decoder"]  # no decoder bias: x̂ already has it
        total = total + s.lambda_aux * left.square().sum(1).mean() / divisor
    return total, error, size, alignment


@pytest.mark.parametrize("products", [None, torch.float64], ids=["cpu's", "gpu's"])
@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize("method", METHODS)
def test_values_and_every_gradient_match_dense_autograd(method, option, products):
    s = settings(method=method, **OPTIONS[option])
    model, x, targets = problem(s)
    model.dense = products
    if s.lambda_aux:
        x = x[:3]  # few enough rows that some atoms are never chosen
        model.encoder_bias.data += 0.7
        targets = targets.take(np.arange(3))
        model.idle += DEAD_AFTER
    w = dict(model.named_parameters())
    ours, theirs = model(x, targets), dense(w, x, targets, s, idle=True)
    assert [t.item() for t in ours[:4]] == pytest.approx([t.item() for t in theirs], rel=1e-7)
    found, wanted = (
        torch.autograd.grad(terms[0], list(w.values()), materialize_grads=True)
        for terms in (ours, theirs)
    )
    for name, a, b in zip(w, found, wanted, strict=True):
        assert b.any() or (s.aligns is None and name.startswith("head")), name
        torch.testing.assert_close(a, b, rtol=1e-7, atol=1e-8, msg=name)


@pytest.mark.parametrize("k", [1, D])
def test_the_extremes_of_k_match_too(k):
    s = settings(k=k)
    model, x, targets = problem(s)
    w = dict(model.named_parameters())
    found = torch.autograd.grad(model(x, targets).total, list(w.values()))
    wanted = torch.autograd.grad(dense(w, x, targets, s)[0], list(w.values()))
    torch.testing.assert_close(found, wanted)


def test_the_auxiliary_loss_waits_until_an_atom_is_dead():
    model, x, targets = problem(settings(lambda_aux=5.0))
    assert model(x, targets).total == problem(settings())[0](x, targets).total


@pytest.mark.parametrize("option", [{}, {"unit_atoms": True}, {"pre_bias": True, "centre": False}])
@pytest.mark.parametrize("method", METHODS)
def test_training_follows_dense_adamw_and_folds_the_scaling_in(method, option):
    s = settings(method=method, batch_size=N, lr=0.01, head_scale=0.3, **option)
    _, x, targets = problem(s)
    raw = (3 + 2 * x).numpy().astype("f4")
    x = torch.from_numpy(raw - raw.mean(0) * s.centre)
    x /= x.square().mean().sqrt()
    trainer = Trainer(raw, s, targets=targets)
    w = {n: p.detach().clone().requires_grad_() for n, p in trainer.model.named_parameters()}
    optimiser = torch.optim.AdamW(w.values(), s.lr, weight_decay=s.weight_decay)
    for _ in range(3):
        trainer.epoch()
        optimiser.zero_grad()
        dense(w, x, targets, s)[0].backward()
        optimiser.step()
        if s.unit_atoms:
            w["decoder"].data = torch.nn.functional.normalize(w["decoder"].data)
    torch.testing.assert_close(dict(trainer.model.named_parameters()), w, rtol=0, atol=1e-4)

    trained, (_, error, size, alignment) = trainer.result(), dense(w, x, targets, s)
    codes = trained.dictionary.encode(raw)
    mse = np.square(raw - trained.dictionary.decode(codes)).mean() / trained.scale**2
    assert (mse, codes.sum() / N) == pytest.approx((error.item(), size.item()), rel=1e-3)
    if s.aligns == "sample":
        found = losses.sample(trained.points(codes), targets.means, targets.mask, s.geometry)
        assert found.item() == pytest.approx(alignment.item(), rel=1e-3)
    elif s.aligns == "atom":
        found = losses.prototype(trained.points(), targets.prototypes, s.geometry)[0]
        assert found.item() == pytest.approx(alignment.item(), rel=1e-3)


@pytest.mark.parametrize("method", ["harp", "sample-euclidean"])
def test_a_batch_with_no_concept_adds_nothing(method):
    s = settings(method=method)
    model, x, targets = problem(s)
    terms = model(x, make_targets(targets.prototypes, membership([[]] * N, V), s.geometry))
    assert terms.alignment == 0
    assert terms.total == terms.reconstruction + s.lambda_sp * terms.sparsity
    terms.total.backward()
    assert all(weights.grad.isfinite().all() for weights in model.parameters())
    assert not model.head.grad.any()


@pytest.mark.parametrize("c", [0.5, 1.0, 2.0])
@pytest.mark.parametrize("norm", [0.0, 10.0, 1000.0])
def test_large_float32_head_outputs_stay_inside_with_finite_gradients(norm, c):
    outputs = (norm * torch.tensor([[0.6, 0.8]])).requires_grad_()
    points = losses.place(outputs, c)
    loss = losses.sample(points, torch.tensor([[0.3, -0.1]]).double(), torch.tensor([True]), c)
    loss.backward()
    assert points.norm() <= (1 - 1e-5) / c**0.5 + 1e-12
    assert loss.isfinite() and outputs.grad.isfinite().all()


@pytest.mark.parametrize("c", [None, 1.0])
@pytest.mark.parametrize("value", [0.0, 0.4])
def test_a_point_on_its_target_has_no_loss_and_no_gradient(value, c):
    q = torch.full((1, 3), value, dtype=torch.float64, requires_grad=True)
    loss = losses.sample(q, q.detach(), torch.tensor([True]), c)
    loss.backward()
    assert loss == 0 and not q.grad.any()


@pytest.mark.parametrize(("norm", "c"), [(1.2, 1.0), (0.9, 2.0)])
def test_embeddings_outside_the_ball_are_refused(norm, c):
    with pytest.raises(HarpError):
        make_targets(torch.tensor([[norm, 0.0]]).double(), membership([[0]], 1), c)


@pytest.mark.parametrize("made_at", [None, 2.0])
def test_targets_from_another_geometry_are_refused(made_at):
    _, x, targets = problem(settings())
    targets = make_targets(targets.prototypes, membership([[0, 1]] * N, V), made_at)
    with pytest.raises(HarpError, match="made with the curvature"):
        Trainer(x.numpy(), settings(), targets=targets)


def test_the_target_of_two_concepts_is_their_midpoint_in_each_geometry():
    h, labels = torch.tensor([[0.9, 0.0], [0.0, 0.5]]).double(), membership([[0, 1], [1], []], 2)
    flat, curved = make_targets(h, labels, None), make_targets(h, labels, 1.0)
    middle = geoopt.PoincareBall(torch.tensor(1.0).double()).geodesic(torch.tensor(0.5), *h)
    torch.testing.assert_close(flat.means[:2], torch.stack([h.mean(0), h[1]]))
    torch.testing.assert_close(curved.means[:2], torch.stack([middle, h[1]]), rtol=0, atol=1e-6)
    assert flat.mask.tolist() == curved.mask.tolist() == [True, True, False]


@pytest.mark.parametrize("c", [0.5, 2.0])
def test_nearest_ranks_by_the_poincare_distance(c):
    rng, ball = np.random.default_rng(0), geoopt.PoincareBall(torch.tensor(c).double())
    points, prototypes = (ball.expmap0(torch.from_numpy(rng.normal(size=(n, 3)))) for n in (30, 9))
    wanted = ball.dist(points[:, None], prototypes[None]).argsort(1)
    assert torch.equal(losses.nearest(points, prototypes, c, 99), wanted)
    assert not torch.equal(losses.nearest(points, prototypes, None, 99), wanted)


def test_assignment_entropy_is_in_nats_and_zero_on_collapse():
    assert str(assignment_entropy(torch.full((8,), 5)).item()) == "0.0"
    assert assignment_entropy(torch.tensor([0, 3, 7, 9] * 2)).item() == pytest.approx(np.log(4))


def test_without_its_weight_every_method_trains_the_plain_dictionary():
    each = [settings(method=m, lambda_s=0, lambda_c=0, epochs=2, batch_size=5) for m in METHODS]
    plain, *others = (train(problem(each[0])[1].numpy(), s, targets=problem(s)[2]) for s in each)
    for other in others:
        torch.testing.assert_close(other.dictionary.decoder, plain.dictionary.decoder)


def test_chosen_rows_meet_their_own_targets_and_no_other_row_is_read():
    s = settings(epochs=2, batch_size=5)
    _, x, targets = problem(s)
    padded, rows = np.full((3 * N, M), np.nan), 3 * np.random.default_rng(0).permutation(N)
    padded[rows] = x.numpy()
    torch.testing.assert_close(
        train(padded, s, targets=targets, rows=rows).head, train(x.numpy(), s, targets=targets).head
    )


def test_a_diverging_run_stops_and_names_the_epoch():
    with pytest.raises(HarpError, match=r"epoch \d+\. Lower lr"):
        train(problem(settings())[1].numpy(), settings(method="plain", lr=1e30, epochs=5))


def test_the_controls_keep_the_targets_and_remove_their_meaning():
    means = torch.arange(20.0).repeat_interleave(2)[:, None]
    targets = Targets(means, means, means[:, 0] > 4, None)
    shuffled = controls.shuffled(targets, np.arange(40) // 2)
    assert torch.equal(shuffled.means.sort(0).values, means)
    assert (shuffled.means != means).float().mean() > 0.7
    assert torch.equal(shuffled.mask, shuffled.means[:, 0] > 4)

    means = torch.tensor([[0.0], [0], [0], [1], [2], [2]])
    constant = controls.constant(Targets(means, means, means[:, 0] > 0, None))
    assert constant.means[constant.mask].tolist() == [[2.0]] * 3


def test_shuffled_targets_do_not_follow_how_often_a_patient_is_imaged():
    patients = np.repeat(np.arange(600), [1, 4] * 300)
    ill = torch.from_numpy(patients % 2.0)[:, None]
    shuffled = controls.shuffled(Targets(ill, ill, ill[:, 0] > 0, None), patients)
    assert abs(np.corrcoef(ill[:, 0], shuffled.means[:, 0])[0, 1]) < 0.1


def test_a_misspelt_reduction_is_refused():
    with pytest.raises(HarpError, match="Use mean or sum"):
        losses.reconstruction(torch.ones(2, 3), reduction="Mean")
