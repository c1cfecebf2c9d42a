"""A dictionary as a torch module, to put inside a model."""

import torch
from torch import Tensor, nn

from harp_core import HarpError

__all__ = ["DictionaryModule"]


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
    """Equation 1 with gradients, on a copy of the weights. Make one with `Dictionary.module`.

    Each result has its input's float type. Move the module to the input's device with `to`.
    """

    encoder: Tensor
    encoder_bias: Tensor
    decoder: Tensor
    decoder_bias: Tensor
    threshold: Tensor | None

    def __init__(self, k: int | None, threshold: Tensor | None, **weights: Tensor) -> None:
        super().__init__()
        self.k = k
        self.register_buffer("threshold", None if threshold is None else threshold.detach().clone())
        for name, values in weights.items():
            copy = values.detach().clone(memory_format=torch.contiguous_format)
            self.register_parameter(name, nn.Parameter(copy))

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
