"""From an outside ontology to ours: cleaned, and pruned as in HARP's section 5.3."""

from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from harp_core import HarpError
from harp_core.ontology import Edge, Ontology
from harp_tools.ingest.umls import read_umls
from harp_tools.io.data import Data, load_data
from harp_tools.io.files import blaming, user_path
from harp_tools.io.ontologies import load_graph, root_notes
from harp_tools.io.ontologies.obo import Graph, format_obo
from harp_tools.io.outputs import Output, file_digest
from harp_tools.io.progress import Progress, silent
from harp_tools.io.tables import some, write_table

__all__ = ["Built", "build_ontology"]

MIN_SUPPORT = 50


class Built(NamedTuple):
    """What :func:`build_ontology` wrote, and what it left out."""

    ontology: Ontology  #: As written.
    dropped: dict[str, int]  #: How much was left out, by cause.
    cut: list[Edge]  #: The edges that closed cycles.
    isolated: list[str]  #: The ids of the concepts that are left without an edge.
    report: list[str]  #: All this in sentences, for the caller to show.


def build_ontology(
    source: str | Path,
    out: str | Path,
    *,
    support: str | Path | None = None,
    min_support: int | None = None,
    sources: Collection[str] | None = None,
    semantic_types: Collection[str] | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Built:
    """Write a UMLS folder, OBO file or edge table as an acyclic ``.obo`` or ``.csv``.

    With ``support``, a DATA folder, keep the concepts of at least ``min_support`` (50) training
    rows and their immediate parents. ``sources`` and ``semantic_types`` choose within UMLS.
    Without ``overwrite``, ``out`` replaces only an unedited file that came from the same inputs.
    """
    progress = progress or silent
    target = user_path(out)
    if (suffix := target.suffix.lower()) not in (".obo", ".csv"):
        raise HarpError(f"--out is {out}. End it in .obo, or in .csv for the edges alone.")
    if min_support is not None and support is None:
        raise HarpError("--min-support counts the rows of a data set. Add --support DATA.")
    if (least := MIN_SUPPORT if min_support is None else min_support) < 1:
        raise HarpError(f"--min-support is {least}. Give 1 or more.")
    data = None if support is None else load_data(support, seed=seed, features=False)

    rows = None if data is None else file_digest(data.folder / "rows.csv")
    origin = [_source_digests(source), rows]
    output = Output(out, "ontology", origin=origin, reads=[source, support], overwrite=overwrite)
    with output.file() as draft:  # opened first: a bad place must not cost a long read
        graph = _read(source, sources, semantic_types, progress)
        progress(f"Checking {len(graph.concepts):,} concepts and {len(graph.edges):,} edges")
        with blaming(source):
            ontology, dropped, cut = clean(graph)
        remarks = list(graph.remarks)
        notes: list[str] = []
        if data is not None:
            ontology, remark, notes = _supported(ontology, data, least, seed)
            remarks.append(remark)
        linked = {end for edge in ontology.edges for end in edge[:2]}
        isolated = [concept.id for concept in ontology.concepts if concept.id not in linked]
        progress(f"Writing {out}")
        if suffix == ".obo":
            draft.write_text(format_obo(ontology, dict.fromkeys(remarks)), encoding="utf-8")
        else:
            # A line with no parent keeps an isolated concept in the table.
            lines = [*ontology.edges, *(Edge(key, "", "") for key in isolated)]
            write_table(pd.DataFrame(lines, columns=list(Edge._fields)), draft)
            if any(concept.name != concept.id for concept in ontology.concepts):
                notes.append("A .csv holds ids only. Write a .obo to keep names and synonyms.")

    relations = Counter(edge.relation for edge in ontology.edges)
    report = [*remarks, *(f"Dropped {cause}: {count:,}" for cause, count in dropped.items())]
    if cut:
        report.append(f"Cut to break cycles: {some([f'{e.child} -> {e.parent}' for e in cut])}")
    if isolated:
        report.append(f"Isolated concepts, kept: {len(isolated):,} ({some(isolated)})")
    report += [*graph.notes, *root_notes(ontology), *notes]
    report.append(
        f"Wrote {len(ontology):,} concepts, {relations['is_a']:,} is-a edges "
        f"and {relations['part_of']:,} part-of edges."
    )
    return Built(ontology, dropped, cut, isolated, report)


def clean(graph: Graph) -> tuple[Ontology, dict[str, int], list[Edge]]:
    """The acyclic ontology, the counts of what was dropped, and the edges that closed cycles."""
    dropped = graph.dropped.copy()
    edges: dict[Edge, None] = {}
    for edge in graph.edges:
        if edge.relation not in ("is_a", "part_of"):
            dropped["edges that are neither is_a nor part_of"] += 1
        elif edge.child == edge.parent:
            dropped["self-loops"] += 1
        elif edge in edges:
            dropped["duplicate edges"] += 1
        else:
            edges[edge] = None
    if 0 < len(graph.edges) == dropped["edges that are neither is_a nor part_of"]:
        relations = some(sorted({edge.relation for edge in graph.edges}))
        raise HarpError(
            f"The only relations are {relations}. Write is_a or part_of, or leave blank."
        )
    closing = _closing_pairs(edges)
    cut = sorted(edge for edge in edges if edge[:2] in closing)
    dropped["edges that closed a cycle"] = len(cut)
    return Ontology(graph.concepts, [e for e in edges if e[:2] not in closing]), dict(+dropped), cut


def _source_digests(source: str | Path) -> list[str]:
    """Hash a file, or the three tables that we read in a UMLS release, which holds far more."""
    if source == "chest" or not (path := user_path(source)).exists():
        return []
    if not path.is_dir():
        return [file_digest(path)]
    tables = ("MRCONSO.*", "MRREL.*", "MRSTY.*")
    return [file_digest(piece) for table in tables for piece in sorted(path.rglob(table))]


def _read(
    source: str | Path,
    sources: Collection[str] | None,
    semantic_types: Collection[str] | None,
    progress: Progress,
) -> Graph:
    path = user_path(source)
    if source != "chest" and path.is_dir():
        return read_umls(path, sources, semantic_types, progress)
    if {".rrf", ".zip", ".nlm"} & {suffix.lower() for suffix in path.suffixes}:
        raise HarpError(f"{source} is a single file. For UMLS, give the whole unpacked folder.")
    if sources is not None or semantic_types is not None:
        raise HarpError(
            f"{source} is not a UMLS folder. Check the path, or drop --sources and "
            "--semantic-types."
        )
    progress(f"Reading {source}")
    return load_graph(source)


def _supported(
    ontology: Ontology, data: Data, least: int, seed: int
) -> tuple[Ontology, str, list[str]]:
    """The frequent concepts with their parents, a remark that says so, and notes for the user."""
    train = data.select("train")
    labels = data.labels(ontology)
    counts = np.asarray(labels.matrix[train].sum(axis=0))
    notes = list(data.notes)
    if not data.has_split:
        notes.append(f"rows.csv has no split, so the training rows were drawn with seed {seed}.")
    if labels.unmapped:
        notes.append(
            f"Labels that are not in the ontology: {len(labels.unmapped):,} "
            f"({some(list(labels.unmapped))})"
        )
    if not len(frequent := np.flatnonzero(counts >= least)):
        remedy = "Lower --min-support." if counts.any() else "Prepare it with this ontology."
        problem = (
            f"No concept has {least:,} training rows in {data.folder}; "
            f"the most is {counts.max():,}. {remedy}"
        )
        raise HarpError(" ".join([problem, *notes]))
    kept = sorted({u for v in frequent.tolist() for u in (v, *ontology.parents[v])})
    concepts = [ontology.concepts[v] for v in kept]
    ids = {concept.id for concept in concepts}
    edges = [edge for edge in ontology.edges if edge.child in ids and edge.parent in ids]
    remark = (
        f"Pruned to the {len(frequent):,} concepts with at least {least:,} of the {len(train):,} "
        f"training rows of {data.name}, and {len(kept) - len(frequent):,} immediate parents."
    )
    return Ontology(concepts, edges), remark, notes


def _closing_pairs(edges: Iterable[Edge]) -> set[tuple[str, str]]:
    """The (child, parent) back edges of one depth-first walk, whatever the order of `edges`.

    Each closes a cycle of kept edges, so none could be put back. The walk goes down from the
    roots and the broadest concepts, so the edge to go puts a broad concept under a narrow one.
    """
    children: dict[str, list[str]] = {}
    below = set()
    for child, parent, _ in edges:
        children.setdefault(parent, []).append(child)
        below.add(child)
    starts = sorted(children, key=lambda key: (key in below, -len(children[key]), key))
    graph = nx.DiGraph({parent: sorted(children[parent]) for parent in starts})
    closing, path = set(), set()
    for parent, child, step in nx.dfs_labeled_edges(graph):
        if step == "forward":
            path.add(child)
        elif step == "reverse":
            path.remove(child)
        elif child in path:
            closing.add((child, parent))
    return closing
