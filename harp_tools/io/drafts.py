"""Hidden drafts, named after their process so that those of a killed one can be swept away."""

import hashlib
import os
import platform
import re
import shutil
from contextlib import suppress
from functools import cache
from pathlib import Path
from uuid import uuid4

import psutil

__all__: list[str] = []


def new_draft(folder: Path, suffix: str = "") -> Path:
    """An unused name in `folder`, which is first cleared of abandoned drafts."""
    sweep(folder)
    return folder / f".harp-{_machine()}-{os.getpid()}-{uuid4().hex[:16]}{suffix}"


def discard(folder: Path) -> None:
    """Delete a folder so that a kill cannot leave half of it under its own name."""
    with suppress(OSError):
        remove(folder.rename(new_draft(folder.parent)))


def remove(draft: Path) -> None:
    with suppress(OSError):
        if draft.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
        else:
            draft.unlink()


def sweep(folder: Path) -> None:
    """Another machine's drafts stay, since we cannot tell whether their process lives."""
    ours = re.compile(rf"\.harp-{_machine()}-(\d{{1,9}})-[0-9a-f]{{16}}(\.[^.]*)?")
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if (match := ours.fullmatch(entry.name)) and not psutil.pid_exists(int(match[1])):
                remove(Path(entry.path))


@cache
def _machine() -> str:
    """Names the place where a process id has its meaning: containers may share a host name."""
    place = platform.node()
    with suppress(OSError):
        place += str(Path("/proc/self/ns/pid").readlink())
    return hashlib.sha256(place.encode()).hexdigest()[:12]
