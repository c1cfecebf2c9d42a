"""A registered method's own numbers, and what else its term can read."""

import json
import pickle
from copy import deepcopy
from dataclasses import asdict, dataclass, replace

import numpy as np
import pytest
import torch

from harp_core import HarpError, methods
from harp_core.settings import Settings
from harp_core.training import Trainer, train

X = np.random.default_rng(0).normal(size=(40, 6)).astype(np.float32)
SMALL = {"atoms": 8, "k": 2, "epochs": 2, "batch_size": 16}


def hinge(batch):
    return (batch.codes - batch.settings.margin).relu().pow(batch.settings.power).mean()


@pytest.fixture(autouse=True)
def _mine(monkeypatch):
    monkeypatch.setattr(methods, "TABLE", dict(methods.TABLE))
    methods.register("mine", term=hinge, parameters={"margin": 0.5, "power": 2})


def weights(method, **parameters):
    return train(X, Settings(method=method, parameters=parameters, **SMALL)).dictionary.encoder


def test_a_number_trains_as_if_it_were_written_in_the_term():
    methods.register("fixed", term=lambda batch: (batch.codes - 0.1).relu().pow(2).mean())
    assert torch.equal(weights("mine", margin=0.1), weights("fixed"))
    assert torch.equal(weights("mine"), weights("mine", margin=0.5))
    assert not torch.equal(weights("mine"), weights("fixed"))


def test_like_carries_the_numbers_and_one_may_be_the_weight():
    methods.register("named", like="mine", weight="pull", parameters={"pull": 1.0})
    methods.register("fixed", like="mine", weight=3.0)
    assert torch.equal(weights("named", pull=3, margin=0.2), weights("fixed", margin=0.2))


def test_settings_stay_values():
    given = {"margin": np.float32(1), "power": 3.0}
    settings = Settings(method="mine", parameters=given)
    given["margin"] = 9
    assert repr((settings.margin, settings.power)) == "(1.0, 3)"
    stored = Settings(**json.loads(json.dumps(asdict(settings))))
    assert len({settings, stored, deepcopy(settings), pickle.loads(pickle.dumps(settings))}) == 1
    assert settings != replace(settings, parameters={"margin": 2})
    assert not hasattr(Settings(), "margin")


SETTINGS = [name for name in dir(Settings()) if not name.startswith("_")]


@pytest.mark.parametrize("name", [*SETTINGS, "a b", "lambda", 3, None])
def test_a_bad_name_is_refused(name):
    with pytest.raises(HarpError, match="another name"):
        methods.register("other", term=hinge, parameters={name: 1.0})
        Settings(method="other")


def test_a_name_that_a_subclass_has_is_refused():
    @dataclass(frozen=True, kw_only=True)
    class Wider(Settings):
        margin: float = 1.0

    with pytest.raises(HarpError, match="margin is a setting"):
        Wider(method="mine")


@pytest.mark.parametrize("value", [float("nan"), float("inf"), "1", None, True, [1]])
def test_a_bad_value_is_refused(value):
    with pytest.raises(HarpError, match="margin is"):
        methods.register("other", term=hinge, parameters={"margin": value})
    with pytest.raises(HarpError, match="margin is"):
        Settings(method="mine", parameters={"margin": value})


def test_a_fraction_and_an_undeclared_name_are_refused():
    with pytest.raises(HarpError, match="whole number"):
        Settings(method="mine", parameters={"power": 2.5})
    with pytest.raises(HarpError, match="Did you mean margin"):
        Settings(method="mine", parameters={"margn": 1})
    with pytest.raises(HarpError, match="harp has no number 'margin'"):
        Settings(parameters={"margin": 1})


def test_the_step_counts_through_epochs_and_a_resume():
    seen = []
    methods.register(
        "ramp", term=lambda batch: seen.append(batch.step) or hinge(batch), like="mine"
    )
    first, second = (Trainer(X, Settings(method="ramp", **SMALL)) for _ in range(2))
    first.epoch()
    first.step(np.arange(4))
    second.restore(first.state())
    second.epoch()
    assert seen == list(range(7))


def test_a_term_that_starts_late_is_still_checked():
    methods.register("late", term=lambda batch: batch.codes.sum().detach() * batch.step)
    with pytest.raises(HarpError, match="no gradient"):
        weights("late")


def test_the_reconstruction_has_the_value_and_the_gradients_of_equation_1():
    def run(x_hat):
        methods.register("cubed", term=lambda batch: (x_hat(batch) - batch.x).abs().pow(3).mean())
        trainer = Trainer(X, Settings(method="cubed", **SMALL))
        steps = [trainer.step(np.arange(16)) for _ in range(3)]
        model = trainer.model
        return steps, [w.grad for w in (model.encoder, model.decoder, model.decoder_bias)]

    dense = run(lambda batch: batch.codes @ batch.decoder + batch.decoder_bias)
    torch.testing.assert_close(run(lambda batch: batch.reconstruction), dense, equal_nan=True)
