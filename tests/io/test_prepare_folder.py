"""A user's own folder, and the command."""

import pytest
from click.testing import CliRunner

from harp_core import HarpError
from harp_tools.cli.prepare import prepare as command
from harp_tools.io.corpora import prepare
from harp_tools.io.ontologies import load_ontology
from harp_tools.io.tables import read_table

CHEST = load_ontology()
EDEMA = CHEST.concepts[CHEST.find("edema")].id


@pytest.fixture
def source(tmp_path):
    (tmp_path / "ward" / "scans").mkdir(parents=True)
    for name in "abc":
        (tmp_path / "ward" / "scans" / f"{name}.png").write_bytes(b"never opened")
    return tmp_path / "ward"


def run(source, table, **options):
    (source / "list.csv").write_text(table)
    cohort = prepare("folder", source, source.parent / "out", **options)
    return cohort, read_table(source.parent / "out" / "rows.csv")


def test_paths_subgroups_and_prose(source):
    table = f"File;Patient ID;Edema;site;note\nscans\\a.png;1;1;x;{'word ' * 20}\nB;2;-1;y;\nz;3;;;"
    cohort, rows = run(source, table)
    assert list(rows) == ["id", "patient", "split", "image", "concepts", "site"]
    assert rows["concepts"].tolist() == ["Edema", ""]
    assert (cohort.title, cohort.excluded) == ("ward", [("image file absent or empty", 1, 1)])


def test_reports_are_matched_and_not_copied(source):
    _, rows = run(source, "image,report\na,There is edema zyxwv.\nb,No edema.\n")
    assert rows["concepts"].tolist() == [EDEMA, ""]
    assert "zyxwv" not in rows.to_csv()


def test_a_label_table_maps_and_drops(source, tmp_path):
    (labels := tmp_path / "map.csv").write_text("Label;Concept\nwet;edema\nblurry;\n")
    cohort, rows = run(source, "image,concepts\na,WET\nb,blurry|blorp\nc,?\n", labels=labels)
    assert rows["concepts"].tolist() == [EDEMA, "blorp", "?"]
    assert cohort.unmapped == {"blorp": 1} and "--labels" in str(cohort)


def test_study_rows_join_their_images(source):
    table = "image,patient,study,label\na,p,1,edema\nb,p,1,mass\nc,q,1,\n"
    _, rows = run(source, table, unit="study")
    assert rows[["id", "concepts"]].to_numpy().tolist() == [["p_1", "edema|mass"], ["q_1", ""]]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("image,patient,split\na,p,train\nb,p,test\n", {}, "'p' is in train and in test"),
        ("image\na\na\n", {}, "line 3"),
        ("name\na\n", {}, "no column 'image'"),
        ("image\n", {}, "list no images"),
        ("image\nz\n", {}, "--images"),
        ("image\na\n", {"split": "official"}, "no official split"),
        ("image\na\n", {"matcher": "quickumls"}, "no report is read"),
    ],
)
def test_mistakes_write_nothing(source, table, options, message):
    with pytest.raises(HarpError, match=message):
        run(source, table, **options)
    assert not (source.parent / "out").exists()


def test_a_users_own_rows_are_not_replaced(source):
    (source / "rows.csv").write_text("image\na\n")
    with pytest.raises(HarpError, match="another folder"):
        prepare("folder", source, source)


def test_the_command_prints_the_cohort(source, tmp_path):
    (source / "list.csv").write_text("image,view\na,PA\nb,LL\n")
    result = CliRunner().invoke(command, ["folder", str(source), "--out", str(tmp_path / "out")])
    assert result.exit_code == 0 and "view not frontal" in result.output
