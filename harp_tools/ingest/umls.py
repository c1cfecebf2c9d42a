"""A UMLS release in Rich Release Format, streamed: only the chosen concepts are held."""

import codecs
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, product
from pathlib import Path
from string import ascii_lowercase

from harp_core import HarpError
from harp_core.ontology import Concept, Edge, fold
from harp_tools.io.files import reading
from harp_tools.io.ontologies.obo import Graph
from harp_tools.io.progress import Progress, silent

#: SNOMED CT for findings and devices, MeSH for everyday wordings, the FMA for part-of edges.
SOURCES = ("SNOMEDCT_US", "MSH", "FMA")
SEMANTIC_TYPES = (
    *("T017", "T022", "T023", "T024", "T029", "T030", "T031"),  # anatomy and body substances
    *("T019", "T020", "T190"),  # anatomical abnormalities
    *("T033", "T037", "T046", "T047", "T184", "T191"),  # findings, injuries, diseases, tumours
    "T074",  # devices
)

_BLOCK = 2**22
_WIDTHS = {"MRCONSO": 18, "MRREL": 16, "MRSTY": 6, "MRDOC": 4}
# Reports are matched without letter case, so "ALL" or "AS" would be found in every one.
_ABBREVIATIONS = {"AA", "AB", "ACR"}
_SNOMED_TAG = re.compile(r" \([a-z /]+\)$")
# One bit for each way of stating an edge. A row says what CUI2 is to CUI1.
_IS_A, _PART_OF, _BROADER = 0b11, 0b1100, 0b110000
_SECOND_IS_CHILD = 0b010101
_BY_RELA = {"isa": 1, "inverse_isa": 2}
for _kind in ("", "regional_", "constitutional_", "systemic_"):
    _BY_RELA |= {f"{_kind}part_of": 4, f"has_{_kind}part": 8}
_BY_REL = {"CHD": 16, "PAR": 32}  # MeSH leaves RELA blank


def read_umls(
    folder: Path,
    sources: Collection[str] | None = None,
    semantic_types: Collection[str] | None = None,
    progress: Progress = silent,
) -> Graph:
    """The English concepts of these sources (SAB) and types (TUI), with is-a and part-of edges.

    None chooses the radiology defaults, and `["all"]` everything.
    """
    meta = _locate(folder)
    for table in ("MRSTY", "MRCONSO", "MRREL"):  # fail now, and not minutes in
        if not _pieces(meta, table):
            raise HarpError(f"{meta} has no {table}.RRF. Unpack the whole release there.")
    vocabularies, types = _choice(sources, SOURCES), _choice(semantic_types, SEMANTIC_TYPES)
    release = _release(meta)
    dropped: Counter[str] = Counter()

    typed, seen_types = set(), set()
    for row in _rows(meta, "MRSTY", progress):
        seen_types.add(row[1])
        if types is not None and row[1] in types:
            typed.add(row[0])
    if semantic_types is not None:
        _check_choice(types, seen_types, "--semantic-types", meta)
    rows = _rows(meta, "MRCONSO", progress)
    concepts, seen = _concepts(rows, vocabularies, None if types is None else typed, dropped)
    del typed
    if sources is not None:
        _check_choice(vocabularies, seen, "--sources", meta)
    if not concepts:
        raise HarpError(
            f"{meta} has no English concept of the chosen sources and types. Change "
            f"--semantic-types, or choose --sources among {', '.join(sorted(seen))}."
        )
    edges = _edges(_rows(meta, "MRREL", progress), vocabularies, concepts, dropped)
    used = "all" if vocabularies is None else ", ".join(sorted(vocabularies & seen))
    remark = (
        f"UMLS release {release}; sources {used}; semantic types "
        f"{'all' if types is None else ', '.join(sorted(types))}. The UMLS licence applies."
    )
    return Graph(concepts, edges, [remark], dropped)


def _choice(given: Collection[str] | None, default: Collection[str]) -> set[str] | None:
    chosen = {name.upper() for name in (default if given is None else given)}
    return None if "ALL" in chosen else chosen


def _check_choice(chosen: set[str] | None, seen: set[str], option: str, meta: Path) -> None:
    if missing := sorted((chosen or set()) - seen):
        raise HarpError(
            f"{option}: {meta} has no {', '.join(missing)}. Choose among {', '.join(sorted(seen))}."
        )


def _concepts(
    rows: Iterator[list[str]],
    sources: set[str] | None,
    typed: set[str] | None,
    dropped: Counter[str],
) -> tuple[list[Concept], set[str]]:
    """The concepts in order of id, and every source that has English names."""
    # One string for each concept takes a third of the memory of a list. No field holds a `|`.
    texts: dict[str, str] = {}
    ranks: dict[str, int] = {}
    seen = set()
    for row in rows:
        if row[1] != "ENG":
            continue
        cui, source, text = row[0], row[11], row[14].strip()
        seen.add(source)
        if (sources is not None and source not in sources) or not text:
            continue
        if typed is not None and cui not in typed:
            continue
        if row[16] != "N":
            dropped["suppressed names"] += 1
        elif row[12] in _ABBREVIATIONS:
            dropped["abbreviations"] += 1
        else:
            if row[12] == "FN":
                text = _SNOMED_TAG.sub("", text)  # no report says "(disorder)"
            # UMLS's preferred name may belong to a source that was not chosen: take the nearest.
            rank = 4 * (row[2] == "P") + 2 * (row[4] == "PF") + (row[6] == "Y")
            if rank > ranks.get(cui, -1):
                ranks[cui] = rank
                texts[cui] = f"{text}|{texts.get(cui, '')}"
            else:
                texts[cui] += f"{text}|"
    concepts = []
    for cui in sorted(texts):
        spellings: dict[str, str] = {}
        for text in texts.pop(cui).split("|")[:-1]:
            spellings.setdefault(fold(text), text)
        name, *synonyms = spellings.values()
        concepts.append(Concept(cui, name, tuple(sorted(synonyms))))
    return concepts, seen


def _edges(
    rows: Iterator[list[str]],
    sources: set[str] | None,
    concepts: list[Concept],
    dropped: Counter[str],
) -> list[Edge]:
    index = {concept.id: v for v, concept in enumerate(concepts)}
    stated: dict[int, int] = {}  # child · V + parent → the ways in which rows state it
    count = 0
    for row in rows:
        bit = _BY_RELA.get(row[7]) if row[7] else _BY_REL.get(row[3])
        if bit is None or (sources is not None and row[10] not in sources):
            continue
        first, second = index.get(row[0]), index.get(row[4])
        if first is None and second is None:
            continue
        if row[14] != "N":
            dropped["suppressed relations"] += 1
        elif first is None or second is None:
            dropped["relations to concepts not chosen"] += 1
        elif first == second:
            dropped["self-loops"] += 1
        else:
            child, parent = (second, first) if bit & _SECOND_IS_CHILD else (first, second)
            key = child * len(concepts) + parent
            stated[key] = stated.get(key, 0) | bit
            count += 1
    edges = []
    mirrored = 0
    for key in sorted(stated):
        child, parent = divmod(key, len(concepts))
        ways = stated[key]
        # "Broader" may mean either relation, so it is is-a only where no source says which.
        kinds = {"is_a": _IS_A, "part_of": _PART_OF} if ways & ~_BROADER else {"is_a": _BROADER}
        for relation, both in kinds.items():
            if ways & both:
                edges.append(Edge(concepts[child].id, concepts[parent].id, relation))
                mirrored += ways & both == both
    dropped["mirrored edges"] = mirrored
    dropped["duplicate edges"] = count - mirrored - len(edges)
    return edges


def _locate(folder: Path) -> Path:
    for pattern in ("", "META/", "*/META/"):
        releases = sorted({path.parent for path in folder.glob(f"{pattern}MR*.RRF*")})
        if len(releases) > 1:
            raise HarpError(f"{folder} holds several releases. Give one, such as {releases[-1]}.")
        if releases:
            return releases[0]
    raise HarpError(
        f"{folder} has no MRCONSO.RRF, in itself or under META. Unpack the UMLS download "
        "(its .nlm files are zip archives), and give the folder that holds the RRF files."
    )


def _release(meta: Path) -> str:
    """The release's name, which an ontology records, since ids merge between releases."""
    for row in _rows(meta, "MRDOC", silent):
        if row[:2] == ["RELEASE", "umls.release.name"]:
            return row[3]
    named = re.findall(r"20\d\dA[A-D]", "/".join(meta.resolve().parts[-2:]).upper())
    return named[-1] if named else "unknown"


def _pieces(meta: Path, table: str) -> list[Path]:
    for name in (f"{table}.RRF", f"{table}.RRF.gz"):
        if (meta / name).is_file():
            return [meta / name]
    stem = f"{table}.RRF.[a-z][a-z]"
    # A piece may have been unpacked beside its archive.
    pieces = {p.name.split(".")[2]: p for end in (".gz", "") for p in meta.glob(stem + end)}
    expected = list(map("".join, product(ascii_lowercase, repeat=2)))[: len(pieces)]
    if missing := [letters for letters in expected if letters not in pieces]:
        raise HarpError(f"{meta} lacks {table}.RRF.{missing[0]}.gz. Unpack the whole release.")
    return [pieces[letters] for letters in expected]


def _rows(meta: Path, table: str, progress: Progress) -> Iterator[list[str]]:
    """The fields of each line. There is no quoting, and every line ends in `|`."""
    width, blocks = _WIDTHS[table], _blocks(_pieces(meta, table), table, progress)
    for number, line in enumerate(chain.from_iterable(blocks), 1):
        if len(row := line.split("|")) == width + 1:
            yield row
        elif line.strip():
            raise HarpError(
                f"{meta / table}.RRF, line {number}: {len(row) - 1} fields, and not {width}. "
                "The file is cut short or is not in RRF format. Unpack or download it again."
            )


def _blocks(pieces: list[Path], table: str, progress: Progress) -> Iterator[list[str]]:
    """Runs of whole lines. The pieces of a table may be cut in the middle of one."""
    total, done, shown = sum(piece.stat().st_size for piece in pieces), 0, 0
    progress(f"Reading {table} ({total / 1e6:,.0f} MB)")
    decoder, rest = codecs.getincrementaldecoder("utf-8-sig")(), ""
    for piece in pieces:
        with reading(piece, "Check the file."), piece.open("rb") as raw:
            stream = gzip.GzipFile(fileobj=raw) if piece.suffix == ".gz" else raw
            try:
                while block := stream.read(_BLOCK):
                    *lines, rest = (rest + decoder.decode(block)).split("\n")
                    yield lines
                    if len(rest) > 2**22:
                        raise HarpError(f"{piece} is not text. Unpack or download it again.")
                    if shown < (tenths := 10 * (done + raw.tell()) // total) < 10:
                        shown = tenths
                        progress(f"  {table} {10 * tenths}%")
            except UnicodeDecodeError:
                raise HarpError(f"{piece} is not UTF-8. Unpack it again.") from None
            except (gzip.BadGzipFile, EOFError, zlib.error):
                raise HarpError(f"{piece} is cut short or damaged. Download it again.") from None
            done += raw.tell()
    yield [rest]
