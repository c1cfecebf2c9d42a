"""The real QuickUMLS on an invented index. Needs the extra, and spaCy's English model."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

from harp_core import HarpError
from harp_core.ontology import Concept, Ontology
from harp_tools.ingest.reports.matcher import make_matcher

INSTALLED = find_spec("quickumls") and find_spec("en_core_web_sm")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not INSTALLED, reason="needs QuickUMLS")]
TERMS = {
    "C9000001": "lobar blorpitis",
    "C9000002": "snarfoma",
    "C9000003": "wugosis",
    "C9000004": "wugosis",
    "C9000005": "glimmeroma",
    "C9000006": "mild snarfoma",
    "C9000007": "blorpitis",
}
# The ontology's own names match nothing, so every mention must come from the index.
ONTOLOGY = Ontology([Concept(cui, f"name {cui}") for cui in [*list(TERMS)[:4], "C9000007"]], [])


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    import nltk

    home = tmp_path_factory.mktemp("umls")
    names = (f"{c}|ENG|P|L1|PF|S1|Y|A1||||SRC|PT|1|{term}|0|N||\n" for c, term in TERMS.items())
    (home / "MRCONSO.RRF").write_text("".join(names))
    # T190 is not among QuickUMLS's default types.
    (home / "MRSTY.RRF").write_text("".join(f"{cui}|T190|A1|Type|AT1||\n" for cui in TERMS))
    (home / "corpora" / "stopwords").mkdir(parents=True)
    (home / "corpora" / "stopwords" / "english").write_text("a\nthe\nis\nbut\n")
    (home / "index").mkdir()
    command = [sys.executable, "-m", "quickumls.install", "-L", home, home / "index"]
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nltk.data, "path", [str(home)])
        yield home / "index"


def test_our_negation_applies_to_its_spans(index):
    match = make_matcher(ONTOLOGY, "quickumls", index)
    text = "No snarfoma, but lobar blorpitiss. Possible wugosis. A glimmeroma."
    assert match(text) == ({0}, {2}, {1})


def test_only_spans_of_the_ontology_compete(index):
    match = make_matcher(ONTOLOGY, "quickumls", index)
    assert match("Mild snarfoma.").present == {1}
    assert match("Lobar blorpitis.").present == {0}
    assert match("- No wugosis\n- Snarfoma: no\n- Blorpitis") == ({4}, set(), {1, 2})


def test_a_term_is_found_across_the_chunks_of_a_long_clause(index):
    match = make_matcher(ONTOLOGY, "quickumls", index)
    assert match("word " * 999 + "lobar blorpitis and snarfoma").present == {0, 1}


def test_a_missing_index_or_an_ontology_without_cuis_is_refused(index, tmp_path):
    with pytest.raises(HarpError, match="not a QuickUMLS index"):
        make_matcher(ONTOLOGY, "quickumls", tmp_path)
    with pytest.raises(HarpError, match="ontology has none"):
        make_matcher(Ontology([Concept("X", "snarfoma")], []), "quickumls", index)
