"""CFS with its interval and null, overall and in subgroups, and when not to trust it."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from harp_core import metrics, sampling, stats
from harp_core.ontology import membership
from harp_tools.audit.codes import Codes
from harp_tools.audit.result import SUBGROUPS
from harp_tools.io.progress import Progress, metered

__all__: list[str] = []

DRAWS = 20
#: An atom that fires on this share of the rows says next to nothing by firing.
ALWAYS_ON = 0.9
#: A group with fewer rows of a concept would shrink the samples of all the others.
LEAST_IN_GROUP = 10


def effective_atoms(mass: sparse.csr_array) -> np.ndarray:
    """`metrics.effective_atoms` of (V, d) mass, from its stored values alone."""
    total = mass.sum(axis=1)
    total = np.where(total > 0, total, np.nan)
    terms = special.entr(mass.data / total.repeat(np.diff(mass.indptr)))
    return np.where(total > 0, np.exp(_with_values(mass, terms).sum(axis=1)), np.nan)


def dominant(mass: sparse.csr_array, count: int) -> list[np.ndarray]:
    """Each concept's heaviest atoms, the lower number first among equals."""
    rows = (slice(start, stop) for start, stop in pairwise(mass.indptr))
    atoms = mass.indices.astype(int)
    return [atoms[own][np.lexsort((atoms[own], -mass.data[own]))[:count]] for own in rows]


def limits(
    codes: Codes,
    labels: sparse.csr_array,
    mass: sparse.csr_array,
    patients: np.ndarray,
    seed: int,
    progress: Progress,
) -> tuple[np.ndarray, np.ndarray]:
    """(V,) 95% limits of CFS. Mass adds over rows, so all replicates cost one pass together."""
    if len(np.unique(patients)) < 2:
        return np.full(mass.shape[0], np.nan), np.full(mass.shape[0], np.nan)
    mass = mass.sorted_indices()
    replicates, places = [effective_atoms(mass)], _places(mass)
    for kept in metered(
        list(stats.jackknife_masks(patients, seed=seed)[1:]), progress, "Intervals"
    ):
        gone, rest = codes[~kept].mass(labels[~kept]), mass.data.copy()
        rest[np.searchsorted(places, _places(gone))] -= gone.data
        rest[rest <= 1e-6 * mass.data] = 0  # rounding must not pass for activation
        replicates.append(effective_atoms(_with_values(mass, rest)))
    low, high = stats.interval(np.stack(replicates))
    return np.maximum(low, 1), high


def null(
    codes: Codes,
    labels: sparse.csr_array,
    patients: np.ndarray,
    views: np.ndarray,
    seed: int,
    progress: Progress,
) -> np.ndarray:
    """(V,) the mean of `metrics.cfs_null`, for codes that may not fit in memory."""
    rng, draws = np.random.default_rng(seed), metered(range(DRAWS), progress, "Random sets")
    shuffled = (labels[sampling.permute_patients(patients, rng, views)] for _ in draws)
    return _mean(np.stack([effective_atoms(codes.mass(draw)) for draw in shuffled]))


def subgroups(
    codes: Codes,
    labels: sparse.csr_array,
    names: Sequence[str],
    patients: np.ndarray,
    groups: np.ndarray,
    seed: int,
    progress: Progress,
) -> pd.DataFrame:
    """Each concept's CFS in each group, at the size of its smallest group. "" is no group."""
    rng, columns = np.random.default_rng(seed), labels.tocsc()
    orders = {}  # each group's rows, patient by patient, in several random orders
    for group in sorted(set(groups.tolist()) - {""}):
        rows = np.flatnonzero(groups == group)
        ranks = (rng.permutation(patients.max() + 1)[patients[rows]] for _ in range(DRAWS))
        orders[group] = np.stack([rows[np.argsort(rank, kind="stable")] for rank in ranks])
    records = []
    for v, name in enumerate(metered(names, progress, "Concepts in subgroups")):
        members = columns.indices[slice(*columns.indptr[v : v + 2])]
        own = {group: members[groups[members] == group] for group in orders}
        size = min((len(rows) for rows in own.values() if len(rows) >= LEAST_IN_GROUP), default=0)
        for group, rows in own.items():
            found: list[Any] = [np.nan] * 3
            if len(rows) >= LEAST_IN_GROUP:
                every, z = np.ones((len(rows), 1), bool), codes[rows].sparse()
                cfs = metrics.cfs_at_size(
                    z[:, np.union1d(z.indices, [0])],  # with no column at all, CFS would be 1
                    every,
                    patients=patients[rows],
                    size=size,
                    draws=DRAWS,
                    seed=seed,
                )
                used, sets = np.unique(orders[group][:, :size], return_inverse=True)
                mass = codes[used].mass(membership(sets.reshape(DRAWS, -1), len(used)).T.tocsr())
                found = [size, _mean(cfs[:, 0]), _mean(effective_atoms(mass))]
            records.append((name, group, len(rows), *map(float, found)))
    return pd.DataFrame(records, columns=SUBGROUPS)


def cautions(concepts: pd.DataFrame, mass: sparse.csr_array, rates: np.ndarray) -> list[str]:
    """The reasons why a low CFS here may not mean what it seems to."""

    def these(chosen: np.ndarray) -> str:
        names = concepts["concept"][chosen].tolist()
        more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
        return ", ".join(names[:5]) + more

    found = []
    if (dead := int((rates == 0).sum())) >= len(rates) / 2:
        found.append(
            f"{dead:,} of {len(rates):,} atoms are dead: they never fire on these rows. "
            f"CFS cannot exceed the {len(rates) - dead:,} that are left, so it can be low "
            "without any atom standing for a concept."
        )
    always = rates >= ALWAYS_ON
    if (swamped := mass @ always > 0.1 * mass.sum(axis=1)).any():
        found.append(
            f"Always-on atoms ({always.sum():,}, each firing on at least {ALWAYS_ON:.0%} of the "
            f"rows) carry over a tenth of the activation of {these(swamped)}. They can make CFS "
            "low, though they fire whether or not the concept is there."
        )
    cfs, high, chance = concepts[["cfs", "cfs_high", "cfs_null"]].to_numpy().T
    if (alike := (cfs >= 0.95 * chance) | (high >= chance)).any():
        found.append(
            f"For {alike.sum():,} of {len(cfs):,} concepts ({these(alike)}), CFS is not clearly "
            "below its null, the score of as many rows picked at random. There it describes the "
            "dictionary as a whole, and is no sign that the concept has atoms of its own."
        )
    if (silent := np.isnan(cfs)).any():
        found.append(f"No atom fires on any row with {these(silent)}, so CFS is undefined there.")
    return found


def _with_values(matrix: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def _places(matrix: sparse.csr_array) -> np.ndarray:
    """Where each stored value would lie in the flattened matrix."""
    starts = np.arange(matrix.shape[0], dtype=np.int64) * matrix.shape[1]
    return starts.repeat(np.diff(matrix.indptr)) + matrix.indices


def _mean(draws: np.ndarray) -> np.ndarray:
    """Over the draws that are defined; NaN, and no warning, where none is."""
    count = np.isfinite(draws).sum(axis=0)
    return np.nansum(draws, axis=0) / np.where(count, count, np.nan)
