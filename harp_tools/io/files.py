"""Where our files live, and how they come to appear whole or not at all."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from importlib import resources
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from harp_core import HarpError

FORMAT_VERSION = 1
LOCK_SUFFIX = ".harp.lock"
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
    with writing(path), drafting(target) as draft:
        if target.exists() and not target.is_file():
            raise HarpError(f"{path} is a folder or a device. Give the name of a file to write.")
        yield draft
        flush(draft)
        draft.replace(target)


@contextmanager
def claimed(path: str | Path) -> Iterator[None]:
    """Keep every other run from writing `path` until the block ends. Claims may be nested."""
    target = real_path(path)
    with ExitStack() as stack:
        with writing(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(_locked(target))
            except Timeout:
                raise HarpError(
                    f"Another run is at work on {path}. Wait for it, or choose another place."
                ) from None
        yield


@contextmanager
def _locked(target: Path) -> Iterator[None]:
    """Hold the lock of `target`. It lies beside it, since a folder is itself replaced."""
    path = target.parent / f".{target.name}{LOCK_SUFFIX}"
    with FileLock(path, timeout=0.3, is_singleton=True) as lock:
        outermost = lock.lock_counter == 1
        if outermost:
            _remove_drafts(target)  # a killed run's
        try:
            yield
        finally:
            if outermost:
                _remove(path)  # while it is held, so that nobody locks a file that is about to go


@contextmanager
def drafting(target: Path) -> Iterator[Path]:
    """Yield a new, hidden path beside `target`. What is left there is then deleted."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = _new_draft(target)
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
    with writing(path), suppress(Timeout):  # a live run ends its own swap
        if not previous.is_dir():
            return
        with _locked(target):
            if not previous.is_dir():  # that run ended while we waited
                return
            with suppress(OSError):
                target.rmdir()  # an empty one is from a script's `mkdir -p`, and not the new one
            if target.exists():
                _remove(previous.rename(_new_draft(target)))
            else:
                previous.rename(target)


def check_version(version: object, source: str | Path) -> None:
    """Refuse a format version that this release cannot read."""
    if not re.fullmatch(r"[1-9][0-9]{0,8}", str(version)):
        raise HarpError(f"{source} has the unknown format version {version!r}. Write it again.")
    if int(str(version)) > FORMAT_VERSION:
        raise HarpError(
            f"{source} has format version {version}, newer than the {FORMAT_VERSION} that this "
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
    """Write a file through to the disk. Some file systems report a full disk only here."""
    with suppress(PermissionError), path.open("rb+") as written:
        os.fsync(written.fileno())


def real_path(path: str | Path) -> Path:
    """The path with its links followed, so that we replace a link's target and keep the link."""
    return Path(os.path.realpath(user_path(path)))


def _previous(target: Path) -> Path:
    return target.parent / f".{target.name}.harp-previous"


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


def discard(folder: Path) -> None:
    """Delete a folder so that a kill cannot leave half of it under its own name."""
    with suppress(OSError):
        folder.rename(_new_draft(folder))
    _remove_drafts(folder)


def _new_draft(target: Path) -> Path:
    """A new, hidden name beside `target`. It keeps the suffix, which tells numpy the format."""
    return target.parent / f"{_draft_prefix(target)}{uuid4().hex}{target.suffix}"


def _draft_prefix(target: Path) -> str:
    return f".harp-{digest(target.name)[:12]}-"


def _remove_drafts(target: Path) -> None:
    for draft in target.parent.glob(f"{_draft_prefix(target)}*"):
        _remove(draft)


def _remove(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()
