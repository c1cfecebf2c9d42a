"""The settings by which the paper can be read in other ways."""

import numpy as np
import pytest
import scipy.stats
import torch

from harp_core import HarpError, poincare
from harp_core.embedding import embed
from harp_core.model import Model
from harp_core.ontology import Ontology
from harp_core.settings import Settings
from harp_core.training import Trainer, train

X = 7 + 5 * np.random.default_rng(0).normal(size=(300, 24)).astype("f4")


def plain(**changes):
    return Settings(method="plain", atoms=16, k=4, epochs=2, batch_size=100, **changes)


def batches(settings, epochs):
    trainer, seen = Trainer(X, settings), []
    trainer.model.register_forward_pre_hook(lambda _, given: seen.append(given[0].clone()))
    for _ in range(epochs):
        trainer.epoch()
    return torch.cat(seen)


@pytest.mark.parametrize("centre", [True, False])
def test_the_model_sees_the_input_at_its_scale_and_the_dictionary_takes_raw_rows(centre):
    settings = plain(input_scale=0.3, centre=centre)
    assert batches(settings, 1).square().mean().sqrt() == pytest.approx(0.3, rel=1e-5)
    trainer = Trainer(X, settings)
    before = trainer.result()
    error = np.square(before.dictionary.decode(before.dictionary.encode(X)) - X).mean()
    assert trainer.step(np.arange(len(X)))[0] == pytest.approx(error / before.scale**2, rel=1e-4)


def test_noise_is_gaussian_fresh_and_a_share_of_the_scale():
    added = batches(plain(input_scale=0.3, noise=0.5), 2) - batches(plain(input_scale=0.3), 2)
    assert scipy.stats.kstest(added.ravel(), "norm", (0, 0.15)).pvalue > 0.01
    steps = np.corrcoef(added.reshape(6, -1))
    assert np.abs(steps - np.eye(6)).max() < 0.1


def test_a_noisy_run_resumes_exactly_and_leaves_the_features_alone():
    settings, features = plain(noise=0.5), X.copy()
    first, second = Trainer(features, settings), Trainer(features, settings)
    first.epoch()
    second.restore(first.state())
    second.epoch()
    assert torch.equal(second.result().dictionary.decoder, train(X, settings).dictionary.decoder)
    assert np.array_equal(features, X)


@pytest.mark.parametrize(("method", "inputs"), [("harp", 400), ("atom-euclidean", 100)])
def test_torchs_start_is_that_of_its_linear_layers(method, inputs):
    model = Model(100, 64, Settings(method=method, atoms=400, init="torch", head_init="torch"))
    torch.manual_seed(0)
    for name, fan_in, fan_out in (
        ("encoder", 100, 400),
        ("decoder", 400, 100),
        ("head", inputs, 64),
    ):
        layer = torch.nn.Linear(fan_in, fan_out)
        for ours, theirs in ((name, layer.weight), (f"{name}_bias", layer.bias)):
            values = getattr(model, ours).data.ravel(), theirs.data.ravel()
            assert scipy.stats.ks_2samp(*values).pvalue > 0.001, ours


@pytest.mark.parametrize("init", ["tied", "torch"])
def test_every_method_starts_from_one_dictionary_whatever_its_head(init):
    unaligned = Model(12, 0, Settings(method="plain", atoms=40, init=init))
    aligned = Model(12, 8, Settings(atoms=40, init=init, head_init="torch"))
    assert torch.equal(unaligned.encoder, aligned.encoder)
    assert torch.equal(unaligned.decoder, aligned.decoder)


@pytest.mark.parametrize(
    "wrong", [{"init": "xavier"}, {"head_init": "tied"}, {"input_scale": 0}, {"noise": -1}], ids=str
)
def test_a_wrong_reading_is_refused_by_name(wrong):
    with pytest.raises(HarpError, match=f"^{next(iter(wrong))} is"):
        Settings(**wrong)


def test_edges_alone_train_on_parents_and_treat_a_grandparent_as_unrelated():
    chain = Ontology.from_edges([("b", "a"), ("c", "b"), ("d", "c")])
    options = {"dimensions": 3, "negatives": 4, "epochs": 5}
    assert embed(chain, **options).losses == (), "every pair is related, so nothing can be told"
    found = embed(chain, edges_only=True, **options)
    assert found.losses[0] == pytest.approx(np.log(5), abs=0.05)
    assert found.losses[-1] < found.losses[0]
    flat = Ontology.from_edges([("b", "a"), ("c", "a"), ("e", "d")])  # here edges are all there is
    assert torch.equal(*(embed(flat, edges_only=e, **options).points for e in (True, False)))


def test_plain_rsgd_is_geoopts_at_a_constant_rate_on_the_summed_loss():
    # Each child has one negative, its sibling, so the reference needs no draws.
    tree = Ontology.from_edges([("a", "r"), ("b", "r")])
    a, b, r = map(tree.find, "abr")
    ball = poincare.ball(1.0)
    import geoopt

    start = np.random.default_rng(0).uniform(-1e-3, 1e-3, (3, 4))
    points = geoopt.ManifoldParameter(torch.from_numpy(start), manifold=ball)
    optimiser = geoopt.optim.RiemannianSGD([points], lr=0.05)
    for _ in range(6):
        distances = ball.dist(points[[a, b], None], points[torch.tensor([[r, b], [r, a]])])
        optimiser.zero_grad()
        (-(-distances).log_softmax(-1)[:, 0].sum()).backward()
        optimiser.step()
    options = {"dimensions": 4, "negatives": 1, "epochs": 6, "lr": 0.05, "sharpness": 1}
    torch.testing.assert_close(embed(tree, plain_rsgd=True, **options).points, points.data)
    assert not torch.allclose(embed(tree, **options).points, points.data, atol=1e-3)
