"""Tests and intervals. Rows of one patient are not independent, so patients stay whole."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from harp_core import HarpError
from harp_core._labels import booleans

__all__ = ["holm", "interval", "interval_over_seeds", "jackknife_masks", "wilcoxon"]

#: With fewer pairs, no two-sided signed-rank test can reach p < 0.05.
MIN_PAIRS = 6
GROUPS, LEVEL = 20, 0.95


def wilcoxon(a: np.ndarray, b: np.ndarray) -> float:
    """Two-sided p of the paired signed-rank test; NaN with fewer than six defined pairs."""
    difference = np.asarray(a, float) - np.asarray(b, float)
    difference = difference[np.isfinite(difference)]
    if len(difference) < MIN_PAIRS:
        return np.nan
    return float(stats.wilcoxon(difference).pvalue) if difference.any() else 1.0


def delong(a: np.ndarray, b: np.ndarray, labels: np.ndarray) -> float:
    """DeLong's two-sided p that (n,) scores a and b have one AUROC on the same independent rows.

    NaN with fewer than two rows in a class. Midranks give the placements in O(n log n).
    """
    labels = booleans(labels)
    if not labels.shape == np.shape(a) == np.shape(b):
        raise HarpError("The labels and both sets of scores must have one value for each row.")
    if min(labels.sum(), (~labels).sum()) < 2:
        return np.nan
    ranks = stats.rankdata(a) - stats.rankdata(b)
    # For each row, the share of the other class that it outscores under a, less that under b.
    positive, negative = (
        (ranks[own] - stats.rankdata(a[own]) + stats.rankdata(b[own])) / (~own).sum()
        for own in (labels, ~labels)
    )
    variance = positive.var(ddof=1) / len(positive) + negative.var(ddof=1) / len(negative)
    if not variance:
        return float(not positive.any())
    return float(2 * stats.norm.sf(abs(positive.mean()) / np.sqrt(variance)))


def holm(p_values: Sequence[float] | np.ndarray) -> np.ndarray:
    """Holm's step-down correction. A NaN is a test not made, and is not counted."""
    p = np.array(p_values, float)
    order = np.argsort(p)[: np.isfinite(p).sum()]
    p[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return p


def jackknife_masks(patients: np.ndarray, *, seed: int = 0) -> np.ndarray:
    """(1 + G, n) rows to keep: all of them, then all but each of G random groups of patients.

    G is 20, or the number of patients if that is less. A statistic computed on each mask goes to
    `interval`, as does any smooth function of several, such as a paired difference or a ratio.
    """
    names, codes = np.unique(patients, return_inverse=True)
    groups = min(GROUPS, len(names))
    if groups < 2:
        raise HarpError("An interval needs at least two patients.")
    group = np.random.default_rng(seed).permutation(len(names))[codes] % groups
    return group != np.arange(-1, groups)[:, None]


def interval(replicates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The delete-a-group jackknife's 95% limits, from (1 + G, ...) values on `jackknife_masks`."""
    return interval_over_seeds(np.asarray(replicates)[None])


def interval_over_seeds(
    replicates: np.ndarray, *, less: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """95% limits of a mean over S seeds that cover seeds and patients, from (S, 1 + G, ...) values.

    With `less`, of the difference from the mean of other seeds on the same patients. The variances
    add, with Welch and Satterthwaite's degrees of freedom. One seed adds none.
    """
    mean = replicates.mean(axis=0) - (0 if less is None else less.mean(axis=0))
    parts = [((len(mean) - 2) * np.var(mean[1:], axis=0), len(mean) - 2)]
    for seeds in (own[:, 0] for own in (replicates, less) if own is not None and len(own) > 1):
        parts.append((np.var(seeds, axis=0, ddof=1) / len(seeds), len(seeds) - 1))
    total = sum(variance for variance, _ in parts)
    shares = sum((variance / np.where(total, total, 1)) ** 2 / count for variance, count in parts)
    half = stats.t.ppf((1 + LEVEL) / 2, 1 / np.where(total, shares, 1)) * np.sqrt(total)
    return mean[0] - half, mean[0] + half
