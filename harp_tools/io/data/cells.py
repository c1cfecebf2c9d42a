"""Labels that come as names in one column: joined by bars, or printed as a list."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import pandas as pd

from harp_core import HarpError
from harp_core.ontology import fold
from harp_tools.io.data.flags import MISSING
from harp_tools.io.ontologies import load_ontology
from harp_tools.io.tables import legible

Names = tuple[str, ...]
NO_FINDING = ("no finding", "no findings")
_chest = cache(load_ontology)
_QUOTED = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|[‘“]([^’”]*)[’”]""")
# As Python, NumPy, JSON, R and PostgreSQL print a list of strings.
_OPENS = re.compile(r"""(c?\(|[\[{])[\[(\s]*['"‘“]""")
_AROUND = re.compile(r"c?[\[({]([\[\](),;\s]|nan|None|null|NA)*[\])}]")
_EMPTY = re.compile(r"\[\s*\]|\{\s*\}|(c|set|list)?\(\)|character\(0\)")
_BARE = re.compile(r"\[([^\[\]]*)\]|\{([^{}]*)\}")
_VECTOR = re.compile(r"[\[(]\s*[01](\.0*)?([,\s]+[01](\.0*)?)+\s*[\])]")
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(.))")
_PROSE = re.compile(r"[a-z]{3}\.(\s|$)|^no (?!findings?$)|\b(is|are)\b|(\w+ ){8}", re.IGNORECASE)


def read_cells(column: pd.Series, path: Path, notes: list[str]) -> list[Names | None]:
    """Each row's labels, or None where they are unknown."""
    column = legible(column)
    first = column.drop_duplicates()
    lines = dict(zip(first, first.index, strict=True))
    vectors = [cell for cell in lines if _VECTOR.fullmatch(cell)]
    if vectors and set(lines) <= {"", "?", *vectors}:
        raise HarpError(
            f"{path}, line {lines[vectors[0]]}: {vectors[0][:60]!r} is a vector of 0 and 1, which "
            "names no concept. Write the names, as a|b, or a 0/1 column for each concept."
        )
    lists = all(is_list(c) or _BARE.fullmatch(c) or fold(c) in {"", "?", *MISSING} for c in lines)
    lists = lists and any(c[:1] in "[{" or is_list(c) for c in lines if c)
    # In our own two columns a name is as written; under other names, the corpora's habits hold.
    ours = column.name in ("concepts", "label") and not lists
    parsed: dict[str, Names] = {}
    for cell, line in lines.items():
        names = _names(cell, lists, f"{path}, line {line}")
        if "?" in names and len(names) > 1:
            raise HarpError(f"{path}, line {line}: {cell!r} mixes '?' with concepts. Keep either.")
        if cell.casefold() in MISSING:
            if not ours:
                names = () if cell.casefold() in ("none", "-") else ("?",)
            taken = "a concept's name" if ours else "unknown" if names else "no concept"
            notes.append(
                f"{cell!r} (line {line} of {path.name}) is taken as {taken}. "
                "Leave the cell empty for no concept, or write '?' for unknown."
            )
        parsed[cell] = names if ours else tuple(n for n in names if fold(n) not in NO_FINDING)
    for mark in ";,":
        _split_at(mark, parsed, lines, path, notes)
    return [None if "?" in (names := parsed[cell]) else names for cell in column.tolist()]


def is_list(cell: str) -> bool:
    return bool(_OPENS.match(cell) or _EMPTY.fullmatch(cell))


def is_prose(column: pd.Series) -> bool:
    return any(not is_list(cell) and _PROSE.search(cell[:500]) for cell in column.unique())


def is_finding(name: str) -> bool:
    """Whether the bundled ontology knows the name: evidence where a table can be read two ways."""
    with suppress(HarpError):  # a name of several concepts is still a finding
        return _chest().find(name) is not None
    return True


def _names(cell: str, lists: bool, where: str) -> Names:
    if _EMPTY.fullmatch(cell):
        return ()
    if _OPENS.match(cell) and _AROUND.fullmatch(_QUOTED.sub("", cell)):
        items = (_ESCAPE.sub(_unescape, "".join(groups)) for groups in _QUOTED.findall(cell))
        return _tidy(part for item in items for part in item.split("|"))
    if (bare := _BARE.fullmatch(cell)) and (lists or "," in cell) and not _OPENS.match(cell):
        parts = _tidy(part.strip(' "') for part in re.split("[,;|]", bare[1] or bare[2] or ""))
        return tuple(part for part in parts if part.casefold() not in MISSING)
    if _OPENS.match(cell):
        raise HarpError(
            f"{where}: {cell[:60]!r} starts as a list of names, but is cut short or holds more. "
            "Write ['a', 'b'] or a|b."
        )
    return _tidy(cell.split("|"))


def _unescape(match: re.Match[str]) -> str:
    code = match[1] or match[2]
    return chr(int(code, 16)) if code else " " if match[3] in "ntr" else match[3]


def _tidy(parts: Iterable[str]) -> Names:
    words = map(str.split, parts)  # pasted names bring no-break spaces
    return tuple(dict.fromkeys(" ".join(name) for name in words if name))


def _split_at(
    mark: str, parsed: dict[str, Names], lines: dict[str, int], path: Path, notes: list[str]
) -> None:
    """`edema, mass` is two labels and `hernia, hiatal` one: the column's other labels decide."""
    joined = {
        cell: [name for name in names if mark in name and not is_finding(name)]
        for cell, names in parsed.items()
        if mark in cell and not is_list(cell)
    }
    if not (joined := {cell: names for cell, names in joined.items() if names}):
        return
    alone = {fold(name) for names in parsed.values() for name in names}
    doubtful = {name for names in joined.values() for name in names}
    plain = sum(
        all(fold(part) in alone or is_finding(part) for part in _tidy(name.split(mark)))
        for name in doubtful
    )
    cell = next(iter(joined))
    example = f"{joined[cell][0][:60]!r} (line {lines[cell]} of {path.name})"
    if 2 * plain <= len(doubtful):
        notes.append(f"{example} is taken as one name. If {mark!r} joins concepts, write '|'.")
        return
    notes.append(f"{mark!r} is taken to join concepts, as in {example}.")
    for cell, names in joined.items():
        parsed[cell] = _tidy(
            p for n in parsed[cell] for p in (n.split(mark) if n in names else [n])
        )
