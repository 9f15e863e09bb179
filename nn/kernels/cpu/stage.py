"""The kernel interface over the compiled loops: which loop serves a stage, and its plan."""

from functools import lru_cache
from typing import Any

import numpy as np

from nn.kernels import im2col
from nn.kernels.cpu import direct, patches, sparse, winograd
from nn.kernels.cpu.memory import CACHE_LINE
from nn.kernels.cpu.multiply import ROWS
from nn.kernels.cpu.pattern import Tiling, list_by_filter
from nn.kernels.cpu.registers import REGISTERS, VECTOR_BYTES, Block
from nn.kernels.interface import DROPPED, Stage
from nn.threads import single_threaded_blas
from numopt.backend import Array

TILE_BYTES = 36 * 1024  # leaves room in the L1 cache for what streams past the tile
WINOGRAD_DEPTH = 12  # with fewer channels, its transforms cost more than they save
SPARSE_ROW = 12  # with fewer numbers in a row of a patch, most lanes of its vectors are empty


def convolve(x: Array, weights: Array, bias: Array, stage: Stage) -> tuple[Array, "DenseStage"]:
    """Run a stage on NHWC images. Returns its output, and the stage frozen at this input."""
    size, _, depth, filters = weights.shape
    shape = len(x), *(stage.pixels(side, size) // stage.pool for side in x.shape[1:3]), filters
    # Winners are read a whole vector at a time, so one may overhang the end.
    count, kind = shape[0] * shape[1] * shape[2] * filters, np.min_scalar_type(-(stage.pool**2))
    winners = np.empty(count + CACHE_LINE, kind)[:count].reshape(shape)
    y = _dense(x, weights, bias, stage, winners, is_frozen=False)
    is_sparse = (
        stage.pool > 1 and stage.stride == stage.dilation == 1 and size * depth >= SPARSE_ROW
    )
    return y, (SparseStage if is_sparse else DenseStage)(winners, x.shape, weights.shape, stage)


class DenseStage:
    """A frozen stage whose products visit every pixel, at the full speed of the processor."""

    def __init__(
        self,
        winners: Array,
        input_shape: tuple[int, ...],
        weight_shape: tuple[int, ...],
        stage: Stage,
    ) -> None:
        self.winners, self.input_shape, self.weight_shape = winners, input_shape, weight_shape
        self.stage = stage

    def apply(self, x: Array, weights: Array, bias: Array | None) -> Array:
        return _dense(x, weights, bias, self.stage, self.winners, is_frozen=True)

    def parameter_adjoint(self, x: Array, error: Array) -> tuple[Array, Array]:
        size, _, depth, filters = self.weight_shape
        geometry = _geometry(x.shape[1:], size, self.stage)
        arrays = map(np.ascontiguousarray, (x, error))
        weights, bias = direct.parameter_adjoint(
            *_blocks(x.dtype, filters), geometry, *arrays, self.winners
        )
        return weights[: size * size * depth, :filters].reshape(self.weight_shape), bias[:filters]

    def input_adjoint(self, weights: Array, error: Array) -> Array:
        """At stride 1 this is a convolution of the errors, with the filters turned half round."""
        stage, size, (images, rows, columns, filters) = self.stage, len(weights), error.shape
        sides = [stage.pixels(side, size) for side in self.input_shape[1:3]]
        errors = self.output_errors(error)
        if stage.pool > 1:
            by_window = errors.reshape(images, rows, columns, stage.pool, stage.pool, filters)
            pooled = by_window.swapaxes(2, 3).reshape(images, rows * stage.pool, -1, filters)
            errors = np.zeros((images, *sides, filters), error.dtype)
            errors[:, : pooled.shape[1], : pooled.shape[2]] = pooled
        errors = errors.reshape(images, *sides, filters)
        padding = stage.dilation * (size - 1) - stage.padding
        if stage.stride > 1 or padding < 0:
            with single_threaded_blas():  # for one image, waking its threads takes longer
                parts = errors.reshape(-1, filters) @ weights.reshape(-1, filters).T
            parts = parts.reshape(images, *sides, *weights.shape[:3])
            x = np.zeros(self.input_shape, error.dtype)
            patches.col2im(parts, x, stage.padding, stage.stride, stage.dilation)
            return x
        turned = weights[::-1, ::-1].transpose(0, 1, 3, 2)
        return convolve(errors, turned, None, Stage(padding, dilation=stage.dilation))[0]

    def output_errors(self, error: Array) -> Array:
        if self.stage.pool == 1 and not self.stage.relu:
            return error.reshape(-1, error.shape[3])
        vector, error = _blocks(error.dtype, error.shape[3])[1], np.ascontiguousarray(error)
        pixels = direct.pixel_errors(vector, error, self.winners, self.stage.pool**2)
        return pixels[:, : error.shape[3]]

    def input_rows(self, x: Array, most: int, rng: np.random.Generator) -> Array:
        return im2col.some_patches(x, self.weight_shape[0], self.stage, most, rng)


class SparseStage(DenseStage):
    """A frozen stage whose products visit only the outputs that survive pooling and ReLU."""

    _by_filter: tuple[Array, Array, Array] | None = None  # made on first use: prediction needs none

    def apply(self, x: Array, weights: Array, bias: Array | None) -> Array:
        y, plan = np.zeros(self.winners.shape, x.dtype), self._plan(x)
        bias = np.zeros(y.shape[3], x.dtype) if bias is None else bias
        sparse.apply(*plan, self._lists(plan[1]), *map(np.ascontiguousarray, (x, weights, bias)), y)
        return y

    def parameter_adjoint(self, x: Array, error: Array) -> tuple[Array, Array]:
        weights, bias = np.empty(self.weight_shape, x.dtype), np.zeros(error.shape[3], x.dtype)
        arrays, plan = map(np.ascontiguousarray, (x, error)), self._plan(x)
        sparse.parameter_adjoint(*plan, self._lists(plan[1]), *arrays, weights, bias)
        return weights, bias

    def input_adjoint(self, weights: Array, error: Array) -> Array:
        x = np.empty(self.input_shape, error.dtype)
        arrays = map(np.ascontiguousarray, (weights, error))
        sparse.input_adjoint(*self._plan(x), self.winners, *arrays, x)
        return x

    def _plan(self, x: Array) -> tuple[Block, Tiling]:
        return _tiling(
            x.dtype, x.shape[2:], self.winners.shape[1], self.weight_shape[0], self.stage
        )

    def _lists(self, tiling: Tiling) -> tuple[Array, Array, Array]:
        if self._by_filter is None:
            _, _, columns, filters = self.winners.shape
            largest = tiling.band * max(tiling.pool * tiling.pitch, columns * filters)
            # One to spare, since an entry is written before it is decided whether to keep it.
            size = np.count_nonzero(self.winners != DROPPED) + 1
            corners, outputs = np.empty((2, size), np.uint16 if largest < 2**16 else np.uint32)
            self._by_filter = (
                list_by_filter(self.winners, tiling, corners, outputs),
                corners,
                outputs,
            )
        return self._by_filter


def _dense(
    x: Array, weights: Array, bias: Array | None, stage: Stage, winners: Array, is_frozen: bool
) -> Array:
    size, _, depth, filters = weights.shape
    y, blocks = np.empty(winners.shape, x.dtype), _blocks(x.dtype, filters)
    arrays = map(
        np.ascontiguousarray, (x, weights, np.zeros(filters, x.dtype) if bias is None else bias)
    )
    rest = *arrays, stage.relu, is_frozen, y, winners
    if (
        size == 3
        and stage.stride == stage.dilation == 1
        and stage.pool <= 2
        and depth >= WINOGRAD_DEPTH
    ):
        winograd.convolve(*blocks, stage.padding, stage.pool, *rest)
    else:
        direct.convolve(*blocks, _geometry(x.shape[1:], size, stage), *rest)
    return y


@lru_cache
def _blocks(dtype: np.dtype[Any], filters: int) -> tuple[Block, Block, int]:
    """As many filters as fit in the registers beside the other rows; one vector; and that count."""
    vector = Block(dtype, 1, VECTOR_BYTES // dtype.itemsize)
    needed, most = -(-filters // vector.width), REGISTERS // (ROWS + 1)
    row = Block(dtype, 1, vector.width * -(-needed // -(-needed // most)))
    return row, vector, row.width


@lru_cache
def _geometry(shape: tuple[int, int, int], size: int, stage: Stage) -> direct.Geometry:
    (_, width, depth), pool = shape, stage.pool
    rows, columns = (stage.pixels(side, size) // pool for side in shape[:2])
    pitch = (width + 2 * stage.padding) * depth
    i, j, u, v = np.indices((rows, columns, pool, pool), sparse=True)
    corners = stage.stride * ((i * pool + u) * pitch + (j * pool + v) * depth)
    u, v, c = np.indices((size, size, depth), sparse=True)
    taps = stage.dilation * (u * pitch + v * depth) + c
    filled = (np.pad(a.ravel(), (0, -a.size % ROWS)).astype(np.uint64) for a in (corners, taps))
    return direct.Geometry(stage.padding, pool * pool, *filled)


@lru_cache
def _tiling(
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
