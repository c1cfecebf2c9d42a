"""One entrant's figures, on the rows that all entrants share."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from harp_core import metrics, stats
from harp_core.dictionary import Dictionary
from harp_core.probes import auroc, mean_auroc
from harp_tools.audit import fragmentation, probing
from harp_tools.audit.codes import Codes
from harp_tools.audit.detection import auroc_interval
from harp_tools.audit.inputs import read_codes
from harp_tools.audit.selection import Selection
from harp_tools.io.data import Data
from harp_tools.io.data.restricted import LEAST, count
from harp_tools.io.progress import Progress


def score(
    source: Dictionary | Path,
    data: Data,
    selection: Selection,
    probes: bool,
    pool: str,
    say: Progress,
) -> dict[str, Any]:
    """One run's figures. Those in `COMPARED` are jackknife replicates; CFS is still by concept.

    `limits` holds, for some measures, each concept's figure with its own 95% limits: (3, V).
    """
    rows, codes = selection.rows, read_codes(source, data, selection, pool, say)
    masks = stats.jackknife_masks(selection.patients[rows], seed=selection.seed)
    concepts, cfs, groups = fragmentation.measure(codes[rows], selection, say)
    firing = codes[rows].firing()
    figures: dict[str, Any] = {
        "unit_atoms": isinstance(source, Dictionary),
        "pool": pool if codes.tokens else None,
        "concepts": concepts,
        "groups": groups,
        "cfs": cfs,
        "atoms": len(firing),
        "live": (firing > 0).sum(),
        "active": firing.sum() / len(rows),
    }
    if isinstance(source, Dictionary):
        missed, spread = (masks @ e for e in metrics.squared_errors(source, data.features, rows))
        figures["fvu"] = missed / np.where(spread, spread, np.nan)
    replicates, limits = _aurocs(codes, selection, probes, say)
    return figures | replicates | {"limits": limits}


def auroc_concepts(selection: Selection) -> np.ndarray:
    """(V,) the concepts that AUROCs are means over: those with enough test patients, if any are."""
    train, _, test = (selection.labels[rows].toarray() for rows in selection.probe_rows)
    who = selection.patients[selection.probe_rows[2]]
    if len(np.unique(who)) < 2:
        return np.zeros(len(selection.names), bool)
    fewest = np.minimum(*(count(sparse.csr_array(side), who) for side in (test, ~test)))
    mixed = train.any(axis=0) & ~train.all(axis=0) & (fewest > 0)
    enough = mixed & (fewest >= LEAST)
    return enough if enough.any() else mixed


def _aurocs(
    codes: Codes, selection: Selection, probes: bool, say: Progress
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """By measure, the mean's replicates and each concept's limits. Test rows choose nothing."""
    if not (concepts := auroc_concepts(selection)).any():
        return {}, {}
    z, z_val, z_test = (codes[rows].sparse() for rows in selection.probe_rows)
    y, y_val, truth = (selection.labels[r][:, concepts].toarray() for r in selection.probe_rows)
    by_measure = {"best_atom_auroc": metrics.best_atom(z, y, z_test)}
    if probes and len(y_val):
        live = np.union1d(z.indices, [0])
        probe = probing.fit(z[:, live], y, z_val[:, live], y_val, "atoms", say)
        by_measure["probe_auroc"] = probe(z_test[:, live])
    who = selection.patients[selection.probe_rows[2]]
    masks, replicates, limits = stats.jackknife_masks(who, seed=selection.seed), {}, {}
    for metric, scores in by_measure.items():
        replicates[metric] = mean_auroc(np.array([auroc(scores[m], truth[m]) for m in masks]))
        each = [auroc_interval(*pair, who) for pair in zip(scores.T, truth.T, strict=True)]
        limits[metric] = np.transpose(each)
    return replicates, limits
