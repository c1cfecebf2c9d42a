"""A dictionary folder: SAELens's two files, with our head and settings beside them."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from harp_core import HarpError, __version__
from harp_core.dictionary import Dictionary
from harp_core.settings import Settings
from harp_core.training import Trained
from harp_tools.io.files import read_json, recover_folder, whole_folder, write_json

__all__ = ["load_dictionary", "load_trained", "save_trained"]

KIND = "dictionary"
WEIGHTS, HEAD, STATE = "sae_weights.safetensors", "head.safetensors", "trainer.safetensors"
ABOUT = "harp.json"


def read_tensors(path: Path, *names: str) -> dict[str, Tensor]:
    """A safetensors file that must hold `names`."""
    try:
        tensors = load(path.read_bytes())
    except OSError as error:
        raise HarpError(f"Cannot read {path}: {error.strerror}. Copy the whole folder.") from None
    except SafetensorError:
        raise HarpError(f"{path} is cut short or damaged. Copy it again, or retrain.") from None
    if missing := [name for name in names if name not in tensors]:
        raise HarpError(f"{path} lacks the tensor {missing[0]}. Is it from another kind of model?")
    return tensors


def write_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    path.write_bytes(save({name: value.contiguous() for name, value in tensors.items()}))


def save_trained(
    folder: str | Path,
    trained: Trained,
    *,
    inputs: Mapping[str, Any] | None = None,
    state: Mapping[str, Tensor] | None = None,
) -> None:
    """Write the folder whole. `inputs` says what it was trained on; `state` lets it resume."""
    dictionary = trained.dictionary
    config = {
        "architecture": "topk",
        "d_in": dictionary.encoder.shape[1],
        "d_sae": dictionary.encoder.shape[0],
        "k": dictionary.k,
        "dtype": "float32",
        "device": "cpu",
        "apply_b_dec_to_input": False,
        "normalize_activations": "none",
        "rescale_acts_by_decoder_norm": False,
        "metadata": {"sae_lens_version": "6.0.0"},  # keeps SAELens off its legacy path
    }
    weights = {
        "W_enc": dictionary.encoder.T,
        "b_enc": dictionary.encoder_bias,
        "W_dec": dictionary.decoder,
        "b_dec": dictionary.decoder_bias,
    }
    about = {
        "harp_core_version": __version__,
        "settings": asdict(trained.settings),
        "scale": trained.scale,
        "inputs": dict(inputs or {}),
    }
    head = {"weight": trained.head, "bias": trained.head_bias, "history": trained.history}
    with whole_folder(folder, KIND) as staged:
        write_json(staged / "cfg.json", config)
        write_json(staged / ABOUT, about)
        write_tensors(staged / WEIGHTS, weights)
        write_tensors(staged / HEAD, head)
        if state is not None:
            write_tensors(staged / STATE, state)


def load_dictionary(folder: str | Path) -> Dictionary:
    """The dictionary in a folder. Its k comes from the file."""
    recover_folder(folder)
    folder = Path(folder)
    if not (folder / "cfg.json").is_file():
        raise HarpError(f"{folder} has no cfg.json. Give the folder of a dictionary.")
    config = read_json(folder / "cfg.json")
    tensors = read_tensors(folder / WEIGHTS, "W_enc", "b_enc", "W_dec", "b_dec")
    if config.get("architecture") != "topk" or not isinstance(config.get("k"), int):
        raise HarpError(f"{folder / 'cfg.json'} does not describe a TopK dictionary with its k.")
    switches = ("apply_b_dec_to_input", "rescale_acts_by_decoder_norm", "normalize_activations")
    for name in switches:
        if config.get(name) not in (None, False, "none"):
            raise HarpError(f"{folder / 'cfg.json'} sets {name}, which is not supported.")
    shape = tuple(tensors["W_dec"].shape)
    found = [tuple(tensors[name].shape) for name in ("W_enc", "b_enc", "b_dec")]
    if len(shape) != 2 or found != [shape[::-1], shape[:1], shape[1:]]:
        raise HarpError(f"The tensors in {folder / WEIGHTS} do not fit together. Copy it again.")
    if not 0 < config["k"] <= shape[0]:
        raise HarpError(f"{folder / 'cfg.json'} has k = {config['k']} for {shape[0]} atoms.")
    if not all(torch.isfinite(value).all() for value in tensors.values()):
        raise HarpError(f"{folder / WEIGHTS} holds NaN or infinite weights. Retrain it.")
    encoder = tensors["W_enc"].T.contiguous()
    return Dictionary(encoder, tensors["b_enc"], tensors["W_dec"], tensors["b_dec"], config["k"])


def load_trained(folder: str | Path) -> Trained:
    """A dictionary that we trained, with its head, settings and history."""
    dictionary, folder = load_dictionary(folder), Path(folder)
    about = read_json(folder / ABOUT)
    head = read_tensors(folder / HEAD, "weight", "bias", "history")
    try:
        settings, scale = Settings(**about["settings"]), float(about["scale"])
    except (KeyError, TypeError) as error:
        raise HarpError(f"{folder / ABOUT} is damaged ({error}). Copy it again.") from None
    return Trained(dictionary, settings, scale, head["weight"], head["bias"], head["history"])
