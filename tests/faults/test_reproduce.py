"""`reproduce` on a tiny book, killed or out of space."""

import psutil
import pytest
from book.tiny_book import append_cell, write_book
from faults import jobs
from faults.harness import KILLED, contents, finish, run, start
from loopback import until

from harp_core import HarpError

pytestmark = pytest.mark.slow
#: If there is a file `wait`, the chapter waits for `go`, writes a result, and says it is `done`.
STRAGGLER = """\
import time
root = Path(ROOT)
if (root / "wait").exists():
    (root / "wait").unlink()
    for _ in range(3000):
        if (root / "go").exists():
            break
        time.sleep(0.1)
    results.mkdir(parents=True, exist_ok=True)
    (results / "late.csv").touch()
    (root / "done").touch()
elif (root / "release").exists():
    (root / "go").touch()
    while not (root / "done").exists():
        time.sleep(0.1)"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A folder with a book, and the book's files."""
    root = tmp_path_factory.mktemp("book")
    write_book(root / "source")
    append_cell(root / "source", "one", STRAGGLER.replace("ROOT", repr(str(root))))
    assert isinstance(run(jobs.reproduce, root), list)
    return root, contents(root / "out")


def test_a_chapter_that_outlives_a_kill_does_not_reach_the_next_run(built):
    root, before = built
    (root / "wait").touch()
    process, pipe = start(jobs.reproduce, root)
    until(lambda: not (root / "wait").exists())
    process.kill()
    assert finish(process, pipe) == KILLED
    assert contents(root / "out") == before

    (root / "release").touch()  # so the straggler writes while the next run is at work
    assert isinstance(run(jobs.reproduce, root), list)
    assert contents(root / "out") == before


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_plain_kill_stops_the_chapters_and_leaves_no_draft(built):
    root, before = built
    (root / "go").unlink(missing_ok=True)
    (root / "wait").touch()
    process, pipe = start(jobs.reproduce, root)
    with pipe:
        until(lambda: not (root / "wait").exists())
        children = psutil.Process(process.pid).children(recursive=True)
        assert len(children) >= 2  # papermill and its kernel
        process.terminate()
        process.join()
    try:
        until(lambda: all(map(has_ended, children)))
    finally:
        (root / "go").touch()
    assert contents(root / "out") == before
    assert not list(root.glob(".*"))


def test_a_full_disk(built):
    root, before = built
    outcome = run(jobs.reproduce, root, "limit", 3500)  # holds the chapter, but not its outputs
    assert isinstance(outcome, HarpError)
    assert contents(root / "out") == before
    assert not list(root.glob(".*"))
