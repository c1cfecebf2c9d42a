"""Times a HARP epoch over synthetic features on disk, and measures its memory. Linux only.

Memory is the process's largest anonymous resident size: everything but mapped files.
"""

import argparse
import re
import threading
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from step import WIDTH, settings, synthetic_targets, write_features
from timing import machine, report, seconds

from harp_core.training import Trainer


def watch(sizes: list[float]) -> None:
    while True:
        status = Path("/proc/self/status").read_text()
        sizes.append(int(re.findall(r"RssAnon:\s*(\d+)", status)[0]) * 1024 / 1e9)
        time.sleep(0.02)


def measure(path: Path, rows: int, sizes: list[float]) -> tuple[float, float, float]:
    """Seconds to standardise, seconds for the epoch, and GB."""
    sizes.clear()
    features, targets = np.load(path, mmap_mode="r")[:rows], synthetic_targets(rows)
    start = time.perf_counter()
    trainer = Trainer(features, settings("harp"), targets=targets)
    return time.perf_counter() - start, seconds(trainer.epoch), max(sizes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    most = parser.parse_args().rows
    sizes: list[float] = []
    threading.Thread(target=watch, args=(sizes,), daemon=True).start()
    with TemporaryDirectory() as folder:
        write_features(path := Path(folder) / "features.npy", most)
        measure(path, most // 50, sizes)  # warms up
        found = {rows: measure(path, rows, sizes) for rows in (most // 10, most // 3, most)}

    print(f"A HARP epoch over synthetic float32 rows of {WIDTH:,} values on disk. {machine()}.\n")
    print("| Rows | Set-up, s | Epoch, s | µs a row | GB |\n|--:|--:|--:|--:|--:|")
    for rows, (setup, epoch, size) in found.items():
        print(f"| {rows:,} | {setup:.1f} | {epoch:.1f} | {1e6 * epoch / rows:.0f} | {size:.2f} |")
    rates = [epoch / rows for rows, (_, epoch, _) in found.items()]
    report(
        {
            "Under 1.5 GB beyond the mapped file": found[most][2] < 1.5,
            "The time for a row grows by at most a fifth": rates[-1] <= 1.2 * rates[0],
        }
    )


if __name__ == "__main__":
    main()
