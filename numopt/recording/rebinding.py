"""A copy of the user's function whose names lead to recording versions of what they named.

A stand-in can answer `np.exp(x)` by itself, but not `math.exp(x[0])`, `np.array([x[0], 1])` or
`out[i] = x[0]`. So the recorded call runs a copy of the function, with the same code and other
globals, in which each name is looked up in the real globals and then rebound:

- a function of the user's becomes such a copy in turn;
- a library's module or function becomes a `Proxy`, whose calls are recorded;
- an array becomes a stand-in;
- an object of the user's becomes a `Proxy`, whose attributes are rebound as they are read.

Nothing that exists outside the call is patched, and writes go through to the real objects.
"""

import builtins
import operator
from dis import opmap
from enum import Enum
from functools import partial
from types import BuiltinFunctionType, CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from numopt.backend.devices import on_host
from numopt.recording.built_ins import Alias, alias, convert, extreme
from numopt.recording.proxy import proxy, takes_arrays
from numopt.recording.stand_in import outside_array
from numopt.recording.tape import LIBRARIES, Tape, is_users
from numopt.recording.wrappers import Wrapper, unwrap

SHORT = 64  # Longer containers hold data or logs, and their items are not rebound.
_UNCHANGED = frozenset([float, int, bool, str, complex, bytes, type(None), np.float64, np.int64])
_CONTAINERS = (list, dict, tuple)
_MATH = ("math", "cmath")
_CHANCE = ("random", "_random", "secrets", "numpy.random")


class Rebinder:
    """Rebinds values for one tape, each at most once."""

    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self._done: dict[int, tuple[Any, Any]] = {}  # by id: the value, and what it became
        self._globals: dict[int, _Globals] = {}
        self._cells: dict[int, tuple[CellType, CellType, Any]] = {}
        self._holders: list[tuple[Any, int]] = []  # where stand-ins may be left, and from where on
        self._builtins = vars(builtins) | {
            "float": self.rebind(float),
            "type": alias(type, self._type),
            "max": partial(extreme, max, np.maximum),
            "min": partial(extreme, min, np.minimum),
            "__import__": lambda *args: self.rebind(__import__(*args)),
        }

    def rebind(self, value: Any) -> Any:
        kind = type(value)
        if kind in _UNCHANGED or not self.tape.open:
            return value
        if issubclass(kind, Wrapper):  # One that an earlier call left behind is a plain value.
            return value if value._tape.open else self.rebind(value._real)
        done = self._done.get(id(value))
        if done is None:
            self._done[id(value)] = value, value  # for a container that holds itself
            done = self._done[id(value)] = value, self._rebound(value)
        return done[1]

    def _rebound(self, value: Any) -> Any:
        kind = type(value)
        if kind is np.ndarray:
            return outside_array(self.tape, value) if value.dtype.kind in "fciu" else value
        if kind is FunctionType and is_users(dict.get(value.__globals__, "__name__")):
            return self._function(value)
        if kind is MethodType and is_users(getattr(value.__func__, "__module__", None)):
            return MethodType(self.rebind(value.__func__), self.rebind(value.__self__))
        if kind is partial:
            keywords = {name: self.rebind(item) for name, item in value.keywords.items()}
            return partial(self.rebind(value.func), *map(self.rebind, value.args), **keywords)
        if kind in _CONTAINERS:
            return self._container(value)
        if isinstance(value, type):
            converts = value is float or value is np.float64
            return alias(value, partial(convert, self.tape, value)) if converts else value

        module = _module_of(value)
        if self.tape.reads_cupy_as_numpy and (twin := on_host(value)) is not value:
            return self.rebind(twin)
        if module.startswith(_CHANCE) and module.partition(".")[0] in (*_CHANCE, "numpy"):
            self.tape.suspect("random numbers")
        if module.partition(".")[0] in LIBRARIES or module in _MATH:
            active = callable(value) or isinstance(value, ModuleType) or takes_arrays(value)
            return proxy(self.tape, self.rebind, value) if active else value
        if kind.__name__ == "SimpleNamespace" or is_users(module):
            self._holders.append((getattr(value, "__dict__", None), 0))
            return (
                value
                if isinstance(value, Enum | str | float | int)
                else proxy(self.tape, self.rebind, value)
            )
        return value

    def _function(self, f: FunctionType) -> FunctionType:
        if id(f.__globals__) not in self._globals:
            self._globals[id(f.__globals__)] = _Globals(self, f.__globals__, self._builtins)
        names = self._globals[id(f.__globals__)]

        # A function that calls itself is in its own closure, and so is needed before it is made.
        def itself(*args: Any, **kwargs: Any) -> Any:
            return self._done[id(f)][1](*args, **kwargs)

        self._done[id(f)] = f, itself
        if _catches(f):  # It may swallow an error that only a stand-in causes.
            place = f"{f.__code__.co_filename}:{f.__code__.co_firstlineno}"
            self.tape.suspect("a function that catches an exception", place)
        closure = f.__closure__ and tuple(map(self._cell, f.__closure__))
        defaults = f.__defaults__ and tuple(map(self.rebind, f.__defaults__))
        copy = FunctionType(f.__code__, names, f.__name__, defaults, closure)
        if f.__kwdefaults__:
            copy.__kwdefaults__ = {name: self.rebind(a) for name, a in f.__kwdefaults__.items()}
        copy.__dict__ = itself.__dict__ = f.__dict__  # Some functions count calls in an attribute.
        return copy

    def _cell(self, cell: CellType) -> CellType:
        """A closure's variable. One that needs no rebinding, such as a counter, stays shared."""
        if id(cell) not in self._cells:
            try:
                value = cell.cell_contents
            except ValueError:  # not assigned yet
                return cell
            rebound = self.rebind(value)
            own = cell if rebound is value else CellType(rebound)
            self._cells.setdefault(id(cell), (cell, own, rebound))
        return self._cells[id(cell)][1]

    def _container(self, container: Any) -> Any:
        self._holders.append((container, len(container) if len(container) > SHORT else 0))
        if len(container) > SHORT:
            return container
        items = list(container.values() if type(container) is dict else container)
        rebound = list(map(self.rebind, items))
        if all(map(operator.is_, rebound, items)):
            return container
        return (
            tuple(rebound) if type(container) is tuple else proxy(self.tape, self.rebind, container)
        )

    def _type(self, *args: Any) -> Any:
        if len(args) > 1:
            return type(*args)
        kind = type(unwrap(args[0], []))
        return self._done[id(kind)][1] if id(kind) in self._done else self.rebind(kind)

    def finish(self) -> None:
        """Pass on the last writes, and put real values where the function left stand-ins."""
        for names in self._globals.values():
            names.flush()
            for name in names.written:
                names.real[name] = _settled(names.real[name])
        for cell, own, initial in self._cells.values():
            if own.cell_contents is not initial:
                cell.cell_contents = _settled(own.cell_contents)
        for holder, start in self._holders:
            _settled(holder, start)
        for kept in (self._done, self._cells, self._holders):
            kept.clear()


class _Globals(dict[str, Any]):
    """Python reads a global through `__getitem__`, but writes it straight into the dict."""

    def __init__(self, rebinder: Rebinder, real: dict[str, Any], own_builtins: Any) -> None:
        self._fixed = {name: real.get(name) for name in ("__name__", "__package__", "__spec__")}
        self._fixed["__builtins__"] = own_builtins
        super().__init__(self._fixed)
        self._rebind = rebinder.rebind
        self._tape = rebinder.tape
        self.real = real
        self.written: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        if len(self) > len(self._fixed):
            self.flush()
        return self._rebind(self.real[name])

    def __contains__(self, name: object) -> bool:
        return name in self.real or super().__contains__(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def flush(self) -> None:
        for name in self.keys() - self._fixed.keys():
            self.real[name] = self.pop(name)
            self.written.add(name)


def _catches(f: FunctionType) -> bool:
    """Whether the function has a handler of exceptions other than that of a `with`."""
    opcodes = f.__code__.co_code[::2] if f.__code__.co_exceptiontable else b""
    return opcodes.count(opmap["PUSH_EXC_INFO"]) > opcodes.count(opmap["WITH_EXCEPT_START"])


def _module_of(value: Any) -> str:
    kind = type(value)
    if isinstance(value, ModuleType):
        return value.__name__
    if kind is FunctionType:
        return value.__module__ or ""
    if kind is MethodType or kind is BuiltinFunctionType:
        owner = value.__self__
        return _module_of(owner) if owner is not None else value.__module__ or ""
    return kind.__module__ or ""


def _settled(value: Any, start: int = 0, depth: int = 3) -> Any:
    """`value` with real things in place of wrappers. Lists and dicts are changed in place."""
    kind = type(value)
    if issubclass(kind, Wrapper) or kind is Alias:
        return value._real
    if depth and kind is tuple:
        items = [_settled(item, 0, depth - 1) for item in value]
        return value if all(map(operator.is_, items, value)) else tuple(items)
    if depth and (kind is list or kind is dict):
        keys = range(start, len(value)) if kind is list else list(value)[start:]
        for key in keys if len(keys) <= 100 * SHORT else ():
            if (real := _settled(value[key], 0, depth - 1)) is not value[key]:
                value[key] = real
    return value
