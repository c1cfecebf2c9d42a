"""What is compared: the named dictionaries and files of codes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from harp_core import HarpError
from harp_tools.audit.inputs import load_codes
from harp_tools.io.checkpoints import load_dictionary
from harp_tools.io.checkpoints.tensors import weights_digest
from harp_tools.io.data import Data
from harp_tools.io.files import user_path
from harp_tools.io.outputs import file_digest

Given = str | Path | Iterable[str | Path] | Mapping[str, str | Path | Iterable[str | Path]]


class Entrant(NamedTuple):
    name: str
    path: Path
    is_dictionary: bool


def named_entrants(dictionaries: Given, codes: Given) -> list[Entrant]:
    found = [
        Entrant(name, user_path(path), kind)
        for given, kind in ((dictionaries, True), (codes, False))
        for name, path in _named(given)
    ]
    if len(found) < 2:
        raise HarpError("Give at least two of --dictionary and --codes. For one, use `harp audit`.")
    own = [e.path.resolve().name if e.is_dictionary else e.path.resolve().stem for e in found]
    # Only a name that was given twice means seeds. Files that happen to share one are numbered,
    # since their paths do not belong on a page.
    taken = Counter(entrant.name or name for entrant, name in zip(found, own, strict=True))
    numbers: Counter[str] = Counter()
    for place, name in enumerate(own):
        if not found[place].name:
            numbers[name] += 1
            shown = name if taken[name] == 1 else f"{name} ({numbers[name]})"
            found[place] = found[place]._replace(name=shown)
    if len({(e.name, e.is_dictionary) for e in found}) > len({e.name for e in found}):
        raise HarpError("A dictionary and a file of codes have the same name. Name them apart.")
    return found


def digests(entrants: list[Entrant]) -> list[str]:
    """A hash of each one's content. Refuses a copy among seeds: it would narrow the intervals."""
    found: dict[tuple[str, str], None] = {}
    for name, path, is_dictionary in entrants:
        content = weights_digest(load_dictionary(path)) if is_dictionary else file_digest(path)
        if (name, content) in found:
            raise HarpError(f"{path}, or a copy, is given twice as {name!r}. Seeds must differ.")
        found[name, content] = None
    return [content for _, content in found]


def _named(given: Given) -> Iterator[tuple[str, str | Path]]:
    if isinstance(given, Mapping):
        for name, paths in given.items():
            yield from (
                (str(name), p) for p in ([paths] if isinstance(paths, str | Path) else paths)
            )
        return
    for item in [given] if isinstance(given, str | Path) else given:
        name, mark, path = str(item).partition("=")
        whole = isinstance(item, Path) or not mark or user_path(item).exists()  # as in runs/k=32
        yield ("", item) if whole else (name.strip(), path)


def open_entrant(entrant: Entrant, data: Data) -> Any:
    if entrant.is_dictionary:
        return load_dictionary(entrant.path)
    return load_codes(entrant.path, len(data.rows))
