"""Explanations as one HTML page, which needs no other file and no network."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from harp_tools.explain.model import FAR, Found, Model
from harp_tools.explain.table import steps
from harp_tools.io import pages

if TYPE_CHECKING:
    from harp_tools.explain.run import Rows

__all__: list[str] = []

#: Rows on the page, pixels along a picture's longer side, and other classes named for each.
MOST, SIDE, RUNNERS_UP = 100, 320, 3


def findings(model: Model, summary: dict[str, Any]) -> list[str]:
    """Sentences for the terminal and the page."""
    names, lines = ("accuracy", "support_precision", "support_recall", "wrong_paths"), []
    if scored := [f"{n.replace('_', ' ')} {summary[n]:.3f}" for n in names if n in summary]:
        lines.append(f"Against the labels: {', '.join(scored)}.")
    if (risk := model.options.risk) is not None:
        lines.append(
            f"Paths stop where the model is unsure, so that at most {100 * risk:g}% of them hold a "
            "wrong node. That promise is only for images like the training ones."
        )
    if summary["far"]:
        lines.append(
            f"Far from all the training classes: {summary['far']:,} of {summary['rows']:,}. Do not "
            f"trust their paths or probabilities. Of ordinary images, {FAR:.0%} are marked too."
        )
    return lines


def render(
    model: Model, rows: "Rows", found: Found, notes: list[str], summary: dict[str, Any]
) -> str:
    found, names = Found(*(part[:MOST] for part in found)), model.hierarchy.names
    named = [names[v] for v in model.tree.concepts]
    chances = model.probabilities(rows.features[rows.rows[:MOST]], model.leaves)
    cards = []
    for i, path in enumerate(zip(*steps(model, found, cut=False), strict=True)):
        nodes = [(named[j], z, p, p > model.level) for j, z, p in zip(*path, strict=True) if j >= 0]
        others = [v for v in np.argsort(-chances[i]) if model.leaves[v] not in found.atoms[i]]
        cards.append(
            {
                # The page gets passed on, so it does not name the author's folders.
                "id": rows.ids[i] if rows.data else Path(rows.ids[i]).name,
                "pictures": [pages.picture(file, SIDE) for file in rows.images[i]],
                "steps": nodes,
                "answer": next(
                    (n if p >= 0.5 else f"Perhaps {n}" for n, _, p, kept in nodes[::-1] if kept),
                    None,
                ),
                "others": [(named[model.leaves[v]], chances[i, v]) for v in others[:RUNNERS_UP]],
                "label": names[rows.classes[i]] if rows.classes[i] >= 0 else None,
                "far": model.far(found)[i],
            }
        )
    unreadable = [pages.unplaced(why, file) for file, why in (rows.unreadable or {}).items()]
    return pages.render(
        Path(__file__).with_name("page.html.j2"),
        title=f"Explanations: {rows.title}",
        model=model,
        cards=cards,
        total=len(rows.ids),
        findings=findings(model, summary),
        notes=[*notes, *unreadable],
    )
