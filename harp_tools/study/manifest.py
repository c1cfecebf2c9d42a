"""The one list of results (HARP section 5.5). Every table and number in the prose reads it."""

import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harp_core import HarpError, stats
from harp_tools.io.files import FORMAT_VERSION, check_version
from harp_tools.io.tables import read_table
from harp_tools.render.columns import COLUMNS, RANGES, column
from harp_tools.study.namespace import spelt

__all__ = ["read_manifest"]

FIELDS = (
    *("table", "method", "dataset", "split", "count", "metric", "direction", "value", "seed"),
    *("test", "source", "item", "low", "high", "spread", "text", "chapter", "preset"),
    *("parameters", "format_version"),
)
NUMBERS = ("count", "value", "low", "high", "spread")
KEY = ["table", "method", "dataset", "split", "item", "metric"]
#: The `seed` of a row that summarises the dictionary seeds.
ALL = "all"
#: The regression check allows this many standard deviations over seeds …
SPREADS = 4
#: … but at least these shares of a trained figure, from several seeds and from one. A figure
#: whose column is `absolute` has only the column's floor instead.
SEVERAL_SEEDS, ONE_SEED = 0.03, 0.3
#: The tables that show the headline, which is HARP's change in CFS from the baseline's.
HEADLINE: dict[str, Any] = {
    "metric": "cfs_change",
    "method": "HARP",
    "table": ["table-1-tests", "table-2-reduction", "targets", "evidence"],
}
#: On each corpus it may move by this share of itself: a looser check would pass with the effect
#: gone. Its seeds differ more on NIH.
HEADLINE_SHARES = {"OpenI": 0.45, "NIH": 0.75}

#: Marks an answer that rounding could flip, and which is therefore not compared.
FRAGILE = "†"


class Sources(dict[int, str]):
    """Each seed's cached runs, and the changed parameters that they share."""

    changed: Mapping[str, object]


#: A p-value for each seed, each seed's source, and the test's other fields.
Test = tuple[Sequence[float], Mapping[int, str], dict[str, Any]]


def read_manifest(path: str | Path) -> pd.DataFrame:
    """A manifest file, with its numeric columns as floats. It may lack `parameters`."""
    required = [name for name in FIELDS if name != "parameters"]
    frame = read_table(Path(path), required, optional=["parameters"]).reset_index(drop=True)
    for version in frame["format_version"].unique():
        check_version(version, path)
    return frame.assign(**{name: pd.to_numeric(frame[name], errors="coerce") for name in NUMBERS})


class Manifest:
    """One chapter's records. Adding a record again replaces it, so cells can be rerun.

    `own` are those of the chapter's own parameters that were changed.
    """

    def __init__(self, chapter: str, preset: str, own: Mapping[str, object] | None = None) -> None:
        self._blank: dict[str, Any] = dict.fromkeys(FIELDS, "") | dict.fromkeys(NUMBERS, np.nan)
        self._blank |= {"chapter": chapter, "preset": preset, "format_version": FORMAT_VERSION}
        self._blank["source"] = f"notebooks/{chapter}.py"
        self._records: dict[tuple[str, ...], dict[str, Any]] = {}
        self._frame: list[pd.DataFrame] = []  # a chapter reads its records hundreds of times
        self._own = dict(own or {})

    def under(self, changed: Mapping[str, object]) -> "Manifest":
        """The same records. What is added through this one was made with these changes."""
        other, pairs = copy(self), {**changed, **self._own}.items()
        words = " ".join(f"{name}={shlex.quote(spelt(value))}" for name, value in pairs)
        other._blank = self._blank | {"parameters": words}
        return other

    def _about(self, runs: Mapping[int, str]) -> "Manifest":
        return self.under(runs.changed) if isinstance(runs, Sources) else self

    def add(self, table: str, metric: str, value: float | str | np.ndarray, **fields: Any) -> None:
        """One piece of text, one figure, or its jackknife replicates, which give an interval."""
        if unknown := sorted(fields.keys() - set(FIELDS)):
            raise HarpError(f"A record has no field {unknown[0]!r}. Use method, item or dataset.")
        if isinstance(value, np.ndarray):
            replicates = np.atleast_1d(value)
            value, fields = float(replicates[0]), fields | _limits(metric, replicates[None])
        record = self._blank | {"table": table, "metric": metric} | fields
        record["direction"] = column(metric).direction
        record |= {"text": value} if isinstance(value, str) else {"value": float(value)}
        record |= {name: str(record[name]) for name in (*KEY, "seed")}
        self._records[tuple(record[name] for name in (*KEY, "seed"))] = record
        self._frame.clear()

    def add_seeds(
        self, table: str, metric: str, values: Iterable[Any], runs: Mapping[int, str], **fields: Any
    ) -> None:
        """A figure, or its replicates, for each run; then their mean."""
        add = self._about(runs).add
        replicates = np.array([np.atleast_1d(value) for value in values], float)
        for (seed, source), own in zip(runs.items(), replicates, strict=True):
            add(table, metric, own, seed=seed, source=source, **fields)
        fields["source"] = "|".join(runs.values())
        if len(replicates) > 1:
            fields["spread"] = replicates[:, 0].std(ddof=1)
        fields |= _limits(metric, replicates)
        add(table, metric, replicates[:, 0].mean(), seed=ALL, **fields)

    def add_tests(self, table: str, metric: str, family: Sequence[Test]) -> None:
        """One Holm family, corrected within each seed; then each test's largest p over the seeds.

        NaN is a test that could not be made.
        """
        corrected = [stats.holm(at_seed) for at_seed in zip(*(t[0] for t in family), strict=True)]
        for p, (_, runs, fields) in zip(np.transpose(corrected), family, strict=True):
            add = self._about(runs).add
            for (seed, source), own in zip(runs.items(), p, strict=True):
                add(table, metric, own, seed=seed, source=source, **fields)
            add(table, metric, "not tested" if np.isnan(p).any() else p.max(), **fields)

    def keep(self, table: str, metrics: Collection[str], by_seed: Collection[str] = ()) -> None:
        """Drop a large table's other metrics, and each seed's own figures but for `by_seed`."""
        for key, record in list(self._records.items()):
            wanted = metrics if record["seed"] in ("", ALL) else by_seed
            if record["table"] == table and record["metric"] not in wanted:
                del self._records[key]
        self._frame.clear()

    def frame(self) -> pd.DataFrame:
        if not self._frame:
            self._frame.append(pd.DataFrame(list(self._records.values()), columns=list(FIELDS)))
        return self._frame[0].copy()

    def rounded(self) -> pd.DataFrame:
        """For a file: nine digits, which is more than float32 training can tell."""
        frame = self.frame()
        return frame.assign(**frame[list(NUMBERS)].map(lambda value: float(f"{value:.9g}")))


def _limits(metric: str, replicates: np.ndarray) -> dict[str, float]:
    """The interval of (S, 1 + G) replicates, of S seeds, kept within the metric's range."""
    if replicates.shape[1] == 1:
        return {}
    low, high = np.clip(
        stats.interval_over_seeds(replicates), *RANGES.get(metric, (-np.inf, np.inf))
    )
    return {"low": float(low), "high": float(high)}


def select(frame: pd.DataFrame, *, by_seed: bool = False, **where: object) -> pd.DataFrame:
    """The summary records that match, or each seed's. A list matches any of its values."""
    keep = frame["seed"].isin(["", ALL]) != by_seed
    for name, wanted in where.items():
        keep &= frame[name].isin(wanted if isinstance(wanted, list) else [str(wanted)])
    return frame[keep]


def tolerance(records: pd.DataFrame) -> pd.Series:
    """How far each of these summary figures may move on another processor."""
    size, spread, metric = records["value"].abs(), records["spread"], records["metric"]
    absolute = metric.map(lambda name: COLUMNS[name].absolute).astype(bool)
    # Three seeds can agree by chance, so no spread counts as less than its metric's typical one.
    unit = size.mask(absolute, 1.0)
    typical = (spread / unit).groupby(metric).transform("median") * unit
    trained_size = (records["seed"] == ALL) & ~absolute
    share = np.where(spread.isna(), ONE_SEED, SEVERAL_SEEDS)
    floor = metric.map(lambda name: COLUMNS[name].floor) + 1e-6 * size
    bounds = [SPREADS * spread, SPREADS * typical, (share * size).where(trained_size), floor]
    allowed = pd.concat(bounds, axis=1).astype(float).max(axis=1)
    allowed[size < metric.map(lambda name: COLUMNS[name].held_from)] = np.inf
    headline = select(records, **HEADLINE)
    closer = headline["dataset"].map(HEADLINE_SHARES).astype(float) * headline["value"].abs()
    return pd.concat([allowed, closer], axis=1).min(axis=1)


def departures(fresh: pd.DataFrame, published: pd.DataFrame) -> tuple[int, list[str]]:
    """How many summary figures were compared, and a line for each beyond its tolerance."""
    checked = [name for name, shown in COLUMNS.items() if shown.floor is not None]
    old = select(published, metric=checked).copy()
    old["allowed"] = tolerance(old)
    both = old.merge(select(fresh, metric=checked), "outer", KEY, suffixes=("_old", ""))
    close = (both["value"] - both["value_old"]).abs() <= both["allowed"]
    close |= both["value"].isna() & both["value_old"].isna() & (both["text"] == both["text_old"])
    close |= (both["text"] + both["text_old"]).astype(str).str.contains(FRAGILE)
    return len(both), [_departure(row) for _, row in both[~close].iterrows()]


def _departure(row: pd.Series) -> str:
    change = f"{row['value']:.4g}, published {row['value_old']:.4g} ± {row['allowed']:.2g}"
    if pd.isna(row["value"]) and pd.isna(row["value_old"]):
        change = f"{row['text']}, published {row['text_old']}"
    return f"{', '.join(filter(None, row[KEY]))}: {change}"
