"""The one reader of a user's table of rows, for `rows.csv` and for `harp prepare folder`."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from harp_core import HarpError
from harp_core.ontology import fold
from harp_tools.io.data.cells import NO_FINDING, Names
from harp_tools.io.data.columns import candidates, is_known, is_ticked, key
from harp_tools.io.data.findings import Findings, read_answers, read_findings
from harp_tools.io.data.groups import find_groups
from harp_tools.io.data.rows import disagreement, read_splits, split_name, view_name
from harp_tools.io.files import reading
from harp_tools.io.tables import check_keys, legible, read_table

_OURS = ("id", "concepts", "label", "patient", "split", "image")
# The file names of CheXpert, MIMIC-CXR and NIH.
_PATIENT_IN_PATH = (
    r"(patient\d+)[/\\_]study\d+",
    r"(?:^|[/\\])(p\d{8})[/\\]s\d{8}",
    r"(?:^|[/\\])(000\d{5})_\d{3}(?:\.\w+)?$",
)
# A `subject` may also be what a photograph shows.
_VAGUE = ("subject", "subjects", "person", "pat", "pt", "pid")
_ROWS_PER_STUDY = 10


@dataclass(frozen=True)
class Listing:
    """A table with one row for each image, indexed by its first line in the file."""

    path: Path
    table: pd.DataFrame  #: As text. A cell on which an image's lines differ is blank.
    roles: dict[str, str]  #: The column of `id`, and of each other role that has one.
    findings: Findings | None  #: None if the table has no labels.
    patients: pd.Series | None
    splits: pd.Series | None  #: train, val, test or blank.
    lines: pd.Series  #: The id on each line of the file.
    varying: list[str]  #: The columns that describe a box or a reader, and not the image.
    notes: list[str]

    @property
    def others(self) -> list[str]:
        """The columns that were taken for nothing."""
        used = {*self.roles.values(), *self.varying}
        if self.findings:
            used |= {self.findings.column or "", *self.findings.flags}
        return [n for n in self.table.columns if n not in used and not n.startswith("Unnamed: ")]

    def groups(self, notes: list[str], *, drawn: bool = True) -> np.ndarray:
        """(n,) a number for each row, shared by the rows that may be one patient's.

        Weak signs count only if a split will be `drawn`, where a wrong tie costs little.
        """
        present = self.findings.present if self.findings else [None] * len(self.table)
        labels = pd.Series(map(str, present), self.table.index)
        table = self.table[list(dict.fromkeys([*self.roles.values(), *self.others]))]
        patients = self.patients
        groups = find_groups(table, self.roles, patients, labels, self.path, notes, by_number=drawn)
        if patients is None and groups.max() + 1 == len(groups) and (drawn or self.others):
            notes.append(
                "With no 'patient' column, each row counts as one patient. "
                "If rows share patients, add it, or they may leak across splits."
            )
        elif patients is not None and drawn and (blank := int((patients == "").sum())):
            notes.append(
                f"Rows with no patient, which count as one each unless they share an id: {blank:,}."
            )
        return groups


def read_lines(path: Path) -> pd.DataFrame:
    """The table as text, indexed by its lines in the file."""
    if path.suffix.lower() == ".jsonl":
        return read_json_lines(path)
    table = read_table(path, optional=_OURS, hint=is_known)
    if len(table.columns) > 1:  # files that were joined repeat their header
        again = table
        for name in table.columns:
            again = again[again[name].str.casefold() == name.casefold()]
        table = table.drop(again.index)
    return table


def read_json_lines(path: Path) -> pd.DataFrame:
    """A JSON object on each line, as text, indexed by the lines."""
    with reading(path):
        lines = path.read_bytes().splitlines()
    rows = {}
    for number, line in enumerate(lines, 1):
        try:
            pairs = json.loads(line).items() if line.strip() else ()
        except (ValueError, AttributeError):
            raise HarpError(f"{path}, line {number} is not a JSON object. Mend it.") from None
        if pairs:
            rows[number] = {name: None if v is None else str(v).strip() for name, v in pairs}
    table = pd.DataFrame(list(rows.values()), list(rows), dtype=str)
    # A label that is null or left out is unknown. An empty one says that there is none.
    labels = set(candidates(table, "labels")) - set(candidates(table, "text"))
    return table.fillna({name: "?" if name in labels else "" for name in table.columns})


def read_listing(path: Path, by: str, table: pd.DataFrame | None = None) -> Listing:
    """Lines that agree in the role `by`, which is `id` or `image`, become one row.

    Only a table of images may hold reports. `table` is the lines, if they have been read already.
    """
    table = read_lines(path) if table is None else table
    roles = _roles(table, by, path)
    if table.empty:
        return Listing(path, table, roles, None, None, None, table[roles["id"]], [], [])
    if by == "image":
        table[roles[by]] = table[roles[by]].str.replace("\\", "/")
    notes: list[str] = []
    keys = table[roles[by]]
    findings = None if keys.is_unique else read_answers(table, path)
    findings = findings or read_findings(table, set(roles.values()), path, reports=by == "image")
    check_keys(keys, path, unique=findings is None)
    varying: list[str] = []
    if findings and not keys.is_unique:
        if table.groupby(keys)[roles["id"]].nunique().gt(1).any():  # the ids number the boxes
            roles["id"] = roles[by]
        table, findings, varying = _merge(table, keys, roles, findings, path)
        notes.append(
            f"Lines with the same {keys.name!r} are one row, with all their labels: "
            f"{len(keys):,} lines make {len(table):,} rows."
        )
    check_keys(table[roles["id"]], path)
    patients = _patients(table, roles, notes)
    splits = read_splits(table[roles["split"]], path, notes) if "split" in roles else None
    taken = {role: name for role, name in roles.items() if name != role}
    if taken.get("id") == "image" and by == "image":
        del taken["id"]
    if taken:
        pairs = ", ".join(f"{name!r} as the {role}" for role, name in taken.items())
        notes.insert(0, f"Columns of {path.name} taken: {pairs}.")
    return Listing(path, table, roles, findings, patients, splits, keys, varying, notes)


def _roles(table: pd.DataFrame, by: str, path: Path) -> dict[str, str]:
    def fits(role: str, name: str) -> bool:
        cells = table[name]
        if role == "patient":
            vague = key(name) in _VAGUE and not cells.str.contains(r"\d").any()
            concept = key(name) == "person" and is_ticked(cells)
            return any(cells) and not vague and not concept
        if role in (name, "id", "study"):
            return True
        if role == "split":  # a `set` or a `fold` may hold anything
            named = cells[cells != ""].drop_duplicates().map(split_name).notna()
            return key(name) == role or (len(named) > 0 and 2 * named.sum() > len(named))
        if role == "view":
            return key(name) == role or any(map(view_name, cells.unique()))
        return not is_ticked(cells)

    roles = {}
    for role in ("id", "image", "study", "split", "view", "patient"):
        if name := next((name for name in candidates(table, role) if fits(role, name)), None):
            roles[role] = name
    # RSNA names each image by its `patientId`.
    patient = roles.get("patient", "")
    stand_in = roles.get("image") or (patient if key(patient) == "patientid" else None)
    if by not in roles:
        if stand_in is None:
            raise HarpError(
                f"{path}: the header has no column {by!r}; it has: "
                f"{', '.join(name[:40] for name in table.columns[:20])}. Add one with each "
                + ("image's file name." if by == "image" else "row's name, or rename one.")
            )
        roles[by] = stand_in
    return {"id": roles[by]} | roles


def _patients(table: pd.DataFrame, roles: dict[str, str], notes: list[str]) -> pd.Series | None:
    """Each row's patient: from its column, else from the file names, else its study."""
    if "patient" in roles:
        return legible(table[roles["patient"]])
    for name in (roles[role] for role in ("image", "id") if role in roles):
        for pattern in _PATIENT_IN_PATH:
            if re.search(pattern, table[name].iloc[0]):
                notes.append(f"The patients are read from the file names in {name!r}.")
                return table[name].str.extract(pattern)[0].fillna("").rename(name)
    # A `study` of many rows is a trial or a source, and no examination.
    if "study" in roles and len(table) <= _ROWS_PER_STUDY * table[roles["study"]].nunique():
        notes.append("With no 'patient' column, each study counts as one patient.")
        return table[roles["study"]]
    return None


def _merge(
    table: pd.DataFrame, keys: pd.Series, roles: dict[str, str], findings: Findings, path: Path
) -> tuple[pd.DataFrame, Findings, list[str]]:
    """One row for each key, with the union of its findings, and the columns that varied."""
    for name in roles.values():
        if lines := disagreement(keys, table[name]):
            first, second = lines
            raise HarpError(
                f"{path}, line {second}: the {keys.name} {keys[first]!r} is also on line {first}, "
                f"but its {name} is {table[name][first]!r} there and {table[name][second]!r} "
                f"here. Make them agree, or give each its own {keys.name}."
            )
    filled = table.mask(table == "").groupby(keys.to_numpy(), sort=False)
    differs = filled.nunique().gt(1)
    merged = filled.first().mask(differs).fillna("").set_axis(keys.drop_duplicates().index)
    groups = [filled.indices[name] for name in differs.index]
    present = [_union([findings.present[i] for i in group]) for group in groups]
    doubts = findings.uncertain
    if doubts is not None:
        doubts = [
            tuple(n for n in _union([doubts[i] for i in group]) or () if n not in (sure or ()))
            for group, sure in zip(groups, present, strict=True)
        ]
    findings = findings._replace(present=present, uncertain=doubts)
    if findings.column:
        merged[findings.column] = findings.cells()
    return merged, findings, [name for name in table.columns if differs[name].any()]


def _union(lines: list[Names | None]) -> Names | None:
    names = (name for line in lines for name in line or () if fold(name) not in NO_FINDING)
    return None if all(line is None for line in lines) else tuple(dict.fromkeys(names))
