"""Checkpoints pass between us, SAELens and sparsify with their codes unchanged.

The real libraries wrote the fixtures; `make test-peers` also runs the libraries themselves.
To write the fixtures again: `PYTHONPATH=.venv-peers .venv/bin/python tests/io/test_peers.py`.
"""

import json
import shutil
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from safetensors.torch import load, save_file

from harp_core import HarpError
from harp_core.settings import Settings
from harp_core.training import train
from harp_tools.cli.train import export
from harp_tools.io.checkpoints import export_sparsify, load_dictionary, save_trained

FIXTURES = Path(__file__).parents[1] / "fixtures" / "peers"
WEIGHTS, EXPECTED = "sae_weights.safetensors", "expected.safetensors"
X = np.random.default_rng(0).normal(3, 2, (40, 6)).astype("f4")
SAELENS = {
    "topk": ("TopKSAE", {"k": 3}),
    "topk-rescaled": ("TopKTrainingSAE", {"k": 3, "rescale_acts_by_decoder_norm": True}),
    "standard-float16": ("StandardSAE", {"dtype": "float16", "apply_b_dec_to_input": False}),
    "jumprelu-float64": ("JumpReLUSAE", {"dtype": "float64"}),
}
SPARSIFY = {"sparsify": torch.float32, "sparsify-bfloat16": torch.bfloat16}
CASES = [*SAELENS, *SPARSIFY]
ARCHITECTURES = "gated batchtopk transcoder skip_transcoder"
NORMALISATIONS = "layer_norm constant_norm_rescale expected_average_only_in covariance_whitening"
OLD_TOPK = {"activation_fn_str": "topk", "activation_fn_kwargs": {"k": 3}}
LEGACY = [
    ("topk", OLD_TOPK | {"architecture": "standard", "sae_lens_version": "5.0.0"}),
    ("topk", {"activation_fn": "topk", "activation_fn_kwargs": {"k": 3}}),
    ("standard-float16", {"apply_b_dec_to_input": False, "normalize_activations": False}),
]


def library(name):
    """Skips only where it is absent: a broken installation fails."""
    if find_spec(name) is None:
        pytest.skip(f"{name} is not installed; `make test-peers` installs it")
    return import_module(name)


@torch.no_grad()
def run_library(folder, x):
    """What the library that owns the format makes of a folder, computing in float32."""
    if (folder / WEIGHTS).exists():
        model = library("sae_lens").SAE.load_from_disk(folder, dtype="float32")
        codes = model.encode(x)
        return {"x": x, "codes": codes, "decoded": model.decode(codes)}
    model = library("sparsify").Sae.load_from_disk(folder).float()
    values, atoms, _ = model.encode(x)
    codes = torch.zeros(len(x), model.num_latents).scatter(1, atoms, values)
    return {"x": x, "codes": codes, "decoded": model.decode(values, atoms)}


@torch.no_grad()
def write_with_library(case, folder):
    if case in SAELENS:
        peer, (name, options) = library("sae_lens"), SAELENS[case]
        model = getattr(peer, name)(getattr(peer, f"{name}Config")(d_in=4, d_sae=8, **options))
    else:
        peer = library("sparsify")
        model = peer.Sae(4, peer.SaeConfig(expansion_factor=2, k=3), dtype=SPARSIFY[case])
    generator = torch.Generator().manual_seed(0)
    for weights in model.parameters():  # new models have zero biases, which would hide a bad fold
        weights.copy_(torch.randn(weights.shape, generator=generator))
    (model.save_model if case in SAELENS else model.save_to_disk)(folder)
    save_file(run_library(folder, torch.randn(12, 4, generator=generator)), folder / EXPECTED)


def read(path):
    return load(path.read_bytes())


def assert_agrees(dictionary, expected):
    codes = dictionary.encode(expected["x"].numpy())
    assert 0 < codes.nnz < np.prod(codes.shape)
    np.testing.assert_array_equal(codes.toarray() > 0, expected["codes"] > 0)
    np.testing.assert_allclose(codes.toarray(), expected["codes"], atol=2e-5)
    np.testing.assert_allclose(dictionary.decode(codes), expected["decoded"], atol=2e-5)


def copy(case, tmp_path, **changes):
    folder = shutil.copytree(FIXTURES / case, tmp_path / case)
    config = json.loads((folder / "cfg.json").read_text())
    (folder / "cfg.json").write_text(json.dumps(config | changes))
    return folder


def legacy(case, config, tmp_path):
    """The same weights, described as SAELens did before 6.0."""
    folder = copy(case, tmp_path)
    config = config | {"d_in": 4, "d_sae": 8, "dtype": "float32", "hook_point": "blocks.0"}
    (folder / "cfg.json").write_text(json.dumps(config))
    save_file(read(folder / WEIGHTS) | {"scaling_factor": torch.ones(8)}, folder / WEIGHTS)
    return folder


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ours")
    settings = Settings(method="plain", atoms=10, k=3, epochs=3, pre_bias=True, lr=0.02)
    save_trained(folder, train(X, settings))
    return folder


@pytest.mark.parametrize("case", CASES)
def test_a_stored_checkpoint_gives_its_librarys_codes(case):
    assert_agrees(load_dictionary(FIXTURES / case), read(FIXTURES / case / EXPECTED))


@pytest.mark.parametrize(("case", "config"), LEGACY)
def test_a_legacy_configuration_gives_the_same_codes(case, config, tmp_path):
    assert_agrees(load_dictionary(legacy(case, config, tmp_path)), read(FIXTURES / case / EXPECTED))


@pytest.mark.parametrize(
    ("case", "key", "value", "named"),
    [
        *[("topk", "architecture", name, name) for name in ARCHITECTURES.split()],
        *[("topk", "normalize_activations", name, name) for name in NORMALISATIONS.split()],
        ("topk", "activation_fn_str", "tanh-relu", "tanh-relu"),
        ("topk", "normalize_activations", True, "normalize_activations"),
        ("topk", "architecture", "jumprelu", "lacks the tensor threshold"),
        ("jumprelu-float64", "architecture", "standard", "holds the tensor threshold"),
        ("sparsify", "activation", "groupmax", "groupmax"),
        ("sparsify", "skip_connection", True, "skip_connection"),
        ("sparsify", "transcode", True, "transcode"),
        ("sparsify", "signed", True, "signed"),
        ("sparsify", "k", 9, "k = 9"),
    ],
)
def test_what_cannot_be_folded_is_refused_by_name(case, key, value, named, tmp_path):
    with pytest.raises(HarpError, match=f" {named}"):
        load_dictionary(copy(case, tmp_path, **{key: value}))


@pytest.mark.parametrize("name", ["W_skip", "scaling_factor"])
def test_a_tensor_that_would_be_ignored_is_refused(name, tmp_path):
    path = copy("topk", tmp_path) / WEIGHTS
    save_file(read(path) | {name: torch.full((8,), 2.0)}, path)
    with pytest.raises(HarpError, match=f"tensor {name}"):
        load_dictionary(path.parent)


def logged(tmp_path):
    """JumpReLU as SAELens once trained it, with the thresholds' logarithms."""
    path = copy("jumprelu-float64", tmp_path) / WEIGHTS
    weights = read(path)
    weights["log_threshold"] = weights.pop("threshold")
    save_file(weights, path)
    return path.parent


def test_logarithms_of_thresholds_are_read(tmp_path):
    stored = read(FIXTURES / "jumprelu-float64" / WEIGHTS)["threshold"]
    assert torch.allclose(load_dictionary(logged(tmp_path)).threshold, stored.exp().float(), 1e-6)


@torch.no_grad()
def test_the_real_saelens_reads_logarithms_of_thresholds_as_we_do(tmp_path):
    folder, x = logged(tmp_path), torch.tensor(X[:, :4])
    model = library("sae_lens").JumpReLUTrainingSAE.load_from_disk(folder, dtype="float32")
    codes = model.encode(x)
    assert_agrees(load_dictionary(folder), {"x": x, "codes": codes, "decoded": model.decode(codes)})


def test_an_atom_of_no_length_is_silent_when_rescaled(tmp_path):
    path = copy("topk-rescaled", tmp_path) / WEIGHTS
    weights = read(path)
    weights["W_dec"][0] = 0
    save_file(weights, path)
    dictionary = load_dictionary(path.parent)
    assert dictionary.norms[0] == dictionary.encode(X[:, :4]).toarray()[:, 0].max() == 0


def test_an_ambiguous_folder_is_explained(tmp_path):
    folder = copy("sparsify", tmp_path)
    with pytest.raises(HarpError, match=r"such as .*sparsify"):
        load_dictionary(tmp_path)
    shutil.copy(FIXTURES / "topk" / WEIGHTS, folder)
    with pytest.raises(HarpError, match="has both"):
        load_dictionary(folder)


@pytest.mark.parametrize("case", ["topk-rescaled", "standard-float16", "sparsify"])
def test_the_command_exports_the_same_codes(case, tmp_path):
    arguments = [str(FIXTURES / case), "--to", "sparsify", "--out", str(tmp_path)]
    result = CliRunner().invoke(export, arguments, catch_exceptions=False)
    assert (result.exit_code, result.output) == (0, f"{tmp_path}\n")
    assert_agrees(load_dictionary(tmp_path), read(FIXTURES / case / EXPECTED))


def test_tied_weights_are_exported(ours, tmp_path):
    dictionary = load_dictionary(ours)
    export_sparsify(replace(dictionary, decoder=dictionary.encoder), tmp_path)
    assert torch.equal(load_dictionary(tmp_path).decoder, dictionary.encoder)


def test_an_export_loses_neither_thresholds_nor_its_source(ours, tmp_path):
    with pytest.raises(HarpError, match="JumpReLU"):
        export_sparsify(load_dictionary(FIXTURES / "jumprelu-float64"), tmp_path)
    with pytest.raises(HarpError, match="not empty"):
        export_sparsify(load_dictionary(ours), ours)


@pytest.mark.parametrize("case", CASES)
def test_what_the_real_library_writes_loads_here(case, tmp_path):
    write_with_library(case, tmp_path)
    assert_agrees(load_dictionary(tmp_path), read(tmp_path / EXPECTED))


@pytest.mark.parametrize(("case", "config"), LEGACY)
def test_the_real_saelens_reads_a_legacy_configuration_as_we_do(case, config, tmp_path):
    folder = legacy(case, config, tmp_path)
    assert_agrees(load_dictionary(folder), run_library(folder, torch.tensor(X[:, :4])))


def test_our_folder_loads_in_the_real_saelens_as_it_is(ours):
    assert_agrees(load_dictionary(ours), run_library(ours, torch.tensor(X)))


@pytest.mark.parametrize("k", [3, None])
def test_our_export_loads_in_the_real_sparsify(ours, k, tmp_path):
    dictionary = replace(load_dictionary(ours), k=k)
    export_sparsify(dictionary, tmp_path)
    assert_agrees(dictionary, run_library(tmp_path, torch.tensor(X)))


if __name__ == "__main__":
    for case in CASES:
        write_with_library(case, FIXTURES / case)
