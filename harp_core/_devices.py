"""Where the work runs."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from harp_core import HarpError

__all__: list[str] = []

#: Ordinary calls before a capture, so that the optimiser and cuBLAS have made their state.
WARM_UP = 3


def has_gpu() -> bool:
    """torch also counts a card as available when this build has no kernels for it."""
    try:
        return torch.cuda.is_available() and bool(torch.ones(1, device="cuda").sum())
    except RuntimeError:
        return False


def choose_device(name: str) -> torch.device:
    """`cpu`, `cuda`, or `auto` for a GPU where there is one."""
    if name not in ("auto", "cpu", "cuda"):
        raise HarpError(f"There is no device {name!r}. Use auto, cpu or cuda.")
    if name != "cpu" and has_gpu():
        return torch.device("cuda")
    if name == "cuda":
        raise HarpError(
            "PyTorch finds no CUDA device that it can use. Choose the device cpu, or install a "
            "CUDA build of torch that supports your card."
        )
    return torch.device("cpu")


def describe(name: str, device: str) -> str:
    return f"Device: {device}."


def dense_type(device: torch.device) -> torch.dtype | None:
    """The type of whole-matrix products on this device; None where sparse ones are faster."""
    if device.type == "cpu":
        return None
    old = device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.float32 if old else torch.bfloat16


@contextmanager
def enough_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise HarpError(
            "The GPU is out of memory. Lower batch_size, run less at once, or choose the "
            "device cpu."
        ) from None


@contextmanager
def seeded(rng: np.random.Generator) -> Iterator[None]:
    """Seed torch's own generators for a while, for users' code that draws from them."""
    with torch.random.fork_rng(
        [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    ):
        torch.manual_seed(rng.integers(2**63))
        yield


class Replayed:
    """Runs an update as one CUDA graph for each batch size, to spare launching its many kernels.

    The update must be the same at every call, and may not read a value back to the host.
    """

    def __init__(self) -> None:
        self.stream = torch.cuda.Stream()
        self.calls: Counter[int] = Counter()
        self.graphs: dict[int, tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}

    def __call__(self, update: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        size = len(inputs[0])
        self.calls[size] += 1
        if self.calls[size] <= WARM_UP:
            torch.cuda.synchronize()
            with torch.cuda.stream(self.stream):
                output = update(*inputs)
            torch.cuda.synchronize()
            return output
        if size not in self.graphs:
            graph, slots = torch.cuda.CUDAGraph(), [value.clone() for value in inputs]
            with torch.cuda.graph(graph, stream=self.stream):  # records, and does not run
                self.graphs[size] = graph, slots, update(*slots)
        graph, slots, output = self.graphs[size]
        for slot, value in zip(slots, inputs, strict=True):
            slot.copy_(value)
        graph.replay()
        return output.clone()
