"""Explanations as the lines of `details.csv`, and as figures and sentences against the labels."""

from typing import Any

import numpy as np
import pandas as pd

from harp_core import pursuit
from harp_tools.explain.model import Explanations, PathModel, row_hashes
from harp_tools.explain.rows import Rows

FIGURES = ("accuracy", "support_precision", "support_recall", "wrong_paths")


def steps(model: PathModel, coded: Explanations, *, cut: bool = True) -> tuple[np.ndarray, ...]:
    """(n, T) nodes from the top down, then -1; with their coefficients and probabilities.

    An inner node's own leaf repeats it, so is left out.
    """
    tree, roots = model.tree, np.flatnonzero(model.hierarchy.depth == 0)
    above = np.where(tree.parent >= 0, tree.concepts[tree.parent], roots if len(roots) == 1 else -1)
    atoms = model.kept(coded) if cut else coded.atoms
    atoms = np.where((above != tree.concepts)[atoms], atoms, -1)
    order = np.where(atoms < 0, len(above), atoms).argsort(axis=1)
    parts = atoms, coded.values, coded.chances
    return tuple(np.take_along_axis(part, order, axis=1) for part in parts)


def describe(model: PathModel, coded: Explanations) -> pd.DataFrame:
    """A line for each row, in which `|` joins the steps of its path."""
    atoms, coefficients, chances = steps(model, coded)

    def joined(cells: np.ndarray, form: str = "{}") -> list[str]:
        kept = (row[path >= 0].tolist() for row, path in zip(cells, atoms, strict=True))
        return ["|".join(map(form.format, row)) for row in kept]

    ids, names = np.array([(node.id, node.name) for node in model.nodes], object).T
    columns = {
        "path": joined(ids[atoms]),
        "names": joined(names[atoms]),
        "coefficients": joined(coefficients, "{:.4g}"),
        "predicted": ids[coded.leaf].tolist(),
        "probabilities": joined(chances, "{:.4g}"),
        "predicted_name": names[coded.leaf].tolist(),
    }
    return pd.DataFrame(columns).assign(far=coded.far)


def score(model: PathModel, rows: Rows, coded: Explanations) -> tuple[dict[str, Any], list[str]]:
    """The summary's figures, over held-out rows of the model's classes; and notes on the others."""
    notes, scored = [], rows.leaves >= 0
    if (unknown := (rows.labels != "") & ~scored).any():
        notes.append(
            f"{len(set(rows.labels[unknown])):,} test classes have no training row, so their "
            f"{unknown.sum():,} rows are not scored; {coded.far[unknown].sum():,} of them are far."
        )
    if model.seen is not None:
        taught = scored & np.isin(row_hashes(rows.features, rows.rows), model.seen)
        cause = "are training rows of the model, or copies of them"
    else:
        taught = scored & (rows.data is not None and rows.data.split[rows.rows] == "train")
        cause = "may be training rows, of which this earlier model keeps no record"
    if taught.any():
        notes.append(f"{taught.sum():,} of {len(taught):,} rows {cause}, so they are not scored.")
    scored &= ~taught
    kept, leaves = model.kept(coded)[scored], rows.leaves[scored]
    precision, recall = pursuit.support_scores(kept, model.tree.paths[leaves])
    said = (kept >= 0).any(axis=1)  # an empty path is neither precise nor wrong
    each_row = coded.leaf[scored] == leaves, precision[said], recall, said & (precision < 1)
    figures = {name: float(v.mean()) for name, v in zip(FIGURES, each_row, strict=True) if len(v)}
    counts = {"rows": len(scored), "scored": int(scored.sum()), "far": int(coded.far.sum())}
    return figures | counts, notes


def findings(model: PathModel, summary: dict[str, Any]) -> list[str]:
    """Sentences for the terminal and the page."""
    lines = []
    if figures := [f"{n.replace('_', ' ')} {summary[n]:.3f}" for n in FIGURES if n in summary]:
        lines.append(
            f"Against the labels of {summary['scored']:,} held-out rows: {', '.join(figures)}."
        )
    if (risk := model.options.risk) is not None:
        lines.append(
            f"Paths stop where the model is unsure, so that, with 95% confidence, at most "
            f"{100 * risk:g}% hold a wrong node. That is only for images like the training ones."
        )
    if summary["far"]:
        fate = "They get no class." if model.floors else "Fit the model again to cut their paths."
        lines.append(
            f"Far from all the training classes: {summary['far']:,} of {summary['rows']:,}. {fate}"
        )
    return lines
