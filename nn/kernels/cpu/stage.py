"""The kernel interface over the compiled loops: shapes, tile sizes and allocation."""

from functools import cache
from typing import Any

import numpy as np

from nn.kernels.cpu import products
from nn.kernels.cpu.forward import DROPPED, PIXELS, forward
from nn.kernels.cpu.pattern import Tiling, list_by_filter, list_by_pixel
from nn.kernels.cpu.registers import REGISTERS, VECTOR_BYTES, Block
from nn.kernels.interface import Stage
from numopt.backend import Array

TILE_BYTES = 36 * 1024  # leaves room in the L1 cache for what streams past the tile


def convolve(x: Array, weights: Array, bias: Array, stage: Stage) -> tuple[Array, "FrozenStage"]:
    """Run a stage on NHWC images. Returns its output, and the stage frozen at this input."""
    size, _, _, filters = weights.shape
    rows, columns = ((side + 2 * stage.padding - size + 1) // stage.pool for side in x.shape[1:3])
    y = np.empty((len(x), rows, columns, filters), x.dtype)
    winners = np.empty(y.shape, np.min_scalar_type(-(stage.pool**2)))
    block = _channel_block(x.dtype, filters)
    arrays = map(np.ascontiguousarray, (x, weights, bias))
    forward(block, block.width, *arrays, stage.padding, stage.relu, stage.pool, y, winners)
    return y, FrozenStage(winners, x, weights, stage)


class FrozenStage:
    """A stage as a bilinear map. Its lists are built on first use: prediction needs neither."""

    def __init__(self, winners: Array, x: Array, weights: Array, stage: Stage) -> None:
        self.winners, self.input_shape, self.weight_shape = winners, x.shape, weights.shape
        self.plan = _plan(x.dtype, x.shape[2:], winners.shape[1], len(weights), stage)
        self._by_filter: tuple[Array, Array, Array] | None = None
        self._by_pixel: tuple[Array, Array] | None = None

    def apply(self, x: Array, weights: Array, bias: Array | None) -> Array:
        y = np.zeros(self.winners.shape, x.dtype)
        bias = np.zeros(y.shape[3], x.dtype) if bias is None else bias
        arrays = map(np.ascontiguousarray, (x, weights, bias))
        products.apply(*self.plan, self.by_filter(), *arrays, y)
        return y

    def parameter_adjoint(self, x: Array, error: Array) -> tuple[Array, Array]:
        weights, bias = np.empty(self.weight_shape, x.dtype), np.zeros(error.shape[3], x.dtype)
        arrays = map(np.ascontiguousarray, (x, error))
        products.parameter_adjoint(*self.plan, self.by_filter(), *arrays, weights, bias)
        return weights, bias

    def input_adjoint(self, weights: Array, error: Array) -> Array:
        x = np.empty(self.input_shape, error.dtype)
        arrays = map(np.ascontiguousarray, (weights, error))
        products.input_adjoint(*self.plan, self.by_pixel(), *arrays, x)
        return x

    def by_filter(self) -> tuple[Array, Array, Array]:
        if self._by_filter is None:
            _, tiling = self.plan
            _, _, columns, filters = self.winners.shape
            largest = tiling.band * max(tiling.pool * tiling.pitch, columns * filters)
            corners, outputs = self._empty_list(largest), self._empty_list(largest)
            starts = list_by_filter(self.winners, tiling, corners, outputs)
            self._by_filter = starts, corners, outputs
        return self._by_filter

    def by_pixel(self) -> tuple[Array, Array]:
        if self._by_pixel is None:
            _, tiling = self.plan
            members = self._empty_list(self.winners.shape[3])
            self._by_pixel = list_by_pixel(self.winners, tiling.pool, members), members
        return self._by_pixel

    def _empty_list(self, largest: int) -> Array:
        survivors = np.count_nonzero(self.winners != DROPPED)
        # One to spare, since the builders write an entry before they decide to keep it.
        return np.empty(survivors + 1, np.uint16 if largest < 2**16 else np.uint32)


@cache
def _channel_block(dtype: np.dtype[Any], filters: int) -> Block:
    """As many output channels as fit in the registers beside those of the other pixels."""
    vectors = REGISTERS // (PIXELS + 1)
    return Block(dtype, 1, min(filters, vectors * VECTOR_BYTES // dtype.itemsize))


@cache
def _plan(
    dtype: np.dtype[Any], row_shape: tuple[int, int], rows: int, size: int, stage: Stage
) -> tuple[Block, Tiling]:
    """The deepest patch that fits in the registers, and the tallest band that fits in the cache."""
    columns, depth = row_shape
    while depth > 1 and Block(dtype, size, size * depth).vectors > REGISTERS - 5:
        depth = 1 << ((depth - 1).bit_length() - 1)  # powers of two keep the loads aligned
    patch = Block(dtype, size, size * depth)
    # With rows of a patch apart by at least its width, storing one never overwrites another.
    pitch = max((columns + 2 * stage.padding) * depth, patch.width)
    tallest = max(1, (TILE_BYTES // (pitch * dtype.itemsize) - size + 1) // stage.pool)
    bands = -(-rows // tallest)
    return patch, Tiling(
        size, stage.padding, stage.pool, depth, -(-rows // bands), pitch, patch.width
    )
