"""Folders of images as public sets lay them out."""

import os
import re
from itertools import product

import numpy as np
import pytest
from models import write_dicom
from PIL import Image

from harp_core import HarpError
from harp_tools.explain.labelled import Labelled
from harp_tools.ingest.corpora import prepare
from harp_tools.io.data import load_data
from harp_tools.io.files import bundled
from harp_tools.io.tables import read_table


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    return tmp_path / "photos"


def lay_out(photos, patterns):
    """As in `{train,test}/{cat,dog}`: a file if it has a suffix, else a folder of one."""
    for pattern in patterns.split():
        for parts in product(*(part.split(",") for part in re.split("[{}]", pattern))):
            path = photos / "".join(parts)
            path = path if path.suffix else path / "x.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("never opened")


def run(photos, **options):
    cohort = prepare("folder", photos, photos.parent / "data", **options)
    return read_table(photos.parent / "data/rows.csv"), str(cohort)


def classes(rows):
    return " ".join(sorted(set(rows["label"])))


@pytest.mark.parametrize(
    ("patterns", "labels", "count", "note"),
    [
        ("a_train/a_train/{cat,dog} a_test/a_test/{cat,dog}", "cat dog", 4, ""),
        ("{seg_train,seg_test}/{cat,dog} seg_pred/seg_pred", "cat dog", 4, "out: seg_pred"),
        ("{TrainingData,test2017}/{cat,dog}", "cat dog", 4, ""),
        ("archive/v1/{train,test}/{cat,dog} cover.png", "cat dog", 4, ""),
        ("test_data/{train,test}/{cat,dog}", "cat dog", 4, ""),
        ("{train,test}/{cat,dog} scans/{train,test}/{cat,dog}", "cat dog", 4, "out: scans"),
        ("{cat,dog}/{train,test}", "cat dog", 4, ""),
        ("{train,test}/{bus,train}", "bus train", 4, ""),
        ("{train,test}/images/{cat,dog}", "cat dog", 4, ""),
        ("train/a/{cat,dog} test/b/{cat,dog}", "cat dog", 4, ""),
        ("train/{k1,k2}/images test/images", "? k1 k2", 3, "no label: 1"),
        ("train/{k1,k2}/images test/{k1,k2}", "k1 k2", 4, ""),
        ("{train,test}/{cat,dog,unsorted}", "? cat dog", 6, "no label: 2"),
        ("train/{cat,dog} test/test", "? cat dog", 3, "no label: 1"),
        ("{train,test}/{cat,dog}/{images,masks}", "cat dog", 4, "out: masks"),
    ],
)
def test_a_given_split_is_kept(photos, patterns, labels, count, note):
    lay_out(photos, patterns)
    rows, said = run(photos)
    assert (classes(rows), len(rows)) == (labels, count) and note in said
    tested = rows["id"].str.removeprefix("test_data").str.contains("test")
    assert (rows["split"] == "test").equals(tested)


@pytest.mark.parametrize(
    ("patterns", "labels", "count"),
    [
        ("archive/{cat,dog}", "cat dog", 2),
        ("{bus,train}", "bus train", 2),
        ("{cat,dog,unlabeled,Unsorted,to_label,no-labels}", "? cat dog", 6),
        ("archive/{cat,dog,UnlabelledImages}", "? cat dog", 3),
        ("labeled/{cat,dog} unlabeled/{day1,day2}", "? cat dog", 4),
        ("{benign,tumour_unclassified}", "benign tumour_unclassified", 2),
        ("{valid,invalid}", "invalid valid", 2),
        ("{mask,no_mask}", "mask no_mask", 2),
        ("faces/{mask,no_mask}", "mask no_mask", 2),
        ("set2020/{001,002}", "001 002", 2),
        ("fish/n01440764 dog/n02102040", "n01440764 n02102040", 2),
        ("{pT1,pT2}", "pT1 pT2", 2),
        ("cat/cat dog/dog", "cat dog", 2),
        ("{cat,dog}/scans", "cat dog", 2),
        ("{cat,dog}/{images,masks}", "cat dog", 2),
        ("{images,annotations}/{cat,dog}", "cat dog", 2),
        ("{cat,dog}/{a,a_mask,a_mask_1}.png", "cat dog", 2),
        ("pear/{ok,rust} plum/{ok,canker}", "canker pear/ok plum/ok rust", 4),
        ("{cat,dog}/patient{1,2}", "cat dog", 4),
        ("patient{1,2}/{cat,dog}", "cat dog", 4),
    ],
)
def test_the_classes(photos, patterns, labels, count):
    lay_out(photos, patterns)
    rows, said = run(photos)
    assert (classes(rows), len(rows)) == (labels, count) and "split: random" in said


def test_a_repeated_name_keeps_the_tree_and_classes_need_no_concept(photos):
    lay_out(photos, "{pear,plum}/{ok,rust}")
    assert "reach no concept" in run(photos, ontology=bundled("data/cifar100/hierarchy.csv"))[1]
    assert "reach no concept" not in run(photos)[1]
    parents = read_table(photos.parent / "data/hierarchy.csv").set_index("child")["parent"]
    assert parents[["pear/ok", "plum/ok", "pear"]].tolist() == ["pear", "plum", "(root)"]


@pytest.mark.parametrize(
    ("patterns", "message"),
    [
        ("{train,train_extra,test}/{cat,dog}", "'train' and 'train_extra'"),
        ("{train,unseen}/{cat,dog}", "'train' looks like a split"),
        ("{train,test}", "no two folders"),
        ("{cat,unlabeled}", "no two folders"),
        ("{cat,dog}/{scans,masks}", "'cat/masks'"),
        ("{cat,dog} {cat,dog}/mask", "'cat/mask'"),
        ("{cat,dog}/{xray,mask}", "'cat/mask'"),
        ("{cat,dog}/{frames,seg}", "'cat/seg'"),
        ("{10253,10254}/{0,1}", "'10253'"),
        ("benign/{10253,10254} malignant/{20001,20002}", "'10253'"),
        ("{train,test}/benign/LIDC-0001 train/malignant/LIDC-0002", "'LIDC-0001'"),
        ("{a,b} metadata.parquet", "metadata.parquet"),
        ("{a,b} metadata.jsonl", "metadata.jsonl, line 1"),
        ("{a,b} a/" + os.fsdecode(b"caf\xe9.png"), r"caf\\xe9.png is not UTF-8"),
    ],
    ids=ascii,
)
def test_a_layout_in_doubt_is_refused(photos, patterns, message):
    lay_out(photos, patterns)
    with pytest.raises(HarpError, match=message):
        run(photos)
    assert not (photos.parent / "data").exists()


def test_content_decides_what_is_a_row(photos):
    lay_out(photos, "{fern,moss}/{a.png,b.HEIC} fern/notes.txt")
    Image.new("RGB", (4, 4)).save(photos / "fern/saved.jfif")
    Image.new("RGB", (4, 4)).save(photos / "fern/download", "PNG")
    write_dicom(photos / "moss/IM0", np.zeros((4, 4), np.uint16))
    (photos / "moss/DICOMDIR").write_bytes(bytes(128) + b"DICM")
    rows, said = run(photos)
    assert " ".join(rows["id"]) == "fern/a.png fern/download fern/saved.jfif moss/IM0 moss/a.png"
    assert ".heic (2)" in said and ".txt (1)" in said


@pytest.mark.parametrize("wrapper", ["", "archive/"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("metadata.csv", "file_name,label\n0.png,{}\n1.png,drum\n"),
        ("labels.tsv", "id\timage\tlabel\n1\t0\t{}\n2\t1\tdrum\n"),
        ("metadata.jsonl", '{"file":"0.png","label":"{}"}\n\n{"file":"1.png","label":"drum"}\n'),
    ],
)
def test_a_table_for_each_split(photos, wrapper, name, text):
    lay_out(photos, wrapper + "{train,test}/{0,1}.png")
    for split, label in (("train", "kite"), ("test", "harp")):
        (photos / wrapper / split / name).write_text(text.replace("{}", label))
    rows = run(photos)[0]
    assert rows["concepts"].tolist() == ["harp", "drum", "kite", "drum"]
    assert (rows["split"] == "test").tolist() == [True, True, False, False]


def test_a_split_without_labels_is_unknown_and_one_without_a_table_is_refused(photos):
    lay_out(photos, "{train,test}/0.png")
    (photos / "train/metadata.csv").write_text("file_name,label\n0.png,kite\n")
    with pytest.raises(HarpError, match=r"metadata\.csv labels images"):
        run(photos)
    (photos / "test/metadata.csv").write_text("file_name\n0.png\n")
    assert run(photos)[0]["concepts"].tolist() == ["?", "kite"]


def test_the_tables_of_two_splits_need_one_header_in_any_case(photos):
    lay_out(photos, "{train,test}/0.png")
    (photos / "test/metadata.csv").write_text("file_name,label\n0.png,drum\n")
    (photos / "train/metadata.csv").write_text("FILE_NAME,Label\n0.png,kite\n")
    assert run(photos)[0]["concepts"].tolist() == ["drum", "kite"]
    (photos / "train/metadata.csv").write_text("file_name,class\n0.png,kite\n")
    with pytest.raises(HarpError, match="Give them one header"):
        run(photos)


def test_a_null_label_is_unknown(photos):
    lay_out(photos, "{a,b,c}.png")
    lines = '{"file":"a","label":null}\n{"file":"b"}\n{"file":"c","label":["kite","drum"]}'
    (photos / "metadata.jsonl").write_text(lines)
    assert run(photos)[0]["concepts"].tolist() == ["?", "?", "drum|kite"]


@pytest.mark.parametrize("folder", ["{}/", ""])
def test_the_folders_of_a_tables_images_give_the_split(photos, folder):
    lay_out(photos, "train/{a,b,c}.png test/{d,e,f}.png")
    names = [folder.format("train" if name < "d" else "test") + name for name in "abcdef"]
    (photos / "labels.csv").write_text("file,label\n" + "".join(f"{n}.png,oak\n" for n in names))
    rows = run(photos)[0]
    assert (rows["split"] == "test").equals(rows["image"].str.contains("/photos/test/"))
    assert (run(photos, split="random")[0]["split"] == "test").sum() == 1


@pytest.mark.parametrize("column", ["label", "Finding Labels"])
def test_no_finding_is_a_class(photos, column):
    lay_out(photos, "{a,b,c}.png")
    (photos / "rows.csv").write_text(f"image,{column}\na,No Finding\nb,Edema\nc,Mass\n")
    assert run(photos)[0]["concepts"].tolist() == ["", "Edema", "Mass"]
    for folder in (photos, photos.parent / "data"):
        np.save(folder / "features.npy", np.eye(3))
        task = Labelled.load(folder)
        assert [task.hierarchy.names[v] for v in task.classes] == ["No Finding", "Edema", "Mass"]
    assert load_data(photos.parent / "data").concepts[0] == ()
