"""`harp train` and the function beneath it: saving, resuming and refusing."""

import shutil
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from synthetic import PARENTS, write_data, write_ontology

from harp_core import HarpError, methods, metrics
from harp_core.settings import METHODS
from harp_core.training import Trainer
from harp_tools import train as module
from harp_tools.cli import main
from harp_tools.io.checkpoints import load_trained
from harp_tools.runs.lab import Run
from harp_tools.runs.presets import resolve
from harp_tools.train import train_dictionary


@pytest.fixture
def run(tiny, tmp_path):
    def run(method="harp", out="out", progress=None, overwrite=False, **changes):
        parameters = tiny | changes
        data = parameters.pop("data")
        return train_dictionary(
            data,
            method,
            tmp_path / out,
            parameters=parameters,
            progress=progress,
            overwrite=overwrite,
        )

    return run


@pytest.fixture
def harp(tmp_path, monkeypatch, capsys):
    """The command's exit status and its two streams. Any other exception would be a traceback."""
    monkeypatch.chdir(tmp_path)

    def harp(*words):
        monkeypatch.setattr(sys, "argv", ["harp", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        code, (out, err) = stop.value.code, capsys.readouterr()
        return (1, out, f"{err}{code}\n") if isinstance(code, str) else (code, out, err)

    return harp


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_fresh_process_takes_k_and_c_from_the_files(harp, tiny, data_folder, tmp_path):
    pairs = [word for pair in tiny.items() if pair[0] != "data" for word in ("-p", *pair)]
    options = ["--method", "harp", "--out", "out", "--seed", 3, "-p", "curvature", 2]
    code, out, err = harp("train", "data", *options, *pairs)
    assert (code, out) == (0, "out\n") and "Epoch 2 of 2" in err
    script = (
        "import numpy as np; from harp_tools.io.checkpoints import load_trained\n"
        "t = load_trained('out'); z = t.dictionary.encode(np.load('data/features.npy'))\n"
        "np.savez('found', z=z.toarray(), q=t.points(z).numpy())\n"
        "print(t.settings.k, t.settings.curvature, t.settings.seed)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.split() == ["4", "2.0", "3"]

    lab = module.Lab(resolve("open", tiny | {"curvature": 2, "seed": 3}))
    wanted = Run(lab.preset, "", lab).load()  # trained anew, and never in a dictionary folder
    codes = wanted.dictionary.encode(np.load(data_folder / "features.npy"))
    with np.load(tmp_path / "found.npz") as found:
        np.testing.assert_allclose(found["z"], codes.toarray(), atol=1e-6)
        np.testing.assert_allclose(found["q"], wanted.points(codes), atol=1e-6)
        assert np.count_nonzero(found["z"], axis=1).max() == 4


def test_a_mid_run_checkpoint_keeps_the_scaling(run, tiny, tmp_path, monkeypatch):
    def interrupt(message):
        if message.startswith("Epoch 3"):
            raise KeyboardInterrupt

    monkeypatch.setattr(module, "SAVE_EVERY", 0)
    data = write_data(tmp_path / "wide", mean=100, spread=20)
    with pytest.raises(KeyboardInterrupt):
        run("plain", data=data, epochs=4, progress=interrupt)
    loaded, x = load_trained(tmp_path / "out"), np.load(data / "features.npy")
    assert loaded.settings.epochs == 2 and loaded.scale == pytest.approx(20, rel=0.1)

    trainer = Trainer(x[:120], loaded.settings)
    trainer.epoch()
    trainer.epoch()
    for rows in (x[:120], x[120:] + 30):  # external rows reuse the training statistics
        inner = trainer.model(torch.from_numpy((rows - x[:120].mean(0)) / loaded.scale))
        errors = metrics.squared_errors(loaded.dictionary, rows)[0]
        assert errors.mean() / loaded.scale**2 == pytest.approx(inner.reconstruction.item(), 1e-4)

    run("plain", data=data, epochs=4)
    run("plain", "straight", data=data, epochs=4)
    assert files(tmp_path / "out") == files(tmp_path / "straight")


def test_the_features_units_do_not_change_the_codes(run, tmp_path):
    codes = []
    for name, mean, spread in (("a", 0, 1), ("b", 100, 20)):
        data = write_data(tmp_path / f"data-{name}", mean=mean, spread=spread)
        dictionary = run("plain", name, data=data).dictionary
        codes.append(dictionary.encode(np.load(data / "features.npy")).toarray())
    np.testing.assert_allclose(*codes, atol=1e-3)


@pytest.mark.parametrize("method", [*METHODS, "options"])
def test_two_epochs_and_two_more_equal_four(run, tmp_path, method, monkeypatch):
    options = {}
    if method == "options":
        monkeypatch.setattr("harp_core.model.DEAD_AFTER", 50)
        method, options = "harp", {"lambda_aux": 0.5, "unit_atoms": True, "pre_bias": True, "k": 1}
    half, said = run(method, epochs=2, **options), []
    whole = run(method, epochs=4, progress=said.append, **options)
    run(method, "straight", epochs=4, **options)
    assert files(tmp_path / "out") == files(tmp_path / "straight")
    assert not torch.equal(half.dictionary.decoder, whole.dictionary.decoder)
    assert [line[:7] for line in said if line.startswith("Epoch")] == ["Epoch 3", "Epoch 4"]


@pytest.mark.parametrize("name", ["trainer", "sae_weights", "head"])
def test_a_truncated_checkpoint_is_not_resumed(run, tmp_path, name):
    run()
    path = tmp_path / "out" / f"{name}.safetensors"
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(HarpError, match=path.name):
        run(epochs=4)
    run(epochs=4, overwrite=True)
    run(out="straight", epochs=4)
    assert files(tmp_path / "out") == files(tmp_path / "straight")


@pytest.mark.parametrize("name", ["ontology", "data", "method", "seed", "dimensions", "epochs"])
def test_another_run_is_not_resumed_and_the_folder_is_kept(run, tmp_path, name):
    run()
    before = files(tmp_path / "out")
    others = {
        "ontology": write_ontology(tmp_path / "other.obo", PARENTS | {"mass": "device"}),
        "data": write_data(tmp_path / "other", seed=1),
        "method": "plain",
        "seed": 1,
        "dimensions": 5,
        "epochs": 1,
    }
    with pytest.raises(HarpError, match=f"(its|2) {name}"):
        run(**{"epochs": 4, name: others[name]})
    assert files(tmp_path / "out") == before
    run(**{"epochs": 4, name: others[name]}, overwrite=True)
    run(**{"epochs": 4, name: others[name]}, out="straight")
    assert files(tmp_path / "out") == files(tmp_path / "straight")


def test_own_numbers_are_stored_and_must_not_change(run, tmp_path, monkeypatch):
    def ramped(batch):
        return batch.codes.mean() * batch.settings.slope

    monkeypatch.setattr(methods, "TABLE", dict(methods.TABLE))
    methods.register("mine", term=ramped, parameters={"slope": 0.5})
    assert run("mine", epochs=1).settings.parameters == {"slope": 0.5}
    with pytest.raises(HarpError, match=r"its slope \(0.5, not 2.0\)"):
        run("mine", slope="2")
    methods.register("mine", term=ramped, parameters={"slope": 3.0})
    with pytest.raises(HarpError, match=r"its slope \(0.5, not 3.0\)"):
        run("mine")
    assert run("mine", epochs=3, slope=0.5).settings.slope == 0.5
    run("mine", "straight", epochs=3, slope=0.5)
    assert files(tmp_path / "out") == files(tmp_path / "straight")


def test_moved_inputs_still_resume(run, tiny, tmp_path):
    run()
    data = shutil.move(tiny["data"], tmp_path / "moved")
    ontology = shutil.move(tiny["ontology"], tmp_path / "moved.obo")
    assert run(data=data, ontology=ontology, epochs=3).settings.epochs == 3


def test_a_run_resumes_at_another_precision(run, harp, tiny, tmp_path):
    run("plain")
    pairs = [
        w for pair in (tiny | {"epochs": 3}).items() if pair[0] != "data" for w in ("-p", *pair)
    ]
    options = ["--method", "plain", "--out", "out", "--precision", "bfloat16", "--device", "cpu"]
    code, _, err = harp("train", "data", *options, *pairs)
    assert code == 0 and "has had 2 of 3" in err and err.count("Device: cpu") == 1
    assert load_trained(tmp_path / "out").settings.precision == "bfloat16"


def test_the_time_left_is_told_within_an_epoch(run, monkeypatch):
    monkeypatch.setattr("harp_tools.io.progress.EVERY", 0)
    run("plain", progress=(said := []).append)
    assert any(line.startswith("Steps: 2 of 8, ") and line.endswith(" left") for line in said)


def test_a_second_run_is_refused_before_the_first_has_saved(run):
    def second(message):
        if message.startswith("Epoch 1"):
            with ThreadPoolExecutor() as other:
                refusals.append(other.submit(run, "plain", seed=1).exception())

    refusals = []
    assert run("plain", progress=second).settings.seed == 0
    assert "Another run is at work" in str(refusals[0])


@pytest.mark.parametrize("epoch", [2, 3])
def test_features_that_change_stop_the_run_before_it_saves(
    run, data_folder, tmp_path, monkeypatch, epoch
):
    def change(message):
        if message.startswith(f"Epoch {epoch}"):
            np.save(data_folder / "features.npy", np.ones((3, 12)))

    monkeypatch.setattr(module, "SAVE_EVERY", 0 if epoch == 3 else 1e9)
    run("plain", epochs=1)
    with pytest.raises(HarpError, match=r"features\.npy changed during the run"):
        run("plain", epochs=3, progress=change)
    assert load_trained(tmp_path / "out").settings.epochs == epoch - 1


def test_held_out_rows_have_no_say(run, data_folder):
    before, x = run().dictionary, np.load(data_folder / "features.npy")
    x[120:] += 50
    np.save(data_folder / "features.npy", x)
    torch.testing.assert_close(vars(run(out="again").dictionary), vars(before), rtol=0, atol=0)


@pytest.mark.parametrize("row", [0.0, 0.1, np.linspace(-100, 100, 12)], ids=["0", "0.1", "ramp"])
@pytest.mark.parametrize("centre", [True, False])
def test_constant_features_are_refused(run, data_folder, tmp_path, row, centre):
    np.save(data_folder / "features.npy", np.zeros((200, 12)) + row)
    with pytest.raises(HarpError, match="same features"):
        run("plain", centre=centre)
    assert not (tmp_path / "out").exists()


def test_labels_that_the_ontology_lacks_are_reported(run, tmp_path):
    said, parents = [], {child: parent for child, parent in PARENTS.items() if child != "mass"}
    run(ontology=write_ontology(tmp_path / "less.obo", parents), progress=said.append)
    assert any("lacks" in line and "mass" in line for line in said)
    with pytest.raises(HarpError, match="No label of"):
        run(out="none", ontology=write_ontology(tmp_path / "far.obo", {"a": "root", "b": "root"}))


def test_features_are_never_held_in_memory_whole(run, tmp_path, monkeypatch):
    run("plain", "warm")  # so that lazy imports are not counted
    monkeypatch.setattr("harp_core._blocks.CHUNK", 50)
    monkeypatch.setattr("harp_tools.io.data._CHUNK_BYTES", 2**18)
    x = np.random.default_rng(0).random((2000, 2048), "f4")
    (data := tmp_path / "large").mkdir()
    np.save(data / "features.npy", x)
    pd.DataFrame({"id": range(2000), "split": "train"}).to_csv(data / "rows.csv", index=False)
    tracemalloc.start()
    try:
        run("plain", data=data, epochs=1, batch_size=100, atoms=4)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < x.nbytes / 3


TRAIN = ("train", "data", "--method", "harp", "--out", "out")


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (("train", "nowhere", *TRAIN[2:]), "nowhere"),
        ((*TRAIN[:4], "--out", "data"), "an input"),
        ((*TRAIN[:4], "--out", "data/rows.csv"), "data/rows.csv is "),
        ((*TRAIN, "-p", "lamda_s", "0"), "Did you mean lambda_s?"),
        ((*TRAIN, "-p", "k", "many"), "k cannot be"),
        ((*TRAIN, "-p", "k", "5000"), "Lower k"),
        ((*TRAIN, "--seed", "-1"), "seed"),
        (("train", "data", "--method", "plain", "--out", "out", "--seed", 10**20), "seed"),
        ((*TRAIN, "--seed", "1", "-p", "seed", "2"), "twice"),
        ((*TRAIN, "--ontology", "absent.obo"), "absent.obo"),
        ((*TRAIN, "--ontology", "data/features.npy"), "features.npy"),
        ((*TRAIN, "--preset", "absent.yml"), "absent.yml"),
        (("reproduce", "geometry", "-p", "curvatur", "2"), "Did you mean curvature?"),
        (("reproduce", "geometri"), "geometry"),
    ],
    ids=lambda value: " ".join(map(str, value[-3:])) if isinstance(value, tuple) else "",
)
def test_a_mistake_gives_one_message(harp, data_folder, tmp_path, words, named):
    code, out, err = harp(*words)
    (message,) = err.splitlines()
    assert (code, out) == (1, "") and message.startswith("harp: ") and named in message
    assert not (tmp_path / "out").exists()


def test_an_unknown_method_lists_the_known_ones(harp):
    code, _, err = harp("train", "data", "--method", "hrap", "--out", "out")
    assert code == 2 and all(method in err for method in METHODS)


def test_a_real_process_shows_no_traceback(tmp_path):
    command = [sys.executable, "-m", "harp_tools.cli", *TRAIN, "--seed", "1", "-p", "seed", "2"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    (message,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (1, "") and "seed is given twice" in message


@pytest.mark.parametrize("informative", [True, False])
def test_it_gives_target_explained_and_warns_where_nothing_carries_over(
    run, data_folder, informative
):
    if not informative:
        np.save(data_folder / "features.npy", np.random.default_rng(0).normal(size=(200, 12)))
    said = []
    run(progress=said.append, epochs=30, lr=0.01, lambda_s=1.0, embedding_epochs=30)
    (line,) = [line for line in said if line.startswith("On 20 val rows: CFS")]
    assert (float(line.rpartition("target_explained ")[2][:-1]) > 0) == informative
    assert said[-1].startswith("Warning: target explained is 0 or below") != informative


@pytest.mark.parametrize(
    ("method", "splits", "wanted"),
    [
        ("harp", ["train", "test"], "On 100 test rows"),
        ("harp", ["train", "train"], "target_explained is unknown"),
        ("atom-euclidean", ["train", "test"], "Epoch 2 of 2"),
    ],
)
def test_target_explained_needs_held_out_rows_and_a_head_on_the_codes(
    run, data_folder, method, splits, wanted
):
    rows = pd.read_csv(data_folder / "rows.csv", keep_default_na=False)
    rows.assign(split=np.repeat(splits, 100)).to_csv(data_folder / "rows.csv", index=False)
    said = []
    run(method, progress=said.append)
    assert [line for line in said if not line.startswith("Warning")][-1].startswith(wanted)
