"""What an audit found: plain tables, so that the page and the CSV files need no model."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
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
    "inspect_atoms",
    "inspect_auroc_low",
    "inspect_auroc_high",
    "reference_val_auroc",
    "follows",
    "ontology_id",
]
ATOMS = ["concept", "atom", "share", "fires_with", "fires_without"]
EXAMPLES = ["concept", "atom", "id", "activation", "has_concept", "image"]
SUBGROUPS = ["concept", "group", "support", "size", "cfs", "cfs_null", "cfs_low", "cfs_high"]


def _table(**kinds: type) -> Any:
    return lambda: pd.DataFrame(columns=list(kinds)).astype(kinds)


_SCORES = dict.fromkeys(("auroc", "low", "high"), float)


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
    """``concept, group, support, size, cfs, cfs_null, cfs_low, cfs_high``, on ``size`` rows."""
    summary: dict[str, object]
    """``rows, patients, split, atoms, live, always_on, scaling, nearest_by``; and ``fvu``,
    ``encoder`` and ``portraits_explained``, or None.

    ``split`` is ``held-out`` where it is all the rows but those that trained the dictionary.
    """
    warnings: list[str]
    """What to bear in mind when reading the figures."""
    selective: pd.DataFrame = field(default_factory=_table(concept=object, atom=int, counted=bool))
    """The atoms to inspect, which are ``counted``; where there is no count, the first few tried."""
    profiles: pd.DataFrame = field(
        default_factory=_table(atom=int, name=object, fires=float, typical=float)
    )
    """Each atom named in ``atoms`` or ``selective``: its firing rate and its mean when it fires."""
    detections: pd.DataFrame = field(
        default_factory=_table(
            atom=int, concept=object, named=bool, **_SCORES, fires_with=float, fires_without=float
        )
    )
    """Their AUROCs with 95% limits: for concepts that ``named`` them, and the best of the rest."""
    tracks: pd.DataFrame = field(
        default_factory=_table(atom=int, column=object, value=object, **_SCORES)
    )
    """For each of them and each further column, the value that it follows most."""
    samples: pd.DataFrame = field(
        default_factory=_table(
            atom=int,
            kind=object,
            id=object,
            activation=float,
            concept=object,
            has_concept=bool,
            image=object,
        )
    )
    """Their examples, whose ``kind`` is strong, middling, weak or miss."""
    nearest: pd.DataFrame = field(default_factory=_table(atom=int, other=int, cosine=float))
    """The atoms most like each."""
    portraits: dict[int, np.ndarray] = field(default_factory=dict)
    """For some of them, RGB bytes: a computed picture of no patient, beside its change."""
