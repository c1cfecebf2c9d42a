"""The trainable dictionary, its head, and the objective of HARP equation 9."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from harp_core import HarpError, losses, poincare
from harp_core._blocks import Matrix
from harp_core._labels import booleans, label_matrix
from harp_core._sparse import DenseCode, SparseCode
from harp_core.settings import Settings

__all__ = ["Anchors", "Batch", "Supervision", "Targets", "make_supervision", "make_targets"]

#: An atom that has not fired for this many rows counts as dead in the auxiliary loss.
DEAD_AFTER = 10_000


class Targets(NamedTuple):
    """What the alignment term aims at."""

    prototypes: Tensor
    """(V, r) concept embeddings."""
    means: Tensor
    """(n, r) target of each row."""
    mask: Tensor
    """(n,) rows that have a concept."""
    curvature: float | None
    """Of the ball in which the means were taken; None for Euclidean space."""

    def take(self, rows: np.ndarray | Tensor) -> "Targets":
        """The targets of some rows."""
        return self._replace(means=self.means[rows], mask=self.mask[rows])


def make_targets(prototypes: Tensor, labels: Matrix, curvature: float | None) -> Targets:
    """Equation 5 for (n, V) labels: the Karcher mean, or the plain mean for a curvature of None.

    Give `Settings.geometry` as the curvature.
    """
    prototypes, labels = torch.as_tensor(prototypes), label_matrix(labels)
    if labels.shape[1] != len(prototypes):
        raise HarpError(
            f"The labels have shape {labels.shape}. Give a column for each of the "
            f"{len(prototypes)} prototypes."
        )
    sizes = torch.from_numpy(labels.sum(axis=1))
    if curvature is None:
        mu = torch.from_numpy(labels @ prototypes.numpy()) / sizes.clamp(min=1)[:, None]
    else:
        mu = poincare.karcher_mean(prototypes, labels, curvature)
    return Targets(prototypes, mu, mask=sizes > 0, curvature=curvature)


class Supervision(NamedTuple):
    """Labels for the reserved atoms, which are the first C."""

    labels: Tensor
    """(n, C) booleans."""
    mask: Tensor
    """(n,) rows whose labels are known."""
    prevalence: Tensor
    """(C,) share of those rows that have each concept."""

    def take(self, rows: np.ndarray | Tensor) -> "Supervision":
        """The labels of some rows."""
        return Supervision(self.labels[rows], self.mask[rows], self.prevalence)

    def weights(self) -> Tensor:
        """(n, C), such that each concept's positives and negatives count equally."""
        share = torch.where(self.labels, self.prevalence, 1 - self.prevalence)
        return self.mask[:, None] / (2 * share.clamp(min=1e-9))


def make_supervision(labels: Matrix, known: np.ndarray) -> Supervision:
    """From (n, C) labels, and the (n,) rows where they are known."""
    known = booleans(known)
    present, mask = label_matrix(labels, len(known)), torch.from_numpy(known)
    counts = torch.from_numpy(present[known].sum(axis=0))
    return Supervision(torch.from_numpy(present.toarray()), mask, counts / mask.sum())


def check_room(concepts: int, atoms: int) -> None:
    if concepts > atoms:
        raise HarpError(
            f"There are more concepts ({concepts:,}) than atoms ({atoms:,}) to reserve for them. "
            "Raise min_support or atoms."
        )


class Anchors(NamedTuple):
    """Fixed detectors on raw features, which become the encoder's first C rows."""

    weight: Tensor
    """(C, m) directions."""
    bias: Tensor
    """(C,) offsets. A detector fires where its score is above zero."""


def take(targets: Any, rows: np.ndarray | Tensor) -> Any:
    """Some rows of any method's targets. Anchors belong to no row."""
    if targets is None or isinstance(targets, Anchors):
        return targets
    return targets.take(rows) if isinstance(targets, Targets | Supervision) else targets[rows]


class Batch:
    """What a method's term is computed from. The rows and weights are in standardised units."""

    def __init__(self, model: "Model", x: Tensor, code: DenseCode | SparseCode, targets: Any):
        self._model, self._code = model, code
        self.x = x  #: (n, m) rows.
        self.targets = targets  #: The targets of those rows.
        self.settings = model.settings  #: The run's `Settings`.
        self.encoder: Tensor = model.encoder  #: E, (d, m).
        self.decoder: Tensor = model.decoder  #: The atoms as rows, (d, m).
        self.decoder_bias: Tensor = model.decoder_bias  #: b_D, (m,).
        self.head: Tensor = model.head  #: (d, r) on codes, or (m, r) on atoms.
        self.head_bias: Tensor = model.head_bias  #: (r,).
        self.assignment: Tensor | None = None  #: :meta private:

    @property
    def encoder_bias(self) -> Tensor:
        """b_E, (d,)."""
        return self._model.bias()

    @cached_property
    def codes(self) -> Tensor:
        """z, (n, d)."""
        zeros = self._code.values.new_zeros(len(self.x), len(self.decoder))
        return zeros.scatter(1, self._code.atoms, self._code.values)

    def project(self, table: Tensor) -> Tensor:
        """`codes @ table` for a table of d rows, at a cost of k rather than d."""
        return self._code.times(table)


class Terms(NamedTuple):
    """One batch's objective and its unweighted parts."""

    total: Tensor
    reconstruction: Tensor
    sparsity: Tensor
    alignment: Tensor
    assignment: Tensor | None
    """φ, for the atom-level methods."""


def _as_linear(weight: Tensor, bias: Tensor, inputs: int, generator: torch.Generator) -> None:
    """Draw them anew, as `nn.Linear` does for a layer of this many inputs."""
    for part in (weight, bias):
        nn.init.uniform_(part, -(inputs**-0.5), inputs**-0.5, generator)


class Model(nn.Module):
    """Works on standardised rows of `width` values; the head has `dimensions` outputs.

    With a `dense` type, the large products are whole matrices of that type.
    """

    idle: Tensor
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

    def forward(self, x: Tensor, targets: Any = None) -> Terms:
        """Equation 9 on an (n, m) batch, with the targets of the same rows."""
        s, z = self.settings, self._code(x)
        residual = z.times(self.decoder).add_(self.decoder_bias).sub_(x)  # x̂ - x
        batch = Batch(self, x, z, targets)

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
            self._checked = True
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
