"""The forward pass of a stage: direct convolution, fused with bias, pooling and ReLU."""

import numpy as np

from nn.kernels.cpu.memory import copy, kernel, scratch
from nn.kernels.cpu.registers import Block, axpy, load, store
from numopt.backend import Array

PIXELS = 6  # computed together, so that each weight that is loaded serves six sums
DROPPED = -1  # the winner of a window that the ReLU set to zero


@kernel
def forward(
    Channels: Block,
    width: int,
    x: Array,
    weights: Array,
    bias: Array,
    padding: int,
    relu: bool,
    pool: int,
    y: Array,
    winners: Array,
) -> None:
    """Fill `y`, and `winners` with the row-major place of each maximum in its window.

    `Channels` holds `width` output channels of one pixel. Rows and columns that pooling drops
    are never computed.
    """
    images, height, columns, depth = x.shape
    size, _, _, filters = weights.shape
    pitch = (columns + 2 * padding) * depth
    groups = -(-filters // width)
    taps = size * size * depth

    packed, offsets = scratch(groups * taps * width, x), scratch(groups * width, x)
    copy(offsets, 0, bias, 0, filters)
    for group in range(groups):
        count = min(width, filters - group * width)
        for tap in range(taps):
            copy(
                packed, (group * taps + tap) * width, weights, tap * filters + group * width, count
            )

    corners = _corners_by_window(y.shape[1], y.shape[2], pool, pitch, depth)
    padded = scratch((height + 2 * padding) * pitch, x)
    sums = scratch(corners.size * width, x)
    for n in range(images):
        for row in range(height):
            to = (row + padding) * pitch + padding * depth
            copy(padded, to, x, (n * height + row) * columns * depth, columns * depth)
        for group in range(groups):
            first = group * width
            start = load(Channels, offsets, first, 0)
            for p in range(0, corners.size, PIXELS):
                c0, c1, c2 = corners[p], corners[p + 1], corners[p + 2]
                c3, c4, c5 = corners[p + 3], corners[p + 4], corners[p + 5]
                s0 = s1 = s2 = s3 = s4 = s5 = start
                at = first * taps
                for u in range(size):
                    for i in range(u * pitch, u * pitch + size * depth):
                        w, j = load(Channels, packed, at, 0), np.uint64(i)
                        s0, s1 = axpy(padded[c0 + j], w, s0), axpy(padded[c1 + j], w, s1)
                        s2, s3 = axpy(padded[c2 + j], w, s2), axpy(padded[c3 + j], w, s3)
                        s4, s5 = axpy(padded[c4 + j], w, s4), axpy(padded[c5 + j], w, s5)
                        at += width
                store(s0, sums, p * width, 0)
                store(s1, sums, (p + 1) * width, 0)
                store(s2, sums, (p + 2) * width, 0)
                store(s3, sums, (p + 3) * width, 0)
                store(s4, sums, (p + 4) * width, 0)
                store(s5, sums, (p + 5) * width, 0)
            _pool_and_rectify(sums, width, first, relu, pool, y[n], winners[n])


@kernel
def _corners_by_window(rows: int, columns: int, pool: int, pitch: int, depth: int) -> Array:
    """Where each patch starts: for every pooling window in turn, at each place in the window."""
    corners = np.zeros(-(-rows * columns * pool * pool // PIXELS) * PIXELS, np.uint64)
    for k, (place, i, j) in enumerate(np.ndindex(pool * pool, rows, columns)):
        corners[k] = (i * pool + place // pool) * pitch + (j * pool + place % pool) * depth
    return corners


@kernel
def _pool_and_rectify(
    sums: Array, width: int, first: int, relu: bool, pool: int, y: Array, winners: Array
) -> None:
    rows, columns, filters = y.shape
    size = rows * columns * width
    best, place = sums[:size], np.zeros(size, winners.dtype)
    # Arithmetic in place of branches, so that these loops vectorise. NaN passes through both.
    for rival in range(1, pool * pool):
        values = sums[rival * size :]
        for i in range(size):
            place[i] = max(place[i], rival * (values[i] > best[i]))
            best[i] = np.maximum(best[i], values[i])
    if relu:
        zero = y.dtype.type(0)
        for i in range(size):
            place[i] |= DROPPED * (best[i] <= zero)
            best[i] = np.maximum(best[i], zero)
    count = min(width, filters - first)
    for window in range(rows * columns):
        copy(y, window * filters + first, best, window * width, count)
        copy(winners, window * filters + first, place, window * width, count)
