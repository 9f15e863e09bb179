"""The one reading of bounds, for one problem or a batch."""

import math
from typing import Any

import numpy as np

from numopt.backend import Array, any_of, as_array, is_array, is_numpy, like, namespace
from numopt.box import Box

Ends = tuple[Any, Any]  # the lower and the upper bounds, as they were given


def ends_of_pairs(bounds: Any) -> Ends:
    """From the form that `minimize` takes: (lower, upper) pairs, or a `Bounds`."""
    if bounds is None or hasattr(bounds, "lb"):
        return ends_of_interval(bounds)
    try:
        pairs = bounds if is_array(bounds) else np.array(list(bounds), object)
        if pairs.shape[-1:] != (2,):
            raise ValueError(f"they have shape {pairs.shape}")
    except (TypeError, ValueError) as error:
        raise ValueError(f"bounds must be (lower, upper) pairs, but {error}") from None
    return pairs[..., 0], pairs[..., 1]


def ends_of_interval(bounds: Any) -> Ends:
    """From the form that fits take: (lower, upper), or a `Bounds`."""
    if hasattr(bounds, "lb"):
        return bounds.lb, bounds.ub
    try:
        lower, upper = (-math.inf, math.inf) if bounds is None else bounds
    except (TypeError, ValueError):
        raise ValueError(
            "bounds must be (lower, upper), each a number or one for each parameter; "
            "a list of pairs is the form that only minimize takes"
        ) from None
    return lower, upper


def box_of(ends: Ends, x: Array, count: int | None = None) -> Box | None:
    """The box for a start x, or None if every bound is open.

    For a batch of `count` problems, x and the bounds have the shape (n, 1) or (n, count).
    """
    if type(ends[0]) is float is type(ends[1]) and ends == (-math.inf, math.inf):
        return None
    xp = namespace(x)
    lower, upper = _bound(ends[0], -math.inf, x, count), _bound(ends[1], math.inf, x, count)
    wrong = ~((lower <= upper) & (lower < math.inf) & (upper > -math.inf))
    if any_of(wrong):
        i, place, (low, high) = _first(wrong, lower, upper)
        raise ValueError(f"the bounds on x[{i}]{place} hold no number: {low} to {high}")
    return Box(lower, upper) if any_of(xp.isfinite(lower) | xp.isfinite(upper)) else None


def checked_start(name: str, x: Array, box: Box | None) -> Array:
    """Refuse a start outside the bounds. That of a fixed variable becomes its value."""
    if box is None:
        return x
    x = namespace(x).where(box.lower == box.upper, box.lower, x)
    outside = (x < box.lower) | (x > box.upper)
    if any_of(outside):
        i, place, (value, low, high) = _first(outside, x, box.lower, box.upper)
        entry = f"{name}[{i}]" if place else f"{name}[{i}] = {value}"
        raise ValueError(f"{entry} is outside its bounds{place}, {low} to {high}")
    return x


def _bound(end: Any, open_end: float, x: Array, count: int | None) -> Array:
    xp, n, end = namespace(x), x.shape[0], as_array(end)
    if is_numpy(end) and end.dtype == object:
        numbers = [open_end if value is None else np.asarray(value).item() for value in end.flat]
        end = np.reshape(numbers, end.shape)
    if end.ndim > (1 if count is None else 2) or (end.ndim == 2 and end.shape[0] not in (1, count)):
        rows = "" if count is None else f", or of shape ({count}, n)"
        raise ValueError(f"a bound must be a number or a vector{rows}, not of shape {end.shape}")
    if end.shape[-1:] not in ((), (1,), (n,)):
        raise ValueError(f"there are bounds for {end.shape[-1]} variables, but x0 has {n}")
    end = like(end, x)
    if count is None:
        return end + xp.zeros_like(x)
    end = end.T if end.ndim == 2 else xp.reshape(end, (-1, 1))
    return xp.broadcast_to(end, (n, end.shape[1]))


def _first(flags: Array, *arrays: Array) -> tuple[int, str, list[float]]:
    """The first variable that is flagged, the problem that it is in, and its entries."""
    xp = namespace(flags)
    index = tuple(int(axis[0]) for axis in xp.nonzero(flags))
    place = f" in problem {index[1]}" if len(index) > 1 else ""
    return index[0], place, [float(xp.broadcast_to(a, flags.shape)[index]) for a in arrays]
