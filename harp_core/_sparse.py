"""A batch's TopK code and its products with tables, in the form that suits each device.

On a CPU the selected (row, atom) pairs are sorted by atom once, and every product but the
encoder's costs k rather than d. A GPU multiplies whole bfloat16 matrices faster than it gathers.
"""

import warnings
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from harp_core._largest import largest
from harp_core.dictionary import top_k

#: Columns gathered at a time, so that the rows being summed stay in the cache.
COLUMNS = 256


class DenseCode:
    """TopK(ReLU(Ex + b)) of equation 1, with products in `dtype`. Plain autograd."""

    def __init__(self, x: Tensor, weight: Tensor, bias: Tensor, k: int, dtype: torch.dtype) -> None:
        before = x.to(dtype) @ weight.to(dtype).T + bias
        values, self.atoms = before.topk(k, sorted=False)
        self.values = values.relu()
        zeros = torch.zeros_like(before, dtype=dtype)
        self._z = zeros.scatter(1, self.atoms, self.values.to(dtype))

    def times(self, table: Tensor) -> Tensor:
        """Z @ table (n, m), for a (d, m) table."""
        return (self._z @ table.to(self._z)).to(table)


class SparseCode:
    """The same (n, k) `values` and `atoms`, with sparse products. x gets no gradient.

    Gradients take over the memory of `spares`: fresh pages would cost a tenth of the step.
    """

    def __init__(
        self, x: Tensor, weight: Tensor, bias: Tensor, k: int, spares: list[Tensor], half: bool
    ) -> None:
        with torch.no_grad():
            if half:  # the bias stays in float32, where fewer activations tie
                before = (x.bfloat16() @ weight.bfloat16().T).to(x).add_(bias)
                values, self.atoms = largest(before, k)
            else:
                values, self.atoms = top_k(x, weight, bias, k)
        self._pairs = _Pairs(self.atoms, len(weight), spares)
        self.values = _Encode.apply(values, weight, bias, x, self._pairs).relu()

    def times(self, table: Tensor) -> Tensor:
        """Z @ table (n, m), for a (d, m) table."""
        return _Decode.apply(self.values, table, self._pairs)


class _Pairs:
    """The places of the (n, d) matrix Z that the (n, k) sorted atoms select."""

    def __init__(self, atoms: Tensor, width: int, spares: list[Tensor]) -> None:
        self.atoms, self._spares = atoms, spares
        flat = atoms.numpy().ravel().astype(np.min_scalar_type(width))  # short ones sort by radix
        self._order = torch.from_numpy(flat.argsort(kind="stable"))
        self._rows = (self._order // atoms.shape[1]).int()
        self._starts = torch.from_numpy(np.r_[0, np.bincount(flat, None, width).cumsum()]).int()

    def gather(self, weights: Tensor, x: Tensor) -> Tensor:
        """Zᵀx (d, m), where Z holds `weights` (n, k), and x is (n, m)."""
        weights, shape = weights.flatten()[self._order], (len(self._starts) - 1, x.shape[1])
        fits = self._spares and self._spares[-1].shape == shape
        total = self._spares.pop() if fits else x.new_empty(shape)
        transposed = _csr(self._starts, self._rows, weights, (len(total), len(x)))
        return torch.addmm(total, transposed, x, beta=0, out=total)

    def sample(self, x: Tensor, table: Tensor) -> Tensor:
        """The (n, k) selected entries of x @ tableᵀ."""
        # Atom by atom, so that the table, which is the larger, is read once.
        by_atom = sampled_products(self._starts, self._rows, table, x)
        return by_atom.new_empty(self.atoms.shape).put_(self._order, by_atom)

    def times(self, weights: Tensor, table: Tensor) -> Tensor:
        """Z @ table (n, m), where Z holds `weights` (n, k)."""
        blocks = table.shape[1] // COLUMNS if table.shape[1] % COLUMNS == 0 else 1
        pieces, first = table.reshape(len(table) * blocks, -1), self.atoms * blocks
        sum_of = partial(embedding_bag, mode="sum", per_sample_weights=weights)
        total = weights.new_empty(len(weights), table.shape[1])
        for block, part in enumerate(total.split(pieces.shape[1], 1)):
            part.copy_(sum_of(first + block, pieces))
        return total


def _csr(starts: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, int]) -> Tensor:
    with warnings.catch_warnings(action="ignore"):  # torch calls the layout a beta
        return torch.sparse_csr_tensor(starts, columns, values, shape, check_invariants=False)


def sampled_products(starts: Tensor, columns: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """The entries of x @ yᵀ at the places of a CSR matrix with sorted columns."""
    places = _csr(starts, columns, x.new_zeros(len(columns)), (len(x), len(y)))
    return torch.sparse.sampled_addmm(places, x, y.T).values()


class _Encode(torch.autograd.Function):
    """Passes the selected pre-activations through, and sends their gradient to E and b."""

    @staticmethod
    def forward(
        ctx: Any, values: Tensor, weight: Tensor, bias: Tensor, x: Tensor, pairs: _Pairs
    ) -> Tensor:
        ctx.x, ctx.pairs = x, pairs
        return values.view_as(values)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        bias = ctx.pairs.gather(grad, grad.new_ones(len(grad), 1))[:, 0]
        return None, ctx.pairs.gather(grad, ctx.x), bias, None, None


class _Decode(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, table: Tensor, pairs: _Pairs) -> Tensor:
        # Detached, or embedding_bag prepares for a backward pass of its own.
        ctx.values, ctx.table, ctx.pairs = values.detach(), table.detach(), pairs
        return pairs.times(ctx.values, ctx.table)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.pairs.sample(grad, ctx.table), ctx.pairs.gather(ctx.values, grad), None
