"""The trainable dictionary, its head, and the objective of HARP equation 9."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from harp_core import HarpError, losses
from harp_core._sparse import DenseCode, SparseCode
from harp_core.batch import Batch
from harp_core.settings import Settings
from harp_core.targets import Anchors, Supervision, Targets, make_supervision, make_targets

__all__ = ["Anchors", "Batch", "Supervision", "Targets", "make_supervision", "make_targets"]

#: An atom that has not fired for this many rows counts as dead in the auxiliary loss.
DEAD_AFTER = 10_000


class Terms(NamedTuple):
    """One batch's objective and its unweighted parts."""

    total: Tensor
    reconstruction: Tensor
    sparsity: Tensor
    alignment: Tensor
    assignment: Tensor | None
    """φ, for the atom-level methods."""


def _as_linear(weight: Tensor, bias: Tensor, inputs: int, generator: torch.Generator) -> None:
    """Draw a weight and a bias anew, as `nn.Linear` does for a layer of this many inputs."""
    for part in (weight, bias):
        nn.init.uniform_(part, -(inputs**-0.5), inputs**-0.5, generator)


class Model(nn.Module):
    """Works on standardised rows of `width` values; the head has `dimensions` outputs.

    With a `dense` type, the large products are whole matrices of that type.
    """

    idle: Tensor
    steps_done = 0
    #: A factor on the head. Without it, Adam's steps throw large pooled codes to the ball's rim.
    head_gain = 1.0
    _checked = False

    def __init__(
        self, width: int, dimensions: int, settings: Settings, dense: torch.dtype | None = None
    ) -> None:
        super().__init__()
        self.settings, self.dense = settings, dense
        self._spares: list[Tensor] = []
        # The atoms are drawn first, so that every method starts from the same dictionary.
        generator = torch.Generator().manual_seed(settings.seed)
        atoms = nn.functional.normalize(torch.randn(settings.atoms, width, generator=generator))
        self.encoder = nn.Parameter(atoms.clone())
        self.encoder_bias = nn.Parameter(torch.zeros(settings.atoms))
        self.decoder = nn.Parameter(atoms)
        self.decoder_bias = nn.Parameter(torch.zeros(width))
        if settings.init == "torch":
            _as_linear(self.encoder, self.encoder_bias, width, generator)
            _as_linear(self.decoder, self.decoder_bias, settings.atoms, generator)
        inputs = {"sample": settings.atoms, "atom": width, None: 0}[settings.aligns]
        head = torch.randn(inputs, dimensions, generator=generator)
        self.head = nn.Parameter(head * settings.head_scale / max(dimensions, 1) ** 0.5)
        self.head_bias = nn.Parameter(torch.zeros(dimensions))
        if settings.head_init == "torch" and inputs:
            _as_linear(self.head, self.head_bias, inputs, generator)
        self.register_buffer("idle", torch.zeros(settings.atoms, dtype=torch.int64))

    def optimiser(self) -> torch.optim.Optimizer:
        s, gpu = self.settings, self.encoder.is_cuda
        return torch.optim.AdamW(
            self.parameters(), s.lr, weight_decay=s.weight_decay, fused=True, capturable=gpu
        )

    def recycle(self) -> None:
        """Clear the gradients, and keep the two large ones' memory for the next."""
        self._spares[:] = [w.grad for w in (self.encoder, self.decoder) if w.grad is not None]
        self.zero_grad()

    def bias(self) -> Tensor:
        """b_E of equation 1, with the optional pre-bias folded in."""
        if self.settings.pre_bias:
            return self.encoder_bias - self.encoder @ self.decoder_bias
        return self.encoder_bias

    def forward(self, rows: Tensor, targets: Any = None) -> Terms:
        """Equation 9 on an (n, m) or (n, tokens, m) batch, with the targets of the same rows."""
        x = rows.flatten(0, -2)
        s, z = self.settings, self._code(x)
        residual = z.times(self.decoder).add_(self.decoder_bias).sub_(x)  # x̂ - x
        batch = Batch(self, rows, z, targets)

        rec = losses.reconstruction(residual, reduction=s.reduction)
        sparsity = losses.sparsity(z.values)
        weight, alignment = self._term(batch)  # for HARP, λ_s and equation 8
        total = rec + s.lambda_sp * sparsity + weight * alignment

        if s.lambda_aux:  # not in the paper, and off by default
            total = total + s.lambda_aux * self._revive(x, residual, z.atoms[z.values > 0])
        return Terms(total, rec, sparsity, alignment, batch.assignment)

    def _code(self, x: Tensor) -> DenseCode | SparseCode:
        parts = x, self.encoder, self.bias(), self.settings.k
        if self.dense:
            return DenseCode(*parts, self.dense)
        return SparseCode(*parts, self._spares, half=self.settings.precision == "bfloat16")

    def _term(self, batch: Batch) -> tuple[float, Tensor]:
        s, method = self.settings, self.settings.definition
        if method.term is None:
            return 0.0, batch.x.new_zeros(())
        value = method.term(batch)
        if not (method.built_in or self._checked):
            self._check_term(value)
            self._checked = value.requires_grad  # a term may wait for a later step
        return getattr(s, method.weight) if isinstance(method.weight, str) else method.weight, value

    def _check_term(self, value: Tensor) -> None:
        term = f"The term of {self.settings.method}"
        if not torch.is_tensor(value) or value.ndim:
            raise HarpError(f"{term} must return a tensor of one number.")
        if torch.is_grad_enabled() and not value.requires_grad and value:
            raise HarpError(f"{term} has no gradient, so it would change nothing.")
        nodes: list[Any] = [value.grad_fn]
        for node in nodes:  # the list grows as the graph is walked
            nodes += {n for n, _ in getattr(node, "next_functions", ()) if n not in nodes}
        leaves = {node.variable for node in nodes if hasattr(node, "variable")}
        if any(isinstance(leaf, nn.Parameter) for leaf in leaves - {*self.parameters()}):
            raise HarpError(
                f"{term} has parameters of its own, which would never be trained. Use the "
                "method's `head`, or freeze them with requires_grad_(False)."
            )

    def _revive(self, x: Tensor, residual: Tensor, fired: Tensor) -> Tensor:
        self.idle += len(x)
        self.idle[fired] = 0
        dead = self.idle >= DEAD_AFTER
        if not dead.any():
            return x.new_zeros(())
        before = x @ self.encoder[dead].T + self.bias()[dead]
        return losses.auxiliary(before, self.decoder[dead], residual, self.settings.reduction)
