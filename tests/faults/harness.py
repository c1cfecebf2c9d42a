"""Runs a job in a real process of its own, which meets a fault at a chosen write.

The processes are forked from one that has done the imports, so each costs milliseconds.
"""

import errno
import multiprocessing
import os
import random
import resource
import signal
import sys
from pathlib import Path

from harp_core import HarpError

#: `HARP_FAULTS=all` tries every point, and not only a seeded few.
EVERY = os.environ.get("HARP_FAULTS") == "all"
KILLED = "killed"

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        *("pytest", "torch._dynamo", "pydicom", "transformers.models.dinov2.modeling_dinov2"),
        *(
            "transformers.models.auto.modeling_auto",
            "transformers.models.auto.image_processing_auto",
        ),
        *("harp_tools.train", "harp_tools.book", "harp_tools.ingest.encode"),
        *("harp_tools.audit", "harp_tools.ingest.corpora"),
    ]
)


def some(points, count):
    points = list(points)
    return points if EVERY else sorted(random.Random(0).sample(points, min(count, len(points))))


def contents(folder):
    """Every file and folder below, but for the run cache, the locks and drafts of files."""
    return {
        str(name): path.read_bytes() if path.is_file() else None
        for path in Path(folder).rglob("*")
        if (name := path.relative_to(folder)).parts[0] != "cache" and path.suffix != ".lock"
        if not path.match(".*.harp.json")  # a file's record also holds the file that it replaced
        if not (path.match(".harp-*") and path.is_file())
    }


def start(job, root, fault=None, point=0):
    ours, theirs = _FORKS.Pipe(duplex=False)
    process = _FORKS.Process(target=_child, args=(job, root, fault, point, theirs), daemon=True)
    process.start()
    theirs.close()
    return process, ours


def finish(process, pipe):
    """KILLED, or the job's HarpError, or for each change that it made, whether it took space."""
    with pipe:
        process.join()
        if process.exitcode == -signal.SIGKILL:
            return KILLED
        assert process.exitcode == 0, "a traceback, which is on standard error"
        return pipe.recv()


def run(job, root, fault=None, point=0):
    """Call `job(root)`. The faults are `kill` and `full`, from the `point`-th change to a file
    or folder on, and `limit`, which lets no file grow beyond `point` bytes."""
    return finish(*start(job, root, fault, point))


def _child(job, root, fault, point, pipe):
    os.environ["HARP_CACHE"] = str(root / "cache")
    passed = []

    def hook(event, arguments):
        grows = event == "os.mkdir" or (event == "open" and arguments[2] & os.O_CREAT)
        if not (grows or event in ("os.rename", "os.remove", "os.rmdir")):
            return
        path = str(arguments[0])
        if path.startswith("/") and not path.startswith(str(root)):  # rmtree's are relative
            return
        if fault == "kill" and len(passed) == point:
            os.kill(os.getpid(), signal.SIGKILL)
        passed.append(bool(grows))
        if fault == "full" and len(passed) > point and grows:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)

    sys.addaudithook(hook)
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    if fault == "limit":
        resource.setrlimit(resource.RLIMIT_FSIZE, (point, unlimited[1]))
    try:
        job(root)
        pipe.send(passed)
    except HarpError as error:
        pipe.send(HarpError(str(error)))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)  # a traceback goes to a file too
