"""Hands jobs to the workers of a Dask scheduler, once they prove to have our code and files."""

import os
import pickle
import platform
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar
from uuid import uuid4

import harp_core
import harp_tools
from harp_core import HarpError
from harp_tools.io.extras import require
from harp_tools.io.files import digest, write_json
from harp_tools.io.progress import Progress

T = TypeVar("T")

CONNECT_SECONDS = 10.0
#: Thread counts belong to the whole process, so a worker's threads take turns.
_TURN = Lock()


@dataclass
class Cluster:
    """Make one with `connect`."""

    client: Any
    check: Callable[[], None]
    """Run on a worker before each job, since workers may join late."""

    def device(self, name: str) -> str:
        """`cpu` or `cuda` for all jobs alike. The workers decide: the caller may have no GPU."""
        from harp_core._devices import choose_device, gpu_fault

        if name not in ("auto", "cuda"):
            return choose_device(name).type
        gpus = [not fault for fault in self.client.run(gpu_fault).values()]
        if name == "cuda" and not all(gpus):
            raise HarpError(
                f"PyTorch finds no CUDA device on {gpus.count(False)} of {len(gpus)} workers. "
                "Use --device cpu, or give every worker a GPU."
            )
        return "cuda" if all(gpus) else "cpu"

    def run(self, jobs: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T]]:
        """Each job's position and result, as they finish. Dask repeats a lost worker's jobs."""
        import torch  # late, since the scheduler imports this module too
        from distributed import KilledWorker, as_completed

        threads = torch.get_num_threads()
        # Dask names a task by its content, so chapters that want the same run share one.
        positions = {
            self.client.submit(_perform, self.check, threads, pickle.dumps(job)): position
            for position, job in enumerate(jobs)
        }
        try:
            for future in as_completed(list(positions), loop=self.client.loop):
                yield positions.pop(future), future.result()
        except (CancelledError, KilledWorker) as error:
            raise HarpError(f"The cluster failed, but finished work is kept. {error}") from None


@contextmanager
def connect(
    address: str,
    progress: Progress,
    *,
    shared: Path | None = None,
    reads: Iterable[str | Path] = (),
    libraries: Iterable[str] = (),
) -> Iterator[Cluster]:
    """A cluster whose workers have our code and `libraries`, and see `shared` and `reads`."""
    distributed = require("distributed", "cluster")
    try:
        distributed.comm.resolve_address(address)  # a client would stay open on a bad address
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise HarpError(
            f"No Dask scheduler answers at {address} ({error}). Check that it is running, and "
            "give its address as tcp://HOST:PORT."
        ) from None
    with closing(client):
        if not client.nthreads():
            progress(f"The scheduler at {address} has no workers. Waiting for one.")
            client.wait_for_workers(1)
        names = ["Python", "harp-core code", "torch", "numpy", *libraries]
        versions = {name: _version(name) for name in names}
        check = partial(_check, versions, [Path(path) for path in reads])
        client.run(check)
        if shared is not None:
            # A new file, because a folder of the same name may be on the worker's own disk.
            token = shared / f".harp-{uuid4().hex}"
            write_json(token, {})
            try:
                client.run(_check, versions, [token])
            finally:
                token.unlink(missing_ok=True)
        yield Cluster(client, check)


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):  # a cluster job may own only part of the machine
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def visible(path: Path) -> bool:
    """Whether the path exists. Lists its folder, since NFS remembers that a name was missing."""
    try:
        return any(entry.name == path.name for entry in path.parent.iterdir())
    except OSError:
        return os.access(path, os.F_OK)  # a folder may be entered and yet not listed


@cache
def _code() -> str:
    """A digest of our sources. Cached, so a worker that outlives an edit keeps its old one."""
    roots = [Path(package.__path__[0]) for package in (harp_core, harp_tools)]
    files = [path for root in roots for path in sorted(root.rglob("*.py"))]
    return digest([path.read_text("utf-8") for path in files if "_bundle" not in path.parts])[:12]


def _version(name: str) -> str:
    if name == "harp-core code":
        return _code()
    if name == "Python":
        return "{}.{}".format(*sys.version_info)
    try:
        return version(name)
    except PackageNotFoundError:
        return "none"


def _check(versions: dict[str, str], paths: list[Path]) -> None:
    """On a worker: refuse to work with other code than the caller's, or without its files."""
    who = f"A worker on {platform.node()}"
    for name, wanted in versions.items():
        if _version(name) != wanted:
            raise HarpError(
                f"{who} has {name} {_version(name)}, not {wanted}. Start the workers afresh, from "
                "this environment."
            )
    for path in paths:
        if not visible(path):
            raise HarpError(
                f"{who} cannot see {path}. Keep the data and the cache (HARP_CACHE) in a shared "
                "folder, with the same path on every machine."
            )


def _perform(check: Callable[[], None], threads: int, job: bytes) -> Any:
    """On a worker. `job` is still pickled, since only the same code is sure to unpickle it."""
    check()
    import torch
    from threadpoolctl import threadpool_limits

    with _TURN:
        work = pickle.loads(job)  # before the limits, which reach only the libraries now loaded
        # Sums round differently on another number of threads, and training amplifies that.
        threads = min(threads, cores())
        with threadpool_limits(threads):
            torch.set_num_threads(threads)
            return work()
