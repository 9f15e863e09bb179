"""What each primitive operation of a graph computes.

An operation is either elementwise, and then named as in NumPy or `scipy.special`, or listed in
`STRUCTURED`. Axes are counted from the end, so that an operation also applies to a stack of its
operands. That is how many directions pass through a program at once.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import scipy.special

from numopt.backend import Array

Shape = tuple[int, ...]
Index = tuple[int | range, ...]  # one entry for each axis; unlike a slice, a range can be hashed


def as_slices(index: Index) -> tuple[int | slice, ...]:
    return tuple(
        slice(i.start, i.stop if i.stop >= 0 else None, i.step) if isinstance(i, range) else i
        for i in index
    )


def broadcast(a: Array, shape: Shape) -> Array:
    out = np.empty(shape, np.result_type(a))
    out[...] = a
    return out


def scatter(*operands: Any) -> Array:
    """Zeros, with each part added at its index."""
    *parts, shape, indices = operands
    out = np.zeros(shape, np.result_type(0.0, *{np.result_type(part) for part in parts}))
    for index, part in zip(indices, parts, strict=True):
        out[as_slices(index)] += part
    return out


def scatter_add(a: Array, positions: Array, size: int) -> Array:
    """Zeros of length `size`, with the entries of `a` added at positions that may repeat."""
    if np.iscomplexobj(a):
        return scatter_add(a.real, positions, size) + 1j * scatter_add(a.imag, positions, size)
    stack = np.shape(a)[: np.ndim(a) - np.ndim(positions)]
    count = int(np.prod(stack)) if stack else 1
    if stack:
        positions = np.add.outer(size * np.arange(count), positions)
    return np.bincount(np.ravel(positions), np.ravel(a), count * size).reshape(*stack, size)


def sparse_product(A: Any, v: Array) -> Array:
    """A times each vector along the last axis of `v`."""
    if v.ndim == 1:
        return A @ v
    return (A @ v.reshape(-1, v.shape[-1]).T).T.reshape(*v.shape[:-1], A.shape[0])


def times(a: Array, b: Array) -> Array:
    """A product in which zero wins over infinity and NaN."""
    product = np.multiply(a, b)
    return np.where((a == 0) | (b == 0), 0, product)[()] if np.isnan(product).any() else product


def over(a: Array, b: Array) -> Array:
    """A quotient that is zero wherever its numerator is."""
    quotient = np.divide(a, b)
    is_nan = np.isnan(quotient)
    return np.where(is_nan & (a == 0), 0, quotient)[()] if is_nan.any() else quotient


STRUCTURED: dict[str, Callable[..., Array]] = {
    "broadcast": np.broadcast_to,
    "reshape": np.reshape,
    "transpose": np.transpose,
    "index": lambda a, index: a[as_slices(index)],
    "scatter": scatter,
    "gather": lambda a, positions: a.take(positions, -1),
    "scatter_add": scatter_add,
    "sum": np.add.reduce,
    "max": np.maximum.reduce,
    "cumsum": np.cumsum,
    "fft": np.fft.fft,
    "matmul": np.matmul,
    "sparse_product": sparse_product,
    "solve": np.linalg.solve,
    "inv": np.linalg.inv,
    "cholesky": np.linalg.cholesky,
    "logabsdet": lambda A: np.linalg.slogdet(A)[1],
    "signdet": lambda A: np.linalg.slogdet(A)[0],
    "discrete": lambda *a: getattr(np, a[-2])(*a[:-2], **dict(a[-1])),
}
OWN_ELEMENTWISE: dict[str, Callable[..., Array]] = {
    "frozen": lambda a: a,  # the same value, but with no derivative
    "as_float": np.float64,
    "as_int": np.int64,
}


@cache
def function_of(op: str) -> Callable[..., Array]:
    own = STRUCTURED.get(op) or OWN_ELEMENTWISE.get(op)
    return own or getattr(np, op, None) or getattr(scipy.special, op)


def compute(op: str, values: Sequence[Array], params: tuple[Any, ...]) -> Array:
    return function_of(op)(*values, *params)
