"""Hands jobs to the workers of a Dask scheduler, and turns its failures into plain messages."""

import asyncio
import hashlib
import logging
import pickle
import re
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

from harp_core import HarpError
from harp_tools.cluster import worker
from harp_tools.io.extras import require
from harp_tools.io.files import whole_file
from harp_tools.io.progress import Progress

T = TypeVar("T")

CONNECT_SECONDS = 10.0
#: Rounds in which every worker may fail before we give up on them.
TRIES = 25
_ADDRESS = re.compile(r"(?:(?:tcp|tls)://)?(?:[\w.-]+|\[[0-9a-fA-F:]+\]):([0-9]{1,5})")


class _Call:
    """Unpickling it makes the call. Dask then carries only bytes: the scheduler imports nothing
    of ours, and a worker that lacks harp-core fails the task instead of its connection."""

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


class Cluster:
    """Make one with `connect`."""

    def __init__(
        self, client: Any, paths: list[str], versions: dict[str, str], say: Progress
    ) -> None:
        self._client, self._paths, self._versions, self._say = client, paths, versions, say
        self._address = client.scheduler.address
        self._staffed, self._next_look = True, 0.0

    def watch(self) -> bool:
        """Whether there is a worker. Says so when there is none. Cheap enough for a loop."""
        if time.monotonic() >= self._next_look:
            with self._explained():
                if self._client.status != "running":
                    raise CancelledError
                staffed = bool(self._client.nthreads())
            if self._staffed and not staffed:
                self._say(
                    f"The scheduler at {self._address} has no workers. Waiting for one; "
                    "its job may be in the queue."
                )
            self._staffed, self._next_look = staffed, time.monotonic() + 1
        return self._staffed

    def check(self, shared: Path | None) -> None:
        """Wait for a worker, and check all that are there. Later ones are checked at each job."""
        if shared is None:
            self._ask(worker.check, self._versions, self._paths)
            return
        # A new file, because a folder of the same name may be on the worker's own disk.
        token = shared / f".harp-{uuid4().hex}"
        with whole_file(token) as draft:
            draft.touch()
        try:
            self._ask(worker.check, self._versions, [*self._paths, str(token)])
        finally:
            token.unlink(missing_ok=True)

    def device(self, name: str) -> str:
        """`cpu` or `cuda` for all jobs alike. The workers decide: the caller may have no GPU."""
        from harp_core._devices import choose_device

        if name not in ("auto", "cuda"):
            return choose_device(name).type
        found = self._ask(worker.has_gpu)
        if name == "cuda" and not all(found):
            raise HarpError(
                f"PyTorch finds no CUDA device on {found.count(False)} of {len(found)} workers. "
                "Use --device cpu, or give every worker a GPU."
            )
        return "cuda" if all(found) else "cpu"

    def run(self, jobs: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T]]:
        """Each job's position and result, as they finish. Dask repeats a lost worker's jobs."""
        import torch  # late, so that a worker's check does not wait for it

        setting = self._versions, self._paths, torch.get_num_threads()
        calls = [pickle.dumps(_Call(worker.perform, *setting, pickle.dumps(j))) for j in jobs]
        # Named by content, so that chapters which want the same run share one task.
        keys = [f"harp-{hashlib.sha256(call).hexdigest()}" for call in calls]
        with self._explained():
            waiting = dict(enumerate(self._client.map(pickle.loads, calls, key=keys)))
        while waiting:
            self.watch()
            time.sleep(0.05)
            for position in [n for n, future in waiting.items() if future.done()]:
                with self._explained():
                    try:
                        result = waiting[position].result()
                    except OSError as error:
                        if waiting[position].status != "error":
                            raise
                        raise HarpError(f"A worker failed: {error}") from None
                del waiting[position]  # frees the worker's copy
                yield position, result

    def _ask(self, function: Callable[..., T], *arguments: object) -> list[T]:
        """Every worker's answer, without queueing behind its jobs."""
        call, failures = pickle.dumps(_Call(function, *arguments)), 0
        while True:
            if self.watch():
                with self._explained():
                    replies = self._client.run(pickle.loads, call, on_error="return").values()
                    # A worker that has just died answers with a broken connection.
                    answers = [reply for reply in replies if not isinstance(reply, OSError)]
                    for answer in answers:
                        if isinstance(answer, Exception):
                            raise answer
                if answers:
                    return answers
                if replies and (failures := failures + 1) >= TRIES:
                    raise HarpError(
                        f"No worker answers: {next(iter(replies))}. Check the workers' logs, and "
                        "that the scheduler can reach their ports."
                    )
            time.sleep(0.2)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except HarpError as error:
            raise error.with_traceback(None) from None
        except ImportError as error:
            raise HarpError(
                f"A worker lacks part of this installation ({error}). "
                "Start the workers afresh, from this environment."
            ) from None
        except require("distributed", "cluster").KilledWorker:
            raise HarpError(
                "Several workers in turn died on the same job. Give them more memory or time, "
                "and run the command again: finished work is kept."
            ) from None
        except (CancelledError, OSError):
            raise HarpError(
                f"The scheduler at {self._address} is gone. Start it, and run the command again: "
                "finished work is kept."
            ) from None


async def _greet(distributed: Any, address: str) -> None:
    """A client would wait for ever on a port that accepts and stays silent, as a dashboard does."""
    security = distributed.Security().get_connection_args("client")
    async with asyncio.timeout(CONNECT_SECONDS):
        await (await distributed.comm.connect(address, CONNECT_SECONDS, **security)).close()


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
    if not (match := _ADDRESS.fullmatch(address)) or not 0 < int(match[1]) < 2**16:
        raise HarpError(
            f"The scheduler's address is {address!r}. Give it in the form tcp://HOST:PORT."
        )
    distributed = require("distributed", "cluster")
    with ExitStack() as stack:
        # Dask logs tracebacks of the failures that we explain, and would log into the book.
        logger = logging.getLogger("distributed")
        for noisy in (logger, logger.getChild("client")):
            stack.callback(noisy.setLevel, noisy.level)
            noisy.setLevel(logging.CRITICAL + 1)
        try:
            with ThreadPoolExecutor(1) as pool:  # a kernel's own thread already runs a loop
                pool.submit(asyncio.run, _greet(distributed, address)).result()
            with warnings.catch_warnings(
                action="ignore", category=distributed.versions.VersionMismatchWarning
            ):
                client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except Exception as error:  # whatever else listens there may answer anything
            late = isinstance(error, TimeoutError)
            reason = f"waited {CONNECT_SECONDS:g} s" if late else " ".join(str(error).split())[:200]
            raise HarpError(
                f"No Dask scheduler answers at {address} ({reason}). "
                "Check the address, and that the scheduler is running."
            ) from None
        stack.callback(client.close)
        versions = worker.installation([*worker.LIBRARIES, "distributed", *libraries])
        cluster = Cluster(client, [str(path) for path in reads], versions, progress)
        cluster.check(shared)
        yield cluster
