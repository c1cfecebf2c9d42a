"""Explanations as text: the lines of `details.csv`."""

import numpy as np
import pandas as pd

from harp_tools.explain.model import Explanations, PathModel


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
