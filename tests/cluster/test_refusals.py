"""What can be wrong with a cluster, and the one message that each fault gets."""

import os
import shutil
import socket
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from loopback import Loopback
from models import write_images

import harp_tools
from harp_core import HarpError
from harp_tools import cluster as module
from harp_tools.cli import main
from harp_tools.cluster import connect, worker


@pytest.fixture
def empty(running):
    for name in list(running.workers):
        running.kill(name)
    return running


@pytest.fixture(params=["reproduce", "encode"])
def refusal(request, tmp_path, monkeypatch, capfd):
    """The command's message. It prints nothing else, and leaves no output."""
    monkeypatch.chdir(tmp_path)
    write_images("data", 1)
    words = ["encode", "data"] if request.param == "encode" else ["reproduce"]

    def refusal(address):
        monkeypatch.setattr(sys, "argv", ["harp", *words, "--scheduler", address])
        with pytest.raises(SystemExit) as stop:
            main()
        assert capfd.readouterr() == ("", "")
        assert [*Path().iterdir()] == [Path("data")] and not Path("data/features.npy").exists()
        return stop.value.code

    return refusal


@pytest.mark.parametrize(
    "address", ["", "8786", "127.0.0.1", "tcp://127.0.0.1:99999", "ftp://127.0.0.1:1", "a b:1"]
)
def test_a_malformed_address(refusal, address, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)  # so that none is ever dialled
    assert "in the form tcp://HOST:PORT" in refusal(address)


@pytest.fixture
def held():
    """A port of ours, on which nothing answers."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        yield port


def test_a_missing_extra(refusal, held, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "cluster extra. Install it with" in refusal(f"127.0.0.1:{held.getsockname()[1]}")


@pytest.mark.parametrize("listening", [False, True])
def test_no_scheduler_at_the_address(refusal, held, listening, monkeypatch):
    monkeypatch.setattr(module, "CONNECT_SECONDS", 0.3)
    if listening:
        held.listen()
    address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
    assert refusal(address).startswith(f"harp: No Dask scheduler answers at {address}")


@pytest.mark.slow
def test_it_waits_for_a_worker_and_says_so(empty):
    said = []
    with connect(empty.address, lambda message: (said.append(message), empty.staff(1))):
        assert len(said) == 1 and "no workers. Waiting" in said[0]


@pytest.mark.slow
def test_workers_that_never_answer(monkeypatch):
    monkeypatch.setattr(module, "TRIES", 2)
    client = SimpleNamespace(
        scheduler=SimpleNamespace(address="mock"),
        status="running",
        nthreads=lambda: {"one": 1},
        run=lambda *arguments, **options: {"one": OSError("timed out")},
    )
    with pytest.raises(HarpError, match="No worker answers: timed out"):
        module.Cluster(client, [], {}, print).device("auto")


def test_a_worker_that_does_not_share_our_files(running, tmp_path, monkeypatch):
    address = running.staff(1).address
    with (
        pytest.raises(HarpError, match=r"cannot see \S*absent\. .*shared folder"),
        connect(address, print, reads=[tmp_path / "absent"]),
    ):
        pass
    # The worker has a folder of this name, but what we write there does not reach it.
    writing = module.whole_file
    monkeypatch.setattr(module, "whole_file", lambda path: writing(tmp_path / "elsewhere"))
    with (
        pytest.raises(HarpError, match=rf"cannot see {tmp_path}\. "),
        connect(address, print, shared=tmp_path),
    ):
        pass


@pytest.mark.slow
def test_a_worker_with_another_library(running, monkeypatch):
    real = worker.version
    monkeypatch.setattr(worker, "version", lambda name: "1.0" if name == "torch" else real(name))
    with (
        pytest.raises(HarpError, match=r"has torch \S+, not 1\.0\. Start"),
        connect(running.staff(1).address, print),
    ):
        pass


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "message"),
    [("CHANGED = 1", "has harp-core code"), ("import absent", "lacks part of this installation")],
)
def test_a_worker_with_other_code_is_refused_even_if_it_joins_late(empty, tmp_path, edit, message):
    copy = shutil.copytree(Path(harp_tools.__file__).parent, tmp_path / "harp_tools")
    (copy / "__init__.py").write_text(edit)
    with connect(empty.staff(1).address, print) as cluster:
        empty.kill(*empty.workers)
        empty.staff(1, PYTHONPATH=str(tmp_path))
        with pytest.raises(HarpError, match=message):
            list(cluster.run([partial(abs, -1)]))
    with pytest.raises(HarpError, match=message), connect(empty.address, print):
        pass


@pytest.mark.slow
def test_a_scheduler_that_dies(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(module, "CONNECT_SECONDS", 2)
    with Loopback(tmp_path) as own:
        own.staff(1)
        with connect(own.address, lambda message: own.scheduler.kill()) as cluster:
            own.kill(*own.workers)  # the job waits; the message about that kills the scheduler
            own.client.close()
            with pytest.raises(HarpError, match="is gone"):
                list(cluster.run([partial(abs, -1)]))
    assert "Traceback" not in capfd.readouterr().err


@pytest.mark.slow
def test_a_job_that_kills_its_workers(tmp_path, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")
    with (
        Loopback(tmp_path) as own,
        connect(own.staff(1).address, print) as cluster,
        pytest.raises(HarpError, match="died on the same job"),
    ):
        list(cluster.run([partial(os._exit, 1)]))
