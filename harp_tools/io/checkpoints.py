"""Dictionary folders. Ours are SAELens's two files, with our head and settings beside them.

SAELens's and sparsify's own are read too, with their options folded into the weights.
"""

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
from harp_core.methods import find
from harp_core.settings import Settings
from harp_core.training import Trained, Trainer
from harp_tools.io.files import (
    blaming,
    read_json,
    reading,
    recover_folder,
    whole_folder,
    write_json,
)

__all__ = ["export_sparsify", "load_dictionary", "load_trained", "save_trained"]

KIND = "dictionary"
WEIGHTS, HEAD, STATE = "sae_weights.safetensors", "head.safetensors", "trainer.safetensors"
CONFIG, ABOUT = "cfg.json", "harp.json"
SPARSIFY_WEIGHTS = "sae.safetensors"
SUPPORTED = "Give a TopK, standard or JumpReLU autoencoder, or codes from its own library."


def read_tensors(path: Path, *names: str) -> dict[str, Tensor]:
    """A safetensors file that must hold `names`."""
    try:
        with reading(path, "Copy the whole folder."):
            tensors = load(path.read_bytes())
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
    """Write a dictionary's folder whole, in place of an earlier one of ours.

    ``inputs`` is any JSON that says what it was trained on. ``state`` is the trainer's, to resume.
    """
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
        write_json(staged / CONFIG, config)
        write_json(staged / ABOUT, about)
        write_tensors(staged / WEIGHTS, weights)
        write_tensors(staged / HEAD, head)
        if state is not None:
            write_tensors(staged / STATE, state)


def export_sparsify(dictionary: Dictionary, folder: str | Path) -> None:
    """Write a folder from which sparsify's ``Sae.load_from_disk`` gives the same codes."""
    if dictionary.threshold is not None:
        raise HarpError("sparsify has no JumpReLU thresholds. Export a TopK dictionary.")
    atoms, width = dictionary.encoder.shape
    config = {
        "activation": "topk",
        "d_in": width,
        "num_latents": atoms,
        "k": dictionary.k or atoms,  # the top d of d is a plain ReLU
        "normalize_decoder": False,
        "skip_connection": False,
        "transcode": False,
    }
    weights = {
        "encoder.weight": dictionary.encoder,
        # sparsify always subtracts b_dec from its input, so the bias adds that back.
        "encoder.bias": dictionary.encoder_bias + dictionary.encoder @ dictionary.decoder_bias,
        "W_dec": dictionary.decoder.clone(),  # safetensors refuses tied weights
        "b_dec": dictionary.decoder_bias,
    }
    with whole_folder(folder, "sparsify") as staged:
        write_json(staged / CONFIG, config)
        write_tensors(staged / SPARSIFY_WEIGHTS, weights)


def load_dictionary(folder: str | Path) -> Dictionary:
    """The dictionary in a folder of ours, SAELens's or sparsify's, as float32."""
    recover_folder(folder)
    folder = Path(folder)
    if not (folder / CONFIG).is_file():
        inner = next(iter(sorted(folder.glob(f"*/{CONFIG}"))), None)  # one for each hookpoint
        example = f", such as {inner.parent}" if inner else ""
        raise HarpError(f"{folder} has no {CONFIG}. Give the folder of a dictionary{example}.")
    found = [name for name in (WEIGHTS, SPARSIFY_WEIGHTS) if (folder / name).exists()]
    if len(found) != 1:
        raise HarpError(
            f"{folder} must hold either {WEIGHTS} (ours, SAELens's) or {SPARSIFY_WEIGHTS} "
            f"(sparsify's), but has {'both' if found else 'neither'}. Copy the folder again."
        )
    read = read_saelens if found == [WEIGHTS] else read_sparsify
    return read(folder, read_json(folder / CONFIG))


def read_saelens(folder: Path, config: Mapping[str, Any]) -> Dictionary:
    """Absent keys take SAELens's own defaults."""
    architecture, k = config.get("architecture", "standard"), config.get("k")
    if architecture not in ("topk", "standard", "jumprelu"):
        raise unsupported(folder, f"the architecture {architecture}")
    # Before 6.0, TopK was an activation function of the standard architecture.
    activation = config.get("activation_fn_str", config.get("activation_fn", "relu"))
    if activation not in ("relu", "topk"):
        raise unsupported(folder, f"the activation function {activation}")
    if activation == "topk":
        architecture, options = "topk", config.get("activation_fn_kwargs")
        k = options.get("k", k) if isinstance(options, dict) else k
    # Either it is not linear, or its factor is not in the weights: SAELens clears it on folding.
    if (normalisation := config.get("normalize_activations")) not in (None, False, "none"):
        raise HarpError(
            f"{folder / CONFIG} sets normalize_activations to {normalisation}, which cannot be "
            "folded into these weights. Compute the codes with SAELens, and give those instead."
        )
    names = ["W_enc", "b_enc", "W_dec", "b_dec"] + ["threshold"] * (architecture == "jumprelu")
    weights = read_weights(folder / WEIGHTS, names)
    encoder, bias = weights["W_enc"].T.contiguous(), weights["b_enc"]
    decoder, centre = weights["W_dec"], weights["b_dec"]
    if config.get("apply_b_dec_to_input", True):
        bias = bias - encoder @ centre
    k = checked_k(folder, k, len(decoder)) if architecture == "topk" else None
    if k and config.get("rescale_acts_by_decoder_norm"):
        norms = decoder.norm(dim=1)
        encoder, bias = encoder * norms[:, None], bias * norms
        decoder = decoder / norms.where(norms > 0, 1)[:, None]
    return Dictionary(
        encoder=encoder,
        encoder_bias=bias,
        decoder=decoder,
        decoder_bias=centre,
        k=k,
        threshold=weights.get("threshold"),
    )


def read_sparsify(folder: Path, config: Mapping[str, Any]) -> Dictionary:
    if (activation := config.get("activation", "topk")) != "topk":
        raise unsupported(folder, f"the activation {activation}")
    for name in ("skip_connection", "transcode", "signed"):
        if config.get(name):
            raise unsupported(folder, name)
    names = ["encoder.weight", "encoder.bias", "W_dec", "b_dec"]
    weights = read_weights(folder / SPARSIFY_WEIGHTS, names)
    encoder, bias, decoder, centre = (weights[name] for name in names)
    k = checked_k(folder, config.get("k"), len(decoder))
    return Dictionary(
        encoder=encoder,
        encoder_bias=bias - encoder @ centre,
        decoder=decoder,
        decoder_bias=centre,
        k=k,
    )


def read_weights(path: Path, names: list[str]) -> dict[str, Tensor]:
    """Exactly these tensors, as float32, finite and of shapes that fit together."""
    tensors = read_tensors(path, *names)
    # Old SAELens saved a factor of ones. Any other tensor would change the codes or their use.
    for name in sorted(tensors.keys() - set(names)):
        if not (name.endswith("scaling_factor") and (tensors[name] == 1).all()):
            raise HarpError(f"{path} holds the tensor {name}, which is not supported. {SUPPORTED}")
    shape = tuple(tensors["W_dec"].shape)
    shapes = {"W_enc": shape[::-1], "encoder.weight": shape, "W_dec": shape, "b_dec": shape[1:]}
    for name in names:
        if len(shape) != 2 or tensors[name].shape != shapes.get(name, shape[:1]):
            raise HarpError(f"The tensors in {path} do not fit together. Copy it again.")
        if not tensors[name].is_floating_point():
            raise HarpError(f"{path} holds {name} as {tensors[name].dtype}. Save it as floats.")
    weights = {name: tensors[name].float() for name in names}
    if not all(torch.isfinite(value).all() for value in weights.values()):
        raise HarpError(f"{path} holds NaN or infinite weights. Retrain it.")
    return weights


def checked_k(folder: Path, k: object, atoms: int) -> int:
    if type(k) is not int or not 0 < k <= atoms:
        raise HarpError(f"{folder / CONFIG} has k = {k!r}. It must be from 1 to {atoms}.")
    return k


def unsupported(folder: Path, what: str) -> HarpError:
    return HarpError(f"{folder / CONFIG} asks for {what}, which is not supported. {SUPPORTED}")


def load_trained(folder: str | Path) -> Trained:
    """A dictionary that we trained, with its head, settings and history."""
    dictionary, folder = load_dictionary(folder), Path(folder)
    about = read_json(folder / ABOUT)
    head = read_tensors(folder / HEAD, "weight", "bias", "history")
    if isinstance(stored := about.get("settings"), dict) and isinstance(stored.get("method"), str):
        with blaming(folder / ABOUT):
            find(stored["method"])  # a user's own, whose file has not been imported
    try:
        settings, scale = Settings(**about["settings"]), float(about["scale"])
        if not isinstance(about.get("inputs", {}), dict):
            raise TypeError("inputs is not an object")
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise HarpError(f"{folder / ABOUT} is damaged ({error}). Copy it again.") from None
    inputs = dictionary.encoder.shape[settings.aligns == "atom"]
    if settings.aligns and head["weight"].shape != (inputs, *head["bias"].shape):
        raise misfit(folder / HEAD)
    return Trained(dictionary, settings, scale, head["weight"], head["bias"], head["history"])


def read_state(folder: Path, trainer: Trainer) -> dict[str, Tensor]:
    """The state from which a new `trainer` goes on. The optimiser does not check its shapes."""
    fresh = trainer.state()
    state = read_tensors(folder / STATE, *fresh)
    shapes = {name: value.shape for name, value in fresh.items()}
    shapes["history"] = state["history"].shape[:1] + fresh["history"].shape[1:]
    for number, weights in enumerate(trainer.model.parameters()):
        moments = {"step": torch.Size(), "exp_avg": weights.shape, "exp_avg_sq": weights.shape}
        named = {f"optimiser.{number}.{name}": shape for name, shape in moments.items()}
        if named.keys() & state.keys():  # weights that get no gradient have none
            shapes |= named
    if shapes != {name: value.shape for name, value in state.items()}:
        raise misfit(folder / STATE)
    if not 0 <= state["epochs"] <= len(state["history"]):
        raise misfit(folder / STATE)
    return state


def misfit(path: Path) -> HarpError:
    return HarpError(f"{path} does not fit the files beside it. Copy the folder again, or retrain.")
