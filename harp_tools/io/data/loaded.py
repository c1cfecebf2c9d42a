"""From the table that was read to the rows, concepts, patients and split of a DATA folder."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from harp_core import HarpError
from harp_core.ontology import fold
from harp_tools.io.data.cells import NO_FINDING
from harp_tools.io.data.columns import candidates
from harp_tools.io.data.groups import PERSON_IN_NAME
from harp_tools.io.data.listing import Listing
from harp_tools.io.data.patients import leak_notes
from harp_tools.io.data.rows import (
    Concepts,
    drawn_split,
    given_split,
    one_spelling,
    patient_codes,
    view_name,
)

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
        rows["label"] = ["?" if row is None else "|".join(row) for row in findings.present]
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
    listing: Listing, seed: int, table: Path, notes: list[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `patients`, `people` and `split` of `Data`."""
    names, drawn = listing.patients, listing.splits is None
    # Dictionaries store the codes. Those of a column that groups nothing follow the ids.
    groups = names is not None and (names.name == "patient" or not names[names != ""].is_unique)
    patients = patient_codes(names if groups else None, listing.table[listing.roles["id"]])
    if listing.splits is None:
        patients = people = _merged(patients, listing.groups(table, notes))
        split = drawn_split(patients, seed)
    else:
        split = given_split(listing.splits, names, patients, table)
        people = np.zeros_like(patients)
        with suppress(HarpError):  # all rows are tied together, which only bars drawing a split
            people = _merged(patients, _named_files(listing).groups(table, notes))
    if names is None and people.max() + 1 == len(people) and (drawn or listing.others):
        notes.append(
            "With no 'patient' column, each row counts as one patient. "
            "If rows share patients, add it, or they may leak across splits."
        )
    elif names is not None and drawn and (blank := int((names == "").sum())):
        notes.append(
            f"Rows with no patient, which count as one each unless they share an id: {blank:,}."
        )
    notes += leak_notes(listing.table, names, split, listing.others)
    return patients, people, split


def _named_files(listing: Listing) -> Listing:
    """Less the file names that name nobody: `n01440764_416.JPEG` opens with a class's number."""
    table = listing.table.copy()
    for name in (listing.roles[role] for role in ("id", "image") if role in listing.roles):
        table[name] = table[name].where(table[name].map(PERSON_IN_NAME.search).notna(), "")
    return replace(listing, table=table)


def _merged(patients: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """A group goes by its lowest code, so the order of the rows still does not matter."""
    return np.unique(pd.Series(patients).groupby(groups).transform("min"), return_inverse=True)[1]
