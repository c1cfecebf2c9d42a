"""Targets with their meaning removed. An effect that survives these is not the ontology's."""

from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from harp_core.sampling import shuffle_patients
from harp_core.targets import Supervision, Targets, take

__all__ = ["constant", "rewired", "shuffled"]


Rows = TypeVar("Rows", Targets, Supervision, Tensor, np.ndarray)


def shuffled(targets: Rows, patients: np.ndarray, *, seed: int = 0) -> Rows:
    """The targets dealt out to the (n,) rows again, in a random order of their patients."""
    return take(targets, shuffle_patients(patients, np.random.default_rng(seed)))


def rewired(prototypes: Tensor, *, seed: int = 0) -> Tensor:
    """The (V, r) embedding of a graph of the same shape, with the concepts dealt to its nodes anew.

    Rows that share concepts still share targets; only the relations between concepts are lost.
    """
    return prototypes[np.random.default_rng(seed).permutation(len(prototypes))]


def constant(targets: Targets) -> Targets:
    """Every row with a concept gets the same target: the commonest one."""
    distinct, counts = torch.unique(targets.means[targets.mask], dim=0, return_counts=True)
    return targets._replace(means=distinct[counts.argmax()].expand_as(targets.means))
