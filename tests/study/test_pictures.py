"""The pictures show what they say, and save to the same bytes."""

from xml.etree import ElementTree

import numpy as np
import pytest
import torch

from harp_core import poincare
from harp_tools.io.ontologies import load_ontology
from harp_tools.study.display import diagrams, page, prose


def picture():
    codes = {"Fragmented": np.eye(7), "Concentrated": np.eye(7)[[0, 1] * 3]}
    return diagrams.fragments(np.eye(4), codes)


def test_equal_atoms_are_counted_and_an_svg_keeps_its_text():
    words = set(ElementTree.fromstring(page.saved(picture(), "svg")).itertext())
    assert {"7 atoms", "2 atoms"} <= words


@pytest.mark.parametrize("form", ["png", "svg", "pdf"])
def test_a_figure_is_saved_the_same_way_twice(form):
    assert page.saved(picture(), form) == page.saved(picture(), form)


def test_the_layout_puts_each_concept_at_its_depth_and_no_two_in_one_place():
    graph = load_ontology("chest")
    points, parent = diagrams.layout(graph, step=0.5)
    away = poincare.distance(points, torch.zeros(2, dtype=points.dtype))
    assert np.allclose(away, 0.5 * graph.depth, atol=1e-6)
    assert len(points.unique(dim=0)) == len(graph)
    assert all(p in graph.parents[v] for v, p in enumerate(parent) if p >= 0)


def test_a_users_title_stays_text():
    assert prose.introduced("*mine*") == r"\*mine\*"
