"""Locks that end with their process. Unlike filelock's, their files can safely be removed."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

SUFFIX = ".harp.lock"
_HELD: ContextVar[frozenset[Path]] = ContextVar("held", default=frozenset())


@contextmanager
def locked(path: Path, patience: float = 0.0) -> Iterator[bool]:
    """Yield whether this thread holds the lock, after trying for `patience` seconds."""
    if path in _HELD.get():
        yield True
        return
    deadline = time.monotonic() + patience
    while (descriptor := _acquire(path)) is None:
        if time.monotonic() >= deadline:
            yield False
            return
        time.sleep(0.02)
    token = _HELD.set(_HELD.get() | {path})
    try:
        yield True
    finally:
        _HELD.reset(token)
        with suppress(OSError):
            path.unlink()  # while it is held, so that nobody locks a file that is about to go
        os.close(descriptor)


def _acquire(path: Path) -> int | None:
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    except PermissionError:
        if not path.exists():
            raise
        descriptor = os.open(path, os.O_RDONLY)  # a colleague's
    with suppress(BlockingIOError, FileNotFoundError):
        _lock(descriptor)
        if os.path.samestat(os.fstat(descriptor), path.stat()):  # its last holder removes it
            return descriptor
    os.close(descriptor)
    return None


def _lock(descriptor: int) -> None:
    """Where the system has no such locks, the work goes on unguarded."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise
        except OSError:
            pass
