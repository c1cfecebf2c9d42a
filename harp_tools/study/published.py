"""The figures that come with the package: the papers', the book's, and those of `make long`."""

from collections.abc import Collection, Mapping
from functools import cache

import pandas as pd

from harp_tools.io.files import bundled, read_json
from harp_tools.io.tables import read_table
from harp_tools.study.display.prose import plain
from harp_tools.study.manifest import Manifest, departures, read_manifest


@cache
def paper(table: str) -> pd.DataFrame:
    """What the paper prints in one of its tables, as a manifest's records."""
    records = read_table(bundled("data", "paper.csv"))
    records = records[records["table"] == table]
    numbers = {name: pd.to_numeric(records[name]) for name in ("value", "spread")}
    return records.assign(**numbers, low=float("nan"), high=float("nan"), split="", seed="")


def has_parameters(chapter: str, own: Mapping[str, object]) -> bool:
    """Whether the chapter was published with these values of its own parameters."""
    path = bundled("book", "results", chapter, "settings.json")
    published = read_json(path).get("parameters", {}) if path.exists() else own
    # `long` decides whether a figure is computed, and not what it is.
    return {**published, "long": None} == {**own, "long": None}


def figures(chapter: str) -> pd.DataFrame:
    """The chapter's published manifest; empty if it has none."""
    path = bundled("book", "results", chapter, "manifest.csv")
    return read_manifest(path) if path.exists() else Manifest(chapter, "").frame()


def long_figures(chapter: str) -> tuple[pd.DataFrame, str]:
    """The manifest of the chapter's last long run, and the command and commit that made it."""
    folder = bundled("book", "long")
    maker = (folder / f"{chapter}.txt").read_text(encoding="utf-8").strip()
    return read_manifest(folder / f"{chapter}.csv"), maker


def comparison(tables: Collection[str], *manifests: pd.DataFrame) -> str:
    """A sentence on how these tables' fresh figures compare with the published ones.

    The manifests are the fresh one, the published one, and the part of the first that is stored.
    """
    fresh, reference, stored = (frame[frame["table"].isin(tables)] for frame in manifests)
    count, lines = departures(fresh, reference)
    if not count:
        raise ValueError(f"There is nothing to check in {tables}.")
    if lines:
        listed = "\n".join(f"- {plain(line)}" for line in lines[:10])
        return f"**{len(lines)} of {count} figures depart from the published ones.**\n\n{listed}"
    if len(stored):
        rerun = count - departures(stored, stored)[0]
        return aside(f"This build checked {rerun} of {count} figures. The rest are stored.")
    return aside(f"All {count} checked figures are within tolerance of the published ones.")


def aside(text: str) -> str:
    return f'<small class="harp-check">{text}</small>'
