"""Child processes that end with their parent, even when that is killed outright."""

import os
import sys
import time
from contextlib import suppress
from pkgutil import resolve_name
from threading import Thread

import psutil

__all__: list[str] = []


def tethered(entry: str, *options: str) -> list[str]:
    """The start of a command that runs `module:function`, with these options for Python."""
    # -P: otherwise this file's neighbours would hide the modules of the same name.
    return [sys.executable, *options, "-P", __file__, str(os.getpid()), entry]


def kill_children(pid: int) -> None:
    """A kernel sits in a process group of its own, so no signal to a group reaches it."""
    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()


def _follow(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    kill_children(os.getpid())
    os._exit(1)


if __name__ == "__main__":
    Thread(target=_follow, args=[int(sys.argv.pop(1))], daemon=True).start()
    resolve_name(sys.argv.pop(1))()
