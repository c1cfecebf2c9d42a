"""Wording that error messages share."""

import difflib
from collections.abc import Collection


def suggestion(name: object, known: Collection[str]) -> str:
    """A sentence with the known name that is closest to a misspelt one, or else with them all."""
    close = difflib.get_close_matches(str(name).lower(), known, n=1)
    return f"Did you mean {close[0]}?" if close else f"Use {', '.join(known)}."
