"""Times pursuit at ImageNet's size, on its real hierarchy and synthetic unit-norm features.

The methods take turns, and each keeps its best time. SPAMS is timed where it can be imported.
"""

import argparse
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from sklearn.linear_model import orthogonal_mp_gram
from threadpoolctl import threadpool_limits
from timing import machine, report

from harp_core import pursuit
from harp_core.hierarchy import Tree, make_tree, unit_rows
from harp_core.ontology import Ontology
from harp_tools.explain.model import Options, PathModel
from harp_tools.explain.store import read_model, write_model
from harp_tools.io.files import bundled
from harp_tools.io.ontologies import load_ontology

PRODUCT, EXACT, BEAM = "One matrix product", "Exact, with coefficients", "HB-OMP, B = 8"
SAVED = "A saved model, with probabilities and a risk"
SKLEARN, SPAMS = "scikit-learn `orthogonal_mp_gram`", "SPAMS `omp`"


def problem(rows: int, width: int = 768) -> tuple[np.ndarray, Tree, Ontology, np.ndarray]:
    """A class mean is a random walk down the hierarchy, and an image adds as much noise again."""
    rng, graph = (
        np.random.default_rng(0),
        load_ontology(bundled("data", "imagenet1k-hierarchy.csv")),
    )
    steps = rng.normal(size=(len(graph), width))
    leaves = sorted(set(range(len(graph))).difference(*graph.parents))
    means = unit_rows(steps + graph.ancestors @ steps)[leaves]
    own = rng.permutation(rows) % len(leaves)
    x = means[own] + rng.normal(0, width**-0.5, (rows, width))
    tree = make_tree(graph, dict(zip(leaves, means, strict=True)))
    return unit_rows(x), tree, graph, np.array(leaves)[own]


def saved_model(x: np.ndarray, graph: Ontology, classes: np.ndarray, whiten: bool) -> PathModel:
    with TemporaryDirectory() as folder:
        write_model(
            Path(folder), PathModel.fit(x, classes, graph, Options(whiten=whiten, risk=0.05))
        )
        return read_model(folder)[0]


def methods(x: np.ndarray, tree: Tree, threads: int) -> dict[str, Callable[[], object]]:
    steps, unit = len(tree.levels), unit_rows(tree.atoms)
    live = unit[unit.any(axis=1)]  # the peers need atoms of unit norm
    solvers: dict[str, Callable[[], object]] = {
        "NumPy": lambda: x @ unit.T,
        "torch": lambda: torch.from_numpy(x) @ torch.from_numpy(unit).T,
        EXACT: lambda: pursuit.exact(x, tree),
        BEAM: lambda: pursuit.beam(x, tree, beam_width=8),
        "Our OMP": lambda: pursuit.omp(x, tree.atoms, sparsity=steps),
        SKLEARN: lambda: orthogonal_mp_gram(live @ live.T, live @ x.T, n_nonzero_coefs=steps),
    }
    with suppress(ImportError):
        import spams

        solvers[SPAMS] = lambda: spams.omp(x.T, live.T, L=steps, numThreads=threads)
    return solvers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, default=2, help="with 1, the clock is CPU time")
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=15)
    options = parser.parse_args()
    x, tree, graph, classes = problem(options.rows)
    runs = methods(x, tree, options.threads)
    for name, whiten in ((SAVED, False), (f"{SAVED}, whitened", True)):
        model = saved_model(x, graph, classes, whiten)
        runs[name] = lambda model=model: model.kept(model.explain(x))
    threadpool_limits(options.threads)
    torch.set_num_threads(options.threads)
    clock = time.process_time if options.threads == 1 else time.perf_counter

    start = clock()
    _ = tree.basis
    setup, best = clock() - start, dict.fromkeys(runs, np.inf)
    for repeat in range(options.repeats):
        for name, run in runs.items():
            if name != SKLEARN or repeat == 0:
                time.sleep(0.2)  # the last library's idle threads spin for a while
                start = clock()
                run()
                best[name] = min(best[name], clock() - start)
    best = {PRODUCT: min(best.pop("NumPy"), best.pop("torch"))} | best

    print(
        f"{len(x):,} × {x.shape[1]} synthetic unit-norm features, {len(tree.parent):,} atoms, "
        f"{len(tree.levels)} steps. {machine()}. "
        f"Best of {options.repeats}; scikit-learn runs once. "
        f"Orthogonalising the tree, once for all images, takes a further {setup:.3f} s.\n"
    )
    print("| Method | Seconds | × the product | Speed-up on scikit-learn |\n|---|--:|--:|--:|")
    for name, t in best.items():
        print(f"| {name} | {t:.3f} | {t / best[PRODUCT]:.2f} | {best[SKLEARN] / t:.1f} |")
    targets = {
        "Exact takes at most 1.5 × the product": best[EXACT] <= 1.5 * best[PRODUCT],
        **{
            f"{name} takes at most 1.5 × exact": best[name] <= 1.5 * best[EXACT]
            for name in (SAVED, f"{SAVED}, whitened")
        },
        "Exact is faster than SPAMS": best[EXACT] < best[SPAMS] if SPAMS in best else None,
        "HB-OMP is at least 30 × faster than scikit-learn": 30 * best[BEAM] <= best[SKLEARN],
    }
    report(targets)


if __name__ == "__main__":
    main()
