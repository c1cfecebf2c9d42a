"""From a folder of images to features that `load_data` reads."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from models import stop_at_four, write_images, write_tiny_model

from harp_core import HarpError
from harp_tools.cli.ingest import encode as command
from harp_tools.ingest.encode import encode, shards
from harp_tools.ingest.encode.encoder import load_encoder
from harp_tools.io.data import load_data
from harp_tools.io.files import claimed
from harp_tools.io.tables import read_table

pytestmark = pytest.mark.usefixtures("small_shards")
DICOM = Path(__file__).parents[1] / "fixtures/dicom"


@pytest.fixture(scope="module")
def expected(tmp_path_factory, model):
    return np.load(encode(write_images(tmp_path_factory.mktemp("data"), 7), encoder=model).path)


def interrupt(data, model, **options):
    with pytest.raises(KeyboardInterrupt):
        encode(data, encoder=model, progress=stop_at_four, **options)


def test_command_stores_its_settings_and_guards_the_features(data, model):
    options = ["--layer", "0", "--site", "mlp", "--batch-size", "3"]
    result = CliRunner().invoke(command, [str(data), "--encoder", str(model), *options])
    assert result.stdout.strip() == str(data / "features.npy")
    assert "7 of 7 rows" in result.stderr
    assert result.stderr.startswith("Device: ")
    assert "site mlp, layer 0, pooling mean, in float32" in result.stderr
    about = json.loads((data / "features.json").read_text())
    assert [about[key] for key in ("layer", "site", "pooling")] == [0, "mlp", "mean"]
    with pytest.raises(HarpError, match=r"other inputs.*--overwrite"):
        encode(data, encoder=model)
    assert encode(data, encoder=model, layer=0, site="mlp").shape == (7, 64)
    np.save(data / "features.npy", np.ones((7, 3)))
    with pytest.raises(HarpError, match=r"edited.*--overwrite"):
        encode(data, encoder=model, layer=0, site="mlp")
    assert load_data(data).features.shape == (7, 3)


def test_study_is_the_mean_of_its_images(data, model, expected):
    (data / "rows.csv").write_text(f"id,image\na,0.png | {data / '1.png'}|2.png\nb,3.png\n")
    found = np.load(encode(data, encoder=model, batch_size=2).path)
    np.testing.assert_allclose(found, [expected[:3].mean(0), expected[3]], atol=1e-4)


def test_unreadable_rows_keep_their_place_and_can_be_mended(data, model, expected):
    for number in (0, 1):  # a whole shard
        (data / f"{number}.png").write_text("damaged")
    (data / "4.png").unlink()
    assert encode(data, encoder=model).unreadable == 3
    assert read_table(data / "unreadable.csv")["id"].tolist() == ["r0", "r1", "r4"]
    loaded, good = load_data(data), [2, 3, 5, 6]
    assert np.isnan(loaded.features[[0, 1, 4]]).all()
    np.testing.assert_allclose(loaded.features[good], expected[good], atol=1e-4)
    assert loaded.select("all").tolist() == good
    assert set(loaded.select("train")) == set(np.flatnonzero(loaded.split == "train")) & set(good)
    assert "3 of 7 rows" in loaded.notes[-1]
    before = loaded.fingerprint

    (data / "unreadable.csv").write_text("id\nr0\nr1\n")
    with pytest.raises(HarpError, match=r"NaN .* 'r4'"):
        _ = load_data(data).fingerprint
    encode(write_images(data, 7), encoder=model, overwrite=True)
    assert not (data / "unreadable.csv").exists()
    assert load_data(data).fingerprint != before


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("id\na", "no 'image' column"),
        ("id,image\na,\nb,x", "No row .*x: No such file.* or relative to"),
        ("id,image\na,", "No row .* blank"),
        ("id,image\na,rows.csv", "No row .* not a PNG"),
    ],
)
def test_nothing_to_encode(data, model, table, message):
    (data / "rows.csv").write_text(table)
    with pytest.raises(HarpError, match=message):
        encode(data, encoder=model)
    assert not (data / "features.npy").exists()


def test_constant_features_are_flagged(data, model):
    assert encode(data, encoder=model).notes == ()
    (data / "rows.csv").write_text("id,image\na,0.png\nb,0.png\nc,0.png\n")
    assert "constant" in encode(data, encoder=model, batch_size=2, overwrite=True).notes[0]


def test_resumes_only_the_same_work(data, model):
    interrupt(data, model)
    with pytest.raises(HarpError, match="differs in its pooling"):
        encode(data, encoder=model, pooling="cls")
    (data / "rows.csv").write_text((data / "rows.csv").read_text().replace("0.png", "1.png"))
    with pytest.raises(HarpError, match="differs in its rows"):
        encode(data, encoder=model)
    found = np.load(encode(data, encoder=model, overwrite=True).path)
    np.testing.assert_allclose(found[0], found[1], atol=1e-4)


def test_precisions_are_never_mixed(data, model, expected):
    interrupt(data, model, precision="bfloat16")
    with pytest.raises(HarpError, match=r"differs in its precision\. .* --precision bfloat16"):
        encode(data, encoder=model)
    options = [str(data), "--encoder", str(model), "--precision", "bfloat16"]
    assert "Resuming: 4" in CliRunner().invoke(command, options).stderr
    errors = np.abs(np.load(data / "features.npy") - expected).max(1)
    assert 1e-4 < errors.min() <= errors.max() < 0.1
    assert json.loads((data / "features.json").read_text())["precision"] == "bfloat16"


def test_a_worker_takes_the_callers_precision(data, model):
    ours = load_encoder(model, device="cpu", precision="bfloat16")
    wanted = shards.identity(ours.settings())
    rows = [[data / "0.png"]]
    found = shards._worker_shard(str(model), "cpu", wanted, rows, None).features
    np.testing.assert_array_equal(found, shards.encode_shard(ours, rows).features)
    with pytest.raises(HarpError, match="differs from this machine's"):
        shards._worker_shard(str(model), "cpu", wanted.replace(ours.weights, "other"), rows, None)


def test_recipes_are_never_mixed(data, tmp_path):
    interrupt(data, model := write_tiny_model(tmp_path / "model"))
    file = model / "preprocessor_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"size": 40}))
    with pytest.raises(HarpError, match=r"differs in its preprocessing\. To start again"):
        encode(data, encoder=model)
    (data / ".encoding/plan.json").write_text(json.dumps({"encoder": str(model)}))
    with pytest.raises(HarpError, match=r"differs in its model.*\. To start again"):
        encode(data, encoder=model)


def test_time_left_comes_before_the_first_shard(data, model, monkeypatch):
    monkeypatch.setattr("harp_tools.ingest.encode.SHARD_ROWS", 256)
    monkeypatch.setattr("harp_tools.io.progress.monotonic", count().__next__)  # a second a batch
    said = []
    encode(data, encoder=model, batch_size=1, progress=said.append)
    assert said[3:] == ["Images: 4 of 7, 0:00:03 left", "7 of 7 rows are saved."]


@pytest.mark.parametrize("case", sorted(DICOM.iterdir()), ids=lambda case: case.name)
def test_dicom_gives_its_twins_features(case, model, tmp_path):
    result = encode(shutil.copytree(case, tmp_path / "data"), encoder=model)
    assert result.unreadable == 0
    np.testing.assert_allclose(*np.load(result.path), atol=1e-4)


def test_resuming_retries_what_was_mended_and_no_finished_row(data, model, expected):
    (data / "1.png").unlink()
    interrupt(data, model)
    assert not (data / "features.npy").exists()
    (write_images(data, 7) / "2.png").unlink()
    np.testing.assert_allclose(np.load(encode(data, encoder=model).path), expected, atol=1e-4)
    assert not (data / ".encoding").exists()


def test_one_run_at_a_time(data, model):
    with claimed(data / "features.npy"), ThreadPoolExecutor(1) as other:
        assert "Another run" in str(other.submit(encode, data, encoder=model).exception())


def test_cohort_describes_the_data(data_folder):
    plain = load_data(data_folder)
    about = {"title": "Ours", "unit": "study", "concept_source": "Reports", "restricted": True}
    (data_folder / "cohort.json").write_text(json.dumps(about))
    described = load_data(data_folder)
    assert {key: getattr(described, key) for key in about} == about
    assert not plain.restricted
    assert described.fingerprint == plain.fingerprint
