"""Does bfloat16 move CFS or MSE? Trains on OpenI both ways, and scores the validation rows.

Without a GPU, the GPU's code runs on the processor: each product takes bfloat16 inputs, adds in
float32 and rounds its result, as a GPU's tensor cores do.
"""

import argparse
from dataclasses import replace

import numpy as np
import torch
from timing import machine, report
from torch.utils._python_dispatch import TorchDispatchMode

from harp_core import metrics
from harp_core._devices import choose_device
from harp_core.training import Trained, Trainer, train
from harp_tools.runs.fit import targets, training
from harp_tools.runs.lab import Lab
from harp_tools.runs.presets import Preset


class TensorCores(TorchDispatchMode):
    """Most processors multiply bfloat16 very slowly."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function is torch.ops.aten.mm.default and args[0].dtype == torch.bfloat16:
            return function(args[0].float(), args[1].float()).bfloat16()
        return function(*args, **kwargs or {})


def fit(lab: Lab, preset: Preset, half: bool, device: str) -> Trained:
    inputs = lab.data.features, preset.settings
    options = {"targets": targets(training(lab, preset)), "rows": lab.data.select("train")}
    if not half or device == "cuda":
        return train(*inputs, **options, device=device if half else "cpu")
    trainer = Trainer(*inputs, **options)
    trainer.model.dense = torch.bfloat16
    with TensorCores():
        for _ in range(preset.epochs):
            trainer.epoch()
    return trainer.result()


def score(lab: Lab, trained: Trained) -> tuple[float, float]:
    features, rows = lab.data.features, lab.data.select("val")
    labels = lab.data.labels(lab.ontology).matrix[rows]
    codes = trained.dictionary.encode(features, rows)
    errors = np.square(features[rows] - trained.dictionary.decode(codes))
    cfs = metrics.cfs(codes, labels[:, labels.sum(axis=0) >= 20])
    return cfs.mean(), errors.mean() / trained.scale**2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="cpu")
    parser.add_argument("--seeds", type=int, default=8)
    options = parser.parse_args()
    lab, device, goals = Lab(Preset()), choose_device(options.device).type, {}
    print(
        f"OpenI's validation rows; concepts with 20 of them. Mean ± standard deviation over "
        f"{options.seeds} seeds. {machine(device)}.\n"
    )
    print("| Method | Products | CFS | MSE |\n|---|---|--:|--:|")
    for method in ("plain", "harp"):
        presets = [replace(lab.preset, method=method, seed=seed) for seed in range(options.seeds)]
        means, spreads = [], []
        for name in ("float32", "bfloat16"):
            found = [score(lab, fit(lab, p, name == "bfloat16", device)) for p in presets]
            means.append(mean := np.mean(found, axis=0))
            spreads.append(sd := np.std(found, axis=0, ddof=1))
            cells = f"{mean[0]:.1f} ± {sd[0]:.1f} | {mean[1]:.4f} ± {sd[1]:.4f}"
            print(f"| {method} | {name} | {cells} |", flush=True)
        within = (np.abs(means[1] - means[0]) <= spreads[0]).all()
        goals[f"bfloat16 moves {method}'s CFS and MSE by less than float32's spread"] = within
    report(goals)


if __name__ == "__main__":
    main()
