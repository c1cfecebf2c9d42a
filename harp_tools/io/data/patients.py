"""Whose rows they are, and the signs that one patient lies in two splits."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from harp_tools.io.data.columns import ABOUT, candidates, is_ticked, key
from harp_tools.io.data.groups import spelling
from harp_tools.io.tables import legible

# The file names of CheXpert, MIMIC-CXR and NIH.
_IN_PATH = (
    r"(patient\d+)[/\\_]study\d+",
    r"(?:^|[/\\])(p\d{8})[/\\]s\d{8}",
    r"(?:^|[/\\])(000\d{5})_\d{3}(?:\.\w+)?$",
)
_VAGUE = ("subject", "subjects", "person", "pat", "pt", "pid")
_SUSPECT = re.compile(
    r"pa[ct]ient|subj|person|particip|donor|individual|case|mrn|record|study|exam|accession"
    r"|visit|encounter|(id|key|code|name|number|no|nr)$"
)
_ROWS_PER_STUDY = 10


def patient_column(table: pd.DataFrame) -> str | None:
    for name in candidates(table, "patient"):
        cells = table[name]
        # A `subject` may also be what a photograph shows.
        vague = key(name) in _VAGUE and not cells.str.contains(r"\d").any()
        if (cells != "").any() and not vague and not (key(name) == "person" and is_ticked(cells)):
            return name
    return None


def find_patients(
    table: pd.DataFrame, roles: dict[str, str], path: Path, notes: list[str]
) -> pd.Series | None:
    """Each row's patient: from its column, else from the file names, else its study."""
    if "patient" in roles:
        return legible(table[roles["patient"]])
    for name in (roles[role] for role in ("image", "id") if role in roles):
        for pattern in _IN_PATH:
            if re.search(pattern, table[name].iloc[0]):
                found = table[name].str.extract(pattern)[0].fillna("").rename(name)
                notes.append(f"The patients are read from the file names in {name!r}.")
                return found
    # A `study` of many rows is a trial or a source, and no examination.
    if "study" in roles and len(table) <= _ROWS_PER_STUDY * table[roles["study"]].nunique():
        notes.append("With no 'patient' column, each study counts as one patient.")
        return table[roles["study"]]
    return None


def leak_notes(
    table: pd.DataFrame, patients: pd.Series | None, split: np.ndarray, others: list[str]
) -> list[str]:
    """Where the same person may be in two splits, by another column or another spelling.

    `others` are the columns that have no role.
    """
    notes = []
    suspects = [name for name in candidates(table, "patient") if name in others]
    if patients is None or patients.is_unique:
        suspects += [n for n in others if n not in suspects and _may_name_people(table[n])]
    if patients is not None and len(shared := _shared(patients.map(spelling), split)):
        notes.append(
            f"Patients in different splits under two spellings, such as 007 and 7: "
            f"{len(shared):,}. If they are one, spell them alike."
        )
    for name in suspects:
        if len(shared := _shared(table[name], split)):
            notes.append(
                f"Values of {name!r} are in more than one split: {len(shared):,}. If it names the "
                "patients, they leak: make it the 'patient' column."
            )
    return notes


def _may_name_people(column: pd.Series) -> bool:
    name = key(str(column.name))
    if ABOUT.fullmatch(name) or is_ticked(column):
        return False
    return bool(_SUSPECT.search(name))


def _shared(names: pd.Series, split: np.ndarray) -> list[str]:
    pairs = pd.DataFrame({"name": names.to_numpy(), "split": split}).drop_duplicates()["name"]
    return [name for name in pairs[pairs.duplicated()].unique() if name]
