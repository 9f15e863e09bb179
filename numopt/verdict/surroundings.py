"""What the values of f say about a point, whatever its derivatives claim."""

import math
from typing import NamedTuple

from numopt.backend import Array, epsilon, max_abs
from numopt.box import inside
from numopt.derivatives.noise import POINTS, noise_in_table
from numopt.problems import Objective
from numopt.verdict import limits

NEAR = 1e-2  # Beyond this distance from x, f may have quite another noise.


class Point(NamedTuple):
    x: Array
    f: float


class Walk(NamedTuple):
    """What f does along a line through the point."""

    lower: Point | None = None
    level_sides: int = 0  #: on how many of the two sides f stays level for ever


class Surroundings:
    """f near the point `centre`. Distances are relative to `sizes`.

    A value counts as lower or higher only if it differs by more than the `margin`, and at a
    distance by more than the `far_margin`.
    """

    def __init__(
        self, objective: Objective, centre: Point, sizes: Array, margin: float, far_margin: float
    ) -> None:
        self._objective, (self._x, self._f), self._sizes = objective, centre, sizes
        self.margin, self._far_margin = margin, far_margin
        self.has_risen = False  # whether f was seen to be higher anywhere

    def backtrack(self, step: Array, promise: float = 0.0) -> Point | None:
        """The first of x + step, x + step/4, … where f is lower.

        A step that gains what the model promised has found a parabola, however long it is.
        """
        for _ in range(30):
            point, length = self._at(step), self._length(step)
            if abs(self._f - point.f - promise) < limits.MISMATCH * promise:
                return point
            if point.f < self._f - self._margin_at(length):
                return point if length < 1 or self._is_real(step) else None
            if point.f <= self._f + self.margin or length < epsilon(step):
                break
            self.has_risen = True
            step = step / 4
        return None

    def explore(self, direction: Array, nearest: float) -> Walk:
        """Walk out on either side along a direction, until f rises."""
        length = self._length(direction)
        if not 0 < length < math.inf:
            return Walk()
        ahead = self._walk(direction / length, nearest)
        if ahead.lower:
            return ahead
        behind = self._walk(direction / -length, nearest)
        return Walk(behind.lower, ahead.level_sides + behind.level_sides)

    def _walk(self, direction: Array, t: float) -> Walk:
        falling: list[tuple[Point, float]] = []  # each point that was lower than the last
        level = 0.0
        while t < 1e20:
            point, margin = self._at(t * direction), self._margin_at(t)
            if point.f < (falling[-1][0].f if falling else self._f) - margin:
                falling.append((point, t))
            elif falling:
                break
            elif point.f > self._f + margin:
                if level >= NEAR:
                    return self._search_edge(direction, level, t)
                self.has_risen = True
                return Walk()
            elif self._objective.box and t > 1 and self._length(point.x - self._x) < level / 2:
                return Walk()  # The bounds have stopped the walk.
            level, t = t, 10 * t
        real = (point for point, t in reversed(falling) if t < 1 or self._is_real(t * direction))
        lower = next(real, None)
        return Walk(lower, level_sides=0 if lower else 1)

    def _search_edge(self, direction: Array, level: float, risen: float) -> Walk:
        """f is level for a long way, and then higher. A valley may lie where the plateau ends."""
        for _ in range(12):
            t = (level + risen) / 2
            point, margin = self._at(t * direction), self._margin_at(t)
            if point.f < self._f - margin and self._is_real(t * direction):
                return Walk(point)
            level, risen = (t, risen) if abs(point.f - self._f) <= margin else (level, t)
        # If f only ends in overflow or underflow there, it is level for as long as it is defined.
        is_wall = any(self._is_real(k * risen * direction) for k in (1.01, 3, 10, 100))
        self.has_risen |= is_wall
        return Walk(level_sides=0 if is_wall else 1)

    def _is_real(self, step: Array) -> bool:
        """Whether f at the end of a long step differs by more than the noise that it has there.

        Near underflow, f is ragged along a direction in which it should be level.
        """
        values = [self._at((1 - 3e-4 * k) * step).f for k in range(POINTS)]
        return math.inf > abs(values[0] - self._f) > limits.FAR_MARGIN * noise_in_table(values)

    def _margin_at(self, distance: float) -> float:
        """A long move must gain more, or x would wander along a level direction for a trifle.

        Far out, the terms that cancel in f have grown with x, and so has their rounding error.
        But a size may be tiny by accident, so more than a trifle always counts.
        """
        share = min(limits.MARGIN * self._objective.precision * distance, limits.TRIFLING)
        rounding = share * abs(self._f)
        return self.margin if distance < NEAR else max(self.margin, self._far_margin, rounding)

    def _at(self, step: Array) -> Point:
        x = inside(self._objective.box, self._x + step)
        return Point(x, self._objective.peek(x))

    def _length(self, step: Array) -> float:
        return max_abs(step / self._sizes)
