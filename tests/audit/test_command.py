"""`harp audit`, from files to files."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from click.testing import CliRunner
from safetensors.torch import save_file
from scipy import sparse

from harp_core import HarpError, metrics
from harp_core.dictionary import Dictionary
from harp_tools.audit import audit_folder, run
from harp_tools.audit.inputs import load_codes
from harp_tools.cli.audit import audit

N = 300
CONCEPTS = (
    "concept,support,patients,cfs,cfs_low,cfs_high,cfs_null,cfs_raw,atoms_to_inspect,"
    "inspect_status,inspect_auroc,reference_auroc,probe_auroc,ablated_auroc,random_ablated_auroc,"
    "inspect_atoms,inspect_auroc_low,inspect_auroc_high,reference_val_auroc,follows,ontology_id"
)
LABELS = np.arange(N)[:, None] % 2 == [0, 1]
CODES = (np.random.default_rng(0).random((N, 8)) - 0.7).clip(0).astype("f4")
CODES[:, 0] = LABELS[:, 0]


@pytest.fixture
def folder(tmp_path):
    write_rows(tmp_path)
    np.save(tmp_path / "codes.npy", CODES)
    sparse.save_npz(tmp_path / "codes.npz", sparse.csc_array(CODES))
    np.savez_compressed(tmp_path / "dense.npz", activations=CODES)
    save_file({"z": torch.tensor(CODES)}, tmp_path / "codes.safetensors")
    return tmp_path


def write_rows(folder, **columns):
    rows = {"id": [f"r{i}" for i in range(N)], "concepts": ["cardiomegaly", "opacity"] * (N // 2)}
    pd.DataFrame(rows | columns).to_csv(folder / "rows.csv", index=False)


@pytest.mark.parametrize("name", ["codes.npy", "codes.npz", "dense.npz", "codes.safetensors"])
def test_bare_codes_need_no_features(folder, name):
    write_rows(folder, Sex=np.repeat(["F", "M"], [100, 200]))
    words = [folder, "--codes", folder / name, "--out", folder / "out", "--by", "sex"]
    result = CliRunner().invoke(audit, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0
    table = pd.read_csv(folder / "out/concepts.csv", dtype={"inspect_atoms": str})
    assert ",".join(table.columns) == CONCEPTS
    assert table.inspect_atoms[0] == "0" and table.ontology_id.str.contains(":").all()
    np.testing.assert_allclose(table.cfs, metrics.cfs(CODES, LABELS))
    assert table.atoms_to_inspect[0] == 1
    assert pd.read_csv(folder / "out/subgroups.csv")["size"].tolist() == [50] * 4
    assert set(pd.read_csv(folder / "out/neighbours.csv").concept) == set(table.concept)
    assert "cardiomegaly" in (folder / "out/index.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("unit_atoms", [False, True])
def test_a_dictionary_is_scored_on_the_readable_test_rows(folder, monkeypatch, unit_atoms):
    norms = torch.arange(1.0, 9)
    model = Dictionary(
        encoder=(1 / norms).diag(),
        encoder_bias=torch.zeros(8),
        decoder=norms.diag(),
        decoder_bias=torch.zeros(8),
        k=8,
    )
    monkeypatch.setattr(run, "load_dictionary", lambda path: model)
    write_rows(folder, split=np.repeat(["train", "val", "test"], 100))
    np.save(folder / "features.npy", np.r_[CODES[:-1], np.full((1, 8), np.nan)])
    (folder / "unreadable.csv").write_text(f"id\nr{N - 1}\n")
    options = {"min_support": 5, "unit_atoms": unit_atoms, "probes": unit_atoms}
    found = audit_folder(folder, folder / "out", dictionary="model", **options)
    for name, codes in (("cfs", CODES), ("cfs_raw", CODES / norms.numpy())):
        wanted = metrics.cfs(codes[200:-1], LABELS[200:-1])
        np.testing.assert_allclose(found.concepts[name], wanted, 1e-5)
    assert found.summary["fvu"] == pytest.approx(0, abs=1e-9)
    assert "CFS is that of unit-norm atoms" in (folder / "out/index.html").read_text("utf-8")


def test_plain_labels_and_images(folder):
    write_rows(folder, concepts=["=cat", "dog", "?"] * 100, image=[f"r{i}.png" for i in range(N)])
    found = audit_folder(folder, folder / "out", codes=folder / "codes.npy", probes=False)
    assert found.summary["rows"] == 200
    assert found.neighbours == {}
    assert found.samples.image.tolist() == [str(folder / f"{i}.png") for i in found.samples.id]
    assert "\n'=cat," in (folder / "out/concepts.csv").read_text()


@pytest.mark.parametrize("restricted", [False, True])
def test_only_the_examples_folder_holds_anything_of_one_patient(folder, restricted):
    who = np.arange(N) // 12
    write_rows(
        folder,
        id=[f"secret{i}" for i in range(N)],
        image=[folder / f"patient77{p:03}/study1" / f"secret{i}.png" for i, p in enumerate(who)],
        concepts=np.where(who == 0, "Mrs secret is well", ["cardiomegaly", "opacity"] * (N // 2)),
        name=[f"secret{p}" for p in who],
        born=770000 + who,
        site=np.where(who == 1, "secret", np.where(who % 2, "north", "south")),
    )
    (folder / "cohort.json").write_text(json.dumps({"restricted": restricted}))
    (folder / "features.json").write_text(json.dumps({"encoder": str(folder / "model")}))
    options = {"codes": folder / "codes.npy", "by": "site", "min_support": 5, "probes": False}
    found = audit_folder(folder, out := folder / "out", **options)
    assert found.summary["patients"] == 25
    assert (out / "examples").exists() != restricted
    for path in filter(Path.is_file, out.rglob("*")):
        text = path.read_text("utf-8")
        assert str(folder) not in text
        assert bool(re.search(r"secret|\b7700\d\d|patient77", text)) == (path.parent != out), path
    assert "north" in (out / "subgroups.csv").read_text()


def test_another_seed_replaces_an_audit_but_other_codes_do_not(folder):
    options = {"codes": folder / "codes.npy", "probes": False}
    audit_folder(folder, folder / "out", **options)
    audit_folder(folder, folder / "out", seed=1, **options)
    np.save(folder / "codes.npy", CODES[:, :4])
    with pytest.raises(HarpError, match="other inputs"):
        audit_folder(folder, folder / "out", **options)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"codes": None}, "either"),
        ({"dictionary": "model"}, "not both"),
        ({"unit_atoms": True}, "needs the decoder"),
        ({"codes": "absent.npy"}, "Cannot read"),
        ({"codes": "rows.csv"}, "not a matrix"),
        ({"codes": "two.npz"}, r"2 arrays \(codes, labels\)"),
        ({"codes": "objects.npz"}, "pickled"),
        ({"codes": "codes.pt"}, "not a matrix"),
        ({"codes": "short.npy"}, "299 rows"),
        ({"by": "age"}, "no column 'age'"),
        ({"min_support": 151}, "No concept has"),
    ],
)
def test_mistakes_write_nothing(folder, monkeypatch, options, words):
    monkeypatch.chdir(folder)
    np.save("short.npy", CODES[1:])
    np.savez("two.npz", codes=CODES, labels=LABELS)
    np.savez("objects.npz", CODES.astype(object))
    torch.save(torch.tensor(CODES), "codes.pt")
    with pytest.raises(HarpError, match=words):
        audit_folder(folder, "out", **{"codes": "codes.npy"} | options)
    assert not (folder / "out").exists()


def test_codes_in_bfloat16(folder):
    save_file({"z": torch.tensor(CODES).bfloat16()}, folder / "half.safetensors")
    np.testing.assert_allclose(load_codes(folder / "half.safetensors", N), CODES, rtol=2**-8)


@pytest.mark.parametrize(
    "flag", ["--dictionary", "--codes", "--out", "--ontology", "--by", "--split"]
)
def test_an_option_given_twice_is_refused(flag):
    with pytest.raises(HarpError, match=f"{flag} is given . times"):
        CliRunner().invoke(
            audit, ["data", "--out", "out", flag, "a", flag, "b"], catch_exceptions=False
        )


def test_each_long_stage_tells_the_time_left(folder, monkeypatch):
    monkeypatch.setattr("harp_tools.io.progress.EVERY", 0)
    audit_folder(folder, folder / "out", codes=folder / "codes.npy", progress=(said := []).append)
    stages = {line.split(":")[0] for line in said if line.endswith(" left")}
    assert stages == {"Intervals", "Random sets", "Fits on atoms, at most", "Concepts inspected"}
