"""The geometry of the pages' plots, in the units of a 400 × 380 SVG."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

#: Of a label: the width of a character, its height, and the most characters.
CHARACTER, HEIGHT, LONGEST = 6.6, 14, 22


class Axis(NamedTuple):
    low: float
    high: float
    start: float
    end: float
    step: float

    @classmethod
    def around(cls, values: Sequence[float], start: float, end: float, most: int = 6) -> "Axis":
        """An axis that holds these values, with at most `most` ticks at round numbers."""
        known = [value for value in values if math.isfinite(value)]
        margin = 0.08 * (max(known) - min(known)) or 0.05 * abs(max(known)) or 0.5
        low, high = max(min(known) - margin, 0), max(known) + margin
        power = 10 ** math.floor(math.log10((high - low) / most))
        step = next(power * m for m in (1, 2, 5, 10) if (high - low) / (power * m) <= most)
        return cls(low, high, start, end, step)

    def at(self, value: float) -> float:
        share = min(max((value - self.low) / (self.high - self.low), 0), 1)
        return round(self.start + share * (self.end - self.start), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        numbers = range(math.ceil(self.low / self.step), math.floor(self.high / self.step) + 1)
        return [(self.at(self.step * n), f"{self.step * n:,g}") for n in numbers]


def labelled(points: Iterable[tuple[float, float, str]]) -> list[tuple[float, float, str]]:
    """The start of each point's name, beside it. One that fits nowhere is left out."""
    placed: list[tuple[float, float, str]] = []
    for x, y, name in points:
        name = name if len(name) <= LONGEST else name[: LONGEST - 1] + "…"
        width = CHARACTER * len(name)
        for left, base in ((a, y + b) for b in (4, -9, 17) for a in (x + 8, x - 8 - width)):
            clear = all(
                abs(base - top) >= HEIGHT or left + width < at or at + CHARACTER * len(other) < left
                for at, top, other in placed
            )
            if clear and 66 <= left <= 400 - width and 12 <= base <= 328:
                placed.append((round(left, 1), round(base, 1), name))
                break
    return placed
