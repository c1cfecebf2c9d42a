"""Ontologies and hierarchies as they are published, by both readers."""

import gzip

import pytest

from harp_core import HarpError
from harp_tools.ingest.ontology import build_ontology
from harp_tools.io.ontologies import load_ontology

OBO = (
    "format-version: 1.2\n\n[Term]\nid: EX:1\nname: chest disorder ! a comment\nis_a: UPPER:1\n\n"
    "[Term]\nid: EX:2\nname: pneumonia\nis_a: EX:1 ! chest disorder\nrelationship: part_of UP:2\n"
)
EDGES = "n900 n910\nn900  n920\nn910 n911 \n"


@pytest.fixture(params=["load", "build"])
def read(request, tmp_path):
    def read(content, name="edges.txt"):
        (path := tmp_path / name).write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        if request.param == "build":
            built = build_ontology(path, tmp_path / "out.obo")
            return built.ontology, "\n".join(built.report)
        said = []
        return load_ontology(path, progress=said.append), "\n".join(said)

    return read


def pairs(ontology):
    return [edge[:2] for edge in ontology.edges]


@pytest.mark.parametrize("name", ["small.obo", "small.txt"])
def test_edges_to_imported_terms_are_dropped_and_counted(read, name):
    ontology, said = read(OBO, name)
    assert ontology.names == ["chest disorder", "pneumonia"]
    assert pairs(ontology) == [("EX:2", "EX:1")]
    assert "edges to undefined concepts: 2" in said and "roots" not in said


@pytest.mark.parametrize(
    "header", ["parent child", "Parent  Child", "parent,child", "parent\tchild"]
)
def test_edges_separated_by_spaces(read, header):
    ontology, _ = read(f"{header}\n{EDGES}")
    assert pairs(ontology) == [("n910", "n900"), ("n920", "n900"), ("n911", "n910")]


def test_roots_with_two_word_names_are_no_edges(read):
    ontology, said = read("child,parent\nlung mass,\nlung cyst,\n")
    assert not ontology.edges and "2 roots: lung mass, lung cyst" in said


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ('<?xml version="1.0"?>\n<rdf:RDF xmlns:rdf="urn:x">\n</rdf:RDF>', "a.owl", "OWL.*edition"),
        (gzip.compress(b"<Ontology>\n</Ontology>", mtime=0), "a.owl.gz", "OWL.*edition"),
        ("# a comment\n@prefix owl: <urn:x> .", "a.ttl", "Turtle.*edition"),
        ("Prefix(:=<urn:x>)", "a.obo", "functional.*edition"),
        ('\ufeff{\n "graphs": []}', "a.json", "JSON.*edition"),
        ('[{"id": 1}]', "a", "JSON.*edition"),
        ("\n<!DOCTYPE html>\n<html>", "a.obo", "web page"),
        (EDGES, "edges.txt", "add a header above it: `parent child`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "packed",
)
def test_what_we_cannot_read_is_named(read, content, name, cause):
    with pytest.raises(HarpError, match=f"{name}(?: is|, line) .*{cause}"):
        read(content, name)


def test_letter_case_makes_no_second_concept(read):
    ontology, said = read("child,parent\nAnimal,thing\na,animal\nb,Animal\nc,THING\n")
    assert ontology.names == ["thing", "Animal", "a", "b", "c"]
    assert pairs(ontology) == [
        ("Animal", "thing"),
        ("a", "Animal"),
        ("b", "Animal"),
        ("c", "thing"),
    ]
    assert "Animal / animal" in said and "roots" not in said


@pytest.mark.parametrize(
    "lines", ["Turkey,country\nturkey,bird\n", "A,letter\na,letter\n", "fish,Fish\n"]
)
def test_ids_that_the_table_tells_apart_stay_apart(read, lines):
    ontology, said = read("child,parent\n" + lines)
    assert pairs(ontology) == [tuple(line.split(",")) for line in lines.split()]
    assert "kept apart" in said


def test_parents_that_pandas_wrote_as_floats_are_the_same_ids(read):
    ontology, _ = read("child,parent\n1,2.0\n2,3.0\n3,\n")
    assert sorted(pairs(ontology)) == [("1", "2"), ("2", "3")]
