"""From class folders to a model, and from a saved model to new rows and image files."""

import json
import re
import shutil
from base64 import b64decode
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browser import chromium, out_of_sight, visit
from click.testing import CliRunner
from models import write_tiny_clip, write_tiny_model
from PIL import Image
from synthetic import write_photographs

from harp_core import HarpError
from harp_tools.cli import harp
from harp_tools.explain import explain, explain_with
from harp_tools.ingest.corpora import prepare
from harp_tools.io.data import load_data
from harp_tools.io.outputs import file_digest

COLOURS = {"warm/red": (220, 20, 20), "warm/<b>gold": (220, 200, 20), "cold/blue": (20, 20, 220)}


def write_picture(path, colour=(9, 9, 9), seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(seed).normal(colour, 12, (40, 48, 3))
    Image.fromarray(pixels.clip(0, 255).astype("u1")).save(path)


def run(words):
    return CliRunner().invoke(harp, list(map(str, words.split())), catch_exceptions=False)


def table(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    home = tmp_path_factory.mktemp("pictures")
    for number, (name, colour) in enumerate(COLOURS.items()):
        for n in range(12):
            write_picture(home / "photos" / name / f"{n}.png", colour, 12 * number + n)
    write_tiny_model(home / "encoder")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        patch.setenv("HARP_CACHE", str(home / "cache"))
        for words in (
            "prepare folder photos --out data",
            "encode data --encoder encoder --pooling cls --layer 0",
            "explain data --whiten --risk 0.3 --out model",
        ):
            assert run(words).exit_code == 0
    return home


@pytest.fixture
def here(fitted, tmp_path, monkeypatch):
    """Another working folder, with a copy of the model and the data."""
    for name in ("model", "data"):
        shutil.copytree(fitted / name, tmp_path / name)
    write_picture(tmp_path / "new.jpg", COLOURS["warm/red"], 99)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HARP_CACHE", str(fitted / "cache"))
    return tmp_path


def test_an_image_file_is_encoded_as_the_training_images_were(here):
    wanted, data = table("model/details.csv"), load_data("data")
    assert wanted["path"].tolist() == [i.rpartition("/")[0].replace("/", "|") for i in wanted["id"]]
    found = explain_with("model", data.rows["image"][data.select("test")].tolist(), "out")
    assert found["path"].tolist() == wanted["path"].tolist()
    for column in ("coefficients", "probabilities"):
        ours, theirs = (t[column].str.split("|").explode().astype(float) for t in (found, wanted))
        np.testing.assert_allclose(ours, theirs, atol=2e-3)


def test_one_bad_file_is_listed_and_the_rest_go_on(here):
    Path("bad.jpg").write_text("no picture")
    write_picture(here / "more" / "green.webp", (20, 220, 20))
    done = run("explain bad.jpg new.jpg absent.png more --model model --out out")
    first, second, page = done.stdout.splitlines()
    assert first.startswith("new.jpg: warm (") and " > red (" in first and "far" not in first
    assert "green.webp" in second and "far from all" in second and page == "out/index.html"
    assert table("out/unreadable.csv")["id"].tolist() == ["bad.jpg", "absent.png"]
    assert "Cannot read bad.jpg" in done.stderr and len(table("out/paths.csv")) == 2
    with pytest.raises(HarpError, match=r"Cannot read bad\.jpg"):
        explain_with("model", "bad.jpg", "out", overwrite=True)
    assert len(table("out/paths.csv")) == 2, "the earlier output stays"


@pytest.mark.slow
@pytest.mark.parametrize("width", [360, 1200])
def test_the_page_shows_the_picture_the_path_and_the_runners_up(here, width):
    explain_with("model", here / "new.jpg", "out")
    viewport = {"width": width, "height": 700}
    with chromium() as browser, visit(browser, here / "out/index.html", viewport=viewport) as seen:
        tab = seen.tab
        assert tab.locator("tbody th").all_inner_texts() == ["warm", "red"]
        assert "<b>gold" in tab.get_by_text("Runners-up").inner_text()
        assert tab.evaluate("document.images[0].naturalWidth") == 48
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
        assert out_of_sight(tab) == []
        assert "only for images like the training ones" in tab.inner_text("main")
        assert str(here.parent) not in tab.content() and seen.errors == seen.outside == []


@pytest.mark.parametrize("solver", ["exact", "beam", "omp"])
def test_a_saved_model_gives_the_rows_what_its_fitting_did(tmp_path, solver):
    explain("imagenette", None, tmp_path / "a", solver=solver, risk=0.02, whiten=True)
    explain_with(tmp_path / "a", "imagenette", tmp_path / "b")
    for name in ("paths.csv", "details.csv", "summary.json"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()
    whole = explain_with(tmp_path / "a", "imagenette", tmp_path / "c", risk=0.9)["path"]
    cut = table(tmp_path / "a" / "paths.csv")["path"]
    for short, long in zip(cut, whole, strict=True):
        assert set(short.split("|")) - {""} <= set(long.split("|"))
    assert solver == "exact" or (cut != whole).any()


def test_a_folder_with_no_label_split_or_encoder_is_explained_whole_on_trust(here):
    Path("data/features.json").unlink()
    table("data/rows.csv")[["id"]].to_csv("data/rows.csv", index=False)
    done = run("explain data --model model --out out")
    assert "taken on trust" in done.stderr and len(table("out/paths.csv")) == 36
    assert "accuracy" not in json.loads(Path("out/summary.json").read_text())


def test_a_model_outlives_its_overwritten_results(here):
    shutil.copytree("model", "other")
    with pytest.raises(HarpError, match="--overwrite"):
        explain_with("other", "new.jpg", "model")
    assert file_digest("model") == file_digest("other")
    explain_with("model", "new.jpg", "./model", overwrite=True)
    assert file_digest("model/model.safetensors") == file_digest("other/model.safetensors")
    assert len(table("model/paths.csv")) == 1
    assert run("explain data --no-whiten --seed 1 --out other").exit_code == 0, "its own output"


def test_no_output_holds_an_absolute_path(here, fitted, monkeypatch):
    about = json.loads(Path("data/features.json").read_text())
    about |= {key: f"{fitted}/{about[key]}" for key in ("model", "encoder")}
    Path("data/features.json").write_text(json.dumps(about))
    explain(here / "data", here / "data/hierarchy.csv", here / "outputs/a")
    explain_with(here / "outputs/a", [here / "new.jpg", here / "absent.png"], here / "outputs/b")
    assert table("outputs/b/paths.csv")["id"].tolist() == ["new.jpg"]
    for file in here.glob("outputs/*/*"):
        assert str(here.parent).encode() not in file.read_bytes(), file
    monkeypatch.setenv("HARP_CACHE", str(here / "another-machine"))
    with pytest.raises(HarpError, match=r"was the folder \./encoder\. Give it with --encoder"):
        explain_with("outputs/a", "new.jpg", "out")


@pytest.mark.parametrize("mark", ["true", 'true, "restricted": false'])
def test_restricted_data_gets_no_picture_or_id_on_any_page(here, mark):
    Path("data/cohort.json").write_text(f'{{"restricted": {mark}}}')
    write_picture(here / "data/img/secret.png")
    Path("data/img/secret-too.png").write_text("no picture")
    Path("secret-link.png").symlink_to("data/img/secret.png")
    explain("data", None, "pages/fit")
    explain_with("model", "data", "pages/data")
    explain_with("model", "data/img", "pages/folder")
    explain_with("model", ["new.jpg", "data/img/secret.png"], "pages/file")
    explain_with("model", "secret-link.png", "pages/link")
    explain_with("pages/fit", "new.jpg", "pages/restricted-model")
    for page in here.glob("pages/*/index.html"):
        text = page.read_text()
        assert "Row 1 of" in text and not re.search(r"<img|secret|\.png|\.jpg", text), page
    assert "<img" in Path("model/index.html").read_text()


def test_an_erased_background_stays_erased(here):
    pixels = np.zeros((40, 48, 4), "u1")
    pixels[:, ::2, :3] = 255  # stripes, under full transparency
    pixels[:8, :8] = (220, 20, 20, 255)
    Image.fromarray(pixels).save("erased.png")
    explain_with("model", "erased.png", "out")
    shown = re.search(r'base64,([^"]+)', Path("out/index.html").read_text())[1]
    assert np.asarray(Image.open(BytesIO(b64decode(shown))).convert("L"))[20:].std() < 2


def test_other_encoders_are_refused(here, fitted):
    with pytest.raises(HarpError, match=r"takes 16 features from .*Imagenette has 384 from face"):
        explain_with("model", "imagenette", "out")
    about = Path("data/features.json")
    about.write_text(about.read_text().replace("layer 0", "layer -1"))
    with pytest.raises(HarpError, match=r"layer 0.*layer -1"):
        explain_with("model", "data", "out")
    with pytest.raises(HarpError, match="differs in its weights"):
        explain_with("model", "new.jpg", "out", encoder=write_tiny_clip(here / "clip"))
    moved = shutil.copytree(fitted / "encoder", here / "moved")
    assert explain_with("model", "new.jpg", "out", encoder=moved)["path"][0] == "warm|red"
    explain(write_photographs(here / "bare"), None, "unnamed")
    with pytest.raises(HarpError, match="name no encoder"):
        explain_with("unnamed", "new.jpg", "none")


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("model.safetensors", lambda b: b[:-9], "damaged"),
        ("model.safetensors", lambda b: b[:-9] + bytes([b[-9] ^ 1]) + b[-8:], "damaged"),
        ("model.safetensors", None, "Cannot read"),
        ("model.json", None, "has no model.json"),
        ("model.json", lambda b: b[:200], "cut short"),
        ("model.json", lambda b: b.replace(b'"red"', b'"rod"'), "does not belong"),
        ("model.json", lambda b: b.replace(b'"temperature": ', b'"temperature": -'), "temperature"),
        ("model.json", lambda b: b.replace(b'"whiten": true', b'"whiten": false'), "damaged"),
        ("model.json", lambda b: b.replace(b'_version": 2', b'_version": 3'), "newer"),
    ],
)
def test_a_damaged_model_is_refused(here, name, damage, message):
    path = here / "model" / name
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    with pytest.raises(HarpError, match=message):
        explain_with("model", "data", "out")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("new.jpg", "need --model"),
        ("data --model model --whiten", "--whiten is for fitting"),
        ("data new.jpg --model model", "one DATA folder"),
        ("absent --model model", "absent does not exist"),
        pytest.param(
            "new.jpg caf\udce9.jpg --model model", r"caf\\xe9.jpg is not UTF-8", id="name"
        ),
        ("data --risk 5", "risk is 5"),
    ],
)
def test_a_wrong_command_says_what_to_do(here, words, message):
    with pytest.raises(HarpError, match=message):
        run(f"explain {words} --out out")


@pytest.mark.parametrize(
    ("files", "labels", "splits", "edges"),
    [
        ("normal/a.png dog/a.JPG b.png", "? dog normal", None, "dog>(root) normal>(root)"),
        (
            "Train/Dog/a.png Train/cat/a.png Test/dog/a.png",
            "dog dog cat",
            "test",
            "cat>(root) dog>(root)",
        ),
        ("cat/images/a.png dog/images/a.png", "cat dog", None, "cat>(root) dog>(root)"),
        (
            "pet/cat/a.png pet/a.png .git/a.png __MACOSX/a.png",
            "pet cat",
            None,
            "cat>pet pet>(root)",
        ),
    ],
)
def test_class_folders_as_people_arrange_them(tmp_path, files, labels, splits, edges):
    for name in files.split():
        write_picture(tmp_path / "in" / name)
    prepare("folder", tmp_path / "in", tmp_path / "out")
    rows, tree = table(tmp_path / "out/rows.csv"), table(tmp_path / "out/hierarchy.csv")
    assert rows["label"].tolist() == labels.split() and splits in (None, rows["split"][0])
    assert (tree["child"] + ">" + tree["parent"]).tolist() == edges.split()


def test_a_users_hierarchy_is_copied_and_never_overwritten(tmp_path):
    for name in ("a/1.png", "b/1.png"):
        write_picture(tmp_path / "in" / name)
    (tmp_path / "in/hierarchy.csv").write_text("child,parent\na,x\nb,x\n")
    prepare("folder", tmp_path / "in", tmp_path / "out")
    (tmp_path / "in/hierarchy.csv").unlink()
    assert "stays as it is" in str(prepare("folder", tmp_path / "in", tmp_path / "out"))
    assert table(tmp_path / "out/hierarchy.csv")["parent"].tolist() == ["x", "x"]


def test_labels_with_no_hierarchy_share_a_root_in_either_column(tmp_path):
    folder = write_photographs(tmp_path / "p")
    (folder / "hierarchy.csv").unlink()
    rows = table(folder / "rows.csv").rename(columns={"label": "concepts"})
    rows.to_csv(folder / "rows.csv", index=False)
    assert explain(folder, None, tmp_path / "out")["accuracy"] > 0.8
    assert set(table(tmp_path / "out/paths.csv")["path"]) - {""} == set("abcd")
