"""Tries the GPU from other processes, so that the runner holds no context on it."""

import subprocess
import sys
from contextlib import ExitStack
from typing import Any

import torch

from harp_core._devices import choose_device, describe, no_gpu
from harp_tools.io.progress import Progress

#: Keeps its context until its input closes.
_PROBE = "from harp_core._devices import gpu_fault; print('!' + gpu_fault(), flush=True); input()"


def settle(name: str, jobs: int | None, progress: Progress) -> tuple[str, int | None]:
    """The device, and how many chapters may run at once."""
    if name not in ("auto", "cuda") or not torch.cuda.is_available():  # which takes no context
        progress(describe(name, device := choose_device(name).type))
        return device, jobs
    with ExitStack() as held:
        fault = _probe(held)
        if not fault and jobs != 1 and _probe(held):
            progress("The GPU takes one process at a time, so the chapters run one by one.")
            jobs = 1
    if fault and name == "cuda":
        raise no_gpu(fault)
    progress(describe(name, device := "cpu" if fault else "cuda", fault))
    return device, jobs


def _probe(held: ExitStack) -> str:
    pipes: dict[str, Any] = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.DEVNULL,
    }
    child = held.enter_context(subprocess.Popen([sys.executable, "-c", _PROBE], text=True, **pipes))
    answers = (line[1:].strip() for line in child.stdout or () if line.startswith("!"))
    return next(answers, "torch crashed when it tried the card")
