"""Our addition to HCEP: how likely each node of a path is, and where to stop."""

import numpy as np
from scipy import optimize, stats

from harp_core import HarpError
from harp_core.hierarchy import Tree

__all__ = ["fit_temperature", "node_probabilities", "risk_level", "wrong_probabilities"]

#: The chance that the calibration rows do not mislead `risk_level`.
CONFIDENCE = 0.95


def fit_temperature(scores: np.ndarray, true: np.ndarray) -> float:
    """The T at which softmax(scores / T) best predicts the (n,) true columns of (n, L) scores.

    As in Platt's scaling, one row in n + 2 counts as unknown, or faultless rows would give 0.
    """
    doubt, scores = 1 / (len(true) + 2), scores - scores.max(axis=1, keepdims=True)
    aim = (1 - doubt) * scores[np.arange(len(true)), true].mean() + doubt * scores.mean()

    def loss(log: float) -> float:
        inverse = float(np.exp(-log))
        return np.log(np.exp(scores * inverse).sum(axis=1)).mean(dtype=float) - aim * inverse

    # The search follows the scores' spread, which is tiny where all the rows point one way.
    spread = np.log(-float(scores.mean()) or 1)
    best = optimize.minimize_scalar(loss, bounds=(spread - 9, spread + 5), options={"xatol": 0.01})
    return float(np.exp(best.x))


def node_probabilities(tree: Tree, scores: np.ndarray, temperature: float) -> np.ndarray:
    """(n, N) from the leaves' (n, L) scores: their softmax, summed over the leaves below a node."""
    leaves = scores.T - scores.T.max(axis=0)
    np.exp(np.multiply(leaves, 1 / temperature, out=leaves), out=leaves)
    leaves /= leaves.sum(axis=0)
    nodes = np.empty((len(tree.parent), len(scores)), leaves.dtype)
    nodes[tree.is_leaf] = leaves
    for level, parents, children in reversed(tree.families):
        nodes[parents] = children @ nodes[level]
    return nodes.T


def along(atoms: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """(n, T) of the (n, N) probabilities, at atoms that are padded with -1, where it is 0."""
    return np.take_along_axis(nodes, atoms, axis=1).clip(max=1) * (atoms >= 0)


def wrong_probabilities(atoms: np.ndarray, chances: np.ndarray, true: np.ndarray) -> np.ndarray:
    """(n,) the highest of the (n, T) chances among atoms off the (n, D) true paths; -1 if none is.

    A path that keeps its nodes above some level holds a wrong one just if this is above it.
    """
    wrong = (atoms >= 0) & (atoms[:, :, None] != true[:, None]).all(axis=2)
    return np.where(wrong, chances, -1).max(axis=1)


def risk_level(wrong: np.ndarray, risk: float, patients: int | None = None) -> float:
    """The lowest level above which at most `risk` of new paths hold a wrong node.

    `wrong` is `wrong_probabilities` of n held-out rows. A patient's rows may all err together, so
    they count as `patients` trials, by default n. The share is Clopper and Pearson's upper bound
    at 95%. Where the patients are too few for that, the level is 1, and no node is kept.
    """
    check_risk(risk)
    trials = len(wrong) if patients is None else patients
    errors = np.flatnonzero(stats.binom.cdf(np.arange(trials), trials, risk) <= 1 - CONFIDENCE)
    if not len(errors):
        return 1.0
    return float(np.sort(wrong)[-1 - errors[-1] * len(wrong) // trials])


def effective_patients(patients: np.ndarray) -> int:
    """Kish's count of the (n,) rows' patients: fewer than there are, if some have more rows."""
    sizes = np.unique(patients, return_counts=True)[1]
    return len(patients) ** 2 // int(sizes @ sizes)


def patients_needed(risk: float) -> int:
    return int(np.ceil(np.log(1 - CONFIDENCE) / np.log1p(-risk)))


def check_risk(risk: float) -> None:
    if not 0 < risk < 1:
        raise HarpError(f"The risk is {risk}. Give a share between 0 and 1, such as 0.05.")
