"""Targets with their meaning removed. An effect that survives these is not the ontology's."""

import numpy as np
import torch

from harp_core.model import Targets
from harp_core.stats import permute_patients

__all__ = ["constant", "shuffled"]


def shuffled(targets: Targets, patients: np.ndarray, seed: int = 0) -> Targets:
    """Each of the (n,) rows gets the target of another patient."""
    return targets.take(permute_patients(patients, np.random.default_rng(seed)))


def constant(targets: Targets) -> Targets:
    """Every row with a concept gets the same target: the commonest one."""
    distinct, counts = torch.unique(targets.means[targets.mask], dim=0, return_counts=True)
    return targets._replace(means=distinct[counts.argmax()].expand_as(targets.means))
