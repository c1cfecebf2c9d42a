"""Sweeps, the parameters that a record names, and several runs in one table."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from synthetic import write_data

from harp_core import HarpError, methods, metrics
from harp_core.training import Trainer
from harp_tools.io.files import bundled
from harp_tools.study import Study, arm, gather
from harp_tools.study.display import page, plots
from harp_tools.study.manifest import read_manifest


@pytest.fixture
def study(tiny):
    return Study("trial", tiny)


def results():
    return Path(os.environ["HARP_RESULTS"], "trial")


def cfs(study, one):
    runs = study.runs(one)
    return np.array([metrics.cfs(run.codes, run.labels[:, run.concepts]).mean() for run in runs])


def test_each_row_is_that_of_its_own_dictionaries(study):
    found = study.sweep("t", ["plain", "harp"], k=[2, 8])
    assert len(found) == 2 * (2 + len(methods.find("harp").controls))
    rows = found.set_index(["method", "k"])
    for k in (2, 8):
        base = cfs(study, arm("plain", k=k))
        for one in (arm("harp", k=k), arm("harp", control="shuffled", k=k)):
            own = cfs(study, one)
            wanted = [own.mean(), own.std(ddof=1), (own / base - 1).mean()]
            got = rows.loc[(one.label, k), ["cfs", "cfs_spread", "cfs_change"]]
            assert got.tolist() == pytest.approx(wanted, abs=1e-6)
    study.save()
    pd.testing.assert_frame_equal(pd.read_csv(results() / "t.csv"), found)
    lines = {line.get_label(): line for line in plots.against_error(found, "k").axes[0].lines}
    np.testing.assert_array_equal(lines["HARP"].get_xydata(), rows.loc["HARP"][["fvu", "cfs"]])


@pytest.mark.parametrize(
    ("name", "given", "wanted"),
    [
        ("k", range(2, 4), [2, 3]),
        ("k", np.array([3, 2]), [3, 2]),
        ("lambda_sp", 0.1, [0.1]),
        ("lambda_sp", "0.1, 1e-1,1", [0.1, 1.0]),
        ("centre", "true,false", [True, False]),
        ("reduction", ("sum", "mean"), ["sum", "mean"]),
        ("min_support", [3, 12], [3, 12]),
    ],
)
def test_values_come_in_any_form(study, name, given, wanted):
    found = study.variant(seeds=1).sweep("t", "plain", **{name: given})
    assert found[name].tolist() == wanted and found["cfs"].nunique() == len(wanted)


def test_a_studys_parameter_reaches_the_embedding_and_the_data(study, tmp_path):
    found = study.sweep("a", arm("harp", lambda_s=1), dimensions=[2, 3])
    other = study.variant(dimensions=3)
    assert found["cfs"][1] == pytest.approx(cfs(other, arm("harp", lambda_s=1)).mean())
    assert found["cfs"][0] != found["cfs"][1] and "cfs_change" not in found
    folders = [study.preset.data, write_data(tmp_path / "more", seed=1)]
    found = other.sweep("b", "plain", data=folders)
    assert found["data"].tolist() == ["data", "more"] and found["cfs"].nunique() == 2
    study.save()
    assert not any(str(tmp_path).encode() in file.read_bytes() for file in results().iterdir())


def test_lengths_are_stages_of_one_run(study, monkeypatch):
    done = []
    monkeypatch.setattr("harp_tools.io.progress.Meter.advance", lambda self: done.append(1))
    assert study.sweep("t", "plain", epochs=[1, 4, 2])["fvu"].rank().tolist() == [3, 1, 2]
    assert len(done) == 4 * study.preset.seeds


def test_a_methods_own_number_leaves_the_others_as_references(study):
    def term(batch):
        return batch.settings.pull * batch.codes.pow(batch.settings.power).mean()

    methods.register("mine", term=term, parameters={"pull": 1.0, "power": 1})
    found = study.sweep("t", ["plain", arm("mine", power=2)], pull="0.5,50")
    assert found["cfs"][0] == found["cfs"][1] and found["pull"].tolist() == [0.5, 50] * 2
    assert found["cfs"][3] == pytest.approx(cfs(study, arm("mine", pull=50, power=2)).mean())
    (said,) = set(study.records("t", method="mine", item="50")["parameters"])
    assert said.endswith(" pull=50 power=2")
    with pytest.raises(HarpError, match="Did you mean pull"):
        study.sweep("t", "mine", pul=1)
    with pytest.raises(HarpError, match="Add a method that reads it"):
        study.sweep("t", "harp", pull=1)


def test_a_number_that_moved_nothing_is_said_to(study, capsys):
    methods.register("mine", term=lambda batch: batch.codes.mean())
    study.sweep("t", "mine", lambda_s=[0.1, 1])
    assert "No figure moved" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("given", "values", "message"),
    [
        (["harp"], {"lamda_s": 1}, "Did you mean lambda_s"),
        ([["plain", "hrap"]], {"k": 2}, "no method 'hrap'.*Did you mean harp"),
        (["harp", "auorc"], {"k": 2}, "Did you mean auroc"),
        (["harp"], {}, "one parameter"),
        (["harp"], {"k": 2, "atoms": 8}, "one parameter"),
        (["harp"], {"k": []}, "nothing in k"),
        ([[]], {"k": 2}, "nothing in methods"),
        (["harp"], {"k": [2, "many"]}, "k cannot be 'many'"),
        (["harp"], {"k": [2, 25]}, "only 24 atoms"),
        (["harp"], {"lambda_s": [1, np.nan]}, "finite"),
        (["harp"], {"min_support": [3, 999]}, "min_support"),
        (["harp"], {"data": ["openi", "absent"]}, "absent"),
        (["harp"], {"data": ["/a/data", "/b/data"]}, "both called data"),
        (["plain,anchored"], {"lambda_s": [1, 2]}, "flat"),
        (["plain"], {"dimensions": [2, 3]}, "flat"),
        (["harp"], {"beam_width": [2, 3]}, "flat"),
        (["plain", "auroc"], {"k": 2, "split": "val"}, "test rows only"),
        ([arm("harp", k=2)], {"k": 3}, "sets k"),
        ([[arm("harp"), arm("harp", lambda_s=1)]], {"k": 3}, "Label each"),
    ],
)
def test_a_slip_is_refused_before_any_training(study, monkeypatch, given, values, message):
    monkeypatch.delattr(Trainer, "epoch")
    with pytest.raises(HarpError, match=message):
        study.sweep("t", *given, **values)


@pytest.mark.parametrize(
    ("arms", "message"),
    [([arm("harp"), arm("harp", k=2)], "Label each"), (["harp", arm("plain", seeds=1)], "seeds")],
)
def test_a_comparison_checks_its_arms_before_any_training(study, monkeypatch, arms, message):
    monkeypatch.delattr(Trainer, "epoch")
    with pytest.raises(HarpError, match=message):
        study.compare("t", arms, against="plain")


def test_a_misspelt_arm_gets_the_closest_name():
    with pytest.raises(HarpError, match="Did you mean sample-euclidean"):
        arm("sample_euclidian")


def test_an_ontology_that_knows_no_label_is_named_as_the_cause(study):
    with pytest.raises(HarpError, match="None has a concept of the ontology"):
        study.variant(data="imagenette", ontology="chest").sweep("t", "plain", k=2)


def test_a_crowded_cell_names_the_field_that_tells_its_records_apart(study):
    study.score("t", [arm("plain", k=k, item=k) for k in (2, 3)], "fvu")
    with pytest.raises(HarpError, match=r'differ in `item`.*item="2"'):
        study.table("t", ["fvu"], "")


def test_reconstruction_is_compared_on_its_own(study):
    arms = [arm("plain"), arm("plain", "More", k=8)]
    study.score("t", arms, "fvu", "mse")
    study.compare("t", arms[1], "fvu", "mse", against=arms[0])
    fvu, mse = ([study.by_seed("t", m, method=a.label) for a in arms] for m in ("fvu", "mse"))
    assert study.value("t", "fvu_change") == pytest.approx(np.mean(fvu[1] - fvu[0]))
    assert study.value("t", "mse_change") == pytest.approx(np.mean(mse[1] / mse[0]) - 1)


def test_a_script_prints_text(study, capsys):
    found = study.sweep("t", "plain", k=[2, 3])
    study.say(r"**Bold** lambda\_s")
    printed = capsys.readouterr().out
    assert f"{found['cfs'][1]:.1f} ±" in printed and "Bold lambda_s" in printed
    assert not any(mark in printed for mark in ("<", "{", "harp reproduce", "Ranges"))


@pytest.mark.parametrize("name", ["trial", "sweep"])
def test_a_notebook_links_to_its_files_and_names_only_a_real_command(name, monkeypatch, tmp_path):
    shown = []
    monkeypatch.setattr(page, "in_notebook", lambda: True)
    monkeypatch.setattr(page, "display", lambda bundle, raw: shown.extend(bundle.values()))
    monkeypatch.chdir(tmp_path)
    study = Study(name, {})
    study.record("t", "cfs", 1.0)
    study.table("t", ["cfs"], "", note="")
    study.save()
    assert Path(shown[0].split('href="')[1].split('"')[0]).is_file()
    assert ("harp reproduce" in shown[0]) == (name == "sweep")


def test_runs_gather_with_a_column_for_each_parameter_that_differs(tiny, tmp_path, monkeypatch):
    for place, seed in (("a", 0), ("b", 5)):
        monkeypatch.setenv("HARP_RESULTS", str(tmp_path / place / "out"))
        study = Study("trial", tiny | {"seed": seed, "seeds": 1})
        study.score("t", arm("plain", k=32, atoms=40, centre=False), "fvu")
        study.variant(k=3).record("t", "fvu", 0.5, method="typed")
        study.record("t", "fvu", [0.5], runs=study.runs(arm("plain", k=2)), method="run")
        study.save()
    table = gather(tmp_path / "a" / "out", [tmp_path / "b" / "out" / "trial" / "manifest.csv"])
    assert table.columns[:6].tolist() == ["run", "atoms", "k", "centre", "parameter_seed", "table"]
    assert set(table[["method", "k", "centre", "parameter_seed"]].itertuples(index=False)) == {
        (*row, seed)
        for row in [("Plain", 32, False), ("typed", 3, True), ("run", 2, True)]
        for seed in (0, 5)
    }
    assert table["run"].nunique() == 2 and str(tmp_path) not in table.to_csv()
    with pytest.raises(HarpError, match=r"no manifest\.csv"):
        gather(tiny["data"])


def test_a_manifest_without_parameters_gathers_by_its_settings(tmp_path):
    now = bundled("book", "results", "objective")
    old = shutil.copytree(now, tmp_path / "old")
    stored = read_manifest(old / "manifest.csv").drop(columns="parameters", errors="ignore")
    stored.to_csv(old / "manifest.csv", index=False)
    (old / "settings.json").write_text('{"settings": {"lr": 0.5}}')
    table = gather(old, now)
    assert table["lr"].tolist() == [0.5] * len(stored) + [0.001] * len(stored)
    pd.testing.assert_frame_equal(table[stored.columns][: len(stored)], stored)
