"""Memory of `harp train` on 10 GB of synthetic tokens, and a step's time. Linux only.

Memory is the process's largest anonymous resident size: everything but mapped files.
"""

import argparse
import os
import threading
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from epoch import watch
from step import synthetic_targets
from timing import machine, report

from harp_core.settings import Settings
from harp_core.training import IMAGES, Trainer
from harp_tools.train import train_dictionary

TOKENS, WIDTH, ROUNDS = 256, 768, 60


def write(folder: Path, images: int) -> None:
    folder.mkdir()
    rng, shape = np.random.default_rng(0), (images, TOKENS, WIDTH)
    features = np.lib.format.open_memmap(folder / "features.npy", "w+", np.float32, shape)
    for image in features:
        rng.random(dtype=np.float32, out=image)
    features.flush()
    labels = [f"c{v}" for v in rng.integers(10, size=images)]
    pd.DataFrame({"label": labels}).to_csv(folder / "rows.csv", index_label="id")


def step_times(features: np.ndarray, method: str) -> np.ndarray:
    """Median CPU ms of a step on tokens, and on as many vectors of the same file taken as rows."""
    rng, settings = np.random.default_rng(0), Settings(method=method)
    images = np.arange(0, len(features), 20)  # spread over the file, and quick to standardise
    vectors = (images[:, None] * TOKENS + np.arange(TOKENS)).ravel()
    size = IMAGES * TOKENS if method == "harp" else settings.batch_size
    on_tokens = Trainer(features, settings, targets=synthetic_targets(len(images)), rows=images)
    pooled = Trainer(
        features.reshape(-1, WIDTH),
        replace(settings, batch_size=size),
        targets=synthetic_targets(len(vectors)),
        rows=vectors,
    )
    draws = (len(images), IMAGES) if method == "harp" else (len(vectors), size)
    times = []
    for _ in range(ROUNDS):
        for trainer, draw in ((on_tokens, draws), (pooled, (len(vectors), size))):
            batch, start = np.sort(rng.choice(*draw, replace=False)), time.process_time()
            trainer.step(batch)
            times.append(time.process_time() - start)
    return 1e3 * np.median(np.reshape(times, (ROUNDS, 2)), axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=12_800)
    images, methods = parser.parse_args().images, ("plain", "harp")
    with TemporaryDirectory() as name:
        os.environ["HARP_CACHE"], data = f"{name}/cache", Path(name) / "data"
        write(data, images)
        features = np.load(data / "features.npy", mmap_mode="r")
        steps = {method: step_times(features, method) for method in methods}
        sizes: list[float] = []
        threading.Thread(target=watch, args=(sizes,), daemon=True).start()
        peaks = {}
        for method in methods:
            sizes.clear()
            options = {"parameters": {"epochs": 1}, "device": "cpu", "progress": lambda line: None}
            train_dictionary(data, method, Path(name) / method, **options)
            peaks[method] = max(sizes)

    print(f"{features.nbytes / 1e9:.1f} GB of synthetic tokens, {features.shape}. {machine()}.\n")
    print("| Method | Memory, GB | Step on tokens, ms | On pooled vectors, ms | Ratio |")
    print("|---|--:|--:|--:|--:|")
    for method, (own, pooled) in steps.items():
        print(f"| {method} | {peaks[method]:.2f} | {own:.1f} | {pooled:.1f} | {own / pooled:.2f} |")
    report(
        {
            "Under 2 GB beyond the mapped file": max(peaks.values()) < 2,
            "A step within 1.2 times": all(own <= 1.2 * pooled for own, pooled in steps.values()),
        }
    )


if __name__ == "__main__":
    main()
