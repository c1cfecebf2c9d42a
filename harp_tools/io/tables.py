"""The one reader and writer of tables that people type, or save from a spreadsheet."""

import csv
import gzip
import io
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from bs4 import UnicodeDammit

from harp_core import HarpError
from harp_core.ontology import fold
from harp_tools.io.files import reading, whole_file

#: The largest table we read, unpacked. The text of all MIMIC-CXR's reports is a fifth of this.
MAX_BYTES = 2**30
FENCE = re.compile(r"(`{3,}|~{3,})\w*")
# In order of preference: `|` is last because it also joins concepts inside cells.
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30
_BINARY = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"%PDF-", b"PAR1", b"\x89PNG", b"\x93NUMPY")
_INVISIBLE = re.compile("[\x01-\x08\x0e-\x1b\x7f\xad\u200b\u200e\u200f\u2060\ufeff]")
_SEP_LINE = re.compile(r'"?sep=([^\r\n])"?[,;\t ]*[\r\n]', re.IGNORECASE)
# Apostrophes already there are matched too, so that reading can always remove exactly one.
_FORMULA = re.compile(r"[ ']*[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


class _Header(NamedTuple):
    separator: str
    line: int
    cells: list[str]


def read_table(
    path: str | Path,
    required: Sequence[str] = (),
    *,
    optional: Sequence[str] = (),
    hint: Callable[[str], bool] | None = None,
    spaced: bool = False,
    remedy: str = "Add or rename the column.",
) -> pd.DataFrame:
    """Every cell as stripped text, "" for blank, indexed by the row's line in the file.

    The `required` and `optional` columns are found in any letter case, and come back spelled
    as given here. Blank rows are dropped; a row that stops early is filled with blanks.

    `hint` knows further names that mark the header. With `spaced`, spaces may separate the
    columns. `remedy` ends the message about a missing column.
    """
    content = _as_utf8(_load(path), path)
    spelling = {fold(name): name for name in (*optional, *required)}

    def known(cell: str) -> bool:
        return fold(cell) in spelling or bool(hint and hint(cell))

    header = _find_header(content, path, known, _SEPARATORS)
    if spaced and not any(map(known, header.cells)):
        other = _find_header(content, path, known, " ")
        header = other if all(map(known, filter(None, other.cells))) else header
    names = [spelling.get(fold(cell), cell) for cell in header.cells]
    while not names[-1]:
        names.pop()
    _check_columns(names, required, f"{path}, line {header.line}", remedy)

    width = len(names)
    lines: list[int] = []
    flat: list[str] = []  # one list, since a list for each row keeps the garbage collector busy
    for line, cells in _records(content, header.separator, path, header.line):
        if any(cells[width:]):
            raise HarpError(
                f"{path}, line {line}: {next(filter(None, cells[width:]))[:40]!r} lies beyond "
                f"the header's {width} columns. Name its column, or put quotes around the cell "
                f"that contains {header.separator!r}."
            )
        lines.append(line)
        flat += cells[:width]
        flat += [""] * (width - len(cells))
    # A table pasted from Markdown: its opening fence has passed for a title.
    if header.line > 1 and lines and FENCE.fullmatch("".join(flat[-width:])):
        del lines[-1], flat[-width:]
    columns = {}
    for position, name in enumerate(names):
        values = flat[position::width]
        if name or any(values):  # pandas and R save row numbers under a blank name
            columns[name or f"Unnamed: {position}"] = values
    return pd.DataFrame(columns, index=pd.Index(lines, dtype="int64"), dtype=str)


def write_table(frame: pd.DataFrame, path: str | Path) -> None:
    """Write UTF-8 CSV whole, without the index. No text in it runs as a spreadsheet formula."""
    safe = frame.rename(columns=_neutralise)
    for position, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            values = [_neutralise(value) for value in frame.iloc[:, position].tolist()]
            safe.isetitem(position, pd.Series(values, dtype=object).to_numpy())
    text = safe.to_csv(index=False, lineterminator="\n")
    if "\r" in text:  # Python 3.11 quotes a cell's CR only if the lines end in one too
        text = safe.to_csv(index=False, lineterminator="\r\n")
    content = text.encode()
    if Path(path).suffix.lower() == ".gz":
        content = gzip.compress(content, mtime=0)
    with whole_file(path) as draft:
        draft.write_bytes(content)


def check_keys(
    keys: pd.Series,
    path: str | Path,
    *,
    unique: bool = True,
    remedy: str = "Change or remove one of them.",
) -> None:
    """A column that names rows must be filled in, and give each name once."""
    if (blank := keys == "").any():
        raise HarpError(f"{path}, line {blank.idxmax()}: the {keys.name} is blank. Fill it in.")
    if unique and (again := keys.duplicated()).any():
        line = keys.index[again][0]
        raise HarpError(
            f"{path}, line {line}: the {keys.name} {keys[line]!r} is also on line "
            f"{(keys == keys[line]).idxmax()}. {remedy}"
        )


def check_names(paths: Iterable[str]) -> None:
    """Our tables are UTF-8, so they could not name a file whose name is not."""
    for path in paths:
        if (shown := os.fsencode(path).decode(errors="backslashreplace")) != path:
            raise HarpError(f"The name {shown} is not UTF-8. Rename the file or its folder.")


def legible(names: pd.Series) -> pd.Series:
    """Names without the invisible marks that would make two of them differ."""
    marked = filter(_INVISIBLE.search, names.unique())
    cleaned = {name: _INVISIBLE.sub("", name).strip() for name in marked}
    return names.replace(cleaned) if cleaned else names


def some(items: Sequence[str] | pd.Series, most: int = 10) -> str:
    """The first few, for a message."""
    first = ", ".join(islice(items, most))
    return f"{first} and {len(items) - most:,} more" if len(items) > most else first


def _neutralise(value: object) -> object:
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return "'" + value
    return value


def _load(path: str | Path) -> bytes:
    """The file's bytes, unpacked."""
    with reading(path):
        size = Path(path).stat().st_size
        content = Path(path).read_bytes() if size <= MAX_BYTES else b""
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise HarpError(f"{path} is cut short or damaged. Copy or download it again.") from None
    if max(size, len(content)) > MAX_BYTES:
        raise HarpError(
            f"{path} is over the limit of {MAX_BYTES // 2**20:,} MiB for a table. "
            "Remove the columns that are not needed, or split it."
        )
    return content


def _as_utf8(content: bytes, path: str | Path) -> bytes:
    if not content:  # UnicodeDammit would log that it cannot decode it
        return content
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if content.startswith(_BINARY) or "\0" in text:
        raise HarpError(f"{path} is a spreadsheet, or holds binary data. Save it as CSV (UTF-8).")
    return text.encode()


def _text(content: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")


def _records(
    content: bytes, separator: str, path: str | Path, after: int
) -> Iterator[tuple[int, list[str]]]:
    """The first line and the cells of each row that is not blank and starts past `after`."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    text = _text(content)
    # Start at line `after` itself, which may be a header that runs over several lines.
    skipped = max(after - 1, 0)
    reader = csv.reader(
        islice(text, skipped, None), delimiter=separator, skipinitialspace=True, strict=True
    )
    line = skipped + 1
    try:
        for raw in reader:
            cells = [
                (cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell).strip()
                for cell in raw
            ]
            if line > after and any(cells):
                yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error:
        raise HarpError(
            f"{path}, line {line}: a quoted cell is not closed, or text follows its closing "
            'quote. Close it, and write a quote inside it as "".'
        ) from None


def _find_header(
    content: bytes, path: str | Path, known: Callable[[str], bool], separators: str
) -> _Header:
    """The separator and row that show most of the `known` columns; failing that, most columns."""
    declared = _SEP_LINE.match(_text(content).read(200))
    rows: list[_Header] = []
    failure = HarpError(f"{path} is empty. It needs a header line, then one line for each row.")
    for separator in declared[1] if declared else separators:
        records = _records(content, separator, path, after=1 if declared else 0)
        try:
            for line, cells in islice(records, _HEADER_WITHIN):
                rows.append(_Header(separator, line, cells))
        except HarpError as error:  # quotes make sense only with the right separator
            failure = error
    if not rows:
        raise failure

    def matches(row: _Header) -> int:
        return len({fold(cell) for cell in row.cells if known(cell)})

    def filled(row: _Header) -> int:
        return sum(map(bool, row.cells))

    best = max(rows, key=lambda row: (matches(row), -row.line, filled(row), len(row.cells)))
    if matches(best):
        return best
    # With no name to go by, a title is a lone first cell above a gap or a much wider row.
    if filled(best) == 1 and best.cells[0]:
        for row in sorted(rows, key=lambda row: (row.line, -filled(row))):
            if row.separator != "|" and filled(row) > 1:
                gap = (row.separator, row.line - 1) not in {other[:2] for other in rows}
                return row if gap or filled(row) > 2 else best
    return best


def _check_columns(names: list[str], required: Sequence[str], where: str, remedy: str) -> None:
    if missing := [name for name in required if name not in names]:
        present = ", ".join(name[:40] for name in names[:20])
        raise HarpError(
            f"{where}: the header has no column {' or '.join(map(repr, missing))}; "
            f"it has: {present}. {remedy}"
        )
    seen: set[str] = set()
    for name in filter(None, names):
        if name in seen:
            raise HarpError(f"{where}: the column {name!r} appears twice. Rename or remove one.")
        seen.add(name)
