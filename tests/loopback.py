"""A real Dask scheduler and workers, each a process that listens on 127.0.0.1 only."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

_LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def until(condition):
    """The condition's first true value. The limit only keeps a broken test from hanging."""
    for _ in range(2400):
        if value := condition():
            return value
        time.sleep(0.05)
    raise TimeoutError


class Loopback:
    """Workers run in a folder of their own, and are given no HARP_CACHE."""

    def __init__(self, folder: Path):
        self.folder, self.workers, self._processes = folder, {}, []

    def __enter__(self):
        from distributed import Client

        file = self.folder / "scheduler.json"
        try:
            self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", file)
            until(lambda: file.exists() and file.read_text().endswith("}"))
            self.address = json.loads(file.read_text())["address"]
            self.client = Client(self.address, set_as_default=False)
        except BaseException:
            self._stop()
            raise
        return self

    def __exit__(self, *error):
        try:
            self.client.close()
        finally:
            self._stop()

    def staff(self, count, **variables):
        """Start workers until there are `count`. `workers` holds them by address."""
        options = [self.address, "--no-nanny", "--nthreads", "1", "--memory-limit", "0"]
        for _ in range(count - len(self.workers)):
            self._start("worker", *options, "--local-directory", self.folder, **variables)
        until(lambda: len(self.client.nthreads()) == count)
        by_id = {process.pid: process for process in self._processes}
        self.workers = {name: by_id[pid] for name, pid in self.client.run(os.getpid).items()}
        return self

    def kill(self, worker):
        self.workers.pop(worker).kill()
        until(lambda: worker not in self.client.nthreads())

    def _start(self, kind, *options, **variables):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("HARP_")}
        environment |= {"XDG_CACHE_HOME": str(self.folder), **variables}
        command = [sys.executable, "-m", f"distributed.cli.dask_{kind}", *options, *_LOCAL]
        with (self.folder / f"{len(self._processes)}.log").open("wb") as log:
            process = subprocess.Popen(
                command, cwd=self.folder, env=environment, stdout=log, stderr=log
            )
        self._processes.append(process)
        return process

    def _stop(self):
        for process in self._processes:
            process.kill()
            process.wait()
