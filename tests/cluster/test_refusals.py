"""What can be wrong with a cluster, and the one message that each fault gets."""

import gc
import os
import shutil
import socket
import sys
import threading
from functools import partial
from pathlib import Path

import pytest
from loopback import Loopback
from models import write_images

import harp_tools
from harp_core import HarpError
from harp_tools import cluster as module
from harp_tools.cli import main
from harp_tools.cluster import connect
from harp_tools.io.files import bundled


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


@pytest.fixture
def held():
    """A port of ours, on which nothing answers."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        yield port


def test_a_missing_extra(refusal, held, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "cluster extra. Install it with" in refusal(f"127.0.0.1:{held.getsockname()[1]}")


@pytest.mark.parametrize("scheme", ["tcp", "misspelt"])
def test_no_scheduler_at_the_address(refusal, held, scheme, monkeypatch):
    monkeypatch.setattr(module, "CONNECT_SECONDS", 0.3)
    address = f"{scheme}://127.0.0.1:{held.getsockname()[1]}"
    assert refusal(address).startswith(f"harp: No Dask scheduler answers at {address}")
    # A client that is left open blocks the next one, if it is collected just as that starts.
    clients = [thing for thing in gc.get_objects() if type(thing).__name__ == "Client"]
    assert "connecting" not in [getattr(client, "status", None) for client in clients]


@pytest.mark.slow
def test_a_worker_that_does_not_share_our_files(running, tmp_path, monkeypatch):
    address = running.staff(2).address
    with (
        pytest.raises(HarpError, match=r"cannot see \S*absent\. .*shared folder"),
        connect(address, print, reads=[tmp_path / "absent"]),
    ):
        pass
    # The worker has a folder of this name, but what we write there does not reach it.
    monkeypatch.setattr(module, "write_json", lambda path, content: None)
    with (
        pytest.raises(HarpError, match=f"cannot see {tmp_path}"),
        connect(address, print, shared=tmp_path),
    ):
        pass


@pytest.mark.slow
def test_a_worker_with_another_library(running, monkeypatch):
    real = module.version
    monkeypatch.setattr(module, "version", lambda name: "1.0" if name == "scipy" else real(name))
    with (
        pytest.raises(HarpError, match=r"has scipy \S+, not 1\.0\. Start"),
        connect(running.staff(2).address, print, libraries=["scipy"]),
    ):
        pass


@pytest.mark.slow
def test_no_worker_then_a_late_one_with_other_code_then_no_scheduler(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "CONNECT_SECONDS", 1)
    copy = shutil.copytree(Path(harp_tools.__file__).parent, tmp_path / "other" / "harp_tools")
    (copy / "__init__.py").write_text("CHANGED = 1")
    said = []

    def hire(message):
        said.append(message)
        own.staff(1)

    with Loopback(tmp_path) as own, connect(own.address, hire) as cluster:
        assert len(said) == 1 and "no workers. Waiting" in said[0]
        own.kill(*own.workers)
        own.staff(1, PYTHONPATH=os.pathsep.join([str(copy.parent), str(bundled())]))
        with pytest.raises(HarpError, match="has harp-core code"):
            list(cluster.run([partial(abs, -1)]))

        own.kill(*own.workers)  # so that the next job waits
        own.client.close()
        threading.Timer(0.5, own.scheduler.kill).start()
        with pytest.raises(HarpError, match="finished work is kept"):
            list(cluster.run([partial(abs, -2)]))
