"""How long work tells its caller what it is doing."""

from collections.abc import Callable

__all__: list[str] = []

Progress = Callable[[str], None]


def silent(message: str) -> None:
    """For a caller who wants no messages."""
