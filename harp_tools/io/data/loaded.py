"""From the table that was read to the rows, concepts, patients and split of a DATA folder."""

from contextlib import suppress

import numpy as np
import pandas as pd

from harp_core import HarpError
from harp_core.ontology import fold
from harp_tools.io.data.cells import NO_FINDING, Names
from harp_tools.io.data.columns import candidates
from harp_tools.io.data.groups import leak_notes
from harp_tools.io.data.listing import Listing
from harp_tools.io.data.rows import check_split, drawn_split, one_spelling, view_name

Concepts = list[Names | None]
_FILE = r"\.[A-Za-z]{3,5}$"


def named_rows(listing: Listing) -> pd.DataFrame:
    """The table, with the columns that the commands ask for also under our names."""
    rows, roles, findings = listing.table.copy(), listing.roles, listing.findings
    for name in candidates(rows, "view"):
        if any(map(view_name, rows[name].unique())):
            rows[name] = one_spelling(rows[name])
    for role, name in roles.items():
        # A `dicom_id` names an image, but gives no file to open.
        if role != "image" or rows[name].str.contains(_FILE).any():
            rows[role] = rows[name]
    if listing.splits is not None:
        rows["split"] = listing.splits
    if findings and findings.column not in (None, "concepts", "label"):
        rows["label"] = findings.cells()
        healthy = rows[findings.column].map(fold).isin(NO_FINDING)  # no concept, but a class
        rows["label"] = rows["label"].mask(healthy, "No Finding")
    return rows.reset_index(drop=True)


def row_concepts(listing: Listing, notes: list[str]) -> Concepts:
    if (findings := listing.findings) is None:
        notes.append(
            "rows.csv has no 'concepts', 'label' or 0/1 column, so all concepts are unknown."
        )
        return [None] * len(listing.table)
    notes += findings.notes
    if doubts := sum(map(len, findings.uncertain or ())):
        notes.append(
            f"Uncertain labels (-1) count as absent: {doubts:,}. "
            "`harp prepare folder --uncertain` has other choices."
        )
    return findings.present


def patients_and_split(
    listing: Listing, seed: int, notes: list[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `patients`, `people` and `split` of `Data`."""
    table, splits = listing.table, listing.splits
    names = pd.Series("", table.index) if listing.patients is None else listing.patients
    # Dictionaries store these codes, which follow the sorted names, and not the order of the rows.
    keys = "r" + table[listing.roles["id"]]
    if names.name == "patient" or not names[names != ""].is_unique:
        keys = keys.where(names == "", "p" + names)
    patients = np.unique(keys.to_numpy(object), return_inverse=True)[1].astype(np.int64)
    if splits is None:
        patients = people = _merged(patients, listing.groups(notes))
        split = drawn_split(patients, seed)
    else:
        check_split(splits, names, listing.path)
        split, people = np.array(splits.tolist()), np.zeros_like(patients)
        with suppress(HarpError):  # all rows are tied together, which only bars drawing a split
            people = _merged(patients, listing.groups(notes, drawn=False))
    notes += leak_notes(table[listing.others], names, split)
    return patients, people, split


def _merged(patients: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(n,) group numbers, in the order of each group's lowest patient and not of the rows."""
    return np.unique(pd.Series(patients).groupby(groups).transform("min"), return_inverse=True)[1]
