"""Where our files live, and how they come to appear whole or not at all."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib import resources
from pathlib import Path
from typing import Any
from uuid import uuid4

from platformdirs import user_cache_path

from harp_core import HarpError

__all__ = [
    "FORMAT_VERSION",
    "bundled",
    "cache_folder",
    "check_folder",
    "check_version",
    "read_json",
    "recover_folder",
    "whole_file",
    "whole_folder",
    "write_json",
]

FORMAT_VERSION = 1
_MARKER = ".harp.json"
# File browsers leave these in any folder that they show.
_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}
_CACHE: ContextVar[Path | None] = ContextVar("cache", default=None)


def bundled(*parts: str) -> Path:
    """A path among the data, notebooks and book sources that come with the package."""
    package = Path(str(resources.files("harp_tools")))
    root = package / "_bundle"
    return (root if root.is_dir() else package.parent).joinpath(*parts)


def cache_folder() -> Path:
    """`HARP_CACHE`, else the user's cache folder. It may not exist yet."""
    chosen = _CACHE.get() or os.environ.get("HARP_CACHE")
    return _real(chosen) if chosen else user_cache_path("harp-core", appauthor=False)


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
    target = _real(path)
    # The suffix stays because numpy and matplotlib choose the format by it.
    draft = target.parent / f".harp-{uuid4().hex}{target.suffix}"
    with _writing(path):
        if target.exists() and not target.is_file():
            raise HarpError(f"{path} is a folder or a device. Give the name of a file to write.")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())  # some file systems report a full disk only here
            draft.replace(target)
        finally:
            with suppress(OSError):
                draft.unlink()


@contextmanager
def whole_folder(path: str | Path, kind: str) -> Iterator[Path]:
    """Yield a temporary folder to fill; it replaces `path` if the block succeeds."""
    check_folder(path, kind)
    target = _real(path)
    draft = target.parent / f".harp-{uuid4().hex}"
    with _writing(path):
        draft.mkdir(parents=True)
        try:
            yield draft
            names = sorted(entry.name for entry in draft.iterdir() if entry.name != _MARKER)
            write_json(draft / _MARKER, {"kind": kind, "names": names})
            check_folder(path, kind)  # the user may have saved something there meanwhile
            try:
                if target.exists():
                    target.rename(_previous(target))
                draft.rename(target)
            finally:
                recover_folder(target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def recover_folder(path: str | Path) -> None:
    """Tidy after a replacement: put the old folder back, or drop it if the new one arrived."""
    target = _real(path)
    previous = _previous(target)
    with _writing(path):
        if not previous.is_dir():
            return
        if not target.exists():
            previous.rename(target)
        else:
            shutil.rmtree(previous, ignore_errors=True)


def check_folder(path: str | Path, kind: str) -> None:
    """Refuse a folder that `whole_folder` could not replace, or not without the user's loss."""
    recover_folder(path)
    target = _real(path)
    with _writing(path):
        above = next((parent for parent in target.parents if parent.exists()), target)
        if not above.is_dir() or not os.access(above, os.W_OK | os.X_OK):
            raise HarpError(
                f"Cannot write {path}: {above} is not a folder that you may write in. "
                "Choose another place."
            )
        if not target.exists():
            return
        if not target.is_dir():
            raise HarpError(f"{path} is a file. Give a new or empty folder.")
        if target == Path.cwd() or target.is_mount():
            raise HarpError(
                f"{path} is the working folder or a mount point, so it cannot be replaced. "
                f"Give a new folder inside it, such as {Path(path) / 'out'}."
            )
        present = {entry.name for entry in target.iterdir()} - _LITTER
    if not present:
        return
    marker = read_json(target / _MARKER) if _MARKER in present else {}
    if marker.get("kind") != kind:
        raise HarpError(
            f"{path} is not empty, and is not an earlier {kind} folder of ours. "
            "Give a new or empty folder."
        )
    if foreign := sorted(present - {_MARKER, *marker.get("names", ())}):
        raise HarpError(
            f"{path} holds files that we did not write ({', '.join(foreign[:5])}). "
            "Move them out, or give another folder."
        )


def check_version(found: object, source: str | Path) -> None:
    """Refuse a format version that this release cannot read."""
    if not str(found).isdecimal() or int(str(found)) < 1:
        raise HarpError(f"{source} has the unknown format version {found!r}. Write it again.")
    if int(str(found)) > FORMAT_VERSION:
        raise HarpError(
            f"{source} has format version {found}, newer than the {FORMAT_VERSION} that this "
            "release reads. Upgrade harp-core."
        )


def read_json(path: str | Path) -> dict[str, Any]:
    """A JSON object, with its `format_version` checked if it has one."""
    try:
        content = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise HarpError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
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


def _real(path: str | Path) -> Path:
    """Links are followed, so that we replace what a link points to and keep the link."""
    return Path(os.path.realpath(Path(path).expanduser()))


def _previous(target: Path) -> Path:
    return target.parent / f".{target.name}.harp-previous"


@contextmanager
def _writing(path: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HarpError(
            f"Cannot write {path}: {error}. Check the free space and the permissions, "
            "or choose another place."
        ) from error
