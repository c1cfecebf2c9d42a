"""Times `harp audit --no-probes` from files to page, on synthetic codes and labels.

    python benchmarks/audit.py [--active 32] [--sparse]

The audit runs in a process of its own. Its peak memory counts the mapped pages of a dense file.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

BLOCK = 2000


def write_inputs(folder: Path, rows: int, atoms: int, concepts: int, active: int) -> None:
    rng = np.random.default_rng(0)
    labels = ["|".join(f"c{v}" for v in row) for row in rng.integers(concepts, size=(rows, 5))]
    table = {"id": np.arange(rows), "patient": np.arange(rows) // 3, "concepts": labels}
    pd.DataFrame(table).to_csv(folder / "rows.csv", index=False)
    with (folder / "codes.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (rows, atoms)}
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, rows, BLOCK):
            block = np.zeros((min(BLOCK, rows - start), atoms), "<f4")
            chosen = rng.integers(atoms, size=(len(block), active))
            np.put_along_axis(block, chosen, rng.random(chosen.shape, np.float32), axis=1)
            block.tofile(file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"rows": 200_000, "atoms": 2048, "concepts": 500, "active": 32}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--sparse", action="store_true", help="Audit a .npz, not a dense .npy.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_inputs(folder, options.rows, options.atoms, options.concepts, options.active)
        codes = folder / "codes.npy"
        if options.sparse:
            matrix = sparse.csr_array(np.load(codes, mmap_mode="r"))
            sparse.save_npz(codes := folder / "codes.npz", matrix)
        command = [sys.executable, "-c", "from harp_tools.cli.audit import audit; audit()", name]
        command += ["--codes", str(codes), "--out", str(folder / "out"), "--no-probes"]
        start = time.perf_counter()
        subprocess.run(command, check=True)
        seconds = time.perf_counter() - start
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    print(
        f"Synthetic, {options.rows:,} rows × {options.atoms:,} atoms × {options.concepts} concepts:"
        f" {seconds:.0f} s ({usage.ru_utime + usage.ru_stime:.0f} s of CPU), {peak:.2f} GB at most."
    )


if __name__ == "__main__":
    main()
