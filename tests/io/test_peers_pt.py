"""Checkpoints that torch saved: dictionary_learning's are read, and others are named.

The real library wrote the fixtures; `make test-peers` also runs the library itself.
To write them again: `PYTHONPATH=.venv-peers .venv/bin/python tests/io/test_peers_pt.py`.
"""

import io
import json
import shutil
import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from harp_core import HarpError
from harp_tools.io.checkpoints import load_dictionary

FIXTURES = Path(__file__).parents[1] / "fixtures" / "peers" / "dictionary-learning"
CLASSES = {
    "AutoEncoder": ("dictionary", ()),
    "AutoEncoderNew": ("dictionary", ()),
    "GatedAutoEncoder": ("dictionary", ()),
    "JumpReluAutoEncoder": ("dictionary", ()),
    "AutoEncoderTopK": ("trainers.top_k", (3,)),
    "BatchTopKSAE": ("trainers.batch_top_k", (3,)),
    "MatryoshkaBatchTopKSAE": ("trainers.matryoshka_batch_top_k", (3, [2, 6])),
}


@torch.no_grad()
def write_with_library(name, folder):
    if (spec := find_spec("dictionary_learning")) is None:
        pytest.skip("dictionary_learning is not installed; `make test-peers` installs it")
    # Its `__init__` imports a language-model library that its dictionaries do not need.
    sys.modules.setdefault(spec.name, module_from_spec(spec))
    module, options = CLASSES[name]
    kind = getattr(import_module(f"{spec.name}.{module}"), name)
    model, generator = kind(4, 8, *options), torch.Generator().manual_seed(0)
    for weights in model.parameters():  # new models have zero biases, which would hide a bad fold
        weights.copy_(torch.randn(weights.shape, generator=generator))
    trainer = {"dict_class": name}
    if options:
        model.threshold.fill_(0.7)
        trainer["k"] = options[0]
    folder.mkdir(parents=True, exist_ok=True)
    torch.save(dict(model.state_dict()), folder / "ae.pt")
    (folder / "config.json").write_text(json.dumps({"trainer": trainer}))
    model, x = kind.from_pretrained(folder / "ae.pt"), torch.randn(12, 4, generator=generator)
    codes = model.encode(x)
    expected = {"x": x, "codes": codes, "decoded": model.decode(codes)}
    save_file(expected, folder / "expected.safetensors")


def assert_agrees(path, folder):
    dictionary, expected = load_dictionary(path), load_file(folder / "expected.safetensors")
    codes = dictionary.encode(expected["x"].numpy())
    assert 0 < codes.nnz < np.prod(codes.shape)
    np.testing.assert_allclose(codes.toarray(), expected["codes"], atol=2e-5, rtol=1e-5)
    np.testing.assert_allclose(dictionary.decode(codes), expected["decoded"], atol=2e-5, rtol=1e-5)


@pytest.mark.parametrize("name", CLASSES)
def test_a_stored_checkpoint_gives_its_librarys_codes(name, tmp_path):
    folder = shutil.copytree(FIXTURES / name, tmp_path / name)
    assert_agrees(folder, folder)
    (folder / "checkpoints").mkdir()
    assert_agrees(shutil.copy(folder / "ae.pt", folder / "checkpoints/ae_10.pt"), folder)
    (folder / "config.json").unlink()
    if name in ("AutoEncoderTopK", "BatchTopKSAE"):  # the same tensors
        with pytest.raises(HarpError, match=r"config\.json"):
            load_dictionary(folder)
    else:
        assert_agrees(folder / "ae.pt", folder)


@pytest.mark.parametrize("name", CLASSES)
def test_what_the_real_library_writes_loads_here(name, tmp_path):
    write_with_library(name, tmp_path)
    assert_agrees(tmp_path, tmp_path)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"threshold": torch.tensor(-1.0)}, "learnt its threshold"),
        ({"k": torch.tensor(4)}, "k = 4"),
        ({"b_dec": torch.zeros(5)}, "do not fit"),
        ({"W_skip": torch.eye(4)}, "tensor W_skip"),
        ({"optimizer": {}}, "--codes"),
    ],
)
def test_what_would_give_other_codes_is_refused(change, words, tmp_path):
    path = shutil.copytree(FIXTURES / "BatchTopKSAE", tmp_path / "run") / "ae.pt"
    torch.save(torch.load(path, weights_only=True) | change, path)
    with pytest.raises(HarpError, match=words):
        load_dictionary(path.parent)


@pytest.mark.parametrize("file", ["ae.pt", "weights.pt"])
def test_a_pickle_is_refused_and_never_run(file, tmp_path, monkeypatch):
    module, name = "vit_prisma", "VisionModelSAERunnerConfig"
    restored, library = [], ModuleType(module)
    kind = type(name, (), {"__module__": module, "__setstate__": restored.append})
    setattr(library, name, kind)
    monkeypatch.setitem(sys.modules, module, library)
    (settings := kind()).width = 4
    torch.save({"cfg": settings, "state_dict": {"W_enc": torch.eye(4)}}, tmp_path / file)
    for path in (tmp_path, tmp_path / file):
        with pytest.raises(HarpError, match=r"a format that we do not read.*--codes"):
            load_dictionary(path)
    assert not restored


def test_saevs_line_of_settings_is_refused(tmp_path):
    torch.save({"W_enc": torch.eye(4)}, weights := io.BytesIO())
    (tmp_path / "sae.pt").write_bytes(b'{"d_vit": 4, "exp_factor": 1}\n' + weights.getvalue())
    with pytest.raises(HarpError, match=r"do not read.*--codes"):
        load_dictionary(tmp_path)


if __name__ == "__main__":
    for name in CLASSES:
        write_with_library(name, FIXTURES / name)
