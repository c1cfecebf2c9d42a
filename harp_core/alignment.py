"""HARP's alignment term as a module, for a training loop of your own."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from harp_core import HarpError, losses, poincare
from harp_core.settings import Settings
from harp_core.targets import Targets, make_targets

__all__ = ["HarpLoss"]


class HarpLoss(nn.Module):
    """Equations 5 to 8, for a dictionary of `atoms` atoms and (V, r) concept embeddings.

    It holds the linear head g, so give its parameters to your optimiser. The `prototypes` must
    lie inside the ball of this `curvature`; `poincare.rescale` moves them from another.
    """

    _bits: Tensor

    def __init__(
        self, atoms: int, prototypes: Tensor | np.ndarray, *, curvature: float = 1.0
    ) -> None:
        super().__init__()
        points = torch.as_tensor(prototypes).detach().double().contiguous().clone()
        if atoms < 1 or points.ndim != 2 or not points.numel():
            raise HarpError("Give 1 or more atoms, and the prototypes as concepts × dimensions.")
        poincare.check_inside(points, curvature)
        self.curvature = curvature
        #: g, which starts small, as in `train`.
        self.head = nn.Linear(atoms, points.shape[1])
        nn.init.normal_(self.head.weight, std=Settings.head_scale / points.shape[1] ** 0.5)
        nn.init.zeros_(self.head.bias)
        # As integers, which `.half()` leaves alone: rounding can push a point out of the ball.
        self.register_buffer("_bits", points.view(torch.int64))

    @property
    def prototypes(self) -> Tensor:
        """(V, r), in float64 whatever the head's type."""
        return self._bits.view(torch.float64)

    def targets(self, labels: Tensor | np.ndarray | sparse.csr_array) -> Targets:
        """Equation 5 for (n, V) labels of 0 and 1. Make them once, and `take` each batch's."""
        if isinstance(labels, Tensor):
            labels = labels.to_dense().float().numpy(force=True)
        return make_targets(self.prototypes.cpu(), labels, self.curvature)

    def points(self, codes: Tensor) -> Tensor:
        """Equation 7: (n, d) codes → (n, r) points in the ball."""
        if codes.ndim != 2 or codes.shape[1] != self.head.in_features:
            raise HarpError(
                f"The codes have shape {tuple(codes.shape)}. Give rows × "
                f"{self.head.in_features} atoms."
            )
        exact = torch.promote_types(codes.dtype, torch.float32)
        z, weight, bias = (t.to(exact) for t in (codes.to_dense(), *self.head.parameters()))
        with torch.autocast(codes.device.type, enabled=False):
            return losses.place(z @ weight.T + bias, self.curvature)

    def forward(
        self, codes: Tensor, labels: Tensor | np.ndarray | sparse.csr_array | Targets
    ) -> Tensor:
        """Equation 8 for (n, d) codes, and (n, V) labels or their ready `Targets`.

        Rows without a label are left out. With no other, the loss is 0.
        """
        targets = labels if isinstance(labels, Targets) else self.targets(labels)
        q = self.points(codes)
        if targets.means.shape != q.shape or targets.curvature != self.curvature:
            raise HarpError(
                f"The targets have shape {tuple(targets.means.shape)} and curvature "
                f"{targets.curvature}, but the codes' points have {tuple(q.shape)} and "
                f"{self.curvature}. Give labels of the same rows, or make targets with `targets`."
            )
        loss = losses.sample(q, targets.means.to(q), targets.mask.to(q.device), self.curvature)
        return loss.to(torch.promote_types(codes.dtype, torch.float32))
