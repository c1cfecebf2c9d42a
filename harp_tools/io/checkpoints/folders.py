"""The folders of SAELens, whose layout is ours too, and of sparsify: `cfg.json` and weights."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harp_core import HarpError
from harp_core.dictionary import Dictionary
from harp_tools.io.checkpoints.tensors import (
    AXES,
    CONFIG,
    checked_k,
    checked_weights,
    folded,
    read_tensors,
    unsupported,
    weights_digest,
    write_tensors,
)
from harp_tools.io.files import write_json
from harp_tools.io.outputs import Output

SAELENS, SPARSIFY, TRAINED_ON = "sae_weights.safetensors", "sae.safetensors", "harp_trained_on"


def read_saelens(folder: Path, config: Mapping[str, Any]) -> Dictionary:
    """The dictionary in a SAELens folder. Keys that `config` lacks take SAELens's defaults."""
    architecture, k = config.get("architecture", "standard"), config.get("k")
    if architecture not in ("topk", "standard", "jumprelu"):
        raise unsupported(folder / CONFIG, f"the architecture {architecture}")
    # Before 6.0, TopK was an activation function of the standard architecture.
    activation = config.get("activation_fn_str", config.get("activation_fn", "relu"))
    if activation not in ("relu", "topk"):
        raise unsupported(folder / CONFIG, f"the activation function {activation}")
    if activation == "topk":
        architecture, options = "topk", config.get("activation_fn_kwargs")
        k = options.get("k", k) if isinstance(options, dict) else k
    # Either it is not linear, or its factor is not in the weights: SAELens clears it on folding.
    if (normalisation := config.get("normalize_activations")) not in (None, False, "none"):
        raise HarpError(
            f"{folder / CONFIG} sets normalize_activations to {normalisation}, which cannot be "
            "folded into these weights. Compute the codes with SAELens, and give those instead."
        )
    tensors, axes = read_tensors(folder / SAELENS), dict(AXES)
    if architecture == "jumprelu":
        axes["threshold"] = "d"
        if "log_threshold" in tensors and "threshold" not in tensors:  # older training runs
            tensors["threshold"] = tensors.pop("log_threshold").float().exp()
    weights = checked_weights(folder / SAELENS, tensors, axes)
    weights["W_enc"] = weights["W_enc"].contiguous()
    k = checked_k(folder / CONFIG, k, len(weights["W_dec"])) if architecture == "topk" else None
    rescaled = bool(k and config.get("rescale_acts_by_decoder_norm"))
    return folded(weights, k, centred=config.get("apply_b_dec_to_input", True), rescaled=rescaled)


def read_sparsify(folder: Path, config: Mapping[str, Any]) -> Dictionary:
    if (activation := config.get("activation", "topk")) != "topk":
        raise unsupported(folder / CONFIG, f"the activation {activation}")
    for name in ("skip_connection", "transcode", "signed"):
        if config.get(name):
            raise unsupported(folder / CONFIG, name)
    axes = {"encoder.weight": "dm", "encoder.bias": "d", "W_dec": "dm", "b_dec": "m"}
    weights = checked_weights(folder / SPARSIFY, read_tensors(folder / SPARSIFY), axes)
    return folded(weights, checked_k(folder / CONFIG, config.get("k"), len(weights["W_dec"])))


def export_sparsify(
    dictionary: Dictionary,
    folder: str | Path,
    *,
    trained_on: str | None = None,
    overwrite: bool = False,
    reads: Sequence[str | Path] = (),
) -> None:
    """Write a folder from which sparsify's ``Sae.load_from_disk`` gives the same codes.

    Without ``overwrite``, it replaces only an export of this dictionary, and no path in ``reads``.
    ``trained_on``, which is ``tokens`` or ``pooled features``, is recorded for the audit.
    """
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
        TRAINED_ON: trained_on,  # sparsify drops the fields that it does not know
    }
    weights = {
        "encoder.weight": dictionary.encoder,
        # sparsify always subtracts b_dec from its input, so the bias adds that back.
        "encoder.bias": dictionary.encoder_bias + dictionary.encoder @ dictionary.decoder_bias,
        "W_dec": dictionary.decoder.clone(),  # safetensors refuses tied weights
        "b_dec": dictionary.decoder_bias,
    }
    origin = weights_digest(dictionary)
    output = Output(folder, "sparsify", origin=origin, reads=reads, overwrite=overwrite)
    with output.folder() as staged:
        write_json(staged / CONFIG, config)
        write_tensors(staged / SPARSIFY, weights)
