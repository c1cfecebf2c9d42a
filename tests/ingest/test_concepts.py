"""Every sentence here is invented."""

import runpy
import sys
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from harp_core import HarpError
from harp_core.ontology import Concept, Ontology
from harp_tools.cli.ingest import concepts
from harp_tools.ingest.reports import extract_concepts
from harp_tools.ingest.reports.matcher import make_matcher, read_mentions
from harp_tools.ingest.reports.sections import findings_text
from harp_tools.io import progress
from harp_tools.io.files import bundled
from harp_tools.io.ontologies import load_ontology
from harp_tools.io.tables import read_table

CHEST = load_ontology()
MATCH = make_matcher(CHEST)


@pytest.mark.parametrize(
    ("text", "present", "uncertain", "negated"),
    [
        ("No pneumothorax", "", "", "pneumothorax"),
        ("No pneumothorax.", "", "", "pneumothorax"),
        ("NO PNEUMOTHORAX", "", "", "pneumothorax"),
        ("No\n pneumothorax", "", "", "pneumothorax"),
        ("No change in the effusion", "effusion", "", ""),
        ("No edema, but there is atelectasis", "atelectasis", "", "edema"),
        ("INDICATION: pneumonia?", "", "", ""),
        ("No edema. Goiter.", "goiter", "", "edema"),
        ("No edema, small goiter", "goiter", "", "edema"),
        ("No 1.5 cm nodule", "", "", "nodule"),
        ("Goiter without edema", "goiter", "", "edema"),
        ("Edema and empyema have resolved", "", "", "edema|empyema"),
        ("Goiter with resolved edema", "goiter", "", "edema"),
        ("The empyema has not resolved", "empyema", "", ""),
        ("Empyema cannot be excluded", "", "empyema", ""),
        ("A bulla may be due to asthma", "bulla", "asthma", ""),
        ("Goiter vs. empyema", "", "goiter|empyema", ""),
        ("No left empyema. Right empyema.", "empyema", "", ""),
        ("Today the heart is markedly enlarged", "cardiomegaly", "", ""),
        ("Today the heart is not enlarged", "", "", "cardiomegaly"),
        ("Pericardial effusion, goiters", "pericardial effusion|goiter", "", ""),
        ("Lung/hilum", "lung|hilum", "", ""),
        ("Surgical clips.", "surgical clip", "", ""),
        ("Mediastinal shift.", "mediastinal shift", "", ""),
        ("Bullet fragments.", "bullet fragment", "", ""),
        ("The sulcus is obscured.", "costophrenic angle blunting", "", ""),
        ("Tracheostomy in place.", "tracheostomy tube", "", ""),
    ],
)
def test_mentions(text, present, uncertain, negated):
    cells = (present, uncertain, negated)
    expected = tuple({CHEST.find(name) for name in cell.split("|") if name} for cell in cells)
    assert MATCH(findings_text(text) or "") == expected


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        ("Wrapped\r\n line.", "Wrapped line."),
        (
            " HISTORY:  old\n \n FINDINGS:  new\n big\n \n IMPRESSION:  mild\n NOTIFICATION: few",
            "new big\n\nmild",
        ),
        ("Indication: old. Findings: new. Impresion: big", "new.\n\nbig"),
        (" WET READ: old\n FINDINGS AND IMPRESSION: new\n LUNGS: big", "new\n\nLUNGS: big"),
        ("INDICATION\nold\nFINDINGS\nnew", "new"),
        (" INDICATION: old\n \n CHEST, TWO VIEWS: new", "new"),
        ("FINDINGS:\nCHEST: old\nIMPRESSION: new", "old\n\nnew"),
        (" INDICATION: old\n \n COMPARISON: new\n \n big", "big"),
        (" INDICATION: old\n \n FINDINGS:\n \n IMPRESSION: ___", None),
        (" \n", None),
        (" HISTORY: Line.\n \n Goiter.\n \n Findings were discussed with Dr. ___ at 10 a.m.",
         "Goiter."),
    ],
)  # fmt: skip
def test_sections(report, expected):
    assert findings_text(report) == expected


def test_any_ontology_serves_and_a_shared_name_is_written_as_an_id(tmp_path):
    (tmp_path / "o.csv").write_text(
        "child,parent,child_name\nA,R,blorp\nB,R,blorp\nC,R,big blorp\n"
    )
    (tmp_path / "r.csv").write_text("id,text\n1,A blorp.\n2,Big blorps.\n")
    found = extract_concepts(tmp_path / "r.csv", tmp_path / "c.csv", ontology=tmp_path / "o.csv")
    assert found["concepts"].tolist() == ["A", "big blorp"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], "goiter"),
        (["--uncertain", "present"], "empyema|goiter"),
        (["--no-negation"], "bulla|goiter"),
    ],
)
def test_command(tmp_path, monkeypatch, flags, expected):
    monkeypatch.setattr(progress, "EVERY", 0.0)
    source, out = tmp_path / "r.csv", tmp_path / "c.csv"
    source.write_text(
        "ID;Text\n007;Goiter. Possible empyema. No bulla.\n2;NAD\n3;HISTORY: goiter\n"
        "4;Kein Pneumothorax.\n5;"
    )
    result = CliRunner().invoke(concepts, [str(source), "--out", str(out), *flags])
    assert out.read_text() == f"id,concepts\n007,{expected}\n2,\n3,?\n4,?\n5,?\n"
    assert "Reading reports: 1 of 5, " in result.stderr and " left" in result.stderr


@pytest.mark.parametrize(
    ("content", "out", "options", "message"),
    [
        ("id,text\n1,a\n1,b", "c.csv", {}, "line 3: the id '1' is also on line 2"),
        ("id,text\n,a", "c.csv", {}, "line 2: the id is blank"),
        ("id,text\n", "c.csv", {}, "no reports"),
        ("id,text\n1,a", "r.csv", {}, "an input of this command"),
        ("id,text\n1,a", "c.csv", {"index": "x"}, "Only the quickumls matcher"),
        ("id,text\n1,a", "c.csv", {"matcher": "quickumls"}, "pip install .*quickumls"),
    ],
)
def test_mistakes_write_nothing(tmp_path, monkeypatch, content, out, options, message):
    monkeypatch.setitem(sys.modules, "quickumls", None)
    (tmp_path / "r.csv").write_text(content)
    with pytest.raises(HarpError, match=message):
        extract_concepts(tmp_path / "r.csv", tmp_path / out, **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == [content]


def test_out_replaces_only_its_own_unedited_table(tmp_path):
    source, out = tmp_path / "r.csv", tmp_path / "c.csv"
    source.write_text("id,text\n1,Possible goiter.\n")
    extract_concepts(source, out)
    extract_concepts(source, out, uncertain="present")
    (tmp_path / "rows.csv").write_text("mine")
    with pytest.raises(HarpError, match="not an earlier"):
        extract_concepts(source, tmp_path / "rows.csv")
    source.write_text("id,text\n2,Asthma.\n")
    with pytest.raises(HarpError, match="other inputs"):
        extract_concepts(source, out)
    assert out.read_text() == "id,concepts\n1,goiter\n"
    arguments = [str(source), "--out", str(out), "--overwrite"]
    CliRunner().invoke(concepts, arguments, catch_exceptions=False)
    assert out.read_text() == "id,concepts\n2,asthma\n"


def test_mentions_are_read_also_with_a_pruned_ontology(tmp_path):
    found, path = MATCH("Goiter. Possible empyema. No bulla."), tmp_path / "mentions.csv"
    ids = [CHEST.concepts[CHEST.find(name)].id for name in ("goiter", "empyema", "bulla")]
    path.write_text(f"id,present,uncertain,negated\na,{','.join(ids)}\nb,?,?,?\n")
    assert read_mentions(path, CHEST) == {"a": found}
    pruned = Ontology([Concept(CHEST.concepts[CHEST.find("bulla")].id, "bulla")], [])
    assert read_mentions(path, pruned) == {"a": (set(), set(), {0})}


def test_the_benchmarks_scoring():
    benchmark = SimpleNamespace(**runpy.run_path(bundled("benchmarks", "concepts.py")))
    codes = "Thickening/apex/pleura;Cardiac Shadow/borderline; Hernia, Hiatal/large"
    assert benchmark.coded_findings(codes) == {"Pleural thickening", "Hernia"}
    assert benchmark.coded_findings("normal") == set()
    assert benchmark.coded_findings("No Indexing") is None
    assert len(benchmark.named_findings(range(len(CHEST)), CHEST)) == 14
    figures = benchmark.agreement([({1, 2, 3}, {1}), ({4}, {5})])
    assert figures == {"precision": 1 / 4, "recall": 1 / 2, "f1": 1 / 3}


def test_the_bundled_mentions_hold_only_ids_for_every_row():
    table = read_table(bundled("data", "openi", "mentions.csv"))
    assert table["id"].tolist() == read_table(bundled("data", "openi", "rows.csv"))["id"].tolist()
    words = {word for cell in table.drop(columns="id").to_numpy().flat for word in cell.split("|")}
    assert words <= {"", "?", *CHEST.index}
