"""Slips in typed or pasted files, which must not pass in silence."""

from unicodedata import normalize

import pytest

from harp_core import HarpError
from harp_tools.ingest.reports import extract_concepts
from harp_tools.io.data import load_data
from harp_tools.io.ontologies import load_ontology

COMPOSED, DECOMPOSED = (normalize(form, "œdème") for form in ("NFC", "NFD"))


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def test_a_code_fence_is_no_concept(write):
    table = "```csv\nchild,parent\na,b\n```\n"
    assert load_ontology(write("h.csv", table)).names == ["b", "a"]
    with pytest.raises(HarpError, match=r"line 4: .* code fence"):
        load_ontology(write("h.csv", table + "That is all.\n"))


def test_accents_match_however_they_are_typed(write, tmp_path):
    path = write("h.csv", f"child,parent\n{COMPOSED},root\nmild,{DECOMPOSED}\n")
    assert (ontology := load_ontology(path)).names == ["root", COMPOSED, "mild"]
    write("rows.csv", f"id,concepts\na,{COMPOSED}\nb,{DECOMPOSED.upper()}\n")
    data = load_data(tmp_path, features=False)
    assert data.labels().matrix.shape == (2, 1) and not data.labels(ontology).unmapped
    reports = write("r.csv", f"id,text\na,An {DECOMPOSED}.\n")
    found = extract_concepts(reports, tmp_path / "c.csv", ontology=path)
    assert found["concepts"].tolist() == [COMPOSED]


@pytest.mark.parametrize("load", [load_data, load_ontology])
def test_a_tilde_without_its_slash(load):
    with pytest.raises(HarpError, match="~no-such-user"):
        load("~no-such-user/x.obo")
