"""The geometry of the pages' plots, in the units of a 400 × 380 SVG."""

import math
from collections.abc import Sequence

from matplotlib.ticker import MaxNLocator

#: Of a label: the width of a character, its height, and the most characters.
CHARACTER, HEIGHT, LONGEST = 6.6, 14, 22


class Axis:
    """Holds these values between `start` and `end`, with about `most` ticks at round numbers."""

    def __init__(self, values: Sequence[float], start: float, end: float, most: int = 6) -> None:
        known = [value for value in values if math.isfinite(value)]
        margin = 0.08 * (max(known) - min(known)) or 0.05 * abs(max(known)) or 0.5
        self.low, self.high = max(min(known) - margin, 0), max(known) + margin
        self.start, self.end = start, end
        ticks = MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(self.low, self.high)
        self.ticks = [(self.at(t), f"{t:,g}") for t in ticks if self.low <= t <= self.high]

    def at(self, value: float) -> float:
        share = min(max((value - self.low) / (self.high - self.low), 0), 1)
        return round(self.start + share * (self.end - self.start), 1)


def labelled(
    points: Sequence[tuple[float, float, str]], most: int | None = None
) -> list[tuple[float, float, str]]:
    """Where the names of the first points start. One that would cover anything is left out."""
    placed: list[tuple[float, float, str]] = []
    for x, y, name in points[:most]:
        name = name if len(name) <= LONGEST else name[: LONGEST - 1] + "…"
        width = CHARACTER * len(name)
        for left, base in ((a, y + b) for b in (4, -9, 17) for a in (x + 8, x - 8 - width)):
            clear = all(
                abs(base - top) >= HEIGHT or left + width < at or at + CHARACTER * len(other) < left
                for at, top, other in placed
            )
            beside = (up for across, up, _ in points if left < across < left + width)
            clear &= not any(base - HEIGHT < up < base + 3 for up in beside)
            if clear and 66 <= left <= 400 - width and 12 <= base <= 328:
                placed.append((round(left, 1), round(base, 1), name))
                break
    return placed
