"""Differences, integrals, convolution, Fourier transforms and distances."""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from numopt.recording import graph
from numopt.recording.graph import Node, apply, lift
from numopt.recording.translations.reductions import along, cumsum, total
from numopt.recording.translations.shapes import at_least, concatenate, pad
from numopt.recording.translations.table import TRANSLATIONS, add_all, require, translates

MOST_PRODUCTS = 10_000_000  # in a convolution, whose program holds one number for each


@translates("numpy.diff")
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Node:
    a = lift(a)
    require(a.kind != "b")
    if prepend is not None or append is not None:
        edge = along(a, axis, slice(1)).shape
        pieces = [lift(piece) for piece in (prepend, a, append) if piece is not None]
        a = concatenate([p if p.ndim else graph.broadcast(p, edge) for p in pieces], axis)
    for _ in range(n):
        a = along(a, axis, slice(1, None)) - along(a, axis, slice(-1))
    return a


@translates("numpy.gradient")
def gradient(f: Any, *spacing: Any, axis: int | None = None) -> Any:
    f = lift(f)
    if axis is None and f.ndim > 1:
        steps = spacing if len(spacing) > 1 else (spacing or (1.0,)) * f.ndim
        return [gradient(f, h, axis=i) for i, h in enumerate(steps)]
    axis, h = axis or 0, lift(spacing[0] if spacing else 1.0)
    h = diff(h)[(..., *[None] * (f.ndim - 1 - axis % f.ndim))] if h.ndim else h
    slopes = diff(f, 1, axis) / h
    share = h[1:] / (h[1:] + h[:-1]) if h.ndim else 0.5
    before, after = along(slopes, axis, slice(-1)), along(slopes, axis, slice(1, None))
    ends = along(slopes, axis, slice(1)), along(slopes, axis, slice(-1, None))
    return concatenate([ends[0], share * before + (1 - share) * after, ends[1]], axis)


def _trapezoids(y: Any, x: Any, dx: Any, axis: int) -> Node:
    y = lift(y)
    if x is not None and lift(x).ndim == 1:
        dx = diff(x)[(..., *[None] * (y.ndim - 1 - axis % y.ndim))]
    elif x is not None:
        dx = diff(x, 1, axis)
    return dx * (along(y, axis, slice(1, None)) + along(y, axis, slice(-1))) / 2


@translates("numpy.trapezoid", "numpy.trapz", "scipy.integrate.trapezoid")
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Node:
    return total(_trapezoids(y, x, dx, axis), axis)


@translates("scipy.integrate.cumulative_trapezoid")
def cumulative_trapezoid(
    y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None
) -> Node:
    areas = cumsum(_trapezoids(y, x, dx, axis), axis)
    start = graph.zeros(along(areas, axis, slice(1)).shape)
    return areas if initial is None else concatenate([start, areas], axis)


@translates("numpy.convolve")
def convolve(a: Any, v: Any, mode: str = "full") -> Node:
    """Each entry is the product of the shorter array with a window of the longer one."""
    signal, kernel = sorted([at_least(1, a), at_least(1, v)], key=lambda s: -s.size)
    require(signal.ndim == kernel.ndim == 1 and signal.size * kernel.size <= MOST_PRODUCTS)
    n, k = signal.size, kernel.size
    first, count = {"full": (0, n + k - 1), "same": ((k - 1) // 2, n), "valid": (k - 1, n - k + 1)}[
        mode
    ]
    if kernel.table is None:
        offsets = first - np.arange(k)
        inside = (-count < offsets) & (offsets < n)
        band = scipy.sparse.diags_array(
            list(kernel.value[inside] + 0.0), offsets=offsets[inside], shape=(count, n)
        )
        return graph.sparse_product(lift(band), signal)
    windows = np.arange(first, first + count)[:, None] + np.arange(k)[::-1]
    return pad(signal, k - 1)[windows] @ kernel


@translates("numpy.correlate")
def correlate(a: Any, v: Any, mode: str = "valid") -> Node:
    require(mode != "same" or lift(a).size >= lift(v).size)
    return convolve(a, graph.conjugate(lift(v))[::-1], mode)


@translates("scipy.signal.convolve", "scipy.signal.fftconvolve")
def signal_convolve(in1: Any, in2: Any, mode: str = "full") -> Node:
    require(mode != "same" or lift(in1).size >= lift(in2).size)
    return convolve(in1, in2, mode)


def _resized(a: Node, n: int) -> Node:
    return (
        pad(a, [(0, 0)] * (a.ndim - 1) + [(0, n - a.shape[-1])]) if n > a.shape[-1] else a[..., :n]
    )


def _transform(kind: str, a: Any, n: int | None = None, axis: int = -1, norm: Any = None) -> Node:
    swap = TRANSLATIONS["numpy.swapaxes"]
    a = swap(a, axis, -1)
    n = n or (2 * (a.shape[-1] - 1) if kind == "irfft" else a.shape[-1])
    if kind == "irfft":  # The missing half of the spectrum is the conjugate of the given one.
        half = _resized(a, n // 2 + 1)
        a = concatenate([half, graph.conjugate(half[..., (n - 1) // 2 : 0 : -1])], -1)
    a, inverse = _resized(a, n), kind.startswith("i")
    if inverse:
        y = graph.conjugate(graph.same_shape("fft", graph.conjugate(a)))
    else:
        y = graph.same_shape("fft", a)
    y = graph.real(y) if kind == "irfft" else y[..., : n // 2 + 1] if kind == "rfft" else y
    divisor = n**0.5 if norm == "ortho" else n if inverse != (norm == "forward") else 1
    return swap(y / divisor, axis, -1)


def _transform_axes(kind: str, default: Any, a: Any, *, axes: Any = None, norm: Any = None) -> Node:
    a = lift(a)
    for axis in axes or default or range(a.ndim):
        a = _transform(kind, a, None, axis, norm)
    return a


for _library in ("numpy.fft", "scipy.fft"):
    add_all(_library, {k: partial(_transform, k) for k in ("fft", "ifft", "rfft", "irfft")})
    add_all(_library, {f"{k}2": partial(_transform_axes, k, (-2, -1)) for k in ("fft", "ifft")})
    add_all(_library, {f"{k}n": partial(_transform_axes, k, None) for k in ("fft", "ifft")})


def _distances(differences: Node, metric: str) -> Node:
    require(metric in ("euclidean", "sqeuclidean"))
    squares = total(differences**2, -1)
    return squares if metric == "sqeuclidean" else apply("sqrt", squares)


@translates("scipy.spatial.distance.cdist")
def cdist(XA: Any, XB: Any, metric: str = "euclidean") -> Node:
    return _distances(lift(XA)[:, None] - XB, metric)


@translates("scipy.spatial.distance.pdist")
def pdist(X: Any, metric: str = "euclidean") -> Node:
    X = lift(X)
    i, j = np.triu_indices(X.shape[0], 1)
    return _distances(X[i] - X[j], metric)


@translates("scipy.optimize.rosen")
def rosen(x: Any) -> Node:
    x = lift(x)
    return total(100.0 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2, 0)
