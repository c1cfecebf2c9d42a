"""Checks of the names and numbers that users give as settings."""

import math
from collections.abc import Collection
from difflib import get_close_matches
from numbers import Real
from typing import Any

from harp_core import HarpError


def suggestion(name: object, known: Collection[str]) -> str:
    """A sentence with the known name that is closest to a misspelt one, or else with them all."""
    spellings = {each.lower(): each for each in known}
    if close := get_close_matches(str(name).lower(), spellings, n=1):
        return f"Did you mean {spellings[close[0]]}?"
    return f"Use {', '.join(known)}." if len(known) <= 50 else "Check the spelling."


def number(name: str, value: Any, whole: bool) -> float:
    """A finite number, as Python's own int or float."""
    finite = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not finite or (whole and value % 1):
        raise HarpError(f"{name} is {value!r}. Give a {'whole' if whole else 'finite'} number.")
    return int(value) if whole else float(value)
