"""A digest of some functions, and of every function, class and value that they name.

It is taken from memory, not from files, so it sees a function that was replaced in a kernel.
Comments, docstrings, line numbers and file names are not in it.
"""

import copyreg
import dis
import hashlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any
from uuid import uuid4

import numpy as np
import torch

from harp_core.settings import Settings

OURS = ("harp_core", "harp_tools")
#: These fetch, store or show values, and decide none. What they read is keyed by its content.
CARRIERS = (
    *(f"harp_tools.{name}" for name in ("io", "cluster", "render", "ingest")),
    *(f"harp_tools.runs.{name}" for name in ("cache", "fingerprint", "workers")),
    *(f"harp_tools.study.{name}" for name in ("chapter", "display")),
)
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, type(...))
_PROCESS = uuid4().hex


class Fingerprint:
    """`digest` covers the `roots`. A library's code counts by its name and version alone."""

    def __init__(self, *roots: object) -> None:
        # Code that has been met is known by its number, which also ends recursion.
        self._met: dict[int, tuple[int, object]] = {}
        self._containers: set[int] = set()
        # A method may come from its author's installed package, which is then no library.
        functions = [getattr(root, "func", root) for root in roots]
        self._authors = {_package(f) for f in functions if isinstance(f, FunctionType)}
        self._authors -= {*OURS, "torch", "numpy", *sys.stdlib_module_names}
        self.digest = self._digest(roots)

    def _digest(self, value: Any) -> str:
        if type(value) in _PLAIN:
            return repr(value)
        if isinstance(value, FunctionType | type | ModuleType):
            if id(value) in self._met:
                return f"code {self._met[id(value)][0]}"
            self._met[id(value)] = len(self._met), value
            return self._digest(self._code(value) if self._follows(value) else self._name(value))
        if id(value) in self._containers:
            return "itself"
        self._containers.add(id(value))
        parts = [self._digest(part) for part in _content(value)]
        self._containers.remove(id(value))
        if type(value) in (set, frozenset):
            parts.sort()
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]

    def _follows(self, code: Any) -> bool:
        if _package(code) in OURS:
            # Among the readers, `Data` decides something: which concept a label is.
            is_data = getattr(code, "__qualname__", "").split(".")[0] == "Data"
            return is_data or not _home(code).startswith(CARRIERS)
        return _package(code) in self._authors or not _is_library(_package(code))

    def _name(self, code: Any) -> list[Any]:
        """The name of unfollowed code; for a decorator, also what it wraps and its options."""
        held = _closure(code)
        wrapped = [f for f in held if isinstance(f, FunctionType) and self._follows(f)]
        if any(_package(f) not in OURS for f in wrapped):
            wrapped = held
        version = str(getattr(sys.modules.get(_package(code)), "__version__", ""))
        return [_home(code), getattr(code, "__qualname__", ""), version, wrapped]

    def _code(self, code: Any) -> list[Any]:
        if isinstance(code, FunctionType):
            return _function(code)
        members = [item for item in vars(code).items() if _counts(code, *item)]
        return [getattr(code, "__bases__", None), sorted(members, key=lambda item: item[0])]


def _function(function: FunctionType) -> list[Any]:
    """Its instructions, and the globals, imports, closure and defaults that they can reach."""
    scope, steps = function.__globals__, _steps(function.__code__)
    loaded = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    reached = [scope[name] for name in sorted(loaded) if name in scope]
    held = [*_closure(function), function.__defaults__, function.__kwdefaults__]
    if _package(function) not in OURS:
        reached += _imports(steps, scope)
    elif _package(function) == "harp_tools" and "<locals>" in function.__qualname__:
        held = _code_among(held)  # the values are the key's explicit inputs
    names = sorted({step.argval for step in steps if step.opcode in dis.hasname})
    values = [_narrowed(value, names) for value in [*reached, *held]]
    return [_instructions(function.__code__, function.__doc__), values, vars(function)]


@cache
def _steps(code: CodeType) -> list[dis.Instruction]:
    """A function's instructions, then those of the functions inside it."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    inner = [value for value in code.co_consts if isinstance(value, CodeType)]
    return steps + [step for function in inner for step in _steps(function)]


def _instructions(code: CodeType, docstring: str | None = None) -> list[Any]:
    """Compiled code without its place and its docstring."""
    constants = [_instructions(c) if isinstance(c, CodeType) else c for c in code.co_consts]
    constants = [None if value == docstring else value for value in constants]
    return [code.co_code, code.co_exceptiontable, repr(code.co_names + code.co_varnames), constants]


def _imports(steps: list[dis.Instruction], scope: dict[str, Any]) -> Iterator[ModuleType]:
    """The modules that a user's function imports when it runs, apart from libraries."""
    for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME" and (level.argval or not _is_library(step.argval)):
            with suppress(ImportError):  # it may be optional
                yield __import__(step.argval, scope, None, members.argval, level.argval)


def _narrowed(value: Any, names: list[str]) -> Any:
    """Of a module of ours, only the members that a function names. Any other value as it is."""
    if not isinstance(value, ModuleType) or _package(value) not in OURS:
        return value
    if value.__name__.startswith(CARRIERS):
        return value.__name__
    named = [name for name in names if name in vars(value)]
    return [_narrowed(vars(value)[name], [n for n in names if n != name]) for name in named]


def _counts(owner: Any, name: str, member: object) -> bool:
    """Whether a member of a class or a module can decide a result."""
    if isinstance(owner, type) and issubclass(owner, Settings):
        # A key has the values and the one method that it uses, not the defaults or the table.
        return isinstance(member, property) and name != "definition"
    if name.startswith("__"):
        return isinstance(member, FunctionType) and name != "__repr__"
    return name != "_abc_impl"


def _code_among(values: Any) -> list[Any]:
    """The functions and classes of some values, without their data."""
    code = []
    for value in values:
        if isinstance(value, partial):
            code += _code_among([value.func, *value.args, *value.keywords.values()])
        elif isinstance(value, MethodType):
            code += _code_among([value.__func__, value.__self__])
        elif type(value) in (list, tuple, dict):
            code += _code_among(value.values() if type(value) is dict else value)
        elif isinstance(value, FunctionType | type):
            code.append(value)
        elif not _is_library(_package(type(value))):
            code.append(type(value))
    return code


def _content(value: Any) -> Any:
    """The parts of any value but code."""
    if type(value) in (list, tuple, set, frozenset):
        return value
    if type(value) is dict:
        return value.items()
    if isinstance(value, torch.Tensor):
        flat = value.detach().cpu().to_dense().contiguous().reshape(-1)
        return str(value.dtype), str(value.shape), flat.view(torch.uint8).numpy()
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, property | cached_property):
        return [value.fget if isinstance(value, property) else value.func]
    if _package(type(value)) in OURS and hasattr(type(value), "fingerprint"):
        return type(value), value.fingerprint
    if "__wrapped__" in dir(value) and _is_library(_package(type(value))):
        return [value.__wrapped__]  # a cached function, or a class's or static method
    try:  # what pickle would store
        reduce = copyreg.dispatch_table.get(type(value))
        parts = reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception:  # an open file, say: its runs are then this process's alone
        return _PROCESS, id(value)
    return [list(part) if isinstance(part, Iterator) else part for part in parts]


def _closure(code: Any) -> list[Any]:
    cells = code.__closure__ if isinstance(code, FunctionType) else None
    return [cell.cell_contents for cell in cells or () if cell != CellType()]  # once assigned


def _home(code: Any) -> str:
    """The module that a function's code is from, which `functools.wraps` does not change."""
    if isinstance(code, FunctionType):
        return str(code.__globals__.get("__name__"))
    return code.__name__ if isinstance(code, ModuleType) else str(code.__module__)


def _package(code: Any) -> str:
    return _home(code).partition(".")[0]


@cache
def _is_library(module: str) -> bool:
    package = module.partition(".")[0]
    if package in (*OURS, "__main__"):
        return False
    loaded = sys.modules.get(package)
    spec = loaded.__spec__ if loaded else importlib.util.find_spec(package)
    place = str(spec and (spec.origin or spec.submodule_search_locations))
    return package in sys.stdlib_module_names or "-packages" in place
