"""The objective on one fixed float64 batch, whose digits are the same on every processor."""

from dataclasses import replace

import numpy as np
import torch

from harp_core._blocks import read_rows, standardisation
from harp_core.model import Model, Supervision, Targets, make_supervision, make_targets
from harp_tools.runs.lab import Arm
from harp_tools.study.chapter import Study

__all__: list[str] = []

ROWS, ATOMS, K, DIMENSIONS, STEPS = 64, 48, 6, 8, 5


def objective(study: Study, table: str, arm: Arm) -> None:
    """Enter the loss, its alignment term, that term's gradient, and the loss after five steps."""
    lab, rng = study.lab, np.random.default_rng(0)
    settings = replace(study.preset.settings, atoms=ATOMS, k=K, **arm.changes)
    rows = lab.data.select("train")[:ROWS]
    x = read_rows(lab.data.features, rows).double()
    x = (x - x.mean(0)) / standardisation(lab.data.features, rows, centre=True)[1]
    # Drawn by NumPy in float64: a trained embedding, and torch's float32 draws, vary by processor.
    points = torch.from_numpy(rng.uniform(-0.33, 0.33, (len(lab.ontology), DIMENSIONS)))
    points /= settings.curvature**0.5
    labels = lab.training_labels[:ROWS]
    targets: Targets | Supervision = make_targets(points, labels, settings.geometry)
    if settings.method == "supervised":
        targets = make_supervision(
            labels[:, np.unique(labels.indices)[:K]], np.full(len(rows), True)
        )
    model = Model(x.shape[1], DIMENSIONS, settings).double()
    for weights in model.parameters():
        weights.data = torch.from_numpy(rng.normal(0, x.shape[1] ** -0.5, tuple(weights.shape)))

    terms = model(x, targets)
    term = terms.total if settings.method == "plain" else terms.alignment
    gradients = torch.autograd.grad(term, list(model.parameters()), materialize_grads=True)
    figures = {"loss": terms.total, "alignment": terms.alignment}
    figures["gradient"] = torch.nn.utils.get_total_norm(gradients)
    optimiser = model.optimiser()
    for _ in range(STEPS):
        optimiser.zero_grad()
        model(x, targets).total.backward()
        optimiser.step()
    figures["stepped"] = model(x, targets).total
    fields = {"method": arm.label, "dataset": lab.data.title, "split": "train", "count": len(rows)}
    for metric, value in figures.items():
        study.manifest.add(table, metric, value.item(), **fields)
