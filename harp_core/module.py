"""A dictionary as a torch module, to put inside a model."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn

from harp_core import HarpError

__all__ = ["DictionaryModule", "Weights"]


# `Dictionary` imports this module, and so cannot be named here.
@dataclass(frozen=True, kw_only=True)
class Weights(Protocol):
    """The fields of a `Dictionary`."""

    encoder: Tensor
    encoder_bias: Tensor
    decoder: Tensor
    decoder_bias: Tensor
    k: int | None
    threshold: Tensor | None


def _copy(weights: Tensor) -> Tensor:
    return weights.detach().clone(memory_format=torch.contiguous_format)


def _affine(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """In the wider of the two float types: rounded weights would choose other atoms."""
    if not x.is_floating_point() or x.shape[-1:] != weight.shape[1:]:
        raise HarpError(
            f"The dictionary takes floats of shape (..., {weight.shape[1]}) here, but was given "
            f"{x.dtype} of shape {tuple(x.shape)}. Use the layer that it was trained on, "
            "with the features or atoms as the last dimension."
        )
    wider = torch.promote_types(x.dtype, weight.dtype)
    return nn.functional.linear(x.to(wider), weight.to(wider), bias.to(wider))


class DictionaryModule(nn.Module):
    """Equation 1 with gradients, on a copy of a `Dictionary`'s weights.

    Each result has its input's float type. Move the module to the input's device with `to`.
    """

    threshold: Tensor | None

    def __init__(self, dictionary: Weights) -> None:
        super().__init__()
        self.k = dictionary.k
        self.encoder = nn.Parameter(_copy(dictionary.encoder))
        self.encoder_bias = nn.Parameter(_copy(dictionary.encoder_bias))
        self.decoder = nn.Parameter(_copy(dictionary.decoder))
        self.decoder_bias = nn.Parameter(_copy(dictionary.decoder_bias))
        threshold = dictionary.threshold
        self.register_buffer("threshold", None if threshold is None else _copy(threshold))

    def encode(self, x: Tensor) -> Tensor:
        """The dense (..., d) codes of (..., m) features."""
        codes = _affine(x, self.encoder, self.encoder_bias).relu()
        if self.threshold is not None:
            codes = codes * (codes > self.threshold)
        if self.k is not None:
            values, atoms = codes.topk(self.k, sorted=False)
            codes = torch.zeros_like(codes).scatter(-1, atoms, values)
        return codes.to(x.dtype)

    def decode(self, codes: Tensor) -> Tensor:
        """The (..., m) reconstructions of (..., d) codes."""
        return _affine(codes, self.decoder.T, self.decoder_bias).to(codes.dtype)

    def forward(self, x: Tensor) -> Tensor:
        """The (..., m) reconstructions of (..., m) features."""
        return self.decode(self.encode(x))
