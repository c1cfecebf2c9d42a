"""A hierarchy with a column for each rank."""

import pytest

from harp_core import HarpError
from harp_tools.io.ontologies import load_ontology


def read(tmp_path, text):
    (tmp_path / "ranks.csv").write_text(text.replace(" ", "\n"))
    graph = load_ontology(tmp_path / "ranks.csv")
    return {f"{edge.child}>{edge.parent}" for edge in graph.edges}


@pytest.mark.parametrize(
    "text",
    [
        "kingdom,family,species animal,corvid,rook animal,corvid,jay animal,gull,gull plant,,larch",
        "Species;Family;Kingdom rook;corvid;animal jay;corvid;animal ;gull;animal larch;;plant",
        ",L1,L2,L3 0,animal,corvid,rook 1,animal,corvid,jay 2,animal,gull, 3,plant,larch,",
    ],
)
def test_ranks_in_either_order_with_gaps(tmp_path, text):
    edges = "rook>corvid jay>corvid corvid>animal gull>animal larch>plant"
    assert read(tmp_path, text) == set(edges.split())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("coarse,fine bird,rook bird,jay bird,other fish,eel fish,other", "'other' on line 6"),
        ("realm,kin,sort animal,corvid,rook animal,corvid,jay", "name them `level1`"),
        ("kingdom,kin,species animal,corvid,rook animal,corvid,jay", "name them `level1`"),
    ],
)
def test_a_doubtful_table_is_refused(tmp_path, text, message):
    with pytest.raises(HarpError, match=message):
        read(tmp_path, text)
