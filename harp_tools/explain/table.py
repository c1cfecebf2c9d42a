"""Explanations as text: the lines of `details.csv`."""

import numpy as np
import pandas as pd

from harp_tools.explain.model import Found, Model


def steps(model: Model, found: Found, *, cut: bool = True) -> tuple[np.ndarray, ...]:
    """(n, T) nodes from the top down, then -1; with their coefficients and probabilities.

    An inner node's own leaf repeats it, so is left out.
    """
    tree, roots = model.tree, np.flatnonzero(model.hierarchy.depth == 0)
    above = np.where(tree.parent >= 0, tree.concepts[tree.parent], roots if len(roots) == 1 else -1)
    atoms = model.kept(found) if cut else found.atoms
    atoms = np.where((above != tree.concepts)[atoms], atoms, -1)
    order = np.where(atoms < 0, len(above), atoms).argsort(axis=1)
    parts = atoms, found.values, found.chances
    return tuple(np.take_along_axis(part, order, axis=1) for part in parts)


def describe(model: Model, found: Found) -> pd.DataFrame:
    concepts, lines = model.hierarchy.concepts, []
    at = [concepts[v] for v in model.tree.concepts]
    for row in zip(*(part.tolist() for part in steps(model, found)), strict=True):
        kept = [(at[j], z, p) for j, z, p in zip(*row, strict=True) if j >= 0]
        cells = [(node.id, node.name, f"{z:.4g}", f"{p:.4g}") for node, z, p in kept]
        lines.append(["|".join(cell[i] for cell in cells) for i in range(4)])
    table = pd.DataFrame(lines, columns=["path", "names", "coefficients", "probabilities"])
    table.insert(3, "predicted", [at[j].id for j in found.leaf])
    return table.assign(predicted_name=[at[j].name for j in found.leaf], far=found.far)
