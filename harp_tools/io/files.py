"""Where our files live, and how they come to appear whole or not at all."""

import hashlib
import json
import os
import platform
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any
from uuid import uuid4

import psutil
from platformdirs import user_cache_path

from harp_core import HarpError
from harp_tools.io import locks

FORMAT_VERSION = 1
#: Seconds to wait for a lock, which a sweep or a swap holds for a moment.
_PATIENCE = 0.3
_CACHE: ContextVar[Path | None] = ContextVar("cache", default=None)


def bundled(*parts: str) -> Path:
    """A path among the data, notebooks and book sources that come with the package."""
    package = Path(str(resources.files("harp_tools")))
    root = package / "_bundle"
    return (root if root.is_dir() else package.parent).joinpath(*parts)


def user_path(path: str | Path) -> Path:
    """With `~` expanded. `Path.expanduser` would raise on a slip such as `~data/rows.csv`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def cache_folder() -> Path:
    """`HARP_CACHE`, else the user's cache folder. It may not exist yet."""
    chosen = _CACHE.get() or os.environ.get("HARP_CACHE")
    return real_path(chosen) if chosen else user_cache_path("harp-core", appauthor=False)


@contextmanager
def using_cache(folder: Path) -> Iterator[None]:
    """Make `folder` this thread's cache, as a worker does with its caller's."""
    token = _CACHE.set(folder)
    try:
        yield
    finally:
        _CACHE.reset(token)


@contextmanager
def whole_file(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path to write; it becomes `path` if the block succeeds."""
    target = real_path(path)
    # The suffix stays because numpy and matplotlib choose the format by it.
    draft = _new_draft(target.parent, target.suffix)
    with writing(path):
        if target.exists() and not target.is_file():
            raise HarpError(f"{path} is a folder or a device. Give the name of a file to write.")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            flush(draft)
            draft.replace(target)
        finally:
            _remove(draft)


@contextmanager
def claimed(path: str | Path) -> Iterator[None]:
    """Keep every other run from writing `path` until the block ends."""
    target = real_path(path)
    _sweep(target.parent)  # even if there turns out to be nothing to write
    with ExitStack() as stack:
        with writing(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            free = stack.enter_context(locks.locked(_lock(target), _PATIENCE))
        if not free:
            raise HarpError(
                f"Another run is at work on {path}. Wait for it to end, or choose another place."
            )
        yield


@contextmanager
def draft_folder(target: Path) -> Iterator[Path]:
    """Yield an empty, hidden folder beside `target`. What is left of it is then deleted."""
    draft = _new_draft(target.parent)
    draft.mkdir(parents=True)
    try:
        yield draft
    finally:
        _remove(draft)


def swap_folder(draft: Path, target: Path) -> None:
    """Put `draft` in the place of `target`. After a kill, `recover_folder` gives one of them."""
    try:
        if target.exists():
            target.rename(_previous(target))
        draft.rename(target)
    finally:
        recover_folder(target)


def recover_folder(path: str | Path) -> None:
    """Tidy after a replacement: put the old folder back, or drop it if the new one arrived."""
    target = real_path(path)
    previous = _previous(target)
    with writing(path):
        if not previous.is_dir():
            return
        with locks.locked(_lock(target), _PATIENCE) as free:
            if not (free and previous.is_dir()):  # a live run ends its own swap
                return
            with suppress(OSError):
                target.rmdir()  # an empty one is from a script's `mkdir -p`, and not the new one
            if not target.exists():
                previous.rename(target)
            else:
                discard(previous)


def check_version(found: object, source: str | Path) -> None:
    """Refuse a format version that this release cannot read."""
    if not re.fullmatch(r"[1-9][0-9]{0,8}", str(found)):
        raise HarpError(f"{source} has the unknown format version {found!r}. Write it again.")
    if int(str(found)) > FORMAT_VERSION:
        raise HarpError(
            f"{source} has format version {found}, newer than the {FORMAT_VERSION} that this "
            "release reads. Upgrade harp-core."
        )


def digest(content: object) -> str:
    """The SHA-256 of anything that JSON can hold. Users' folders store these."""
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


@contextmanager
def reading(path: str | Path, remedy: str = "Check the path.") -> Iterator[None]:
    """Turn the system's failure to read `path` into a plain message."""
    try:
        yield
    except OSError as error:
        raise HarpError(f"Cannot read {path}: {error.strerror}. {remedy}") from None


@contextmanager
def blaming(place: str | Path) -> Iterator[None]:
    """Name the file or line in the errors of code that does not know it."""
    try:
        yield
    except HarpError as error:
        raise HarpError(f"{place}: {error}") from None


def read_json(path: str | Path) -> dict[str, Any]:
    """A JSON object, with its `format_version` checked if it has one."""
    with reading(path):
        text = Path(path).read_bytes()
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise HarpError(
            f"{path} is cut short or is not JSON ({error}). Mend it, or copy or write it again."
        ) from None
    if not isinstance(content, dict):
        raise HarpError(f"{path} should hold a JSON object, {{…}}. Mend it, or write it again.")
    check_version(content.get("format_version", FORMAT_VERSION), path)
    return content


def write_json(path: str | Path, content: Mapping[str, Any]) -> None:
    """Write a JSON object whole, with our `format_version`."""
    text = json.dumps({**content, "format_version": FORMAT_VERSION}, indent=2, ensure_ascii=False)
    with whole_file(path) as draft:
        draft.write_text(text + "\n", encoding="utf-8")


def flush(path: Path) -> None:
    """Outlast a power cut. Some file systems also report a full disk only here."""
    with suppress(PermissionError), path.open("rb+") as written:
        os.fsync(written.fileno())


def real_path(path: str | Path) -> Path:
    """Links are followed, so that we replace what a link points to and keep the link."""
    return Path(os.path.realpath(user_path(path)))


def _previous(target: Path) -> Path:
    return target.parent / f".{target.name}.harp-previous"


def _lock(target: Path) -> Path:
    """Beside the folder, which is itself replaced."""
    return target.parent / f".{target.name}{locks.SUFFIX}"


@contextmanager
def writing(path: str | Path) -> Iterator[None]:
    """Turn the system's failure to write `path` into a plain message."""
    try:
        yield
    except OSError as error:
        raise HarpError(
            f"Cannot write {path}: {error}. Check the free space and the permissions, "
            "or choose another place."
        ) from error


def _new_draft(folder: Path, suffix: str = "") -> Path:
    """A hidden name that holds our process id, so that a killed one's can be swept away."""
    _sweep(folder)
    return folder / f".harp-{_machine()}-{os.getpid()}-{uuid4().hex[:16]}{suffix}"


def discard(folder: Path) -> None:
    """Delete a folder so that a kill cannot leave half of it under its own name."""
    with suppress(OSError):
        _remove(folder.rename(_new_draft(folder.parent)))


def _remove(draft: Path) -> None:
    with suppress(OSError):
        if draft.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
        else:
            draft.unlink()


def _sweep(folder: Path) -> None:
    """Another machine's drafts stay, since we cannot tell whether their process lives."""
    ours = re.compile(rf"\.harp-{_machine()}-(\d{{1,9}})-[0-9a-f]{{16}}(\.[^.]*)?")
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if (match := ours.fullmatch(entry.name)) and not psutil.pid_exists(int(match[1])):
                _remove(Path(entry.path))
            elif entry.name.startswith(".") and entry.name.endswith(locks.SUFFIX):
                with suppress(OSError), locks.locked(Path(entry.path)):
                    pass  # a killed run's is free, and goes when it is released


@cache
def _machine() -> str:
    """Names the place where a process id has its meaning: containers may share a host name."""
    place = platform.node()
    with suppress(OSError):
        place += str(Path("/proc/self/ns/pid").readlink())
    return hashlib.sha256(place.encode()).hexdigest()[:12]
