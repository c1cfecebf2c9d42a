"""Reports count patients, however the table names them and whoever made the split."""

import numpy as np
import pandas as pd
import pytest

from harp_tools.audit import audit_folder, compare
from harp_tools.io.data import load_data

WHO = np.arange(48).repeat(12)
ROWS = np.arange(len(WHO))
WAYS = {
    "case_id": {"case_id": WHO},
    "patient_name": {"patient_name": [f"Jane Secret{p}" for p in WHO]},
    "spellings": {"patient": [f"{p:0{1 + row % 12}d}" for row, p in enumerate(WHO)]},
    "file names": {"id": [f"pt{p}_scan{row}.png" for row, p in enumerate(WHO)]},
}


def write(folder, **columns):
    """Half of the patients are test. Atom 2 follows the site, and atom 3 a single patient."""
    sick = ROWS % 2 == 1
    rows = {
        "id": [f"r{row}" for row in ROWS],
        "split": np.where(WHO < 24, "train", "test"),
        "label": np.where(sick, "edema", "mass"),
        "sex": np.where(WHO % 4 < 2, "F", "M"),
        "site": np.where(WHO % 2, "east", "west"),
        "remark": [f"Mrs Secret{p} is unwell." for p in WHO],
        "born": 777000 + np.minimum(WHO, 40),
    }
    pd.DataFrame(rows | columns).to_csv(folder / "rows.csv", index=False)
    codes = np.c_[sick, ~sick, WHO % 2, WHO == 30].astype(np.float32)
    np.save(folder / "codes.npy", codes)
    np.save(folder / "other.npy", codes[:, :3])


def audited(folder, **options):
    found = audit_folder(
        folder, folder / "out", codes=folder / "codes.npy", probes=False, **options
    )
    written = "".join(path.read_text() for path in (folder / "out").glob("*.*"))
    assert "Secret" not in written
    assert not found.tracks["value"].str.contains("777").any()
    return found


@pytest.mark.parametrize("way", WAYS)
def test_a_given_split_still_counts_patients(tmp_path, way):
    write(tmp_path, **WAYS[way])
    assert audited(tmp_path).summary["patients"] == 24
    codes = [tmp_path / "codes.npy", tmp_path / "other.npy"]
    assert compare(tmp_path, tmp_path / "both", codes=codes, probes=False).summary["patients"] == 24
    # Stored dictionaries hold a fingerprint of these.
    assert len(set(load_data(tmp_path, features=False).patients)) > 500


@pytest.mark.parametrize(
    ("patient", "by", "named"),
    [
        (None, None, False),
        ([f"r{row}" for row in ROWS], None, False),
        (np.where(WHO == 30, "", WHO.astype(str)), None, False),
        (None, "Site", True),
        (WHO, None, True),
    ],
)
def test_values_are_named_only_if_patients_are_known_or_asked_for(tmp_path, patient, by, named):
    write(tmp_path, **({} if patient is None else {"patient": patient}))
    tracks = audited(tmp_path, by=by).tracks.set_index(["atom", "column"])
    assert tracks.loc[(2, "site"), "auroc"] == 1
    assert (tracks.loc[(2, "site"), "value"] == "east") == named
    assert tracks.loc[(2, "sex"), "value"] in ("F", "M")


@pytest.mark.parametrize("name", ["imagenette", "tinyimagenet", "openi"])
def test_bundled_sets_keep_their_patients(name):
    data = load_data(name)
    assert np.array_equal(data.people, data.patients)
