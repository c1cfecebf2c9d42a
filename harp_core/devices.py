"""Where the work runs."""

import torch

from harp_core import HarpError

__all__ = ["choose_device"]


def choose_device(name: str) -> torch.device:
    """`cpu`, `cuda`, or `auto` for a GPU where there is one."""
    if name not in ("auto", "cpu", "cuda"):
        raise HarpError(f"There is no device {name!r}. Use auto, cpu or cuda.")
    if name == "cpu":
        return torch.device("cpu")
    if name == "cuda" and not torch.cuda.is_available():
        raise HarpError(
            "PyTorch finds no CUDA device. Use --device cpu, or install a CUDA build of torch."
        )
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")
