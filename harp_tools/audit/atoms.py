"""What is known of each atom that a finding names."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from harp_core import metrics
from harp_core.hierarchy import unit_rows
from harp_core.ontology import Ontology
from harp_tools.audit import confounders
from harp_tools.audit.codes import Codes
from harp_tools.audit.detection import Ranked, largest, ranges
from harp_tools.audit.portraits import Portraits
from harp_tools.audit.selection import Selection
from harp_tools.io.data.restricted import LEAST, count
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


@dataclass(frozen=True, eq=False, kw_only=True)
class Background:
    """What an audit knows besides the codes and the labels. Most of it is as given to `audit`."""

    title: str
    ids: np.ndarray
    images: np.ndarray  #: (n,) each row's file, or "".
    pictured: np.ndarray
    columns: Mapping[str, np.ndarray]
    features: np.ndarray | None
    decoder: np.ndarray | None
    atom_names: Mapping[int, str]
    ontology: Ontology | None
    restricted: bool = False  #: No single row may be shown.
    portraits: Portraits | None = None
    fvu: float | None = None
    encoder: str | None = None


def describe(
    codes: Codes,
    firing: np.ndarray,
    named: pd.DataFrame,
    selection: Selection,
    about: Background,
    progress: Progress,
) -> dict[str, Any]:
    """`Audit`'s tables about atoms, from the scored rows' codes and each atom's (d,) firing count.

    `named` has pairs of an `atom` and a concept's number `v`. Each pair was the best of so many
    `tries` on these rows. It is `counted` if the concept is recognised by that atom, among others.
    """
    (labels, patients), rows = selection.scored, selection.rows
    atoms, marks = np.unique(named["atom"]), labels.astype(np.int8).tocsc()
    titles = {j: name for j, name in about.atom_names.items() if name not in selection.rare_names}
    values = confounders.common_values({k: c[rows] for k, c in about.columns.items()}, patients)
    numbers = {name: v for v, name in enumerate(selection.names)}
    recognised = named["v"][named["counted"]]
    cost = (firing[atoms] + len(numbers)).cumsum()
    parts, pieces = np.split(atoms, np.flatnonzero(np.diff(cost // ENTRIES)) + 1), defaultdict(list)
    for part in metered(parts, progress, "Atoms described"):
        ranked = Ranked(codes.columns(part), patients)
        detected = _detections(ranked, part, named, marks)
        clearest = detected.drop_duplicates("j").set_index("j")["v"].sort_index()
        # An anchored atom's examples are held against the concept that it is named after.
        own_titles = [titles.get(atom, "") for atom in part.tolist()]
        main = np.fromiter(map(numbers.get, own_titles, clearest), np.int64)
        followed = confounders.tracks(ranked, values)
        detects = detected["named"] & (detected["low"] > 0.5) & ~detected["v"].isin(recognised)
        telling = detected[detected.pop("counted") | detects]
        for name, table in {
            "profiles": _profiles(ranked, own_titles),
            "detections": detected,
            "tracks": followed.drop(columns="level"),
            "confounders": confounders.rivals(ranked, telling, followed, marks, values),
            "samples": _samples(ranked, main, marks, about.pictured[rows]),
        }.items():
            pieces[name].append(table.assign(j=part[table["j"].to_numpy(int)]))
    tables = {}
    for name, own in pieces.items():
        table = pd.concat(own, ignore_index=True)
        if "v" in table:
            table["v"] = np.array(selection.names, object)[table["v"].to_numpy(int)]
        tables[name] = table.rename(columns={"j": "atom", "v": "concept", "row": "id"})
    samples = tables["samples"].iloc[: 0 if about.restricted else None]
    shown = rows[samples["id"]]
    tables["samples"] = samples.assign(id=about.ids[shown], image=about.images[shown])
    return tables | {"nearest": _nearest(codes, atoms, firing, about.decoder)}


def _profiles(ranked: Ranked, titles: list[str]) -> pd.DataFrame:
    """Each atom's firing rate and, if enough patients fire it, its mean activation then."""
    shared = count(ranked.columns > 0, ranked.patients) >= LEAST
    typical = ranked.columns.sum(axis=0) / np.where(shared, ranked.sizes, np.nan)
    table = pd.DataFrame({"name": titles, "fires": ranked.sizes / ranked.count, "typical": typical})
    return table.reset_index(names="j")


def _detections(
    ranked: Ranked, atoms: np.ndarray, named: pd.DataFrame, marks: sparse.csc_array
) -> pd.DataFrame:
    """The concepts that name each atom, the clearest first; then others that it detects."""
    own = named[named["atom"].isin(atoms)]
    asked = own[["v", "tries", "counted"]].assign(j=atoms.searchsorted(own["atom"]), named=True)
    aurocs = metrics.atom_aurocs(ranked.columns, marks > 0).T
    j, v, _ = largest(sparse.csr_array(np.where(aurocs > 0.5, aurocs, 0)), OTHERS + 1)
    others = pd.DataFrame({"j": j, "v": v}).assign(named=False, counted=False, tries=marks.shape[1])
    pairs = pd.concat([asked[others.columns], others]).drop_duplicates(["j", "v"])
    j, v, tries = pairs["j"].to_numpy(), pairs["v"].to_numpy(), pairs.pop("tries").to_numpy(float)
    pairs[SCORES] = ranked.aurocs(j, v, marks, tries).T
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
    samples = pd.DataFrame({"j": j, "kind": kinds[which], "row": ranked.rows[at]})
    return samples.assign(activation=ranked.values[at]).drop_duplicates(["j", "row"])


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
    samples = pd.concat([_firing_samples(ranked, pictured), missed.groupby("j").head(MISSES)])
    samples = samples.sort_values("j", kind="stable").assign(v=lambda table: main[table["j"]])
    has = marks[samples["row"].to_numpy(), samples["v"].to_numpy()] > 0 if len(samples) else False
    return samples.assign(has_concept=has)


def _nearest(
    codes: Codes, atoms: np.ndarray, firing: np.ndarray, decoder: np.ndarray | None
) -> pd.DataFrame:
    """Each atom's nearest, by the cosine of the decoder's rows, or else of the activations."""
    if decoder is None:  # on as many rows as `PRODUCTS` allows
        products = max(firing.sum() * firing[atoms].sum() / len(codes.rows), 1)
        step = min(int(np.ceil(products / PRODUCTS)), max(len(codes.rows) // 200, 1))
        z = codes[np.arange(0, len(codes.rows), step)].sparse()
        z.data /= np.sqrt(np.bincount(z.indices, z.data**2))[z.indices]
        unit = z.T.tocsr()
    else:
        unit = unit_rows(decoder) * (firing > 0)[:, None]
        z = unit.T
    tables = []
    for some in np.array_split(atoms, len(atoms) * len(firing) // ENTRIES + 1):
        cosines = unit[some] @ z
        cosines = sparse.csr_array(cosines * (cosines > 0))
        cosines.data[cosines.indices == some.repeat(np.diff(cosines.indptr))] = 0
        j, other, cosine = largest(cosines, NEAREST)
        tables.append(pd.DataFrame({"atom": some[j], "other": other, "cosine": cosine}))
    return pd.concat(tables, ignore_index=True)
