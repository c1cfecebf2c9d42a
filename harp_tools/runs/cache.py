"""Arrays kept between runs, keyed by their inputs and by the code that made them."""

import ast
import hashlib
import importlib.util
import json
import re
from collections.abc import Callable, Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock, Timeout

from harp_core import HarpError
from harp_tools.io.files import cache_folder, whole_file

__all__: list[str] = []

Arrays = dict[str, np.ndarray]

PACKAGES = ("harp_core", "harp_tools.runs", "harp_tools.study", "harp_tools.study.experiments")
#: The code that can change a cached array. What the readers return is keyed by its content, but
#: `Data` then picks the rows and labels. The study's exceptions only show or deliver results.
FOLLOWED = re.compile(
    r"harp_core\.\w+|harp_tools\.(io\.data|runs\.\w+|explain.*)"
    r"|harp_tools\.study\.(measure|experiments\.\w+)"
)


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def code_digest(module: str) -> str:
    """Of a module and all the `FOLLOWED` code that it imports, directly or not."""
    found, waiting = {}, [module]
    while waiting:
        if (name := waiting.pop()) not in found:
            found[name], imported = _parsed(name)
            waiting += imported
    return digest(found)


@cache
def _parsed(module: str) -> tuple[str, list[str]]:
    """The digest of one module, without comments and docstrings, and the modules to follow."""
    spec = importlib.util.find_spec(module)
    tree = ast.parse(Path(str(spec and spec.origin)).read_bytes())
    imported: list[str] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module in PACKAGES:
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            imported += filter(importlib.util.find_spec, names)
        elif isinstance(node, ast.ImportFrom):
            imported.append(str(node.module))
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [
                statement
                for statement in node.body
                if not (
                    isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
                )
            ]
    return digest(ast.dump(tree)), [name for name in imported if FOLLOWED.fullmatch(name)]


@cache
def _libraries() -> list[str]:
    return [version(name) for name in ("torch", "numpy", "scipy", "scikit-learn", "geoopt")]


class Entry:
    """One cached result. The module that defines `build` must import all the code that it runs."""

    def __init__(self, kind: str, inputs: object, build: Callable[[], Mapping[str, Any]]) -> None:
        self.key = f"{kind}/{digest(inputs, code_digest(build.__module__), _libraries())}"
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
