"""Dense products on a CPU. oneDNN's use AVX-512 on AMD's processors too, where MKL's do not."""

from typing import Any

import torch
from torch import Tensor

__all__: list[str] = []


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ weightᵀ + bias, with no gradient."""
    if not (x.is_cpu and x.dtype == torch.float32 and torch.backends.mkldnn.is_available()):
        return torch.nn.functional.linear(x, weight, bias).detach()
    with torch.no_grad():
        return torch.nn.functional.linear(x.to_mkldnn(), weight, bias).to_dense()


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        ctx.save_for_backward(a, b)
        return linear(a, b.T.contiguous())

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        a, b = ctx.saved_tensors
        return linear(grad, b), (grad.T @ a).T


def product(a: Tensor, b: Tensor) -> Tensor:
    """a @ b, for a tall a and a narrow b."""
    return _Product.apply(a, b)
