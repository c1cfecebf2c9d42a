"""Finds the table that lists a folder's images, or joins those that lie in its subfolders."""

import re
from contextlib import suppress
from pathlib import Path

import pandas as pd

from harp_core import HarpError
from harp_tools.ingest.corpora.classes import HIERARCHY, SUFFIXES
from harp_tools.io.data.columns import candidates
from harp_tools.io.data.listing import Listing, read_lines, read_listing

_TABLE = re.compile(r"[^.].*\.([ct]sv(\.gz)?|jsonl)", re.IGNORECASE)
_UNREAD = re.compile(r"(metadata|labels?)\.(parquet|xlsx?)", re.IGNORECASE)


def only_table(source: Path) -> Path | None:
    """The table at the top of the folder."""
    if source.is_file():
        return source
    tables = sorted(path for path in source.glob("*") if _is_table(path))
    tables = [path for path in tables if path.suffix.lower() != ".jsonl"] or tables
    if len(tables) > 1:
        names = ", ".join(path.name for path in tables[:5])
        raise HarpError(f"{source} holds {names}. Name the table of images with --table.")
    return tables[0] if tables else None


def inner_tables(root: Path, files: list[str]) -> Listing | None:
    """Join the subfolders' tables, or give None if none has labels or reports.

    Each names files from its own folder, as in Hugging Face's imagefolder.
    """
    tables: dict[Path, Listing] = {}
    for path in map(Path, files):
        if _UNREAD.fullmatch(path.name):
            raise HarpError(f"{path} may hold the labels. Save it as CSV, or move it out.")
        if _is_table(path) and _lists_images(path):
            tables[path] = read_listing(path, "image")
    if not any(one.findings or candidates(one.table, "text") for one in tables.values()):
        return None
    folders = {path.parent for path in tables}
    pictures = (Path(file) for file in files if file.lower().endswith(SUFFIXES))
    if len(folders) < len(tables) or any(folders.isdisjoint(file.parents) for file in pictures):
        raise HarpError(
            f"{min(tables)} labels images, but they do not each lie below one such table. Name the "
            "table of images with --table, or move it out to take the folders as the classes."
        )
    parts, labels = [], set()
    headers: dict[str, str] = {}  # by role
    spelt: dict[str, str] = {}  # `Label` in one table is `label` in another
    for path, listing in tables.items():
        part, roles = read_lines(path), listing.roles
        prefix = path.parent.relative_to(root).as_posix()
        for name in {roles["id"], roles["image"]}:
            part[name] = [Path(prefix, cell).as_posix() for cell in part[name]]
        columns = {role: name for role, name in roles.items() if role != "id"}
        if listing.findings and listing.findings.column:
            columns["labels"] = listing.findings.column
        for role, name in columns.items():
            if headers.setdefault(role, name).casefold() != name.casefold():
                raise HarpError(
                    f"{path} has {name!r} where another table has {headers[role]!r}. "
                    "Give them one header."
                )
        parts.append(part.rename(columns=lambda name: spelt.setdefault(name.casefold(), name)))
        if listing.findings:
            labels |= {listing.findings.column, *listing.findings.flags}
    joined = pd.concat(parts, ignore_index=True)
    # A table that lacks the labels, as a test set's may, does not say that there are none.
    joined = joined.fillna({name: "?" if name in labels else "" for name in joined.columns})
    path = root / "*" / min(tables).name
    return read_listing(path, "image", joined.set_axis(joined.index + 2))


def _is_table(path: Path) -> bool:
    return bool(_TABLE.fullmatch(path.name)) and path.name != HIERARCHY


def _lists_images(path: Path) -> bool:
    if path.stem.lower() == "metadata":
        return True
    with suppress(HarpError):  # any other file may be anything
        return bool(candidates(read_lines(path), "image"))
    return False
