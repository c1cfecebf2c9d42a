"""The released corpora, as miniature invented downloads."""

import json
import os
import tarfile
import zipfile
from pathlib import Path

import downloads
import numpy as np
import pandas as pd
import pytest

from harp_core import HarpError
from harp_tools.ingest.corpora import prepare
from harp_tools.io.data import load_data
from harp_tools.io.data.rows import SPLITS
from harp_tools.io.ontologies import load_ontology
from harp_tools.io.tables import read_table

CHEST = load_ontology()


def ids(*names):
    return "|".join(sorted(CHEST.concepts[CHEST.find(name)].id for name in names))


def rows(out, name="rows.csv"):
    return read_table(out / name).set_index("id")


def text_table(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def adds_up(cohort):
    parts = [cohort.kept, *cohort.excluded]
    return cohort.listed[1:] == (sum(p.images for p in parts), sum(p.studies for p in parts))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.mark.parametrize("corpus", ["mimic", "chexpert", "nih", "openi"])
def test_each_corpus_becomes_data(corpus, tmp_path, out):
    source = getattr(downloads, f"write_{corpus}")(tmp_path / "in", 10)
    assert adds_up(prepare(corpus, source, out))
    data = load_data(out, features=False)  # refuses a patient in two splits
    labels = data.labels(CHEST)
    assert set(data.split) == set(SPLITS)
    assert labels.matrix.nnz and not labels.unmapped
    files = [Path(path) for cell in data.rows["image"] for path in cell.split("|")]
    assert all(path.is_absolute() and path.is_file() for path in files)
    record = json.loads((out / "cohort.json").read_text())
    assert record["restricted"] == (corpus in ("mimic", "chexpert"))
    assert record["counts"]["rows"] == len(data.rows)
    assert not any(downloads.MARKER in path.read_text() for path in out.iterdir())


def test_mimic_joins_reports_and_splits_by_id(tmp_path, out):
    prepare("mimic", downloads.write_mimic(tmp_path / "in", 10), out)
    truth, found, mentions = list(downloads.studies(10)), rows(out), rows(out, "mentions.csv")
    assert found["concepts"].tolist() == [ids(*study.findings) for study in truth]
    assert found["split"].tolist() == [study.split.replace("idate", "") for study in truth]
    assert mentions["present"].equals(found["concepts"])
    assert (mentions["negated"] != "").all()


def test_missing_views_reports_and_files_add_up(tmp_path, out):
    source, reports = downloads.write_mimic(tmp_path / "in", 6), tmp_path / "reports"
    with zipfile.ZipFile(source / "mimic-cxr-reports.zip") as archive:
        archive.extractall(reports)
    table = text_table(packed := source / "mimic-cxr-2.0.0-metadata.csv.gz")
    for study, view in {"70000011": "PA", "70000012": "LL", "70000021": ""}.items():
        table.loc[table["study_id"] == study, "ViewPosition"] = view
    table.to_csv(packed.with_suffix(""), index=False)
    packed.unlink()
    next(reports.rglob("s70000022.txt")).unlink()
    next(reports.rglob("s70000031.txt")).write_text(" INDICATION: Cough.\n")
    next(source.rglob("*70000032-pa.jpg")).write_bytes(b"")
    cohort = prepare("mimic", source, out, reports=reports)
    assert {step.name: step.studies for step in cohort.excluded} == {
        "image file absent or empty": 0,
        "view not given": 1,
        "view not frontal": 2,
        "no report": 1,
        "no usable English section in the report": 1,
    }
    assert adds_up(cohort) and len(rows(out)) == 7
    assert rows(out)["image"]["70000011"].count("|") == 1


def test_mimic_without_reports_names_the_way_out(tmp_path, out):
    source = downloads.write_mimic(tmp_path / "in", 3)
    prepare("mimic", source, out)
    (source / "mimic-cxr-reports.zip").unlink()
    with pytest.raises(HarpError, match="--concepts-from chexpert"):
        prepare("mimic", source, out)
    prepare("mimic", source, out, concepts_from="chexpert")
    assert not (out / "mentions.csv").exists()


@pytest.mark.parametrize(
    ("policy", "support", "count"), [("absent", 1, 4), ("present", 2, 4), ("drop", 1, 3)]
)
def test_uncertain_and_blank_labels(policy, support, count, tmp_path, out):
    source = downloads.write_chexpert(tmp_path / "in", 2)
    (source / "valid.csv").unlink()
    table = text_table(source / "train.csv").query("`Frontal/Lateral` == 'Frontal'")
    table = table.assign(Edema=["1.0", "0.0", "-1.0", ""])
    table[table.columns[::-1]].to_csv(source / "train.csv", index=False)
    prepare("chexpert", source, out, uncertain=policy)
    assert (rows(out)["concepts"].str.contains("Edema").sum(), len(rows(out))) == (support, count)
    assert json.loads((out / "cohort.json").read_text())["choices"]["uncertain"] == policy


def test_chexpert_takes_the_released_labels_wherever_they_lie(tmp_path, out):
    batch = downloads.write_chexpert(tmp_path / "in" / "batch 1", 3)
    table = text_table(batch / "train.csv").assign(Fracture="0.0")
    table.to_csv(batch / "train.csv", index=False)
    table.assign(Fracture="1.0").to_csv(other := batch.parent / "train_cheXbert.csv", index=False)
    cohort = prepare("chexpert", batch.parent, out)
    assert "batch 1/train.csv" in str(cohort) and "released" in cohort.concept_source
    assert not rows(out).query("split != 'test'")["concepts"].str.contains("Fracture").any()
    cohort = prepare("chexpert", other, out)
    assert "train_cheXbert.csv" in cohort.concept_source and "released" not in cohort.concept_source
    assert rows(out).query("split != 'test'")["concepts"].str.contains("Fracture").all()


def test_long_steps_report_the_time_left(tmp_path, out, monkeypatch):
    monkeypatch.setattr("harp_tools.io.progress.EVERY", 0)
    said = []
    prepare("mimic", downloads.write_mimic(tmp_path / "in", 3), out, progress=said.append)
    steps = {line.partition(":")[0] for line in said if line.endswith(" left")}
    assert steps == {"Checking images", "Reading reports"}


def test_chexpert_plus_gives_the_same_rows(tmp_path, out):
    source = downloads.write_chexpert(tmp_path / "in", 4)
    prepare("chexpert", source, tmp_path / "classic")
    table = pd.concat(pd.read_csv(source / name) for name in ("train.csv", "valid.csv"))
    table["path_to_image"] = table["Path"].str.partition("/")[2]
    labels = table[["path_to_image", *downloads.CHEXPERT]][::-1]
    labels.to_json(source / "impression_fixed.json", orient="records", lines=True)
    plus = table[["path_to_image"]].assign(report=f"Two\nlines of {downloads.MARKER}.")
    plus.to_csv(source / "df_chexpert_plus_240401.csv", index=False)
    for image in list(source.rglob("*.jpg")):
        image.rename(image.with_suffix(".png"))
    assert prepare("chexpert", source, out).layout == "CheXpert Plus"
    same = ["patient", "split", "concepts"]
    assert rows(out)[same].equals(rows(tmp_path / "classic")[same])
    assert downloads.MARKER not in (out / "rows.csv").read_text()


@pytest.mark.parametrize("name", ["Data_Entry_2017.csv", "sample_labels.csv"])
def test_old_nih_tables(name, tmp_path, out):
    source = downloads.write_nih(tmp_path / "in", 1)
    (source / "Data_Entry_2017_v2020.csv").unlink()
    (source / name).write_text(
        "Image Index,Finding Labels,Patient ID,Patient Age,Patient Sex,View Position,\n"
        "00090001_001.png,Pleural_Thickening|Mass,1,058Y,M,PA,\n"
        "00090001_002.png,No Finding,1,411,M,AP,\n"
    )
    prepare("nih", source, out)
    expected = [["Mass|Pleural_Thickening", "40 to 59"], ["", ""]]
    assert rows(out)[["concepts", "age"]].to_numpy().tolist() == expected


def test_openi_unpacked_and_cut_short(tmp_path, out):
    source = downloads.write_openi(tmp_path / "in", 4)
    packed = source / "NLMCXR_reports.tgz"
    prepare("openi", packed, tmp_path / "packed")
    with tarfile.open(packed) as archive:
        archive.extractall(source, filter="data")
    packed.write_bytes(packed.read_bytes()[:-60])
    with pytest.raises(HarpError, match="cut short"):
        prepare("openi", source, out)
    packed.unlink()
    prepare("openi", source, out)
    assert rows(out).equals(rows(tmp_path / "packed"))
    with pytest.raises(HarpError, match="--views all"):
        prepare("openi", source, out, views="frontal")


def test_openi_from_kaggle(tmp_path, out):
    source = tmp_path / "in"
    names = [f"{uid}_IM-9-1001.dcm.png" for uid in range(1, 5)]
    for name in names:
        downloads.write_image(source / "images" / name, np.random.default_rng(0))
    listed = pd.DataFrame({"uid": range(1, 5), "filename": names, "projection": "Frontal"})
    listed.to_csv(source / "indiana_projections.csv", index=False)
    (source / "indiana_reports.csv").write_text(
        "uid,MeSH,findings,impression\n3,No Indexing,,\n2,normal,,\n1,Cardiomegaly/mild;Blorp,,\n"
    )
    cohort = prepare("openi", source, out)
    assert rows(out)["concepts"].tolist() == [ids("cardiomegaly"), "", "?"]
    assert cohort.unmapped == {"Blorp": 1} and cohort.excluded == [("no labels", 1, 1)]


def test_features_are_never_orphaned(tmp_path, out):
    source = downloads.write_nih(tmp_path / "in", 4)
    prepare("nih", source, out)
    (out / "features.npy").write_bytes(b"hours of work")
    prepare("nih", source, out, split="random")  # the same images, so it may go ahead
    before = {path: path.read_bytes() for path in out.iterdir()}
    next(source.rglob("*.png")).unlink()
    with pytest.raises(HarpError, match="belongs to other rows"):
        prepare("nih", source, out)
    assert {path: path.read_bytes() for path in out.iterdir()} == before
    assert before[out / "features.npy"] == b"hours of work"


@pytest.mark.parametrize(("corpus", "listed"), [("nih", 112_120), ("openi", 7470)])
def test_real_files(corpus, listed, out):
    source = Path(os.environ.get("HARP_SAMPLES", "samples")) / corpus
    if not source.is_dir():
        pytest.skip("needs real downloads: set HARP_SAMPLES to a folder with nih/ and openi/")
    cohort = prepare(corpus, source, out)
    assert cohort.listed.images == listed and adds_up(cohort) and not cohort.unmapped
