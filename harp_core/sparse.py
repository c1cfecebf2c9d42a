"""The two products of a TopK step, at a cost in k rather than d.

The selected (row, atom) pairs are sorted by atom once. The gradient of any table with one row
for each atom is then a single `embedding_bag` over the batch.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

__all__: list[str] = []


class Selection:
    """The (n, k) atoms that a batch selected, out of d."""

    def __init__(self, atoms: Tensor, width: int) -> None:
        self.atoms = atoms
        by_atom, self._order = atoms.flatten().int().sort(stable=True)
        self._rows = self._order // atoms.shape[1]
        self._starts = torch.searchsorted(by_atom, torch.arange(width).to(by_atom))

    def gather(self, weights: Tensor, x: Tensor) -> Tensor:
        """Zᵀx (d, m), for the sparse Z that holds `weights` (n, k), and x (n, m)."""
        weights = weights.flatten()[self._order]
        return embedding_bag(
            self._rows, x.contiguous(), self._starts, mode="sum", per_sample_weights=weights
        )


class _EncoderGradient(torch.autograd.Function):
    """Passes the selected pre-activations through, and sends their gradient to E and b."""

    @staticmethod
    def forward(
        ctx: Any, values: Tensor, weight: Tensor, bias: Tensor, x: Tensor, selection: Selection
    ) -> Tensor:
        ctx.x, ctx.selection = x, selection
        return values.view_as(values)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        bias = ctx.selection.gather(grad, grad.new_ones(len(grad), 1))[:, 0]
        return None, ctx.selection.gather(grad, ctx.x), bias, None, None


class _TableGradient(torch.autograd.Function):
    """Passes Z @ table through, and sends its gradient to the table."""

    @staticmethod
    def forward(
        ctx: Any, product: Tensor, table: Tensor, values: Tensor, selection: Selection
    ) -> Tensor:
        ctx.values, ctx.selection = values, selection
        return product.view_as(product)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return grad, ctx.selection.gather(ctx.values, grad), None, None


def top_k(x: Tensor, weight: Tensor, bias: Tensor, k: int) -> tuple[Tensor, Selection]:
    """The (n, k) values of TopK(ReLU(Ex + b)), equation 1, and their atoms. x gets no gradient."""
    with torch.no_grad():
        values, atoms = torch.addmm(bias, x, weight.T).topk(k, sorted=False)
    selection = Selection(atoms, len(weight))
    return _EncoderGradient.apply(values, weight, bias, x, selection).relu(), selection


def combine(values: Tensor, selection: Selection, table: Tensor) -> Tensor:
    """Z @ table (n, m), for the sparse Z that holds `values` (n, k), and a (d, m) table."""
    product = embedding_bag(selection.atoms, table.detach(), mode="sum", per_sample_weights=values)
    return _TableGradient.apply(product, table, values.detach(), selection)
