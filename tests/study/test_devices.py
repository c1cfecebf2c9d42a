"""`--device`: refused before any work, passed on to the work, and part of a run's key."""

import sys

import pytest

from harp_core import pursuit
from harp_core.training import Trainer
from harp_tools import book, train
from harp_tools.cli import main
from harp_tools.explain import explain
from harp_tools.study import arm
from harp_tools.study.chapter import Study


@pytest.fixture
def gpu(monkeypatch):
    name = "harp_core._devices.gpu_fault"
    return lambda present: monkeypatch.setattr(name, lambda: "" if present else "there is none")


@pytest.fixture
def asked(monkeypatch, gpu):
    """Notes the device that a function is given, and runs it on the CPU."""
    devices = []

    def spy(module, name):
        real = getattr(module, name)

        def noted(*arguments, device, **options):
            devices.append(device)
            gpu(False)
            return real(*arguments, **options)

        monkeypatch.setattr(module, name, noted)
        return devices

    return spy


@pytest.mark.parametrize(
    "command", ["reproduce", "train absent --method plain", "explain absent --hierarchy absent"]
)
def test_an_absent_gpu_is_refused_before_any_work(command, gpu, tmp_path, monkeypatch):
    gpu(False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(book, "execute", None)
    monkeypatch.setattr(sys, "argv", ["harp", *command.split(), "--out", "o", "--device", "cuda"])
    with pytest.raises(SystemExit, match="Choose the device cpu"):
        main()
    assert not list(tmp_path.iterdir())


def test_a_chapters_runs_are_keyed_by_the_device_that_trains_them(tiny, gpu, asked, monkeypatch):
    def run(device, present):
        gpu(present)
        monkeypatch.setenv("HARP_DEVICE", device)
        return Study("one", tiny).lab.runs(arm("plain"))[0]

    # The stand-in for the GPU is replaced code, so keys are compared under the same one.
    assert run("auto", False).entry.key == run("cpu", False).entry.key
    cpu, cuda = run("cpu", True), run("cuda", True)
    assert run("auto", True).entry.key == cuda.entry.key != cpu.entry.key
    devices = asked(Trainer, "__init__")
    cuda.load(), cpu.load()
    assert devices == ["cuda", "cpu"]


def test_training_resumes_on_another_device(tiny, gpu, asked, tmp_path, monkeypatch):
    devices, data, epochs = asked(Trainer, "__init__"), tiny.pop("data"), []
    step = Trainer.epoch
    monkeypatch.setattr(Trainer, "epoch", lambda *arguments: epochs.append(step(*arguments)))
    for count, device in enumerate(("auto", "cpu"), 1):
        gpu(True)
        given = tiny | {"epochs": count}
        train.train_dictionary(data, "plain", tmp_path / "out", parameters=given, device=device)
    assert (devices, len(epochs)) == (["cuda", "cpu"], 2)


@pytest.mark.parametrize("solver", ["omp", "beam", "exact"])
def test_every_solver_gets_the_device(solver, gpu, asked, data_folder, tmp_path):
    lines = [f"r{n},{'ab'[n % 2]},{'train' if n < 150 else 'test'}\n" for n in range(200)]
    (data_folder / "rows.csv").write_text("id,label,split\n" + "".join(lines))
    (tmp_path / "h.csv").write_text("child,parent\na,r\nb,r\n")
    asked(pursuit, "path_scores")
    devices = asked(pursuit, solver)
    gpu(True)
    explain(data_folder, tmp_path / "h.csv", tmp_path / "out", solver=solver, sparsity=1)
    assert set(devices) == {"cuda"}
