"""One step's rows, codes and weights, as a method's term sees them."""

from functools import cached_property
from typing import Any

from torch import Tensor

from harp_core._sparse import DenseCode, SparseCode


class Batch:
    """What a method's term is computed from. The rows and weights are in standardised units.

    Where the rows are images with tokens, `x` and `reconstruction` are (n, tokens, m), and a row's
    code is each atom's maximum over its tokens.
    """

    def __init__(self, model: Any, x: Tensor, code: DenseCode | SparseCode, targets: Any):
        self._code = code
        self.x = x  #: (n, m) rows.
        self.targets = targets  #: The targets of those rows.
        self.step: int = model.steps_done  #: Counted from 0 over the whole run.
        self.settings = model.settings  #: The run's `Settings`.
        self.encoder: Tensor = model.encoder  #: E, (d, m).
        self.encoder_bias: Tensor = model.bias()  #: b_E, (d,).
        self.decoder: Tensor = model.decoder  #: The atoms as rows, (d, m).
        self.decoder_bias: Tensor = model.decoder_bias  #: b_D, (m,).
        self.head: Tensor = model.head  #: (d, r) on codes, or (m, r) on atoms.
        if x.ndim == 3:
            self.head = self.head * model.head_gain
        self.head_bias: Tensor = model.head_bias  #: (r,).
        self.assignment: Tensor | None = None  #: :meta private:

    @cached_property
    def codes(self) -> Tensor:
        """z, (n, d)."""
        atoms, values = (t.reshape(len(self.x), -1) for t in (self._code.atoms, self._code.values))
        zeros = values.new_zeros(len(self.x), len(self.decoder))
        if self.x.ndim == 3:
            return zeros.scatter_reduce(1, atoms, values, "amax")
        return zeros.scatter(1, atoms, values)

    @cached_property
    def reconstruction(self) -> Tensor:
        """x̂, (n, m)."""
        return self._code.times(self.decoder).view_as(self.x) + self.decoder_bias

    def project(self, table: Tensor) -> Tensor:
        """`codes @ table` for a table of d rows, at a cost of k rather than d."""
        return self._code.times(table) if self.x.ndim == 2 else self.codes @ table
