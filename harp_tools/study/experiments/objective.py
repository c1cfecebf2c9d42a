"""Targets and the objective from fixed numbers, whose digits are the same on every processor."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from harp_core._blocks import read_rows, standardisation
from harp_core.methods import altered
from harp_core.model import Model, Targets
from harp_tools.runs import fit
from harp_tools.runs.cache import Entry
from harp_tools.runs.lab import Arm, Lab
from harp_tools.study.chapter import Study
from harp_tools.study.measure import named

__all__ = ["exact_losses", "exact_targets"]

ROWS, ATOMS, K, DIMENSIONS, STEPS = 64, 48, 6, 8, 5


class _Fixed(Lab):
    """Draws its embedding: a trained one, and torch's float32 draws, vary by processor."""

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform(-0.33, 0.33, (len(self.ontology), DIMENSIONS))

    def embedding(self, curvature: float = 1.0) -> Entry:
        def build() -> dict[str, np.ndarray]:
            return {"points": self.draw(np.random.default_rng(0)) / curvature**0.5}

        return Entry("drawn", [len(self.ontology), curvature], build)


def _checksum(values: Any) -> float:
    """It changes with any entry, and with the order of the rows or the columns."""
    matrix = np.asarray(values, float)
    rows, columns = (np.cos(np.arange(1, size + 1)) for size in matrix.shape)
    return float(rows @ matrix @ columns / len(matrix) ** 0.5)


def exact_targets(study: Study, table: str, arms: Sequence[Arm]) -> None:
    """Record a checksum of all the training rows' targets, made from `rows.csv` as in a run."""
    lab = _Fixed(study.preset)
    for one in arms:
        source: Any = fit.training(lab, lab.runs(one)[0].preset)
        if (method := source.settings.definition).term:
            made = fit.targets(source, one.control)
            values, mask = made.means if isinstance(made, Targets) else made.labels, made.mask
            values, count = values * mask[:, None], int(mask.sum())
        else:  # anchors are fitted in float32, so their labels stand for them
            control = method.controls.get(one.control, lambda make, source: make(source))
            values = control(lambda source: source.findings.labels.toarray(), source)
            count = len(values)
        fields = named(one) | {"dataset": lab.data.title, "split": "train"}
        study.record(table, "targeted", count, **fields)
        study.record(table, "checksum", _checksum(values), **fields)


def exact_losses(study: Study, table: str, arms: Sequence[Arm]) -> None:
    """Record a batch's loss, its last term, that term's gradient, and the loss after five steps."""
    lab = _Fixed(study.preset)
    rows = lab.data.select("train")[:ROWS]
    x = read_rows(lab.data.features, rows).double()
    x = (x - x.mean(0)) / standardisation(lab.data.features, rows, centre=True)[1]
    for one in arms:
        preset = replace(lab.runs(one)[0].preset, atoms=ATOMS, k=K)
        source: Any = fit.Source(lab, preset, lab.data, rows)
        reserved, known = np.unique(source.labels.indices)[:K], np.full(len(rows), True)
        few = altered(source, reserved=reserved, known=known)
        targets, model = fit.targets(few, one.control), Model(x.shape[1], DIMENSIONS, preset)
        lab.draw(rng := np.random.default_rng(0))  # the weights come next in the stream
        for weights in model.parameters():
            weights.data = torch.from_numpy(rng.normal(0, x.shape[1] ** -0.5, tuple(weights.shape)))

        terms = model(x, targets)
        term = terms.alignment if preset.definition.term else terms.total
        gradients = torch.autograd.grad(term, list(model.parameters()), materialize_grads=True)
        figures = {"loss": terms.total, "alignment": terms.alignment}
        figures["gradient"] = torch.nn.utils.get_total_norm(gradients)
        optimiser = model.optimiser()
        for _ in range(STEPS):
            optimiser.zero_grad()
            model(x, targets).total.backward()
            optimiser.step()
        figures["stepped"] = model(x, targets).total
        fields = named(one) | {"dataset": lab.data.title, "split": "train", "count": len(rows)}
        for metric, value in figures.items():
            study.record(table, metric, value.item(), **fields)
