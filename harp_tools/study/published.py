"""The figures that come with the package: the papers', the book's, and those of `make long`."""

from collections.abc import Collection
from functools import cache

import pandas as pd

from harp_tools.io.files import bundled, read_json
from harp_tools.io.tables import read_table
from harp_tools.study.display.prose import plain
from harp_tools.study.manifest import Manifest, departures, read_manifest


@cache
def _papers() -> pd.DataFrame:
    records = read_table(bundled("data", "paper.csv"))
    numbers = {name: pd.to_numeric(records[name]) for name in ("value", "spread")}
    return records.assign(**numbers, low=float("nan"), high=float("nan"), split="", seed="")


def paper(table: str) -> pd.DataFrame:
    """What the paper prints in one of its tables, as a manifest's records."""
    return _papers()[_papers()["table"] == table].copy()


def parameters(chapter: str) -> dict[str, object]:
    """The chapter's own parameters, as it was published."""
    path = bundled("book", "results", chapter, "settings.json")
    return read_json(path).get("parameters", {}) if path.exists() else {}


def figures(chapter: str) -> pd.DataFrame:
    """The chapter's published manifest; empty if it has none."""
    path = bundled("book", "results", chapter, "manifest.csv")
    return read_manifest(path) if path.exists() else Manifest(chapter, "").frame()


def long_figures(chapter: str) -> tuple[pd.DataFrame, str]:
    """The manifest of the chapter's last long run, and the command and commit that made it."""
    folder = bundled("book", "long")
    maker = (folder / f"{chapter}.txt").read_text(encoding="utf-8").strip()
    return read_manifest(folder / f"{chapter}.csv.gz"), maker


def comparison(
    tables: Collection[str], *, fresh: pd.DataFrame, reference: pd.DataFrame, stored: pd.DataFrame
) -> str:
    """A sentence on how these tables' `fresh` figures compare with the published `reference`.

    `stored` is the part of `fresh` that was not rerun.
    """
    fresh, reference, stored = (f[f["table"].isin(tables)] for f in (fresh, reference, stored))
    count, lines = departures(fresh, reference)
    if not count:
        raise ValueError(f"There is nothing to check in {tables}.")
    if lines:
        listed = "\n".join(f"- {plain(line)}" for line in lines[:10])
        return f"**{len(lines)} of {count} figures depart from this book's last run.**\n\n{listed}"
    if len(stored):
        rerun = count - departures(stored, stored)[0]
        return aside(f"This build checked {rerun} of {count} figures. The rest are stored.")
    return aside(f"All {count} checked figures are within tolerance of this book's last run.")


def aside(text: str) -> str:
    return f'<small class="harp-check">{text}</small>'
