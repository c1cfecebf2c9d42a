"""The test that the paper names for AUROCs. It treats a patient's rows as independent."""

import numpy as np
from scipy.stats import norm, rankdata

__all__: list[str] = []


def delong(a: np.ndarray, b: np.ndarray, labels: np.ndarray) -> float:
    """DeLong's two-sided p that (n,) scores a and b have one AUROC on the same independent rows.

    NaN with fewer than two rows in a class. Midranks give the placements in O(n log n).
    """
    labels = np.asarray(labels, bool)
    if min(labels.sum(), (~labels).sum()) < 2:
        return np.nan
    ranks = rankdata(a) - rankdata(b)
    # For each row, the share of the other class that it outscores under a, less that under b.
    positive, negative = (
        (ranks[own] - rankdata(a[own]) + rankdata(b[own])) / (~own).sum()
        for own in (labels, ~labels)
    )
    variance = positive.var(ddof=1) / len(positive) + negative.var(ddof=1) / len(negative)
    if not variance:
        return float(not positive.any())
    return float(2 * norm.sf(abs(positive.mean()) / np.sqrt(variance)))
