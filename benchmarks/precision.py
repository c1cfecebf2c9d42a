"""Does bfloat16 move CFS or MSE? Trains on OpenI both ways, and scores the validation rows."""

import argparse
from dataclasses import replace

import numpy as np
from timing import machine, report

from harp_core import metrics
from harp_core._devices import choose_device
from harp_core.training import Trained
from harp_tools.runs.fit import finish, start, training
from harp_tools.runs.lab import Lab
from harp_tools.runs.presets import Preset


def fit(lab: Lab, preset: Preset, device: str) -> Trained:
    return finish(start(training(lab, preset), "", device), preset.epochs)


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
            found = [score(lab, fit(lab, replace(p, precision=name), device)) for p in presets]
            means.append(mean := np.mean(found, axis=0))
            spreads.append(sd := np.std(found, axis=0, ddof=1))
            cells = f"{mean[0]:.1f} ± {sd[0]:.1f} | {mean[1]:.4f} ± {sd[1]:.4f}"
            print(f"| {method} | {name} | {cells} |", flush=True)
        within = (np.abs(means[1] - means[0]) <= spreads[0]).all()
        goals[f"bfloat16 moves {method}'s CFS and MSE by less than float32's spread"] = within
    report(goals)


if __name__ == "__main__":
    main()
