"""The entrants' figures as tables, with their paired differences."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from harp_core import HarpError, stats
from harp_tools.audit.comparison.entrants import auroc_concepts
from harp_tools.audit.selection import Selection
from harp_tools.io.data import Data
from harp_tools.io.data.restricted import LEAST
from harp_tools.render.columns import RANGES

#: The measures with an interval, as a sentence names them. Others have no patients to vary.
COMPARED = {
    "cfs": "CFS",
    "cfs_excess": "CFS against random sets",
    "fvu": "unexplained variance",
    "best_atom_auroc": "the best atom's AUROC",
    "probe_auroc": "the probe's AUROC",
}
#: These depend on the atoms' scales, which only a decoder fixes.
SCALED = ("cfs", "cfs_excess")
#: Figures that differ by less than this share of their size are equal but for rounding.
ROUNDING = 1e-5
DIFFERENCES = ["name", "other", "metric", "difference", "low", "high", "clear", "covers"]
Runs = dict[str, list[dict[str, Any]]]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison:
    """The tables of one comparison. A number that is undefined, or was not computed, is NaN."""

    title: str
    """The heading of its page."""
    table: pd.DataFrame
    """One row for each name, with the columns of ``comparison.csv``."""
    seeds: pd.DataFrame
    """Each run's own figures. ``run`` counts the seeds of a ``name`` from 1, in the order given."""
    differences: pd.DataFrame
    """``name, other, metric, difference, low, high, clear, covers``: the first less the second.

    ``clear`` needs several seeds on each side, and a 95% interval without 0. ``covers`` says what
    that interval is over.
    """
    concepts: pd.DataFrame
    """``name, concept, ontology_id, cfs, cfs_null, cfs_raw``, as means over the seeds."""
    subgroups: pd.DataFrame
    """``name, group, cfs, cfs_null``: means over the same concepts, at equal sizes."""
    summary: dict[str, object]
    """``rows, patients, split, encoder, pool``, and the concepts behind each kind of mean."""
    warnings: list[str]
    """What to bear in mind when reading the figures."""


def tabulated(
    runs: Runs, data: Data, selection: Selection, ids: dict[str, str], warnings: list[str]
) -> Comparison:
    """Tabulate each name's `runs`, one for each seed. `ids` are the concepts' in the ontology."""
    every = [run for seeds in runs.values() for run in seeds]
    defined = np.all([np.isfinite(run["cfs"]).all(axis=0) for run in every], axis=0)
    if not defined.any():
        raise HarpError("For every concept, some dictionary never fires. Leave out the silent one.")
    concepts, own_ids = [], [ids.get(name, "") for name in selection.names]
    for name, seeds in runs.items():
        table = pd.DataFrame({"name": name, "concept": selection.names, "ontology_id": own_ids})
        for metric in ("cfs", "cfs_null", "cfs_raw"):
            table[metric] = np.mean([run["concepts"][metric] for run in seeds], axis=0)
        concepts.append(table)
    groups, shared, dropped = _subgroups(runs)
    means = {name: [_over_concepts(run, defined) for run in seeds] for name, seeds in runs.items()}
    each = [
        {"name": name, "run": number} | _figures([run])
        for name, seeds in means.items()
        for number, run in enumerate(seeds, 1)
    ]
    lines = [{"name": name, "seeds": len(seeds)} | _figures(seeds) for name, seeds in means.items()]
    who = selection.patients[selection.rows]
    return Comparison(
        title=f"Dictionaries compared on {data.title}",
        table=pd.DataFrame(lines),
        seeds=pd.DataFrame(each),
        differences=pd.DataFrame(_differences(means), columns=DIFFERENCES),
        concepts=pd.concat(concepts, ignore_index=True),
        subgroups=groups,
        summary={
            "rows": len(who),
            "patients": len(np.unique(who)),
            "concepts": int(defined.sum()),
            "auroc_concepts": int(auroc_concepts(selection).sum()),
            "subgroup_concepts": shared,
            "split": selection.split,
            "encoder": data.encoder,
            "pool": next((run["pool"] for run in every if run["pool"]), None),
        },
        warnings=_cautions(runs, int((~defined).sum())) + dropped + warnings,
    )


def _over_concepts(run: dict[str, Any], defined: np.ndarray) -> dict[str, Any]:
    """A run whose CFS figures are means over the `defined` concepts."""
    own, cfs = run["concepts"][defined], run["cfs"][:, defined].mean(axis=1)
    null, each = own["cfs_null"].mean(), own[["cfs", "cfs_low", "cfs_high"]].to_numpy().T
    limits = run["limits"] | {"cfs": each, "cfs_excess": each / null - 1}
    means = {"cfs": cfs, "cfs_null": null, "cfs_raw": own["cfs_raw"].mean()}
    return run | means | {"cfs_excess": cfs / null - 1, "limits": limits}


def _figures(seeds: list[dict[str, Any]]) -> dict[str, Any]:
    """The means over these runs, with the 95% limits of those in `COMPARED`."""
    line = {"unit_atoms": seeds[0]["unit_atoms"]}
    for metric in ("atoms", "active", "live", "cfs_null", "cfs_raw"):
        line[metric] = np.mean([run[metric] for run in seeds])
    for metric in COMPARED:
        figures = _estimate(seeds, metric) if metric in seeds[0] else [np.nan] * 3
        line |= dict(zip((metric, f"{metric}_low", f"{metric}_high"), figures, strict=True))
    return line


def _estimate(seeds: list[dict[str, Any]], metric: str) -> tuple[float, float, float]:
    """A mean over seeds and its limits, which are NaN with too few patients."""
    replicates = np.array([run[metric] for run in seeds])
    mean, (low, high) = replicates[:, 0].mean(), stats.interval_over_seeds(replicates)
    if replicates.shape[1] - 1 < LEAST:
        return mean, np.nan, np.nan
    if metric in seeds[0]["limits"]:
        # The jackknife is too narrow for a few rare concepts. Their own limits allow for that.
        value, *ends = np.mean([run["limits"][metric] for run in seeds], axis=0)
        down, up = np.linalg.norm(np.array(ends) - value, axis=1) / len(value)
        low, high = np.minimum(low, mean - down), np.maximum(high, mean + up)
    least, most = RANGES[metric]
    if metric == "cfs":
        most = max(run["atoms"] for run in seeds)
    return mean, *np.clip([low, high], least, most)


def _differences(runs: Runs) -> Iterator[tuple]:
    for (other, name), metric in product(combinations(runs, 2), COMPARED):
        sides = runs[name], runs[other]
        if not all(metric in seeds[0] for seeds in sides):
            continue
        if metric in SCALED and not all(seeds[0]["unit_atoms"] for seeds in sides):
            continue
        (ours, *limits), (theirs, *_) = (_estimate(seeds, metric) for seeds in sides)
        if np.isfinite(limits).all():
            first, second = (np.array([run[metric] for run in seeds]) for seeds in sides)
            least, most = RANGES[metric]
            paired = stats.interval_over_seeds(first, less=second)
            limits = np.clip(paired, least - most, most - least).tolist()
        seeded = [side for side in (name, other) if len(runs[side]) > 1]
        margin = ROUNDING * max(abs(ours), 1)
        clear = len(seeded) == 2 and (limits[0] > margin or limits[1] < -margin)
        covers = ["patients", f"patients, and the seeds of {''.join(seeded)}", "patients and seeds"]
        yield name, other, metric, ours - theirs, *limits, clear, covers[len(seeded)]


def _subgroups(runs: Runs) -> tuple[pd.DataFrame, int, list[str]]:
    """Means over the concepts that the subgroups share, the number of those, and any warning."""
    columns = ["name", "group", "cfs", "cfs_null"]
    tables = [run["groups"].assign(name=name) for name, seeds in runs.items() for run in seeds]
    if (each := pd.concat(tables, ignore_index=True)).empty:
        return pd.DataFrame(columns=columns), 0, []
    scored = each["cfs"].notna().groupby([each["concept"], each["group"]]).all().unstack()
    # A small subgroup must not take most of the concepts away from the others.
    kept = scored.sum().sort_values(ascending=False, kind="stable").index
    while len(kept) and scored[kept].all(axis=1).sum() < max(scored.sum().max() / 2, 1):
        kept = kept[:-1]
    shared = scored.index[scored[kept].all(axis=1)] if len(kept) else []
    each = each[each["group"].isin(kept) & each["concept"].isin(shared)]
    means = each[columns].groupby(columns[:2], sort=False, as_index=False).mean()
    dropped = ", ".join(map(repr, scored.columns.difference(kept)))
    note = f"Subgroups left out, as too few concepts have {LEAST} of their patients: {dropped}."
    return means, len(shared), [note] if dropped else []


def _cautions(runs: Runs, silent: int) -> list[str]:
    """Where the entrants are unlike, and how many concepts one of them is `silent` on."""
    notes = []
    own_null = "compare each CFS with its own random sets"
    same_steps = "train them for as many steps, and judge HARP against `-p lambda_s 0`"
    for key, what, unit, tolerated, remedy in (
        ("atoms", "size", "atoms", 1, own_null),
        ("active", "sparsity", "active atoms in a row", 1.1, own_null),
        ("steps", "length of training", "steps", 1.1, same_steps),
    ):
        known = pd.Series({name: [run[key] for run in runs[name]] for name in runs}).explode()
        known = known.dropna().astype(float)
        if known.max() > tolerated * known.min():
            means = known.groupby(level=0, sort=False).mean().round(1)
            each = ", ".join(f"{name} {mean:,.10g}" for name, mean in means.items())
            notes.append(
                f"The dictionaries differ in {what} ({unit}: {each}). That moves CFS and "
                f"reconstruction by itself, so {remedy}."
            )
    if silent:
        notes.append(f"Concepts left out, as some dictionary never fires on them: {silent:,}.")
    return notes
