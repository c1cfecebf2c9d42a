"""Arrays kept between runs, keyed by their inputs and by the code that made them."""

from collections.abc import Callable, Mapping
from functools import cache
from importlib.metadata import version
from typing import Any
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock, Timeout

from harp_core import HarpError
from harp_core.ontology import Ontology
from harp_tools.io import files
from harp_tools.io.data import Data
from harp_tools.io.files import cache_folder, whole_file
from harp_tools.runs.fingerprint import Fingerprint

Arrays = dict[str, np.ndarray]
#: The libraries whose versions decide a result.
LIBRARIES = ("torch", "numpy", "scipy", "scikit-learn", "geoopt")


def digest(*parts: object) -> str:
    return files.digest(parts)[:20]


@cache
def _libraries() -> list[str]:
    return [version(name) for name in LIBRARIES]


class Entry:
    """One cached result. `inputs` must hold every value that `build` closes over.

    The key covers the `code` that it runs: by default, all that `build` refers to.
    """

    def __init__(
        self, kind: str, inputs: object, build: Callable[[], Mapping[str, Any]], code: str = ""
    ) -> None:
        code = code or Fingerprint(build, Data, Ontology).digest
        self.key = f"{kind}/{digest(inputs, code, _libraries())}"
        self.path = cache_folder() / f"{self.key}.npz"
        self._build = build

    def fill(self, wait: bool = True) -> None:
        """Build it if it is missing. Unless `wait`, leave it to a process already at work."""
        if self.path.exists():
            return
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path.with_suffix(".lock")).acquire(blocking=wait)
        except Timeout:
            return
        except OSError as error:
            raise HarpError(f"Cannot use the cache: {error}. Point HARP_CACHE elsewhere.") from None
        with lock:
            if not self.path.exists():
                arrays: dict[str, Any] = {k: np.asarray(v) for k, v in self._build().items()}
                with whole_file(self.path) as staged, staged.open("wb") as file:
                    np.savez(file, allow_pickle=False, **arrays)

    def get(self) -> Arrays:
        self.fill()
        try:
            with self.path.open("rb") as file:
                return dict(np.load(file))
        except (BadZipFile, EOFError, ValueError):
            raise HarpError(f"The cached file {self.path} is damaged. Delete it.") from None
