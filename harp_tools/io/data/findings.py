"""Which columns of a table hold its labels, and what they say of each line."""

import re
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from harp_core.ontology import fold
from harp_tools.io.data import flags
from harp_tools.io.data.cells import NO_FINDING, Names, is_finding, is_list, is_prose, read_cells
from harp_tools.io.data.columns import ABOUT, candidates, key
from harp_tools.io.tables import legible, some

# Names that promise labels. One such as `diagnosis` or `class` may only describe the rows.
_PLAINLY_LABELS = ("label", "concept", "findinglabel")
_ANSWERS = re.compile("value|(is)?(present|positive)|presence|status|answer|label|confidence")


class Findings(NamedTuple):
    present: list[Names | None]  #: None where unknown.
    notes: list[str]
    uncertain: list[Names] | None = None  #: Only columns of flags can tell.
    column: str | None = None  #: The column of names, if that is where they come from.
    flags: Names = ()  #: Else the columns of flags.

    def cells(self) -> list[str]:
        """`present`, as a `concepts` column holds it."""
        return ["?" if row is None else "|".join(row) for row in self.present]


def read_findings(
    table: pd.DataFrame, taken: set[str], path: Path, *, reports: bool
) -> Findings | None:
    """The labels outside the `taken` columns. With `reports`, a `findings` column may be text."""
    named = [name for name in candidates(table, "labels") if _holds_names(table, name, reports)]
    column = next(iter(named), None)
    notes: list[str] = []
    if column not in ("concepts", "label"):
        free = [n for n in table.columns if n not in taken and not n.startswith("Unnamed: ")]
        ticked = _flag_columns(table, free)
        if ticked and (column is None or _flags_win(table, ticked, column)):
            return _from_flags(table, ticked, free, path)
        if column is not None:
            notes.append(f"The concepts come from the column {column!r}.")
            if unused := [*named[1:], *ticked]:
                notes[0] += f" Remove it to take them from: {some(unused)}."
    if column is None:
        return None
    return Findings(read_cells(table[column], path, notes), notes, column=column)


def read_answers(table: pd.DataFrame, path: Path) -> Findings | None:
    """A long table, in which each line names a concept and says whether the image has it."""
    answers = [n for n in table.columns if _ANSWERS.fullmatch(key(n)) and flags.is_flags(table[n])]
    named = (n for n in candidates(table, "labels") if _holds_names(table, n, False))
    if not answers or not (column := next((n for n in named if n not in answers), None)):
        return None
    notes = [f"The concepts come from the column {column!r}, where {answers[0]!r} says 1 or yes."]
    values = flags.read_flags(table, answers[:1])[:, 0].tolist()
    lines = list(zip(read_cells(table[column], path, notes), values, strict=True))
    present = [None if v == flags.UNKNOWN else row if v == flags.YES else () for row, v in lines]
    uncertain = [row if row and v == flags.UNCERTAIN else () for row, v in lines]
    return Findings(present, notes, uncertain, column)


def _holds_names(table: pd.DataFrame, name: str, reports: bool) -> bool:
    if name in ("concepts", "label"):
        return True
    cells = set(table[name].unique()) - {""}
    if key(name).startswith(_PLAINLY_LABELS):
        return reports or not flags.is_flags(table[name])
    if not cells or flags.is_flags(table[name]) or is_prose(table[name]):
        return False
    if reports and key(name) == "findings":  # a terse report has no sentences either
        listed = any("|" in cell or is_list(cell) for cell in cells)
        return listed or all(fold(cell) in NO_FINDING or is_finding(cell) for cell in cells)
    # Beside reports, such a column only describes them.
    return not (reports and candidates(table, "text") and key(name) != "finding")


def _flag_columns(table: pd.DataFrame, free: list[str]) -> list[str]:
    ticked = [n for n in free if not ABOUT.fullmatch(key(n)) and flags.is_flags(table[n])]
    worded = {name for name in ticked if flags.is_worded(table[name])}
    if len(worded) == len(ticked):
        return ticked
    # Beside labels of 0 and 1, yes and no more often answer something else, such as `smoker`.
    return [name for name in ticked if name not in worded or is_finding(name)]


def _flags_win(table: pd.DataFrame, ticked: list[str], column: str) -> bool:
    """Whether the labels come from the `ticked` columns of flags, and not the `column` of names."""
    if not (numeric := [name for name in ticked if not flags.is_worded(table[name])]):
        return not key(column).startswith(_PLAINLY_LABELS) and all(map(is_finding, ticked))
    listed = {fold(name) for cell in table[column].unique() for name in cell.split("|")}
    listed -= {"", "?", *NO_FINDING}
    if listed <= set(map(fold, numeric)):
        return True
    if key(column).startswith(_PLAINLY_LABELS):
        return False
    return any(map(is_finding, numeric)) or not any(map(is_finding, listed))


def _from_flags(table: pd.DataFrame, ticked: list[str], free: list[str], path: Path) -> Findings:
    values = flags.read_flags(table, ticked)
    names = legible(pd.Series(ticked)).to_numpy(object)
    note = f"With no 'concepts' column, the 0/1 columns are the concepts: {', '.join(ticked)}."
    if (values == flags.BLANK).any():
        note += " Blank and n/a cells count as 0."
    if left := [name for name in free if name not in ticked]:
        note += f" Not taken: {', '.join(left)}."
    notes = [note]
    for name in (name for name in left if not ABOUT.fullmatch(key(name))):
        if flags.is_flags(table[name]):
            notes.append(f"{name!r} holds yes and no. If it is a concept too, write 1 and 0.")
        elif (line := flags.stray_line(table[name])) is not None:
            notes.append(
                f"{name!r} is no concept, as line {line} of {path.name} holds "
                f"{table[name][line][:40]!r}. If it should be, write 1, 0, -1 or nothing there."
            )
    unknown = (values == flags.UNKNOWN).any(axis=1).tolist()
    present = [tuple(names[row]) for row in values == flags.YES]
    uncertain = [tuple(names[row]) for row in values == flags.UNCERTAIN]
    known = [None if doubt else row for row, doubt in zip(present, unknown, strict=True)]
    return Findings(known, notes, uncertain, flags=tuple(ticked))
