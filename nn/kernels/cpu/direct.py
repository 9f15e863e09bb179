"""Dense convolution and its weight gradient, for any size, stride and dilation."""

from typing import NamedTuple

import numpy as np

from nn.kernels.cpu.memory import copy, kernel, matrix, pad_image, scratch
from nn.kernels.cpu.multiply import ROWS, multiply
from nn.kernels.cpu.registers import Block, lanes
from nn.kernels.cpu.windows import select, spread
from numopt.backend import Array

WINDOWS = 4 * ROWS  # computed before any is pooled, so that their pixels stay in the L1 cache


class Geometry(NamedTuple):
    """The im2col matrix of a padded image: its entry (i, k) is at corners[i] + taps[k]."""

    padding: int
    places: int  # pixels in a pooling window
    corners: Array  # by window, then by place; pixels that pooling drops are left out
    taps: Array  # both are filled up with zeros, to a multiple of six


@kernel
def convolve(
    Row: Block,
    Vector: Block,
    width: int,
    geometry: Geometry,
    x: Array,
    weights: Array,
    bias: Array,
    relu: bool,
    is_frozen: bool,
    y: Array,
    winners: Array,
) -> None:
    """Fill `y` as `select` does, from the pixels of the convolution."""
    padding, places, corners, taps = geometry
    _, rows, columns, filters = y.shape
    windows, count = rows * columns, weights.size // filters
    right, offsets = matrix(count, filters, width, x), scratch(filters + width, x)
    for k in range(count):
        copy(right, k * right.shape[1], weights, k * filters, filters)
    copy(offsets, 0, bias, 0, filters)
    padded = scratch((x.shape[1] + 2 * padding) * (x.shape[2] + 2 * padding) * x.shape[3], x)
    pixels, targets = matrix(WINDOWS * places, filters, width, x), np.arange(len(x) * windows)
    for n in range(len(x)):
        pad_image(padded, x, n, padding, x.shape[2] + 2 * padding, x.shape[3])
        for first in range(0, windows, WINDOWS):
            some = corners[first * places : (first + WINDOWS) * places]
            multiply(Row, width, padded, some, taps[:count], right, pixels, False)
            to = targets[n * windows + first : n * windows + min(first + WINDOWS, windows)]
            select(Vector, pixels, places, offsets, relu, is_frozen, to, y, winners)


@kernel
def parameter_adjoint(
    Row: Block,
    Vector: Block,
    width: int,
    geometry: Geometry,
    x: Array,
    error: Array,
    winners: Array,
) -> tuple[Array, Array]:
    """φ(X)ᵀ times the errors of the pixels, and their sum. Both have entries to spare."""
    padding, places, corners, taps = geometry
    _, rows, columns, filters = error.shape
    windows, step = rows * columns, max(1, 128 // places)
    weights, bias = matrix(taps.size, filters, width, x), scratch(filters + width, x)
    padded = scratch((x.shape[1] + 2 * padding) * (x.shape[2] + 2 * padding) * x.shape[3], x)
    pixels = matrix(step * places, filters, width, x)
    for n in range(len(x)):
        pad_image(padded, x, n, padding, x.shape[2] + 2 * padding, x.shape[3])
        for first in range(0, windows, step):
            count = min(step, windows - first)
            spread(Vector, error, winners, n * windows + first, count, places, pixels, bias)
            some = corners[first * places : (first + count) * places]
            multiply(Row, width, padded, taps, some, pixels, weights, True)
    return weights, bias


@kernel
def pixel_errors(Vector: Block, error: Array, winners: Array, places: int) -> Array:
    """The errors of all pixels, by window and place. There may be spare columns."""
    windows, filters = error.size // error.shape[3], error.shape[3]
    pixels = matrix(windows * places, filters, lanes(Vector), error)
    spread(Vector, error, winners, 0, windows, places, pixels, scratch(pixels.shape[1], error))
    return pixels
