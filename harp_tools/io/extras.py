"""Packages that come with an extra."""

from importlib import import_module
from types import ModuleType

from harp_core import HarpError


def require(module: str, extra: str) -> ModuleType:
    """Import an optional package, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise HarpError(
            f"This needs {module} ({error}), from the {extra} extra. Install it with "
            f"pip install '.[{extra}]' in a clone, or else with "
            f"pip install 'harp-core[{extra}] @ git+URL', giving the repository's URL."
        ) from None
