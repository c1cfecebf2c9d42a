"""Time and peak memory of commands on many synthetic classes or concepts. Linux only."""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from timing import machine, report

CLASSES, EACH, WIDTH, CONCEPTS, ROWS = 10_000, 6, 768, 1000, 200_000


def write(folder: Path, features: np.ndarray, **columns: object) -> Path:
    folder.mkdir()
    np.save(folder / "features.npy", features)
    pd.DataFrame(columns).to_csv(folder / "rows.csv", index_label="id")
    return folder


def photographs(folder: Path) -> Path:
    """Ten children to a node. Each class has five training rows and one test row."""
    rng, leaves = np.random.default_rng(0), np.arange(CLASSES)
    sizes = (1000, 100, 10, 1)
    means = sum(rng.standard_normal((CLASSES // s, WIDTH), np.float32)[leaves // s] for s in sizes)
    x = [(means + 2 * rng.standard_normal(means.shape)).astype("f2") for _ in range(EACH)]
    labels = [f"n{v:04}" for v in leaves]
    split = np.repeat(["train"] * (EACH - 1) + ["test"], CLASSES)
    write(folder, np.concatenate(x), label=labels * EACH, split=split)
    edges = {f"{name[:end]},{name[: end - 1]}\n" for name in labels for end in range(2, 6)}
    (folder / "hierarchy.csv").write_text("child,parent\n" + "".join(sorted(edges)))
    return folder


def studies(folder: Path) -> Path:
    """Three concepts to a row, all under one root, and 26 MB of features."""
    rng = np.random.default_rng(0)
    cells = ["|".join(f"c{v}" for v in row) for row in rng.integers(CONCEPTS, size=(ROWS, 3))]
    write(folder, rng.standard_normal((ROWS, 32), np.float32), concepts=cells, split="train")
    edges = "".join(f"c{v},root\n" for v in range(CONCEPTS))
    (folder / "edges.csv").write_text("child,parent\n" + edges)
    return folder


def run(*words: object) -> tuple[float, float]:
    """Seconds, and the largest resident size in GB, mapped files included."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "harp_tools.cli", *map(str, words), "--device", "cpu"]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"harp {words[0]} failed.")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def main() -> None:
    with TemporaryDirectory() as name:
        root = Path(name)
        explain = run("explain", photographs(root / "photographs"), "--out", root / "paths")
        found, data = {f"`harp explain`, {CLASSES:,} classes": explain}, studies(root / "studies")
        for method in ("anchored", "supervised"):
            words = ["--method", method, "--ontology", data / "edges.csv", "-p", "epochs", 1]
            work = f"An epoch of `{method}`, {CONCEPTS:,} concepts, {ROWS:,} rows"
            found[work] = run("train", data, *words, "--out", root / method)
    print(f"Whole commands on synthetic data. {machine()}.\n")
    print("| Work | Seconds | GB |\n|---|--:|--:|")
    for work, (seconds, size) in found.items():
        print(f"| {work} | {seconds:.0f} | {size:.2f} |")
    limits = zip(found.items(), (2.5, 1, 1), strict=True)
    report({f"{work}: under {limit} GB": size < limit for (work, (_, size)), limit in limits})


if __name__ == "__main__":
    main()
