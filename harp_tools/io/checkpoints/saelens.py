"""SAELens's folders, whose layout is ours too."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harp_core import HarpError
from harp_core.dictionary import Dictionary
from harp_tools.io.checkpoints.tensors import (
    CONFIG,
    checked_k,
    checked_weights,
    read_tensors,
    unsupported,
)

WEIGHTS = "sae_weights.safetensors"
AXES = {"W_enc": "md", "b_enc": "d", "W_dec": "dm", "b_dec": "m"}


def read(folder: Path, config: Mapping[str, Any]) -> Dictionary:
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
    tensors, axes = read_tensors(folder / WEIGHTS), dict(AXES)
    if architecture == "jumprelu":
        axes["threshold"] = "d"
        if "log_threshold" in tensors and "threshold" not in tensors:  # older training runs
            tensors["threshold"] = tensors.pop("log_threshold").float().exp()
    weights = checked_weights(folder / WEIGHTS, tensors, axes)
    encoder, bias = weights["W_enc"].T.contiguous(), weights["b_enc"]
    decoder, centre = weights["W_dec"], weights["b_dec"]
    if config.get("apply_b_dec_to_input", True):
        bias = bias - encoder @ centre
    k = checked_k(folder / CONFIG, k, len(decoder)) if architecture == "topk" else None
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
