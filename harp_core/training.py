"""One training loop for the plain dictionary and every alignment cell."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from harp_core import HarpError, losses
from harp_core.dictionary import Dictionary, chunks, read_rows
from harp_core.model import Anchors, Model, Supervision, Targets
from harp_core.settings import Settings

__all__ = ["HISTORY", "Trained", "Trainer", "assignment_entropy", "train"]

#: The columns of a run's history, which has one row for each step, taken before its update.
HISTORY = ("reconstruction", "sparsity", "alignment", "entropy")


def assignment_entropy(assignment: Tensor) -> float:
    """H(φ) in nats, for the (d,) prototype of each atom. 0 means that all share one."""
    return float(torch.special.entr(assignment.bincount().double() / len(assignment)).sum()) + 0.0


@dataclass(frozen=True, eq=False)
class Trained:
    """A dictionary, with what only its training knows."""

    dictionary: Dictionary
    settings: Settings
    scale: float
    """Root mean square of the training input: the unit of MSE."""
    head: Tensor
    """g (d, r) on codes, or π (m, r) on the dictionary's atoms; empty for `plain`."""
    head_bias: Tensor
    history: Tensor
    """(steps, 4), in the order of `HISTORY`."""

    def points(self, codes: sparse.csr_array | None = None) -> Tensor:
        """Where the head puts (n, d) codes, or the atoms for an atom-level method."""
        if self.settings.unit == "atom":
            outputs = self.dictionary.decoder @ self.head
        elif self.settings.unit == "sample" and codes is not None:
            outputs = torch.from_numpy(codes @ self.head.numpy())
        else:
            raise HarpError("Only an aligned method has a head, and a sample head needs codes.")
        return losses.place(outputs + self.head_bias, self.settings.geometry)


def standardisation(features: np.ndarray, rows: np.ndarray, centre: bool) -> tuple[Tensor, float]:
    """The (m,) shift and the one scale that give the rows a mean square of 1."""
    mean = torch.stack([x.double().sum(0) for x in chunks(features, rows)]).sum(0) / len(rows)
    spread = sum(float((x - mean).square().sum()) for x in chunks(features, rows))
    variance, offset = spread / len(rows) / len(mean), float(mean.square().mean())
    if not math.isfinite(variance):
        raise HarpError("The features hold NaN or infinite values. Remove those rows.")
    if variance <= 1e-12 * offset:
        raise HarpError("All training rows have the same features. Check the encoder's input.")
    return mean.float() * centre, math.sqrt(variance if centre else variance + offset)


class Trainer:
    """Trains on `rows` of (n, m) features. `targets` has one entry for each of those rows."""

    def __init__(
        self,
        features: np.ndarray,
        settings: Settings,
        targets: Targets | Supervision | Anchors | None = None,
        rows: np.ndarray | None = None,
    ) -> None:
        self.features, self.settings = features, settings
        self.rows = np.arange(len(features)) if rows is None else rows
        self.anchors = targets if isinstance(targets, Anchors) else None
        if (settings.method == "anchored") != (self.anchors is not None):
            raise HarpError("The anchored method needs Anchors, and no other takes them.")
        self.targets = None if settings.method in ("plain", "anchored") else self._checked(targets)
        if features.ndim != 2 or len(self.rows) < 2:
            raise HarpError("Training needs a matrix of features with at least two rows.")
        self.shift, self.scale = standardisation(features, self.rows, settings.centre)
        dimensions = self.targets.prototypes.shape[1] if isinstance(self.targets, Targets) else 0
        self.model = Model(features.shape[1], dimensions, settings)
        if self.anchors is not None:
            if len(self.anchors.bias) > settings.atoms:
                raise HarpError("There are more concepts than atoms to reserve. Raise min_support.")
            self.model.decoder.data[: len(self.anchors.bias)] *= 0.01  # their activations are large
            self._hold(self.anchors)
        self.optimiser = self.model.optimiser()
        self.epochs_done = 0
        self.history: list[list[float]] = []

    def _checked(self, targets: Targets | Supervision | Anchors | None) -> Targets | Supervision:
        s, kind = self.settings, Targets if self.settings.unit else Supervision
        fits = isinstance(targets, kind)
        if (
            not isinstance(targets, Targets | Supervision)
            or not fits
            or len(targets.mask) != len(self.rows)
        ):
            raise HarpError(
                f"{s.method} needs {kind.__name__} with one target for each training row."
            )
        if isinstance(targets, Supervision) and len(targets.prevalence) > s.atoms:
            raise HarpError("There are more concepts than atoms to reserve. Raise min_support.")
        if s.unit != "atom" and not targets.mask.any():
            raise HarpError("No training row has a concept. Add concepts, or train `plain`.")
        return targets

    @torch.no_grad()
    def _hold(self, anchors: Anchors) -> None:
        """Put the anchors, in standardised units, back into the encoder."""
        model, count = self.model, len(anchors.bias)
        model.encoder[:count] = anchors.weight * self.scale
        model.encoder_bias[:count] = 0  # `bias` is then the pre-bias's part alone
        model.encoder_bias[:count] = (
            anchors.bias + anchors.weight @ self.shift - model.bias()[:count]
        )

    def step(self, batch: np.ndarray) -> None:
        """One update on these positions among the training rows."""
        x = read_rows(self.features, self.rows[batch]).sub_(self.shift).div_(self.scale)
        terms = self.model(x, self.targets.take(batch) if self.targets else None)
        if not terms.total.isfinite():
            raise HarpError(f"The loss is not finite in epoch {self.epochs_done + 1}. Lower lr.")
        self.optimiser.zero_grad()
        terms.total.backward()
        self.optimiser.step()
        if self.anchors is not None:
            self._hold(self.anchors)
        if self.settings.unit_atoms:
            self.model.decoder.data /= self.model.decoder.data.norm(dim=1, keepdim=True)
        entropy = math.nan if terms.assignment is None else assignment_entropy(terms.assignment)
        parts = terms.reconstruction, terms.sparsity, terms.alignment
        self.history.append([*(part.item() for part in parts), entropy])

    def epoch(self) -> None:
        """One pass. Its order depends only on the seed and the epoch, so resuming is exact."""
        rng = np.random.default_rng([self.settings.seed, self.epochs_done])
        steps = math.ceil(len(self.rows) / self.settings.batch_size)
        # Even batches: a last batch of a few rows would end each epoch with a noisy step.
        for batch in np.array_split(rng.permutation(len(self.rows)), steps):
            self.step(np.sort(batch))
        self.epochs_done += 1

    @torch.no_grad()
    def result(self) -> Trained:
        """A copy of the dictionary so far, for raw features."""
        model, scale = self.model, self.scale
        if not all(weights.isfinite().all() for weights in model.parameters()):
            raise HarpError(f"The weights are not finite after epoch {self.epochs_done}. Lower lr.")
        encoder = model.encoder / scale
        dictionary = Dictionary(
            encoder,
            model.bias() - encoder @ self.shift,
            model.decoder * scale,
            model.decoder_bias * scale + self.shift,
            self.settings.k,
        )
        head = model.head / (scale if self.settings.unit == "atom" else 1)
        history = torch.tensor(self.history).reshape(-1, len(HISTORY))
        return Trained(dictionary, self.settings, scale, head, model.head_bias.clone(), history)

    def state(self) -> dict[str, Tensor]:
        """All that `restore` needs, as flat tensors."""
        state = {f"model.{name}": value for name, value in self.model.state_dict().items()}
        for number, moments in self.optimiser.state_dict()["state"].items():
            state |= {f"optimiser.{number}.{name}": value for name, value in moments.items()}
        state |= {"epochs": torch.tensor(self.epochs_done), "history": torch.tensor(self.history)}
        return {name: value.clone() for name, value in state.items()}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        """Continue the run that gave this `state`."""
        self.model.load_state_dict({n: state[f"model.{n}"] for n in self.model.state_dict()})
        moments: dict[int, dict[str, Tensor]] = {}
        for key, value in state.items():
            if key.startswith("optimiser."):
                _, number, name = key.split(".")
                moments.setdefault(int(number), {})[name] = value.clone()
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.epochs_done, self.history = int(state["epochs"]), state["history"].tolist()


def train(
    features: np.ndarray,
    settings: Settings,
    targets: Targets | Supervision | Anchors | None = None,
    rows: np.ndarray | None = None,
) -> Trained:
    """Run a `Trainer` for all its epochs."""
    trainer = Trainer(features, settings, targets, rows)
    for _ in range(settings.epochs):
        trainer.epoch()
    return trainer.result()
