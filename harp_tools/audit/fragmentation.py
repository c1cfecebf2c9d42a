"""CFS with its interval and null, overall and in subgroups, and when not to trust it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from harp_core import sampling, stats
from harp_core.ontology import membership
from harp_tools.audit.codes import Codes
from harp_tools.audit.detection import largest
from harp_tools.audit.findings import concentrated, these
from harp_tools.audit.patients import LEAST, count
from harp_tools.audit.result import SUBGROUPS
from harp_tools.io.progress import Progress, metered, silent

DRAWS = 20
#: An atom that fires on more than this share of the rows is always on, as in the book.
ALWAYS_ON = 0.5


def effective_atoms(mass: sparse.csr_array) -> np.ndarray:
    """`metrics.effective_atoms` of (V, d) mass, from its stored values alone."""
    total = mass.sum(axis=1)
    total = np.where(total > 0, total, np.nan)
    shares = mass.data / total.repeat(np.diff(mass.indptr))
    terms = -shares * np.log(shares + (shares == 0))  # several times faster than SciPy's `entr`
    return np.where(total > 0, np.exp(_with_values(mass, terms).sum(axis=1)), np.nan)


def dominant(mass: sparse.csr_array, most: int) -> list[np.ndarray]:
    """Each concept's heaviest atoms, the lower number first among equals."""
    concepts, atoms, _ = largest(mass.sorted_indices().astype(np.float32), most)
    return np.split(atoms, concepts.searchsorted(np.arange(1, mass.shape[0])))


def replicates(
    codes: Codes,
    labels: sparse.csr_array,
    mass: sparse.csr_array,
    masks: np.ndarray,
    progress: Progress,
) -> np.ndarray:
    """(1 + G, V) CFS on `jackknife_masks`. Mass adds over rows, so they cost one pass together."""
    mass = mass.sorted_indices()
    found, places = [effective_atoms(mass)], _places(mass)
    for kept in metered(list(masks[1:]), progress, "Intervals"):
        gone, rest = codes[~kept].mass(labels[~kept]), mass.data.copy()
        rest[np.searchsorted(places, _places(gone))] -= gone.data
        rest[rest <= 1e-6 * mass.data] = 0  # rounding must not pass for activation
        found.append(effective_atoms(_with_values(mass, rest)))
    return np.stack(found)


def interval(
    replicates: np.ndarray, most: int, patients: np.ndarray | float = np.inf
) -> tuple[np.ndarray, np.ndarray]:
    """95% limits of CFS from its (1 + G, ...) replicates, between 1 and the `most` atoms.

    The jackknife cannot see an atom that none of the `patients` happened to fire. So the upper
    limit also allows for one patient's share of the activation going to a new atom.
    """
    entropy, share = np.log(replicates[0]), 1 / np.maximum(patients, 1)
    low, high = stats.interval(np.log(replicates))
    unseen = special.entr(share) + special.entr(1 - share) - share * entropy
    high = entropy + np.hypot(high - entropy, np.maximum(unseen, 0))
    return np.exp(low).clip(1, most), np.exp(high).clip(1, most)


def limits(
    codes: Codes,
    labels: sparse.csr_array,
    mass: sparse.csr_array,
    patients: np.ndarray,
    seed: int,
    progress: Progress,
) -> tuple[np.ndarray, np.ndarray]:
    """(V,) 95% limits of CFS; NaN for a concept with too few patients."""
    sizes = count(labels, patients)
    if not (enough := sizes >= LEAST).any():
        return np.full(mass.shape[0], np.nan), np.full(mass.shape[0], np.nan)
    found = replicates(codes, labels, mass, stats.jackknife_masks(patients, seed=seed), progress)
    return interval(np.where(enough, found, np.nan), mass.shape[1], sizes)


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
        # A smaller group would shrink the samples of all the others.
        large = [group for group, rows in own.items() if len(set(patients[rows])) >= LEAST]
        size = min((len(own[group]) for group in large), default=0)
        for group, rows in own.items():
            found: list[Any] = [np.nan] * 5
            if group in large:
                drawn = orders[group][np.isin(orders[group], rows)].reshape(DRAWS, -1)[:, :size]
                cfs, *span = _drawn_cfs(codes, drawn, patients, seed)
                found = [size, cfs, _drawn_cfs(codes, orders[group][:, :size])[0], *span]
            records.append((name, group, len(rows), *map(float, found)))
    return pd.DataFrame(records, columns=SUBGROUPS)


def left_out(subgroups: pd.DataFrame) -> list[str]:
    """For each subgroup, the concepts for which it is too small to be compared."""
    return [
        f"The subgroup {group!r} has fewer than {LEAST} patients with "
        f"{these(own['concept'], own['size'].isna())}, and is left out of the comparison there."
        for group, own in subgroups.groupby("group", sort=False)
        if own["size"].isna().any()
    ]


def _drawn_cfs(
    codes: Codes, drawn: np.ndarray, patients: np.ndarray | None = None, seed: int = 0
) -> tuple[Any, Any, Any]:
    """The mean CFS of (draws, size) rows; with their `patients`, also its 95% limits."""
    used, sets = np.unique(drawn, return_inverse=True)
    marks = membership(sets.reshape(len(drawn), -1), len(used)).T.tocsr()
    mass = codes[used].mass(marks)
    size = 0 if patients is None else count(marks, patients[used]).mean()
    if patients is None or size < LEAST:
        return _mean(effective_atoms(mass)), np.nan, np.nan
    masks = stats.jackknife_masks(patients[used], seed=seed)
    means = _mean(replicates(codes[used], marks, mass, masks, silent).T)
    return means[0], *interval(means, mass.shape[1], size)


def cautions(concepts: pd.DataFrame, mass: sparse.csr_array, rates: np.ndarray) -> list[str]:
    """The reasons why a low CFS here may not mean what it seems to."""
    names = concepts["concept"]
    found = []
    if (dead := int((rates == 0).sum())) >= len(rates) / 2:
        found.append(
            f"{dead:,} of {len(rates):,} atoms are dead: they never fire on these rows. "
            f"CFS cannot exceed the {len(rates) - dead:,} that are left, so it can be low "
            "without any atom standing for a concept."
        )
    always = rates > ALWAYS_ON
    if (swamped := mass @ always > 0.1 * mass.sum(axis=1)).any():
        found.append(
            f"Always-on atoms ({always.sum():,}, each firing on over {ALWAYS_ON:.0%} of the "
            f"rows) carry over a tenth of the activation of {these(names, swamped)}. They can "
            "make CFS low, though they fire whether or not the concept is there."
        )
    silent_here = concepts["cfs"].isna()
    if (alike := ~concentrated(concepts) & concepts["cfs_high"].notna()).any():
        found.append(
            f"For {these(names, alike)}, CFS is not clearly below its null, the score of as many "
            "rows picked at random. There it describes the dictionary as a whole, and is no sign "
            "that the concept has atoms of its own."
        )
    if silent_here.any():
        found.append(
            f"No atom fires on any row with {these(names, silent_here)}, so CFS is undefined there."
        )
    return found


def _with_values(matrix: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def _places(matrix: sparse.csr_array) -> np.ndarray:
    """Where each stored value would lie in the flattened matrix."""
    starts = np.arange(matrix.shape[0], dtype=np.int64) * matrix.shape[1]
    return starts.repeat(np.diff(matrix.indptr)) + matrix.indices


def _mean(draws: np.ndarray) -> np.ndarray:
    """Over the draws that are defined; NaN, and no warning, where none is."""
    defined = np.isfinite(draws).sum(axis=0)
    return np.nansum(draws, axis=0) / np.where(defined, defined, np.nan)
