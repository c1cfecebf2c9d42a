"""The one rule for `--out`: a command replaces only its own earlier, unedited output."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

from harp_core import HarpError
from harp_tools.io import files
from harp_tools.io.tables import some

#: In a folder of ours, and after a file's name beside it: what we wrote, and from which inputs.
RECORD = ".harp.json"
# File browsers and Jupyter leave these in any folder that they show.
_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini", ".ipynb_checkpoints"}


@dataclass(frozen=True)
class Output:
    """A file or folder that a command is about to write."""

    path: str | Path
    kind: str
    """What it holds, such as `audit`. Output of another kind is never replaced."""
    _: KW_ONLY
    origin: object = None
    """Any JSON that identifies the inputs' content. None: it holds no results, so none are lost."""
    reads: Sequence[str | Path | None] = ()
    """The paths of the inputs."""
    overwrite: bool = False
    """Write anyway. Even then, a file that we did not write goes only if we write its name."""
    continues: bool = False
    """The caller has checked that this is its own run, so any release may have written it."""
    remedy: str = "Choose another place with --out, or give --overwrite."

    def check(self) -> None:
        """Refuse, unless `overwrite` is set, if writing here would lose anything."""
        files.recover_folder(self.path)
        with files.writing(self.path):
            _check_writable(self.path)
            if not self.overwrite and (loss := self.loss()):
                raise HarpError(f"{self.path} {loss}, so nothing was changed. {self.remedy}")

    def claimed(self) -> AbstractContextManager[None]:
        """Check, and keep every other run away until the block ends."""
        self.check()
        return files.claimed(self.path)

    @contextmanager
    def file(self) -> Iterator[Path]:
        """Yield a temporary path to write; it becomes the file if the block succeeds."""
        with self.claimed(), files.whole_file(self.path) as draft:
            yield draft
            self.record(draft)

    def record(self, draft: Path) -> None:
        """Note that this draft, which is about to become the file, is ours."""
        self.check()  # the user may have saved something there meanwhile
        # The old checksum stays, as a kill may come between the record and the file.
        both = [file_digest(path) for path in (draft, self._target) if path.is_file()]
        files.write_json(self._beside, self._about() | {"checksums": both})

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """Yield a temporary folder to fill; it becomes the folder if the block succeeds."""
        target = self._target
        if target.exists() and not target.is_dir():
            raise HarpError(f"{self.path} is a file. Give a new or empty folder.")
        with self.claimed(), files.writing(self.path), files.drafting(target) as draft:
            draft.mkdir()
            yield draft
            checksums = _checksums(draft)
            for name in checksums:
                files.flush(draft / name)
            about = self._about() | {"names": sorted(_contents(draft)), "checksums": checksums}
            files.write_json(draft / RECORD, about)
            self.check()
            ours = set() if self._read_inside() else self._our_names()
            if set(_contents(target)) <= ours | {RECORD}:
                files.swap_folder(draft, target)
            else:
                _write_among_others(draft, target, ours)

    @property
    def _target(self) -> Path:
        return files.real_path(self.path)

    @property
    def _beside(self) -> Path:
        return self._target.with_name(f".{self._target.name}{RECORD}")

    def _about(self) -> dict[str, Any]:
        origin = None if self.origin is None else files.digest(self.origin)
        return {"kind": self.kind, "origin": origin}

    def _record(self) -> dict[str, Any]:
        """What we noted when we last wrote this kind of output here; empty if we never did."""
        path = self._target / RECORD if self._target.is_dir() else self._beside
        try:
            record = files.read_json(path) if path.exists() else {}
        except HarpError:
            if not self.overwrite:
                raise
            return {}
        return record if record.get("kind") == self.kind else {}

    def _our_names(self) -> set[str]:
        names = self._record().get("names")
        return set(map(str, names)) if isinstance(names, list) else set()

    def _read_inside(self) -> bool:
        inputs = (files.real_path(path) for path in self.reads if path is not None)
        return any(path.exists() and path.is_relative_to(self._target) for path in inputs)

    def loss(self) -> str:
        """What writing would lose, as the end of a sentence. Empty if nothing."""
        target, record = self._target, self._record()
        present = set(_contents(target)) - {RECORD}
        if not (present or (target.is_file() and target.stat().st_size)):
            return ""
        if self._read_inside():
            return "is, or holds, an input of this command"
        if not record:
            return f"is not empty, and is not an earlier {self.kind} output of ours"
        if foreign := present - self._our_names():
            return f"holds files that we did not write ({some(sorted(foreign))})"
        checksums = record.get("checksums")
        if not isinstance(checksums, dict if present else list):
            return "" if self.continues else "is from an earlier release, and may have been edited"
        if isinstance(checksums, list):
            if file_digest(target) not in checksums:
                return "was edited after we wrote it"
        elif edited := [name for name, _ in _checksums(target).items() - checksums.items()]:
            return f"holds files that were edited after we wrote them ({some(sorted(edited))})"
        if not self.continues and record.get("origin") not in (None, self._about()["origin"]):
            return "holds results that came from other inputs"
        return ""


def file_digest(path: str | Path) -> str:
    """The SHA-256 of a file, or of the names and contents of a folder's files."""
    source = files.user_path(path)
    with files.reading(path):
        if source.is_dir():
            return files.digest(sorted(_checksums(source).items()))
        with source.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()


def _check_writable(path: str | Path) -> None:
    target = files.real_path(path)
    above = next((parent for parent in target.parents if parent.exists()), target)
    if not above.is_dir() or not os.access(above, os.W_OK | os.X_OK):
        raise HarpError(
            f"Cannot write {path}: {above} is not a folder that you may write in. "
            "Choose another place."
        )
    if target == Path.cwd() or (target.is_dir() and target.is_mount()):
        raise HarpError(
            f"{path} is the working folder or a mount point, so it cannot be replaced. "
            f"Give a new place inside it, such as {Path(path) / 'out'}."
        )


def _contents(folder: Path, prefix: str = "") -> Iterator[str]:
    """The files and folders at every depth, as relative paths. Links are not followed."""
    for entry in folder.iterdir() if folder.is_dir() else ():
        if entry.name not in _LITTER and not entry.name.endswith(files.LOCK_SUFFIX):
            yield prefix + entry.name
            if not entry.is_symlink():
                yield from _contents(entry, f"{prefix}{entry.name}/")


def _checksums(folder: Path) -> dict[str, str]:
    names = sorted(set(_contents(folder)) - {RECORD})
    return {name: file_digest(folder / name) for name in names if (folder / name).is_file()}


def _write_among_others(draft: Path, target: Path, ours: set[str]) -> None:
    """Replace our earlier files by the draft's, one by one, and leave every other file."""
    for name in sorted(ours.intersection(_contents(target)), reverse=True):  # contents come first
        if (old := target / name).is_file():
            old.unlink()
        elif not any(old.iterdir()):
            old.rmdir()
    for name in sorted(_contents(draft)):
        if (draft / name).is_dir():
            (target / name).mkdir(exist_ok=True)
        else:
            (draft / name).replace(target / name)
