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
from contextlib import contextmanager, suppress
from functools import cache, cached_property, partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
import torch

from harp_core.methods import TABLE, Definition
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
#: A user's method's digest after it has trained, and the one that it had before. It lies in one
#: of the `CARRIERS`, or it would enter the key of every score.
_BEFORE_TRAINING: dict[str, str] = {}


class Fingerprint:
    """`digest` covers the `roots`. A library's code counts by its name and version alone."""

    def __init__(self, *roots: object) -> None:
        # A function, class or module is known by its place in this list.
        self._met: list[Any] = []
        self._places: dict[int, int] = {}
        self._containers: set[int] = set()
        # A method may come from its author's installed package, which is then no library.
        functions = [getattr(root, "func", root) for root in roots]
        self._authors = {_package(f) for f in functions if isinstance(f, FunctionType)}
        self._authors -= {*OURS, "torch", "numpy", *sys.stdlib_module_names}
        parts = [self._digest(roots)]
        for code in self._met:  # the list grows as it is walked
            parts.append(self._digest(_members(code) if self._follows(code) else self._name(code)))
        self.digest = self._digest(parts)

    def _digest(self, value: Any) -> str:
        if type(value) in _PLAIN:
            return repr(value)
        if isinstance(value, FunctionType | type | ModuleType):
            if id(value) not in self._places:
                self._places[id(value)] = len(self._met)
                self._met.append(value)
            return f"code {self._places[id(value)]}"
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


def method_digest(method: Definition) -> str:
    """The digest of a method's targets and term, as they were before it trained."""
    now = Fingerprint(method.targets, method.term).digest
    return _BEFORE_TRAINING.get(now, now)


@contextmanager
def excusing_logs() -> Iterator[None]:
    """Keep the digests of users' methods while one trains, though it may write to a shared log."""
    before = [(method, method_digest(method)) for method in TABLE.values() if not method.built_in]
    try:
        yield
    finally:
        for method, known_as in before:
            _BEFORE_TRAINING[Fingerprint(method.targets, method.term).digest] = known_as


def _members(code: Any) -> list[Any]:
    """What counts of a function, a class, or a user's module."""
    if isinstance(code, FunctionType):
        return _function(code)
    members = [item for item in vars(code).items() if _counts(code, *item)]
    return [getattr(code, "__bases__", None), sorted(members, key=lambda item: item[0])]


class _Compiled(NamedTuple):
    digest: str
    variables: list[str]  # globals
    names: list[str]  # those, and attributes
    imports: list[tuple[str, tuple[str, ...] | None, int]]  # as `__import__` takes them


@cache
def _compiled(code: CodeType, docstring: str | None = None) -> _Compiled:
    """What a function's instructions say and name, with those of the functions inside it."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    variables = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    imports = [
        (step.argval, members.argval, level.argval)
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False)
        if step.opname == "IMPORT_NAME"
    ]
    names, constants = set(code.co_names), list[object]()
    for value in code.co_consts:
        if isinstance(value, CodeType):
            inner = _compiled(value)
            variables.update(inner.variables)
            names.update(inner.names)
            imports += inner.imports
            value = inner.digest
        constants.append(None if value == docstring else value)
    parts = code.co_code, code.co_exceptiontable, code.co_names, code.co_varnames, constants
    return _Compiled(Fingerprint(parts).digest, sorted(variables), sorted(names), imports)


def _function(function: FunctionType) -> list[Any]:
    """Its instructions, and the globals, imports, closure and defaults that they can reach."""
    scope, code = function.__globals__, _compiled(function.__code__, function.__doc__)
    reached = [scope[name] for name in code.variables if name in scope]
    for module, members, level in code.imports:
        if level or not _is_library(module):
            with suppress(ImportError):  # it may be optional
                reached.append(__import__(module, scope, None, members or (), level))
    held = [*_closure(function), function.__defaults__, function.__kwdefaults__]
    if _package(function) == "harp_tools" and "<locals>" in function.__qualname__:
        held = _code_among(held)  # the values are the key's explicit inputs
    if "getattr" in code.variables and _package(function) not in OURS:
        return [code.digest, vars(function), *reached, *held]  # any member of a module may count
    return [code.digest, vars(function), *(_narrowed(v, code.names) for v in [*reached, *held])]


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
    is_installed = "site-packages" in place or "dist-packages" in place
    return is_installed or package in sys.stdlib_module_names
