"""A user's own folder, and the command."""

import pytest
from click.testing import CliRunner

from harp_core import HarpError
from harp_tools.audit.inputs import other_columns
from harp_tools.cli.ingest import prepare as command
from harp_tools.ingest.corpora import prepare
from harp_tools.io.data import load_data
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


@pytest.mark.parametrize("name", ["rows.csv", "mentions.csv", "cohort.json"])
def test_an_edit_is_replaced_only_with_overwrite(source, tmp_path, name):
    run(source, "image,report\na,Edema.\n")
    table = "image,report\na,Edema.\nb,No edema.\n"
    assert len(run(source, table)[1]) == 2  # the download has grown
    edited = (path := tmp_path / "out" / name).read_text() + "\n"
    path.write_text(edited)
    with pytest.raises(HarpError, match=f"{name} was edited.*--overwrite"):
        run(source, table)
    assert path.read_text() == edited
    run(source, table, overwrite=True)
    assert path.read_text() != edited


@pytest.mark.parametrize("how", ["option", "out", "ward"])
def test_the_mark_outlasts_preparing_again(source, tmp_path, how):
    if how != "option":
        (tmp_path / how).mkdir(exist_ok=True)
        (tmp_path / how / "cohort.json").write_text('{"restricted": true}')
    run(source, "image\na\n", restricted=how == "option")
    assert run(source, "image\nb\n", overwrite=True)[0].restricted
    assert load_data(tmp_path / "out", features=False).restricted
    assert str(tmp_path) not in (tmp_path / "out/cohort.json").read_text()


@pytest.mark.parametrize("studies", [12, 2])
def test_a_study_is_not_written_as_a_known_patient(source, studies):
    lines = [f"{n},s{n % studies},east\n" for n in range(24)]
    for n in range(24):
        (source / f"{n}.png").write_text("never opened")
    splits = []
    for column, named in (("study_id", False), ("patient", True)):
        _, rows = run(source, f"image,{column},site\n" + "".join(lines), unit="image")
        data = load_data(source.parent / "out", features=False)
        assert ("east" in other_columns(data, None)["site"]) == named
        assert rows["patient"].nunique() == studies
        splits.append(rows["split"].tolist())
    assert splits[0] == splits[1]
