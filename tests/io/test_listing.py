"""The one reader of a user's table, by both routes: `rows.csv` and `harp prepare folder`."""

import csv
import io
from collections import Counter
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harp_core import HarpError
from harp_tools.ingest.corpora import prepare
from harp_tools.io.data import load_data
from harp_tools.io.files import bundled


def write(place, table, name="rows.csv"):
    folder = Path(mkdtemp(dir=place))
    (folder / name).write_bytes(table.encode())
    return folder


def as_rows(place, table):
    data = load_data(write(place, table), features=False)
    return data, " ".join(data.notes)


def as_folder(place, table, **options):
    folder = write(place, table, "table.csv")
    for name in "abcdefgh":
        (folder / f"{name}.png").write_text("never opened")
    cohort = prepare("folder", folder, folder / "out", **options)
    return load_data(folder / "out", features=False), " ".join(cohort.notes)


@pytest.fixture(params=[as_rows, as_folder])
def read(request, tmp_path):
    return lambda table: request.param(tmp_path, table)


def concepts(data):
    pairs = sorted(zip(data.rows["id"], data.concepts, strict=True))
    return ["?" if row is None else "|".join(sorted(row)) for _, row in pairs]


def groups(data):
    return sorted(sorted(ids) for _, ids in data.rows["id"].groupby(data.patients))


@pytest.mark.parametrize(
    ("table", "note"),
    [
        ("image,concepts\na,edema|mass\nb,mass\nc,\n", ""),
        ("image,labels,sex\na,edema|mass,0\nb,mass,1\nc,,1\n", "column 'labels'"),
        ("Image Index,Finding Labels\na,edema|mass\nb,mass\nc,No Finding\n", "'Image Index' as"),
        ("ImageID,Labels\na,\"['edema', ' mass']\"\nb,['mass']\nc,[]\n", "'ImageID' as"),
        ('image,label\na,"[""edema"",""mass""]"\nb,"(\'mass\',)"\nc,[ ]\n', ""),
        ("image,label\na,['edema' 'mass']\nb,{'mass'}\nc,set()\n", ""),
        ('image,label\na,"[edema, mass]"\nb,[mass]\nc,[]\n', ""),
        ("image,concepts\na,edema;mass\nb,mass\nc,\n", "';' is taken to join"),
        ('filename,finding,survival\na,"edema, mass",Y\nb,mass,N\nc,No Finding,\n', "survival"),
        ("image,findings\na,edema|mass\nb,mass\nc,\n", "column 'findings'"),
        ("image,edema,mass\na,YES,Y\nb,no,yes\nc,N,NO\n", "edema, mass"),
        ("image,edema,mass,Sex\na,1.00,1,1\nb,0.00,1.0,0\nc,0,0,0\n", "Not taken: Sex"),
        ("image,edema,mass\na,1,1\nb,-1.0,1\nc,n/a,NaN\n", "n/a cells count as 0"),
        ("image,edema,mass,smoker\na,1,yes,yes\nb,0,yes,no\nc,0,no,no\n", "'smoker' holds yes"),
        ("image,edema,mass\na,1E+00,\uff11\nb,(1),1\nc,1-,0\n", "edema, mass"),
        ("image,edema,mass,age\na,1,1,3\nb,0,1,4\nc,0,0,5\n", "Not taken: age"),
        ("image,edema,mass,cyst\na,1,1,1\nb,0,1,o\nc,0,0,0\n", "line 3"),
        ("image,concepts\na,edema\u200b|mass\nb,\ufeffmass\nc,\n", ""),
        (
            "image_id,class_name,class_id,rad_id,x_min\na,edema,0,R1,10\nb,mass,1,R1,5\n"
            "a,mass,1,R2,30\na,No finding,,R3,\nc,No finding,,R1,\nc,No finding,,R2,\n",
            "6 lines make 3 rows",
        ),
        ("Image,edema,mass\na,1,1\nImage,edema,mass\nb,0,1\nc,0,0\n", ""),  # two files, joined
        ("image,rad_id,edema,mass\na,1,1,0\na,2,0,1\nb,1,0,1\nb,2,0,1\nc,1,0,0\n", "5 lines"),
        ("patientId,x,edema,mass\na,264.0,1,0\na,562.0,0,1\nb,3,0,1\nc,,0,0\n", "'patientId'"),
    ],
)
def test_the_ways_that_labels_are_written(read, table, note):
    data, notes = read(table)
    assert concepts(data) == ["edema|mass", "mass", ""]
    assert note in notes


@pytest.mark.parametrize("name", ["tench, Tinca tinca", "Hernia; small"])
def test_a_name_may_hold_a_separator(read, name):
    data, notes = read(f'image,label\na,"{name}"\nb,hernia\n')
    assert concepts(data) == [name, "hernia"] and "taken as one name" in notes


@pytest.mark.parametrize(
    "name", ["Patient ID", "patient_id", "PatientID", "patientid", "subject_id", "Subject", "MRN"]
)
def test_patients_stay_whole(read, name):
    data, notes = read(f"image,{name}\na,1\nb,1\nc,2\nd,3\ne,3\n")
    assert groups(data) == [["a", "b"], ["c"], ["d", "e"]]
    assert f"{name!r} as the patient" in notes
    with pytest.raises(HarpError, match=r"'1' is in train.* in test"):
        read(f"image,{name},split\na,1,train\nb,1,test\n")


@pytest.mark.parametrize(
    ("table", "note"),
    [
        ("image,donor,split\na,x,train\nb,x,test\n", "Values of 'donor'"),
        ("image,who,split\na,x,train\nb,x,test\n", "may leak"),
        ("image,patient_id,subject_id,split\na,1,7,train\nb,2,7,test\n", "Values of 'subject_id'"),
        ("image,patient,split\na,007,train\nb,7.0,test\n", "spell them alike"),
        ("image,patient,split\na,P1,train\nb,p1,test\n", "spell them alike"),
        ("image,subject,split\na,dog,train\nb,dog,test\n", "Values of 'subject'"),
        ("image,patient\na,1\nb,\n", "no patient"),
    ],
)
def test_a_possible_leak_is_named(read, table, note):
    assert note in read(table)[1]


def test_patients_are_read_from_the_corporas_paths(tmp_path):
    paths = [f"train/patient0000{n // 2}/study{n}/view1_frontal.jpg" for n in range(4)]
    data, _ = as_rows(tmp_path, "Path\n" + "\n".join(paths))
    assert data.patients.tolist() == [0, 0, 1, 1] and data.rows["image"].tolist() == paths


@pytest.mark.parametrize("column", ["split", "Set Id", "partition"])
def test_split_names(read, column):
    data, _ = read(f"image,{column}\na,Training\nb,dev\nc,testing\nd,hold-out\n")
    assert data.has_split and data.split.tolist() == ["train", "val", "test", "test"]


@pytest.mark.parametrize("column", ["view", "Projection", "View Position", "ViewPosition"])
def test_view_names(tmp_path, column):
    table = f"image,{column}\na,PA\nb,AP Supine\nc,AP_horizontal\nd,L\ne,pa\nf,lateral decubitus\n"
    data, notes = as_folder(tmp_path, table + "g,Frnotal\n", views="all")
    assert Counter(data.rows["view"]) == {"frontal": 4, "lateral": 1, "other": 2}
    assert "'lateral decubitus' (1)" in notes and "'Frnotal' (1)" in notes


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("image,patient,label\na,1,edema\na,2,mass\n", r"line 3: .* line 2, but its patient"),
        ("image,split,label\na,train,edema\na,test,mass\n", "but its split"),
        ("image,label\na,\"['edema', 'ma\"\n", "line 2: .* cut short"),
        ('image,labels\na,"[1, 0, 0]"\nb,"[1, 0, 0]"\n', "line 2: .* names no concept"),
        ("image,labels\na,[0. 1. 0.]\nb,[0. 1. 0.]\n", "line 2: .* names no concept"),
    ],
)
def test_refusals(read, table, message):
    with pytest.raises(HarpError, match=message):
        read(table)


def test_lines_merge_only_if_the_features_have_one_row_for_them(tmp_path):
    folder = write(tmp_path, "id,label\nb,edema\na,mass\nb,mass\n")
    np.save(folder / "features.npy", np.ones((2, 2)))
    assert load_data(folder).concepts == [("edema", "mass"), ("mass",)]
    np.save(folder / "features.npy", np.ones((3, 2)))
    with pytest.raises(HarpError, match="line 4: the id 'b' is also on line 2"):
        load_data(folder)


def test_findings_in_sentences_are_reports(tmp_path):
    table = "image,findings,smoker\na,There is edema.,yes\nb,No edema.,no\n"
    data, _ = as_folder(tmp_path, table)
    assert [len(row) for row in data.concepts] == [1, 0] and "smoker" in data.rows


@pytest.mark.parametrize(
    ("table", "wanted"),
    [
        ("id,labels,mass,edema\na,edema|mass,1,1\nb,,0,0\n", [("mass", "edema"), ()]),
        ("id,diagnosis,edema\na,heart failure,1\nb,asthma,0\n", [("edema",), ()]),
        ("id,person,path,text\na,1,0,1\nb,1,0,1\n", [("person", "text")] * 2),
        ("id,concepts\na,No Finding\nb,[CLS]\nc,x\n", [("No Finding",), ("[CLS]",), ("x",)]),
    ],
)
def test_concepts_that_dictionaries_have_stored_stay(tmp_path, table, wanted):
    assert as_rows(tmp_path, table)[0].concepts == wanted


def test_a_column_that_groups_nothing_leaves_the_fingerprint(tmp_path):
    tables = ("id,Patient ID\na,3\nb,2\nc,1\n", "id\na\nb\nc\n")
    assert len({as_rows(tmp_path, table)[0].fingerprint for table in tables}) == 1


@pytest.mark.parametrize(
    "table", sorted(bundled("data").glob("*/rows.csv")), ids=lambda p: p.parts[-2]
)
def test_the_bundled_sets_need_no_notes(table):
    assert load_data(table.parent, features=False).notes == ()


FINDINGS = ["edema", "mass", "pleural effusion"]
LAYOUTS = {
    "bars": lambda found: [["|".join(found)]],
    "list": lambda found: [[repr(found)]],
    "boxes": lambda found: [[name] for name in found] or [[""]],
    "0/1": lambda found: [[f"{name in found:.2f}" for name in FINDINGS]],
    "yes/no": lambda found: [["YES" if name in found else "NO" for name in FINDINGS]],
}


@settings(max_examples=10, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(st.integers(1, 4), st.lists(st.sampled_from(FINDINGS), unique=True)),
        min_size=1,
        max_size=8,
    ),
    st.sampled_from(list(LAYOUTS)),
    st.sampled_from(["image", "Image Index", "image_id", "filename"]),
    st.sampled_from(["patient", "Patient ID", "subject_id"]),
    st.sampled_from(["concepts", "Finding Labels", "labels", "class_name"]),
    st.sampled_from(",;\t"),
)
def test_the_two_routes_agree(tmp_path_factory, images, layout, image, patient, labels, separator):
    writer = csv.writer(text := io.StringIO(), delimiter=separator)
    writer.writerow([image, patient, *(FINDINGS if "/" in layout else [labels])])
    for name, (who, found) in zip("abcdefgh", images, strict=False):
        writer.writerows([name, who, *cells] for cells in LAYOUTS[layout](found))
    place = tmp_path_factory.getbasetemp()
    one, other = (route(place, text.getvalue())[0] for route in (as_rows, as_folder))
    assert concepts(one) == concepts(other) == ["|".join(sorted(found)) for _, found in images]
    assert groups(one) == groups(other) and len(groups(one)) == len({who for who, _ in images})


@pytest.mark.parametrize("header", ["finding,present", "label,value", "finding,label"])
@pytest.mark.parametrize(("yes", "no"), [("1", "0"), ("yes", "no")])
def test_a_long_table_says_which_of_its_names_are_present(read, header, yes, no):
    lines = f"a,edema,{yes}\na,mass,{no}\nb,edema,{no}\nb,mass,{yes}\nc,mass,{no}\nc,edema,-1\n"
    data, said = read(f"image,{header}\n{lines}")
    assert concepts(data) == ["edema", "mass", ""]
    assert f"where {header.split(',')[1]!r} says 1 or yes" in said
