"""The rows that may be one patient's, and the signs that a patient lies in two splits."""

import re
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from harp_core import HarpError
from harp_tools.io.data.columns import ABOUT, candidates, is_ticked, key, words
from harp_tools.io.data.flags import MISSING

_ID = "(id|uid|uuid|identifier|key|code|name|number|num|no|nr|ref|hash)"
_PERSON = (
    "(pa[ct]ient[e]?|pat|pt|subject|subj|sub|person|participant|volunteer|donor|individual|case"
    "|mrn|nhs)"
)
_PERSON_COLUMN = re.compile(f"(anon[a-z]*|deid[a-z]*|id)?{_PERSON}s?{_ID}?")
_ID_COLUMN = re.compile(
    f".* {_ID}|id .*|(study|exam|accession|visit|encounter|record|series|scan|slide|lesion"
    f"|specimen|animal|group|who){_ID}?|.* {_PERSON}|[a-z]id|name"
)
_NOT_PEOPLE = re.compile(
    r"\b(site|cent(er|re)|hospital(?! n[ou])|scanner|device|model|source|dataset|batch|class"
    r"|category|label|diagnosis|icd|zip|slice|frame|instance|tile|patch|view)\b"
)
#: `pt3_scan7.png`, `sub-03/t1.png`, `P003_left.jpg`
PERSON_IN_NAME = re.compile(rf"(?:(?<![a-z]){_PERSON}[ _-]?|(?<![^/])p)\d+(?![\da-f]{{6}})", re.I)
#: `0012_3.png`, `IM-0115-0001.jpeg`
_LEADING_NUMBER = r"(?:^|/)([^\d/]*\d+)[ _-][^/]*$"
#: `10253/`, `LIDC-IDRI-0001/`; but not a class of ImageNet's.
NUMBERED_FOLDER = re.compile(r"(?:^|/)(?!n\d{8}/)([^/]*\d{3}[^/]*)/")
#: A column with fewer values is more often a kind of thing than a person.
_LEAST_VALUES = 5
#: Wider than what ties rows together, since it only brings a note.
_SUSPECT = re.compile(
    r"pa[ct]ient|subj|person|particip|donor|individual|case|mrn|record|study|exam|accession"
    r"|visit|encounter|(id|key|code|name|number|no|nr)$"
)


def _spelling(name: str) -> str:
    """`P-007`, `p7` and `p7.0` are one name: spreadsheets drop zeros, and pandas adds `.0`."""
    if name.casefold() in MISSING or name.casefold() == "unknown":
        return ""
    plain = re.sub(r"(?<=\d)\.0+$", "", normalize("NFKC", name).casefold())
    return " ".join(part.lstrip("0") or "0" for part in re.findall(r"\d+|[^\W\d_]+", plain))


def find_groups(
    table: pd.DataFrame,
    roles: dict[str, str],
    patients: pd.Series | None,
    labels: pd.Series,
    path: Path,
    notes: list[str],
    *,
    by_number: bool = True,
) -> np.ndarray:
    """(n,) a number for each row, shared by the rows that anything in the table ties together.

    `table` has no columns of labels. A row's patient decides. Without one, a column or file name
    that names a person does; without that, any other id that rows share, and if
    `by_number` also a number in their file names.
    """
    given = _spelt(pd.Series("", table.index) if patients is None else patients)
    ties = {"their patient (in any spelling)": given}
    named = (given != "") & ("patient" in roles)
    # A patient column in which nobody comes twice may only number the rows.
    unnamed = ~named | given.is_unique
    people, others = _in_columns(table, roles)
    if unnamed.any():
        for name in dict.fromkeys(roles[role] for role in ("id", "image") if role in roles):
            person, number, folder = _in_file_names(table[name], labels)
            people[f"the person named in {name!r}"] = person
            if by_number:
                others[f"the number that opens {name!r}"] = number
                others[f"the numbered folder in {name!r}"] = folder
    for name, values in people.items():
        whole = name in map(repr, candidates(table, "patient"))
        ties[name] = values.where(whole | values.isin(values[unnamed]), "")
        named |= values != ""
    for name, values in others.items():
        # One that merely renames the classes would put each class in a single split.
        commonest = values.groupby(labels).value_counts().groupby(level=0).max()
        renames = commonest.sum() > 2 / 3 * len(values)
        if values[values != ""].nunique() >= _LEAST_VALUES and not renames:
            ties[name] = values.where(values.isin(values[~named]), "")

    groups = np.arange(len(table)) if patients is None else _joined(np.arange(len(table)), patients)
    used = []
    for name, values in ties.items():
        if (joined := _joined(groups, values)).max() < groups.max():
            groups = joined
            used.append(name)
    if len(used) > 1 and groups.max() < 2:
        raise HarpError(
            f"{path}: {' and '.join(used)} may each tell the patient, and together they tie nearly "
            "all rows to each other, so no split can be drawn. Give the table a 'patient' column "
            "and no other that names people, or a 'split' column."
        )
    if used:
        notes.append(
            f"Rows that agree in {' or '.join(used)} count as one patient: {len(table):,} rows "
            f"have {groups.max() + 1:,} patients. A 'patient' column can say otherwise."
        )
    return groups


def leak_notes(others: pd.DataFrame, patients: pd.Series, split: np.ndarray) -> list[str]:
    """Where a person may be in two splits, by another spelling or one of the `others` columns."""

    def crossing(names: pd.Series) -> int:
        pairs = pd.DataFrame({"name": names.to_numpy(), "split": split}).drop_duplicates()
        return pairs["name"][pairs["name"].duplicated() & (pairs["name"] != "")].nunique()

    notes = []
    if count := crossing(_spelt(patients)):
        notes.append(
            f"Patients in different splits under two spellings, such as 007 and 7: {count:,}. "
            "If they are one, spell them alike."
        )
    suspects = candidates(others, "patient")
    if patients[patients != ""].is_unique:
        named = [name for name in others.columns if _SUSPECT.search(key(name))]
        suspects += [name for name in named if not _describes(others[name])]
    for name in dict.fromkeys(suspects):
        if count := crossing(others[name]):
            notes.append(
                f"Values of {name!r} are in more than one split: {count:,}. If it names the "
                "patients, they leak: make it the 'patient' column."
            )
    return notes


def _describes(column: pd.Series) -> bool:
    """Whether it holds a sex, an age, a fold or flags, and so names nobody."""
    return bool(ABOUT.fullmatch(key(str(column.name)))) or is_ticked(column)


def _in_columns(
    table: pd.DataFrame, roles: dict[str, str]
) -> tuple[dict[str, pd.Series], dict[str, pd.Series]]:
    """The columns that name a person, and those of some other id, by their quoted names."""
    people, others = {}, {}
    for name in table.columns:
        taken = name in roles.values() and name != roles.get("study")
        if taken or _describes(table[name]):
            continue
        phrase = " ".join(words(name))
        person = _PERSON_COLUMN.fullmatch(key(name)) or name in candidates(table, "patient")
        # A bare `subject` or `case` of words may be what a picture shows.
        if person and (re.search(f"{_ID}$", key(name)) or table[name].str.contains(r"\d").any()):
            people[repr(name)] = _spelt(table[name])
        elif _NOT_PEOPLE.search(phrase) and "patient" not in phrase:
            continue
        elif person or name == roles.get("study") or _ID_COLUMN.fullmatch(phrase):
            others[repr(name)] = _spelt(table[name])
    return people, others


def _in_file_names(paths: pd.Series, labels: pd.Series) -> tuple[pd.Series, ...]:
    """Each path's person, the number that opens its name, and its numbered folder; or blanks."""
    paths = paths.str.replace("\\", "/")
    while (top := paths.iloc[0].partition("/"))[1] and paths.str.startswith(top[0] + "/").all():
        paths = paths.str[len(top[0]) + 1 :]  # a folder that holds them all is nobody's
    person = _spelt(paths.map(lambda path: m[0] if (m := PERSON_IN_NAME.search(path)) else ""))
    person = person.mask(person == _spelt(labels), "")  # such as the tumour stage `pT1`
    if person[person != ""].nunique() < 2:
        person = pd.Series("", paths.index)
    return person, *(paths.str.extract(p)[0].fillna("") for p in (_LEADING_NUMBER, NUMBERED_FOLDER))


def _spelt(column: pd.Series) -> pd.Series:
    return column.map({cell: _spelling(cell) for cell in column.unique()})


def _joined(groups: np.ndarray, values: pd.Series) -> np.ndarray:
    """The groups, numbered from 0, after those that share a value have become one."""
    filled, count = (values != "").to_numpy(), groups.max() + 1
    ends = groups[filled], count + pd.factorize(values[filled])[0]
    graph = sparse.coo_array((np.ones(filled.sum()), ends), shape=(count + filled.sum(),) * 2)
    parts = connected_components(graph, directed=False)[1]
    return np.unique(parts[groups], return_inverse=True)[1]
