"""An audit as one HTML page, which needs no network and holds nothing of any one row."""

import gzip
from base64 import b64encode
from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd
from markupsafe import Markup
from PIL import Image

from harp_core.inspection import SELECTIVE
from harp_tools.audit import findings
from harp_tools.audit.portraits import LABEL
from harp_tools.audit.result import Audit
from harp_tools.audit.scatter import Axis, labelled
from harp_tools.render import pages

#: Past this many atoms, their views are stored compressed, and the page's script unpacks them.
UNPACKED = 600
NAMED_POINTS = 8


def render(audit: Audit) -> str:
    """The whole page. Write it as UTF-8."""
    table = audit.concepts.assign(
        excess=audit.concepts["cfs"] / audit.concepts["cfs_null"] - 1,
        confirmed=findings.confirmed(audit.concepts),
        # Anchors are positions, because a label can hold anything.
        anchor=[f"concept-{place + 1}" for place in range(len(audit.concepts))],
    )
    concepts = table.to_dict("records")
    shared = {
        "anchors": dict(zip(table["concept"], table["anchor"], strict=True)),
        "named": dict(zip(audit.profiles["atom"], audit.profiles["name"], strict=True)),
        "scored": _scored,
        "phrases": None if audit.names is None else _by(audit.names, "atom"),
    }
    views = _views(audit, shared)
    packed = gzip.compress("".join(views[UNPACKED:]).encode(), 4, mtime=0)
    return pages.render(
        Path(__file__).with_name("page.html.j2"),
        title=audit.title,
        audit=audit,
        sentences=findings.sentences(audit),
        concepts=concepts,
        atoms=_concept_atoms(audit),
        subgroups=_by(audit.subgroups, "concept"),
        plot=_plot(concepts),
        views=Markup("".join(views[:UNPACKED])),
        packed=b64encode(packed).decode() if views[UNPACKED:] else "",
        selective=SELECTIVE,
        **shared,
    )


def _by(table: pd.DataFrame, key: str) -> dict[Any, list[Any]]:
    """Each key's rows, as named tuples. `groupby` would be slow for thousands of keys."""
    groups = defaultdict(list)
    for row in table.itertuples():
        groups[getattr(row, key)].append(row)
    return dict(groups)


def _scored(row: Any) -> str:
    limits = f"{row.low:.2f} to {row.high:.2f}" if pages.known(row.low) else "too few patients"
    return f"{pages.number(row.auroc, '.2f', '–')} ({limits})"


def _concept_atoms(audit: Audit) -> dict[str, list[tuple]]:
    """For each concept's atoms: their roles, their line of `detections`, and any confounder."""
    roles = defaultdict(list)
    for concept, atom, counted in audit.selective.itertuples(index=False):
        roles[concept, atom].append("to inspect" if counted else "among the best found")
    for concept, atom, share, *_ in audit.atoms.itertuples(index=False):
        roles[concept, atom].append(f"{share:.1%} of the activity")
    detections = {(row.concept, row.atom): row for row in audit.detections.itertuples()}
    first_rivals = audit.confounders.drop_duplicates(["concept", "atom"])
    rivals = {(row.concept, row.atom): row for row in first_rivals.itertuples()}
    lines = defaultdict(list)
    for pair, own in roles.items():
        lines[pair[0]].append(("; ".join(own), detections[pair], rivals.get(pair)))
    return dict(lines)


def _views(audit: Audit, shared: dict[str, Any]) -> list[str]:
    """Each atom's part of the page."""
    named = audit.detections.query("named")
    clear = audit.detections.query("low > 0.5 or high < 0.5")
    tables = named, clear, audit.tracks.query("low > 0.5"), audit.nearest
    grouped = [_by(table, "atom") for table in tables]
    view = pages.macros(Path(__file__).with_name("atom.html.j2"), label=LABEL, **shared).view
    jpegs = {atom: pages.jpeg(Image.fromarray(drawn)) for atom, drawn in audit.portraits.items()}
    return [
        view(atom, fires, jpegs.get(atom), *(group.get(atom, ()) for group in grouped))
        for atom, fires in zip(audit.profiles["atom"], audit.profiles["fires"], strict=True)
    ]


def _plot(concepts: list[dict[Any, Any]]) -> dict[str, Any]:
    """The plot of CFS against its null. Both axes share a scale, so the diagonal is chance."""
    drawn = [row for row in concepts if pages.known(row["excess"])]
    if not drawn:
        return {"points": []}
    values = [row[name] for row in drawn for name in ("cfs", "cfs_null")]
    x, y = Axis(values, 64, 384), Axis(values, 330, 10)
    points = [(x.at(row["cfs_null"]), y.at(row["cfs"]), row) for row in drawn]
    furthest = sorted(points, key=lambda point: -abs(point[2]["excess"]))
    names = labelled([(across, up, row["concept"]) for across, up, row in furthest], NAMED_POINTS)
    return {"x": x, "y": y, "points": points, "names": names}
