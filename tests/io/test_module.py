"""The torch module gives the codes of its dictionary, and of the library that trained it."""

import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load, load_file, save
from torch.func import functional_call

from harp_core import HarpError
from harp_core.settings import Settings
from harp_core.training import train
from harp_tools.io.checkpoints import load_dictionary, save_trained

PEERS = Path(__file__).parents[1] / "fixtures" / "peers"
FOLDERS = sorted(path.parent for path in PEERS.rglob("expected.safetensors"))
X = torch.randn(2, 3, 5, 16, generator=torch.Generator().manual_seed(0))
KINDS = {
    "topk": {},
    "standard": {"k": None},
    "jumprelu": {"k": None, "threshold": torch.linspace(-0.2, 1, 24)},
    "both": {"threshold": torch.linspace(-0.2, 1, 24)},
}


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ours")
    settings = Settings(method="plain", atoms=24, k=3, epochs=3, pre_bias=True, lr=0.02)
    save_trained(folder, train(X.flatten(0, 2).numpy(), settings))
    return load_dictionary(folder)


@pytest.fixture(params=KINDS)
def dictionary(request, ours):
    return replace(ours, **KINDS[request.param])


@torch.no_grad()
def test_it_agrees_with_the_dictionary_under_any_leading_dimensions(dictionary):
    module, codes = dictionary.module(), dictionary.encode(X.flatten(0, 2).numpy())
    assert 0 < codes.nnz < np.prod(codes.shape)
    dense = torch.tensor(codes.toarray()).view(2, 3, 5, 24)
    decoded = torch.tensor(dictionary.decode(codes)).view(X.shape)
    for part in (..., 0, (0, 0), (0, 0, 0), slice(0)):
        torch.testing.assert_close(module.encode(X[part]), dense[part])
        torch.testing.assert_close(module.decode(dense[part]), decoded[part])
        torch.testing.assert_close(module(X[part]), decoded[part])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64], ids=str)
def test_another_float_type_chooses_the_same_atoms(dictionary, dtype):
    module, x = dictionary.module(), X.to(dtype).flatten(0, 2)
    wanted = torch.tensor(dictionary.encode(x.float().numpy()).toarray()).to(dtype)
    torch.testing.assert_close(module.encode(x), wanted, atol=1e-5, rtol=0.01)
    assert module(x).dtype == module.to(dtype)(x).dtype == dtype


def test_gradients_match_finite_differences(dictionary):
    module = dictionary.module().double()
    names, weights = zip(*module.named_parameters(), strict=True)

    def call(x, *values):
        return functional_call(module, dict(zip(names, values, strict=True)), x)

    assert torch.autograd.gradcheck(
        call, (X[0].double().requires_grad_(), *weights), fast_mode=True
    )


def test_training_copying_and_moving_it_leave_the_dictionary_alone(dictionary):
    before, module = copy.deepcopy(vars(dictionary)), dictionary.module()
    twin, wanted = copy.deepcopy(module), module(X)
    for value in module.state_dict().values():
        value += 1
    assert not torch.allclose(module(X), wanted)
    module.load_state_dict(load(save(twin.state_dict())))
    assert torch.equal(module(X), wanted)
    assert module.to("meta")(X.to("meta")).is_meta
    torch.testing.assert_close(vars(dictionary), before, rtol=0, atol=0)


@pytest.mark.parametrize("x", [X[..., :15], X.long(), X[0, 0, 0, 0]], ids=["15", "int", "scalar"])
def test_what_does_not_fit_is_refused(ours, x):
    with pytest.raises(HarpError, match=r"floats of shape \(\.\.\., 16\)"):
        ours.module()(x)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_each_format_gives_its_librarys_codes(folder):
    module = load_dictionary(folder).module()
    expected = load_file(folder / "expected.safetensors")
    found = {"x": expected["x"], "codes": module.encode(expected["x"])}
    found["decoded"] = module(expected["x"])
    torch.testing.assert_close(found, expected, atol=2e-5, rtol=1e-5)


def steered(model, module, atom):
    """The model's output with 2 added to one atom's code, and what the layer's tokens gained."""
    gains = []

    def hook(layer, inputs, tokens):
        codes = module.encode(tokens)
        edited = codes.clone()
        edited[..., atom] += 2
        gains.append(module.decode(edited) - module.decode(codes))
        return module(tokens) + gains[0]

    pixels = torch.randn(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    with model.embeddings.register_forward_hook(hook):
        return model(pixels.to(model.dtype)).pooler_output, gains[0]


@pytest.mark.parametrize("folder", [None, *FOLDERS], ids=lambda f: f.name if f else "ours")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_it_steers_a_real_model_from_a_forward_hook(ours, folder, dtype):
    from transformers import Dinov2Config, Dinov2Model

    dictionary = load_dictionary(folder) if folder else ours
    shape = {"num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}
    torch.manual_seed(0)
    model = Dinov2Model(Dinov2Config(hidden_size=dictionary.decoder.shape[1], **shape)).to(dtype)
    module = dictionary.module()
    (output, gain), (other, _) = steered(model, module, 0), steered(model, module, 1)
    assert output.dtype == dtype
    assert not torch.allclose(output, other)
    wanted = 2 * dictionary.decoder[0].expand_as(gain)
    torch.testing.assert_close(gain.float(), wanted, rtol=0, atol=30 * torch.finfo(dtype).eps)
    output[:, 0].sum().backward()
    assert module.decoder.grad[0].any()
    assert model.embeddings.patch_embeddings.projection.weight.grad.any()
