"""What the values of f say about a point, whatever its derivatives claim."""

import math
from collections.abc import Callable
from itertools import pairwise, takewhile
from typing import NamedTuple

from numopt.backend import Array, epsilon, max_abs, namespace, random_like
from numopt.box import Box, inside


class Point(NamedTuple):
    x: Array
    f: float


class Surroundings:
    """f near the point `centre`. Distances are relative to `scale`, the size of each variable.

    `fun` gives +∞ where f is not finite.
    """

    def __init__(
        self, fun: Callable[[Array], float], centre: Point, scale: Array, box: Box | None
    ) -> None:
        self._box = box
        self._fun, self._x, self._f, self._scale = fun, centre.x, centre.f, scale
        self.has_risen = False  # whether f was seen to be higher anywhere
        self.open_sides = 0  # how many walks found f level all the way
        self.margin = 10 * max(self._noise(), epsilon(centre.x) * abs(centre.f))

    def backtrack(self, step: Array) -> Point | None:
        """The first of x + step, x + step/4, … where f is lower by more than the margin."""
        for _ in range(30):
            point, length = self._at(step), self._length(step)
            if point.f < self._f - self.margin * max(1.0, length):
                return point
            if point.f <= self._f + self.margin or length < epsilon(step):
                break
            self.has_risen = True
            step = step / 4
        return None

    def explore(self, direction: Array, nearest: float) -> Point | None:
        """A lower point on either side along a direction, if there is one before f rises."""
        length = self._length(direction)
        if not 0 < length < math.inf:
            return None
        return self._walk(direction / length, nearest) or self._walk(direction / -length, nearest)

    def has_kink(self) -> bool:
        """Whether f has a crease here, across which differences would report a false curvature.

        f(x + d) - 2f(x) + f(x - d) falls a hundredfold when d does tenfold if f is smooth, and
        tenfold at a crease. A smooth f may only look creased from afar, so then look closer.
        """
        d = 1e-4 * self._scale * random_like(self._scale)
        if self._box:
            room = namespace(d).minimum(self._box.upper - self._x, self._x - self._box.lower)
            d = namespace(d).where(abs(d) < room, d, 0.0)
        bends = (self._at(d / 10**k).f - 2 * self._f + self._at(-d / 10**k).f for k in range(10))
        resolved = takewhile(lambda bend: 100 * self.margin < abs(bend) < math.inf, bends)
        ratios = (coarse / fine for coarse, fine in pairwise(resolved))
        if not 5 < next(ratios, 100) < 20:
            return False
        return not any(50 < a < 200 and 50 < b < 200 for a, b in pairwise(ratios))

    def _walk(self, direction: Array, start: float) -> Point | None:
        best, level, t = Point(None, self._f), 0.0, start
        while t < 1e15:
            point = self._at(t * direction)
            margin = self.margin * max(1.0, t)  # far points are rounded more coarsely
            if point.f < best.f - margin:
                best = point
            elif best.x is not None:
                break
            elif point.f > self._f + margin:
                self.has_risen = True
                return self._search_edge(direction, level, t) if level >= 1e-2 else None
            elif self._box and t > 1 and self._length(point.x - self._x) < level / 2:
                return None  # the bounds have stopped the walk
            level, t = t, 10 * t
        self.open_sides += best.x is None
        return None if best.x is None else best

    def _search_edge(self, direction: Array, level: float, risen: float) -> Point | None:
        """f is level for a long way, then higher. A valley may lie where the plateau ends."""
        is_wall = True  # f is level up to where it stops being finite
        for _ in range(12):
            t = (level + risen) / 2
            point, margin = self._at(t * direction), self.margin * max(1.0, t)
            if point.f < self._f - margin:
                return point
            level, risen = (t, risen) if point.f <= self._f + margin else (level, t)
            is_wall = is_wall and not self._f + margin < point.f < math.inf
        self.open_sides += is_wall and self._at(risen * direction).f == math.inf
        return None

    def _noise(self) -> float:
        """The rounding error of f, from fourth differences so close that nothing else is left.

        After Moré & Wild (2011).
        """
        spacing, line = 500 * epsilon(self._x), self._scale
        if self._box:  # toward the side with more room
            xp, above, below = namespace(line), self._box.upper - self._x, self._x - self._box.lower
            line = xp.where(above >= below, xp.minimum(line, above), -xp.minimum(line, below))
        while spacing < 1e-4 and self._at(6 * spacing * line).f == self._f:
            spacing *= 30
        values = [self._f] + [self._at(k * spacing * line).f for k in range(1, 7)]
        for _ in range(4):
            values = [b - a for a, b in pairwise(values)]
        noise = math.hypot(*values) / math.sqrt(70 * len(values))  # 70 = 1 + 4² + 6² + 4² + 1
        return noise if math.isfinite(noise) else 0.0

    def _at(self, step: Array) -> Point:
        x = inside(self._box, self._x + step)
        return Point(x, self._fun(x))

    def _length(self, step: Array) -> float:
        return max_abs(step / self._scale)
