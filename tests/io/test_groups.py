"""A split that we draw keeps a patient's rows together, by each route to one."""

import numpy as np
import pandas as pd
import pytest

from harp_core import HarpError
from harp_tools.ingest.corpora import prepare
from harp_tools.io.data import load_data
from harp_tools.io.files import bundled

WHO = np.arange(20).repeat(4)
ROWS = pd.DataFrame({"image": [f"r{n}.png" for n in range(80)], "label": ["cat", "dog"] * 40})


def spelt(*forms):
    return [forms[n % len(forms)].format(who + 1, n=n) for n, who in enumerate(WHO)]


def write_images(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("never opened")


def whole(data, names):
    rows = pd.DataFrame({"patient": data.patients, "split": data.split}, data.rows["id"])
    each = rows.loc[list(names)].groupby(WHO).nunique()
    return (each == 1).all(axis=None) and rows["patient"].nunique() == 20


@pytest.fixture(params=["rows.csv", "prepare"])
def load(request, tmp_path):
    def load(table):
        table.to_csv(tmp_path / "rows.csv", index=False)
        if request.param == "rows.csv":
            return load_data(tmp_path, features=False)
        write_images(tmp_path, table["image"])
        prepare("folder", tmp_path, tmp_path / "out")
        return load_data(tmp_path / "out", features=False)

    return load


@pytest.mark.parametrize(
    "columns",
    [
        {"case_id": WHO, "slice_no": np.arange(80) % 7},
        {"donor": spelt("D{}", "d-{:03}")},
        {"lesionId": WHO, "site_id": np.arange(80) % 7},
        {"Patient Name": ["abcdefghijklmnopqrst"[who] * 2 for who in WHO]},
        {"patient": spelt("{}", "{:04}", "{}.0")},
        {"patient": spelt("P{}", "p_{:03}")},
        {"patient": spelt("{}", ""), "study_id": np.arange(80) // 2},
        {"patient": np.arange(80), "case": WHO},
        {"patient": np.arange(80) // 2, "MRN": WHO},
        {"patient": WHO, "case_id": np.arange(80) % 4},
        {"study_id": np.arange(80) // 2, "donor_id": WHO},
        {"Hospital Number": WHO, "hospital_id": np.arange(80) % 7},
        {"source_patient": WHO},
        {"eid": WHO},
        {"name": ["abcdefghijklmnopqrst"[who] * 2 for who in WHO]},
        {"image": spelt("img/{:05}/{n}.png")},
        {"image": spelt("pt{}_scan{n}.png")},
        {"image": spelt("case1/sub-{:02}/{n}.png")},
        {"image": spelt("{:04}_{n}.png")},
    ],
    ids=" ".join,
)
def test_patients_stay_whole(load, columns):
    table = ROWS.assign(**columns)
    assert whole(load(table), table["image"])


@pytest.mark.parametrize(
    "columns",
    [
        {"site_id": WHO, "age": WHO, "patient_position": WHO, "visit_no": np.arange(80) % 3},
        {"label": spelt("n{}"), "species_name": WHO, "image": spelt("n{}_{n}.png")},
        {"label": spelt("pT{}"), "image": spelt("pT{}/{n}.png")},
        {"patient": np.arange(80), "lesion_id": WHO},
    ],
    ids=" ".join,
)
def test_what_names_no_patient_groups_nothing(load, columns):
    assert len(set(load(ROWS.assign(**columns)).patients)) == 80


def test_ids_that_tie_everything_together_are_refused(load):
    with pytest.raises(HarpError, match="'scan_id' and 'shot_no' may each tell the patient"):
        load(ROWS.assign(scan_id=WHO, shot_no=np.arange(80) % 7))


@pytest.mark.parametrize("top", ["", "train/"])
def test_patients_in_the_names_of_a_class_folders_files(tmp_path, top):
    """Beside a given split too, as its validation rows are drawn."""
    names = spelt(top + "cat/pt{}_scan{n}.png", top + "dog/PT{:02}_scan{n}.png")
    write_images(tmp_path / "in", names)
    prepare("folder", tmp_path / "in", tmp_path / "out")
    data = load_data(tmp_path / "out", features=False)
    assert whole(data, names) and "val" in data.split


def test_a_class_number_that_opens_most_names_is_no_patient(tmp_path):
    rows = pd.read_csv(bundled("data", "imagenette", "rows.csv")).drop(columns="split")
    rows.assign(label=rows["label"].factorize()[0]).to_csv(tmp_path / "rows.csv", index=False)
    assert len(set(load_data(tmp_path, features=False).patients)) == len(rows)
