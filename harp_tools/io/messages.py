"""Wording that error messages share."""

from collections.abc import Collection

from harp_core import HarpError


def check_choice(option: str, value: str | None, allowed: Collection[str]) -> None:
    """Refuse a value that is given, and is none of those allowed."""
    if value is not None and value not in allowed:
        raise HarpError(f"{option} is {value!r}. Choose {' or '.join(allowed)}.")
