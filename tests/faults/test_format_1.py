"""The first release's files open, and mean what they meant. Mend the code, never the fixtures."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from harp_tools.audit import audit_folder
from harp_tools.cli import harp
from harp_tools.io.checkpoints import load_dictionary, load_trained
from harp_tools.io.data import load_data
from harp_tools.io.ontologies import load_ontology
from harp_tools.study.manifest import read_manifest

STORED = Path(__file__).parents[1] / "fixtures" / "format-1"
EXPECTED = json.loads((STORED / "expected.json").read_text())
methods = pytest.mark.parametrize("method", ["harp", "anchored"])


@pytest.fixture(autouse=True)
def copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))


def test_the_data_and_ontology():
    data, ontology = load_data("data"), load_ontology("ontology.obo")
    assert json.loads(json.dumps(data.concepts)) == EXPECTED["labels"]
    assert data.select("test").tolist() == EXPECTED["test"]
    assert (data.features.shape, data.encoder, data.unit) == ((60, 16), "tiny-model", "image")
    assert data.rows["id"][list(data.unreadable)].tolist() == ["5.png"]
    labels = data.labels(ontology)
    found = [sorted(np.array(labels.names)[row]) for row in labels.matrix.toarray()]
    assert found == [row or [] for row in EXPECTED["labels"]]
    assert ontology.ancestors[ontology.find("edema"), ontology.find("chest")]


@methods
def test_the_codes_and_the_audit(method):
    data, wanted = load_data("data"), EXPECTED[method]
    codes = load_dictionary(method).encode(data.features, data.select("test")[:3])
    np.testing.assert_allclose(codes.toarray(), wanted["codes"], atol=1e-4, rtol=1e-4)
    if "points" in wanted:
        np.testing.assert_allclose(load_trained(method).points(codes), wanted["points"], atol=1e-5)
    options = {"min_support": 3, "split": "all", "probes": False}
    found = audit_folder("data", "audit", dictionary=method, **options).concepts
    cfs = {name: float(value) for name, value in wanted["cfs"].items()}
    assert found.set_index("concept")["cfs_raw"].to_dict() == pytest.approx(cfs, rel=1e-3)


@methods
def test_training_resumes(method):
    """This needs the same fingerprints, embedding, optimiser state and order of batches."""
    words = f"train data --method {method} --out {method} --device cpu -p epochs 3".split()
    result = CliRunner().invoke(harp, words + EXPECTED["options"], catch_exceptions=False)
    assert result.exit_code == 0 and "has had 2 of 3 epochs" in result.stderr
    losses = load_trained(method).history[-3:, :3]
    np.testing.assert_allclose(losses, EXPECTED[method]["resumed"], rtol=1e-3)


@methods
def test_the_audit_knows_the_training_rows_before_and_after_resuming(method):
    data = load_data("data")
    count = data.labels().known[data.select("train")].sum()
    options = {"dictionary": method, "min_support": 3, "split": "all", "probes": False}
    before = audit_folder("data", "audit", **options).warnings
    words = f"train data --method {method} --out {method} --precision float32 -p epochs 3".split()
    CliRunner().invoke(harp, words + EXPECTED["options"], catch_exceptions=False)
    assert Path(method, "rows.safetensors").exists()
    for warnings in (before, audit_folder("data", "again", **options).warnings):
        assert warnings[0].startswith(f"{count} of the 58 rows trained")


def test_a_drawn_split_and_its_fingerprint(tmp_path):
    """Without a split column, a dictionary's fingerprint holds the draw."""
    lines = ["id,concepts", *(f"r{n},é" for n in range(10))]
    (tmp_path / "rows.csv").write_text("\n".join(lines), encoding="utf-8")
    np.save(tmp_path / "features.npy", np.arange(20, dtype="<f4").reshape(10, 2))
    data = load_data(tmp_path, seed=3)
    assert data.select("test").tolist() == [0, 6, 9]
    assert data.fingerprint == "e0487a2866e26ab34b43cbb9e4bdb9b59afdeb3282009daae2083f873f69293f"


def test_the_manifest():
    frame = read_manifest("manifest.csv")
    summary = frame[frame["seed"].isin(["", "all"])].set_index("metric")["value"]
    assert summary.to_dict() == pytest.approx(EXPECTED["figures"], rel=1e-12)
    assert frame.query("metric == 'cfs'")["seed"].tolist() == ["0", "1", "all"]
