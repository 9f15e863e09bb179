"""Sums, extremes, statistics and orders."""

from functools import partial
from math import prod as product
from typing import Any

import numpy as np

from numopt.recording import graph
from numopt.recording.graph import Node, apply, lift
from numopt.recording.translations.arithmetic import absolute, where
from numopt.recording.translations.shapes import concatenate
from numopt.recording.translations.table import TRANSLATIONS, add_all, require, translates


def axes_of(a: Node, axis: Any) -> list[int]:
    if axis is None:
        return list(range(a.ndim))
    return [int(i) % a.ndim for i in (axis if isinstance(axis, tuple | list) else [axis])]


def along(a: Node, axis: int, key: Any) -> Node:
    return a[(slice(None),) * (axis % a.ndim) + (key,)]


def _flat_unless(axis: int | None, a: Any) -> tuple[Node, int]:
    """The array and its axis, counted from the end."""
    a = lift(a)
    return (graph.ravel(a), -1) if axis is None else (a, axis % a.ndim - a.ndim)


@translates("numpy.sum")
def total(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Node:
    a = lift(a)
    require(dtype is None or np.dtype(dtype) == float)
    return graph.reduce("sum", a, axes_of(a, axis), keepdims)


@translates("numpy.max", "numpy.amax")
def largest(a: Any, axis: Any = None, *, keepdims: bool = False) -> Node:
    a = lift(a)
    return graph.reduce("max", a, axes_of(a, axis), keepdims)


@translates("numpy.min", "numpy.amin")
def smallest(a: Any, axis: Any = None, *, keepdims: bool = False) -> Node:
    return -largest(-lift(a), axis, keepdims=keepdims)


def _count(a: Node, axis: Any) -> int:
    return product(a.shape[i] for i in axes_of(a, axis))


@translates("numpy.mean")
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Node:
    a = lift(a)
    return total(a, axis, dtype, keepdims=keepdims) / _count(a, axis)


@translates("numpy.average")
def average(a: Any, axis: Any = None, weights: Any = None) -> Node:
    if weights is None:
        return mean(a, axis)
    a, w = lift(a), lift(weights)
    if w.shape != a.shape:
        w = graph.reshape(w, (-1,) + (1,) * (a.ndim - 1 - axis % a.ndim))
    return total(a * w, axis) / total(graph.broadcast(w, a.shape), axis)


@translates("numpy.var")
def var(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Node:
    a = lift(a)
    squares = absolute(a - mean(a, axis, keepdims=True)) ** 2
    return total(squares, axis, keepdims=keepdims) / (_count(a, axis) - ddof)


@translates("numpy.cov")
def cov(m: Any, y: Any = None, rowvar: bool = True, *, ddof: int = 1) -> Node:
    tables = [lift(a) for a in (m, y) if a is not None]
    rows = concatenate([a[None] if a.ndim == 1 else a if rowvar else a.mT for a in tables])
    require(rows.kind != "c")
    centred = rows - mean(rows, 1, keepdims=True)
    C = centred @ centred.mT / (rows.shape[1] - ddof)
    return C if C.size > 1 else C[0, 0]


@translates("numpy.corrcoef")
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Node:
    C = cov(x, y, rowvar)
    deviations = apply("sqrt", C[np.diag_indices(C.shape[0])])
    return C / deviations[:, None] / deviations


@translates("numpy.prod")
def prod(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Node:
    """By halves, so that no derivative divides by a factor, which may be zero."""
    shape = graph.kept_shape(lift(a).shape, [i - lift(a).ndim for i in axes_of(lift(a), axis)])
    a, axis = _flat_unless(axis, a)
    rest = lift(1)
    while (n := a.shape[axis]) > 1:
        if n % 2:
            rest = rest * along(a, axis, -1)
        a = along(a, axis, slice(n // 2)) * along(a, axis, slice(n // 2, n // 2 * 2))
    result = along(a, axis, 0) * rest
    return graph.reshape(result, shape) if keepdims else result


@translates("numpy.cumsum")
def cumsum(a: Any, axis: int | None = None) -> Node:
    a, axis = _flat_unless(axis, a)
    return graph.same_shape("cumsum", graph.as_float(a), axis)


@translates("numpy.cumprod")
def cumprod(a: Any, axis: int | None = None) -> Node:
    """By doubling: after the step of length k, each entry is the product of 2k factors."""
    a, axis = _flat_unless(axis, a)
    k = 1
    while k < a.shape[axis]:
        later = along(a, axis, slice(k, None)) * along(a, axis, slice(-k))
        a, k = concatenate([along(a, axis, slice(k)), later], axis), 2 * k
    return a


def _nanmean(a: Any, axis: Any = None) -> Node:
    missing = apply("isnan", a)
    return total(where(missing, 0.0, a), axis) / total(apply("logical_not", missing), axis)


def discrete(name: str, kind: str, shape: tuple[int, ...], /, *args: Any, **options: Any) -> Node:
    """A NumPy function with a Boolean or integer result, which the program calls as it is."""
    require(all(type(option) in (int, float, bool, str, type(None)) for option in options.values()))
    return graph.make(
        "discrete", tuple(map(lift, args)), (name, tuple(options.items())), shape, kind
    )


def _discrete_reduction(name: str, kind: str, a: Any, axis: int | None = None) -> Node:
    a = lift(a)
    shape = tuple(n for i, n in enumerate(a.shape) if i not in axes_of(a, axis))
    return discrete(name, kind, shape, a, axis=axis)


for _name in ["all", "any", "argmax", "argmin", "count_nonzero"]:
    _kind = "b" if _name in ("all", "any") else "i"
    TRANSLATIONS[f"numpy.{_name}"] = partial(_discrete_reduction, _name, _kind)


@translates("numpy.argsort")
def argsort(a: Any, axis: int = -1, kind: str | None = None) -> Node:
    return discrete("argsort", "i", lift(a).shape, a, axis=axis, kind=kind)


@translates("numpy.sort")
def sort(a: Any, axis: int | None = -1, kind: str | None = None) -> Node:
    a, axis = _flat_unless(axis, a)
    stride = product(a.shape[a.ndim + axis + 1 :])
    firsts = graph.positions_in(a.shape).take([0], axis)
    return graph.gather(graph.ravel(a), argsort(a, axis) * stride + firsts)


@translates("numpy.median")
def median(a: Any, axis: int | None = None) -> Node:
    a, axis = _flat_unless(axis, a)
    ordered, n = sort(a, axis), a.shape[axis]
    return (along(ordered, axis, (n - 1) // 2) + along(ordered, axis, n // 2)) / 2


@translates("numpy.bincount")
def bincount(x: Any, weights: Any, minlength: int = 0) -> Node:
    return graph.scatter_add(lift(weights), lift(x), max(minlength, int(np.asarray(x).max()) + 1))


def _isclose(a: Any, b: Any, **options: Any) -> Node:
    return discrete(
        "isclose", "b", np.broadcast_shapes(lift(a).shape, lift(b).shape), a, b, **options
    )


def _outer(op: str, a: Any, b: Any) -> Node:
    a, b = lift(a), lift(b)
    return apply(op, graph.reshape(a, a.shape + (1,) * b.ndim), b)


add_all(
    "numpy",
    {
        "std": lambda *args, **options: apply("sqrt", var(*args, **options)),
        "ptp": lambda a, axis=None: largest(a, axis) - smallest(a, axis),
        "nansum": lambda a, axis=None: total(where(apply("isnan", a), 0.0, a), axis),
        "nanmean": _nanmean,
        "isclose": _isclose,
        "allclose": lambda a, b, **options: discrete("allclose", "b", (), a, b, **options),
        "array_equal": lambda a, b: discrete("array_equal", "b", (), a, b),
        "searchsorted": lambda a, v, side="left": discrete(
            "searchsorted", "i", lift(v).shape, a, v, side=side
        ),
        "add.reduce": lambda a, axis=0, **options: total(a, axis, **options),
        "multiply.reduce": lambda a, axis=0, **options: prod(a, axis, **options),
        "maximum.reduce": lambda a, axis=0, **options: largest(a, axis, **options),
        "minimum.reduce": lambda a, axis=0, **options: smallest(a, axis, **options),
        "add.accumulate": lambda a, axis=0: cumsum(a, axis),
    },
)
for _op in ("add", "subtract", "multiply", "divide"):
    TRANSLATIONS[f"numpy.{_op}.outer"] = partial(_outer, _op)
