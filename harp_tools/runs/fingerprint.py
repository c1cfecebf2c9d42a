"""A digest of live code: of some functions, and of all that they refer to by name.

It reads bytecode, not files, so it sees what would run: a function replaced in a kernel, or one in
a user's file. Comments, docstrings, line numbers and the text of errors are not in it.
"""

import copyreg
import dis
import hashlib
import importlib.util
import sys
import sysconfig
from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import fields, is_dataclass
from functools import cache, cached_property, partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple, cast
from uuid import uuid4

import numpy as np
import torch

from harp_core import methods
from harp_core.settings import Settings
from harp_tools.io.data import Data

OURS = ("harp_core", "harp_tools")
#: These fetch, store or show values, and decide none. What readers return is keyed by content.
CARRIERS = tuple(
    f"harp_tools.{name}"
    for name in (
        "io",
        "cluster",
        "render",
        "ingest",
        "runs.cache",
        "runs.fingerprint",
        "runs.workers",
        "study.display",
    )
)
#: The device that this chooses is part of the key instead.
UNFOLLOWED = {
    "choose_device",
    "announce_device",
    "__repr__",
    "__reduce__",
    "__replace__",
    "__annotate_func__",
}
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, type(...))
#: By its holder's id and its name: a variable that training wrote to, before and after.
_LOGS: dict[tuple[int, str], tuple[object, str, str]] = {}
_PROCESS = uuid4().hex


class _Code(NamedTuple):
    digest: str
    reads: list[str]  # globals
    names: list[str]  # attributes, and strings that `getattr` could take for one
    imports: list[tuple[str, tuple[str, ...], int]]  # as `__import__` takes them


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


@cache
def _read(code: CodeType) -> _Code:
    """A function's instructions, with those of the functions inside it."""
    every = [i for i in dis.get_instructions(code) if i.opname not in ("NOP", "EXTENDED_ARG")]
    raises = [_span(i) for i in every if i.opname == "RAISE_VARARGS"]
    kept = [i for i in every if not any(a <= _span(i)[0] < _span(i)[1] <= b for a, b in raises)]
    offsets, steps = [i.offset for i in kept], list[Any]()
    reads, names, imports = (set[Any]() for _ in range(3))
    for i in kept:
        value = code.co_consts[i.arg or 0] if i.opcode in dis.hasconst else i.argval
        if isinstance(value, CodeType):
            value, *inner = cast(Any, _read(value))
            for found, more in zip((reads, names, imports), inner, strict=True):
                found.update(more)
        elif i.opcode in (*dis.hasjrel, *dis.hasjabs):
            value = bisect_left(offsets, value)
        elif isinstance(value, frozenset):
            value = sorted(map(repr, value))
        elif i.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            reads.add(value)
        elif i.opname == "IMPORT_NAME":
            imports.add((value, steps[-1][1] or (), steps[-2][1]))
        elif i.opcode in (*dis.hasname, *dis.hasconst):
            names.update(v for v in (value if type(value) is tuple else [value]) if type(v) is str)
        steps.append((i.opname, value if i.opname != "FORMAT_VALUE" else i.arg))
    signature = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return _Code(_hash(signature, steps), sorted(reads), sorted(names), sorted(imports))


def _span(instruction: dis.Instruction) -> tuple[tuple[int, int], tuple[int, int]]:
    first, last, start, end = instruction.positions or [None] * 4
    return (first or 0, start or 0), (last or 0, end or 0)


def _library(module: str) -> bool:
    top = sys.modules.get(name := module.partition(".")[0])
    if name in (*OURS, "__main__") or top is None:
        return False
    place = getattr(top, "__file__", None) or ""
    installed = place.startswith(_INSTALLED) or "site-packages" in place
    return installed or name in sys.stdlib_module_names


def _home(thing: Any) -> str:
    """The module that a function's code is from, which `functools.wraps` does not change."""
    if isinstance(thing, FunctionType):
        return str(thing.__globals__.get("__name__"))
    return thing.__name__ if isinstance(thing, ModuleType) else str(thing.__module__)


class Fingerprint:
    """`digest` covers the `roots`, and `names` holds every attribute that their code mentions.

    Of our own classes, only the members that are mentioned count. A library counts by name and
    version. The values that our tools close over are left to the key's explicit inputs, and so
    are the defaults of the keywords that are `given`.
    """

    def __init__(self, *roots: object, given: Collection[str] = ()) -> None:
        self._given = given
        self.names = {"forward", "backward"}  # torch calls these
        self._found: dict[int, tuple[int, Any]] = {}
        self._variables: dict[tuple[int, str], tuple[object, str]] = {}
        self._open: set[int] = set()
        # A method may come from its author's installed package, which is then no library.
        functions = [getattr(root, "func", root) for root in roots]
        self._own = {_home(f).split(".")[0] for f in functions if isinstance(f, FunctionType)}
        self._own -= {"torch", "numpy", *sys.stdlib_module_names}
        parts, done = [self._variable(root, "") for root in roots], set()
        while waiting := [member for member in self._members() if member[:2] not in done]:
            for number, name, member in waiting:
                done.add((number, name))
                text = self._value(member) if name else self._function(member)
                parts.append(f"{number} {name} {text}")
        self.digest = _hash(parts)

    @contextmanager
    def excusing_logs(self) -> Iterator[None]:
        """What the code writes to while it runs, as to a list of losses, is not a change of it."""
        try:
            yield
        finally:
            for key, (holder, before) in list(self._variables.items()):
                if (after := self._value(_held(holder, key[1]))) != before:
                    _LOGS[key] = holder, before, after

    def _members(self) -> Iterator[tuple[int, str, Any]]:
        """Each function found so far, and those members of classes and tables that count."""
        for number, thing in list(self._found.values()):
            if isinstance(thing, FunctionType):
                yield number, "", thing
            elif thing is methods.TABLE or isinstance(thing, ModuleType):
                table: Any = getattr(thing, "__dict__", thing)
                yield from ((number, name, table[name]) for name in sorted({*table} & self.names))
            else:
                yield number, "(bases)", thing.__bases__
                yield from (
                    (number, n, v) for n, v in vars(thing).items() if self._counts(thing, n)
                )

    def _counts(self, owner: type, name: str) -> bool:
        member = vars(owner)[name]
        if issubclass(owner, Settings) and name in (*owner.__dataclass_fields__, "__post_init__"):
            return False  # a run's key has the values that it uses
        if name.startswith("__"):
            code = getattr(member, "__code__", None)
            generated = code is None or (is_dataclass(owner) and code.co_filename == "<string>")
            return not generated and name not in UNFOLLOWED
        return name in self.names or (isinstance(member, FunctionType) and not self._is_ours(owner))

    def _is_ours(self, thing: object) -> bool:
        return _home(thing).split(".")[0] in OURS

    def _followed(self, module: str) -> bool:
        if module.split(".")[0] in self._own - {*OURS}:
            return True
        return not (module.startswith(CARRIERS) or _library(module))

    def _function(self, function: FunctionType) -> str:
        code, scope = _read(function.__code__), function.__globals__
        self.names.update(code.names)
        read = [name for name in code.reads if name in scope and name not in UNFOLLOWED]
        parts = [self._variable(scope, name, code.names) for name in read]
        parts += [self._module(module, code.names) for module in _imported(code, scope)]
        keywords = {
            k: v for k, v in (function.__kwdefaults__ or {}).items() if k not in self._given
        }
        defaults = [function.__defaults__, keywords, vars(function)]
        if _home(function).startswith("harp_tools") and "<locals>" in function.__qualname__:
            return _hash(parts, self._value(_code_in([*map(_held, _cells(function)), defaults])))
        parts += [self._variable(cell, "", code.names) for cell in _cells(function)]
        return _hash(parts, self._value(defaults))

    def _module(self, module: ModuleType, names: list[str]) -> str:
        """Of ours, only what this very function names: many modules have a `sample`."""
        if not (self._is_ours(module) and self._followed(module.__name__)):
            return self._value(module)
        used = [name for name in names if name in vars(module) and name not in UNFOLLOWED]
        return _hash([self._variable(vars(module), n, [m for m in names if m != n]) for n in used])

    def _variable(self, holder: Any, name: str, names: list[str] | None = None) -> str:
        if isinstance(value := _held(holder, name), ModuleType):
            return self._module(value, names or [])
        if isinstance(value, str):
            self.names.add(value)  # as `getattr` might
        key, now = (id(holder), name), self._value(value)
        _, before, after = _LOGS.get(key, (None, now, now))
        self._variables[key] = holder, (now := before if now == after else now)
        return now

    def _value(self, value: Any) -> str:
        if type(value) in _PLAIN:
            return repr(value)
        if id(value) in self._open:
            return "(itself)"
        self._open.add(id(value))
        try:
            return self._content(value)
        finally:
            self._open.remove(id(value))

    def _content(self, value: Any) -> str:
        if value is methods.TABLE or value is Data:
            return self._later(value)
        if isinstance(value, FunctionType | type | ModuleType):
            return self._named(value)
        if isinstance(value, torch.Tensor):
            flat = value.detach().cpu().to_dense().contiguous().reshape(-1)
            return _hash(value.dtype, value.shape, self._value(flat.view(torch.uint8).numpy()))
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return _hash(value.dtype, value.shape, hashlib.sha256(value.tobytes()).hexdigest())
        if type(value) in (set, frozenset):
            return _hash(sorted(map(self._value, value)))
        if type(value) in (list, tuple):
            return _hash(*map(self._value, value))
        if type(value) is dict:
            return _hash(*map(self._value, value.items()))
        return self._value(self._state(value))

    def _later(self, thing: Any) -> str:
        """A name for it. The rest of it enters the digest in its turn."""
        self._found.setdefault(id(thing), (len(self._found), thing))
        if isinstance(thing, FunctionType):
            return _read(thing.__code__).digest
        return str(getattr(thing, "__name__", "table"))

    def _named(self, thing: Any) -> str:
        module, name = _home(thing), getattr(thing, "__qualname__", thing.__name__)
        if self._followed(module) or name.startswith("Data."):
            return self._later(thing)
        release = getattr(sys.modules.get(module.partition(".")[0]), "__version__", None)
        # A library's decorator holds the function that it wraps, and its options.
        held = list(map(_held, _cells(thing))) if isinstance(thing, FunctionType) else []
        wrapped = [f for f in held if isinstance(f, FunctionType) and self._followed(_home(f))]
        inside = held if not all(map(self._is_ours, wrapped)) else wrapped
        place = getattr(thing, "__module__", "") if _library(module) else ""
        return _hash(
            place, name, held and thing.__code__.co_name, str(release), self._value(inside)
        )

    def _state(self, value: Any) -> Any:
        """An object as plain containers, code and arrays."""
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, property):
            return value.fget
        if isinstance(value, cached_property):
            return value.func
        if hasattr(type(value), "fingerprint") and self._is_ours(type(value)):
            return [type(value), value.fingerprint]
        if "__wrapped__" in dir(value) and _library(type(value).__module__):
            # A cached function, or a class's or static method
            return value.__wrapped__
        if is_dataclass(value):
            return [type(value), [getattr(value, field.name) for field in fields(value)]]
        try:
            reduce = copyreg.dispatch_table.get(type(value))
            parts = reduce(value) if reduce else value.__reduce_ex__(4)
        except Exception:  # an open file, say: its runs are then this process's alone
            return [_PROCESS, id(value)]
        return [list(part) if isinstance(part, Iterator) else part for part in parts]


def _cells(function: FunctionType) -> list[CellType]:
    return [cell for cell in function.__closure__ or () if cell != CellType()]  # once assigned


def _held(holder: Any, name: str = "") -> Any:
    """A variable's value. Its holder is a module's globals, a cell, or the value itself."""
    if isinstance(holder, CellType):
        return holder.cell_contents
    return holder.get(name) if name else holder


def _imported(code: _Code, scope: dict[str, Any]) -> Iterator[ModuleType]:
    """What a function imports when it runs, apart from libraries."""
    for name, members, level in code.imports:
        spec = None if level else importlib.util.find_spec(name.partition(".")[0])
        if level or (spec and (spec.name in OURS or not str(spec.origin).startswith(_INSTALLED))):
            with suppress(ImportError):  # it may be optional
                yield __import__(name, scope, None, members, level)


def _code_in(value: Any) -> Any:
    """The functions and classes in a value, without its data."""
    if isinstance(value, FunctionType | type | ModuleType):
        return value
    if isinstance(value, partial | MethodType):
        parts = ("func", "args", "keywords", "__func__", "__self__")
        return _code_in([getattr(value, part, None) for part in parts])
    if type(value) in (list, tuple) or isinstance(value, Mapping):
        items = value.values() if isinstance(value, Mapping) else value
        return [code for code in map(_code_in, items) if code] or None
    return None if _library(type(value).__module__) else type(value)
