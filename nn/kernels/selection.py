"""ReLU and max pooling on the array API.

Both only select entries of their input. With that choice frozen, each is a linear map.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from numopt.backend import Array, namespace


class Selection(Protocol):
    def select(self, x: Array) -> Array:
        """The entries of x that were chosen."""

    def scatter(self, error: Array) -> Array:
        """The adjoint: each value goes back to the entry that it was chosen from."""


def relu(x: Array) -> tuple[Array, Selection]:
    """max(x, 0), and the choice that it made."""
    xp = namespace(x)
    return xp.maximum(x, xp.zeros_like(x)), _Positive(x > 0)


def max_pool(x: Array, size: int) -> tuple[Array, Selection]:
    """The maximum of each window of NHWC images, and the choice that it made.

    Windows do not overlap, a ragged last row or column is dropped, and a tie goes to the first
    entry in row-major order.
    """
    xp = namespace(x)
    y, *rivals = (x[place] for place in _places(x.shape, size))
    winners = xp.zeros_like(y, dtype=xp.int32)
    for k, rival in enumerate(rivals, start=1):
        winners = xp.where(rival > y, xp.full_like(winners, k), winners)
        y = xp.maximum(y, rival)
    return y, _Winners(winners, x.shape, size)


@dataclass(frozen=True)
class _Positive:
    active: Array

    def select(self, x: Array) -> Array:
        xp = namespace(x)
        return xp.where(self.active, x, xp.zeros_like(x))

    def scatter(self, error: Array) -> Array:
        return self.select(error)  # a diagonal map is its own adjoint


@dataclass(frozen=True)
class _Winners:
    winners: Array  # the place of each window's maximum
    input_shape: tuple[int, ...]
    size: int

    def select(self, x: Array) -> Array:
        xp = namespace(x)
        y, *rivals = (x[place] for place in _places(x.shape, self.size))
        for k, rival in enumerate(rivals, start=1):
            y = xp.where(self.winners == k, rival, y)
        return y

    def scatter(self, error: Array) -> Array:
        xp = namespace(error)
        x = xp.zeros(self.input_shape, dtype=error.dtype, device=error.device)
        zeros = xp.zeros_like(error)
        for k, place in enumerate(_places(self.input_shape, self.size)):
            x[place] = xp.where(self.winners == k, error, zeros)
        return x


def _places(shape: tuple[int, ...], size: int) -> Iterator[tuple[Any, ...]]:
    """For each place in a window, the index of that place in all windows."""
    height, width = (side - side % size for side in shape[1:3])
    for u in range(size):
        for v in range(size):
            yield slice(None), slice(u, height, size), slice(v, width, size), slice(None)
