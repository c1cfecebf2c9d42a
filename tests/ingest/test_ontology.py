import random

import networkx as nx
import pytest
from click.testing import CliRunner
from umls import CUI, RELEASE, write_umls

from harp_core import HarpError
from harp_core.ontology import Concept, Edge
from harp_tools.cli.ingest import ontology as command
from harp_tools.ingest.ontology import build_ontology, clean
from harp_tools.io.ontologies import load_ontology
from harp_tools.io.ontologies.obo import Graph


def graph(pairs):
    ids = sorted({str(end) for pair in pairs for end in pair})
    return Graph([Concept(i, i) for i in ids], [Edge(str(a), str(b)) for a, b in pairs])


@pytest.fixture
def full(tmp_path):
    build_ontology(write_umls(tmp_path / "umls"), tmp_path / "full.obo")
    return tmp_path / "full.obo"


@pytest.fixture
def data(tmp_path):
    rows = ["effusion|heart finding|thorax|unheard of,train"] * 50
    rows += ["edema,train"] * 49 + ["edema,test", "edema,val"] * 50
    (tmp_path / "data").mkdir()
    lines = ["id,concepts,split", *(f"{number},{row}" for number, row in enumerate(rows))]
    (tmp_path / "data" / "rows.csv").write_text("\n".join(lines))
    return tmp_path / "data"


@pytest.mark.parametrize("seed", range(5))
def test_no_edge_is_cut_needlessly_and_order_does_not_matter(seed):
    draw = random.Random(seed)
    pairs = [(draw.randrange(25), draw.randrange(25)) for _ in range(80)]
    ontology, dropped, cut = clean(graph(pairs))
    kept = nx.DiGraph([edge[:2] for edge in ontology.edges])
    assert cut and nx.is_directed_acyclic_graph(kept)
    assert all(nx.has_path(kept, edge.parent, edge.child) for edge in cut)
    assert len(ontology.edges) + sum(dropped.values()) == len(pairs)
    assert clean(graph(pairs[::-1]))[2] == cut


def test_a_long_cycle_loses_the_edge_that_points_down_from_the_root():
    pairs = [(v, v + 1) for v in range(5000)] + [(4999, 0)]
    assert clean(graph(pairs))[2] == [Edge("4999", "0")]


def test_support_keeps_frequent_training_concepts_and_their_parents(full, data):
    built = build_ontology(full, full, support=data, overwrite=True)
    ontology = load_ontology(full)
    kept = ["pleural effusion", "heart finding", "thorax", "pleural finding", "chest finding"]
    effusion, heart, thorax, pleural, chest = (CUI[name] for name in kept)
    assert set(ontology.index) == {effusion, heart, thorax, pleural, chest}
    assert set(ontology.edges) == {
        Edge(effusion, pleural),
        Edge(heart, chest),
        Edge(pleural, chest),
    }
    assert built.isolated == [thorax]
    assert "unheard of" in "\n".join(built.report)
    assert RELEASE in full.read_text()


def test_a_table_out_keeps_isolated_concepts(full, data, tmp_path):
    out = tmp_path / "out.csv"
    built = build_ontology(full, out, support=data, min_support=49)
    assert out.read_text().startswith("child,parent,relation\n")
    assert load_ontology(out).index.keys() == built.ontology.index.keys()
    assert {CUI["edema"], CUI["thorax"]} < set(built.ontology.index)


@pytest.mark.parametrize(
    "name, text",
    [
        ("in.csv", "Child;Parent\nb;a\nb;a\na;b\na;a\n"),
        ("in.obo", "[Term]\nid: a\nis_a: b\nis_a: a\n[Term]\nid: b\nis_a: a\nis_a: a\n"),
    ],
)
def test_the_command_reports_what_it_drops(tmp_path, name, text):
    (path := tmp_path / name).write_text(text)
    result = CliRunner().invoke(command, [str(path), "--out", str(path), "--overwrite"])
    assert load_ontology(path).edges == (Edge("b", "a"),)
    for line in ("self-loops: 1", "duplicate edges: 1", "closed a cycle: 1", "a -> b"):
        assert line in result.stderr


def test_the_command_takes_lists_of_types(tmp_path):
    out = tmp_path / "out.obo"
    options = ["--out", str(out), "--semantic-types", "T023, T029", "--semantic-types", "T037"]
    CliRunner().invoke(command, [str(write_umls(tmp_path)), *options])
    assert len(load_ontology(out)) == 6


def test_a_mistake_leaves_the_source_as_it_was(full, data):
    before = full.read_bytes(), sorted(full.parent.iterdir())
    for options, cause in [
        ({"support": data, "min_support": 51}, "the most is 50"),
        ({"support": data, "min_support": 0}, "1 or more"),
        ({"min_support": 5}, "Add --support"),
        ({"sources": ["MSH"]}, "not a UMLS folder"),
        ({"out": full.with_suffix(".owl")}, "End it in"),
        ({"source": data}, "no MRCONSO"),
    ]:
        with pytest.raises(HarpError, match=cause):
            build_ontology(**{"source": full, "out": full, **options}, overwrite=True)
        assert (full.read_bytes(), sorted(full.parent.iterdir())) == before


def test_out_spares_its_source_and_another_sources_result(tmp_path):
    source, out = tmp_path / "edges.csv", tmp_path / "out.csv"
    source.write_text("child,parent\na,b\n")
    with pytest.raises(HarpError, match="an input of this command"):
        build_ontology(source, source)
    assert source.read_text() == "child,parent\na,b\n"
    build_ontology(source, out)
    build_ontology(source, out)
    with pytest.raises(HarpError, match="other inputs"):
        build_ontology("chest", out)
    build_ontology("chest", out, overwrite=True)
    assert "CXR:0001" in out.read_text()
