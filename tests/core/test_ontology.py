from itertools import combinations

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harp_core import HarpError
from harp_core.ontology import Concept, Edge, Ontology, membership


@st.composite
def acyclic(draw):
    """Concepts in an order unrelated to their edges, which may repeat."""
    ids = [f"c{i}" for i in range(draw(st.integers(2, 10)))]
    pairs = draw(st.lists(st.sampled_from(list(combinations(ids, 2))), max_size=25))
    edges = [Edge(*pair, draw(st.sampled_from(["is_a", "part_of"]))) for pair in pairs]
    return [Concept(i, i) for i in draw(st.permutations(ids))], edges


@settings(derandomize=True, deadline=None)
@given(acyclic())
def test_the_graph_agrees_with_networkx(drawn):
    concepts, edges = drawn
    ontology = Ontology(concepts, edges)
    position = {concept.id: v for v, concept in enumerate(concepts)}
    graph = nx.empty_graph(len(concepts), nx.DiGraph)
    graph.add_edges_from((position[child], position[parent]) for child, parent, _ in edges)
    closure = ontology.ancestors.toarray()
    assert sorted(ontology.order) == list(graph)
    for v in graph:
        above = nx.descendants(graph, v)
        assert sorted(ontology.parents[v]) == sorted(graph.successors(v))
        assert set(closure[v].nonzero()[0]) == above
        assert ontology.depth[v] == nx.dag_longest_path_length(graph.subgraph(above | {v}))
        assert above <= set(ontology.order[: ontology.order.index(v)])


def test_find_prefers_ids_to_names_to_synonyms():
    ontology = Ontology(
        [
            Concept("A", "pleural effusion", ("fluid", "shadow")),
            Concept("B", "A", ("pleural effusion", "shadow")),
        ],
        [],
    )
    assert [ontology.find(s) for s in ("A", "b", " Pleural_Effusion", "FLUID")] == [0, 1, 0, 0]
    assert ontology.find("mass") is None
    with pytest.raises(HarpError, match="A, B"):
        ontology.find("shadow")


def test_from_edges_takes_relations():
    ontology = Ontology.from_edges([("b", "a"), ("c", "b", "part_of")])
    assert ontology.names == ["a", "b", "c"]
    assert ontology.edges == (Edge("b", "a", "is_a"), Edge("c", "b", "part_of"))


@pytest.mark.parametrize(
    "ids, edges, cause",
    [
        ("", [], "no concepts"),
        ("aa", [], "twice"),
        ("a", ["ab"], "'b'"),
        ("a", ["aa"], "a → a"),
        ("abc", ["ab", "bc", "ca"], "a → b → c → a"),
    ],
)
def test_a_broken_graph_is_refused(ids, edges, cause):
    with pytest.raises(HarpError, match=cause):
        Ontology([Concept(i, i) for i in ids], [Edge(*edge) for edge in edges])


def test_membership_ignores_repeats_and_keeps_empty_rows():
    assert membership([[2, 0, 2], []], 3).toarray().tolist() == [[True, False, True], [False] * 3]
