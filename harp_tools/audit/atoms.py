"""What is known of each atom that a finding names."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from harp_core.hierarchy import unit_rows
from harp_core.ontology import fold
from harp_tools.audit.codes import Codes
from harp_tools.audit.detection import Ranked, largest, ranges
from harp_tools.io.progress import Progress, metered

__all__: list[str] = []

#: Further concepts, and nearest atoms, that are listed for each atom.
OTHERS, NEAREST = 2, 3
#: Of a column, the commonest values that are tried, and the rows that each needs.
VALUES, LEAST = 20, 10
#: Activations that are ranked at a time, and the products spent on atoms that fire together.
ENTRIES, PRODUCTS = 2**23, 3 * 10**7
#: Each kind of example, and its places among an atom's activations, from 0 for the weakest to 1.
STRONG, PLACES, MISSES = 4, {"middling": (0.55, 0.45), "weak": (0.1, 0.02)}, 2
SCORES = ["auroc", "low", "high", "fires_with", "fires_without"]


class Views(NamedTuple):
    """`Audit`'s tables of the same names."""

    profiles: pd.DataFrame
    detections: pd.DataFrame
    tracks: pd.DataFrame
    samples: pd.DataFrame
    nearest: pd.DataFrame


def _numbers(text: pd.Series) -> pd.Series:
    """NaN where a cell is no number. Commas are decimal, unless all of them could group digits."""
    grouped = text[text.str.contains(",")].str.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?").all()
    return pd.to_numeric(text.str.replace(",", "" if grouped else "."), errors="coerce")


def covariates(columns: Mapping[str, np.ndarray]) -> dict[str, tuple[list[str], sparse.csc_array]]:
    """For each column that varies, the values to try, and their (n, L) marks; -1 is a blank.

    A column of many numbers is split at its median.
    """
    found = {}
    for name, column in columns.items():
        text = pd.Series(column).fillna("").astype(str).str.strip()
        numbers, blank = _numbers(text), (text == "").to_numpy()
        if numbers.nunique() > 2 and numbers.notna().sum() >= 0.9 * (~blank).sum():
            cut = min(numbers.median(), numbers[numbers < numbers.max()].max())
            blank = numbers.isna().to_numpy()
            text = (numbers > cut).map({True: f"above {cut:g}", False: f"{cut:g} or below"})
        first: dict[str, str] = {}
        text = text.map({cell: first.setdefault(fold(cell), cell) for cell in text.unique()})
        counts = text[~blank].value_counts()
        values = counts.index[(counts >= LEAST) & (counts.sum() - counts >= LEAST)][
            :VALUES
        ].tolist()
        if values:
            marks = [np.where(blank, -1, text == value).astype(np.int8) for value in values]
            found[name] = values, sparse.csc_array(np.column_stack(marks))
    return found


def views(
    codes: Codes,
    labels: sparse.csr_array,
    names: Sequence[str],
    named: pd.DataFrame,
    *,
    firing: np.ndarray,
    patients: np.ndarray,
    ids: np.ndarray,
    columns: Mapping[str, np.ndarray],
    decoder: np.ndarray | None,
    atom_names: Mapping[int, str],
    progress: Progress,
) -> Views:
    """`named` has pairs of an `atom` and a concept's number `v`. `firing` counts rows."""
    atoms, others = np.unique(named["atom"]).astype(int), covariates(columns)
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
        mean = np.bincount(
            ranges(ranked.starts[:-1], ranked.starts[1:])[1], ranked.values, len(part)
        )
        own = {"j": range(len(part)), "fires": ranked.sizes / len(ids)}
        profile = pd.DataFrame(own | {"typical": mean / ranked.sizes.clip(1)})
        each = profile, found, _tracks(ranked, others, patients), _samples(ranked, main, marks)
        tables.append(
            [t.assign(j=part[t["j"].to_numpy(int)]).rename(columns={"j": "atom"}) for t in each]
        )
    profiles, detections, tracks, samples = (
        pd.concat(t, ignore_index=True) for t in zip(*tables, strict=True)
    )
    profiles.insert(1, "name", [atom_names.get(atom, "") for atom in atoms.tolist()])
    samples.insert(2, "id", ids[samples["row"]])
    for table, place in ((detections, 1), (samples, 5)):
        table.insert(place, "concept", np.array(names, object)[table.pop("v").to_numpy(int)])
    return Views(
        profiles,
        detections,
        tracks,
        samples.assign(image=""),
        _nearest(codes, atoms, firing, decoder),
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
    asked = pd.DataFrame({"j": atoms.searchsorted(own["atom"]), "v": own["v"].to_numpy(int)})
    best = pd.DataFrame(dict(zip("jv", ranked.best(labels, OTHERS + 1), strict=True)))
    pairs = pd.concat([asked.assign(named=True), best.assign(named=False)]).drop_duplicates(
        ["j", "v"]
    )
    pairs[SCORES] = ranked.aurocs(pairs["j"].to_numpy(), pairs["v"].to_numpy(), marks, patients).T
    pairs = pairs[pairs["named"] | (pairs["low"] > 0.5)]
    return pairs.sort_values(["j", "named", "auroc"], ascending=[True, False, False])


def _tracks(
    ranked: Ranked, columns: Mapping[str, tuple[list[str], sparse.csc_array]], patients: np.ndarray
) -> pd.DataFrame:
    """For each atom and column, the value that it follows most, in either direction."""
    parts = [pd.DataFrame(columns=["j", "column", "value", *SCORES[:3]])] * (not columns)
    for name, (values, marks) in columns.items():
        tried = 1 if len(values) == 2 and (marks.sum(axis=1) != 0).all() else len(values)
        j, level = np.divmod(np.arange(len(ranked.sizes) * tried), tried)
        scores = ranked.aurocs(j, level, marks, patients)[:3]
        best = np.arange(0, len(j), tried) + abs(scores[0] - 0.5).reshape(-1, tried).argmax(axis=1)
        auroc, low, high = scores[:, best]
        opposites = (
            values[::-1] if tried == 1 and len(values) == 2 else [f"not {v}" for v in values]
        )
        value = np.where(auroc < 0.5, np.take(opposites, level[best]), np.take(values, level[best]))
        figures = np.where(auroc < 0.5, 1 - np.array([auroc, high, low]), [auroc, low, high])
        found = {"j": j[best], "column": name, "value": value}
        parts.append(pd.DataFrame(found | dict(zip(SCORES, figures, strict=False))))
    return pd.concat(parts).sort_values(["j", "auroc"], ascending=[True, False])


def _samples(ranked: Ranked, main: np.ndarray, marks: sparse.csc_array) -> pd.DataFrame:
    """Rows across each atom's range, and rows with its main concept on which it is silent."""
    sizes, count = ranked.sizes[:, None], ranked.count
    spread = np.array([place for places in PLACES.values() for place in places])
    ranks = np.hstack([sizes - 1 - np.arange(STRONG), (spread * sizes).astype(int)])
    kinds = np.array(["strong"] * STRONG + [k for k, places in PLACES.items() for _ in places])
    j, which = np.nonzero((ranks >= 0) & (ranks < sizes))
    at = ranked.starts[j] + ranks[j, which]
    fired = {"j": j, "kind": kinds[which], "row": ranked.rows[at], "activation": ranked.values[at]}
    owner = np.arange(len(main)).repeat(ranked.sizes)
    starts = marks.indptr[main].astype(np.int64)
    # Among this many of a concept's rows there are enough misses, if there are any.
    at, j = ranges(starts, np.minimum(marks.indptr[main + 1], starts + ranked.sizes + MISSES))
    rows = marks.indices[at]
    silent = ~np.isin(
        j * count + rows, owner * count + ranked.rows, assume_unique=True, kind="sort"
    )
    missed = pd.DataFrame({"j": j, "kind": "miss", "row": rows, "activation": 0.0})[silent]
    found = pd.concat(
        [pd.DataFrame(fired).drop_duplicates(["j", "row"]), missed.groupby("j").head(MISSES)]
    )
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


def confounded(detections: pd.DataFrame, tracks: pd.DataFrame) -> pd.DataFrame:
    """Named pairs whose atom follows a column clearly better than it tells the concept."""
    both = detections[detections["named"]].merge(tracks, on="atom", suffixes=("_concept", ""))
    return both[both["low"] > 0.5 + (both["auroc_concept"] - 0.5).abs()]
