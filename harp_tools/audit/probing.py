"""Atoms to inspect, and ablation. Whatever is fitted or tuned here never sees the test rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from harp_core import HarpError, inspection, probes
from harp_core._blocks import Matrix
from harp_tools.audit.codes import Codes
from harp_tools.audit.detection import auroc_interval
from harp_tools.audit.selection import Selection
from harp_tools.io.progress import Meter, Progress, metered

DRAWS = 20
#: Where no count is reached, this many of the best selective atoms are still named.
TRIED = 2
#: From this share of non-zero values on, probes fit faster on a dense copy of the codes.
DENSE = 0.2
#: Dense inputs with this many values are fitted for all concepts at once.
LARGE = 2**22
PARTS = ("training", "validation", "test")
COLUMNS = [
    "atoms_to_inspect",
    "inspect_status",
    "inspect_auroc",
    "reference_auroc",
    "probe_auroc",
    "ablated_auroc",
    "random_ablated_auroc",
    "inspect_atoms",
    "inspect_auroc_low",
    "inspect_auroc_high",
    "reference_val_auroc",
]


def fit(
    x: Matrix, y: np.ndarray, x_val: Matrix, y_val: np.ndarray, what: str, progress: Progress
) -> probes.Linear:
    """A probe on dense features, or on sparse codes, whose atoms' scales then have no effect."""
    weights = np.ones(x.shape[1])
    if not isinstance(x, np.ndarray):
        weights = _standardising(x)
        x, x_val = (sparse.csr_array(part @ sparse.diags_array(weights)) for part in (x, x_val))
        if x.nnz >= DENSE * np.prod(x.shape):
            x = x.toarray()
    # The search ends as soon as a weaker penalty does worse, so this is the most it can take.
    meter = Meter(progress, f"Fits on {what}, at most", len(probes.PENALTIES) * y.shape[1])
    large = isinstance(x, np.ndarray) and x.size >= LARGE
    linear = probes.logistic(x, y, x_val, y_val, together=large, on_fit=meter.advance)
    return probes.Linear(linear.weight * weights[:, None], linear.bias)


def _standardising(codes: sparse.csr_array) -> np.ndarray:
    """(d,) weights that make each atom's variance its firing rate; 0 for a constant atom.

    A variance of 1 would blow up the rare atoms, which are most of a dictionary.
    """
    square = codes.power(2).mean(axis=0)
    variance = square - codes.mean(axis=0) ** 2
    return np.sqrt((codes > 0).mean(axis=0) / np.where(variance > 1e-12 * square, variance, np.inf))


def probe(
    codes: Codes,
    selection: Selection,
    features: np.ndarray | None,
    dominant: Sequence[np.ndarray],
    progress: Progress,
) -> tuple[pd.DataFrame, list[np.ndarray]]:
    """The probes' `COLUMNS` for each concept, and its selective atoms."""
    labels, parts = selection.labels, selection.probe_rows
    selective = [np.zeros(0, int)] * len(dominant)
    table = pd.DataFrame(np.nan, range(len(dominant)), COLUMNS)
    table = table.assign(inspect_status="", inspect_atoms="")
    if not parts:
        return table.assign(inspect_status="not computed: probes were turned off"), selective
    truth = [labels[rows].toarray() for rows in parts]
    mixed = [y.any(axis=0) & ~y.all(axis=0) for y in truth]
    for name, y, both in reversed(list(zip(PARTS, truth, mixed, strict=True))):
        for v in np.flatnonzero(~both).tolist():
            side = "without" if y[:, v].any() else "with"
            table.loc[v, "inspect_status"] = f"not computed: no {name} rows {side} the concept"
    fitted: list[int] = np.flatnonzero(mixed[0] & mixed[2]).tolist()
    if not (len(fitted) and len(parts[1])):
        return table, selective

    z, y = [codes[rows].sparse() for rows in parts], [part[:, fitted] for part in truth]
    on_atoms = fit(z[0], y[0], z[1], y[1], "atoms", progress)
    x, reference = z, on_atoms
    if features is not None:
        x = [_mean_features(features, rows) for rows in parts]
        reference = fit(x[0], y[0], x[1], y[1], "features", progress)
    reference_val = probes.auroc(reference(x[1]), y[1])
    table.loc[fitted, "reference_auroc"] = probes.auroc(reference(x[2]), y[2])
    table.loc[fitted, "reference_val_auroc"] = reference_val
    table.loc[fitted, "probe_auroc"] = probes.auroc(on_atoms(z[2]), y[2])

    for j, v in enumerate(metered(fitted, progress, "Concepts inspected")):
        rng = np.random.default_rng(selection.seed)
        ablated = ablate(z[2], y[2][:, j], on_atoms.weight[:, j], dominant[v], rng)
        table.loc[v, "ablated_auroc"], table.loc[v, "random_ablated_auroc"] = ablated
        if not mixed[1][v]:
            continue
        chosen = inspection.inspect(z[0], y[0][:, j], z[1], y[1][:, j], float(reference_val[j]))
        table.loc[v, "inspect_status"] = chosen.status
        selective[v] = chosen.atoms[: chosen.count or TRIED]
        if chosen.count is not None:
            table.loc[v, "inspect_atoms"] = "|".join(map(str, selective[v]))
            table.loc[v, "atoms_to_inspect"] = chosen.count
            scores = chosen.scores(z[2], chosen.count)
            figures = auroc_interval(scores, y[2][:, j], selection.patients[parts[2]])
            table.loc[v, ["inspect_auroc", "inspect_auroc_low", "inspect_auroc_high"]] = figures
    return table, selective


def _mean_features(features: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(rows, m) float32 features; for tokens, each image's mean."""
    if features.ndim == 2:
        x = np.asarray(features[rows], np.float32)
    else:
        x = np.array([features[row].mean(axis=0, dtype=np.float32) for row in rows])
    if len(bad := rows[~np.isfinite(x).all(axis=1)]):
        raise HarpError(f"The features hold NaN or infinite values in row {bad[0]:,}. Remove it.")
    return x


def ablate(
    codes: sparse.csr_array,
    labels: np.ndarray,
    weight: np.ndarray,
    atoms: np.ndarray,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """A fixed probe's AUROC with `atoms` zeroed, and on average with random other ones instead.

    Those carry as much of the concept's activation as `atoms` do, or are all that is left.
    """

    def without(zeroed: np.ndarray) -> float:
        kept = weight.copy()  # subtracting from the logits instead would break ties by rounding
        kept[zeroed] = 0
        return float(probes.auroc(codes @ kept, labels))

    if not len(atoms):
        return np.nan, np.nan
    mass = labels.astype(float) @ codes
    if not len(others := np.setdiff1d(np.flatnonzero(mass), atoms)):
        return without(atoms), np.nan
    draws = []
    for _ in range(DRAWS):
        order = rng.permutation(others)
        count = np.abs(np.r_[0, mass[order].cumsum()] - mass[atoms].sum()).argmin()
        draws.append(without(order[:count]))
    return without(atoms), float(np.mean(draws))
