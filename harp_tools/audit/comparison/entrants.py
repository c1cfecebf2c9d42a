"""What is compared: the named dictionaries and files of codes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from harp_core import HarpError
from harp_core.dictionary import Dictionary
from harp_tools.audit.inputs import content_digest, load_codes
from harp_tools.io.checkpoints import HEAD, load_dictionary
from harp_tools.io.checkpoints.tensors import read_tensors
from harp_tools.io.data import Data
from harp_tools.io.files import user_path

Given = str | Path | Iterable[str | Path] | Mapping[str, str | Path | Iterable[str | Path]]


class Entrant(NamedTuple):
    name: str
    path: Path
    is_dictionary: bool

    def source(self) -> Dictionary | Path:
        return load_dictionary(self.path) if self.is_dictionary else self.path

    def steps(self) -> int | None:
        """How many it was trained for, if it is ours."""
        head = self.path / HEAD
        return len(read_tensors(head, "history")["history"]) if head.is_file() else None


def named_entrants(dictionaries: Given, codes: Given) -> list[Entrant]:
    entrants = [
        Entrant(name, user_path(path), kind)
        for given, kind in ((dictionaries, True), (codes, False))
        for name, path in _named(given)
    ]
    if len(entrants) < 2:
        raise HarpError("Give at least two of --dictionary and --codes. For one, use `harp audit`.")
    own = [e.path.resolve().name if e.is_dictionary else e.path.resolve().stem for e in entrants]
    # Only a name that was given twice means seeds. Files that happen to share one are numbered,
    # since their paths do not belong on a page.
    taken = Counter(entrant.name or name for entrant, name in zip(entrants, own, strict=True))
    numbers: Counter[str] = Counter()
    for place, name in enumerate(own):
        if not entrants[place].name:
            numbers[name] += 1
            shown = name if taken[name] == 1 else f"{name} ({numbers[name]})"
            entrants[place] = entrants[place]._replace(name=shown)
    if len({(e.name, e.is_dictionary) for e in entrants}) > len({e.name for e in entrants}):
        raise HarpError("A dictionary and a file of codes have the same name. Name them apart.")
    return entrants


def digests(entrants: list[Entrant], data: Data) -> list[str]:
    """Open and hash each entrant. Refuse a copy among seeds: it would narrow the intervals."""
    seen = []
    for entrant in entrants:
        name, path, is_dictionary = entrant
        if not is_dictionary:
            load_codes(path, len(data.rows))
        content = content_digest(entrant.source())
        if (name, content) in seen:
            raise HarpError(f"{path}, or a copy, is given twice as {name!r}. Seeds must differ.")
        seen.append((name, content))
    return sorted(content for _, content in seen)


def _named(given: Given) -> Iterator[tuple[str, str | Path]]:
    if isinstance(given, Mapping):
        for name, paths in given.items():
            for each in [paths] if isinstance(paths, str | Path) else paths:
                yield str(name), each
        return
    for item in [given] if isinstance(given, str | Path) else given:
        name, mark, path = str(item).partition("=")
        whole = isinstance(item, Path) or not mark or user_path(item).exists()  # as in runs/k=32
        yield ("", item) if whole else (name.strip(), path)
