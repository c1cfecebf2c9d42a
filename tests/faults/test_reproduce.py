"""`reproduce` on a tiny book, killed or out of space."""

import random
import time

import psutil
import pytest
from book.tiny_book import append_cell, write_book
from faults import jobs
from faults.harness import EVERY, KILLED, contents, finish, run, start

from harp_core import HarpError

pytestmark = pytest.mark.slow
long_run = pytest.mark.skipif(not EVERY, reason="set HARP_FAULTS=all")
#: Far longer than anything here takes: it only keeps a failure from hanging.
PATIENCE = 300


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A folder with a book, its files, and the seconds that it took."""
    root = tmp_path_factory.mktemp("book")
    write_book(root / "source")
    wait = f"if (flag := Path({str(root / 'wait')!r})).exists():\n"
    append_cell(
        root / "source", "one", f"{wait}    flag.unlink()\n    __import__('time').sleep(900)"
    )
    began = time.monotonic()
    assert isinstance(run(jobs.reproduce, root), list)
    return root, contents(root / "out"), time.monotonic() - began


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return met


def ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def kill(process, pipe):
    """Kill only the parent, and give how many descendants it had. They must end by themselves."""
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    assert finish(process, pipe) == KILLED
    try:
        assert until(lambda: all(map(ended, children)))
    finally:
        for child in children:
            if not ended(child):
                child.kill()
    return len(children)


def check_next_run(root, before):
    assert contents(root / "out") == before
    assert isinstance(run(jobs.reproduce, root), list)
    assert contents(root / "out") == before
    assert not list(root.glob(".*"))


def test_a_kill_ends_papermill_and_its_kernel(built):
    root, before, _ = built
    (root / "wait").touch()
    running = start(jobs.reproduce, root)
    assert until(lambda: not (root / "wait").exists())
    assert kill(*running) >= 2
    assert list(root.glob(".harp-*"))
    check_next_run(root, before)


@long_run
@pytest.mark.parametrize("tenth", [0, 1, 3, 5, 6])
def test_a_kill_at_a_seeded_moment(built, tenth):
    root, before, seconds = built
    running = start(jobs.reproduce, root)
    time.sleep(seconds * (tenth + random.Random(tenth).random()) / 10)
    if not running[0].is_alive():
        pytest.skip("it had finished")
    kill(*running)
    check_next_run(root, before)


# 3,500 bytes hold the chapter, but not its outputs too. 20,000 stop the site's assembly.
@pytest.mark.parametrize(
    "limit", [3500, *(pytest.param(size, marks=long_run) for size in (0, 3000, 20_000))]
)
def test_a_full_disk(built, limit):
    root, before, _ = built
    outcome = run(jobs.reproduce, root, "limit", limit)
    assert isinstance(outcome, HarpError)
    assert contents(root / "out") == before
    assert not list(root.glob(".*"))
