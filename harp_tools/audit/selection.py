"""The rows and concepts that are scored. An audit or a comparison chooses them once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from harp_core import HarpError, sampling
from harp_core.ontology import fold
from harp_tools.audit.origin import Training
from harp_tools.audit.patients import LEAST, checked_groups, count
from harp_tools.io.data import Data
from harp_tools.io.data.rows import SPLIT_NAMES, SPLITS, drawn_split


@dataclass(frozen=True, eq=False, kw_only=True)
class Selection:
    """S scored rows among n, and the V concepts that are common enough to be reported."""

    rows: np.ndarray  #: (S,) row numbers.
    split: str  #: What a report calls those rows.
    known: np.ndarray  #: (n,) false for the rows that nothing uses.
    labels: sparse.csr_array  #: (n, V)
    names: list[str]
    rare_names: set[str]  #: Concepts of so few patients that no report may name them.
    patients: np.ndarray  #: (n,)
    views: np.ndarray  #: (S,)
    groups: np.ndarray | None  #: (S,) subgroups to compare; "" for none.
    probe_rows: list[np.ndarray]  #: Training, validation and test rows; empty without probes.
    seed: int
    warnings: list[str]

    @cached_property
    def scored(self) -> tuple[sparse.csr_array, np.ndarray]:
        """The scored rows' (S, V) labels and (S,) patients."""
        return self.labels[self.rows], self.patients[self.rows]


def select(
    labels: sparse.csr_array,
    names: Sequence[str],
    *,
    patients: np.ndarray,
    known: np.ndarray,
    trained: np.ndarray,
    views: np.ndarray,
    split: np.ndarray | None,
    groups: np.ndarray | None,
    on: str | None,
    min_support: int,
    probes: bool,
    seed: int,
    subject: str = "the dictionary",
) -> Selection:
    """Choose by the arguments of `audit`. `subject` is what the `trained` rows trained."""
    if min_support < 1 or seed < 0:
        raise HarpError("min_support must be 1 or more, and the seed 0 or more.")
    patients = np.unique(patients, return_inverse=True)[1]
    seen = np.isin(patients, patients[trained])
    parts = np.where(seen, "train", drawn_split(patients, seed)) if split is None else split
    parts, default = _standard_names(parts), "all" if split is None else "test"
    rows, on, warnings = _scored_rows(parts, known, seen, on, default, subject)

    supported = sampling.supported(labels[rows], min_support)
    rare = count(labels[known], patients[known]) < LEAST
    if (hidden := rare[supported]).all():
        raise HarpError(
            f"No concept with {min_support} rows is shared by {LEAST} patients, so a report "
            f"could identify them. The data have {patients.max() + 1:,} patients. Give more, "
            "or a 'patient' column if that count is wrong."
        )
    if hidden.any():
        warnings.append(
            f"Concepts left out, as fewer than {LEAST} patients have them: {hidden.sum():,}."
        )
    if groups is not None:
        groups, notes = checked_groups(groups[rows], patients[rows])
        warnings += notes
    probe_rows: list[np.ndarray] = []
    if probes:
        probe_rows, notes = _probe_rows(parts, patients, known & ~(seen & (parts == "test")), seed)
        warnings += notes
        if split is None or on != "test":
            source = "a split drawn by patient" if split is None else "the given split"
            warnings.append(
                f"CFS is scored on {on} rows. Probes cannot be scored on rows that they were "
                f"fitted on, so their AUROCs come from the test rows of {source}."
            )
    return Selection(
        rows=rows,
        split=on,
        known=known,
        labels=labels[:, supported[~hidden]],
        names=[str(names[v]) for v in supported[~hidden]],
        rare_names={names[v] for v in np.flatnonzero(rare).tolist()},
        patients=patients,
        views=views[rows],
        groups=groups,
        probe_rows=probe_rows,
        seed=seed,
        warnings=warnings,
    )


def select_data(
    data: Data,
    trainings: Sequence[Training],
    *,
    on: str | None,
    by: str | None,
    min_support: int,
    probes: bool,
    seed: int,
) -> Selection:
    """Choose from a DATA folder, for dictionaries with these records of their training."""
    if data.has_split:
        data.select(on or "test")  # it says best why a split is empty
    labels = data.labels()
    splits = [training.split for training in trainings if training.split is not None]
    agreed = splits and all(np.array_equal(split, splits[0]) for split in splits)
    selection = select(
        labels.matrix,
        labels.names,
        patients=data.people,
        known=labels.known & np.isin(np.arange(len(data.rows)), data.select("all")),
        trained=np.any([training.trained for training in trainings], axis=0),
        views=data.views,
        split=splits[0] if agreed else None,
        groups=None if by is None else _column(data, by),
        on=on,
        min_support=min_support,
        probes=probes,
        seed=seed,
        subject="the dictionary" if len(trainings) == 1 else "one of the dictionaries",
    )
    if unknown := (~labels.known).sum():
        note = f"Left out, as their concepts are unknown: {unknown:,} of {len(data.rows):,} rows."
        return replace(selection, warnings=[*selection.warnings, note])
    return selection


def _scored_rows(
    parts: np.ndarray,
    known: np.ndarray,
    trained: np.ndarray,
    on: str | None,
    default: str,
    subject: str,
) -> tuple[np.ndarray, str, list[str]]:
    """The rows, a name for them, and warnings. Those that `trained` must be asked for, by `on`."""
    name = on or default
    name = "all" if fold(name) == "all" else str(_standard_names(np.array([name]))[0])
    chosen = known & ((parts == name) | (name == "all"))
    if not chosen.any():
        raise HarpError(f"No row of the split {name!r} has known concepts. Choose another, or all.")
    if not (leaked := (chosen & trained).sum()):
        return np.flatnonzero(chosen), name, []
    rows = "rows" if name == "all" else f"{name} rows"
    fact = (
        f"{leaked:,} of the {chosen.sum():,} {rows} trained {subject}, or are of patients who did"
    )
    if on:
        risk = "They are scored as asked, so CFS may flatter it. No probe is tested on them."
        return np.flatnonzero(chosen), name, [f"{fact}. {risk}"]
    if leaked == chosen.sum():
        raise HarpError(
            f"{fact}. Give rows that it has not seen, or ask for these with --split {name}."
        )
    name = "held-out" if name == "all" else name
    return np.flatnonzero(chosen & ~trained), name, [f"{fact}, and are left out."]


def _probe_rows(
    parts: np.ndarray, patients: np.ndarray, known: np.ndarray, seed: int
) -> tuple[list[np.ndarray], list[str]]:
    """The training, validation and test rows, and a note if we had to choose some."""
    train, val, test = (np.flatnonzero(known & (parts == name)) for name in SPLITS)
    if len(val) or not len(train):
        return [train, val, test], []
    people = np.random.default_rng(seed).permutation(np.unique(patients[train]))
    held = np.isin(patients[train], people[::5])
    note = "No rows are marked for validation, so a fifth of the training patients tune the probes."
    return [train[~held], train[held], test], [note]


def _standard_names(splits: np.ndarray) -> np.ndarray:
    """(n,) train, val or test, from any of their spellings."""
    spellings, index = np.unique(splits.astype(str), return_inverse=True)
    for spelling in spellings.tolist():
        if fold(spelling) not in SPLIT_NAMES:
            raise HarpError(f"There is no split {spelling!r}. Choose train, val, test or all.")
    return np.array([SPLIT_NAMES[fold(spelling)] for spelling in spellings])[index]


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
