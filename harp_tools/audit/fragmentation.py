"""CFS with its interval and its null, overall and in subgroups."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from harp_core import metrics, stats
from harp_core.ontology import membership
from harp_tools.audit.codes import Codes
from harp_tools.audit.result import SUBGROUPS
from harp_tools.audit.selection import Selection
from harp_tools.io.data.restricted import LEAST, count
from harp_tools.io.progress import Progress, metered, silent

DRAWS = 20


def measure(
    codes: Codes, selection: Selection, progress: Progress
) -> tuple[pd.DataFrame, np.ndarray, pd.DataFrame]:
    """From the scored rows' codes: a line for each concept, its `replicates`, and `subgroups`."""
    (labels, patients), names, seed = selection.scored, selection.names, selection.seed
    cfs, sizes = replicates(codes, labels, patients, seed, progress), count(labels, patients)
    low, high = interval(cfs, len(codes.weights), sizes)
    draws = metrics.random_sets(labels, patients, selection.views, DRAWS, seed)
    nulls = [
        metrics.effective_atoms(codes.mass(next(draws)))
        for _ in metered(range(DRAWS), progress, "Random sets")
    ]
    concepts = {
        "concept": names,
        "support": labels.sum(axis=0),
        "patients": sizes,
        "cfs": cfs[0],
        "cfs_low": low,
        "cfs_high": high,
        "cfs_null": _mean(np.stack(nulls)),
        "cfs_raw": metrics.effective_atoms(codes.raw().mass(labels)),
    }
    return pd.DataFrame(concepts), cfs, subgroups(codes, selection, progress)


def replicates(
    codes: Codes, labels: sparse.csr_array, patients: np.ndarray, seed: int, progress: Progress
) -> np.ndarray:
    """(1 + G, V) CFS on `jackknife_masks`. G is 0 for a single patient."""
    masks = list(stats.jackknife_masks(patients, seed=seed)[1:]) if np.ptp(patients) else []
    left_out = (codes[~kept].mass(labels[~kept]) for kept in metered(masks, progress, "Intervals"))
    return metrics.cfs_replicates(codes.mass(labels), left_out)


def interval(cfs: np.ndarray, most: int, patients: np.ndarray) -> tuple[Any, Any]:
    """95% limits from (1 + G, ...) replicates, between 1 and the `most` atoms; NaN if too few.

    The jackknife cannot see an atom that none of the `patients` happened to fire. So the upper
    limit also allows for one patient's share of the activation going to a new atom.
    """
    if patients.max() < LEAST:
        return np.nan, np.nan
    entropy, share = np.log(cfs[0]), 1 / np.maximum(patients, 1)
    low, high = stats.interval(np.log(cfs))
    unseen = special.entr(share) + special.entr(1 - share) - share * entropy
    high = entropy + np.hypot(high - entropy, np.maximum(unseen, 0))
    return np.exp(low).clip(1, most), np.exp(high).clip(1, most)


def subgroups(codes: Codes, selection: Selection, progress: Progress) -> pd.DataFrame:
    """Each concept's CFS in each group, at the size of its smallest group. "" is no group."""
    (labels, patients), groups, seed = selection.scored, selection.groups, selection.seed
    rng, columns = np.random.default_rng(seed), labels.tocsc()
    orders = {}  # each group's rows, patient by patient, in several random orders
    for group in sorted(set(groups.tolist()) - {""}):
        rows = np.flatnonzero(groups == group)
        ranks = (rng.permutation(patients.max() + 1)[patients[rows]] for _ in range(DRAWS))
        orders[group] = np.stack([rows[np.argsort(rank, kind="stable")] for rank in ranks])
    records, names = [], selection.names if orders else []
    for v, name in enumerate(metered(names, progress, "Concepts in subgroups")):
        members = columns.indices[slice(*columns.indptr[v : v + 2])]
        own = {group: members[groups[members] == group] for group in orders}
        # A smaller group would shrink the samples of all the others.
        large = [group for group, rows in own.items() if len(set(patients[rows])) >= LEAST]
        size = min((len(own[group]) for group in large), default=0)
        for group, rows in own.items():
            if group not in large:
                records.append((name, group, len(rows), *[np.nan] * 5))
                continue
            drawn = orders[group][np.isin(orders[group], rows)].reshape(DRAWS, -1)[:, :size]
            z, sets = _as_sets(codes, drawn)
            who = patients[np.unique(drawn)]
            cfs = _mean(replicates(z, sets, who, seed, silent).T)
            limits = interval(cfs, len(codes.weights), count(sets, who).mean())
            z, sets = _as_sets(codes, orders[group][:, :size])
            null = _mean(metrics.effective_atoms(z.mass(sets)))
            records.append((name, group, len(rows), *map(float, (size, cfs[0], null, *limits))))
    return pd.DataFrame(records, columns=SUBGROUPS)


def _as_sets(codes: Codes, drawn: np.ndarray) -> tuple[Codes, sparse.csr_array]:
    """The codes of the rows in (draws, size) samples, and labels with a column for each draw."""
    used, places = np.unique(drawn, return_inverse=True)
    return codes[used], membership(places.reshape(drawn.shape), len(used)).T.tocsr()


def _mean(draws: np.ndarray) -> np.ndarray:
    """The mean of the draws that are defined; NaN, and no warning, where none is."""
    defined = np.isfinite(draws).sum(axis=0)
    return np.nansum(draws, axis=0) / np.where(defined, defined, np.nan)
