"""The rows that all entrants share, and one entrant's figures on them."""

from typing import Any, NamedTuple

import numpy as np

from harp_core import metrics, sampling, stats
from harp_core.dictionary import Dictionary
from harp_core.probes import auroc
from harp_tools.audit import fragmentation, probing
from harp_tools.audit.analysis import checked_groups
from harp_tools.audit.codes import Codes, check_codes
from harp_tools.audit.comparison.entrants import Entrant, open_entrant
from harp_tools.audit.inputs import encode, errors, group_column
from harp_tools.audit.origin import Origin
from harp_tools.audit.rows import choose_rows
from harp_tools.io.data import Data
from harp_tools.io.data.rows import drawn_split
from harp_tools.io.progress import Progress
from harp_tools.runs.scored_rows import mean_auroc

__all__: list[str] = []


class Cohort(NamedTuple):
    """The rows and concepts that every entrant is scored on."""

    data: Data
    known: np.ndarray
    rows: np.ndarray
    labels: Any  #: (n, V) of all rows, over the supported concepts.
    names: list[str]
    parts: list[np.ndarray]  #: The probes' training, validation and test rows.
    groups: np.ndarray | None


def shared_cohort(
    data: Data, origins: list[Origin], on: str | None, least: int, by: str | None, seed: int
) -> tuple[Cohort, str, list[str]]:
    labels, count = data.labels(), len(data.rows)
    known = labels.known & np.isin(np.arange(count), data.select("all"))
    trained = np.any(
        [np.zeros(count, bool), *(o.trained for o in origins if o.trained is not None)], axis=0
    )
    seen = np.isin(data.patients, data.patients[trained])
    splits = [origin.split for origin in origins if origin.split is not None]
    agreed = bool(splits) and all((split == splits[0]).all() for split in splits)
    parts = splits[0] if agreed else np.where(seen, "train", drawn_split(data.patients, seed))
    rows, on, warnings = choose_rows(parts, known, seen, on, drawn=not agreed)
    warnings = [text.replace("the dictionary", "one of the dictionaries") for text in warnings]
    supported = sampling.supported(labels.matrix[rows], least)
    fitted, notes = probing.probe_rows(
        parts, data.patients, known & ~(seen & (parts == "test")), seed
    )
    if not agreed or on != "test":
        notes.append(probing.elsewhere(on, drawn=not agreed))
    groups = None if by is None else checked_groups(group_column(data, by)[rows])
    names = [labels.names[v] for v in supported]
    cohort = Cohort(data, known, rows, labels.matrix[:, supported], names, fitted, groups)
    return cohort, on, warnings + notes


def score(
    entrant: Entrant, cohort: Cohort, probes: bool, unit_atoms: bool, seed: int, say: Progress
) -> dict[str, Any]:
    """One run's figures. Those in `COMPARED` are jackknife replicates; CFS is still by concept."""
    data, rows, opened = cohort.data, cohort.rows, open_entrant(entrant, cohort.data)
    model = opened if isinstance(opened, Dictionary) else None
    matrix = encode(model, data, np.flatnonzero(cohort.known), say) if model else opened
    every = check_codes(matrix, cohort.known, model.norms if model and unit_atoms else None)
    z, y, who = every[rows], cohort.labels[rows], data.patients[rows]
    masks, firing = stats.jackknife_masks(who, seed=seed), z.firing()
    figures: dict[str, Any] = {
        "cfs": fragmentation.replicates(z, y, z.mass(y), masks, say),
        "cfs_null": fragmentation.null(z, y, who, data.views[rows], seed, say),
        "atoms": len(firing),
        "live": (firing > 0).sum(),
        "active": firing.sum() / len(rows),
    }
    if model:
        missed, spread = (masks @ part for part in errors(model, data, rows, say))
        figures["fvu"] = missed / np.where(spread, spread, np.nan)
    if cohort.groups is not None:
        figures["groups"] = fragmentation.subgroups(
            z, y, cohort.names, who, cohort.groups, seed, say
        )
    return figures | _aurocs(every, cohort, probes, seed, say)


def _aurocs(codes: Codes, cohort: Cohort, probes: bool, seed: int, say: Progress) -> dict[str, Any]:
    """Means over concepts. The best atom is chosen, and the probe fitted, without the test rows."""
    truth = [cohort.labels[rows].toarray() for rows in cohort.parts]
    mixed = np.all([y.any(axis=0) & ~y.all(axis=0) for y in truth[::2]], axis=0)
    tested = cohort.data.patients[cohort.parts[2]]
    if not mixed.any() or len(np.unique(tested)) < 2:
        return {}
    z, y = [codes[rows].sparse() for rows in cohort.parts], [part[:, mixed] for part in truth]
    live = np.union1d(z[0].indices, [0])
    best = live[metrics.atom_aurocs(z[0][:, live], y[0]).argmax(axis=1)]
    scores = {"best_atom_auroc": z[2][:, best].toarray()}
    if probes and len(cohort.parts[1]):
        scores["probe_auroc"] = probing.fit(z[0], y[0], z[1], y[1], "atoms", say)(z[2])
    masks = stats.jackknife_masks(tested, seed=seed)
    return {
        name: mean_auroc(np.array([auroc(values[keep], y[2][keep]) for keep in masks]))
        for name, values in scores.items()
    }
