"""Times `harp audit` and `harp compare` from files to page, on synthetic codes and labels.

    python benchmarks/audit.py [rows] [atoms] [probes] [compare]

rows:    200,000 rows of codes in a dense file, without probes. It takes --rows and the like.
atoms:   the same 224,000 activations among 1,024 atoms, and among 65,536, without probes.
probes:  20,000 rows of codes of which half the values are not zero, with probes.
compare: two files of 224,000 activations, among 1,024 atoms and among 65,536, with probes. It fails
         if the second takes over 3 times as long.

Each audit runs in a process of its own. Its peak memory counts the mapped pages of a dense file.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from harp_tools.audit import compare

BLOCK = 2000
#: The clock starts after the imports, which would flatter a ratio.
AUDIT = """
import sys, time
from harp_tools.audit import audit_folder
folder, codes, probes, least = sys.argv[1:]
start = time.perf_counter()
options = {"probes": probes == "True", "min_support": int(least), "overwrite": True}
audit_folder(folder, folder + "/out", codes=codes, **options)
print(time.perf_counter() - start)
"""


def write_rows(folder: Path, concepts: np.ndarray | list[np.ndarray]) -> None:
    rows, labels = np.arange(len(concepts)), ["|".join(f"c{v}" for v in row) for row in concepts]
    table = {"id": rows, "patient": rows // 3, "concepts": labels}
    pd.DataFrame(table).to_csv(folder / "rows.csv", index=False)


def measure(codes: Path, what: str, *, probes: bool = False, least: int = 50) -> float:
    command = [sys.executable, "-c", AUDIT, *map(str, (codes.parent, codes, probes, least))]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        seconds = float(child.stdout.read())
        usage = os.wait4(child.pid, 0)[2]
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    print(f"Synthetic, {what}: {seconds:.1f} s, {peak:.2f} GB at most.", flush=True)
    return seconds


def many_rows(folder: Path, options: argparse.Namespace) -> None:
    rng, rows, atoms = np.random.default_rng(0), options.rows, options.atoms
    write_rows(folder, rng.integers(options.concepts, size=(rows, 5)))
    with (codes := folder / "codes.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (rows, atoms)}
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, rows, BLOCK):
            block = np.zeros((min(BLOCK, rows - start), atoms), "<f4")
            chosen = rng.integers(atoms, size=(len(block), options.active))
            np.put_along_axis(block, chosen, rng.random(chosen.shape, np.float32), axis=1)
            block.tofile(file)
    if options.sparse:
        matrix = sparse.csr_array(np.load(codes, mmap_mode="r"))
        sparse.save_npz(codes := folder / "codes.npz", matrix)
    measure(codes, f"{rows:,} rows × {atoms:,} atoms × {options.concepts} concepts")


def many_atoms(folder: Path, options: argparse.Namespace) -> None:
    rng, rows, active, seconds = np.random.default_rng(0), 7000, 32, []
    write_rows(folder, rng.integers(1000, size=(rows, 5)))
    values, starts = rng.random(rows * active, np.float32), np.arange(rows + 1) * active
    for atoms in (1024, 65_536):
        chosen = np.concatenate([rng.choice(atoms, active, replace=False) for _ in range(rows)])
        matrix = sparse.csr_array((values, chosen, starts), (rows, atoms))
        sparse.save_npz(folder / "codes.npz", matrix)
        what = f"{matrix.nnz:,} activations, {atoms:,} atoms × 1,000 concepts"
        seconds.append(measure(folder / "codes.npz", what, least=1))
    print(f"64 times the atoms take {seconds[1] / seconds[0]:.1f} times as long.")


def dense_probes(folder: Path, options: argparse.Namespace) -> None:
    rng, rows, atoms, concepts = np.random.default_rng(0), 20_000, 512, 10
    present = rng.random((rows, concepts)) < 0.15
    write_rows(folder, [np.flatnonzero(row) for row in present])
    codes = rng.normal(size=(rows, atoms)) + present @ rng.normal(0, 0.15, (concepts, atoms))
    np.save(folder / "codes.npy", codes.clip(0).astype("f4"))
    what = f"probes on {rows:,} dense rows × {atoms} atoms × {concepts} concepts"
    measure(folder / "codes.npy", what, probes=True)


def compared(folder: Path, options: argparse.Namespace) -> None:
    rng, rows, active, times = np.random.default_rng(0), 7000, 32, []
    write_rows(folder, rng.integers(20, size=(rows, 2)))
    values, starts = rng.random((2, rows * active), np.float32), np.arange(rows + 1) * active
    files = [folder / "a.npz", folder / "b.npz"]
    for atoms in (1024, 1024, 65_536):  # the first pays for lazy imports
        for file, own in zip(files, values, strict=True):
            chosen = np.concatenate([rng.choice(atoms, active, replace=False) for _ in range(rows)])
            sparse.save_npz(file, sparse.csr_array((own, chosen, starts), (rows, atoms)))
        start = np.array([time.perf_counter(), time.process_time()])
        compare(folder, folder / "out", codes=files, overwrite=True)
        times.append([time.perf_counter(), time.process_time()] - start)
    for atoms, (seconds, cpu) in zip((1024, 65_536), times[1:], strict=True):
        print(f"Synthetic, compare on {atoms:,} atoms: {seconds:.1f} s, {cpu:.1f} s of CPU time.")
    ratio, cpu_ratio = times[2] / times[1]
    print(f"64 times the atoms take {ratio:.1f} times as long, and {cpu_ratio:.1f} in CPU time.")
    if ratio > 3:
        sys.exit("That is more than the 3 times allowed.")


def main() -> None:
    cases = {"rows": many_rows, "atoms": many_atoms, "probes": dense_probes, "compare": compared}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", help="Default: all.")
    for name, default in {"rows": 200_000, "atoms": 2048, "concepts": 500, "active": 32}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--sparse", action="store_true", help="Audit a .npz, not a dense .npy.")
    options = parser.parse_args()
    if not set(options.cases) <= cases.keys():
        parser.error(f"The cases are {', '.join(cases)}.")
    for case in options.cases or cases:
        with tempfile.TemporaryDirectory() as name:
            cases[case](Path(name), options)


if __name__ == "__main__":
    main()
