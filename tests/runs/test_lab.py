"""What a study refuses to mix up, and what its anchors and controls are made from."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from synthetic import write_data

from harp_core import HarpError, sampling
from harp_core.methods import register
from harp_tools.io.progress import Meter
from harp_tools.runs import fit, scores
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study import arm
from harp_tools.study.chapter import Study
from harp_tools.study.experiments import tradeoff


def change_rows(folder, **columns):
    table = Path(folder) / "rows.csv"
    pd.read_csv(table, keep_default_na=False).assign(**columns).to_csv(table, index=False)


def test_two_corpora_cannot_share_a_title(tiny, tmp_path):
    a, b = (str(write_data(tmp_path / site / "scans")) for site in "ab")
    with pytest.raises(HarpError, match=re.escape(f"{a} and {b} are both titled 'scans'")):
        list(map(Study("trial", tiny).corpus, [a, b]))
    one_folder = map(Study("trial", tiny).corpus, [a, f"{a}/../scans"])
    assert [corpus.title for corpus in one_folder] == ["scans", "scans"]


def test_nor_can_two_sets_of_photographs(tmp_path):
    folders = [write_data(tmp_path / site / "photos") for site in "ab"]
    for folder in folders:
        change_rows(folder, label=["x", "y"] * 100)
        (folder / "hierarchy.csv").write_text("child,parent\nx,r\ny,r\n")
    with pytest.raises(HarpError, match="both titled 'photos'"):
        tradeoff.load_tasks(Study("trial", {"photographs": list(map(str, folders))}))


@pytest.mark.parametrize(
    ("method", "control"),
    [("harp", "shufled"), ("harp", "half"), ("anchored", "rewired"), ("plain", "shuffled")],
)
def test_a_control_that_the_method_lacks_is_refused(tiny, method, control):
    with pytest.raises(HarpError, match=f"{method} has no control '{control}'"):
        Study("trial", tiny).lab.runs(arm(method, control=control))


def test_an_unknown_label_leaves_the_other_spellings_merged(tiny):
    change_rows(tiny["data"], concepts=["mass", "T:mass", "My own", "my_own", ""] * 40)
    lab = Study("trial", tiny).lab
    names, _, _, labels = lab.source.findings
    assert names == ["mass", "My own", fit.NO_FINDING]
    assert labels.sum(axis=0).tolist() == [48, 48, 24]


def test_shuffled_anchors_do_not_follow_how_often_a_patient_is_imaged(tiny, monkeypatch):
    patients = np.repeat(np.arange(80), [1, 4] * 40)
    change_rows(
        tiny["data"], patient=patients, concepts=np.where(patients % 2, "mass", ""), split="train"
    )
    monkeypatch.setattr(
        "harp_core.methods.fit_anchors", lambda x, labels, **_: labels.toarray()[:, 0]
    )
    lab = Study("trial", tiny).lab
    real, dealt = (
        fit.targets(fit.training(lab, replace(lab.preset, method="anchored")), c)
        for c in ("", "shuffled")
    )
    assert real.sum() == dealt.sum() and abs(np.corrcoef(real, dealt)[0, 1]) < 0.3


def test_the_null_at_a_size_draws_new_sets_each_time(tiny, monkeypatch):
    drawn, permute = [], sampling.permute_patients

    def recorded(*given):
        drawn.append(permute(*given))
        return drawn[-1]

    monkeypatch.setattr(sampling, "permute_patients", recorded)
    lab = Study("trial", tiny | {"null_draws": 4}).lab
    found = scores.at_size(lab, lab.runs(arm("plain"))[0], ScoredRows.of(lab), 6)
    assert len(np.unique(drawn, axis=0)) == 4
    assert found["cfs_null"].shape == found["cfs"].shape and (found["cfs_null"] > 1).all()


@pytest.mark.parametrize("method", ["anchored", "supervised"])
def test_too_many_concepts_are_refused_before_any_fit(tiny, monkeypatch, method):
    for name in ("fit_anchors", "make_supervision"):
        monkeypatch.setattr(f"harp_core.methods.{name}", None)
    with pytest.raises(HarpError, match=r"more concepts \(\d\) than atoms \(5\)"):
        Study("trial", tiny | {"atoms": 5}).train(method)


def test_training_reports_the_time_left_and_stops_if_the_features_change(tiny, monkeypatch, caplog):
    monkeypatch.setattr("harp_tools.io.progress.EVERY", 0)
    study = Study("trial", tiny)
    study.train("plain")
    assert "Device: " in caplog.text and re.search(r"Epochs: 3 of 4, [\d:]+ left", caplog.text)
    path = Path(tiny["data"], "features.npy")
    np.save(path, np.load(path) + 1)
    with pytest.raises(HarpError, match=r"features\.npy"):
        study.train("harp")


@pytest.mark.parametrize("control", ["", "shuffled"])
def test_lengths_of_one_run_train_once_and_equal_runs_of_their_own(
    tiny, control, tmp_path, monkeypatch
):
    epochs = []
    monkeypatch.setattr(Meter, "advance", lambda meter: epochs.append(meter))
    arms = [arm("harp", control=control, item=n, epochs=n, noise=0.5) for n in (5, 2, 3)]
    study = Study("trial", tiny | {"seeds": 1})
    study.train(arms)
    assert len(epochs) == 5
    staged = [study.run(one).trained for one in arms]
    monkeypatch.setenv("HARP_CACHE", str(tmp_path / "another"))
    for one, stage in zip(arms, staged, strict=True):
        alone = Study("trial", tiny | {"seeds": 1}).run(one).trained
        for ours, theirs in ((stage.dictionary, alone.dictionary), (stage, alone)):
            for name, value in vars(ours).items():
                if torch.is_tensor(value):
                    np.testing.assert_array_equal(value, getattr(theirs, name))
    assert len(epochs) == 5 + 10


def register_margin(seen, **parameters):
    def term(batch):
        seen.append(batch.settings.margin)
        return batch.settings.margin * batch.decoder.square().mean()

    register("mine", term=term, parameters={"margin": 0.5, **parameters})


def test_an_own_number_reaches_the_loss_and_keys_the_run(tiny):
    register_margin(seen := [])
    study = Study("trial", tiny | {"seeds": 1})
    arms = arm("mine"), arm("mine", margin="0.5"), arm("mine", margin="3e-1")
    default, equal, other = (study.lab.runs(one)[0].entry.key for one in arms)
    assert default == equal != other
    assert study.run(arms[2]).trained.settings.margin == 0.3 and set(seen) == {0.3}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"margn": 1}, "Did you mean margin"),
        ({"lamda_s": 1}, "Did you mean lambda_s"),
        ({"parameters": {}}, "no parameter 'parameters'"),
        ({"margin": "wide"}, "margin cannot be 'wide'"),
        ({"margin": "nan"}, "finite number"),
        ({"k": 0}, "k is 0"),
        ({"k": 25}, "only 24 atoms"),
        ({"lambda_s": -1}, "lambda_s is -1"),
    ],
)
def test_a_bad_parameter_is_refused_before_any_arm_trains(tiny, monkeypatch, changes, message):
    register_margin([])
    monkeypatch.setattr(Meter, "advance", None)
    with pytest.raises(HarpError, match=message):
        Study("trial", tiny).score("t", ["plain", arm("mine", **changes)])


@pytest.mark.parametrize("name", ["seeds", "item"])
def test_an_own_number_cannot_shadow_a_parameter(name):
    register_margin([], **{name: 2})
    with pytest.raises(HarpError, match=f"{name} is a parameter"):
        arm("mine")
