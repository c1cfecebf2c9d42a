"""An audit knows the rows and the encoder that trained a dictionary of ours."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from synthetic import TINY, write_data

from harp_core import HarpError, metrics
from harp_tools.audit import audit_folder, probing
from harp_tools.audit.origin import trace
from harp_tools.cli.audit import audit
from harp_tools.io.checkpoints import load_dictionary
from harp_tools.io.data import load_data
from harp_tools.io.progress import silent
from harp_tools.train import train_dictionary

SEED = 7


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A dictionary, with the rows and features that it was trained with. They had no split."""
    root = tmp_path_factory.mktemp("origin")
    rows, x = read(write_data(root / "data"))
    write(root / "data", rows, x)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HARP_CACHE", str(root / "cache"))
        train_dictionary(root / "data", "plain", root / "model", parameters=TINY | {"seed": SEED})
    return root / "model", rows, x, load_data(root / "data", seed=SEED).split


@pytest.fixture(autouse=True)
def model(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(source[0], tmp_path / "model")


def read(folder):
    return pd.read_csv(folder / "rows.csv").drop(columns="split"), np.load(folder / "features.npy")


def write(folder, rows, x, encoder="lab/one"):
    folder.mkdir(exist_ok=True)
    rows.to_csv(folder / "rows.csv", index=False)
    np.save(folder / "features.npy", x)
    (folder / "features.json").write_text(json.dumps({"encoder": encoder}))


def audited(rows, x, encoder="lab/one", **options):
    write(Path("data"), rows, x, encoder)
    options = {"dictionary": "model", "min_support": 1, "probes": False} | options
    return audit_folder("data", "out", overwrite=True, **options)


def assert_scored(found, rows, x):
    """CFS is that of exactly these rows."""
    sets = rows["concepts"].fillna("").str.get_dummies()[found.concepts.concept]
    wanted = metrics.cfs(load_dictionary("model").encode(x), sets.to_numpy())
    assert found.summary["rows"] == len(rows)
    np.testing.assert_allclose(found.concepts.cfs_raw, wanted, rtol=1e-5)


def said(found):
    return " ".join(found.warnings)


@pytest.mark.parametrize("change", ["none", "order", "ids", "patients", "halves", "noise", "old"])
def test_the_training_runs_test_rows_are_scored_at_any_seed(source, model, change):
    _, rows, x, split = source
    if change == "order":
        order = np.random.default_rng(0).permutation(len(x))
        rows, x, split = rows.iloc[order], x[order], split[order]
    elif change == "ids":
        rows = rows.assign(id=rows["id"].to_numpy()[::-1])
    elif change == "patients":
        rows = rows.assign(patient=rows["patient"].to_numpy()[::-1])
    elif change == "halves":
        x = x.astype("f2")
    elif change == "noise":
        x = x + np.random.default_rng(0).normal(0, 0.04, x.shape).astype("f4")
    elif change == "old":
        (model / "rows.safetensors").unlink()
    found = audited(rows, x, seed=1)
    assert_scored(found, rows[split == "test"], x[split == "test"])
    assert "flatter" not in said(found)


def test_added_rows_are_held_out_unless_their_patient_trained(source, tmp_path):
    _, rows, x, split = source
    new, y = (part[:40] for part in read(write_data(tmp_path / "new", seed=1)))
    absent, present = rows["patient"][split == "train"].iloc[[0, -1]]
    names = [present, *(f"new{n}" for n in range(39))]
    new, kept = new.assign(id="new" + new["id"], patient=names), rows["patient"] != absent
    rows, x = pd.concat([new, rows[kept]]), np.r_[y, x[kept]]
    scored = np.r_[np.arange(40) >= 1, split[kept] == "test"]
    assert_scored(found := audited(rows, x), rows[scored], x[scored])
    assert "2 of the dictionary's training rows were not found" in said(found)


@pytest.mark.parametrize("known", [10, 200])
def test_rows_encoded_again_are_found_among_strangers_under_any_id(source, tmp_path, known):
    _, _, x, split = source
    rng = np.random.default_rng(1)
    x = np.r_[x[:known] + rng.normal(0, 0.02, (known, 12)), rng.normal(size=(300, 12))]
    write(Path("data"), pd.DataFrame({"id": range(len(x))}), x)
    found = trace("model", load_data("data"), other=False, progress=silent).trained
    assert found.tolist() == [*(split[:known] == "train"), *[False] * 300]


def test_a_copy_of_a_training_row_counts_as_trained(source):
    _, _, x, split = source
    write(Path("data"), pd.DataFrame({"id": range(400)}), np.r_[x, x])
    found = trace("model", load_data("data"), other=False, progress=silent).trained
    assert found.tolist() == 2 * (split == "train").tolist()


def test_another_corpus_with_the_same_ids_is_not_the_same_rows(tmp_path):
    rows, x = read(write_data(tmp_path / "other", seed=1))
    found = audited(rows, x)
    assert_scored(found, rows, x)
    assert "120 of the dictionary's training rows were not found" in said(found)


@pytest.mark.parametrize("case", ["drawn", "few", "given", "asked"])
def test_no_probe_is_tested_on_a_training_row(source, case, monkeypatch):
    _, rows, x, split = source
    if case == "few":  # too few to fit probes on, so that others must join them
        kept = (split != "train") | (np.arange(len(x)) < 20)
        rows, x, split = rows[kept], x[kept], split[kept]
    elif case != "drawn":
        rows = rows.assign(split=np.repeat(["train", "val", "test"], [80, 20, 100]))
    calls = []

    def probe(codes, selection, *rest, real=probing.probe):
        calls.append(selection.probe_rows)
        selection.probe_rows = []
        return real(codes, selection, *rest)

    monkeypatch.setattr(probing, "probe", probe)
    found = audited(rows, x, probes=True, seed=3, split="test" if case == "asked" else None)
    ((train, _, test),) = calls
    assert len(test) > 10 and "train" not in split[test] and len(train) > len(x) / 3
    if case == "few":
        assert_scored(found, rows[split != "train"], x[split != "train"])
    elif case != "drawn":
        leaked = (split[100:] == "train").sum()
        assert f"{leaked} of the 100 test rows trained" in said(found)
        assert found.summary["rows"] == (100 if case == "asked" else 100 - leaked)


def test_training_rows_must_be_asked_for(source):
    _, rows, x, split = source
    found = audited(rows, x, split="all")
    assert_scored(found, rows, x)
    assert "120 of the 200 rows trained the dictionary" in said(found)
    with pytest.raises(HarpError, match=r"120 of the 120 test rows.*--split test"):
        audited(rows[split == "train"].assign(split="test"), x[split == "train"])


@pytest.mark.parametrize("old", [False, True])
def test_another_encoder_is_refused_unless_allowed(source, model, old):
    _, rows, x, _ = source
    if old:
        (model / "rows.safetensors").unlink()
    with pytest.raises(HarpError, match=r"lab/one.*lab/two.*--allow-other-encoder"):
        audited(rows, x, "lab/two")
    assert not Path("out").exists()
    words = "data --dictionary model --out out --min-support 1 --no-probes --allow-other-encoder"
    result = CliRunner().invoke(audit, words.split(), catch_exceptions=False)
    assert result.exit_code == 0 and "lab/two" in Path("out/index.html").read_text("utf-8")


def test_what_cannot_be_checked_is_said(source, model):
    _, rows, x, _ = source
    (model / "rows.safetensors").unlink()
    assert "only a fingerprint" in said(audited(rows[2:], x[2:]))
    (model / "harp.json").unlink()  # as SAELens would have written it
    found = audited(rows, x)
    assert "does not say which rows" in said(found) and "names no encoder" in said(found)
    assert found.summary["rows"] == 200


def test_the_files_do_not_depend_on_ids_names_or_places(source, model):
    """So no guess can be tested. The one fingerprint in harp.json needs all of the features."""
    _, rows, x, _ = source
    renamed = rows.assign(id="MRN" + rows["id"], patient="Jane " + rows["patient"])
    write(Path("renamed"), renamed, x, "/home/jane/models/one")
    train_dictionary("renamed", "plain", "again", parameters=TINY | {"seed": SEED})
    for path in model.glob("*.safetensors"):
        assert path.read_bytes() == Path("again", path.name).read_bytes()
    ours, theirs = (json.loads(Path(f, "harp.json").read_text()) for f in (model, "again"))
    assert theirs["inputs"].pop("encoder") == "./one"
    del ours["inputs"]["encoder"], ours["inputs"]["data"], theirs["inputs"]["data"]
    assert ours == theirs


def test_a_damaged_record_is_named(source, model):
    _, rows, x, _ = source
    shutil.copy(model / "head.safetensors", model / "rows.safetensors")
    with pytest.raises(HarpError, match=r"rows\.safetensors"):
        audited(rows, x)


def test_nan_names_the_file_and_the_row(source):
    _, rows, x, split = source
    x, row = x.copy(), np.flatnonzero(split == "test")[3]
    x[row, 2] = np.nan
    with pytest.raises(HarpError, match=rf"features\.npy .* row {row}, .*'r{row}'"):
        audited(rows, x)


@pytest.mark.parametrize("codes", [None, "codes.npy"])
def test_inputs_that_change_stop_the_audit(source, codes):
    _, rows, x, _ = source
    np.save("codes.npy", x.clip(0))

    def change(message):
        np.save(codes or "data/features.npy", x[:, :6].clip(0))

    with pytest.raises(HarpError, match="changed during the run"):
        audited(rows, x, codes=codes, dictionary=None if codes else "model", progress=change)
    assert not Path("out").exists()
