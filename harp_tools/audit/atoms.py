"""What is known of each atom that a finding names."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from harp_core.hierarchy import unit_rows
from harp_tools.audit import confounders
from harp_tools.audit.codes import Codes
from harp_tools.audit.detection import Ranked, largest, ranges
from harp_tools.audit.patients import LEAST, count
from harp_tools.io.progress import Progress, metered

#: Further concepts, and nearest atoms, that are listed for each atom.
OTHERS, NEAREST = 2, 3
#: Activations that are ranked at a time, and the products spent on atoms that fire together.
ENTRIES, PRODUCTS = 2**23, 3 * 10**7
#: Each example: its kind; the third of the atom's activations that it comes from, the weakest
#: first; its place among them all, from 0 to 1; and how many ranks below that place it is.
EXAMPLES = [("strong", 2, 1.0, below) for below in range(4)]
EXAMPLES += [("middling", 1, 0.55, 0), ("middling", 1, 0.45, 0)]
EXAMPLES += [("weak", 0, 0.1, 0), ("weak", 0, 0.02, 0)]
MISSES = 2
SCORES = ["auroc", "low", "high", "fires_with", "fires_without"]


class Views(NamedTuple):
    """`Audit`'s tables of the same names."""

    profiles: pd.DataFrame
    detections: pd.DataFrame
    tracks: pd.DataFrame
    confounders: pd.DataFrame
    samples: pd.DataFrame
    nearest: pd.DataFrame


def views(
    codes: Codes,
    labels: sparse.csr_array,
    names: Sequence[str],
    named: pd.DataFrame,
    *,
    firing: np.ndarray,
    patients: np.ndarray,
    ids: np.ndarray,
    pictured: np.ndarray,
    columns: Mapping[str, np.ndarray],
    decoder: np.ndarray | None,
    atom_names: Mapping[int, str],
    progress: Progress,
) -> Views:
    """`named` has pairs of an `atom` and a concept's number `v`. `firing` counts rows.

    Each pair was the best of so many `tries` on these rows. It is `counted` if the concept is
    recognised by that atom, among others.
    """
    atoms = np.unique(named["atom"]).astype(int)
    values = confounders.common_values(columns, patients)
    recognised = named["v"][named["counted"]]
    parts = np.split(atoms, np.flatnonzero(np.diff(firing[atoms].cumsum() // ENTRIES)) + 1)
    marks, tables = labels.astype(np.int8).tocsc(), []
    numbers = {name: v for v, name in enumerate(names)}
    for part in metered(parts, progress, "Atoms described") if len(parts) > 1 else parts:
        ranked = Ranked(codes.columns(part))
        found = _detections(ranked, part, named, labels, marks, patients)
        clearest = found.drop_duplicates("j").set_index("j")["v"].sort_index()
        # An anchored atom's examples are held against the concept that it is named after.
        titles = (atom_names.get(atom, "") for atom in part.tolist())
        main = np.fromiter(map(numbers.get, titles, clearest), np.int64)
        followed = confounders.tracks(ranked, values, patients)
        detects = found["named"] & (found["low"] > 0.5) & ~found["v"].isin(recognised)
        telling = found[found.pop("counted") | detects]
        each = (
            _profiles(ranked, patients),
            found,
            followed.drop(columns="level"),
            confounders.rivals(ranked, telling, followed, marks, values, patients),
            _samples(ranked, main, marks, pictured),
        )
        tables.append(
            [t.assign(j=part[t["j"].to_numpy(int)]).rename(columns={"j": "atom"}) for t in each]
        )
    profiles, detections, tracks, rivals, samples = (
        pd.concat(t, ignore_index=True) for t in zip(*tables, strict=True)
    )
    profiles.insert(1, "name", [atom_names.get(atom, "") for atom in atoms.tolist()])
    samples.insert(2, "id", ids[samples.pop("row")])
    for table, place in ((detections, 1), (rivals, 1), (samples, 4)):
        table.insert(place, "concept", np.array(names, object)[table.pop("v").to_numpy(int)])
    return Views(
        profiles,
        detections,
        tracks,
        rivals,
        samples.assign(image=""),
        _nearest(codes, atoms, firing, decoder),
    )


def _profiles(ranked: Ranked, patients: np.ndarray) -> pd.DataFrame:
    """An atom's typical activation is given only if enough patients go into it."""
    shape = len(ranked.sizes), ranked.count
    values = sparse.csr_array((ranked.values, ranked.rows, ranked.starts), shape, copy=True)
    shared = count(values.T > 0, patients) >= LEAST
    typical = values.sum(axis=1) / np.where(shared, ranked.sizes, np.nan)
    return pd.DataFrame(
        {"j": range(shape[0]), "fires": ranked.sizes / shape[1], "typical": typical}
    )


def _detections(
    ranked: Ranked,
    atoms: np.ndarray,
    named: pd.DataFrame,
    labels: sparse.csr_array,
    marks: sparse.csc_array,
    patients: np.ndarray,
) -> pd.DataFrame:
    """The concepts that name each atom, the clearest first; then others that it detects."""
    own = named[named["atom"].isin(atoms)]
    asked = own[["v", "tries", "counted"]].assign(j=atoms.searchsorted(own["atom"]), named=True)
    best = pd.DataFrame(dict(zip("jv", ranked.best(labels, OTHERS + 1), strict=True)))
    others = best.assign(named=False, counted=False, tries=labels.shape[1])
    pairs = pd.concat([others[:0], asked, others]).drop_duplicates(["j", "v"])
    j, v, tries = pairs["j"].to_numpy(), pairs["v"].to_numpy(), pairs.pop("tries").to_numpy(float)
    pairs[SCORES] = ranked.aurocs(j, v, marks, patients, tries).T
    pairs = pairs[pairs["named"] | (pairs["low"] > 0.5)]
    return pairs.sort_values(["j", "named", "auroc"], ascending=[True, False, False])


def _firing_samples(ranked: Ranked, pictured: np.ndarray) -> pd.DataFrame:
    """Rows across each atom's range. One with an image is taken, if its third of them has any."""
    kinds, third, place, below = map(np.array, zip(*EXAMPLES, strict=True))
    starts, sizes = ranked.starts[:-1, None], ranked.sizes[:, None]
    wanted = starts + np.minimum((place * sizes).astype(int), sizes - 1)
    at, shown = wanted - below, np.flatnonzero(pictured[ranked.rows])
    first, stop = (shown.searchsorted(starts + sizes * t // 3) for t in (third, third + 1))
    nearest = np.minimum(shown.searchsorted(wanted), stop - 1) - below
    at[nearest >= first] = shown[nearest[nearest >= first]]
    j, which = np.nonzero(at >= starts)
    at = at[j, which]
    found = {"j": j, "kind": kinds[which], "row": ranked.rows[at], "activation": ranked.values[at]}
    return pd.DataFrame(found).drop_duplicates(["j", "row"])


def _samples(
    ranked: Ranked, main: np.ndarray, marks: sparse.csc_array, pictured: np.ndarray
) -> pd.DataFrame:
    """Rows on which each atom fires, and rows with its main concept on which it is silent."""
    order = np.argsort(~pictured, kind="stable")
    members = sparse.csc_array(marks.tocsr()[order])  # each concept's rows with images come first
    owner = np.arange(len(main)).repeat(ranked.sizes)
    starts = marks.indptr[main].astype(np.int64)
    # Among this many of a concept's rows there are enough misses, if there are any.
    at, j = ranges(starts, np.minimum(marks.indptr[main + 1], starts + ranked.sizes + MISSES))
    rows = order[members.indices[at]]
    silent = ~np.isin(
        j * ranked.count + rows, owner * ranked.count + ranked.rows, assume_unique=True, kind="sort"
    )
    missed = pd.DataFrame({"j": j, "kind": "miss", "row": rows, "activation": 0.0})[silent]
    found = pd.concat([_firing_samples(ranked, pictured), missed.groupby("j").head(MISSES)])
    found = found.sort_values("j", kind="stable").assign(v=lambda table: main[table["j"]])
    has = marks[found["row"].to_numpy(), found["v"].to_numpy()] > 0 if len(found) else False
    return found.assign(has_concept=has)


def _nearest(
    codes: Codes, atoms: np.ndarray, firing: np.ndarray, decoder: np.ndarray | None
) -> pd.DataFrame:
    """By the cosine of the decoder's rows; without one, of the activations on some rows."""
    if decoder is None:
        each = max(firing.sum() * firing[atoms].sum() / len(codes.rows), 1)
        step = min(int(np.ceil(each / PRODUCTS)), max(len(codes.rows) // 200, 1))
        z = codes[np.arange(0, len(codes.rows), step)].sparse()
        z.data /= np.sqrt(np.bincount(z.indices, z.data**2))[z.indices]
        cosines = sparse.csr_array(z.T.tocsr()[atoms] @ z)
        cosines.data[cosines.indices == atoms.repeat(np.diff(cosines.indptr))] = 0
        j, other, cosine = largest(cosines, NEAREST)
        return pd.DataFrame({"atom": atoms[j], "other": other, "cosine": cosine})
    unit, found = unit_rows(decoder) * (firing > 0)[:, None], []
    for some in np.array_split(atoms, len(atoms) * len(unit) // ENTRIES + 1):
        cosines = unit[some] @ unit.T
        cosines[np.arange(len(some)), some] = 0
        j, other, cosine = largest(sparse.csr_array(cosines.clip(0)), NEAREST)
        found.append(pd.DataFrame({"atom": some[j], "other": other, "cosine": cosine}))
    return pd.concat(found, ignore_index=True)
