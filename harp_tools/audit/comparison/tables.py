"""The entrants' figures as tables, with their paired differences."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from harp_core import HarpError, stats
from harp_tools.audit.comparison.scoring import Cohort

__all__: list[str] = []

#: Those with an interval. The others are counts, or have no patients to vary.
COMPARED = ("cfs", "cfs_excess", "fvu", "best_atom_auroc", "probe_auroc")
DIFFERENCES = ["name", "other", "metric", "difference", "low", "high", "clear", "covers"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison:
    """The tables of one comparison. A number that is undefined, or was not computed, is NaN."""

    title: str
    """The heading of its page."""
    table: pd.DataFrame
    """One row for each name, with the columns of ``comparison.csv``."""
    differences: pd.DataFrame
    """``name, other, metric, difference, low, high, clear, covers``: the first less the second.

    ``clear`` is false where the 95% interval holds 0. ``covers`` says what that interval is over.
    """
    concepts: pd.DataFrame
    """``name, concept, ontology_id, cfs, cfs_null``, as means over the seeds."""
    subgroups: pd.DataFrame
    """``name, group, cfs, cfs_null``, as means over concepts, each at equal sizes in its groups."""
    summary: dict[str, object]
    """``rows, patients, concepts, split, encoder``."""
    warnings: list[str]
    """What to bear in mind when reading the figures."""


def tabulated(
    runs: dict[str, list[dict[str, Any]]],
    cohort: Cohort,
    ids: list[str],
    on: str,
    warnings: list[str],
) -> Comparison:
    every = [run for seeds in runs.values() for run in seeds]
    defined = np.all([np.isfinite(run["cfs"]).all(axis=0) for run in every], axis=0)
    if not defined.any():
        raise HarpError("For every concept, some dictionary never fires. Leave out the silent one.")
    concepts, lines, replicates = [], [], {}
    for name, seeds in runs.items():
        each = {
            m: np.mean([np.atleast_2d(run[m])[0] for run in seeds], axis=0)
            for m in ("cfs", "cfs_null")
        }
        concepts.append(
            pd.DataFrame({"name": name, "concept": cohort.names, "ontology_id": ids} | each)
        )
        for run in seeds:
            run["cfs"], run["cfs_null"] = (
                run["cfs"][:, defined].mean(axis=1),
                np.nanmean(run["cfs_null"][defined]),
            )
            run["cfs_excess"] = run["cfs"] / run["cfs_null"] - 1
        line = {"name": name, "seeds": len(seeds)}
        line |= {
            m: np.mean([run[m] for run in seeds]) for m in ("atoms", "active", "live", "cfs_null")
        }
        for metric in COMPARED:
            figures: Any = [np.nan] * 3
            if all(metric in run for run in seeds):
                replicates[name, metric] = own = np.array([run[metric] for run in seeds])
                figures = own[:, 0].mean(), *map(float, stats.interval_over_seeds(own))
            line |= dict(zip((metric, f"{metric}_low", f"{metric}_high"), figures, strict=True))
        lines.append(line)
    table, groups = pd.DataFrame(lines), pd.DataFrame(columns=["name", "group", "cfs", "cfs_null"])
    if cohort.groups is not None:
        groups = pd.concat(run["groups"].assign(name=name) for name in runs for run in runs[name])
        whole = groups.groupby("concept")["cfs"].transform(lambda cfs: cfs.notna().all())
        by = groups[whole.to_numpy(bool)].groupby(["name", "group"], sort=False, as_index=False)
        groups = by[["cfs", "cfs_null"]].mean()
    who, data = cohort.data.patients[cohort.rows], cohort.data
    return Comparison(
        title=f"Dictionaries compared on {data.title}",
        table=table,
        differences=pd.DataFrame(_differences(list(runs), replicates), columns=DIFFERENCES),
        concepts=pd.concat(concepts, ignore_index=True),
        subgroups=groups,
        summary={"rows": len(who), "patients": len(np.unique(who)), "concepts": int(defined.sum())}
        | {"split": on, "encoder": data.encoder},
        warnings=_cautions(runs, int((~defined).sum())) + warnings,
    )


def _differences(
    names: list[str], replicates: dict[tuple[str, str], np.ndarray]
) -> Iterator[tuple]:
    for (other, name), metric in product(combinations(names, 2), COMPARED):
        if (name, metric) in replicates and (other, metric) in replicates:
            ours, theirs = replicates[name, metric], replicates[other, metric]
            low, high = map(float, stats.interval_over_seeds(ours, less=theirs))
            seeded = [n for n, own in ((name, ours), (other, theirs)) if len(own) > 1]
            covers = [
                "patients",
                f"patients, and the seeds of {''.join(seeded)}",
                "patients and seeds",
            ]
            difference = ours[:, 0].mean() - theirs[:, 0].mean()
            yield (
                name,
                other,
                metric,
                difference,
                low,
                high,
                low > 0 or high < 0,
                covers[len(seeded)],
            )


def _cautions(runs: dict[str, list[dict[str, Any]]], silent: int) -> list[str]:
    found = []
    for key, what, why in (
        ("atoms", "size", "atoms"),
        ("active", "sparsity", "active atoms in a row"),
    ):
        values = {name: [run[key] for run in seeds] for name, seeds in runs.items()}
        flat = np.concatenate(list(values.values()))
        if flat.max() > flat.min() * (1 if key == "atoms" else 1.1):
            each = ", ".join(f"{name} {round(np.mean(own), 1):,g}" for name, own in values.items())
            found.append(
                f"The dictionaries differ in {what} ({why}: {each}). That moves CFS and "
                "reconstruction by itself, so compare each CFS with its own random sets."
            )
    if single := [name for name, seeds in runs.items() if len(seeds) == 1]:
        found.append(
            f"One run only: {', '.join(single)}. Training again could change such figures by more "
            "than their intervals show. Give several seeds under one name."
        )
    if silent:
        found.append(f"Concepts left out, as some dictionary never fires on them: {silent:,}.")
    return found
