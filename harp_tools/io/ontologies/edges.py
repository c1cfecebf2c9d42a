"""Tables of `child, parent` edges."""

from itertools import combinations
from pathlib import Path
from unicodedata import normalize

import networkx as nx
import pandas as pd

from harp_core import HarpError
from harp_core.ontology import Concept, Edge, fold
from harp_tools.io.ontologies.obo import Graph
from harp_tools.io.ontologies.ranks import read_ranks
from harp_tools.io.tables import FENCE, check_keys, legible, read_table, some

_ENDS = ("child", "parent")


def read_edges(path: Path) -> Graph:
    """An edge table as it stands, cycles and all. A line with no parent declares a root."""
    table = _table(path)
    names: dict[str, str] = {}
    edges = []
    for line, row in zip(table.index, table.to_dict("records"), strict=True):
        if FENCE.fullmatch(row["child"]):
            raise HarpError(
                f"{path}, line {line}: {row['child']} is a Markdown code fence. "
                "Remove it, and any text that is not the table."
            )
        for end in ("parent", "child"):
            row[end] = normalize("NFC", row[end])  # one concept, however its accents are typed
            if row[end]:
                names[row[end]] = names.get(row[end]) or row.get(f"{end}_name", "")
        if row["parent"]:
            edges.append(Edge(row["child"], row["parent"], _relation(row.get("relation", ""))))
    same, notes = _respellings(names, edges)
    for other, first in same.items():
        name = names.pop(other)
        names[first] = names[first] or name
    edges = [Edge(same.get(c, c), same.get(p, p), relation) for c, p, relation in edges]
    return Graph([Concept(key, name or key) for key, name in names.items()], edges, notes=notes)


def _table(path: Path) -> pd.DataFrame:
    try:
        table = read_table(
            path,
            _ENDS,
            optional=["relation", "child_name", "parent_name"],
            spaced=True,
            remedy="Rename the columns, or if that line is an edge, add a header above it: "
            "`parent child` or `child parent`, in the order of your columns and separated as they "
            "are. If each column is a rank, name them `level1`, `level2` and so on, from the top.",
        )
    except HarpError:
        if (edges := read_ranks(path)) is None:
            raise
        return edges
    if len(table) and len(table.columns) == 2 and (table.iloc[:, 1] == "").all():
        # A header that is separated in one way, typed above edges that are separated in another.
        pairs = [cell.replace(",", " ").split() for cell in table.iloc[:, 0]]
        if all(len(pair) == 2 for pair in pairs):
            left, right = map(set, zip(*pairs, strict=True))
            if left & right or table.columns[0] == "parent":  # else roots with two-word names
                table = pd.DataFrame(pairs, table.index, table.columns, dtype=str)
    for end in _ENDS:
        table[end] = legible(table[end])
    # pandas writes a column of numbers as 2.0 if a root leaves a blank in it.
    if table["child"].str.isdigit().all() and table["parent"].str.fullmatch(r"(\d+\.0)?").all():
        table["parent"] = table["parent"].str.removesuffix(".0")
    check_keys(table["child"], path, unique=False)
    return table


def _relation(text: str) -> str:
    letters = "".join(filter(str.isalpha, text.casefold()))
    return {"": "is_a", "isa": "is_a", "partof": "part_of"}.get(letters, text)


def _respellings(names: dict[str, str], edges: list[Edge]) -> tuple[dict[str, str], list[str]]:
    """The first spelling of each id that is also written in another letter case, and notes."""
    spellings: dict[str, list[str]] = {}
    for key in names:
        spellings.setdefault(fold(key), []).append(key)
    if len(spellings) == len(names):
        return {}, []
    up = nx.DiGraph([edge[:2] for edge in edges])
    up.add_nodes_from(names)

    def distinct(a: str, b: str) -> bool:
        """Whether the table itself tells them apart, as it would Turkey and turkey, or A and a."""
        if names[a] and names[b] and fold(names[a]) != fold(names[b]):
            return True
        if len(a) == 1 or (up[a] and up[b] and not {*map(fold, up[a])} & {*map(fold, up[b])}):
            return True
        return bool(nx.has_path(up, a, b) or nx.has_path(up, b, a))

    same: dict[str, str] = {}
    merged: list[str] = []
    apart: list[str] = []
    for group in (group for group in spellings.values() if len(group) > 1):
        if any(distinct(a, b) for a, b in combinations(group, 2)):
            apart.append(" / ".join(group))
        else:
            merged.append(" / ".join(group))
            same |= dict.fromkeys(group[1:], group[0])
    notes = []
    if merged:
        notes.append(f"Spellings taken as one concept: {some(merged)}")
    if apart:
        notes.append(f"Spelt alike, but kept apart as their places or names differ: {some(apart)}")
    return same, notes
