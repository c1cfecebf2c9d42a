"""Child processes that end when their parent lets go of a pipe, or is killed outright."""

import os
import sys
from contextlib import suppress
from pkgutil import resolve_name
from threading import Thread
from typing import BinaryIO

import psutil


def tether() -> tuple[BinaryIO, BinaryIO]:
    """The standard input for `tethered` commands, and the end whose closing stops them all."""
    line, hold = os.pipe()
    return os.fdopen(line, "rb"), os.fdopen(hold, "wb")


def tethered(entry: str, *options: str) -> list[str]:
    """The start of a command that runs `module:function`, with these options for Python."""
    # -P: otherwise this file's neighbours would hide the modules of the same name.
    return [sys.executable, *options, "-P", __file__, entry]


def _follow() -> None:
    os.read(0, 1)
    # A kernel sits in a process group of its own, so no signal to a group reaches it.
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
    os._exit(1)


if __name__ == "__main__":
    Thread(target=_follow, daemon=True).start()
    resolve_name(sys.argv.pop(1))()
