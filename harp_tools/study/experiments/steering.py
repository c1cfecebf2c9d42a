"""Edits along one direction for each class, and what a linear probe makes of them."""

import numpy as np
import torch

from harp_core import HarpError, probes
from harp_core.dictionary import Dictionary
from harp_tools.runs.scored_rows import ScoredRows


def one_class_each(rows: ScoredRows, concepts: np.ndarray) -> np.ndarray:
    """(n, C) booleans, with one true in each row."""
    truth = rows.truth(concepts.tolist())
    if (truth.sum(axis=1) != 1).any():
        raise HarpError(
            f"Steering needs each row of {rows.data.title} to have one class, which training "
            "rows have too. Give `classes` such a set, as cifar100 is."
        )
    return truth


def raised(values: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(C, w) mean of (n, w) values in each class, less their mean in all the others."""
    return (truth / truth.sum(axis=0) - ~truth / (~truth).sum(axis=0)).T @ values


@torch.no_grad()
def class_atoms(dictionary: Dictionary, x: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(C, m) what features gain when the code of each class's most raised atom grows by 1."""
    module = dictionary.module()
    codes = module.encode(torch.tensor(x)).numpy() * dictionary.norms
    chosen = torch.tensor(raised(codes, truth).argmax(axis=1))
    steps = torch.nn.functional.one_hot(chosen, codes.shape[1]).float()
    return (module.decode(steps) - module.decode(0 * steps)).numpy()


def _judge(logits: np.ndarray, shifts: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(2, n, C) under each class's shift: is the row called that class? Is it right without it?"""
    found, rows = np.empty((2, *truth.shape), bool), np.arange(len(logits))
    for c, shift in enumerate(shifts):
        others = logits + shift
        others[:, c] = -np.inf
        best = others.argmax(axis=1)
        found[:, :, c] = logits[:, c] + shift[c] > others[rows, best], truth[rows, best]
    return found


def effects(
    probe: probes.Linear, rows: ScoredRows, truth: np.ndarray, directions: np.ndarray, length: float
) -> dict[str, np.ndarray]:
    """(1 + G,) shares of the pairs of a row and a class, edited along (C, m) directions."""
    edits = length * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    logits, shifts = probe(rows.data.features[rows.rows]), edits @ probe.weight  # it is linear
    (called, right), added, removed = (_judge(logits, s * shifts, truth) for s in (0, 1, -1))
    outcomes = {
        "became": (added[0], ~truth & ~called),
        "added_harm": (added[1].astype(int) - right, ~truth),
        "ceased": (~removed[0], truth & called),
        "removed_harm": (removed[1].astype(int) - right, ~truth),
    }
    return {
        name: rows.mean((outcome * among).sum(axis=1)) / rows.mean(among.sum(axis=1))
        for name, (outcome, among) in outcomes.items()
    }
