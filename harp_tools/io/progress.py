"""How a long job tells its caller what it is doing."""

from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from time import monotonic
from typing import TypeAlias, TypeVar

Progress: TypeAlias = Callable[[str], None]
T = TypeVar("T")

#: Seconds between two reports.
EVERY = 4.0


def silent(message: str) -> None:
    """For a caller that wants no messages."""


class Meter:
    """Reports the work done and the time left, every few seconds. A short job stays silent."""

    def __init__(self, progress: Progress, what: str, total: int, done: int = 0) -> None:
        self._progress, self._what, self._total = progress, what, total
        self._first = self._done = done
        self._began = self._said = monotonic()

    def advance(self, count: int = 1) -> None:
        self._done += count
        if (now := monotonic()) - self._said >= EVERY and self._first < self._done < self._total:
            pace = (now - self._began) / (self._done - self._first)
            left = timedelta(seconds=round(pace * (self._total - self._done)))
            self._progress(f"{self._what}: {self._done:,} of {self._total:,}, {left} left")
            self._said = now


def metered(items: Sequence[T], progress: Progress, what: str) -> Iterator[T]:
    meter = Meter(progress, what, len(items))
    for item in items:
        yield item
        meter.advance()


def announce_device(name: str, progress: Progress) -> str:
    """Settle `auto`, `cpu` or `cuda`, and say which device it is, and why not a GPU."""
    from harp_core._devices import choose_device, gpu_fault  # late: it imports torch

    device = choose_device(name).type
    if name != "auto":
        progress(f"Device: {device}, as asked.")
    else:
        progress("Device: cuda." if device == "cuda" else f"Device: cpu. No GPU: {gpu_fault()}.")
    return device
