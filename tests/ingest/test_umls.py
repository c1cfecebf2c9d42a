import gzip

import pytest
from umls import CUI, MARKER, RELEASE, name_row, relation_row, write_umls

from harp_core import HarpError
from harp_core.ontology import Concept, Edge
from harp_tools.ingest import umls
from harp_tools.ingest.ontology import build_ontology
from harp_tools.ingest.umls import read_umls
from harp_tools.io.ontologies import load_ontology

A, B, C, D = list(CUI.values())[:4]


@pytest.fixture
def meta(tmp_path):
    return write_umls(tmp_path / "umls") / "META"


def append(path, *rows):
    path.write_bytes(path.read_bytes() + "".join(rows).encode())


def test_a_release_becomes_an_obo_file_that_names_it(meta, tmp_path):
    build_ontology(meta.parent, tmp_path / "out.obo")
    ontology = load_ontology(tmp_path / "out.obo")
    assert (len(ontology), len(ontology.edges), ontology.depth.max()) == (20, 18, 2)
    assert all(name.endswith(MARKER) for name in ontology.names)
    assert ontology.concepts[ontology.find("effusion")].id == CUI["pleural effusion"]
    assert Edge(CUI["lung"], CUI["thorax"], "part_of") in ontology.edges
    assert f"remark: UMLS release {RELEASE}" in (tmp_path / "out.obo").read_text()
    assert read_umls(meta) == read_umls(meta.parent) == read_umls(tmp_path)


@pytest.mark.parametrize(
    "rel, rela, edges",
    [
        ("CHD", "isa", [Edge(B, A)]),
        ("PAR", "inverse_isa", [Edge(A, B)]),
        ("RO", "part_of", [Edge(B, A, "part_of")]),
        ("RB", "has_regional_part", [Edge(A, B, "part_of")]),
        ("CHD", "", [Edge(B, A)]),
        ("PAR", "", [Edge(A, B)]),
        ("CHD", "branch_of", []),
        ("RO", "", []),
    ],
)
def test_a_row_says_what_the_second_concept_is_to_the_first(meta, rel, rela, edges):
    (meta / "MRREL.RRF").write_text(relation_row(A, rel, B, rela))
    assert read_umls(meta).edges == edges


def test_mirrors_loops_cycles_and_suppressed_rows_are_dropped_and_counted(meta, tmp_path):
    (meta / "MRREL.RRF").write_text(
        relation_row(A, "CHD", B, "isa")
        + relation_row(B, "PAR", A, "inverse_isa")
        + relation_row(A, "CHD", B, "", sab="MSH")
        + relation_row(B, "CHD", C, "isa")
        + relation_row(C, "CHD", A, "isa")
        + relation_row(D, "CHD", D, "isa")
        + relation_row(A, "CHD", D, "isa", suppress="O")
        + relation_row(A, "CHD", D, "isa", sab="OTHER")
        + relation_row("C9999999", "CHD", D, "isa")
    )
    built = build_ontology(meta, tmp_path / "out.obo")
    assert built.ontology.edges == (Edge(B, A), Edge(C, B))
    assert built.cut == [Edge(A, C)]
    assert built.dropped == {
        "mirrored edges": 1,
        "duplicate edges": 1,
        "self-loops": 1,
        "suppressed relations": 1,
        "relations to concepts not chosen": 1,
        "edges that closed a cycle": 1,
    }


def test_names_are_live_english_and_of_the_chosen_sources_and_types(meta):
    new = "C9000099"
    append(meta / "MRSTY.RRF", f"{new}|T121|A9|Invented|AT9||\n")
    append(
        meta / "MRCONSO.RRF",
        name_row(new, "étranger", lat="FRE", preferred=True),
        name_row(new, "elsewhere", sab="OTHER", preferred=True),
        name_row(new, '5" tube'),
        name_row(new, '5" Tube (physical object)', tty="FN"),
        name_row(new, "NA"),
        name_row(new, "AS", tty="AB"),
        name_row(new, "retired", suppress="O"),
    )
    assert new not in [concept.id for concept in read_umls(meta).concepts]
    assert read_umls(meta, None, ["t121"]).concepts == [Concept(new, '5" tube', ("NA",))]
    assert read_umls(meta, ["all"], ["all"]).concepts[-1].name == "elsewhere"


def test_gzip_pieces_may_be_cut_anywhere(meta, monkeypatch):
    append(meta / "MRCONSO.RRF", name_row(A, "é" * 40))
    whole = read_umls(meta)
    for path in list(meta.iterdir()):
        content = path.read_bytes().replace(b"\n", b"\r\n")
        path.unlink()
        for letters, part in (("aa", content[:-20]), ("ab", content[-20:])):
            (meta / f"{path.name}.{letters}.gz").write_bytes(gzip.compress(part))
    monkeypatch.setattr(umls, "_BLOCK", 37)
    messages = []
    assert read_umls(meta, progress=messages.append) == whole
    assert any("%" in message for message in messages)


@pytest.mark.parametrize(
    "name, content, cause",
    [
        ("other", b"", "no MRREL.RRF"),
        ("MRREL.RRF", b"\nC9000001|A9|SC", "line 2"),
        ("MRREL.RRF", b"\xff\n", "not UTF-8"),
        ("MRREL.RRF.gz", gzip.compress(b"text")[:-9], "cut short"),
        ("MRREL.RRF.ab.gz", b"", "lacks MRREL.RRF.aa.gz"),
    ],
    ids=["missing", "truncated", "binary", "damaged", "piece"],
)
def test_a_damaged_release_is_refused(meta, name, content, cause):
    (meta / "MRREL.RRF").unlink()
    (meta / name).write_bytes(content)
    with pytest.raises(HarpError, match=cause):
        read_umls(meta)


def test_a_choice_that_the_release_lacks_lists_what_it_has(meta):
    with pytest.raises(HarpError, match=r"--sources.*no SNOMED\. .*SNOMEDCT_US"):
        read_umls(meta, ["snomed"])
    with pytest.raises(HarpError, match=r"--semantic-types.*no T999.*T047"):
        read_umls(meta, None, ["T047", "T999"])
