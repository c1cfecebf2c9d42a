"""Wording that error messages share."""

import difflib
from collections.abc import Collection

from harp_core import HarpError


def suggestion(name: object, known: Collection[str]) -> str:
    """A sentence with the known name that is closest to a misspelt one, or else with them all."""
    close = difflib.get_close_matches(str(name).lower(), known, n=1)
    return f"Did you mean {close[0]}?" if close else f"Use {', '.join(known)}."


def check_choice(option: str, value: str | None, allowed: Collection[str]) -> None:
    """Refuse a value that is given, and is none of those allowed."""
    if value is not None and value not in allowed:
        raise HarpError(f"{option} is {value!r}. Choose {' or '.join(allowed)}.")
