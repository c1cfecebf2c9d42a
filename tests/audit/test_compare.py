"""`harp compare`, against the audit, SciPy and planted differences."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from browser import chromium, visit
from click.testing import CliRunner
from sklearn.metrics import roc_auc_score

from harp_core import HarpError, stats
from harp_tools.audit import audit_folder, compare
from harp_tools.cli import harp
from harp_tools.io.checkpoints import load_dictionary
from harp_tools.io.data import load_data
from harp_tools.study import Study
from harp_tools.train import train_dictionary

N, NAME = 1200, "<b>=sharp_50%"


@pytest.fixture
def planted(tmp_path, monkeypatch):
    """Codes `a0` to `b2` are six draws of one kind. In `sharp`, each concept has its atom."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    labels = rng.random((N, 3)) < 0.3
    concepts = ["|".join(np.array(["edema", "mass", "nodule"])[row]) for row in labels]
    rows = {"id": range(N), "concepts": concepts, "split": np.repeat(["train", "val", "test"], 400)}
    pd.DataFrame(rows | {"sex": ["F", "M"] * 600}).to_csv("rows.csv", index=False)
    for name in ("a0", "a1", "a2", "b0", "b1", "b2", "sharp"):
        codes = rng.random((N, 40)) * (rng.random((N, 40)) < 0.2)
        if name == "sharp":
            codes[:, :3] = 4 * labels * (rng.random((N, 3)) < 0.9)
        np.save(name, codes)
    return labels


def test_a_planted_difference_is_clear_and_two_draws_of_one_kind_are_not(planted):
    codes = {name: [f"{name}{n}.npy" for n in range(3)] for name in "ab"} | {NAME: "sharp.npy"}
    found = compare(".", "out", codes=codes, by="sex")
    clear = found.differences.groupby(["name", "other"])["clear"].agg(list)
    assert clear["b", "a"] == [False] * 4 and clear[NAME, "a"] == [True] * 4
    assert set(found.differences["covers"]) == {
        "patients and seeds",
        *(f"patients, and the seeds of {n}" for n in "ab"),
    }
    table = pd.read_csv("out/comparison.csv")
    assert table["seeds"].tolist() == [3, 3, 1] and table["fvu"].isna().all()
    assert table["best_atom_auroc"][2] == pytest.approx(
        roc_auc_score(planted[800:], np.load("sharp.npy")[800:, :3])
    )
    assert found.subgroups["group"].tolist() == ["F", "M"] * 3
    assert any(text.startswith(f"One run only: {NAME}.") for text in found.warnings)
    assert r"$<$b$>$=sharp\_50\%" in Path("out/comparison.tex").read_text("utf-8")


def test_with_no_noise_from_patients_a_difference_has_welchs_interval():
    a, b = np.array([1.0, 2, 4]), np.array([0.0, 0.5, 0.2, 0.9])
    found = stats.interval_over_seeds(a[:, None].repeat(21, 1), less=b[:, None].repeat(21, 1))
    assert found == pytest.approx(
        tuple(scipy.stats.ttest_ind(a, b, equal_var=False).confidence_interval())
    )


@pytest.fixture
def trained(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = Study("trial", tiny)
    for number, run in enumerate(study.runs("plain")):
        run.save(f"k=4/{number}")
    study.variant(atoms=48, k=8).run("anchored").save("wide")
    np.save("codes.npy", load_dictionary("wide").encode(study.data.features).toarray())
    return study


def test_the_command_takes_any_mix_and_gives_the_audits_figures(trained):
    words = (
        "compare data --dictionary p=k=4/0 --dictionary p=k=4/1 --dictionary wide --codes codes.npy"
    )
    done = CliRunner().invoke(
        harp, [*words.split(), "--min-support", "5", "--out", "out"], catch_exceptions=False
    )
    assert done.stdout == "out/index.html\n"
    assert (
        "differ in size (atoms: p 24, wide 48, codes 48)" in done.stderr
        and "differ in sparsity" in done.stderr
    )
    table = pd.read_csv("out/comparison.csv", index_col="name")
    audits = [audit_folder("data", "audit", dictionary=f"k=4/{n}", min_support=5) for n in range(2)]
    for metric in ("cfs", "cfs_null", "probe_auroc"):
        assert table[metric]["p"] == pytest.approx(np.mean([a.concepts[metric] for a in audits]))
        assert table[metric]["codes"] == pytest.approx(table[metric]["wide"])
    for metric in ("fvu", "live"):
        assert table[metric]["p"] == pytest.approx(np.mean([a.summary[metric] for a in audits]))
    found = audit_folder("data", "audit", dictionary="wide", min_support=5)
    assert found.profiles["name"][0] == trained.lab.source.findings.names[0]


def test_rows_that_trained_any_of_them_are_left_out(tiny, tmp_path):
    folder = Path(tiny.pop("data"))
    pd.read_csv(folder / "rows.csv").drop(columns="split").to_csv(folder / "rows.csv", index=False)
    for seed in (0, 1):
        train_dictionary(folder, "plain", tmp_path / str(seed), parameters=tiny | {"seed": seed})
    unseen = np.all([load_data(folder, seed=seed).split != "train" for seed in (0, 1)], axis=0)
    options = {"dictionaries": [tmp_path / "0", tmp_path / "1"], "min_support": 3, "probes": False}
    assert compare(folder, **options).summary["rows"] == unseen.sum() < 60
    asked = compare(folder, split="all", **options)
    assert asked.summary["rows"] == 200 and any("may flatter" in text for text in asked.warnings)


def test_files_that_only_share_a_name_are_not_seeds(planted):
    Path("other").mkdir()
    Path("b0.npy").rename("other/a0.npy")
    found = compare(".", codes=["a0.npy", "other/a0.npy", "a1.npy"], probes=False)
    assert found.table["name"].tolist() == ["a0.npy", "other/a0.npy", "a1"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"codes": "a0.npy"}, "at least two"),
        ({"codes": ["a=a0.npy", "a=./a0.npy"]}, "given twice"),
        ({"codes": ["a0.npy", "absent.npy"]}, "Cannot read absent"),
        ({"codes": ["a0.npy", "a1.npy"], "unit_atoms": True}, "every decoder"),
        ({"codes": ["a0.npy", "a1.npy"], "min_support": 900}, "No concept has"),
    ],
)
def test_mistakes_write_nothing(planted, options, message):
    with pytest.raises(HarpError, match=message):
        compare(".", "out", **options)
    assert not Path("out").exists()


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_page_on_a_phone(trained, scheme):
    compare(
        "data",
        "out",
        dictionaries={NAME: ["k=4/0", "k=4/1"], "wide": "wide"},
        codes="codes.npy",
        min_support=5,
    )
    options = {"color_scheme": scheme, "viewport": {"width": 360, "height": 740}}
    with chromium() as browser, visit(browser, Path("out/index.html"), **options) as seen:
        tab = seen.tab
        assert tab.locator("#comparison tbody th").all_inner_texts() == [NAME, "wide", "codes"]
        assert sorted(tab.locator("#plot .name").all_text_contents()) == [NAME, "codes", "wide"]
        assert "within noise" in tab.get_by_role("row", name="codes − wide").inner_text()
        assert tab.evaluate("document.documentElement.scrollWidth") <= 360
        assert "nan" not in tab.inner_text("main") and seen.errors == seen.outside == []
