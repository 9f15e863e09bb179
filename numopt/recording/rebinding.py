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
from collections.abc import Callable
from enum import Enum
from functools import cache, partial, reduce
from types import BuiltinFunctionType, CellType, FunctionType, MethodType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from numopt.recording.stand_in import StandIn, Wrapper, call, outside_array, unwrap
from numopt.recording.tape import LIBRARIES, Tape, is_users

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
            "type": _alias(type, self._type),
            "max": partial(_extreme, max, np.maximum),
            "min": partial(_extreme, min, np.minimum),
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
            return _alias(value, partial(_convert, self.tape, value)) if converts else value

        module = _module_of(value)
        if module.startswith(_CHANCE) and module.partition(".")[0] in (*_CHANCE, "numpy"):
            self.tape.suspect("random numbers")
        if module.partition(".")[0] in LIBRARIES or module in _MATH:
            active = callable(value) or isinstance(value, ModuleType)
            active |= module.startswith(("scipy.sparse", "scipy.stats", "numpy.lib._index"))
            return _proxy(self, value) if active or kind.__name__ == "DataFrame" else value
        if kind.__name__ == "SimpleNamespace" or is_users(module):
            self._holders.append((getattr(value, "__dict__", None), 0))
            return value if isinstance(value, Enum | str | float | int) else _proxy(self, value)
        return value

    def _function(self, f: FunctionType) -> FunctionType:
        if id(f.__globals__) not in self._globals:
            self._globals[id(f.__globals__)] = _Globals(self, f.__globals__, self._builtins)
        names = self._globals[id(f.__globals__)]
        # A function that calls itself is in its own closure, and so is needed before it is made.
        self._done[id(f)] = f, lambda *args, **kwargs: self._done[id(f)][1](*args, **kwargs)
        closure = f.__closure__ and tuple(map(self._cell, f.__closure__))
        defaults = f.__defaults__ and tuple(map(self.rebind, f.__defaults__))
        copy = FunctionType(f.__code__, names, f.__name__, defaults, closure)
        if f.__kwdefaults__:
            copy.__kwdefaults__ = {name: self.rebind(a) for name, a in f.__kwdefaults__.items()}
        copy.__dict__ = f.__dict__  # shared, for functions that count calls in an attribute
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
        return tuple(rebound) if type(container) is tuple else _proxy(self, container)

    def _type(self, *args: Any) -> Any:
        if len(args) > 1:
            return type(*args)
        kind = type(unwrap(args[0], []))
        return self._done.get(id(kind), (kind, self.rebind(kind)))[1]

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

    def flush(self) -> None:
        for name in self.keys() - self._fixed.keys():
            self.real[name] = self.pop(name)
            self.written.add(name)


class Proxy(Wrapper):
    """An object whose attributes and items are rebound as they are read."""

    __slots__ = ("_rebinder",)
    _rebinder: Rebinder

    def __init__(self, rebinder: Rebinder, real: Any) -> None:
        object.__setattr__(self, "_rebinder", rebinder)
        object.__setattr__(self, "_tape", rebinder.tape)
        object.__setattr__(self, "_real", real)

    def __getattr__(self, name: str) -> Any:
        inherited = getattr(type(self._real), name, None)
        if type(inherited) is property and is_users(getattr(inherited.fget, "__module__", "numpy")):
            return self._rebinder.rebind(inherited.fget)(self)
        value = getattr(self._real, name)
        if name == "rvs":
            self._tape.suspect("random numbers")
        return value if name.startswith("__") else self._rebinder.rebind(value)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._real, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._real, name)

    def _special(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """What Python's syntax does with the object: a call, an operator, a subscript."""
        real, rebind = self._real, self._rebinder.rebind
        method = getattr(type(real), name)
        if type(method) is FunctionType and is_users(method.__module__):
            return rebind(method)(self, *args, **kwargs)
        if name == "__iter__":
            return map(rebind, real)
        if isinstance(real, _CONTAINERS):
            args = tuple(a._real if issubclass(type(a), Proxy) else a for a in args)
            result = method(real, *args, **kwargs)
            return rebind(result) if name == "__getitem__" else result
        if name == "__call__" and _is_distribution(real) and _any_stand_in(args, kwargs):
            return _Frozen(self, args, kwargs)
        function = real if name == "__call__" else getattr(real, name)
        result = call(self._tape, function, args, kwargs)
        is_object = type(result).__module__.startswith(("scipy.sparse", "scipy.stats"))
        return rebind(result) if is_object else result


_SPECIAL = ["call", "getitem", "setitem", "delitem", "iter", "next", "len", "contains", "reversed"]
_SPECIAL += ["bool", "hash", "repr", "str", "format", "enter", "exit", "float", "int", "index"]
_SPECIAL += ["eq", "ne", "lt", "le", "gt", "ge", "neg", "pos", "abs", "invert", "fspath"]
_SPECIAL += [
    side + name
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or")
    for side in ("", "r", "i")
]


def _proxy(rebinder: Rebinder, real: Any) -> Proxy:
    return _proxy_class(tuple(_special_names(type(real))))(rebinder, real)


@cache
def _proxy_class(names: tuple[str, ...]) -> type[Proxy]:
    """Python looks for special methods on the class, so each set of them needs its own."""

    def forwarder(name: str) -> Callable[..., Any]:
        return lambda self, /, *args, **kwargs: self._special(name, *args, **kwargs)

    members: dict[str, Any] = {name: forwarder(name) for name in names}
    if "__rmatmul__" in names:  # so that `array @ proxy` comes to the proxy
        members["__array_ufunc__"] = None
    return type("Proxy", (Proxy,), members | {"__slots__": ()})


def _special_names(kind: type) -> tuple[str, ...]:
    if kind not in _SPECIALS_OF:
        names = tuple(name for word in _SPECIAL if _defines(kind, name := f"__{word}__"))
        _SPECIALS_OF[kind] = names
    return _SPECIALS_OF[kind]


def _defines(kind: type, name: str) -> bool:
    return any(vars(base).get(name) is not None for base in kind.__mro__)


_SPECIALS_OF: "WeakKeyDictionary[type, tuple[str, ...]]" = WeakKeyDictionary()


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


class _Frozen:
    """`stats.norm(mu, sigma)`, whose parameters are handed to each method that is called."""

    def __init__(self, distribution: Proxy, args: Any, kwargs: Any) -> None:
        self._parts = distribution, args, kwargs

    def __getattr__(self, name: str) -> Callable[..., Any]:
        distribution, args, kwargs = self._parts
        return lambda *own, **more: getattr(distribution, name)(*own, *args, **kwargs, **more)


def _is_distribution(value: Any) -> bool:
    return type(value).__module__.startswith("scipy.stats") and hasattr(value, "rvs")


def _any_stand_in(*values: Any) -> bool:
    found: list[StandIn] = []
    unwrap(values, found)
    return bool(found)


# Built-in names


class _Alias(type):
    """A class that passes for another in `isinstance` and as a dtype, but is called differently."""

    _real: Any
    _call: Callable[..., Any]

    def __call__(cls, *args: Any) -> Any:
        return cls._call(*args)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, cls._real)

    def __subclasscheck__(cls, subclass: Any) -> bool:
        return issubclass(getattr(subclass, "_real", subclass), cls._real)

    def __getattr__(cls, name: str) -> Any:
        return np.dtype(cls._real) if name == "dtype" else getattr(cls._real, name)

    def __eq__(cls, other: Any) -> bool:
        return other is cls or other is cls._real

    def __hash__(cls) -> int:
        return hash(cls._real)


def _alias(real: type, call: Callable[..., Any]) -> type:
    return _Alias(real.__name__, (), {"_real": real, "_call": staticmethod(call)})


def _convert(tape: Tape, kind: type, *args: Any) -> Any:
    return call(tape, kind, args, {}, "numpy.ndarray.item" if kind is float else "numpy.float64")


def _extreme(builtin: Any, ufunc: np.ufunc, *args: Any, **kwargs: Any) -> Any:
    """`max` or `min` as one operation, where Python's would compare and so leave a guard."""
    if kwargs or not args:
        return builtin(*args, **kwargs)
    items = list(args[0]) if len(args) == 1 else args
    numbers = all(isinstance(item, float | int) and item == item for item in unwrap(items, []))
    if not numbers or not _any_stand_in(items):
        return builtin(items)
    return reduce(ufunc, items)


def _settled(value: Any, start: int = 0, depth: int = 3) -> Any:
    """`value` with real things in place of wrappers. Lists and dicts are changed in place."""
    kind = type(value)
    if issubclass(kind, Wrapper) or kind is _Alias:
        return value._real
    if depth and kind is tuple:
        items = [_settled(item, 0, depth - 1) for item in value]
        return value if all(map(operator.is_, items, value)) else tuple(items)
    if depth and (kind is list or kind is dict):
        keys = range(start, len(value)) if kind is list else list(value)[start:]
        for key in keys if len(keys) <= 100 * SHORT else ():
            if type(item := value[key]) not in _UNCHANGED:
                value[key] = _settled(item, 0, depth - 1)
    return value
