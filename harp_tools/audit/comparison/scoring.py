"""The rows that all entrants share, and one entrant's figures on them."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from harp_core import metrics, stats
from harp_core.dictionary import Dictionary
from harp_core.probes import auroc, mean_auroc
from harp_tools.audit import fragmentation, patients, probing
from harp_tools.audit.codes import Codes, check_codes
from harp_tools.audit.comparison.entrants import Entrant, open_entrant
from harp_tools.audit.detection import auroc_interval
from harp_tools.audit.inputs import encode, errors, group_column
from harp_tools.audit.origin import Origin
from harp_tools.audit.rows import choose_rows
from harp_tools.io.data import Data
from harp_tools.io.data.rows import drawn_split
from harp_tools.io.progress import Progress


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
    seen = np.isin(data.people, data.people[trained])
    splits = [origin.split for origin in origins if origin.split is not None]
    agreed = bool(splits) and all((split == splits[0]).all() for split in splits)
    parts = splits[0] if agreed else np.where(seen, "train", drawn_split(data.people, seed))
    rows, on, warnings = choose_rows(parts, known, seen, on, drawn=not agreed)
    warnings = [text.replace("the dictionary", "one of the dictionaries") for text in warnings]
    supported, rare = patients.nameable(labels.matrix, data.people, known, rows, least)
    fitted, notes = probing.probe_rows(
        parts, data.people, known & ~(seen & (parts == "test")), seed
    )
    if not agreed or on != "test":
        notes.append(probing.elsewhere(on, drawn=not agreed))
    groups = None
    if by is not None:
        groups, small = patients.checked_groups(group_column(data, by)[rows], data.people[rows])
        notes += small
    names = [labels.names[v] for v in supported]
    cohort = Cohort(data, known, rows, labels.matrix[:, supported], names, fitted, groups)
    return cohort, on, warnings + rare + notes


def score(
    entrant: Entrant, cohort: Cohort, probes: bool, seed: int, say: Progress
) -> dict[str, Any]:
    """One run's figures. Those in `COMPARED` are jackknife replicates; CFS is still by concept.

    `limits` holds, for some measures, each concept's figure with its own 95% limits: (3, V).
    """
    data, rows, opened = cohort.data, cohort.rows, open_entrant(entrant, cohort.data)
    model = opened if isinstance(opened, Dictionary) else None
    matrix = encode(model, data, np.flatnonzero(cohort.known), say) if model else opened
    every = check_codes(matrix, cohort.known, model.norms if model else None)
    z, y, who = every[rows], cohort.labels[rows], data.people[rows]
    masks, firing = stats.jackknife_masks(who, seed=seed), z.firing()
    cfs, sizes = fragmentation.replicates(z, y, z.mass(y), masks, say), patients.count(y, who)
    limits = np.array([cfs[0], *fragmentation.interval(cfs, len(firing), sizes)])
    if sizes.max() < patients.LEAST:
        limits[1:] = np.nan
    figures: dict[str, Any] = {
        "unit_atoms": model is not None,
        "limits": {"cfs": limits},
        "cfs": cfs,
        "cfs_raw": fragmentation.effective_atoms(z.raw().mass(y)),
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
    if (concepts := auroc_concepts(cohort)).any():
        tested = cohort.parts[2]
        truth, who = cohort.labels[tested][:, concepts].toarray(), data.people[tested]
        masks = stats.jackknife_masks(who, seed=seed)
        for metric, scores in _test_scores(every, cohort, concepts, probes, say).items():
            figures[metric] = mean_auroc(np.array([auroc(scores[m], truth[m]) for m in masks]))
            each = [auroc_interval(*pair, who) for pair in zip(scores.T, truth.T, strict=True)]
            figures["limits"][metric] = np.transpose(each)
    return figures


def auroc_concepts(cohort: Cohort) -> np.ndarray:
    """(V,) the concepts that AUROCs are means over: those with enough test patients, if any are."""
    train, _, test = (cohort.labels[rows].toarray() for rows in cohort.parts)
    who = cohort.data.people[cohort.parts[2]]
    if len(np.unique(who)) < 2:
        return np.zeros(len(cohort.names), bool)
    fewest = np.minimum(*(patients.count(sparse.csr_array(side), who) for side in (test, ~test)))
    mixed = train.any(axis=0) & ~train.all(axis=0) & (fewest > 0)
    enough = mixed & (fewest >= patients.LEAST)
    return enough if enough.any() else mixed


def _test_scores(
    codes: Codes, cohort: Cohort, concepts: np.ndarray, probes: bool, say: Progress
) -> dict[str, np.ndarray]:
    """(n, L) by measure. The best atom is chosen, and the probe fitted, without the test rows."""
    train, val, test = cohort.parts
    z, z_test, labels = codes[train].sparse(), codes[test].sparse(), cohort.labels[:, concepts]
    live, y = np.union1d(z.indices, [0]), labels[train].toarray()
    z, z_test = z[:, live], z_test[:, live]
    scores = {"best_atom_auroc": z_test[:, metrics.atom_aurocs(z, y).argmax(axis=1)].toarray()}
    if probes and len(val):
        z_val, y_val = codes[val].sparse()[:, live], labels[val].toarray()
        scores["probe_auroc"] = probing.fit(z, y, z_val, y_val, "atoms", say)(z_test)
    return scores
