"""sparsify's folders, read and written."""

from collections.abc import Mapping, Sequence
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
    weights_digest,
    write_tensors,
)
from harp_tools.io.files import write_json
from harp_tools.io.outputs import Output

WEIGHTS, TRAINED_ON = "sae.safetensors", "harp_trained_on"
AXES = {"encoder.weight": "dm", "encoder.bias": "d", "W_dec": "dm", "b_dec": "m"}


def read(folder: Path, config: Mapping[str, Any]) -> Dictionary:
    if (activation := config.get("activation", "topk")) != "topk":
        raise unsupported(folder / CONFIG, f"the activation {activation}")
    for name in ("skip_connection", "transcode", "signed"):
        if config.get(name):
            raise unsupported(folder / CONFIG, name)
    weights = checked_weights(folder / WEIGHTS, read_tensors(folder / WEIGHTS), AXES)
    encoder, bias, decoder, centre = weights.values()
    k = checked_k(folder / CONFIG, config.get("k"), len(decoder))
    return Dictionary(
        encoder=encoder,
        encoder_bias=bias - encoder @ centre,
        decoder=decoder,
        decoder_bias=centre,
        k=k,
    )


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
        write_tensors(staged / WEIGHTS, weights)
