"""ReLU and pooling on the array API.

ReLU and max pooling only select entries of their input. With that choice frozen, each is a linear
map, as average pooling always is.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from numopt.backend import Array, copy, namespace


class Selection(Protocol):
    """A linear map that picks or averages entries, and its adjoint."""

    def select(self, x: Array) -> Array:
        """The entries of x that were chosen."""

    def scatter(self, error: Array) -> Array:
        """The adjoint: each value goes back to the entry that it was chosen from."""


def relu(x: Array) -> tuple[Array, Selection]:
    """max(x, 0), and the choice that it made."""
    y = namespace(x).maximum(x, 0.0)
    return y, _Positive(y)


def max_pool(x: Array, size: int, stride: int) -> tuple[Array, Selection]:
    """The maximum of each window of NHWC images, and the choice that it made.

    A ragged last row or column is dropped, and a tie goes to the first entry in row-major order.
    """
    xp = namespace(x)
    y, *rivals = (x[place] for place in places(x.shape, size, stride))
    winners = xp.zeros_like(y, dtype=xp.int32)
    for k, rival in enumerate(rivals, start=1):
        winners = xp.where(rival > y, xp.full_like(winners, k), winners)
        y = xp.maximum(y, rival)
    return y, _Winners(winners, x.shape, size, stride)


@dataclass(frozen=True)
class _Positive:
    y: Array

    @cached_property
    def _slope(self) -> Array:
        """A product with this is several times as fast as `where`, which branches."""
        return namespace(self.y).astype(self.y > 0, self.y.dtype)

    def select(self, x: Array) -> Array:
        return self._slope * x

    def scatter(self, error: Array) -> Array:
        return self.select(error)  # a diagonal map is its own adjoint


@dataclass(frozen=True)
class _Winners:
    winners: Array  # the place of each window's maximum
    input_shape: tuple[int, ...]
    size: int
    stride: int

    def select(self, x: Array) -> Array:
        xp = namespace(x)
        y, *rivals = (x[place] for place in places(x.shape, self.size, self.stride))
        for k, rival in enumerate(rivals, start=1):
            y = xp.where(self.winners == k, rival, y)
        return y

    def scatter(self, error: Array) -> Array:
        xp = namespace(error)
        x = xp.zeros(self.input_shape, dtype=error.dtype, device=error.device)
        zeros = xp.zeros_like(error)
        for k, place in enumerate(places(self.input_shape, self.size, self.stride)):
            x[place] += xp.where(self.winners == k, error, zeros)
        return x


@dataclass(frozen=True)
class Means:
    """Average pooling."""

    input_shape: tuple[int, ...]
    size: int
    stride: int

    def select(self, x: Array) -> Array:
        first, *others = (x[place] for place in places(x.shape, self.size, self.stride))
        total = copy(first)
        for other in others:
            total += other
        total *= 1 / self.size**2
        return total

    def scatter(self, error: Array) -> Array:
        x = namespace(error).zeros(self.input_shape, dtype=error.dtype, device=error.device)
        share = error * (1 / self.size**2)
        for place in places(self.input_shape, self.size, self.stride):
            x[place] += share
        return x


def places(
    shape: tuple[int, ...], size: int, stride: int, dilation: int = 1
) -> Iterator[tuple[Any, ...]]:
    """For each place in a window, the index of that place in all windows."""
    height, width = (side - dilation * (size - 1) for side in shape[1:3])  # of the corners
    for u in range(0, size * dilation, dilation):
        for v in range(0, size * dilation, dilation):
            yield slice(None), slice(u, u + height, stride), slice(v, v + width, stride), ...
