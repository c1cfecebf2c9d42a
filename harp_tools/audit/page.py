"""An audit as one HTML page, which needs no other file and no network."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from harp_tools.audit.result import Audit
from harp_tools.io import pages

__all__: list[str] = []

#: Pixels along a thumbnail's longer side.
THUMBNAIL = 128
#: Decoding full-size images is the slow part, and each adds about 3 kB to the page.
MAX_IMAGES = 1500

Row = dict[Any, Any]


class Pictures(NamedTuple):
    jpegs: list[str]  # base64
    places: dict[str, int]  # a path's place in `jpegs`
    problems: dict[str, str]  # why a path has none
    notes: list[str]


def render(audit: Audit) -> str:
    """The whole page. Write it as UTF-8."""
    # Anchors are positions, because a label can hold anything.
    concepts = [
        row | {"anchor": f"concept-{place}", "excess": _excess(row)}
        for place, row in enumerate(audit.concepts.to_dict("records"), start=1)
    ]
    examples = _by_concept(audit.examples)
    return pages.render(
        Path(__file__).with_name("page.html.j2"),
        title=audit.title,
        paths=_paths,
        audit=audit,
        concepts=concepts,
        anchors={row["concept"]: row["anchor"] for row in concepts},
        atoms=_by_concept(audit.atoms),
        examples=examples,
        subgroups=_by_concept(audit.subgroups),
        plot=_plot(concepts),
        pictures=_pictures(examples),
        side=THUMBNAIL,
    )


def _excess(row: Row) -> float:
    return row["cfs"] / row["cfs_null"] - 1 if row["cfs_null"] > 0 else math.nan


def _paths(cell: Any) -> list[str]:
    return (
        [part.strip() for part in str(cell).split("|") if part.strip()] if pages.known(cell) else []
    )


def _by_concept(table: pd.DataFrame) -> dict[str, list[Row]]:
    groups = defaultdict(list)
    for row in table.to_dict("records"):
        groups[row["concept"]].append(row)
    return dict(groups)


def _plot(concepts: list[Row]) -> dict[str, Any]:
    """Positions from 0 to 1. Both axes share a scale, so the diagonal means "as random"."""
    drawn = [row for row in concepts if pages.known(row["excess"])]
    if not drawn:
        return {"points": []}
    values = [row[name] for row in drawn for name in ("cfs", "cfs_null")]
    margin = max(0.04 * (max(values) - min(values)), 0.5)
    low, high = max(min(values) - margin, 0), max(values) + margin
    power = 10 ** math.floor(math.log10((high - low) / 6))
    step = next(power * m for m in (1, 2, 5, 10) if (high - low) / (power * m) <= 6)
    ticks = [step * n for n in range(math.ceil(low / step), math.floor(high / step) + 1)]

    def place(value: float) -> float:
        return (value - low) / (high - low)

    return {
        "points": [(place(row["cfs_null"]), place(row["cfs"]), row) for row in drawn],
        "ticks": [(place(tick), f"{tick:,g}") for tick in ticks],
        "below": sum(row["excess"] < 0 for row in drawn),
        "lowest": min(drawn, key=lambda row: row["excess"]),
        "median": pd.Series([row["excess"] for row in drawn]).median(),
    }


def _pictures(examples: dict[str, list[Row]]) -> Pictures:
    """One thumbnail for each file, however many studies show it."""
    # Every concept's first study goes before any second one, so that the limit falls evenly.
    ranked = [pair for rows in examples.values() for pair in enumerate(rows)]
    ranked.sort(key=lambda pair: pair[0])
    paths = list(dict.fromkeys(path for _, row in ranked for path in _paths(row["image"])))
    pictures = Pictures([], {}, {}, [])
    for path in paths[:MAX_IMAGES]:
        jpeg, problem = pages.picture(path, THUMBNAIL)
        if problem:
            pictures.problems[path] = problem
        else:
            pictures.places[path] = len(pictures.jpegs)
            pictures.jpegs.append(jpeg)
    if pictures.problems:
        pictures.notes.append(
            f"{len(pictures.problems):,} of {len(paths):,} images could not be read. "
            "Their studies are listed with the reason."
        )
    if len(paths) > MAX_IMAGES:
        pictures.notes.append(
            f"To keep the page small, {len(paths) - MAX_IMAGES:,} of {len(paths):,} images are "
            "left out, from the end of each concept's list."
        )
    return pictures
