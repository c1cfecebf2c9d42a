"""What the benchmarks share: the machine's name, taking turns, and the verdict on each target."""

import platform
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import torch


def machine(device: str = "cpu") -> str:
    if device == "cuda":
        return f"{torch.cuda.get_device_name()}, torch {torch.__version__}"
    name = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        name = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    return f"{name}, {torch.get_num_threads()} threads, torch {torch.__version__}"


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def in_turns(works: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, list[float]]:
    """Each work's time in each round, so that a busy spell on the machine slows all alike."""
    times: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(rounds):
        for name, work in works.items():
            work()  # untimed: the last turn has left the caches and the heap to its own liking
            times[name].append(seconds(work))
    return times


def report(targets: Mapping[str, bool | None]) -> None:
    print()
    for target, met in targets.items():
        print(f"- {target}: {'not run' if met is None else 'met' if met else 'missed'}.")
    print()
