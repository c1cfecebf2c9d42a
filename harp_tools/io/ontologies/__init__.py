"""Finds the ontology or hierarchy that a user names, and tells its format."""

import gzip
import re
import zlib
from contextlib import suppress
from pathlib import Path

from harp_core import HarpError
from harp_core.ontology import Ontology
from harp_tools.io.files import blaming, bundled, reading, user_path
from harp_tools.io.ontologies.edges import read_edges
from harp_tools.io.ontologies.obo import Graph, read_obo
from harp_tools.io.progress import Progress
from harp_tools.io.tables import some

__all__ = ["load_ontology"]

_OBO = re.compile(r"\Aformat-version:|^\[Term\]\s*^id:", re.MULTILINE)
# How each starts. The content decides, since a download's suffix is often wrong or missing.
_OTHERS = {
    "OWL or RDF, in Turtle": r"@prefix\s|@base\s|PREFIX\s+\w*:|BASE\s+<|<\w+:[^>\s]+>\s+<\w+:",
    "OWL, in functional syntax": r"(Prefix|Ontology)\(",
    "OWL, in Manchester syntax": r"Prefix:\s+\w*:|Ontology:\s+<",
    "OWL or RDF, in XML": r"(?s:(?=<).*?<(\w+:)?(RDF|Ontology)[\s>])",
    "XML": r"<\?xml",
    "JSON": r'\{\s*"|\[\s*[{\["]',
}
_PAGE = re.compile(r"<!doctype html|<html", re.IGNORECASE)
_COMMENTS = re.compile(r"(\s*#.*)*\s*")


def load_ontology(source: str | Path = "chest", *, progress: Progress | None = None) -> Ontology:
    """The bundled ``chest`` ontology, an OBO file, or a table of ``child, parent`` edges.

    ``progress`` is told what was left out or merged, and the roots if there are several.
    """
    graph = load_graph(source)
    with blaming(source):
        ontology = Ontology(graph.concepts, graph.edges)
    if progress is not None and source != "chest":
        dropped = [f"Dropped {cause}: {count:,}" for cause, count in (+graph.dropped).items()]
        for line in (*dropped, *graph.notes, *root_notes(ontology)):
            progress(f"{source}: {line}")
    return ontology


def load_graph(source: str | Path) -> Graph:
    """What `load_ontology` reads, before it is checked. Other formats are refused by name."""
    path = bundled("data", "chest.obo") if source == "chest" else user_path(source)
    start = _start(path)
    if _PAGE.match(start):
        raise HarpError(f"{path} is a web page. Download the raw file that it shows or links to.")
    for name, pattern in _OTHERS.items():
        if re.match(pattern, start):
            tool = f"`robot convert --input {path.name} --check false --output ontology.obo`"
            raise HarpError(
                f"{path} is {name}, and we read OBO or a table of `child, parent` edges. Download "
                f"the ontology's .obo edition, or convert OWL or OBO Graphs JSON with {tool}."
            )
    is_obo = ".obo" in map(str.lower, path.suffixes) or _OBO.search(start)
    return read_obo(path) if is_obo else read_edges(path)


def root_notes(ontology: Ontology) -> list[str]:
    """A note that lists the roots if there are several, since one may be a misspelt parent."""
    roots = [name for name, up in zip(ontology.names, ontology.parents, strict=True) if not up]
    return [f"There are {len(roots):,} roots: {some(roots)}"] if len(roots) > 1 else []


def _start(path: Path) -> str:
    with reading(path), path.open("rb") as file:
        head = file.read(2**14)
        if head.startswith(b"\x1f\x8b"):
            file.seek(0)
            with suppress(gzip.BadGzipFile, EOFError, zlib.error):  # the reader reports damage
                head = gzip.GzipFile(fileobj=file).read(2**14)
    return _COMMENTS.sub("", head.decode("ascii", "ignore").replace("\0", ""), count=1)
