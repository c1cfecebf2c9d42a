"""What an audit found: plain tables, so that the page and the CSV files need no model."""

from dataclasses import dataclass

import pandas as pd

__all__: list[str] = []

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


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Audit:
    """The tables of one audit. A number that is undefined, or was not computed, is NaN."""

    title: str
    """The heading of its page."""
    concepts: pd.DataFrame
    """One row for each supported concept, with the columns of ``concepts.csv``."""
    atoms: pd.DataFrame
    """Each concept's dominant atoms: ``concept, atom, share, fires_with, fires_without``.

    ``share`` is of the concept's activation. The last two are shares of the rows with and without
    the concept.
    """
    examples: pd.DataFrame
    """Those atoms' strongest rows: ``concept, atom, id, activation, has_concept, image``."""
    neighbours: dict[str, list[str]]
    """The nearest ontology concepts of each concept; empty without an ontology."""
    subgroups: pd.DataFrame
    """``concept, group, support, size, cfs, cfs_null``: CFS on ``size`` rows of each group."""
    summary: dict[str, object]
    """``rows, patients, split, atoms, live, always_on, scaling``, and ``fvu`` or None.

    ``split`` is ``held-out`` where it is all the rows but those that trained the dictionary.
    """
    warnings: list[str]
    """What to bear in mind when reading the figures."""
