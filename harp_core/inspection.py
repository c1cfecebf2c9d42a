"""Atoms to inspect: our measure of fragmentation, which rescaling and always-on atoms cannot fool.

It is the fewest selective atoms that reach most of a reference probe's margin over chance.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from harp_core import HarpError
from harp_core._labels import booleans
from harp_core.metrics import checked_codes
from harp_core.probes import Linear, auroc

__all__ = ["Inspection", "choose_atoms", "inspect"]

#: A selective atom fires on at most this share of the rows without the concept.
SELECTIVE = 0.25
#: The share of the reference's margin to reach, and the AUROC below which it has no margin.
LEVEL, NEAR_CHANCE = 0.85, 0.55
CANDIDATES, MOST = 64, 16
#: On standardised atoms. Without it, correlated atoms get opposite weights and rank rows worse.
PENALTY = 1.0


@dataclass(frozen=True, eq=False)
class Inspection:
    """The atoms that tell most of one concept, and how many of them are enough."""

    atoms: np.ndarray
    """Selective atoms, in the order chosen."""
    readouts: list[Linear]
    """The ridge readout of the first one, the first two, and so on."""
    count: int | None = None
    """Atoms to inspect; None where there is no count."""
    status: str = "not counted"
    """Either "reached", or why there is no count."""

    def scores(self, codes: sparse.csr_array, count: int) -> np.ndarray:
        """(n,) scores from the first `count` atoms of (n, d) codes, or as many as there are."""
        count = min(count, len(self.atoms))
        if not count:
            return np.zeros(codes.shape[0])
        return self.readouts[count - 1](codes[:, self.atoms[:count]].astype(float))


def choose_atoms(codes: sparse.csr_array, labels: np.ndarray, *, most: int = MOST) -> Inspection:
    """Forward selection on (n, d) training codes, for one concept's (n,) labels.

    The atom whose AUROC is farthest from 0.5 comes first; each next one most lowers the ridge loss.
    """
    codes, labels = checked_codes(codes), booleans(labels)
    if labels.shape != codes.shape[:1]:
        raise HarpError(f"The labels have shape {labels.shape}. Give one for each row of codes.")
    if labels.all() or not labels.any():
        return Inspection(np.zeros(0, int), [], status="the training rows lack a class")
    fires = (codes > 0).astype(float)
    inside, outside = (side @ fires / side.sum() for side in (labels * 1.0, ~labels * 1.0))
    usable = np.flatnonzero((outside <= SELECTIVE) & (inside + outside > 0))
    # A selective atom's AUROC follows its firing rates, and they do not depend on its scale.
    pool = usable[np.argsort(-np.abs(inside - outside)[usable], kind="stable")[:CANDIDATES]]
    x = codes[:, pool].toarray()
    strength = np.abs(auroc(x, np.broadcast_to(labels[:, None], x.shape)) - 0.5)
    mean, spread = x.mean(axis=0), x.std(axis=0)
    x = (x - mean) / spread
    gram, cross = x.T @ x / len(x) + PENALTY * np.eye(len(pool)), labels @ x / len(x)

    chosen: list[int] = []
    readouts = []
    for _ in range(min(most, len(pool))):
        sets = np.array([[*chosen, j] for j in range(len(pool)) if j not in chosen])
        fits = np.linalg.solve(gram[sets[:, :, None], sets[:, None]], cross[sets, None])[..., 0]
        best = np.argmax(np.vecdot(fits, cross[sets]) if chosen else strength)
        chosen = sets[best].tolist()
        readouts.append(Linear(fits[best] / spread[chosen], np.zeros(())))
    return Inspection(pool[chosen], readouts)


def inspect(
    codes: sparse.csr_array,
    labels: np.ndarray,
    codes_val: sparse.csr_array,
    labels_val: np.ndarray,
    reference_val: float,
) -> Inspection:
    """Choose the atoms on training rows, and their number, up to 16, on validation rows.

    `reference_val` is the reference probe's AUROC on those validation rows.
    """
    choice = choose_atoms(codes, labels)
    if choice.status != Inspection.status:
        return choice
    if np.isnan(reference_val):
        return replace(choice, status="the validation rows lack a class")
    if reference_val < NEAR_CHANCE:
        return replace(choice, status="the reference is near chance")
    margin = LEVEL * (reference_val - 0.5)
    for count in range(1, len(choice.atoms) + 1):
        if auroc(choice.scores(codes_val, count), labels_val) - 0.5 >= margin:
            return replace(choice, count=count, status="reached")
    return replace(choice, status=f"not reached with {MOST} atoms")
