"""Checks of the names and numbers that users give as settings."""

import math
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Real
from typing import Any

from harp_core import HarpError


def closest(name: object, known: Iterable[str]) -> str:
    """A sentence that offers the likeliest of the known names, if there are any."""
    found = get_close_matches(str(name), list(known), n=1, cutoff=0)
    return f" The closest is {found[0]!r}." if found else ""


def number(name: str, value: Any, whole: bool) -> float:
    """A finite number, as Python's own int or float."""
    finite = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not finite or (whole and value % 1):
        raise HarpError(f"{name} is {value!r}. Give a {'whole' if whole else 'finite'} number.")
    return int(value) if whole else float(value)
