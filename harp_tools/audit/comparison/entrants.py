"""What is compared: the named dictionaries and files of codes."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from harp_core import HarpError
from harp_tools.audit.inputs import load_codes
from harp_tools.io.checkpoints import load_dictionary
from harp_tools.io.data import Data
from harp_tools.io.files import user_path

__all__: list[str] = []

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
    places = [entrant.path.resolve() for entrant in found]
    own = [
        place.name if e.is_dictionary else place.stem
        for e, place in zip(found, places, strict=True)
    ]
    # Only a name that was given twice means seeds, and not two folders that happen to share one.
    taken = [entrant.name or name for entrant, name in zip(found, own, strict=True)]
    found = [
        entrant._replace(
            name=entrant.name or (name if taken.count(name) == 1 else str(entrant.path))
        )
        for entrant, name in zip(found, own, strict=True)
    ]
    seen = set()
    for entrant, place in zip(found, places, strict=True):
        if (entrant.name, place) in seen:
            raise HarpError(
                f"{entrant.path} is given twice as {entrant.name!r}. Seeds must differ."
            )
        seen.add((entrant.name, place))
    return found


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
