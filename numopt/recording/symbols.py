"""An array library whose entries are nodes, to record numopt's own code for one problem.

The code of a batch has a mask in place of each branch. Run once on these arrays, with a batch axis
of length 1, it leaves the formulas that a kernel then evaluates for every problem.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from types import SimpleNamespace
from typing import Any

import numpy as np

from numopt.recording.graph import Node, apply, as_float, lift


def _operator(op: str, is_reflected: bool = False) -> Callable[..., "Symbols"]:
    return lambda *args: _elementwise(op, *(args[::-1] if is_reflected else args))


class Symbols:
    """An array of scalar nodes. It offers as much of the array API as a batch uses."""

    __array_ufunc__ = None
    dtype = np.dtype(float)
    device = None

    def __init__(self, entries: Any) -> None:
        self.entries = entries
        self.shape, self.ndim = entries.shape, entries.ndim

    def __array_namespace__(self, api_version: str | None = None) -> Any:
        return NAMESPACE

    def __getitem__(self, key: Any) -> "Symbols":
        return Symbols(self.entries[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = _entries(value)

    def __bool__(self) -> bool:
        raise TypeError("a kernel has no branches")

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __and__ = __rand__ = _operator("logical_and")
    __or__ = __ror__ = _operator("logical_or")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __pow__, __abs__ = _operator("power"), _operator("absolute")
    __neg__, __invert__ = _operator("negative"), _operator("logical_not")


def symbols_of(node: Node) -> Symbols:
    """The entries of a node, with a batch axis after its own."""
    entries = np.empty((*node.shape, 1), object)
    for place in np.ndindex(node.shape):
        entries[(*place, 0)] = node[place]
    return Symbols(entries)


def node_of(symbols: Symbols) -> Node:
    """The inverse of `symbols_of`."""
    return lift(symbols.entries[..., 0].tolist())


def _entries(value: Any) -> Any:
    if isinstance(value, Symbols):
        return value.entries
    return np.frompyfunc(lift, 1, 1)(np.array(value, ndmin=1).astype(object))


def _each(function: Callable[..., Node], *args: Any) -> Symbols:
    return Symbols(np.frompyfunc(function, len(args), 1)(*map(_entries, args)))


def _elementwise(op: str, *args: Any) -> Symbols:
    return _each(partial(apply, op), *args)


def _choice(condition: Node, a: Node, b: Node) -> Node:
    if condition.table is None:
        return a if condition.value else b
    return a if a is b else apply("where", condition, a, b)


def _reduction(op: str, empty: Any) -> Callable[..., Symbols]:
    def reduced(a: Symbols, axis: int | tuple[int, ...]) -> Symbols:
        axes = np.atleast_1d(axis).tolist()
        moved = np.moveaxis(a.entries, axes, range(len(axes)))
        parts = moved.reshape(math.prod(moved.shape[: len(axes)]), *moved.shape[len(axes) :])
        if not len(parts):
            return _full(parts.shape[1:], empty)
        return reduce(partial(_elementwise, op), map(Symbols, parts))

    return reduced


def _full(shape: Sequence[int], value: Any) -> Symbols:
    return Symbols(_entries(np.full(shape, value)))


NAMESPACE = SimpleNamespace(
    __name__=__name__,
    **{op: partial(_elementwise, op) for op in ("sqrt", "maximum", "minimum")},
    where=partial(_each, _choice),
    isinf=lambda a: abs(a) == math.inf,
    isfinite=lambda a: abs(a) < math.inf,
    astype=lambda a, dtype: _each(as_float, a),
    sum=_reduction("add", 0.0),
    max=_reduction("maximum", -math.inf),
    min=_reduction("minimum", math.inf),
    all=_reduction("logical_and", True),
    any=lambda a: True,  # Code asks this to skip work, which some problem may need.
    asarray=lambda values, **_: Symbols(_entries(values).copy()),
    zeros_like=lambda a: _full(a.shape, 0.0),
    ones_like=lambda a: _full(a.shape, 1.0),
    eye=lambda n, **_: Symbols(_entries(np.eye(n))),
    stack=lambda arrays: Symbols(np.stack([a.entries for a in arrays])),
    permute_dims=lambda a, axes: Symbols(a.entries.transpose(axes)),
    finfo=np.finfo,
)
