"""What an audit found: plain tables, so that the page and the CSV files need no model."""

from dataclasses import dataclass

import pandas as pd

__all__ = ["ATOMS", "CONCEPTS", "EXAMPLES", "SUBGROUPS", "Audit"]

CONCEPTS = [
    "concept",
    "support",
    "patients",
    "cfs",
    "cfs_low",
    "cfs_high",
    "cfs_null",
    "atoms_to_inspect",
    "inspect_status",
    "inspect_auroc",
    "reference_auroc",
    "probe_auroc",
    "ablated_auroc",
    "random_ablated_auroc",
]
ATOMS = ["concept", "atom", "share", "fires_with", "fires_without"]
EXAMPLES = ["concept", "atom", "id", "activation", "has_concept", "image"]
SUBGROUPS = ["concept", "group", "support", "size", "cfs", "cfs_null"]


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """The tables of one audit. A number that is undefined, or was not computed, is NaN."""

    title: str
    concepts: pd.DataFrame
    """`CONCEPTS`, one row for each supported concept. `inspect_status` is in plain words."""
    atoms: pd.DataFrame
    """`ATOMS`: each concept's dominant atoms, by falling share of its activation.

    `fires_with` and `fires_without` are shares of the rows with and without the concept.
    """
    examples: pd.DataFrame
    """`EXAMPLES`: the rows that activate those atoms most. `image` is a path, or ""."""
    neighbours: dict[str, list[str]]
    """The nearest ontology concepts of each concept; empty without an ontology."""
    subgroups: pd.DataFrame
    """`SUBGROUPS`: CFS at `size` of each group's `support` rows; empty without groups."""
    summary: dict[str, object]
    """rows, patients, split, atoms, live, always_on, fvu (None with bare codes), scaling."""
    warnings: list[str]
