"""Packages that come with an extra."""

import re
import shlex
import sys
from importlib import import_module
from importlib.metadata import PackageNotFoundError, requires
from types import ModuleType

from harp_core import HarpError
from harp_tools.io.files import bundled


def require(module: str, extra: str) -> ModuleType:
    """Import an optional package, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise HarpError(
            f"This needs {module} ({error}), from the {extra} extra. "
            f"Install it with: {install_command(extra)}"
        ) from None


def install_command(extra: str) -> str:
    """Names the extra's own packages, because harp-core is on no index."""
    try:
        lines = requires("harp-core") or []
    except PackageNotFoundError:  # run from a clone that was never installed
        lines = []
    marked = (re.fullmatch(rf"(.+?)\s*; extra == ['\"]{extra}['\"]", line) for line in lines)
    clone = ["-e", f"{bundled()}[{extra}]"]
    packages = [match[1] for match in marked if match] or clone
    return shlex.join([sys.executable, "-m", "pip", "install", *packages])
