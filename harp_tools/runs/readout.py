"""The one readout from codes to the ball, by which every method's DW is scored."""

from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from harp_core import poincare
from harp_core.dictionary import Dictionary
from harp_core.model import make_targets
from harp_core.probes import Linear, ridge
from harp_tools.runs.lab import Lab
from harp_tools.runs.scored_rows import ScoredRows


class Readout(NamedTuple):
    """From a frozen dictionary's codes to the tangents of the rows' targets, at c = 1."""

    fit: Linear
    centre: np.ndarray
    """(r,) mean of the training targets."""

    @classmethod
    def of(cls, lab: Lab, dictionary: Dictionary) -> "Readout":
        pairs: list[Any] = []
        for split in ("train", "val"):
            part = ScoredRows.of(lab, split=split)
            _, means, mask, _ = make_targets(lab.prototypes(), part.labels, 1.0)
            codes = dictionary.encode(lab.data.features, part.rows[mask.numpy()])
            pairs += [codes, poincare.logmap0(means[mask]).numpy()]
        return cls(ridge(*pairs), pairs[1].mean(axis=0))

    def points(self, codes: sparse.csr_array) -> Tensor:
        return poincare.expmap0(torch.from_numpy(self.fit(codes)))
