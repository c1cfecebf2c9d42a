"""Whether a row resembles the training rows of a node, or is a stranger to it."""

from collections.abc import Sequence

import numpy as np

from harp_core.hierarchy import Tree

#: In each space, a row is far if it resembles its class less than all but this share of the
#: held-out rows resemble theirs.
FAR = 0.025
#: Within this part of the way from its class to the middle of all classes, no row is far.
NEAR = 0.1
ROUNDING = 1e-6

#: An array for each space: the unit rows', and then the whitened one if there is one.
Spaces = Sequence[np.ndarray]


def probes(means: np.ndarray) -> np.ndarray:
    """(N, m) each mean over its squared length, so that its own rows project on it at about 1."""
    squares = np.vecdot(means, means)[:, None]
    return (means / np.where(squares, squares, 1)).astype(np.float32)


def resemblance(rows: Spaces, probes: Spaces, nodes: np.ndarray) -> np.ndarray:
    """(n, spaces) the projections of (n, m) rows on the probes of their (n,) nodes."""
    return np.column_stack([np.vecdot(x, p[nodes]) for x, p in zip(rows, probes, strict=True)])


def fit_floors(held_out: np.ndarray, class_means: Spaces) -> list[float]:
    """The least resemblance in each space, from the (n, spaces) of held-out rows to their class."""
    rank = max(int(FAR * (len(held_out) + 1)) - 1, 0)
    floors = []
    for scores, means in zip(held_out.T, class_means, strict=True):
        middle = (probes(means) @ means.mean(axis=0)).mean()
        floor = min(np.sort(scores)[rank], 1 - NEAR * (1 - middle))
        floors.append(float(floor) - ROUNDING)
    return floors


def deepest_resembled(
    rows: Spaces, probes: Spaces, floors: Sequence[float], tree: Tree, leaves: np.ndarray
) -> np.ndarray:
    """(n,) each row's leaf, or else its lowest ancestor that the row resembles, or else -1."""
    nodes, climbing = leaves.copy(), np.arange(len(leaves))
    while len(climbing):
        unlike = (resemblance(rows, probes, nodes[climbing]) < floors).any(axis=1)
        nodes[climbing[unlike]] = tree.parent[nodes[climbing[unlike]]]
        unlike &= nodes[climbing] >= 0
        climbing, rows = climbing[unlike], [x[unlike] for x in rows]
    return nodes
