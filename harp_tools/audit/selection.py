"""The rows and concepts that are scored. An audit or a comparison chooses them once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from harp_core import HarpError, sampling
from harp_core.ontology import fold
from harp_tools.audit.origin import Training
from harp_tools.io.data import Data
from harp_tools.io.data.restricted import LEAST, count
from harp_tools.io.data.rows import SPLIT_NAMES, SPLITS, drawn_split

MOST_GROUPS = 20


class Selection:
    """S scored `rows` among n, and the V concepts that are common enough to be reported.

    The arguments are those of `audit`, and `subject` is what the `trained` rows trained. `split`
    becomes what a report calls the scored rows.
    """

    def __init__(
        self,
        labels: sparse.csr_array,
        names: Sequence[str],
        *,
        patients: np.ndarray,
        known: np.ndarray,
        trained: np.ndarray,
        views: np.ndarray,
        split: np.ndarray | None,
        groups: np.ndarray,
        on: str | None,
        min_support: int,
        probes: bool,
        seed: int,
        subject: str = "the dictionary",
    ) -> None:
        if min_support < 1 or seed < 0:
            raise HarpError("min_support must be 1 or more, and the seed 0 or more.")
        self.known, self.seed = known, seed
        self.patients = patients = np.unique(patients, return_inverse=True)[1]  # (n,)
        seen = np.isin(patients, patients[trained])
        parts = np.where(seen, "train", drawn_split(patients, seed)) if split is None else split
        parts = pd.Series(parts.astype(str), dtype="category").map(_split_name).to_numpy(str)
        name = on or ("all" if split is None else "test")
        name = "all" if fold(name) == "all" else _split_name(name)
        chosen = known & ((parts == name) | (name == "all"))
        rows, self.split, self.warnings = _scored_rows(chosen, name, seen, subject, asked=bool(on))
        self.rows, self.views = rows, views[rows]

        supported = sampling.supported(labels[rows], min_support)
        rare = count(labels[known], patients[known]) < LEAST  # no report may name these
        if (hidden := rare[supported]).all():
            raise HarpError(
                f"No concept with {min_support} rows is shared by {LEAST} patients, so a report "
                f"could identify them. The data have {patients.max() + 1:,} patients. Give more, "
                "or a 'patient' column if that count is wrong."
            )
        if hidden.any():
            self.warnings.append(
                f"Concepts left out, as fewer than {LEAST} patients have them: {hidden.sum():,}."
            )
        self.labels = labels[:, supported[~hidden]]  # (n, V)
        self.names = [str(names[v]) for v in supported[~hidden]]
        self.rare_names = {names[v] for v in np.flatnonzero(rare).tolist()}
        self.scored = self.labels[rows], patients[rows]  # (S, V) and (S,)

        self.groups = _checked_groups(groups[rows], patients[rows], self.warnings)  # (S,)
        self.probe_rows: list[np.ndarray] = []  # for training, validation and testing
        if probes:
            usable = known & ~(seen & (parts == "test"))
            self.probe_rows = _probe_rows(parts, patients, usable, seed, self.warnings)
            if split is None or self.split != "test":
                source = "a split drawn by patient" if split is None else "the given split"
                self.warnings.append(
                    f"CFS is scored on {self.split} rows. Probes cannot be scored on rows that "
                    f"they were fitted on, so their AUROCs come from the test rows of {source}."
                )


def select_data(
    data: Data, trainings: Sequence[Training], *, on: str | None, by: str | None, **options: Any
) -> Selection:
    """Select from a DATA folder, for dictionaries so trained. `options` are `Selection`'s."""
    if data.has_split:
        data.select(on or "test")  # it says best why a split is empty
    labels = data.labels()
    splits = [training.split for training in trainings if training.split is not None]
    agreed = splits and all(np.array_equal(split, splits[0]) for split in splits)
    selection = Selection(
        labels.matrix,
        labels.names,
        patients=data.people,
        known=labels.known & np.isin(np.arange(len(data.rows)), data.select("all")),
        trained=np.any([training.trained for training in trainings], axis=0),
        views=data.views,
        split=splits[0] if agreed else None,
        groups=np.full(len(data.rows), "") if by is None else _column(data, by),
        on=on,
        subject="the dictionary" if len(trainings) == 1 else "one of the dictionaries",
        **options,
    )
    if unknown := (~labels.known).sum():
        note = f"Left out, as their concepts are unknown: {unknown:,} of {len(data.rows):,} rows."
        selection.warnings.append(note)
    return selection


def _scored_rows(
    chosen: np.ndarray, name: str, trained: np.ndarray, subject: str, *, asked: bool
) -> tuple[np.ndarray, str, list[str]]:
    """The rows, a name for them, and warnings. Those that `trained` stay only if `asked` for."""
    if not chosen.any():
        raise HarpError(f"No row of the split {name!r} has known concepts. Choose another, or all.")
    if not (leaked := (chosen & trained).sum()):
        return np.flatnonzero(chosen), name, []
    rows = "rows" if name == "all" else f"{name} rows"
    fact = (
        f"{leaked:,} of the {chosen.sum():,} {rows} trained {subject}, or are of patients who did"
    )
    if asked:
        risk = "They are scored as asked, so CFS may flatter it. No probe is tested on them."
        return np.flatnonzero(chosen), name, [f"{fact}. {risk}"]
    if leaked == chosen.sum():
        raise HarpError(
            f"{fact}. Give rows that it has not seen, or ask for these with --split {name}."
        )
    name = "held-out" if name == "all" else name
    return np.flatnonzero(chosen & ~trained), name, [f"{fact}, and are left out."]


def _probe_rows(
    parts: np.ndarray, patients: np.ndarray, known: np.ndarray, seed: int, notes: list[str]
) -> list[np.ndarray]:
    """The training, validation and test rows. Adds a note if we had to choose some."""
    train, val, test = (np.flatnonzero(known & (parts == name)) for name in SPLITS)
    if len(val) or not len(train):
        return [train, val, test]
    people = np.random.default_rng(seed).permutation(np.unique(patients[train]))
    held = np.isin(patients[train], people[::5])
    note = "No rows are marked for validation, so a fifth of the training patients tune the probes."
    notes.append(note)
    return [train[~held], train[held], test]


def _split_name(spelling: str) -> str:
    if fold(spelling) not in SPLIT_NAMES:
        raise HarpError(f"There is no split {spelling!r}. Choose train, val, test or all.")
    return SPLIT_NAMES[fold(spelling)]


def by_value(values: np.ndarray | pd.Series, patients: np.ndarray) -> pd.Series:
    """For each of a column's values, the patients who share it. The commonest comes first."""
    sizes = pd.Series(patients).groupby(np.asarray(values)).nunique()
    return sizes.sort_values(ascending=False, kind="stable")


def _checked_groups(values: np.ndarray, patients: np.ndarray, notes: list[str]) -> np.ndarray:
    """Each row's subgroup, or "" where it has none or a small one. Adds a note of the small."""
    groups = np.where(pd.isna(values), "", values.astype(str))
    sizes = by_value(groups, patients).drop("", errors="ignore")
    small = sizes.index[sizes < LEAST].to_numpy(str)
    if (kept := len(sizes) - len(small)) > MOST_GROUPS or (len(small) > MOST_GROUPS and not kept):
        raise HarpError(
            f"There are {len(sizes):,} subgroups, and at most {MOST_GROUPS} can be compared. "
            "Merge them into bands, such as decades of age."
        )
    if (hidden := np.isin(groups, small)).any():
        notes.append(
            f"Subgroups left out, and not named, as each has fewer than {LEAST} patients: "
            f"{len(small):,} of {len(sizes):,}, with {hidden.sum():,} rows."
        )
    return np.where(hidden, "", groups)


def _column(data: Data, name: str) -> np.ndarray:
    """The column of `rows.csv` with that name, in any letter case."""
    matches = [column for column in data.rows.columns if fold(column) == fold(name)]
    if not matches:
        raise HarpError(
            f"{data.folder / 'rows.csv'} has no column {name!r}; "
            f"it has: {', '.join(data.rows.columns[:20])}. Choose one of them."
        )
    values = data.rows[name if name in matches else matches[0]].to_numpy(str)
    if (values == "").all():
        raise HarpError(f"The column {name!r} is empty. Fill it in, or choose another.")
    return values
