"""The audit on arrays."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from harp_core import HarpError
from harp_core._blocks import Matrix
from harp_core.ontology import Ontology, membership
from harp_tools.audit import atoms as described
from harp_tools.audit import findings, fragmentation, probing
from harp_tools.audit.codes import check_codes
from harp_tools.audit.patients import LEAST, checked_groups, nameable
from harp_tools.audit.patients import count as count_patients
from harp_tools.audit.result import ATOMS, SUBGROUPS, Audit
from harp_tools.audit.rows import choose_rows, splits
from harp_tools.io.data.rows import drawn_split
from harp_tools.io.progress import Progress, silent

DOMINANT, NEIGHBOURS = 5, 5
Column = Sequence[object] | np.ndarray


def audit(
    codes: Matrix,
    labels: Matrix,
    names: Sequence[str],
    *,
    patients: Column | None = None,
    split: Column | None = None,
    features: np.ndarray | None = None,
    on: str | None = None,
    known: Column | None = None,
    trained: Column | None = None,
    groups: Column | None = None,
    views: Column | None = None,
    ids: Column | None = None,
    pictured: Column | None = None,
    columns: Mapping[str, Column] | None = None,
    norms: np.ndarray | None = None,
    decoder: np.ndarray | None = None,
    atom_names: Mapping[int, str] | None = None,
    ontology: Ontology | None = None,
    min_support: int = 50,
    probes: bool = True,
    seed: int = 0,
    title: str = "Dictionary audit",
    progress: Progress | None = None,
) -> Audit:
    """Audit (n, d) codes against (n, V) labels of 0 and 1; either may be sparse.

    ``patients``, ``split`` (train, val or test), ``groups`` (to compare), ``ids`` and ``known``
    (false to leave a row out) have a value for each row. ``on`` names the split to score: by
    default test, or all where there is no ``split``. The reference probe reads the (n, m)
    ``features``, or else all atoms. The null keeps each concept's mix of the rows' ``views``.
    Atoms are also scored against ``columns``, such as age. Examples prefer ``pictured`` rows.

    ``cfs`` is that of unit-norm atoms, given the (d, m) ``decoder`` or its (d,) ``norms``. With
    neither, it is ``cfs_raw``, and atoms are chosen as if all had the same mean when they fire.
    The ``decoder`` also finds each atom's nearest, which without it are those that fire with it.

    ``trained`` is true for the rows that trained the dictionary. They and their patients' other
    rows are scored only if ``on`` asks for them, and never test a probe.
    """
    if min_support < 1 or seed < 0:
        raise HarpError("min_support must be 1 or more, and the seed 0 or more.")
    marks, progress = _labels(labels, names), progress or silent
    count = marks.shape[0]
    usable = _column(known, "known", np.ones(count)).astype(bool)
    people = _column(patients, "patients", np.arange(count))
    if pd.isna(people).any():
        raise HarpError("Some patients are missing. Give each such row a name of its own.")
    people = np.unique(people, return_inverse=True)[1]
    row_ids = _column(ids, "ids", np.arange(count)).astype(str)
    if features is not None and (features.ndim != 2 or len(features) != count):
        raise HarpError(f"The features have shape {features.shape}. Give {count:,} rows of them.")
    parts = splits(_column(split, "split", drawn_split(people, seed)))
    seen = np.isin(people, people[_column(trained, "trained", np.zeros(count)).astype(bool)])
    if split is None:
        parts = np.where(seen, "train", parts)
    rows, on, warnings = choose_rows(parts, usable, seen, on, drawn=split is None)
    who = people[rows]
    group, group_notes = checked_groups(_column(groups, "groups", np.full(count, ""))[rows], who)
    view = _column(views, "views", np.full(count, "")).astype(str)[rows]
    if decoder is not None:
        if np.ndim(decoder) != 2 or np.shape(decoder)[:1] != np.shape(codes)[1:]:
            raise HarpError(f"The decoder has shape {np.shape(decoder)}. Give a row for each atom.")
        norms = np.linalg.norm(decoder, axis=1) if norms is None else norms
    every = check_codes(codes, usable, norms)
    others = {n: _column(c, n, np.full(count, ""))[rows] for n, c in (columns or {}).items()}
    supported, concept_notes = nameable(marks, people, usable, rows, min_support)
    rare = set(np.array(names, object)[count_patients(marks[usable], people[usable]) < LEAST])
    marks, names = marks[:, supported], [str(names[v]) for v in supported]
    z, y = every[rows], marks[rows]

    mass = z.mass(y)
    low, high = fragmentation.limits(z, y, mass, who, seed, progress)
    concepts = pd.DataFrame(
        {
            "concept": names,
            "support": y.sum(axis=0),
            "patients": count_patients(y, who),
            "cfs": fragmentation.effective_atoms(mass),
            "cfs_low": low,
            "cfs_high": high,
            "cfs_null": fragmentation.null(z, y, who, view, seed, progress),
            "cfs_raw": fragmentation.effective_atoms(z.raw().mass(y)),
        }
    )
    firing = z.firing()
    rates = firing / len(rows)
    warnings += concept_notes + fragmentation.cautions(concepts, mass, rates)
    if norms is None:  # bare codes have no scale that could be trusted
        every = replace(every, weights=every[usable].levelled().weights)
        mass = every[rows].mass(y)
    dominant = fragmentation.dominant(mass, DOMINANT)

    probed = probing.unprobed(len(names), "not computed: probes were turned off")
    if probes:
        probe_rows, notes = probing.probe_rows(
            parts, people, usable & ~(seen & (parts == "test")), seed
        )
        probed = probing.probe(every, marks, features, probe_rows, dominant, people, seed, progress)
        warnings += notes
        if split is None or on != "test":
            warnings.append(probing.elsewhere(on, drawn=split is None))

    heavy = _pairs(dominant, names)
    selective = _pairs([cell.split("|") if cell else [] for cell in probed.pop("tried")], names)
    selective["counted"] = probed["atoms_to_inspect"].notna().to_numpy()[selective["v"]]
    concepts = concepts.join(probed)
    # The dominant atoms are picked on the scored rows, and the selective ones on the other splits.
    tries = max((firing > 0).sum() / DOMINANT, 1)
    named = [
        selective.assign(
            tries=1 if on == "test" else tries,
            counted=findings.confirmed(concepts).to_numpy()[selective["v"]],
        ),
        heavy.assign(tries=tries, counted=False),
    ]
    found = described.views(
        z,
        y,
        names,
        pd.concat(named),
        firing=firing,
        patients=who,
        ids=row_ids[rows],
        pictured=_column(pictured, "pictured", np.ones(count)).astype(bool)[rows],
        columns=others,
        decoder=decoder,
        atom_names={j: name for j, name in (atom_names or {}).items() if name not in rare},
        progress=progress,
    )
    rivals = found.confounders.drop_duplicates(["concept", "column"])
    follows = rivals.groupby("concept")["column"].agg("|".join)
    concepts["follows"] = follows.reindex(names, fill_value="").tolist()
    concepts["ontology_id"] = "" if ontology is None else concept_ids(ontology, names, given=True)
    warnings += findings.cautions(concepts, rivals)
    subgroups = pd.DataFrame(columns=SUBGROUPS)
    if groups is not None:
        subgroups = fragmentation.subgroups(z, y, names, who, group, seed, progress)
        warnings += group_notes + fragmentation.left_out(subgroups)
    return Audit(
        title=title,
        concepts=concepts,
        atoms=_with_shares(heavy, mass).merge(found.detections, "left", ["concept", "atom"])[ATOMS],
        neighbours={} if ontology is None else neighbours(ontology, names),
        subgroups=subgroups,
        summary={
            "rows": len(rows),
            "patients": len(np.unique(who)),
            "split": on,
            "atoms": len(rates),
            "live": int((rates > 0).sum()),
            "always_on": int((rates > fragmentation.ALWAYS_ON).sum()),
            **dict.fromkeys(("fvu", "encoder", "portraits_explained")),
            "nearest_by": "activations" if decoder is None else "decoder rows",
            "unit_atoms": norms is not None,
            "scaling": "activations as given, since there are no decoder norms"
            if norms is None
            else "unit-norm atoms: activations multiplied by their atoms' decoder norms",
        },
        warnings=warnings,
        selective=selective.drop(columns="v"),
        **found._asdict(),
    )


def _pairs(atoms: Sequence[Any], names: Sequence[str]) -> pd.DataFrame:
    """From each concept's atoms to lines of `v`, `concept` and `atom`."""
    v = np.arange(len(names)).repeat(list(map(len, atoms)))
    numbers = np.array([int(atom) for own in atoms for atom in own], int)
    return pd.DataFrame({"v": v, "concept": np.array(names, object)[v], "atom": numbers})


def _with_shares(pairs: pd.DataFrame, mass: sparse.csr_array) -> pd.DataFrame:
    v, atoms = pairs["v"].to_numpy(), pairs["atom"].to_numpy()
    return pairs.assign(share=mass[v, atoms] / mass.sum(axis=1)[v] if len(v) else 0.0)


def concept_ids(ontology: Ontology, names: Sequence[str], *, given: bool) -> list[str]:
    """Each name's id, or "". Unless the ontology was `given`, it must know half of the names."""
    ids = [""] * len(names)
    for place, name in enumerate(names):
        with suppress(HarpError):  # an ambiguous label has no one id
            ids[place] = "" if (v := ontology.find(name)) is None else ontology.concepts[v].id
    # A stray word in common does not make these chest findings.
    return ids if given or 2 * ids.count("") <= len(ids) else [""] * len(ids)


def neighbours(ontology: Ontology, names: Sequence[str]) -> dict[str, list[str]]:
    """For each name that the ontology knows, the concepts fewest edges away; parents first."""
    graph, spelled = membership(ontology.parents, len(ontology)).astype(float), ontology.names
    graph = sparse.csr_array(
        (graph.data, graph.indices.astype("i4"), graph.indptr.astype("i4")), graph.shape
    )
    nearest = {}
    for name in names:
        with suppress(HarpError):  # an ambiguous label has no one place in the graph
            if (v := ontology.find(name)) is not None:
                steps = csgraph.dijkstra(graph, directed=False, indices=v)
                order = np.lexsort((ontology.depth, steps))[1 : NEIGHBOURS + 1]
                nearest[name] = [spelled[u] for u in order if np.isfinite(steps[u])]
    return nearest


def _labels(labels: Matrix, names: Sequence[str]) -> sparse.csr_array:
    shape = np.shape(labels)
    if len(shape) != 2 or not shape[0] or shape[1] != len(names):
        raise HarpError(
            f"The labels have shape {shape}, with {len(names):,} names. "
            "Give rows × concepts, and one name for each concept."
        )
    if len(set(names)) < len(names):
        raise HarpError("Two concepts have the same name. Rename or merge them.")
    marks = sparse.csr_array(labels if sparse.issparse(labels) else np.asarray(labels))
    if not np.isin(marks.data, (0, 1)).all():
        raise HarpError("Labels must be 0 or 1. Leave uncertain rows out with `known`.")
    return marks != 0


def _column(values: Column | None, name: str, default: np.ndarray) -> np.ndarray:
    column = default if values is None else np.asarray(values)
    if column.shape != default.shape:
        raise HarpError(
            f"`{name}` has shape {column.shape} but the labels have {len(default):,} rows. "
            "Give one value for each row."
        )
    return column
