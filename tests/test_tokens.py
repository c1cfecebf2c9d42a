"""Features of (n, tokens, m): an image stays one row, and what cannot use them says so."""

import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from synthetic import write_data, write_photographs

import harp_core
from harp_core import HarpError, hierarchy, methods, metrics, poincare, probes, pursuit
from harp_core.anchors import fit_anchors
from harp_core.settings import Settings
from harp_core.targets import make_targets
from harp_core.training import Trainer, train
from harp_core.whitening import fit_whitening
from harp_tools.book import reproduce
from harp_tools.explain import explain, explain_with
from harp_tools.explain.classifier import HCEPClassifier
from harp_tools.io.checkpoints import export_sparsify, load_dictionary, roster
from harp_tools.io.data import load_data
from harp_tools.io.progress import silent
from harp_tools.study import Study
from harp_tools.train import train_dictionary

RNG = np.random.default_rng(0)
X = RNG.normal(1, 2, (30, 100, 6)).astype("f2")  # more tokens than one block holds
Y = np.arange(30)[:, None] % 3 == np.arange(3)
TARGETS = make_targets(poincare.expmap0(torch.from_numpy(RNG.normal(0, 0.3, (3, 4)))), Y, 1.0)
SMALL = Settings(method="plain", atoms=16, k=3, epochs=2, batch_size=200)


def to_tokens(folder, tokens=6):
    x = np.load(folder / "features.npy")[:, None]
    noise = np.random.default_rng(1).normal(0, 0.3, (len(x), tokens, x.shape[-1]))
    np.save(folder / "features.npy", (x + noise).astype("f2"))
    return folder


def batches_of(trainer):
    """What the model is given in one epoch, in raw units."""
    seen = []
    trainer.model.register_forward_pre_hook(lambda _, given: seen.append(given))
    trainer.epoch()
    return [((x * trainer.scale + trainer.shift).round().int().numpy(), aims) for x, aims in seen]


def numbered():
    """Each token holds its image's number and its own."""
    return np.stack(np.indices(X.shape[:2]), axis=-1).astype("f4")


def test_codes_and_errors_are_those_of_each_images_tokens():
    dictionary, rows, x = train(X, SMALL).dictionary, np.arange(29, 2, -1), X.astype("f4")
    codes = np.stack([dictionary.encode(image).toarray() for image in X[rows]])
    assert np.allclose(dictionary.encode(X, rows).toarray(), codes.max(1), atol=1e-5)
    assert np.allclose(dictionary.encode(X, rows, pool="mean").toarray(), codes.mean(1), atol=1e-5)
    rebuilt = codes @ dictionary.decoder.numpy() + dictionary.decoder_bias.numpy()
    missed, spread = metrics.squared_errors(dictionary, X, rows)
    assert np.allclose(missed, np.square(x[rows] - rebuilt).mean((1, 2)), rtol=1e-4)
    assert np.allclose(spread, np.square(x[rows] - x[rows].mean((0, 1))).mean((1, 2)), rtol=1e-4)
    with pytest.raises(HarpError, match="max or mean"):
        dictionary.encode(X, pool="sum")


def test_a_plain_run_equals_that_on_the_training_images_tokens_as_rows():
    rows = np.arange(0, 30, 2)
    ours, flat = train(X, SMALL, rows=rows), train(X[rows].reshape(-1, 6), SMALL)
    assert len(ours.history) == 2 * 8
    assert torch.allclose(ours.dictionary.decoder, flat.dictionary.decoder, atol=1e-5)


@pytest.mark.parametrize("method", ["plain", "atom-poincare"])
def test_an_epoch_mixes_every_training_token_once(method):
    rows, settings = np.arange(0, 30, 2), replace(SMALL, method=method)
    seen = batches_of(Trainer(numbered(), settings, targets=TARGETS.take(rows), rows=rows))
    tokens = np.concatenate([x for x, _ in seen])
    assert sorted(tokens.tolist()) == numbered()[rows].reshape(-1, 2).tolist()
    assert all(len(np.unique(x[:, 0])) == len(rows) for x, _ in seen)


def test_harp_takes_several_whole_images_with_their_own_targets():
    seen = batches_of(Trainer(numbered(), replace(SMALL, method="harp"), targets=TARGETS))
    assert [len(x) for x, _ in seen] == [8, 8, 7, 7]
    assert sorted(np.concatenate([x[:, 0, 0] for x, _ in seen])) == list(range(30))
    for x, aims in seen:
        assert (x == numbered()[x[:, 0, 0]]).all()
        assert torch.equal(aims.means, TARGETS.means[x[:, 0, 0]])


@pytest.mark.parametrize("dense", [None, torch.float32])
def test_harps_term_and_gradient_are_those_of_the_pooled_code(dense):
    trainer = Trainer(X, replace(SMALL, method="harp"), targets=TARGETS)
    trainer.epoch()
    model, x = trainer.model, (torch.from_numpy(X).float() - trainer.shift) / trainer.scale
    model.dense = dense
    term = model(x, TARGETS).alignment
    before = (x @ model.encoder.T + model.encoder_bias).relu()
    pooled = (before * (before >= before.topk(3).values[..., -1:])).amax(1)
    points = poincare.expmap0(pooled @ model.head / 100**0.5 + model.head_bias)
    naive = poincare.squared_distance(points, TARGETS.means, 1.0).mean()
    ours, theirs = (torch.autograd.grad(value, model.encoder)[0] for value in (term, naive))
    assert torch.allclose(term, naive, rtol=1e-4) and torch.allclose(ours, theirs, atol=1e-6)
    trained = trainer.result()  # the saved head reads `encode`'s codes
    assert torch.allclose(trained.points(trained.dictionary.encode(X)), points, atol=1e-4)


def test_a_users_term_sees_a_code_and_a_target_for_each_image():
    shapes = set()

    def term(batch):
        shapes.add((batch.x.shape, batch.reconstruction.shape, batch.codes.shape))
        return (batch.project(batch.head) - batch.targets).square().mean()

    methods.register("own", targets=lambda s: s.labels.toarray() * 1.0, term=term, head="sample")
    harp_core.fit(X[:24], Y[:24], method="own", atoms=16, k=3, epochs=1)
    assert shapes == {((8, 100, 6), (8, 100, 6), (8, 16))}


def test_training_holds_no_copy_of_the_file(tmp_path):
    np.save(tmp_path / "x.npy", RNG.random((100, 512, 128), np.float32))
    features = np.load(tmp_path / "x.npy", mmap_mode="r")
    train(X, SMALL)  # so that imports are not counted
    tracemalloc.start()
    trained = train(features, replace(SMALL, epochs=1, batch_size=1024))
    metrics.squared_errors(trained.dictionary, features)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < features.nbytes / 3


@pytest.mark.parametrize("method", ["plain", "harp", "atom-euclidean"])
def test_harp_train_resumes_exactly_and_knows_its_images(tiny, data_folder, tmp_path, method):
    data, lines = load_data(to_tokens(data_folder)), []
    for out, epochs in (("whole", 3), ("parts", 1), ("parts", 3)):
        given = tiny | {"epochs": epochs, "batch_size": 60}
        trained = train_dictionary(
            data_folder, method, tmp_path / out, parameters=given, progress=lines.append
        )
    whole, said = load_dictionary(tmp_path / "whole"), "\n".join(lines)
    assert torch.equal(whole.encoder, trained.dictionary.encoder)
    assert "120 training images of 6 tokens make 12 steps in an epoch, and 36 in all" in said
    assert len(trained.history) == 36 and ("On 20 val rows" in said) == (method == "harp")
    assert json.loads((tmp_path / "whole/harp.json").read_text())["inputs"]["tokens"] == 6
    export_sparsify(whole, tmp_path / "export")
    codes = load_dictionary(tmp_path / "export").encode(data.features).toarray()
    assert np.allclose(codes, whole.encode(data.features).toarray(), atol=1e-4)

    again = (data.features[::-1] * np.float32(1.001)).copy()  # encoded anew, in another order
    then = roster.read(tmp_path / "whole")
    parts, absent = roster.find(then, replace(data, features=again), silent)
    assert (parts == data.split[::-1]).all() and not absent


@pytest.mark.parametrize(
    ("stated", "grid"),
    [([2, 3], (2, 3)), (None, None), ([1, 5], None), ([-2, -3], None), (6, None)],
)
def test_a_grid_counts_only_if_it_holds_the_tokens(data_folder, stated, grid):
    (to_tokens(data_folder) / "features.json").write_text(json.dumps({"grid": stated}))
    data = load_data(data_folder)
    assert (data.tokens, data.grid) == (6, grid)
    assert any("grid" in note for note in data.notes) == bool(stated and not grid)


def test_a_token_that_is_not_finite_names_its_image(data_folder):
    x = np.load(to_tokens(data_folder) / "features.npy")
    x[7, 5, 3] = np.nan
    np.save(data_folder / "features.npy", x)
    with pytest.raises(HarpError, match="'r7'"):
        _ = load_data(data_folder).fingerprint
    pd.DataFrame({"id": ["r7"]}).to_csv(data_folder / "unreadable.csv", index=False)
    assert load_data(data_folder).fingerprint


def test_commands_that_take_one_vector_refuse_before_writing(tiny, tmp_path):
    write_photographs(photographs := tmp_path / "photographs")
    explain(photographs, None, model := tmp_path / "model")
    to_tokens(photographs)
    tokens, out = str(to_tokens(write_data(tmp_path / "tokens"))), tmp_path / "out"
    calls = [
        lambda: explain(photographs, None, out),
        lambda: explain_with(model, photographs, out),
        lambda: Study("own", tiny | {"data": tokens}),
        lambda: Study("own", tiny | {"external": tokens}),
        lambda: Study("own", tiny).variant(data=tokens).data,
        lambda: reproduce(["fragmentation"], parameters={"data": tokens}, out=out),
        lambda: reproduce(["classifier"], parameters={"photographs": str(photographs)}, out=out),
        lambda: train_dictionary(tokens, "anchored", out, parameters=tiny),
        lambda: train_dictionary(tokens, "supervised", out, parameters=tiny),
    ]
    for call in calls:
        with pytest.raises(HarpError, match=r"one vector for each.*(--pooling none|pooled)"):
            call()
        assert not out.exists()


@pytest.mark.parametrize(
    "call",
    [
        lambda: fit_anchors(X, Y),
        lambda: hierarchy.unit_rows(X),
        lambda: hierarchy.class_means(X, Y, unit=False),
        lambda: fit_whitening(X, Y.argmax(1)),
        lambda: pursuit.omp(X, np.eye(6), sparsity=2),
        lambda: probes.logistic(X, Y, X, Y),
        lambda: HCEPClassifier().fit(X, Y.argmax(1)),
    ],
)
def test_calls_that_take_one_vector_name_the_remedy(call):
    with pytest.raises(HarpError, match=r"features\.mean"):
        call()
