"""`harp compare`, against the audit, SciPy and planted differences."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from browser import chromium, out_of_sight, visit
from click.testing import CliRunner
from safetensors.numpy import save_file
from sklearn.metrics import roc_auc_score

from harp_core import HarpError, metrics, stats
from harp_tools.audit import audit_folder, compare
from harp_tools.audit.comparison.page import findings
from harp_tools.audit.comparison.tables import DIFFERENCES, _differences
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


def test_neither_one_seed_nor_two_draws_of_one_kind_give_a_clear_difference(planted):
    codes = {name: [f"{name}{n}.npy" for n in range(3)] for name in "ab"} | {NAME: "sharp.npy"}
    found = compare(".", "out", codes=codes, by="sex")
    clear = found.differences.groupby(["name", "other"])["clear"].agg(list)
    assert clear["b", "a"] == [False] * 2 and clear[NAME, "a"] == [False] * 2
    assert (found.differences.query("name == @NAME")["low"] > 0).all()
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
    assert f"One seed only: {NAME}. Such an interval covers patients only" in findings(found)[-2]
    assert r"$<$b$>$=sharp\_50\%" in Path("out/comparison.tex").read_text("utf-8")


def test_seeds_on_both_sides_make_a_claim_but_codes_never_one_about_cfs(planted):
    sharp = np.load("sharp.npy")
    sharp[:, :3] = planted
    np.save("perfect", sharp)
    found = compare(
        ".", "out", codes={"a": ["a0.npy", "a1.npy"], "s": ["sharp.npy", "perfect.npy"]}
    )
    assert found.differences["metric"].tolist() == ["best_atom_auroc", "probe_auroc"]
    assert found.differences["clear"].all()
    lines = findings(found)
    assert "for s. That leads a by more than the noise" in lines[0]
    assert "On CFS" not in " ".join(lines)
    assert found.table["best_atom_auroc_high"][1] == 1  # 0.95 and 1, whose t interval passes it
    seeds = pd.read_csv("out/seeds.csv")
    wanted = [metrics.cfs(np.load(f"a{n}.npy")[800:], planted[800:]).mean() for n in range(2)]
    assert seeds["cfs_raw"][:2].tolist() == pytest.approx(wanted)
    assert seeds["best_atom_auroc"][3] == 1


def test_small_subgroups_and_rare_concepts_leave_the_others_whole(planted):
    rows = pd.read_csv("rows.csv", keep_default_na=False)
    rows.loc[800:803, "sex"] = "Jane Invented"
    rows.loc[804:815, "sex"] = "X"  # enough to be named, but not with any one concept
    rows.loc[900:959, "concepts"] += "|hernia"  # in no training row, so it has no AUROC
    rows.to_csv("rows.csv", index=False)
    found = compare(".", "out", codes=["a0.npy", "a1.npy"], by="sex", probes=False)
    assert found.subgroups["group"].tolist() == ["F", "M"] * 2
    assert found.subgroups["cfs"].notna().all() and "patients: 'X'." in " ".join(found.warnings)
    assert not [path for path in Path("out").iterdir() if b"Jane" in path.read_bytes()]
    assert "4 for CFS, and 3 for the AUROCs" in Path("out/index.html").read_text("utf-8")


def test_too_few_patients_get_no_interval(planted):
    rows = pd.read_csv("rows.csv")
    rows.assign(patient=np.arange(N) // 50).to_csv("rows.csv", index=False)
    found = compare(".", "out", codes=["a0.npy", "sharp.npy"], probes=False)
    assert found.table["best_atom_auroc"].notna().all()
    assert found.table.filter(like="_low").isna().all(axis=None)
    assert found.differences["low"].isna().all()


def test_out_is_replaced_only_by_a_comparison_of_the_same_inputs(planted):
    compare(".", "out", codes=["a0.npy", "a1.npy"], probes=False)
    compare(".", "out", codes=["a1.npy", "a0.npy"], probes=False, seed=1)
    with pytest.raises(HarpError, match="other inputs"):
        compare(".", "out", codes=["a0.npy", "a2.npy"], probes=False)


def test_two_methods_of_one_kind_seldom_differ_clearly():
    """At most the nominal 5% plus three standard errors, with noise from seeds and patients."""
    rng = np.random.default_rng(0)

    def run():
        groups = 50 + rng.normal() + rng.normal(size=20)
        return {"fvu": np.r_[groups.mean(), (groups.sum() - groups) / 19], "limits": {}}

    trials = ({name: [run(), run(), run()] for name in "ab"} for _ in range(400))
    found = pd.DataFrame([next(_differences(runs)) for runs in trials], columns=DIFFERENCES)
    assert 0 < found["clear"].mean() <= 0.05 + 3 * np.sqrt(0.05 * 0.95 / 400)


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
    assert "differ in size (atoms: p 24, wide 48, codes 48)" in done.stderr
    assert "differ in sparsity" in done.stderr
    table = pd.read_csv("out/comparison.csv", index_col="name")
    audits = [audit_folder("data", f"a{n}", dictionary=f"k=4/{n}", min_support=5) for n in range(2)]
    for metric in ("cfs", "cfs_null", "cfs_raw"):
        assert table[metric]["p"] == pytest.approx(np.mean([a.concepts[metric] for a in audits]))
    for metric in ("cfs_raw", "best_atom_auroc", "probe_auroc"):
        assert table[metric]["codes"] == pytest.approx(table[metric]["wide"])
    for metric in ("fvu", "live"):
        assert table[metric]["p"] == pytest.approx(np.mean([a.summary[metric] for a in audits]))
    found = audit_folder("data", "audit", dictionary="wide", min_support=5)
    assert found.profiles["name"][0] == trained.lab.source.findings.names[0]


def test_rescaling_atoms_changes_only_the_raw_cfs(data_folder, monkeypatch):
    monkeypatch.chdir(data_folder.parent)
    rng = np.random.default_rng(0)
    for seed in range(2):
        w, scales = rng.normal(size=(12, 30)), 10 ** rng.uniform(-2, 2, 30)
        for name, s in (("plain", np.ones(30)), ("scaled", scales)):
            (folder := Path(f"{name}{seed}")).mkdir()
            (folder / "cfg.json").write_text("{}")
            weights = {"W_enc": w * s, "b_enc": -s, "W_dec": (w / s).T, "b_dec": np.zeros(12)}
            save_file({k: v.copy() for k, v in weights.items()}, folder / "sae_weights.safetensors")
    both = {name: [f"{name}0", f"{name}1"] for name in ("plain", "scaled")}
    found = compare("data", dictionaries=both, min_support=5)
    plain, scaled = (row for _, row in found.table.drop(columns="name").astype(float).iterrows())
    assert scaled.pop("cfs_raw") < plain.pop("cfs_raw") / 2
    np.testing.assert_allclose(scaled, plain, rtol=1e-4)
    assert len(found.differences) == 5 and not found.differences["clear"].any()
    assert all("for plain and scaled." in line for line in findings(found))
    with pytest.raises(HarpError, match="or a copy"):
        compare("data", dictionaries={"p": ["plain0", shutil.copytree("plain0", "copy")]})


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
    Path("features.json").write_text('{"encoder": "/home/other/vit"}')
    codes = [Path(name).resolve() for name in ("a0.npy", "other/a0.npy", "a1.npy")]
    found = compare(Path.cwd(), "out", codes=codes, probes=False)
    assert found.table["name"].tolist() == ["a0 (1)", "a0 (2)", "a1"]
    for path in Path("out").iterdir():
        text = path.read_text("utf-8")
        assert Path.cwd().parent.name not in text and "other/" not in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"codes": "a0.npy"}, "at least two"),
        ({"codes": ["a=a0.npy", "a=./a0.npy"]}, "given twice"),
        ({"codes": "a=a0.npy", "dictionaries": "a=folder"}, "same name"),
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
    dictionaries = {NAME: ["k=4/0", "k=4/1"], "wide": "wide"}
    compare("data", "out", dictionaries=dictionaries, codes="codes.npy", min_support=5)
    options = {"color_scheme": scheme, "viewport": {"width": 360, "height": 740}}
    with chromium() as browser, visit(browser, Path("out/index.html"), **options) as seen:
        tab = seen.tab
        assert tab.locator("#comparison tbody th").all_inner_texts() == [NAME, "wide", "codes"]
        assert sorted(tab.locator("#plot .name").all_text_contents()) == [NAME, "wide"]
        assert tab.locator("#seeds tbody th").all_inner_texts() == [f"{NAME}, 1", f"{NAME}, 2"]
        assert "no claim" in tab.get_by_role("row", name="codes − wide").inner_text()
        assert tab.evaluate("document.documentElement.scrollWidth") <= 360
        for table in tab.locator(".wide").all():
            cells = table.locator("tbody tr").first.locator("td")
            labels = cells.evaluate_all("all => all.map(cell => cell.dataset.heading)")
            assert labels == table.locator("thead th").all_text_contents()[1:]
        for width in (320, 700, 1089, 1400):
            tab.set_viewport_size({"width": width, "height": 740})
            assert out_of_sight(tab) == [], width
        assert "nan" not in tab.inner_text("main") and seen.errors == seen.outside == []
