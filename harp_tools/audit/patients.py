"""What enough patients share to be named in a report, or to get an interval."""

import numpy as np
import pandas as pd

from harp_core import HarpError
from harp_tools.io.data.restricted import LEAST

MOST_GROUPS = 20


def by_value(values: np.ndarray | pd.Series, patients: np.ndarray) -> pd.Series:
    """For each of a column's values, the patients who share it. The commonest comes first."""
    sizes = pd.Series(patients).groupby(np.asarray(values)).nunique()
    return sizes.sort_values(ascending=False, kind="stable")


def checked_groups(values: np.ndarray, patients: np.ndarray, notes: list[str]) -> np.ndarray:
    """Each row's subgroup, or "" where it has none or a small one. Adds a note of the small."""
    groups = np.where(pd.isna(values), "", values.astype(str))
    sizes = by_value(groups, patients).drop("", errors="ignore")
    small = sizes.index[sizes < LEAST].to_numpy(str)
    if (kept := len(sizes) - len(small)) > MOST_GROUPS or (len(small) > MOST_GROUPS and not kept):
        raise HarpError(
            f"There are {len(sizes):,} subgroups, and at most {MOST_GROUPS} can be compared. "
            "Merge them into bands, such as decades of age."
        )
    if (hidden := np.isin(groups, small)).any():
        notes.append(
            f"Subgroups left out, and not named, as each has fewer than {LEAST} patients: "
            f"{len(small):,} of {len(sizes):,}, with {hidden.sum():,} rows."
        )
    return np.where(hidden, "", groups)
