"""Tables with a column for each rank, such as `kingdom, family, species`."""

import re
from itertools import groupby, pairwise
from pathlib import Path
from unicodedata import normalize

import pandas as pd

from harp_core import HarpError
from harp_core.ontology import fold
from harp_tools.io.tables import legible, read_table

_RANK = re.compile(
    r"(sub|super|infra|[ _-])*"
    r"(domain|kingdom|phylum|division|class|order|family|tribe|genus|species|breed|variety"
    r"|category|group|type|chapter|section|coarse|fine|level|rank|tier|l)"
    r"([ _-]?(\d+|name|label))?",
    re.IGNORECASE,
)


def read_ranks(path: Path) -> pd.DataFrame | None:
    """Its `child, parent` edges; None unless every column is headed as a rank.

    The ranks may run from the top down or from the bottom up. A blank cell skips a rank.
    """
    try:
        table = read_table(path, hint=lambda name: bool(_RANK.fullmatch(name)))
    except HarpError:
        return None
    table = table.drop(columns="Unnamed: 0", errors="ignore")  # row numbers from pandas or R
    if len(table.columns) < 2 or not all(map(_RANK.fullmatch, table.columns)):
        return None
    table = table.apply(legible)
    readings = _edges(table), _edges(table.iloc[:, ::-1])
    edges = min(readings, key=lambda reading: len(_with_two_parents(reading)))
    if len(doubtful := _with_two_parents(edges)):
        raise HarpError(
            f"{path} has a column for each rank, but {doubtful['child'].iloc[0]!r} on line "
            f"{doubtful.index[0]} has another place further up. Fill in every rank above it, and "
            "give different concepts different names; or write `child, parent` lines."
        )
    return edges


def _edges(table: pd.DataFrame) -> pd.DataFrame:
    """The edges, indexed by line, if the top rank comes first. A root's parent is blank."""
    lines: list[int] = []
    edges: list[tuple[str, str]] = []
    for line, *cells in table.itertuples(name=None):
        names = [name for name, _ in groupby(normalize("NFC", cell) for cell in cells if cell)]
        edges += pairwise(["", *names])
        lines += [line] * len(names)
    return pd.DataFrame(edges, pd.Index(lines), ["parent", "child"], "str").drop_duplicates()


def _with_two_parents(edges: pd.DataFrame) -> pd.DataFrame:
    folded = edges.map(fold)
    return edges[folded.duplicated("child") & ~folded.duplicated()]
