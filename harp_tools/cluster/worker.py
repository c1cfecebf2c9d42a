"""What a Dask worker runs: it checks that it is like the caller, and then does one job."""

import hashlib
import os
import pickle
import platform
import sys
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from threading import Lock
from typing import Any

import harp_core
import harp_tools
from harp_core import HarpError

#: The libraries whose versions decide a result.
LIBRARIES = ("torch", "numpy", "scipy", "scikit-learn", "geoopt")
#: Thread counts belong to the whole process, so a worker's threads take turns.
_TURN = Lock()


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):  # a cluster job may own only part of the machine
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def visible(path: Path) -> bool:
    """Lists the folder, because NFS remembers for a while that a name was missing."""
    try:
        return any(entry.name == path.name for entry in path.parent.iterdir())
    except OSError:
        return os.access(path, os.F_OK)  # a folder may be entered and yet not listed


@cache
def _code() -> str:
    """Read once, so that a worker which outlives an edit is known by the code that it loaded."""
    digest = hashlib.sha256()
    for package in (harp_core, harp_tools):
        root = Path(package.__path__[0])
        for name in sorted(path.relative_to(root).as_posix() for path in root.rglob("*.py")):
            if not name.startswith("_bundle/"):
                digest.update((root / name).read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:12]


def _version(name: str) -> str:
    if name == "harp-core code":
        return _code()
    if name == "Python":
        return "{}.{}".format(*sys.version_info)
    try:
        return version(name)
    except PackageNotFoundError:
        return "none"


def installation(libraries: Iterable[str]) -> dict[str, str]:
    """The versions that decide a job's result."""
    return {name: _version(name) for name in ("Python", "harp-core code", *libraries)}


def check(versions: Mapping[str, str], paths: Iterable[str]) -> None:
    """Refuse to work with other code than the caller's, or without the caller's files."""
    who = f"A worker on {platform.node()}"
    if other := [f"{n} {_version(n)}, not {v}" for n, v in versions.items() if _version(n) != v]:
        raise HarpError(
            f"{who} has {'; '.join(other)}. Start the workers afresh, from this environment."
        )
    for path in map(Path, paths):
        if not visible(path):
            shown = path.parent if path.name.startswith(".harp-") else path
            raise HarpError(
                f"{who} cannot see {shown}. Keep the data and the cache (HARP_CACHE) in a shared "
                "folder, with the same path on every machine."
            )


def has_gpu() -> bool:
    from harp_core import _devices  # here, so that a check does not wait for torch

    return _devices.has_gpu()


def perform(versions: Mapping[str, str], paths: Iterable[str], threads: int, job: bytes) -> Any:
    """`job` is still pickled, since only the same code is sure to unpickle it."""
    check(versions, paths)
    import torch
    from threadpoolctl import threadpool_limits

    with _TURN:
        work = pickle.loads(job)  # before the limits, which reach only the libraries now loaded
        # Sums round differently on another number of threads, and training amplifies that.
        threads = min(threads, cores())
        with threadpool_limits(threads):
            torch.set_num_threads(threads)
            return work()
