"""Modules, functions and objects, as a recorded call sees them."""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from numopt.recording.stand_in import call
from numopt.recording.tape import Tape, is_users
from numopt.recording.wrappers import Wrapper, traced_in

Rebind = Callable[[Any], Any]
_SPECIALS_OF: WeakKeyDictionary[type, tuple[str, ...]] = WeakKeyDictionary()


def takes_arrays(value: Any) -> bool:
    """Whether this is a library's object whose methods would turn a stand-in into a plain array."""
    kind = type(value)
    known = str(kind.__module__).startswith(("scipy.sparse", "scipy.stats", "numpy.lib._index"))
    return known or kind.__name__ == "DataFrame"


class Proxy(Wrapper):
    """An object whose attributes and items are rebound as they are read."""

    __slots__ = ("_rebind",)
    _rebind: Rebind

    def __init__(self, tape: Tape, rebind: Rebind, real: Any) -> None:
        object.__setattr__(self, "_rebind", rebind)
        object.__setattr__(self, "_tape", tape)
        object.__setattr__(self, "_real", real)

    def __getattr__(self, name: str) -> Any:
        inherited = getattr(type(self._real), name, None)
        if type(inherited) is property and is_users(getattr(inherited.fget, "__module__", "numpy")):
            return self._rebind(inherited.fget)(self)
        value = getattr(self._real, name)
        if name == "rvs":
            self._tape.suspect("random numbers")
        return value if name.startswith("__") else self._rebind(value)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._real, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._real, name)

    def _special(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """What Python's syntax does with the object: a call, an operator, a subscript."""
        real, rebind = self._real, self._rebind
        method = getattr(type(real), name)
        if type(method) is FunctionType and is_users(method.__module__):
            return rebind(method)(self, *args, **kwargs)
        if name == "__iter__":
            return map(rebind, real)
        if isinstance(real, list | dict | tuple):
            args = tuple(a._real if issubclass(type(a), Proxy) else a for a in args)
            result = method(real, *args, **kwargs)
            return rebind(result) if name == "__getitem__" else result
        if name == "__call__" and _is_distribution(real) and traced_in((args, kwargs)):
            return _Frozen(self, args, kwargs)
        function = real if name == "__call__" else getattr(real, name)
        result = call(self._tape, function, args, kwargs)
        return rebind(result) if takes_arrays(result) else result


_SPECIAL = ["call", "getitem", "setitem", "delitem", "iter", "next", "len", "contains", "reversed"]
_SPECIAL += ["bool", "hash", "repr", "str", "format", "enter", "exit", "float", "int", "index"]
_SPECIAL += ["eq", "ne", "lt", "le", "gt", "ge", "neg", "pos", "abs", "invert", "fspath"]
_SPECIAL += [
    side + name
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or")
    for side in ("", "r", "i")
]


def proxy(tape: Tape, rebind: Rebind, real: Any) -> Proxy:
    return _proxy_class(_special_names(type(real)))(tape, rebind, real)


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


class _Frozen:
    """`stats.norm(mu, sigma)`, whose parameters are handed to each method that is called."""

    def __init__(self, distribution: Proxy, args: Any, kwargs: Any) -> None:
        self._parts = distribution, args, kwargs

    def __getattr__(self, name: str) -> Callable[..., Any]:
        distribution, args, kwargs = self._parts
        return lambda *own, **more: getattr(distribution, name)(*own, *args, **kwargs, **more)


def _is_distribution(value: Any) -> bool:
    return type(value).__module__.startswith("scipy.stats") and hasattr(value, "rvs")
