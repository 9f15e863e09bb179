"""The three products of a frozen stage, computed at the surviving outputs only.

Each is a loop over the survivors, with one `Patch` held in registers and another read
from the cache. That is one load per multiply-add, and no store.
"""

import numpy as np

from nn.kernels.cpu.memory import copy, kernel, scratch
from nn.kernels.cpu.pattern import Tiling
from nn.kernels.cpu.registers import Block, axpy, dot, load, lowest_bit, matches, store
from numopt.backend import Array


@kernel
def apply(
    Patch: Block,
    tiling: Tiling,
    lists: tuple[Array, Array, Array],
    x: Array,
    weights: Array,
    bias: Array,
    y: Array,
) -> None:
    """y[pixel, o] += <filter o, patch at pixel> + bias[o]."""
    starts, corners, outputs = lists
    images, rows, _, filters = y.shape
    packed, tile = _pack(weights, tiling), _empty_tile(tiling, x)
    bands, groups = -(-rows // tiling.band), -(-x.shape[3] // tiling.depth)
    for n, band, group in np.ndindex(images, bands, groups):
        _fill_tile(tile, x, n, band, group, tiling)
        out = y[n, band * tiling.band :].ravel()
        first = (n * bands + band) * filters
        for o in range(filters):
            w = load(Patch, packed, _filter_at(group, o, filters, tiling), tiling.width)
            b = bias[o] if group == 0 else y.dtype.type(0)
            for k in range(starts[first + o], starts[first + o + 1]):
                out[outputs[k]] += dot(w, load(Patch, tile, corners[k], tiling.pitch)) + b


@kernel
def parameter_adjoint(
    Patch: Block,
    tiling: Tiling,
    lists: tuple[Array, Array, Array],
    x: Array,
    error: Array,
    weights: Array,
    bias: Array,
) -> None:
    """filter o = Σ error[pixel, o] · patch at pixel, and bias[o] += Σ error[pixel, o]."""
    starts, corners, outputs = lists
    images, rows, _, filters = error.shape
    bands, groups = -(-rows // tiling.band), -(-x.shape[3] // tiling.depth)
    packed, tile = scratch(_filter_at(groups, 0, filters, tiling), x), _empty_tile(tiling, x)
    for n, band, group in np.ndindex(images, bands, groups):
        _fill_tile(tile, x, n, band, group, tiling)
        errors = error[n, band * tiling.band :].ravel()
        first = (n * bands + band) * filters
        for o in range(filters):
            at = _filter_at(group, o, filters, tiling)
            w, b = load(Patch, packed, at, tiling.width), bias.dtype.type(0)
            for k in range(starts[first + o], starts[first + o + 1]):
                e = errors[outputs[k]]
                w = axpy(e, load(Patch, tile, corners[k], tiling.pitch), w)
                b += e
            store(w, packed, at, tiling.width)
            if group == 0:
                bias[o] += b
    for u, v, c in np.ndindex(weights.shape[:3]):
        at, step = _weight_at(u, v, c, filters, tiling), tiling.size * tiling.width
        for o in range(filters):
            weights[u, v, c, o] = packed[np.uint64(at + o * step)]


@kernel
def input_adjoint(
    Patch: Block,
    tiling: Tiling,
    winners: Array,
    weights: Array,
    error: Array,
    x: Array,
) -> None:
    """patch at pixel += Σ error[pixel, o] · filter o, with the patches summed into x."""
    images, rows, columns, filters = error.shape
    _, height, width, channels = x.shape
    pool, pitch, depth, padding = tiling.pool, tiling.pitch, tiling.depth, tiling.padding
    packed, image = _pack(weights, tiling), scratch((height + 2 * padding) * pitch, x)
    errors = error.ravel()
    for n, group in np.ndindex(images, -(-channels // depth)):
        image[:] = 0
        for i, j, u, v in np.ndindex(rows, columns, pool, pool):
            corner = (i * pool + u) * pitch + (j * pool + v) * depth
            patch = load(Patch, image, corner, pitch)
            window = ((n * rows + i) * columns + j) * filters
            for first in range(0, filters, 64):
                survivors = matches(winners, window + first, u * pool + v)
                survivors &= ~np.uint64(0) >> np.uint64(max(first + 64 - filters, 0))
                while survivors:
                    o = first + lowest_bit(survivors)
                    survivors &= survivors - np.uint64(1)
                    w = load(Patch, packed, _filter_at(group, o, filters, tiling), tiling.width)
                    patch = axpy(errors[np.uint64(window + o)], w, patch)
            store(patch, image, corner, pitch)
        runs, count = _runs(x, group, depth)
        for row, run in np.ndindex(height, runs):
            to = ((n * height + row) * width + run) * channels + group * depth
            copy(x, to, image, (row + padding) * pitch + (run + padding) * depth, count)


@kernel
def _filter_at(group: int, o: int, filters: int, tiling: Tiling) -> int:
    """Packed weights are laid out [group of input channels][filter][row][column, channel]."""
    return (group * filters + o) * tiling.size * tiling.width


@kernel
def _weight_at(u: int, v: int, c: int, filters: int, tiling: Tiling) -> int:
    group, channel = divmod(c, tiling.depth)
    return _filter_at(group, 0, filters, tiling) + u * tiling.width + v * tiling.depth + channel


@kernel
def _pack(weights: Array, tiling: Tiling) -> Array:
    """Each filter as a patch. Its zeros cancel whatever lies beyond a row's true end."""
    _, _, channels, filters = weights.shape
    packed = scratch(_filter_at(-(-channels // tiling.depth), 0, filters, tiling), weights)
    for u, v, c in np.ndindex(weights.shape[:3]):
        at, step = _weight_at(u, v, c, filters, tiling), tiling.size * tiling.width
        for o in range(filters):
            packed[np.uint64(at + o * step)] = weights[u, v, c, o]
    return packed


@kernel
def _empty_tile(tiling: Tiling, x: Array) -> Array:
    return scratch((tiling.band * tiling.pool + tiling.size - 1) * tiling.pitch, x)


@kernel
def _fill_tile(tile: Array, x: Array, n: int, band: int, group: int, tiling: Tiling) -> None:
    _, height, width, channels = x.shape
    pitch, depth, rows = tiling.pitch, tiling.depth, tiling.band * tiling.pool
    runs, count = _runs(x, group, depth)
    for i in range(rows + tiling.size - 1):
        row = band * rows + i - tiling.padding
        if 0 <= row < height:
            for run in range(runs):
                start = ((n * height + row) * width + run) * channels + group * depth
                copy(tile, i * pitch + (run + tiling.padding) * depth, x, start, count)
        else:
            tile[i * pitch : (i + 1) * pitch] = 0


@kernel
def _runs(x: Array, group: int, depth: int) -> tuple[int, int]:
    """How many contiguous runs a group of channels has in one image row, and their length."""
    _, _, width, channels = x.shape
    return (
        (1, width * depth) if depth == channels else (width, min(depth, channels - group * depth))
    )
