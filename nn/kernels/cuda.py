"""The im2col kernels with each pass over memory fused into one GPU kernel.

A convolution stays one matrix product. Every body gathers into a single element, so there are no
atomics and the results repeat. The bodies close over the shapes, which CuPy compiles in.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from nn.kernels import im2col
from nn.kernels.interface import DROPPED, Stage
from nn.kernels.selection import Means
from numopt.backend import Array, Body, column_sums, launch, namespace

__all__ = ["Means", "convolve"]


class Bodies(NamedTuple):
    im2col: Body
    col2im: Body
    pool: Body  # with the bias and the ReLU
    pick: Body  # the same, with the choice frozen
    spread: Body  # its adjoint


def convolve(x: Array, weights: Array, bias: Array, stage: Stage) -> tuple[Array, "FrozenStage"]:
    """Run a stage on NHWC images. Returns its output, and the stage frozen at this input."""
    frozen = FrozenStage(x, weights.shape, stage)
    return frozen.run(frozen.bodies.pool, x, weights, bias), frozen


class FrozenStage:
    """y = S(φ(X)·W + b), where `winners` holds the selection S."""

    def __init__(self, x: Array, weight_shape: tuple[int, ...], stage: Stage) -> None:
        xp, (size, _, depth, filters) = namespace(x), weight_shape
        sides = [stage.pixels(side, size) for side in x.shape[1:3]]
        self.input_shape, self.weight_shape, self.stage = x.shape, weight_shape, stage
        self.bodies = bodies(tuple(x.shape[1:]), size, filters, stage)
        self.pixels, self.taps = x.shape[0] * math.prod(sides), size * size * depth
        shape = x.shape[0], *(side // stage.pool for side in sides), filters
        self.winners = xp.empty(shape, dtype=xp.int32, device=x.device)

    def run(self, select: Body, x: Array, weights: Array, bias: Array) -> Array:
        sums = self._patches(x) @ namespace(x).reshape(weights, (self.taps, -1))
        return _filled(self.winners.shape, select, sums, bias, self.winners)

    def apply(self, x: Array, weights: Array, bias: Array | None) -> Array:
        bias = namespace(x).zeros_like(weights[0, 0, 0, :]) if bias is None else bias
        return self.run(self.bodies.pick, x, weights, bias)

    def parameter_adjoint(self, x: Array, error: Array) -> tuple[Array, Array]:
        xp, errors = namespace(x), self.output_errors(error)
        return xp.reshape(self._patches(x).T @ errors, self.weight_shape), column_sums(errors)

    def input_adjoint(self, weights: Array, error: Array) -> Array:
        patches = self.output_errors(error) @ namespace(error).reshape(weights, (self.taps, -1)).T
        return _filled(self.input_shape, self.bodies.col2im, patches)

    def output_errors(self, error: Array) -> Array:
        return _filled((self.pixels, error.shape[3]), self.bodies.spread, error, self.winners)

    def input_rows(self, x: Array, most: int, rng: np.random.Generator) -> Array:
        return im2col.some_patches(x, self.weight_shape[0], self.stage, most, rng)

    def _patches(self, x: Array) -> Array:
        return _filled((self.pixels, self.taps), self.bodies.im2col, x)


def _filled(shape: tuple[int, ...], body: Body, *inputs: Array) -> Array:
    """A new array. It is the body's last argument, and stands in for any that are unused."""
    out = namespace(inputs[0]).empty(shape, dtype=inputs[0].dtype, device=inputs[0].device)
    launch(body, math.prod(shape), *inputs, out)
    return out


@cache
def bodies(shape: tuple[int, ...], size: int, filters: int, stage: Stage) -> Bodies:
    """The kernels for images of this shape."""
    height, width, depth = map(int, shape)
    padding, stride, dilation = stage.padding, stage.stride, stage.dilation
    rows, columns, pool, relu = (
        stage.pixels(height, size),
        stage.pixels(width, size),
        stage.pool,
        stage.relu,
    )
    high, wide, taps = rows // pool, columns // pool, size * size * depth

    def to_patches(i: int, x: Array, _b: Array, _c: Array, out: Array) -> None:
        pixel = i // taps
        tap = i % taps // depth
        row = pixel // columns % rows * stride + tap // size * dilation - padding
        column = pixel % columns * stride + tap % size * dilation - padding
        out[i] = 0
        if row >= 0 and row < height and column >= 0 and column < width:
            image = pixel // (rows * columns)
            out[i] = x[((image * height + row) * width + column) * depth + i % depth]

    def from_patches(i: int, patches: Array, _b: Array, _c: Array, out: Array) -> None:
        out[i] = 0
        total = out[i]  # a literal would be single precision
        image = i // (height * width * depth)
        for tap in range(size * size):
            row = i // (width * depth) % height + padding - tap // size * dilation
            column = i // depth % width + padding - tap % size * dilation
            is_start = row >= 0 and row % stride == 0 and column >= 0 and column % stride == 0
            if is_start and row < rows * stride and column < columns * stride:
                pixel = (image * rows + row // stride) * columns + column // stride
                total += patches[pixel * taps + tap * depth + i % depth]
        out[i] = total

    def take_largest(i: int, sums: Array, bias: Array, winners: Array, out: Array) -> None:
        window = i // filters
        top = window // (high * wide) * rows + window // wide % high * pool
        first = (top * columns + window % wide * pool) * filters + i % filters
        best = sums[first] + bias[i % filters]
        winners[i] = 0
        for place in range(1, pool * pool):
            shift = (place // pool * columns + place % pool) * filters
            rival = sums[first + shift] + bias[i % filters]
            if rival > best or rival != rival:  # NaN must not be hidden
                best = rival
                winners[i] = place
        out[i] = best
        if relu and best <= 0:
            out[i] = 0
            winners[i] = DROPPED

    def take_winner(i: int, sums: Array, bias: Array, winners: Array, out: Array) -> None:
        window = i // filters
        row = window // (high * wide) * rows + window // wide % high * pool + winners[i] // pool
        pixel = row * columns + window % wide * pool + winners[i] % pool
        out[i] = 0
        if winners[i] != DROPPED:
            out[i] = sums[pixel * filters + i % filters] + bias[i % filters]

    def to_winner(i: int, error: Array, winners: Array, _c: Array, out: Array) -> None:
        image = i // (filters * columns * rows)
        row = i // (filters * columns) % rows
        column = i // filters % columns
        out[i] = 0
        if row < high * pool and column < wide * pool:
            at = ((image * high + row // pool) * wide + column // pool) * filters + i % filters
            if winners[at] == row % pool * pool + column % pool:
                out[i] = error[at]

    return Bodies(to_patches, from_patches, take_largest, take_winner, to_winner)
