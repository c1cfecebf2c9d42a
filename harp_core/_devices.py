"""Where the work runs."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from harp_core import HarpError


def gpu_fault() -> str:
    """Why there is no GPU to use; empty if there is one. That leaves a context on the card."""
    try:
        if torch.cuda.is_available():
            torch.ones(1, device="cuda").sum().item()  # the build may have no kernels for it
            return ""
        if not torch.backends.cuda.is_built():
            return "this build of torch has no CUDA"
        torch.cuda.init()  # its error names the cause, such as an old driver
    except RuntimeError as error:
        return str(error).strip().partition("\n")[0].rstrip(". ") or type(error).__name__
    return "torch finds no CUDA device"


def choose_device(name: str) -> torch.device:
    """`cpu`, `cuda`, or `auto` for a GPU where there is one."""
    if name not in ("auto", "cpu", "cuda"):
        raise HarpError(f"There is no device {name!r}. Use auto, cpu or cuda.")
    fault = "" if name == "cpu" else gpu_fault()
    if fault and name == "cuda":
        taken = "busy" in fault or "out of memory" in fault
        remedy = (
            "run one job on it at a time" if taken else "get a torch and a driver for your card"
        )
        raise HarpError(f"There is no CUDA device ({fault}). Choose the device cpu, or {remedy}.")
    return torch.device("cpu" if fault or name == "cpu" else "cuda")


def product_type(device: torch.device, precision: str | None) -> torch.dtype:
    """The type of the large products."""
    old = device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False)
    if old and precision == "bfloat16":
        raise HarpError("This GPU has no bfloat16. Choose the precision float32.")
    return getattr(torch, precision or ("float32" if old or device.type == "cpu" else "bfloat16"))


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
    cards = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(cards):
        torch.manual_seed(rng.integers(2**63))
        yield
