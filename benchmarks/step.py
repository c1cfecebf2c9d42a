"""Times one training step at the paper's size, on synthetic features.

Our steps are the trainer's own, reading from a mapped file. The others are handed a batch that
is ready on the device. SAELens and sparsify are timed where they can be imported.
"""

import argparse
import os
import statistics
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from scipy import sparse
from timing import in_turns, machine, report
from torch import Tensor

from harp_core import poincare
from harp_core._devices import choose_device
from harp_core.model import Model, Targets, make_targets
from harp_core.settings import Settings
from harp_core.training import Trainer

WIDTH, ATOMS, K, BATCH, DIMENSIONS, CONCEPTS = 3072, 2048, 32, 1024, 128, 2328
FLOOR, PLAIN, HARP = "The encoder's product alone", "Ours, plain", "Ours, HARP"
DENSE, DENSE_HARP = "Dense float32 PyTorch, plain", "Dense float32 PyTorch, HARP"
Step = Callable[[], object]


def settings(method: str, precision: str | None = None) -> Settings:
    return Settings(method=method, atoms=ATOMS, k=K, batch_size=BATCH, precision=precision)


def write_features(path: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (rows, WIDTH)}
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, rows, BATCH):
            rng.standard_normal((min(BATCH, rows - start), WIDTH), np.float32).tofile(file)


def synthetic_targets(rows: int, concepts: int = CONCEPTS) -> Targets:
    """Five concepts a row on average, from random points of the ball."""
    rng = np.random.default_rng(0)
    points = poincare.expmap0(torch.from_numpy(rng.normal(0, 0.15, (concepts, DIMENSIONS))))
    labels = sparse.random_array((rows, concepts), density=5 / concepts, format="csr", rng=rng)
    return make_targets(points, labels > 0, 1.0)


def ours(features: np.ndarray, s: Settings, targets: Targets, device: str) -> Step:
    trainer = Trainer(features, s, targets=targets, device=device)
    rng = np.random.default_rng(0)
    return lambda: trainer.step(np.sort(rng.choice(len(features), s.batch_size, replace=False)))


def descend(loss: Tensor, optimiser: torch.optim.Optimizer) -> None:
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()


def dense(x: Tensor, targets: Targets | None) -> Step:
    """The same loss on whole float32 matrices, with PyTorch's default AdamW."""
    s = settings("harp" if targets else "plain")
    model = Model(WIDTH, DIMENSIONS, s, torch.float32).to(x.device)
    optimiser = torch.optim.AdamW(model.parameters())
    return lambda: descend(model(x, targets).total, optimiser)


def saelens(x: Tensor) -> Step:
    from sae_lens import SAETrainer, TopKTrainingSAE, TopKTrainingSAEConfig
    from sae_lens.config import SAETrainerConfig

    device = str(x.device)
    sae = TopKTrainingSAE(TopKTrainingSAEConfig(d_in=WIDTH, d_sae=ATOMS, k=K, device=device))
    trainer = SAETrainer(SAETrainerConfig(10**9, BATCH, lr_end=3e-4, device=device), sae, iter(()))
    return lambda: trainer._train_step(sae, x)


def sparsify(x: Tensor) -> Step:
    """Its trainer needs a language model, so this repeats the trainer's calls, with its Adam."""
    if not x.is_cuda:
        os.environ["SPARSIFY_DISABLE_TRITON"] = "1"
    with redirect_stdout(sys.stderr):
        from sparsify import Sae, SaeConfig

    sae = Sae(WIDTH, SaeConfig(num_latents=ATOMS, k=K), device=x.device)
    optimiser = torch.optim.Adam(sae.parameters(), 1e-3)

    def step() -> None:
        sae.set_decoder_norm_to_unit_norm()
        sae(x).fvu.backward()
        sae.remove_gradient_parallel_to_decoder_directions()
        optimiser.step()
        optimiser.zero_grad()

    return step


def steps(features: np.ndarray, device: str) -> dict[str, Step]:
    targets = synthetic_targets(len(features))
    x, weight = torch.randn(BATCH, WIDTH, device=device), torch.randn(ATOMS, WIDTH, device=device)
    batch = Targets(*(part.to(device) for part in targets.take(np.arange(BATCH))[:3]), 1.0)
    found = {
        FLOOR: lambda: x @ weight.T,
        PLAIN: ours(features, settings("plain"), targets, device),
        "Ours, plain, in bfloat16": ours(features, settings("plain", "bfloat16"), targets, device),
        HARP: ours(features, settings("harp"), targets, device),
        DENSE: dense(x, None),
        DENSE_HARP: dense(x, batch),
    }
    for name, peer in {"SAELens": saelens, "sparsify": sparsify}.items():
        with suppress(ModuleNotFoundError):
            found[name] = peer(x)
    return found


def book_size(device: str, rounds: int) -> dict[str, float]:
    """Milliseconds of each method's step at the default settings, on 768 features."""
    features = np.random.default_rng(0).standard_normal((4096, 768), np.float32)
    targets, found = synthetic_targets(len(features), concepts=302), {}
    for method in ("plain", "harp", "atom-euclidean", "atom-poincare"):
        s = Settings(method=method)
        found[method] = ours(features, s, targets._replace(curvature=s.geometry), device)
    return milliseconds(found, 20, rounds)


def milliseconds(found: dict[str, Step], count: int, rounds: int) -> dict[str, float]:
    turns = {name: lambda f=f: [f() is None for _ in range(count)] for name, f in found.items()}
    return {n: 1000 * statistics.median(ts) / count for n, ts in in_turns(turns, rounds).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    device = choose_device(options.device).type
    count = 4 if device == "cpu" else 200  # steps in a turn
    with TemporaryDirectory() as folder:
        write_features(path := Path(folder) / "features.npy", 20 * BATCH)
        ms = milliseconds(steps(np.load(path, mmap_mode="r"), device), count, options.rounds)

    print(
        f"One step on synthetic features: m = {WIDTH:,}, d = {ATOMS:,}, k = {K}, batch {BATCH:,}. "
        f"{machine(device)}. The median of {options.rounds} turns of {count} steps.\n"
    )
    print("| Step | ms | × the product | × our plain step |\n|---|--:|--:|--:|")
    for name, t in ms.items():
        print(f"| {name} | {t:.4g} | {t / ms[FLOOR]:.2f} | {t / ms[PLAIN]:.2f} |")
    small = book_size(device, options.rounds)
    print("\n| At the book's size | ms | × plain |\n|---|--:|--:|")
    for name, t in small.items():
        print(f"| {name} | {t:.3g} | {t / small['plain']:.2f} |")
    if device == "cuda":
        return report({"HARP is 4 × faster than dense float32": 4 * ms[HARP] <= ms[DENSE_HARP]})
    peer, atoms = ms.get("sparsify"), max(small["atom-euclidean"], small["atom-poincare"])
    report(
        {
            "Plain is 3.3 × faster than sparsify": peer and 3.3 * ms[PLAIN] <= peer,
            "An atom-level step takes at most 1.3 × plain": atoms <= 1.3 * small["plain"],
            "HARP takes at most 1.2 × plain": ms[HARP] <= 1.2 * ms[PLAIN],
        }
    )


if __name__ == "__main__":
    main()
