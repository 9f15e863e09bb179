"""3×3 convolution by Winograd's F(2×2, 3×3), with 16 multiplications in place of 36.

A 4×4 tile d and a filter g give the 2×2 outputs Aᵀ[(GgGᵀ) ⊙ (BᵀdB)]A (Lavin & Gray 2016). Summed
over the channels, each of the 16 entries of ⊙ is one matrix product.
"""

import numpy as np

from nn.kernels.cpu.memory import copy, inlined, kernel, matrix, pad_image, scratch
from nn.kernels.cpu.multiply import ROWS, multiply
from nn.kernels.cpu.registers import (
    Block,
    add,
    any_nonzero,
    axpy,
    if_equal,
    lanes,
    load,
    store,
    subtract,
    zeros,
)
from nn.kernels.cpu.windows import SKIPPED, select
from numopt.backend import Array

TILES = 6 * ROWS  # transformed and multiplied together


@kernel
def convolve(
    Row: Block,
    Vector: Block,
    width: int,
    padding: int,
    pool: int,
    x: Array,
    weights: Array,
    bias: Array,
    relu: bool,
    is_frozen: bool,
    y: Array,
    winners: Array,
) -> None:
    """As `direct.convolve`, for a pool of 1 or 2. With 2, a tile's outputs are one window."""
    images, rows, columns, filters = y.shape
    high, wide = (rows * pool + 1) // 2, (columns * pool + 1) // 2  # tiles in an image
    right, offsets = _transformed_filters(Vector, weights, width), scratch(filters + width, x)
    copy(offsets, 0, bias, 0, filters)
    # One spare row apiece keeps the 16 matrices from sharing their sets in the cache.
    left = matrix(16 * (TILES + 1), x.shape[3], lanes(Vector), x)
    products, pixels = (
        matrix(16 * (TILES + 1), filters, width, x),
        matrix(4 * TILES, filters, width, x),
    )
    depth, side = left.shape[1], x.shape[2] + 2 * padding + 1
    padded = scratch((x.shape[1] + 2 * padding + 1) * side * depth, x)
    is_lit, is_live = np.zeros((2 * high + 2, side), np.bool_), np.zeros(4 * TILES, x.dtype)
    starts, channels = (
        np.arange(0, 16 * (TILES + 1) * depth, depth).astype(np.uint64),
        np.arange(x.shape[3]).astype(np.uint64),
    )
    targets, per_tile, count = np.zeros(4 * TILES, np.int64), 4 // pool**2, 0
    flat = left.ravel()
    for n in range(images):
        pad_image(padded, x, n, padding, side, depth)
        _mark_nonzero(Vector, padded, depth, is_lit)
        for i, j in np.ndindex(high, wide):
            for c in range(0, depth, lanes(Vector)):
                at = (2 * i * side + 2 * j) * depth + c
                _transform_tile(Vector, padded, at, side * depth, depth, left, count * depth + c)
            for u, v in np.ndindex(2, 2):
                row, column = 2 * i + u, 2 * j + v
                is_live[4 * count + 2 * u + v] = _any_in_patch(is_lit, row, column)
                if pool == 1:
                    target = (n * rows + row) * columns + column
                    targets[4 * count + 2 * u + v] = (
                        target if row < rows and column < columns else SKIPPED
                    )
            if pool == 2:
                targets[count] = (n * rows + i) * columns + j
            count += 1
            if count == TILES or (n, i, j) == (images - 1, high - 1, wide - 1):
                for k in range(16):
                    first = k * (TILES + 1)
                    some = starts[first : first + -(-count // ROWS) * ROWS]
                    multiply(Row, width, flat, some, channels, right[k], products[first:], False)
                _transform_back(Vector, products, count, is_live, pixels)
                to = targets[: count * per_tile]
                select(Vector, pixels, pool**2, offsets, relu, is_frozen, to, y, winners)
                count = 0


@inlined
def _transform_tile(
    Vector: Block, image: Array, at: int, pitch: int, depth: int, out: Array, to: int
) -> None:
    """BᵀdB, for one vector of channels."""
    a = _b(Vector, image, at, depth)
    b = _b(Vector, image, at + pitch, depth)
    c = _b(Vector, image, at + 2 * pitch, depth)
    d = _b(Vector, image, at + 3 * pitch, depth)
    step = (TILES + 1) * depth
    for v in range(4):
        store(subtract(a[v], c[v]), out, to + v * step, 0)
        store(add(b[v], c[v]), out, to + (4 + v) * step, 0)
        store(subtract(c[v], b[v]), out, to + (8 + v) * step, 0)
        store(subtract(b[v], d[v]), out, to + (12 + v) * step, 0)


@inlined
def _b(Vector: Block, image: Array, at: int, step: int) -> tuple[Block, ...]:
    a, b = load(Vector, image, at, 0), load(Vector, image, at + step, 0)
    c, d = load(Vector, image, at + 2 * step, 0), load(Vector, image, at + 3 * step, 0)
    return subtract(a, c), add(b, c), subtract(c, b), subtract(b, d)


@kernel
def _transform_back(Vector: Block, products: Array, count: int, is_live: Array, out: Array) -> None:
    """AᵀmA. A blank patch must give exactly 0, not rounding error, or the ReLU would pass it."""
    pitch, zero = products.shape[1], zeros(Vector)
    step = (TILES + 1) * pitch
    for tile in range(count):
        for first in range(0, pitch, lanes(Vector)):
            at = tile * pitch + first
            a, b = _a(Vector, products, at, step), _a(Vector, products, at + 4 * step, step)
            c, d = (
                _a(Vector, products, at + 8 * step, step),
                _a(Vector, products, at + 12 * step, step),
            )
            for v in range(2):
                top, bottom = add(add(a[v], b[v]), c[v]), subtract(subtract(b[v], c[v]), d[v])
                pixel = 4 * tile + v
                store(axpy(is_live[pixel], top, zero), out, pixel * pitch + first, 0)
                store(axpy(is_live[pixel + 2], bottom, zero), out, (pixel + 2) * pitch + first, 0)


@inlined
def _a(Vector: Block, products: Array, at: int, step: int) -> tuple[Block, Block]:
    a, b = load(Vector, products, at, 0), load(Vector, products, at + step, 0)
    c, d = load(Vector, products, at + 2 * step, 0), load(Vector, products, at + 3 * step, 0)
    return add(add(a, b), c), subtract(subtract(b, c), d)


@kernel
def _transformed_filters(Vector: Block, weights: Array, width: int) -> Array:
    """GgGᵀ, as 16 matrices of channels by filters."""
    _, _, depth, filters = weights.shape
    g, out = matrix(9, filters, width, weights), matrix(16 * depth, filters, width, weights)
    pitch, half = g.shape[1], weights.dtype.type(0.5)
    for c in range(depth):
        for k in range(9):
            copy(g, k * pitch, weights, (k * depth + c) * filters, filters)
        for first in range(0, pitch, lanes(Vector)):
            top = _g(Vector, half, _three(Vector, g, first, pitch))
            middle = _g(Vector, half, _three(Vector, g, first + 3 * pitch, pitch))
            bottom = _g(Vector, half, _three(Vector, g, first + 6 * pitch, pitch))
            for v in range(4):
                for u, entry in enumerate(_g(Vector, half, (top[v], middle[v], bottom[v]))):
                    store(entry, out, ((4 * u + v) * depth + c) * pitch + first, 0)
    return out.reshape(16, depth, pitch)


@inlined
def _three(Vector: Block, g: Array, at: int, step: int) -> tuple[Block, ...]:
    return load(Vector, g, at, 0), load(Vector, g, at + step, 0), load(Vector, g, at + 2 * step, 0)


@inlined
def _g(Vector: Block, half: float, line: tuple[Block, ...]) -> tuple[Block, ...]:
    ends = axpy(half, add(line[0], line[2]), zeros(Vector))
    return line[0], axpy(half, line[1], ends), axpy(-half, line[1], ends), line[2]


@kernel
def _mark_nonzero(Vector: Block, padded: Array, depth: int, is_lit: Array) -> None:
    flags = is_lit.ravel()
    for pixel in range(flags.size):
        total = zeros(Vector)
        for c in range(0, depth, lanes(Vector)):
            values = load(Vector, padded, pixel * depth + c, 0)
            total = if_equal(values, zeros(Vector), total, values)
        flags[pixel] = any_nonzero(total)


@inlined
def _any_in_patch(is_lit: Array, row: int, column: int) -> bool:
    found = False
    for u, v in np.ndindex(3, 3):
        found |= is_lit[np.uint64(row + u), np.uint64(column + v)]
    return found
