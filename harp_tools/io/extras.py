"""Packages that come with an extra."""

from importlib import import_module
from types import ModuleType

from harp_core import HarpError

__all__: list[str] = []


def require(module: str, extra: str) -> ModuleType:
    """Import an optional package, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise HarpError(
            f"This needs {module} ({error}). Install it with: pip install 'harp-core[{extra}]'"
        ) from None
