"""Runs that are scored at several lengths, and the tests of the hypothesis on HARP's drop."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import pandas as pd

from harp_tools.study import Study
from harp_tools.study.display.prose import signed
from harp_tools.study.experiments.claims import SHUFFLED
from harp_tools.study.experiments.verdicts import survives

#: Two drops that differ by less than this are the same, and a smaller drop is none.
MARGIN = 0.1
#: Each runs from a small weight of alignment to a large one.
SERIES = (
    ("Scale 1", "Scale 0.3", "Scale 0.15"),
    ("Scale 1, noise", "Scale 0.3, noise", "Scale 0.15, noise"),
    ("Scale 1", "λ_s × 44"),
    ("Scale 1, noise", "λ_s × 11, noise", "λ_s × 44, noise"),
)


class Finding(NamedTuple):
    """Whether a part of the hypothesis survived its test, and the figures."""

    stands: bool | None  #: None where there was nothing to test.
    evidence: str


def stages(study: Study, name: str, steps: Sequence[int], epochs: int | None) -> dict[str, int]:
    """Each length's item and epochs. With `epochs`, the lengths shrink or grow to end there."""
    each = math.ceil(len(study.data.select("train")) / study.preset.batch_size)
    passes = sorted({math.ceil(n * epochs / max(steps) if epochs else n / each) for n in steps})
    return {f"{name}: {n * each:,} steps, {n:,} epochs": n for n in passes}


def course(study: Study, table: str, by_seed: bool = False) -> pd.DataFrame:
    """A table of `stages`, with each record's `setting` and `steps`."""
    records = study.records(table, by_seed=by_seed)
    parts = records["item"].str.extract(r"(?P<setting>.*): (?P<steps>[\d,]+) steps")
    steps = parts["steps"].str.replace(",", "").astype(int)
    return records.assign(setting=parts["setting"], steps=steps).sort_values("steps", kind="stable")


def wide(study: Study, table: str, **where: Any) -> pd.DataFrame:
    """A row for each set and item, in the order of recording, and columns (metric, method)."""
    records, rows = study.records(table, **where), ["dataset", "item"]
    order = pd.MultiIndex.from_frame(records[rows].drop_duplicates())
    return records.pivot(index=rows, columns=["metric", "method"], values="value").reindex(order)


def percent(change: float) -> str:
    return signed(change, ".0%")


def fewer(change: float, word: str = "fewer") -> str:
    return f"{abs(change):.0%} {word if change < 0 else 'more'}"


def length(study: Study, best: Sequence[tuple[str, str]]) -> Finding:
    """In each set's best setting, does the drop grow by the margin at every seed?"""
    records = course(study, "deciding-course", by_seed=True)
    if records.groupby(["dataset", "setting"])["steps"].nunique().min() < 2:
        return Finding(None, "There is only one length")
    changes = records.query("metric == 'cfs_change' and method == 'HARP'")
    ends = changes.groupby(["dataset", "setting", "seed"])["value"].agg(["first", "last"])
    pairs = {title: ends.loc[title].loc[name] for title, name in best}
    return Finding(
        all((pair["first"] - pair["last"]).min() >= MARGIN for pair in pairs.values()),
        "; ".join(
            f"{title}, first to last: {' to '.join(map(percent, pair.mean()))}"
            for title, pair in pairs.items()
        ),
    )


def weight(change: pd.Series) -> Finding:
    """Does HARP's `change` by set and setting fall all along each series?"""
    series = [(title, names) for title in change.index.unique(0) for names in SERIES]
    broken = [
        f"{title}, “{a}” {percent(change[title, a])} to “{b}” {percent(change[title, b])}"
        for title, names in series
        for a, b in pairwise(names)
        if change[title, b] >= change[title, a]
    ]
    count = sum(len(names) - 1 for _, names in series)
    grows = f"The drop grows in {count - len(broken)} of {count} moves"
    return Finding(not broken, f"{grows}, but not: {'; '.join(broken)}" if broken else grows)


def nothing_else(change: pd.Series) -> Finding:
    """Does no factor but the weights, changed alone, halve a clear drop?"""
    pairs = {}
    for title, name in change.index:
        first, *factors = name.split(", ")
        for factor in factors:
            without = ", ".join([first, *(other for other in factors if other != factor)])
            ends = change[title].reindex([without, name])
            if ends.notna().all() and ends.min() <= -2 * MARGIN:
                pairs[f"{title}, “{without}”, with {factor}"] = ends
    words = [
        f"{factor}: {' to '.join(map(percent, ends))}"
        for factor, ends in pairs.items()
        if ends.max() > ends.min() / 2
    ]
    count = f"In {len(words)} of {len(pairs)} pairs, one drop is under half the other"
    return Finding(not words, f"{count}. {'; '.join(words)}" if words else count)


def no_labels(study: Study) -> Finding:
    """Do shuffled targets give half of each clear drop in the deciding settings?"""
    change = wide(study, "deciding")["cfs_change"]
    clear = change[change["HARP"] <= -MARGIN]
    words = [
        f"{title}, “{name}”: {percent(row['HARP'])}, shuffled {percent(row[SHUFFLED])}"
        for (title, name), row in zip(clear.index, clear.to_dict("records"), strict=True)
    ]
    stands = bool(survives(clear["HARP"], clear[SHUFFLED]).all()) if words else None
    return Finding(stands, "; ".join(words) or "No drop is large enough to test it")


def only_where_predicted(study: Study) -> Finding:
    """Do true targets beat shuffled ones only where target explained is above 0?"""
    gains = study.records("gain", metric="cfs_change").set_index(["dataset", "item"])
    explained = wide(study, "deciding")["target_explained", "HARP"][gains.index]
    words = [
        f"{title}, “{name}”: {percent(value)} from shuffled "
        f"({signed(low, '.1%')} to {signed(high, '.1%')}), "
        f"target explained {signed(explained[title, name], '.2f')}"
        for (title, name), value, low, high in gains[["value", "low", "high"]].itertuples()
    ]
    return Finding(not ((gains["high"] < 0) & (explained <= 0)).any(), "; ".join(words))


def rivals(harp: pd.Series, plain: pd.DataFrame) -> dict[str, Any]:
    """Two rows of `plain` dictionaries' `fvu`, `live` and `cfs`, chosen to face HARP's figures."""
    distance = (plain[["fvu", "live"]] / harp[["fvu", "live"]]).map(math.log).abs().sum(axis=1)
    as_good = plain[plain["fvu"] <= max(harp["fvu"], plain["fvu"].min())]
    return {"Nearest plain": distance.idxmin(), "Plain, as accurate": as_good["cfs"].idxmin()}
