"""Following a valley that is too narrow or too curved for any straight line to stay in."""

import math
from collections.abc import Callable
from typing import NamedTuple

from numopt.backend import Array
from numopt.box import inside
from numopt.objectives import Objective
from numopt.verdict.sampling import Point


class Valley(NamedTuple):
    direction: Array  # along the floor, as long as x itself
    to_floor: Callable[[Array], Array]  # from a gradient, the Newton step across the valley


def follow(objective: Objective, centre: Point, valley: Valley, margin: float) -> Point | None:
    """A point on the floor that is lower by more than the margin, if a parabola finds one.

    The Hessian cannot resolve the curvature along the floor, but values of f far apart can.
    """

    def on_floor(t: float) -> Point:
        x = inside(objective.box, centre.x + t * valley.direction)
        best = Point(x, objective.peek(x))
        for _ in range(3 if best.f < math.inf else 0):
            x = inside(objective.box, best.x + valley.to_floor(objective.gradient(best.x)))
            if not (f := objective.peek(x)) < best.f:
                break
            best = Point(x, f)
        return best

    reach, level = 0.1, on_floor(0.0)
    points = behind, ahead = [on_floor(-reach), on_floor(reach)]
    bend = ahead.f - 2 * level.f + behind.f
    if margin < bend < math.inf:
        points.append(on_floor(min(max(reach * (behind.f - ahead.f) / (2 * bend), -10), 10)))
    lowest = min(points, key=lambda point: point.f)
    return lowest if lowest.f < level.f - 10 * margin else None
