"""Functions that make, convert and rearrange arrays."""

from functools import partial
from typing import Any

import numpy as np
import scipy.linalg

from numopt.recording import graph
from numopt.recording.graph import Node, apply, lift, whole
from numopt.recording.translations.table import TRANSLATIONS, add_all, require, translates


@translates("numpy.astype")
def astype(a: Any, dtype: Any = None, copy: Any = None, order: Any = None) -> Node:
    a = lift(a)
    if dtype is None:
        return a
    dtype = np.dtype(dtype)
    require(
        dtype in (bool, int, np.int32, float, complex)
    )  # Fewer digits would make f a staircase.
    return graph.as_kind(a, dtype.kind)


@translates("numpy.array", "numpy.asarray", "numpy.asanyarray", "numpy.asarray_chkfinite")
def array(
    a: Any, dtype: Any = None, *, copy: Any = None, order: Any = None, ndmin: int = 0
) -> Node:
    return at_least(ndmin, astype(a, dtype))


def at_least(ndim: int, a: Any) -> Node:
    a = lift(a)
    return graph.reshape(a, (1,) * (ndim - a.ndim) + a.shape)


def _shape(shape: Any) -> tuple[int, ...]:
    return tuple(map(int, np.atleast_1d(shape)))


@translates("numpy.reshape")
def reshape(a: Any, shape: Any, order: str = "C", *, copy: Any = None) -> Node:
    require(order in "CF")
    if order == "F":
        return transpose(graph.reshape(transpose(a), _shape(shape)[::-1]))
    return graph.reshape(lift(a), _shape(shape))


@translates("numpy.transpose", "numpy.permute_dims")
def transpose(a: Any, axes: Any = None) -> Node:
    a = lift(a)
    return graph.transpose(
        a, range(a.ndim)[::-1] if axes is None else [int(i) % a.ndim for i in axes]
    )


def _reshaping(function: Any, a: Any, *args: Any, **kwargs: Any) -> Node:
    """A function that changes only the shape, which it is asked for."""
    a = lift(a)
    return graph.reshape(a, function(np.broadcast_to(0, a.shape), *args, **kwargs).shape)


def _transposing(function: Any, a: Any, *args: Any, **kwargs: Any) -> Node:
    """A function that permutes axes, which shows on an array whose axis i has length i."""
    a = lift(a)
    return graph.transpose(a, function(np.empty(range(a.ndim)), *args, **kwargs).shape)


def _rearranging(function: Any, a: Any, *args: Any, **kwargs: Any) -> Any:
    """A function that only moves entries or puts zeros, which is applied to their numbers."""
    a = lift(a)

    def pick(numbers: Any) -> Node:
        entries = graph.gather(graph.ravel(a), lift(np.maximum(numbers - 1, 0)))
        return entries if np.all(numbers) else apply("where", numbers > 0, entries, 0.0)

    moved = function(graph.positions_in(a.shape) + 1, *args, **kwargs)
    return [pick(part) for part in moved] if isinstance(moved, list | tuple) else pick(moved)


for _name in ["squeeze", "expand_dims", "atleast_1d", "atleast_2d", "atleast_3d"]:
    TRANSLATIONS[f"numpy.{_name}"] = partial(_reshaping, getattr(np, _name))
for _name in ["swapaxes", "moveaxis", "rollaxis", "matrix_transpose"]:
    TRANSLATIONS[f"numpy.{_name}"] = partial(_transposing, getattr(np, _name))
for _name in (
    ["roll", "flip", "fliplr", "flipud", "rot90", "tile", "repeat", "resize", "delete"]
    + ["diag", "diagflat", "diagonal", "tril", "triu", "take", "take_along_axis"]
    + ["split", "array_split", "hsplit", "vsplit", "unstack"]
):
    TRANSLATIONS[f"numpy.{_name}"] = partial(_rearranging, getattr(np, _name))
for _name in ["fftshift", "ifftshift"]:
    _shift = partial(_rearranging, getattr(np.fft, _name))
    TRANSLATIONS[f"numpy.fft.{_name}"] = TRANSLATIONS[f"scipy.fft.{_name}"] = _shift
TRANSLATIONS["scipy.linalg.toeplitz"] = lambda c: _rearranging(scipy.linalg.toeplitz, c)
TRANSLATIONS["scipy.linalg.circulant"] = lambda c: _rearranging(scipy.linalg.circulant, c)
TRANSLATIONS["numpy.lib.sliding_window_view"] = partial(
    _rearranging, np.lib.stride_tricks.sliding_window_view
)


@translates("numpy.ndarray.rows")
def rows(a: Any, which: Node) -> Node:
    """`a[which]`, for integers that depend on x."""
    a = lift(a)
    width = a.size // a.shape[0]
    starts = graph.reshape(apply("remainder", which, a.shape[0]), which.shape + (1,) * (a.ndim - 1))
    return graph.gather(graph.ravel(a), starts * width + graph.positions_in(a.shape[1:]))


def items(arrays: Any) -> list[Node]:
    if type(arrays) is Node:
        return [arrays[i] for i in range(arrays.shape[0])]
    return [lift(a) for a in arrays]


@translates("numpy.concatenate", "numpy.concat")
def concatenate(arrays: Any, axis: int | None = 0) -> Node:
    pieces = items(arrays)
    if axis is None:
        pieces, axis = [graph.ravel(piece) for piece in pieces], 0
    axis %= pieces[0].ndim
    before, after = pieces[0].shape[:axis], pieces[0].shape[axis + 1 :]
    parts, end = [], 0
    for piece in pieces:
        start, end = end, end + piece.shape[axis]
        parts.append(((*whole(before), range(start, end), *whole(after)), piece))
    return graph.scatter((*before, end, *after), parts)


@translates("numpy.stack")
def stack(arrays: Any, axis: int = 0) -> Node:
    return _transposing(np.moveaxis, items(arrays), 0, axis)


@translates("numpy.hstack")
def hstack(tup: Any) -> Node:
    pieces = [at_least(1, piece) for piece in items(tup)]
    return concatenate(pieces, 0 if pieces[0].ndim == 1 else 1)


@translates("numpy.column_stack")
def column_stack(tup: Any) -> Node:
    return concatenate([a if a.ndim > 1 else graph.reshape(a, (-1, 1)) for a in items(tup)], 1)


@translates("numpy.block")
def block(arrays: Any) -> Node:
    if not isinstance(arrays[0], list):
        return concatenate([at_least(1, a) for a in arrays], -1)
    return concatenate([concatenate([at_least(2, a) for a in row], -1) for row in arrays], -2)


@translates("numpy.insert")
def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Node:
    arr, values = lift(arr), lift(values)
    own, new = graph.positions_in(arr.shape), graph.positions_in(values.shape) + arr.size
    return graph.gather(concatenate([arr, values], None), lift(np.insert(own, obj, new, axis)))


@translates("numpy.pad")
def pad(array: Any, pad_width: Any, mode: str = "constant", **options: Any) -> Node:
    a = lift(array)
    if mode != "constant":
        require(mode in ("edge", "wrap", "reflect", "symmetric") and not options)
        return _rearranging(np.pad, a, pad_width, mode)
    frame = np.pad(np.zeros(a.shape), pad_width, **options)
    starts = np.broadcast_to(pad_width, (a.ndim, 2))[:, 0].tolist()
    inside = tuple(range(start, start + n) for start, n in zip(starts, a.shape, strict=True))
    return graph.scatter(frame.shape, [(whole(frame.shape), lift(frame)), (inside, a)])


@translates("numpy.linspace")
def linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Node:
    span = lift(stop) - start
    return start + span * np.linspace(0, 1, num, endpoint).reshape(-1, *[1] * span.ndim)


@translates("numpy.meshgrid")
def meshgrid(*xi: Any, indexing: str = "xy", sparse: bool = False) -> list[Node]:
    axes = [graph.ravel(lift(a)) for a in xi]
    grids = np.meshgrid(*[np.arange(a.size) for a in axes], indexing=indexing, sparse=sparse)  # type: ignore[call-overload]
    return [a[grid] for a, grid in zip(axes, grids, strict=True)]


@translates("numpy.full")
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Node:
    return graph.broadcast(astype(fill_value, dtype), _shape(shape))


@translates("numpy.full_like")
def full_like(a: Any, fill_value: Any, dtype: Any = None, shape: Any = None) -> Node:
    a = lift(a)
    own = {"b": bool, "i": int, "f": float, "c": complex}[a.kind]
    return full(a.shape if shape is None else shape, fill_value, dtype or own)


add_all(
    "numpy",
    {
        "float64": lambda a: astype(a, float),
        "fromiter": lambda iter, dtype: astype(iter, dtype),
        "copy": lambda a, order=None: lift(a),
        "ascontiguousarray": lambda a, dtype=None: array(a, dtype, ndmin=1),
        "ravel": lambda a, order="C": reshape(a, -1, order),
        "broadcast_to": lambda array, shape: graph.broadcast(lift(array), _shape(shape)),
        "vstack": lambda tup: concatenate([at_least(2, a) for a in items(tup)]),
        "dstack": lambda tup: concatenate([_reshaping(np.atleast_3d, a) for a in items(tup)], 2),
        "append": lambda arr, values, axis=None: concatenate([arr, values], axis),
    },
)
add_all("RClass", {"__getitem__": lambda r, key: hstack(key if type(key) is tuple else [key])})
add_all("CClass", {"__getitem__": lambda c, key: column_stack(key)})
