"""The logarithmic barrier on the bounds of v = (x, s), where the slacks s stand for c(x)."""

import math

import numpy as np

from numopt.backend import Array
from numopt.box import Box


class Barrier:
    """Each finite bound has a gap to v, and a multiplier z. The slack of an equality has none."""

    def __init__(self, box: Box) -> None:
        self.box, self.is_fixed = box, box.lower == box.upper
        below, above = (np.isfinite(end) & ~self.is_fixed for end in (box.lower, box.upper))
        self._index = np.concatenate([np.flatnonzero(below), np.flatnonzero(above)])
        self._sign = np.concatenate([np.ones(below.sum()), -np.ones(above.sum())])
        self._bounds = np.concatenate([box.lower[below], box.upper[above]])
        self._is_open = ~(below | above | self.is_fixed)

    def pushed_inside(self, v: Array, share: float) -> Array:
        """v, moved off its bounds by a share of their size (Wächter & Biegler, section 3.6)."""
        lower, upper = self.box.lower, self.box.upper
        margin = share * np.minimum(np.maximum(abs(self.box.project(v)), 1.0), upper - lower)
        return np.clip(v, lower + margin, upper - margin)

    def with_slacks_reset(self, v: Array, c: Array) -> Array:
        """v with s = c wherever that is not much nearer to a limit (as in equation 19.30)."""
        n = v.size - c.size
        s, lower, upper = v[n:], self.box.lower[n:], self.box.upper[n:]
        has_room = (c - lower >= (s - lower) / 2) & (upper - c >= (upper - s) / 2)
        return np.concatenate([v[:n], np.where(has_room, c, s)])

    def gaps(self, v: Array) -> Array:
        """The distance to each bound. Rounding cannot close it."""
        return np.maximum(self._sign * (v[self._index] - self._bounds), 1e-16 * abs(self._bounds))

    def opening(self, dv: Array) -> Array:
        """How a step changes the gaps."""
        return self._sign * dv[self._index]

    def value(self, v: Array) -> float:
        """-Σ log(gap)."""
        return -float(np.sum(np.log(self.gaps(v))))

    def force(self, z: Array) -> Array:
        """The push on each entry of v, of bounds with the multipliers z."""
        return np.bincount(self._index, self._sign * z, self.is_fixed.size)

    def curvature(self, ratios: Array) -> Array:
        """Σ, from the ratio z/gap of each bound."""
        sigma = np.bincount(self._index, ratios, self.is_fixed.size) + 1e-30 * self._is_open
        return np.where(self.is_fixed, math.inf, sigma)


def longest_step(values: Array, changes: Array, tau: float) -> float:
    """The largest α ≤ 1 that takes no more than a share τ of any value (equation 19.9)."""
    return tau / max(float(np.max(-changes / values, initial=0.0)), tau)


def mean(values: Array) -> float:
    """The mean, which is zero if there are no values."""
    return float(np.sum(values)) / max(values.size, 1)
