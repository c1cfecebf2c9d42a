"""What an audit found: plain tables, so that the page and the CSV files need no model."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

ATOMS = ["concept", "atom", "share", "fires_with", "fires_without"]
SUBGROUPS = ["concept", "group", "support", "size", "cfs", "cfs_null", "cfs_low", "cfs_high"]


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
    neighbours: dict[str, list[str]]
    """The nearest ontology concepts of each concept; empty without an ontology."""
    subgroups: pd.DataFrame
    """``concept, group, support, size, cfs, cfs_null, cfs_low, cfs_high``, on ``size`` rows."""
    summary: dict[str, object]
    """``rows, patients, split, atoms, live, always_on, unit_atoms, scaling, nearest_by``; and
    ``tokens``, ``pool``, ``fvu``, ``encoder`` and ``portraits_explained``, or None.

    ``split`` is ``held-out`` where it is all the rows but those that trained the dictionary.
    """
    warnings: list[str]
    """What to bear in mind when reading the figures."""
    selective: pd.DataFrame
    """``concept, atom, counted``: the atoms to inspect, or without a count the first few tried."""
    profiles: pd.DataFrame
    """``atom, name, fires, typical`` for each atom in ``atoms`` or ``selective``.

    The last two are its firing rate and, if 10 patients fire it, its mean activation then.
    """
    detections: pd.DataFrame
    """``atom, concept, named, auroc, low, high, fires_with, fires_without``.

    It has the concepts that ``named`` each atom, and others that the atom clearly detects.
    """
    tracks: pd.DataFrame
    """``atom, column, value, auroc, low, high, share, closeness``: the value that it follows most.

    ``share`` is of the rows on which it fires. ``closeness`` is the AUROC's margin over chance, as
    a share of the most that so sparse an atom could have.
    """
    confounders: pd.DataFrame
    """``atom, concept, column, value, auroc, share``: tracks that may explain a concept away."""
    samples: pd.DataFrame
    """``atom, kind, id, activation, concept, has_concept, image``: the only table of single rows.

    ``kind`` is strong, middling, weak or miss.
    """
    nearest: pd.DataFrame
    """``atom, other, cosine``: the atoms most like each."""
    names: pd.DataFrame | None = None
    """``atom, rank, name, score, chance``: each atom's phrases that beat chance, if asked for."""
    portraits: dict[int, np.ndarray] = field(default_factory=dict)
    """For some of them, RGB bytes: a computed picture of no patient, beside its change."""
