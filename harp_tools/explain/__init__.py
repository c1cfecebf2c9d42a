"""Fits HCEP on a DATA folder's training rows and explains its test rows: `harp explain`."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harp_core import HarpError, pursuit
from harp_core._classify import classify
from harp_core.hierarchy import Tree
from harp_core.ontology import Ontology
from harp_core.pursuit import Code
from harp_tools.explain.labelled import Labelled
from harp_tools.io.files import claimed_folder, whole_folder, write_json
from harp_tools.io.progress import Meter, Progress, announce_device, silent
from harp_tools.io.tables import write_table

__all__ = ["explain"]

BLOCK = 1024
#: The classifier on the codes is fitted on this many training rows, and this many of each class.
CLASSIFIER_ROWS, EACH_CLASS = 20_000, 5


def explain(
    data: str | Path,
    hierarchy: str | Path | None,
    out: str | Path,
    *,
    solver: str = "exact",
    beam_width: int = 16,
    sparsity: int | None = None,
    positive: bool = True,
    seed: int = 0,
    device: str = "auto",
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Write `paths.csv`, `details.csv` and `summary.json` into `out`, and return the summary.

    A `hierarchy` of None is the `hierarchy.csv` in the folder of `data`.
    """
    say = progress or silent
    if seed < 0:
        raise HarpError(f"The seed is {seed}. Give 0 or more.")
    device = announce_device(device, say)
    with claimed_folder(out, "explanation"):
        task = Labelled.load(data, hierarchy, seed=seed, progress=say)
        return _explain(task, out, solver, beam_width, sparsity, positive, seed, device, say)


def _explain(
    task: Labelled,
    out: str | Path,
    solver: str,
    beam_width: int,
    sparsity: int | None,
    positive: bool,
    seed: int,
    device: str,
    say: Progress,
) -> dict[str, Any]:
    concepts, train, test = task.hierarchy.concepts, task.rows("train"), task.data.select("test")
    if barred := [concept.id for concept in concepts if "|" in concept.id]:
        raise HarpError(f"{task.source} has the id {barred[0]!r}, but `|` joins a path. Rename it.")
    summary: dict[str, Any] = {"data": task.data.fingerprint, "solver": solver}
    summary |= {"beam_width": beam_width, "sparsity": sparsity, "positive": positive}
    tree = task.fit(train)
    for note in (*task.data.notes, *_notes(task, tree, test)):
        say(note)

    steps = len(tree.levels) if sparsity is None else sparsity
    solvers = {
        "omp": partial(pursuit.omp, atoms=tree.atoms),
        "beam": partial(pursuit.beam, tree=tree, beam_width=beam_width),
        "exact": partial(pursuit.exact, tree=tree, positive=positive),
    }
    if solver not in solvers:
        raise HarpError(f"There is no solver {solver!r}. Use omp, beam or exact.")

    def code(rows: np.ndarray) -> Code:
        parts = []
        for block in np.split(rows, range(BLOCK, len(rows), BLOCK)):
            parts.append(solvers[solver](task.x(block), sparsity=steps, device=device))
            meter.advance(len(block))
        return Code(*map(np.concatenate, zip(*parts, strict=True)))

    say(f"Explaining {len(test):,} test rows over {len(tree.parent):,} concepts.")
    shuffled = np.random.default_rng(seed).permutation(train)
    rank = pd.Series(shuffled).groupby(task.classes[shuffled]).cumcount()
    some = np.union1d(shuffled[:CLASSIFIER_ROWS], shuffled[rank < EACH_CLASS])
    meter, width = Meter(say, "Rows coded", len(test) + len(some)), len(tree.parent)
    found, known = code(test), code(some).matrix(width)
    inputs = known, task.classes[some], found.matrix(width)
    predicted = classify(*inputs, lambda total: Meter(say, "Rows classified", total).advance)

    true = task.true_paths(tree, test)
    if (scored := true[:, 0] >= 0).any():
        precision, recall = pursuit.support_scores(found.atoms[scored], true[scored])
        correct = (predicted == task.classes[test])[scored]
        figures = {"accuracy": correct, "support_precision": precision, "support_recall": recall}
        summary |= {name: float(values.mean()) for name, values in figures.items()}
        say(", ".join(f"{name.replace('_', ' ')} {summary[name]:.3f}" for name in figures))
    table = _described(task.hierarchy, tree, found)
    table.insert(0, "id", task.data.rows["id"].to_numpy()[test])
    table["predicted"] = [concepts[v].id for v in predicted]
    task.data.check_unchanged()
    with whole_folder(out, "explanation") as folder:
        write_table(table[["id", "path"]], folder / "paths.csv")
        write_table(table, folder / "details.csv")
        write_json(folder / "summary.json", summary)
    return summary


def _described(hierarchy: Ontology, tree: Tree, code: Code) -> pd.DataFrame:
    """Each row's nodes from the top down. An inner node's own leaf repeats it, so is left out."""
    roots = [v for v, parents in enumerate(hierarchy.parents) if not parents]
    above = np.where(
        tree.parent >= 0, tree.concepts[tree.parent], roots[0] if len(roots) == 1 else -1
    )
    lines = []
    for atoms, values in zip(*code, strict=True):
        steps = sorted(
            (j, z)
            for j, z in zip(atoms, values, strict=True)
            if j >= 0 and above[j] != tree.concepts[j]
        )
        nodes = [hierarchy.concepts[tree.concepts[j]] for j, _ in steps]
        parts = [c.id for c in nodes], [c.name for c in nodes], [f"{z:.4g}" for _, z in steps]
        lines.append(["|".join(part) for part in parts])
    return pd.DataFrame(lines, columns=["path", "names", "coefficients"])


def _notes(task: Labelled, tree: Tree, test: np.ndarray) -> list[str]:
    graph, classes = task.hierarchy, task.classes
    untrained = np.setdiff1d(classes[test], np.r_[-1, classes[task.rows("train")]])
    counts = {
        "training rows have no label, and are left out": (
            classes[task.data.select("train")] < 0
        ).sum(),
        "nodes have several parents; the deepest is kept": sum(len(p) > 1 for p in graph.parents),
        "leaves have no training row, and are left out": len(
            np.setdiff1d(np.flatnonzero(graph.ancestors.sum(axis=0) == 0), tree.concepts)
        ),
        "test classes have no training row, and are not scored": len(untrained),
    }
    return [f"{count:,} {what}." for what, count in counts.items() if count]
