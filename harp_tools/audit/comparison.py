"""Several dictionaries, or their codes, scored on the same rows: `harp compare`."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import combinations, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from harp_core import HarpError, metrics, sampling, stats
from harp_core.dictionary import Dictionary
from harp_core.probes import auroc
from harp_tools.audit import comparison_page, fragmentation, probing
from harp_tools.audit.analysis import checked_groups, concept_ids
from harp_tools.audit.codes import Codes, check_codes
from harp_tools.audit.inputs import encode, errors, group_column, load_codes, unchanged
from harp_tools.audit.origin import Origin, trace
from harp_tools.audit.rows import choose_rows
from harp_tools.io.checkpoints import load_dictionary
from harp_tools.io.data import Data, load_data
from harp_tools.io.data.rows import drawn_split
from harp_tools.io.files import claimed_folder, user_path
from harp_tools.io.ontologies import load_ontology
from harp_tools.io.progress import Progress, silent
from harp_tools.runs.scored_rows import mean_auroc

__all__: list[str] = []

Given = str | Path | Iterable[str | Path] | Mapping[str, str | Path | Iterable[str | Path]]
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


class Entrant(NamedTuple):
    name: str
    path: Path
    is_dictionary: bool


class Cohort(NamedTuple):
    """The rows and concepts that every entrant is scored on."""

    data: Data
    known: np.ndarray
    rows: np.ndarray
    labels: Any  #: (n, V) of all rows, over the supported concepts.
    names: list[str]
    parts: list[np.ndarray]  #: The probes' training, validation and test rows.
    groups: np.ndarray | None


def compare(
    data: str | Path,
    out: str | Path | None = None,
    *,
    dictionaries: Given = (),
    codes: Given = (),
    min_support: int = 50,
    split: str | None = None,
    by: str | None = None,
    ontology: str | Path | None = None,
    probes: bool = True,
    unit_atoms: bool = False,
    allow_other_encoder: bool = False,
    seed: int = 0,
    progress: Progress | None = None,
) -> Comparison:
    """Score dictionaries and files of codes on the same rows of DATA; write a page to any ``out``.

    Each is a list of ``[NAME=]PATH``, or a mapping from names to a path or a list of paths.
    Several paths of one name are seeds of one method. The options are those of ``audit_folder``.
    By default, rows that trained any of the dictionaries are left out.
    """
    say, entrants = progress or silent, _entrants(dictionaries, codes)
    if min_support < 1 or seed < 0:
        raise HarpError("min_support must be 1 or more, and the seed 0 or more.")
    if unit_atoms and not all(entrant.is_dictionary for entrant in entrants):
        raise HarpError("--unit-atoms needs every decoder, which codes lack. Leave one out.")
    with claimed_folder(out, comparison_page.KIND) if out is not None else nullcontext():
        loaded = load_data(data, seed=seed, features=any(e.is_dictionary for e in entrants))
        graph = load_ontology(ontology or "chest", progress=say)
        origins = []
        for entrant in entrants:  # every file is tried before any long work
            _open(entrant, loaded)
            folder = entrant.path if entrant.is_dictionary else None
            origins.append(trace(folder, loaded, other=allow_other_encoder, progress=say))
        cohort, on, warnings = _cohort(loaded, origins, split, min_support, by, seed)
        runs: dict[str, list[dict[str, Any]]] = {}
        for entrant in entrants:
            say(f"Scoring {entrant.name}: {entrant.path}")
            with unchanged(loaded, None if entrant.is_dictionary else entrant.path):
                figures = _score(entrant, cohort, probes, unit_atoms, seed, say)
            runs.setdefault(entrant.name, []).append(figures)
        said: dict[str, dict[str, None]] = {}
        for entrant, origin in zip(entrants, origins, strict=True):
            for note in origin.notes:
                said.setdefault(note, {})[entrant.name] = None
        warnings += [f"{', '.join(names)}: {note}" for note, names in said.items()]
        ids = concept_ids(graph, cohort.names, given=ontology is not None)
        found = _tabulated(runs, cohort, ids, on, [*warnings, *loaded.notes])
        if out is not None:
            comparison_page.write(found, out)
    return found


def _entrants(dictionaries: Given, codes: Given) -> list[Entrant]:
    found = [
        Entrant(name, user_path(path), kind)
        for given, kind in ((dictionaries, True), (codes, False))
        for name, path in _named(given)
    ]
    if len(found) < 2:
        raise HarpError("Give at least two of --dictionary and --codes. For one, use `harp audit`.")
    places = [entrant.path.resolve() for entrant in found]
    own = [
        place.name if e.is_dictionary else place.stem
        for e, place in zip(found, places, strict=True)
    ]
    # Only a name that was given twice means seeds, and not two folders that happen to share one.
    taken = [entrant.name or name for entrant, name in zip(found, own, strict=True)]
    found = [
        entrant._replace(
            name=entrant.name or (name if taken.count(name) == 1 else str(entrant.path))
        )
        for entrant, name in zip(found, own, strict=True)
    ]
    seen = set()
    for entrant, place in zip(found, places, strict=True):
        if (entrant.name, place) in seen:
            raise HarpError(
                f"{entrant.path} is given twice as {entrant.name!r}. Seeds must differ."
            )
        seen.add((entrant.name, place))
    return found


def _named(given: Given) -> Iterator[tuple[str, str | Path]]:
    if isinstance(given, Mapping):
        for name, paths in given.items():
            yield from (
                (str(name), p) for p in ([paths] if isinstance(paths, str | Path) else paths)
            )
        return
    for item in [given] if isinstance(given, str | Path) else given:
        name, mark, path = str(item).partition("=")
        whole = isinstance(item, Path) or not mark or user_path(item).exists()  # as in runs/k=32
        yield ("", item) if whole else (name.strip(), path)


def _open(entrant: Entrant, data: Data) -> Any:
    if entrant.is_dictionary:
        return load_dictionary(entrant.path)
    return load_codes(entrant.path, len(data.rows))


def _cohort(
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


def _score(
    entrant: Entrant, cohort: Cohort, probes: bool, unit_atoms: bool, seed: int, say: Progress
) -> dict[str, Any]:
    """One run's figures. Those in `COMPARED` are jackknife replicates; CFS is still by concept."""
    data, rows, opened = cohort.data, cohort.rows, _open(entrant, cohort.data)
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


def _tabulated(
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
