"""Tells OBO from an edge table, and names the formats that we do not read."""

import gzip
import re
import zlib
from contextlib import suppress
from pathlib import Path

from harp_core import HarpError
from harp_tools.io.files import reading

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


def is_obo(path: Path) -> bool:
    """False for what may be a table. Any other format is refused by its name."""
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
    return ".obo" in map(str.lower, path.suffixes) or bool(_OBO.search(start))


def _start(path: Path) -> str:
    with reading(path), path.open("rb") as file:
        head = file.read(2**14)
        if head.startswith(b"\x1f\x8b"):
            file.seek(0)
            with suppress(gzip.BadGzipFile, EOFError, zlib.error):  # the reader reports damage
                head = gzip.GzipFile(fileobj=file).read(2**14)
    return _COMMENTS.sub("", head.decode("ascii", "ignore").replace("\0", ""), count=1)
