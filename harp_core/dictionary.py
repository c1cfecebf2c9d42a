"""A frozen sparse dictionary (HARP equation 1), with any input normalisation folded in."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from harp_core import HarpError
from harp_core._blocks import as_features, chunks, require_finite
from harp_core._largest import largest
from harp_core.module import DictionaryModule

__all__ = ["Dictionary"]


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ weightᵀ + bias, with no gradient. On AMD, oneDNN takes a fifth less time than MKL."""
    if not (x.is_cpu and x.dtype == torch.float32 and torch.backends.mkldnn.is_available()):
        return torch.nn.functional.linear(x, weight, bias).detach()
    with torch.no_grad():
        return torch.nn.functional.linear(x.to_mkldnn(), weight, bias).to_dense()


def top_k(x: Tensor, encoder: Tensor, bias: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Equation 1 on (n, m) rows: z = TopK(ReLU(Ex + b_E)), as (n, k) values and their atoms."""
    values, atoms = largest(linear(x, encoder, bias), k)
    return values.relu(), atoms  # ReLU keeps the order, so it can come last


def pool_codes(codes: sparse.csr_array, tokens: int, pool: str) -> sparse.csr_array:
    """(n × tokens, d) codes as (n, d): each atom's `max` or `mean` over an image's tokens."""
    found = codes.tocoo()
    pooled = np.zeros((codes.shape[0] // tokens, codes.shape[1]), codes.dtype)
    combine = np.maximum if pool == "max" else np.add
    combine.at(pooled, (found.row // tokens, found.col), found.data)
    return sparse.csr_array(pooled if pool == "max" else pooled / tokens)


@dataclass(frozen=True, eq=False, kw_only=True)
class Dictionary:
    """z = TopK(ReLU(Ex + b_E)) and x̂ = Dz + b_D, on raw features."""

    encoder: Tensor
    """E, (d, m)."""
    encoder_bias: Tensor
    """b_E, (d,)."""
    decoder: Tensor
    """The atoms as rows, (d, m)."""
    decoder_bias: Tensor
    """b_D, (m,)."""
    k: int | None
    """None keeps every positive activation, as a standard or JumpReLU dictionary does."""
    threshold: Tensor | None = None
    """(d,) JumpReLU's thresholds. An atom is silent unless it exceeds its own."""

    def encode(
        self, features: np.ndarray, rows: np.ndarray | None = None, *, pool: str = "max"
    ) -> sparse.csr_array:
        """The (n, d) codes of (n, m) features, or of the given rows. Zeros are not stored.

        For (n, tokens, m), an image's code is the `max` or the `mean` of its tokens' codes.
        """
        if pool not in ("max", "mean"):
            raise HarpError(f"pool is {pool!r}. Use max or mean.")
        features, (atoms, width) = as_features(features), self.encoder.shape
        if features.shape[-1] != width:
            raise HarpError(
                f"The dictionary takes rows of {width} values, but the features have shape "
                f"{features.shape}. Use features from the encoder that it was trained on."
            )
        blocks = [sparse.csr_array((0, atoms), dtype=np.float32)]
        for x in chunks(features, rows):
            require_finite(x.sum().isfinite())
            block = self._code(x.flatten(0, -2))
            blocks.append(block if x.ndim == 2 else pool_codes(block, x.shape[1], pool))
        codes = sparse.vstack(blocks, format="csr")
        codes.eliminate_zeros()
        codes.sort_indices()
        return codes

    def _code(self, x: Tensor) -> sparse.csr_array:
        if self.threshold is None and self.k is not None:
            values, atoms = top_k(x, self.encoder, self.encoder_bias, self.k)
        else:
            before = torch.addmm(self.encoder_bias, x, self.encoder.T)
            if self.threshold is not None:
                before *= before > self.threshold
            if self.k is None:
                return sparse.csr_array(before.relu_().numpy())
            values, atoms = before.relu_().topk(self.k, sorted=False)
        require_finite(values.sum().isfinite())
        starts = np.arange(len(x) + 1, dtype=np.int32) * self.k
        parts = values.numpy().ravel(), atoms.int().numpy().ravel(), starts
        return sparse.csr_array(parts, (len(x), len(self.encoder)))

    def decode(self, codes: sparse.csr_array) -> np.ndarray:
        """The (n, m) reconstructions of (n, d) codes."""
        return codes @ self.decoder.numpy() + self.decoder_bias.numpy()

    def module(self) -> DictionaryModule:
        """An `nn.Module` with `encode`, `decode` and gradients, for any leading dimensions."""
        return DictionaryModule(**vars(self))

    @property
    def norms(self) -> np.ndarray:
        """(d,) atom lengths. Codes times these are the codes of unit-norm atoms."""
        return self.decoder.norm(dim=1).numpy()
