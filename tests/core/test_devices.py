"""The GPU path: its mathematics on any machine, and the real thing where there is a GPU."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import sparse

from harp_core import HarpError, poincare, pursuit
from harp_core._devices import choose_device
from harp_core._graphs import Replayed
from harp_core.hierarchy import make_tree
from harp_core.model import Anchors, make_supervision, make_targets
from harp_core.ontology import Ontology
from harp_core.settings import METHODS, Settings
from harp_core.training import Trainer, train
from harp_tools.io.progress import announce_device

gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
# A graph that falls back would hide that it is wrong.
pytestmark = pytest.mark.filterwarnings("error:Training goes on without")
ROWS, WIDTH, CONCEPTS = 203, 32, 6  # 203 rows give batches of two sizes


def problem(method, **changes):
    rng = np.random.default_rng(0)
    labels = rng.random((ROWS, CONCEPTS)) < 0.3
    x = labels @ rng.normal(size=(CONCEPTS, WIDTH)) + rng.normal(0, 0.3, (ROWS, WIDTH))
    settings = Settings(method=method, atoms=48, k=6, batch_size=32, epochs=8, lr=3e-3, **changes)
    labels = sparse.csr_array(labels)
    if method == "supervised":
        return x, settings, make_supervision(labels, np.ones(ROWS, bool))
    if method == "anchored":
        return x, settings, Anchors(torch.eye(2, WIDTH), torch.zeros(2))
    points = poincare.expmap0(torch.from_numpy(rng.normal(0, 0.4, (CONCEPTS, 4))))
    return x, settings, make_targets(points, labels, settings.geometry)


def losses(trained):
    return trained.history[-14:, :3].mean(0).numpy()


@pytest.mark.parametrize("present", [False, True])
def test_auto_takes_a_gpu_only_where_there_is_one(monkeypatch, present):
    monkeypatch.setattr("harp_core._devices.gpu_fault", lambda: "" if present else "none")
    assert choose_device("auto").type == ("cuda" if present else "cpu")
    assert choose_device("cpu").type == "cpu"


def test_a_card_without_kernels_is_no_gpu(monkeypatch):
    def fail(*arguments, **options):
        raise RuntimeError("no kernel image is available")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail)
    assert choose_device("auto").type == "cpu"


def test_a_full_gpu_gets_a_remedy(monkeypatch):
    def fail(*arguments):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(Trainer, "step", fail)
    with pytest.raises(HarpError, match="Lower batch_size"):
        train(*problem("plain")[:2])


@pytest.mark.parametrize(("name", "message"), [("cuda", "no CUDA device"), ("tpu", "auto, cpu")])
def test_a_missing_device_is_named(monkeypatch, name, message):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    x, settings, _ = problem("plain")
    with pytest.raises(HarpError, match=message):
        train(x, settings, device=name)


@pytest.mark.parametrize("options", [{}, {"unit_atoms": True, "pre_bias": True}])
@pytest.mark.parametrize("method", METHODS)
def test_an_update_reads_nothing_back_from_its_device(monkeypatch, method, options):
    """A CUDA graph needs this. Meta tensors have no values, and refuse to mix with the CPU's."""
    monkeypatch.setattr("harp_core.training.choose_device", lambda name: torch.device("meta"))
    monkeypatch.setattr(Trainer, "_check", lambda *arguments: None)
    monkeypatch.setattr(torch.optim, "AdamW", lambda weights, lr, **_: torch.optim.SGD(weights, lr))
    x, settings, targets = problem(method, **options)
    trainer = Trainer(x, settings, targets=targets)
    assert trainer.step(np.arange(32)).is_meta
    assert trainer.model.encoder.grad.is_meta and trainer.model.dense == torch.bfloat16


@pytest.mark.parametrize("method", METHODS)
def test_bfloat16_products_follow_float32(method):
    x, settings, targets = problem(method)
    trainer = Trainer(x, settings, targets=targets)
    trainer.model.dense = torch.bfloat16
    for _ in range(settings.epochs):
        trainer.epoch()
    half, full = losses(trainer.result()), losses(train(x, settings, targets=targets))
    assert half[0] != full[0] and half == pytest.approx(full, rel=0.05)


@gpu
@pytest.mark.parametrize("options", [{}, {"lambda_aux": 0.03, "unit_atoms": True}])
@pytest.mark.parametrize("method", METHODS)
def test_a_gpu_trains_as_the_cpu_does(method, options):
    x, settings, targets = problem(method, **options)
    found, wanted = (train(x, settings, targets=targets, device=d) for d in ("cuda", "cpu"))
    assert losses(found) == pytest.approx(losses(wanted), rel=0.05)
    assert found.dictionary.encode(x).sum() == pytest.approx(
        wanted.dictionary.encode(x).sum(), rel=0.05
    )


@gpu
def test_the_graph_and_streamed_rows_change_nothing(monkeypatch):
    x, settings, targets = problem("harp")
    replayed = train(x, settings, targets=targets, device="cuda")
    monkeypatch.setattr("harp_core._graphs.WARM_UP", 10**6)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (0, 0))
    eager = train(x, settings, targets=targets, device="cuda")
    assert losses(replayed) == pytest.approx(losses(eager), rel=1e-3)


@gpu
@pytest.mark.parametrize("first", ["cuda", "cpu"])
def test_a_gpu_resumes_a_run_from_either_device(first):
    x, settings, targets = problem("harp")
    before, after = (Trainer(x, settings, targets=targets, device=d) for d in (first, "cuda"))
    for _ in range(4):
        before.epoch()
    after.restore(before.state())
    for _ in range(4):
        after.epoch()
    unbroken = train(x, replace(settings, epochs=8), targets=targets, device="cuda")
    assert losses(after.result()) == pytest.approx(losses(unbroken), rel=0.05)


@gpu
def test_pursuit_on_a_gpu_finds_the_same_codes():
    rng = np.random.default_rng(0)
    graph = Ontology.from_edges((f"n{v}", f"n{(v - 1) // 3}") for v in range(1, 40))
    means = {graph.index[f"n{v}"]: rng.normal(size=WIDTH) for v in range(13, 40)}
    tree, x = make_tree(graph, means), rng.normal(size=(50, WIDTH))
    for solve in (
        lambda device: pursuit.omp(x, tree.atoms, sparsity=3, device=device),
        lambda device: pursuit.beam(x, tree, device=device),
        lambda device: pursuit.exact(x, tree, device=device),
    ):
        found, wanted = solve("cuda"), solve("cpu")
        np.testing.assert_array_equal(found.atoms, wanted.atoms)
        np.testing.assert_allclose(found.values, wanted.values, atol=1e-3)


@pytest.mark.parametrize("method", ["plain", "harp"])
def test_bfloat16_on_a_cpu_follows_float32_and_is_not_its_default(method):
    x, settings, targets = problem(method)
    default, full, half = (
        losses(train(x, replace(settings, precision=precision), targets=targets))
        for precision in (None, "float32", "bfloat16")
    )
    assert default[0] == full[0] != half[0] and half == pytest.approx(full, rel=0.05)


@pytest.mark.parametrize(
    ("available", "error", "remedy"),
    [
        (True, "CUDA error: all CUDA-capable devices are busy or unavailable", "one job on it"),
        (True, "CUDA error: no kernel image is available", "a torch and a driver"),
        (False, "The NVIDIA driver on your system is too old", "a torch and a driver"),
    ],
)
def test_the_reason_for_no_gpu_is_given(monkeypatch, available, error, remedy):
    def fail(*arguments, **options):
        raise RuntimeError(f"{error}\nMany more lines.")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: available)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "init", fail)
    monkeypatch.setattr(torch, "ones", fail)
    said = []
    assert announce_device("auto", said.append) == "cpu"
    assert said == [f"Device: cpu. No GPU: {error}."]
    with pytest.raises(HarpError, match=rf"\({error}\).*{remedy}"):
        choose_device("cuda")


def faithful(update, inputs):
    return update


def stale(update, inputs):
    """Its inputs never reach it."""
    return lambda *values: update(*inputs)


def idle(update, inputs):
    """The right loss, and weights that do not move."""

    def replay(*values):
        weights = list(update.__self__.model.parameters())
        before = [w.detach().clone() for w in weights]
        output = update(*values)
        [w.data.copy_(old) for w, old in zip(weights, before, strict=True)]
        return output

    return replay


def broken(update, inputs):
    update(*inputs)
    raise RuntimeError("operation not permitted when stream is capturing")


@pytest.mark.parametrize("capture", [faithful, stale, idle, broken])
def test_a_graph_is_trusted_only_if_it_takes_the_ordinary_steps(monkeypatch, recwarn, capture):
    monkeypatch.setattr(torch.cuda, "Stream", lambda: None)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(Replayed, "_capture", staticmethod(capture))
    x, settings, targets = problem("harp")
    trainer = Trainer(x, settings, targets=targets)
    trainer._replayed = Replayed(trainer._changing)
    for _ in range(settings.epochs):
        trainer.epoch()
    warned = [w for w in recwarn if "without the CUDA graph" in str(w.message)]
    assert len(warned) == trainer._replayed.failed == (capture is not faithful)
    ordinary = train(x, settings, targets=targets)
    assert torch.equal(trainer.result().dictionary.decoder, ordinary.dictionary.decoder)
