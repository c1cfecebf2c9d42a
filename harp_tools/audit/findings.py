"""What an audit found, in a few plain sentences."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from harp_core.metrics import ALWAYS_ON
from harp_tools.audit.result import Audit
from harp_tools.io.data.restricted import LEAST
from harp_tools.io.tables import some

#: Lists concepts, up to a paragraph's worth.
these = partial(some, most=30)


def concentrated(concepts: pd.DataFrame) -> pd.Series:
    """Whether a concept's CFS is clearly below that of random sets."""
    chance = concepts["cfs_null"]
    return (concepts["cfs"] < 0.95 * chance) & (concepts["cfs_high"] < chance)


def confirmed(concepts: pd.DataFrame) -> pd.Series:
    """Whether the atoms that were counted on validation rows still beat chance on the test rows."""
    return concepts["atoms_to_inspect"].notna() & (concepts["inspect_auroc_low"] > 0.5)


def sentences(audit: Audit) -> list[str]:
    """The headlines of the page."""
    concepts = audit.concepts
    total, marked = f"the {_counted(len(concepts), 'concept')}", concepts["follows"] != ""
    lines = []
    if concepts["reference_auroc"].notna().any():
        lines.append(_recognised(concepts[confirmed(concepts) & ~marked], total))
    lines.append(_gathered(concepts, total, bool(audit.summary["unit_atoms"])))
    if marked.any():
        columns = concepts["follows"][marked].str.split("|").explode().value_counts().index
        lines.append(
            f"For {marked.sum():,} of {total}, an atom that seems to tell it follows something "
            f"else more closely: {', '.join(columns)}. None of those counts as recognised."
        )
    return lines


def _recognised(good: pd.DataFrame, total: str) -> str:
    single = (good["atoms_to_inspect"] == 1).sum()
    line = f"Of {total}, {len(good):,} can be recognised from a few atoms, and {single:,} from one."
    if good.empty:
        return line
    best = good.sort_values(["atoms_to_inspect", "inspect_auroc"], ascending=[True, False]).iloc[0]
    noun = "atom" if best["atoms_to_inspect"] == 1 else "atoms"
    atoms, auroc = best["inspect_atoms"].replace("|", ", "), best["inspect_auroc"]
    clearest = f"{best['concept']}: {noun} {atoms}, with a test AUROC of {auroc:.2f}"
    return f"{line} The clearest is {clearest}."


def _gathered(concepts: pd.DataFrame, total: str, unit_atoms: bool) -> str:
    gathered = concentrated(concepts)
    line = (
        f"For {gathered.sum():,} of {total}, the activity is gathered into clearly "
        "fewer atoms than in rows picked at random."
    )
    ratios = concepts[["cfs", "cfs_low", "cfs_high"]].div(concepts["cfs_null"], axis=0)
    ratios = ratios.dropna(subset="cfs")
    # Without decoder norms, the atoms' arbitrary scales would decide the order.
    if not (unit_atoms and len(ratios) > 1 and gathered.any()):
        return line
    first = ratios.index[int(ratios["cfs"].where(gathered).argmin())]
    name, margin = concepts["concept"][first], 1 - ratios["cfs"][first]
    level = len(ratios) - 1 - (ratios["cfs_low"] > ratios["cfs_high"][first]).sum()
    doubt = f", but it cannot be told apart from {_counted(level, 'other')}" if level else ""
    return f"{line} The furthest below random is {name}, by {margin:.0%}{doubt}."


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def cfs_cautions(concepts: pd.DataFrame, mass: sparse.csr_array, rates: np.ndarray) -> list[str]:
    """The reasons why a low CFS here may not mean what it seems to."""
    names = concepts["concept"]
    notes = []
    if (dead := int((rates == 0).sum())) >= len(rates) / 2:
        notes.append(
            f"{dead:,} of {len(rates):,} atoms are dead: they never fire on these rows. "
            f"CFS cannot exceed the {len(rates) - dead:,} that are left, so it can be low "
            "without any atom standing for a concept."
        )
    always = rates > ALWAYS_ON
    if (swamped := mass @ always > 0.1 * mass.sum(axis=1)).any():
        notes.append(
            f"Always-on atoms ({always.sum():,}, each firing on over {ALWAYS_ON:.0%} of the "
            f"rows) carry over a tenth of the activation of {these(names[swamped])}. They can "
            "make CFS low, though they fire whether or not the concept is there."
        )
    if (alike := ~concentrated(concepts) & concepts["cfs_high"].notna()).any():
        notes.append(
            f"For {these(names[alike])}, CFS is not clearly below its null, the score of as many "
            "rows picked at random. There it describes the dictionary as a whole, and is no sign "
            "that the concept has atoms of its own."
        )
    if (silent := concepts["cfs"].isna()).any():
        notes.append(
            f"No atom fires on any row with {these(names[silent])}, so CFS is undefined there."
        )
    return notes


def cautions(concepts: pd.DataFrame, confounders: pd.DataFrame, groups: pd.DataFrame) -> list[str]:
    """Which concepts may be confounded, or have too few patients for an interval or a subgroup."""
    names = concepts["concept"]
    notes = [
        f"For {these(names[names.isin(own['concept'])])}, an atom follows the column {column!r} "
        "more closely than the concept. What it shows may be that column, and not the finding."
        for column, own in confounders.groupby("column", sort=False)
    ]
    few = concepts["patients"] < LEAST
    few |= concepts["atoms_to_inspect"].notna() & concepts["inspect_auroc_low"].isna()
    if few.any():
        notes.append(
            f"Intervals are missing for {few.sum():,} of {len(few):,} concepts, as fewer than "
            f"{LEAST} scored or tested patients have them, or lack them: {these(names[few])}."
        )
    for group, own in groups[groups["size"].isna()].groupby("group"):
        notes.append(
            f"The subgroup {group!r} has fewer than {LEAST} patients with {these(own['concept'])}, "
            "and is left out of the comparison there."
        )
    return notes
