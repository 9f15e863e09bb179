"""The user's inputs and targets as numbers: their types, their range and their scaling."""

import math
from collections.abc import Iterator
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from nn.chunks import even_slices
from numopt.backend import Array, as_array, is_numpy, namespace

NUMBERS_AT_ONCE = 2**17  # so that a pass over the data works in the cache


class Scaling(NamedTuple):
    """x′ = (x - shift) / scale. Both are float64, and broadcast against one example."""

    shift: Array
    scale: Array

    def apply(self, x: Array) -> Array:
        """x′, in the precision of x."""
        xp = namespace(x)
        scaled = x - xp.astype(self.shift, x.dtype)
        scaled /= xp.astype(self.scale, x.dtype)
        return scaled


def as_data(values: Any, name: str) -> Array:
    """`values` as an array, with a table of mixed numeric columns in floating point."""
    if np.ma.is_masked(values):
        raise ValueError(
            f"{name} has {np.count_nonzero(values.mask):,} masked values; "
            "leave those examples out, or fill the values in"
        )
    values = as_array(values)
    is_objects = is_numpy(values) and values.dtype == object
    if is_objects and all(isinstance(value, Real | np.bool_) for value in values.flat):
        return values.astype(float)
    return values


def is_real(values: Array) -> bool:
    """Whether an array holds real numbers: floating point, integers or truth values."""
    if is_numpy(values):
        return values.dtype.kind in "biuf"
    return not namespace(values).isdtype(values.dtype, "complex floating")


def as_numbers(x: Array, precision: Any) -> Array:
    """Inputs in this precision, or in double if they need it. Bytes stand for [0, 1]."""
    xp = namespace(x)
    if x.dtype == xp.uint8:
        pixels = xp.astype(x, precision)
        pixels /= 255
        return pixels
    is_single = x.dtype == xp.float32 or x.dtype == xp.bool
    return xp.astype(x, precision if is_single else xp.float64, copy=False)


def row_slices(count: int, array: Array) -> list[slice]:
    """Cuts of `count` rows like those of `array`, each small enough to be copied freely."""
    numbers = count * math.prod(array.shape[1:])
    return even_slices(count, min(count, math.ceil(numbers / NUMBERS_AT_ONCE)))


def extremes(parts: Iterator[Array]) -> tuple[Array, Array]:
    """The least and the greatest value of each entry over some batches, in float64."""
    first = next(parts)
    xp = namespace(first)
    low, high = xp.min(first, axis=0), xp.max(first, axis=0)
    for part in parts:
        low = xp.minimum(low, xp.min(part, axis=0))
        high = xp.maximum(high, xp.max(part, axis=0))
    return xp.astype(low, xp.float64), xp.astype(high, xp.float64)


def check_finite(name: str, values: Array) -> None:
    """Refuse NaN and infinity, and say where the first is."""
    xp = namespace(values)
    for rows in row_slices(values.shape[0], values):
        is_finite = xp.isfinite(values[rows, ...])
        if not xp.all(is_finite):
            row = rows.start + int(xp.nonzero(~is_finite)[0][0])
            raise ValueError(f"{name} must be finite, but its example {row} holds NaN or infinity")
