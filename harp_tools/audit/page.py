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

Row = dict[Any, Any]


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


def _by(table: pd.DataFrame, key: str) -> dict[Any, list[tuple]]:
    """Each key's rows, as tuples of the other columns."""
    groups = defaultdict(list)
    others = (table[name].tolist() for name in table.columns if name != key)
    for value, row in zip(table[key].tolist(), zip(*others, strict=True), strict=True):
        groups[value].append(row)
    return dict(groups)


def _texts(table: pd.DataFrame, form: str, *columns: str) -> list[str]:
    """Formatted ahead, as a template's filter for each of many cells would be slow."""
    rows = zip(*(table[name].tolist() for name in columns), strict=True)
    return [form.format(*row).replace("nan", "–").replace("–%", "–") for row in rows]


def _scored(table: pd.DataFrame) -> list[str]:
    texts = _texts(table, "{:.2f} ({:.2f} to {:.2f})", "auroc", "low", "high")
    return [text.replace("– to –", "too few patients") for text in texts]


def _concept_atoms(audit: Audit) -> dict[str, list[tuple]]:
    """For each concept: atom, role, AUROC, firing rates, whether it is selective, and a rival."""
    dominant = audit.atoms[["concept", "atom"]].assign(
        role=_texts(audit.atoms, "{:.1%} of the activity", "share")
    )
    chosen = audit.selective.assign(
        role=audit.selective["counted"].map({True: "to inspect", False: "among the best found"})
    )
    roles = pd.concat([chosen[dominant.columns], dominant]).astype({"atom": int})
    again = roles.duplicated(["concept", "atom"])
    roles = roles[~again].merge(roles[again], "left", ["concept", "atom"], suffixes=("", "_too"))
    roles["role"] += ("; " + roles["role_too"].astype(object)).fillna("")
    rivals = audit.confounders.drop_duplicates(["concept", "atom"])
    rivals = rivals[["concept", "atom"]].assign(
        rival=_texts(rivals, "AUROC {:.2f}; {:.0%} of its firing", "auroc", "share"),
        column=rivals["column"],
        value=rivals["value"],
    )
    found = roles.merge(audit.detections, on=["concept", "atom"]).merge(
        rivals, "left", ["concept", "atom"]
    )
    shown = found[["concept", "atom", "role"]].assign(
        auroc=_scored(found),
        inverse=found["high"] < 0.5,
        fires=_texts(found, "{:.0%} / {:.0%}", "fires_with", "fires_without"),
        loose=found["fires_without"] > SELECTIVE,
        **{name: found[name].astype(object).fillna("") for name in ("column", "value", "rival")},
    )
    return _by(shown, "concept")


def _views(audit: Audit, shared: dict[str, Any]) -> list[str]:
    """Each atom's part of the page."""
    found, tracks = audit.detections, audit.tracks[audit.tracks["low"] > 0.5]
    clear = found[(found["low"] > 0.5) | (found["high"] < 0.5)]
    parts = {
        "concepts": found.loc[found["named"], ["atom", "concept"]],
        "detects": clear[["atom", "concept"]].assign(
            auroc=_scored(clear), inverse=clear["high"] < 0.5
        ),
        "tracks": tracks[["atom", "column", "value"]].assign(
            auroc=_scored(tracks), share=_texts(tracks, "{:.0%}", "share")
        ),
        "nearest": audit.nearest[["atom", "other"]].assign(
            cosine=_texts(audit.nearest, "{:.2f}", "cosine")
        ),
    }
    grouped = [_by(table, "atom") for table in parts.values()]
    view = pages.macros(Path(__file__).with_name("atom.html.j2"), label=LABEL, **shared).view
    portraits = {
        atom: pages.jpeg(Image.fromarray(drawn)) for atom, drawn in audit.portraits.items()
    }
    rates = _texts(audit.profiles, "{:.1%}", "fires")
    return [
        view(atom, rate, portraits.get(atom), *(group.get(atom, ()) for group in grouped))
        for atom, rate in zip(audit.profiles["atom"].tolist(), rates, strict=True)
    ]


def _plot(concepts: list[Row]) -> dict[str, Any]:
    """Both axes share a scale, so the diagonal means "as random"."""
    drawn = [row for row in concepts if pages.known(row["excess"])]
    if not drawn:
        return {"points": []}
    values = [row[name] for row in drawn for name in ("cfs", "cfs_null")]
    x, y = Axis.around(values, 64, 384), Axis.around(values, 330, 10)
    points = [(x.at(row["cfs_null"]), y.at(row["cfs"]), row) for row in drawn]
    furthest = sorted(points, key=lambda point: -abs(point[2]["excess"]))[:NAMED_POINTS]
    names = labelled((across, up, row["concept"]) for across, up, row in furthest)
    return {"x": x, "y": y, "points": points, "names": names}
