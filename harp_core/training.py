"""One training loop for the plain dictionary and every alignment cell."""

import math
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from harp_core import HarpError, losses
from harp_core._blocks import read_rows, row_numbers, standardisation, token_count
from harp_core._devices import choose_device, enough_memory, product_type, seeded
from harp_core._graphs import Replayed
from harp_core.dictionary import Dictionary
from harp_core.methods import check_tokens
from harp_core.model import Model
from harp_core.settings import Settings
from harp_core.targets import Anchors, Supervision, Targets, check_room, take

__all__ = ["HISTORY", "Trained", "Trainer", "assignment_entropy", "train"]

#: The columns of a run's history, which has one row for each step, taken before its update.
HISTORY = ("reconstruction", "sparsity", "alignment", "entropy")
#: A step that takes whole images takes this many, if `batch_size` tokens would be fewer.
IMAGES = 8


def assignment_entropy(assignment: Tensor) -> Tensor:
    """H(φ) in nats, for the (d,) prototype of each atom. 0 means that all share one."""
    ordered = assignment.sort().values  # not bincount, whose size would have to leave the GPU
    sharing = torch.searchsorted(ordered, ordered, right=True)
    sharing -= torch.searchsorted(ordered, ordered)
    return (len(ordered) / sharing.double()).log().mean()


@dataclass(frozen=True, eq=False)
class Trained:
    """A dictionary, with what only its training knows."""

    dictionary: Dictionary
    """The dictionary, which takes raw features."""
    settings: Settings
    """The settings of its training."""
    scale: float
    """What the input was divided by: its root mean square over `input_scale`. MSE's unit."""
    head: Tensor
    """g (d, r) on codes, or π (m, r) on the dictionary's atoms; empty for `plain`."""
    head_bias: Tensor
    """(r,) the head's offset."""
    history: Tensor
    """(steps, 4), in the order of `HISTORY`."""
    tokens: int | None = None
    """The tokens in each training row. It is None for pooled features."""

    def points(self, codes: sparse.csr_array | None = None) -> Tensor:
        """Where the head puts (n, d) codes, or the atoms for an atom-level method."""
        if self.settings.aligns == "atom":
            outputs = self.dictionary.decoder @ self.head
        elif self.settings.aligns == "sample" and codes is not None:
            outputs = torch.from_numpy(codes @ self.head.numpy())
        else:
            raise HarpError("Only an aligned method has a head, and a sample head needs codes.")
        return losses.place(outputs + self.head_bias, self.settings.geometry)


def _moved(targets: Any, device: torch.device) -> Any:
    if isinstance(targets, tuple):
        return type(targets)(*(p.to(device) if torch.is_tensor(p) else p for p in targets))
    return torch.as_tensor(targets, device=device).detach()


class Trainer:
    """Trains on `rows` of (n, m) features. `targets` has one entry for each of those rows.

    On (n, tokens, m), a step takes `batch_size` tokens from any images. Where the targets are for
    the codes, it takes whole images, about 8 or more, and aligns each atom's maximum over an
    image's tokens. That is our extension of HARP.

    `device` is cpu, cuda or auto. Whatever `settings.precision`, the weights stay in float32.

    The promised members are `epoch`, `step`, `result`, `state`, `restore` and `epochs_done`.
    Any other may change between releases.
    """

    _held: Tensor | None = None
    _replayed: Replayed | None = None

    @enough_memory()
    def __init__(
        self,
        features: np.ndarray,
        settings: Settings,
        *,
        targets: Targets | Supervision | Anchors | Tensor | np.ndarray | None = None,
        rows: np.ndarray | None = None,
        device: str = "cpu",
    ) -> None:
        self.features, self.settings, self.device = features, settings, choose_device(device)
        self.rows = row_numbers(features, rows)
        if features.ndim not in (2, 3) or len(self.rows) < 2:
            raise HarpError("Training needs a matrix of features with at least two rows.")
        check_tokens(settings.definition, features)
        self.targets = None
        if settings.definition.targets:
            self._check(targets)
            self.targets = _moved(targets, self.device)
        self.anchors = self.targets if isinstance(self.targets, Anchors) else None
        tokens, size = token_count(features), settings.batch_size
        self._whole = features.ndim == 2 or (self.targets is not None and settings.aligns != "atom")
        if self._whole and features.ndim == 3:
            size = max(IMAGES, size // tokens)
        # A position is a row if rows stay whole, and else one of a row's tokens.
        self._per_row = 1 if self._whole else tokens
        self._positions = len(self.rows) * self._per_row
        self.steps = math.ceil(self._positions / size)
        shift, spread = standardisation(features, self.rows, settings.centre)
        self.shift, self.scale = shift.to(self.device), spread / settings.input_scale
        if settings.noise:
            self._noise = torch.Generator(self.device).manual_seed(settings.seed)
        shaped: Any = targets.prototypes if isinstance(targets, Targets) else targets
        dimensions = shaped.shape[1] if settings.aligns else 0
        products = product_type(self.device, settings.precision)
        dense = None if self.device.type == "cpu" else products
        self.model = Model(len(shift), dimensions, settings, dense).to(self.device)
        self.model.head_gain = tokens**-0.5 if self._whole else 1.0
        if self.anchors is not None:
            self.model.decoder.data[: len(self.anchors.bias)] *= 0.01  # their activations are large
            self._hold(self.anchors)
        self.optimiser = self.model.optimiser()
        #: The passes made so far.
        self.epochs_done = 0
        self.history = torch.empty(0, len(HISTORY))
        if self.device.type == "cuda":
            self._use_gpu()

    def _check(self, targets: Any) -> None:
        s, method = self.settings, self.settings.definition
        kind = method.expects if method.term else Anchors  # nothing else acts without a term
        if not isinstance(targets, kind or Targets | Supervision | Anchors | Tensor | np.ndarray):
            wanted = kind.__name__ if kind else "Targets, a tensor or a dense array"
            raise HarpError(f"The method {s.method} needs {wanted} as its targets.")
        if isinstance(targets, Supervision | Anchors):
            check_room(len(targets[-1]), s.atoms)
        if s.aligns and not isinstance(targets, Targets) and getattr(targets, "ndim", 0) != 2:
            raise HarpError(f"The head of {s.method} needs Targets, or rows × dimensions.")
        if isinstance(targets, Anchors):
            return
        mask = targets.mask if isinstance(targets, Targets | Supervision) else None
        if getattr(targets if mask is None else mask, "shape", ())[:1] != self.rows.shape:
            raise HarpError(f"{s.method} needs one target for each training row.")
        if mask is not None and s.aligns != "atom" and not mask.any():
            raise HarpError("No training row has a concept. Add concepts, or train `plain`.")
        if isinstance(targets, Targets) and targets.curvature != s.geometry:
            raise HarpError(
                f"The targets were made with the curvature {targets.curvature}, but {s.method} "
                f"has {s.geometry} here. Make them with `settings.geometry`."
            )

    @torch.no_grad()
    def _hold(self, anchors: Anchors) -> None:
        """Put the anchors, in standardised units, back into the encoder."""
        model, count = self.model, len(anchors.bias)
        model.encoder[:count] = anchors.weight * self.scale
        model.encoder_bias[:count] = 0  # `bias` is then the pre-bias's part alone
        model.encoder_bias[:count] = (
            anchors.bias + anchors.weight @ self.shift - model.bias()[:count]
        )

    def _read(self, positions: np.ndarray) -> Tensor:
        images, places = np.divmod(positions, self._per_row)
        rows = self.rows[images]
        x = read_rows(self.features, rows if self._whole else (rows, places)).to(self.device)
        return x.sub_(self.shift).div_(self.scale)

    def _use_gpu(self) -> None:
        """Keep the rows on the GPU if they fit well, and replay the update as a graph."""
        shape = self._positions, *self._read(np.arange(1)).shape[1:]
        if 4 * math.prod(shape) < torch.cuda.mem_get_info()[0] / 4:
            self._held = self.shift.new_empty(shape)
            for part in np.array_split(np.arange(self._positions), self.steps):
                self._held[part] = self._read(part)
        # The dead atoms' number changes from step to step, and a user's term may read values back.
        if self.settings.definition.built_in and not self.settings.lambda_aux:
            self._replayed = Replayed(self._changing)

    def _changing(self) -> list[Tensor]:
        moments = (value for state in self.optimiser.state.values() for value in state.values())
        return [*self.model.parameters(), *moments]

    def _update(self, x: Tensor, positions: Tensor) -> Tensor:
        """One update, and its row of the history."""
        terms = self.model(x, take(self.targets, positions // self._per_row))
        self.model.recycle()
        terms.total.backward()
        self.optimiser.step()
        if self.anchors is not None:
            self._hold(self.anchors)
        if self.settings.unit_atoms:
            self.model.decoder.data /= self.model.decoder.data.norm(dim=1, keepdim=True)
        phi = terms.assignment
        entropy = x.new_full((), math.nan) if phi is None else assignment_entropy(phi)
        parts = terms.reconstruction, terms.sparsity, terms.alignment, entropy
        return torch.stack([part.detach().float() for part in parts])

    def step(self, batch: np.ndarray) -> Tensor:
        """One update on these positions among the training rows. Returns `HISTORY`'s values.

        Where a step takes single tokens, the positions count the training rows' tokens.
        """
        positions = torch.from_numpy(batch).to(self.device, non_blocking=True)
        x = self._read(batch) if self._held is None else self._held[positions]
        if spread := self.settings.noise * self.settings.input_scale:
            x.add_(torch.empty_like(x).normal_(generator=self._noise), alpha=spread)
        update = partial(self._replayed, self._update) if self._replayed else self._update
        figures = update(x, positions)
        self.model.steps_done += 1
        return figures

    @enough_memory()
    def epoch(self, before_step: Callable[[], object] | None = None) -> None:
        """One pass. Its draws depend only on the seed and the epoch, so resuming is exact."""
        rng = np.random.default_rng([self.settings.seed, self.epochs_done])
        history = self.shift.new_empty(self.steps, len(HISTORY))
        order = np.arange(self._positions, dtype=np.min_scalar_type(self._positions))
        rng.shuffle(order)  # in place, and in few bytes: there may be 10⁸ tokens
        # Even batches: a last batch of a few rows would end each epoch with a noisy step.
        batches = np.array_split(order, self.steps)
        if self.settings.noise:
            self._noise.manual_seed(int(rng.integers(2**63)))
        with nullcontext() if self.settings.definition.built_in else seeded(rng):
            for number, batch in enumerate(batches):
                if before_step:
                    before_step()
                history[number] = self.step(np.sort(batch).astype(np.int64))
        if not history[:, :3].isfinite().all():
            raise HarpError(f"The loss is not finite in epoch {self.epochs_done + 1}. Lower lr.")
        self.history = torch.cat([self.history, history.cpu()])
        self.epochs_done += 1

    @torch.no_grad()
    def result(self) -> Trained:
        """A copy of the dictionary so far, for raw features."""
        model, scale = self.model, self.scale
        if not all(weights.isfinite().all() for weights in model.parameters()):
            raise HarpError(f"The weights are not finite after epoch {self.epochs_done}. Lower lr.")
        encoder = model.encoder / scale
        dictionary = Dictionary(
            encoder=encoder.cpu(),
            encoder_bias=(model.bias() - encoder @ self.shift).cpu(),
            decoder=(model.decoder * scale).cpu(),
            decoder_bias=(model.decoder_bias * scale + self.shift).cpu(),
            k=self.settings.k,
        )
        head = model.head * model.head_gain / (scale if self.settings.aligns == "atom" else 1)
        bias = model.head_bias.to("cpu", copy=True)
        tokens = self.features.shape[1] if self.features.ndim == 3 else None
        return Trained(dictionary, self.settings, scale, head.cpu(), bias, self.history, tokens)

    def state(self) -> dict[str, Tensor]:
        """All that `restore` needs, as flat tensors."""
        state = {f"model.{name}": value for name, value in self.model.state_dict().items()}
        for number, moments in self.optimiser.state_dict()["state"].items():
            state |= {f"optimiser.{number}.{name}": value for name, value in moments.items()}
        state |= {"epochs": torch.tensor(self.epochs_done), "history": self.history}
        return {name: value.to("cpu", copy=True) for name, value in state.items()}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        """Continue the run that gave this `state`."""
        self.model.load_state_dict({n: state[f"model.{n}"] for n in self.model.state_dict()})
        moments: dict[int, dict[str, Tensor]] = {}
        for key, value in state.items():
            if key.startswith("optimiser."):
                _, number, name = key.split(".")
                moments.setdefault(int(number), {})[name] = value.clone()
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.epochs_done, self.history = int(state["epochs"]), state["history"]
        self.model.steps_done = int(state.get("optimiser.0.step", 0))
        if self._replayed:  # its graphs point at the old moments
            self._replayed = Replayed(self._changing)


def train(
    features: np.ndarray,
    settings: Settings,
    *,
    targets: Targets | Supervision | Anchors | Tensor | np.ndarray | None = None,
    rows: np.ndarray | None = None,
    device: str = "cpu",
    each_epoch: Callable[[], object] | None = None,
) -> Trained:
    """Run a `Trainer` for all its epochs, and call `each_epoch` after each."""
    trainer = Trainer(features, settings, targets=targets, rows=rows, device=device)
    for _ in range(settings.epochs):
        trainer.epoch()
        if each_epoch:
            each_epoch()
    return trainer.result()
