"""What an audit found, in a few plain sentences."""

import numpy as np
import pandas as pd

from harp_tools.audit.patients import LEAST
from harp_tools.audit.result import Audit

MOST_NAMED = 30


def concentrated(concepts: pd.DataFrame) -> pd.Series:
    """Whether a concept's CFS is clearly below that of random sets."""
    chance = concepts["cfs_null"]
    return (concepts["cfs"] < 0.95 * chance) & (concepts["cfs_high"] < chance)


def confirmed(concepts: pd.DataFrame) -> pd.Series:
    """Whether the atoms that were counted on validation rows still beat chance on the test rows."""
    return concepts["atoms_to_inspect"].notna() & (concepts["inspect_auroc_low"] > 0.5)


def sentences(audit: Audit) -> list[str]:
    concepts, lines = audit.concepts, []
    marked = concepts["follows"] != ""
    total = f"the {len(concepts):,} concept{'s' * (len(concepts) > 1)}"
    if concepts["reference_auroc"].notna().any():
        counts, good = concepts["atoms_to_inspect"], confirmed(concepts) & ~marked
        lines.append(
            f"Of {total}, {good.sum():,} can be recognised from a few atoms, and "
            f"{(good & (counts == 1)).sum():,} from one."
        )
        if good.any():
            best = (
                concepts[good]
                .sort_values(["atoms_to_inspect", "inspect_auroc"], ascending=[True, False])
                .iloc[0]
            )
            atoms = best["inspect_atoms"].split("|")
            lines[-1] += (
                f" The clearest is {best['concept']}: atom{'s' * (len(atoms) > 1)} "
                f"{', '.join(atoms)}, with a test AUROC of {best['inspect_auroc']:.2f}."
            )
    ratios = (
        concepts[["cfs", "cfs_low", "cfs_high"]]
        .div(concepts["cfs_null"], axis=0)
        .dropna(subset="cfs")
    )
    gathered = concentrated(concepts)
    lines.append(
        f"For {gathered.sum():,} of {total}, the activity is gathered into clearly "
        "fewer atoms than in studies picked at random."
    )
    # Without decoder norms, the atoms' arbitrary scales would decide the order.
    if audit.summary["unit_atoms"] and len(ratios) > 1 and gathered.any():
        first = ratios.index[int(ratios["cfs"].where(gathered).argmin())]
        level = int((~(ratios["cfs_low"] > ratios["cfs_high"][first])).sum()) - 1
        lines[-1] += (
            f" The furthest below random is {concepts['concept'][first]}, by "
            f"{1 - ratios['cfs'][first]:.0%}"
            + (
                f", but it cannot be told apart from {level:,} other{'s' * (level > 1)}."
                if level
                else "."
            )
        )
    if marked.any():
        columns = concepts["follows"][marked].str.split("|").explode().value_counts().index
        lines.append(
            f"For {marked.sum():,} of {total}, an atom that seems to tell it follows something "
            f"else more closely: {', '.join(columns)}. None of those counts as recognised."
        )
    return lines


def cautions(concepts: pd.DataFrame, confounders: pd.DataFrame) -> list[str]:
    """Which concepts may be confounded, and which have too few patients for an interval."""
    names = concepts["concept"]
    found = [
        f"For {these(names, names.isin(own['concept']))}, an atom follows the column {column!r} "
        "more closely than the concept. What it shows may be that column, and not the finding."
        for column, own in confounders.groupby("column", sort=False)
    ]
    few = concepts["patients"] < LEAST
    few |= concepts["atoms_to_inspect"].notna() & concepts["inspect_auroc_low"].isna()
    if few.any():
        found.append(
            f"Intervals are missing for {few.sum():,} of {len(few):,} concepts, as fewer than "
            f"{LEAST} scored or tested patients have them, or lack them: {these(names, few)}."
        )
    return found


def these(names: pd.Series, chosen: np.ndarray | pd.Series) -> str:
    """The chosen concepts by name, up to a paragraph's worth."""
    own = names[chosen].tolist()
    rest = f" and {len(own) - MOST_NAMED:,} more" if len(own) > MOST_NAMED else ""
    return ", ".join(own[:MOST_NAMED]) + rest
