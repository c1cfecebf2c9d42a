"""Tokens are pooled before anything is counted, and heat maps lie where the encoder looked."""

import json
import tracemalloc
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from browser import chromium, visit
from click.testing import CliRunner
from PIL import Image
from safetensors.numpy import save_file
from scipy import sparse

from harp_core import HarpError
from harp_core.dictionary import Dictionary
from harp_core.settings import Settings
from harp_core.training import Trained, train
from harp_tools.audit import audit, audit_folder, compare
from harp_tools.audit.codes import check_codes
from harp_tools.cli import harp
from harp_tools.io.checkpoints import load_trained, save_trained
from harp_tools.train import train_dictionary

N, GRID, ATOMS = 120, (2, 3), 5
LABELS = np.arange(N) % 2
#: The encoder sees the middle 60 × 60 pixels of a picture of 180 × 60.
ABOUT = {"grid": GRID, "crop": {"mode": "center", "scale": [32, 32], "size": [32, 32]}}
SPOT = (100, 0, 120, 30)  # the patch at the top right, which is token 2
QUICK = {"min_support": 5, "probes": False}


def activations():
    """Atom 0 fires on the spot of class 1, more strongly from row to row. The rest is noise."""
    rng = np.random.default_rng(0)
    codes = rng.integers(1, 9, (N, 6, ATOMS)) * (rng.random((N, 6, ATOMS)) < 0.1)
    codes[:, :, 0] = 0
    codes[:, 2, 0] = LABELS * np.arange(N)
    return codes.astype(np.float32)


def write_dictionary(folder, **inputs):
    """Its codes are the features themselves, and its atoms have a length of 2."""
    eye, zero = torch.eye(ATOMS), torch.zeros(ATOMS)
    model = Dictionary(
        encoder=eye, encoder_bias=zero, decoder=2 * eye, decoder_bias=0 * zero, k=ATOMS
    )
    settings = Settings(method="plain", atoms=ATOMS, k=ATOMS)
    save_trained(folder, Trained(model, settings, 1.0, eye, zero, torch.ones(1, 3)), inputs=inputs)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    picture = Image.new("RGB", (180, 60), (0, 120, 0))
    picture.paste((0, 255, 0), SPOT)
    picture.save("data/wide.png")
    rows = {"id": [f"r{row}" for row in range(N)], "label": np.array(["a", "b"])[LABELS]}
    rows |= {"patient": [f"p{row // 2}" for row in range(N)], "image": "wide.png"}
    pd.DataFrame(rows).to_csv("data/rows.csv", index=False)
    (tmp_path / "data/features.json").write_text(json.dumps(ABOUT))
    np.save("data/features.npy", activations())
    np.save("codes.npy", activations())
    sparse.save_npz("codes.npz", sparse.coo_array(activations().reshape(-1, ATOMS)))
    save_file({"codes": activations().astype("f2")}, "codes.safetensors")
    write_dictionary("sae", tokens=6)


def shown(out="out"):
    """The examples of each atom, as the page's script is given them."""
    script = Path(out, "examples", "examples.js").read_text()
    return json.loads(f"[{script.removeprefix('showExamples(')[:-3]}]")[0]


def assert_same(found, expected):
    for name in ("concepts", "atoms", "profiles", "detections"):
        pd.testing.assert_frame_equal(getattr(found, name), getattr(expected, name), rtol=1e-4)
    assert (found.summary["rows"], found.summary["patients"]) == (N, N // 2)


@pytest.mark.parametrize("pool", ["max", "mean"])
def test_token_codes_give_the_audit_of_codes_pooled_by_hand(pool):
    np.save("hand.npy", getattr(activations(), pool)(axis=1))
    expected = audit_folder("data", "hand", codes="hand.npy", min_support=5)
    assert expected.summary["pool"] is None
    for kind in ("npy", "npz", "safetensors"):
        found = audit_folder("data", kind, codes=f"codes.{kind}", pool=pool, min_support=5)
        assert_same(found, expected)
        assert (found.summary["tokens"], found.summary["pool"]) == (6, pool)
    assert f"each atom's <b>{pool}</b> over them" in Path("npz/index.html").read_text()


@pytest.mark.parametrize("pool", ["max", "mean"])
def test_token_features_and_arrays_give_the_audit_pooled_by_hand(pool):
    codes, marks = activations(), np.eye(2)[LABELS]
    patients = np.unique([f"p{row // 2}" for row in range(N)], return_inverse=True)[1]
    options = {"patients": patients, "min_support": 5, "decoder": 2 * np.eye(ATOMS)}
    expected = audit(getattr(codes, pool)(1), marks, "ab", features=codes.mean(1), **options)
    for given in (codes, sparse.csc_array(codes.reshape(-1, ATOMS))):
        assert_same(audit(given, marks, "ab", features=codes, pool=pool, **options), expected)
    found = audit_folder("data", "out", dictionary="sae", pool=pool, min_support=5)
    assert_same(found, expected)
    spread = np.square(codes - codes.mean(axis=(0, 1))).sum()
    assert found.summary["fvu"] == pytest.approx(np.square(codes).sum() / spread, rel=1e-4)


def test_a_comparison_pools_and_the_pooling_is_part_of_the_origin():
    np.save("hand.npy", activations().mean(axis=1))
    given = {"dictionaries": "sae", "codes": ["tokens=codes.npz", "hand.npy"], **QUICK}
    found = compare("data", "out", pool="mean", **given)
    assert found.table["cfs"].tolist() == pytest.approx([found.table["cfs"][2]] * 3)
    assert (found.summary["pool"], found.summary["rows"]) == ("mean", N)
    with pytest.raises(HarpError, match="other inputs"):
        compare("data", "out", **given)
    audit_folder("data", "one", codes="codes.npz", **QUICK)
    with pytest.raises(HarpError, match="other inputs"):
        audit_folder("data", "one", codes="codes.npz", pool="mean", **QUICK)


@pytest.mark.parametrize(
    ("lines", "gone", "message"),
    [
        (6 * N + 1, "features.json", "wrong.npz: The codes have 721 rows but .* 120"),
        (7 * N, "features.json", "7 tokens for each row, against 6 in the features"),
        (7 * N, "features.npy", "7 tokens for each row, against 6 in the grid"),
    ],
)
def test_a_wrong_count_of_tokens_is_refused(tmp_path, lines, gone, message):
    (tmp_path / "data" / gone).unlink()
    sparse.save_npz("wrong.npz", sparse.csr_array(np.ones((lines, 2))))
    with pytest.raises(HarpError, match=message):
        audit_folder("data", "out", codes="wrong.npz", **QUICK)


def test_sparse_codes_beside_pooled_features_are_tokens_only_with_a_grid(tmp_path):
    pooled = activations().mean(axis=1)
    np.save("data/features.npy", pooled)
    assert audit_folder("data", "grid", codes="codes.npz", **QUICK).summary["tokens"] == 6
    (tmp_path / "data/features.json").unlink()
    assert audit_folder("data", "dense", codes="codes.npy", **QUICK).summary["tokens"] == 6
    message = "720 rows, but the features are pooled and have 120"
    with pytest.raises(HarpError, match=f"codes.npz: The codes have {message}"):
        audit_folder("data", "out", codes="codes.npz", **QUICK)
    with pytest.raises(HarpError, match=message):
        compare("data", codes=["codes.npy", "codes.npz"], **QUICK)
    with pytest.raises(HarpError, match=message):
        audit(sparse.load_npz("codes.npz"), np.eye(2)[LABELS], "ab", features=pooled)


@pytest.mark.parametrize("tokens", [6, None])
def test_an_export_remembers_whether_it_was_trained_on_tokens(tokens):
    write_dictionary("ours", tokens=tokens)
    for source, out in (("ours", "once"), ("once", "twice")):
        CliRunner().invoke(harp, ["export", source, "--to", "sparsify", "--out", out])
    found = audit_folder("data", "out", dictionary="twice", **QUICK)
    assert ("heat" in shown()["0"][0]) == bool(tokens)
    assert ("trained on pooled features" in " ".join(found.warnings)) == (not tokens)


@pytest.mark.parametrize("shape", [(N, 6, ATOMS), (N, ATOMS)])
def test_a_dictionary_saved_from_python_remembers_its_tokens(shape):
    features = np.random.default_rng(0).random(shape, np.float32)
    save_trained("once", train(features, Settings(method="plain", atoms=8, k=2, epochs=1)))
    save_trained("twice", load_trained("once"))
    found = audit_folder("data", "out", dictionary="twice", **QUICK)
    assert ("trained on pooled features" in " ".join(found.warnings)) == (len(shape) == 2)


def test_a_comparison_says_that_whole_images_made_fewer_steps():
    np.save("data/features.npy", np.random.default_rng(0).random((N, 6, ATOMS), np.float32))
    given = {"atoms": 8, "k": 2, "epochs": 1, "batch_size": 12, "embedding_epochs": 2}
    runs = {"plain": ("plain", {}), "harp": ("harp", {}), "control": ("harp", {"lambda_s": 0})}
    steps = {
        name: len(train_dictionary("data", method, name, parameters=given | more).history)
        for name, (method, more) in runs.items()
    }
    unfair = compare("data", dictionaries=["plain", "harp"], codes="codes.npy", **QUICK)
    assert f"(steps: plain {steps['plain']}, harp {steps['harp']})" in " ".join(unfair.warnings)
    fair = compare("data", dictionaries=["control", "harp"], **QUICK)
    assert "steps" not in " ".join(fair.warnings)


@pytest.mark.parametrize(("value", "message"), [(-1, "negative"), (np.nan, "NaN")])
def test_pooling_hides_no_bad_value_but_in_a_row_that_is_left_out(value, message):
    codes = activations()
    codes[7, 1, 0] = value
    with pytest.raises(HarpError, match=message):
        check_codes(codes, np.ones(N, bool))
    assert check_codes(codes, np.arange(N) != 7).sparse()[[7]].nnz == 0


def test_dense_token_codes_are_streamed():
    codes = np.lib.format.open_memmap("large.npy", "w+", np.float32, (400, 256, 128))
    tracemalloc.start()
    check_codes(codes, np.ones(400, bool))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < codes.nbytes / 20


@pytest.mark.parametrize("source", [{"dictionary": "sae"}, {"codes": "codes.npz"}])
def test_each_map_is_its_own_rows_on_the_scale_of_its_activation(source):
    audit_folder("data", "out", **source, **QUICK)
    expected = activations() * (2 if "dictionary" in source else 1)
    for atom, examples in shown().items():
        for example in examples:
            heat, own = example["heat"], expected[int(example["id"][1:]), :, int(atom)]
            assert heat["values"] == own.reshape(GRID).tolist()
            assert own.max() == example["activation"]
            assert heat["box"] == pytest.approx([1 / 3, 0, 2 / 3, 1])


@pytest.mark.parametrize(
    ("about", "dictionary", "why"),
    [
        (ABOUT, "pooled", "the dictionary was trained on pooled features"),
        ({"crop": ABOUT["crop"]}, "sae", "features.json gives no grid"),
        (ABOUT | {"grid": [2, 2]}, "sae", "features.json gives no grid"),
        ({"grid": GRID}, "sae", "features.json does not say which part"),
    ],
)
def test_the_page_says_why_it_has_no_heat_maps(tmp_path, about, dictionary, why):
    write_dictionary("pooled")
    (tmp_path / "data/features.json").write_text(json.dumps(about))
    audit_folder("data", "out", dictionary=dictionary, **QUICK)
    assert f"There are no heat maps: {why}" in (tmp_path / "out/index.html").read_text()
    assert shown()["0"][0]["image"] and "heat" not in json.dumps(shown())


def test_another_librarys_dictionary_has_maps_but_a_row_of_two_pictures_has_none(tmp_path):
    (tmp_path / "sae/harp.json").unlink()
    rows = pd.read_csv("data/rows.csv")
    rows.loc[N - 1, "image"] = "wide.png|wide.png"
    rows.to_csv("data/rows.csv", index=False)
    audit_folder("data", "out", dictionary="sae", **QUICK)
    assert [example["id"] for example in shown()["0"] if "heat" not in example] == [f"r{N - 1}"]


@pytest.mark.slow
def test_in_a_browser_the_heat_lies_on_the_spot_and_can_be_switched_off(tmp_path):
    audit_folder("data", "out", dictionary="sae", **QUICK)

    def pixels(frame):
        frame.locator("img").evaluate("image => (image.scrollIntoView(), image.decode())")
        shot = Image.open(BytesIO(frame.screenshot())).convert("RGB")
        return np.asarray(shot.resize((18, 6), Image.Resampling.BOX), int)

    spot = np.zeros((6, 18), bool)
    spot[:3, 10:12] = True
    with chromium() as browser, visit(browser, tmp_path / "out/index.html") as seen:
        tab, frames = seen.tab, seen.tab.locator("#atom-0 .mapped")
        assert "tested only on photographs" in tab.inner_text("main")
        assert tab.locator("#atom-0 .legend span").inner_text().split() == ["0", "238"]
        strong, weak = pixels(frames.first), pixels(frames.last)
        assert np.array_equal(strong[..., 0] - strong[..., 2] > 120, spot)
        assert weak[1, 10, 0] < weak[1, 10, 2] + 10 and np.ptp(weak[1, 10]) > 30
        assert strong[1:5, 1:5].mean() < strong[1:5, 7:9].mean() - 3  # unseen, so hatched

        tab.locator("#atom-0 button").first.press("Enter")
        large = pixels(tab.locator("#large .mapped"))
        assert np.array_equal(large[..., 0] - large[..., 2] > 120, spot)
        tab.locator("#large label").click()
        assert np.array_equal(pixels(tab.locator("#large .mapped"))[..., 1] > 190, spot)
        tab.keyboard.press("Escape")
        tab.locator("#atom-0 input").press("Space")
        plain = pixels(frames.first)
        assert np.array_equal(plain[..., 1] > 190, spot) and plain[1:5, :, 0].max() < 60
        assert seen.outside == seen.errors == []
