"""Versions of `float`, `type`, `max` and `min` that keep a dependence on x."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from numopt.recording.stand_in import call
from numopt.recording.tape import Tape
from numopt.recording.wrappers import traced_in, unwrap


class Alias(type):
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


def alias(real: type, call: Callable[..., Any]) -> type:
    return Alias(real.__name__, (), {"_real": real, "_call": staticmethod(call)})


def convert(tape: Tape, kind: type, *args: Any) -> Any:
    return call(tape, kind, args, {}, "numpy.ndarray.item" if kind is float else "numpy.float64")


def extreme(builtin: Any, ufunc: np.ufunc, *args: Any, **kwargs: Any) -> Any:
    """`max` or `min` as one operation, where Python's would compare and so leave a guard."""
    if kwargs or not args:
        return builtin(*args, **kwargs)
    items = list(args[0]) if len(args) == 1 else args
    numbers = all(isinstance(item, float | int) and item == item for item in unwrap(items, []))
    if not numbers or not traced_in(items):
        return builtin(items)
    return reduce(ufunc, items)
