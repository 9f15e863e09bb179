"""Following a valley that is too narrow or too curved for any straight line to stay in."""

import math

from numopt.box import inside
from numopt.problems import Objective
from numopt.verdict import limits
from numopt.verdict.directions import Directions
from numopt.verdict.surroundings import Point


def follow(
    objective: Objective, centre: Point, directions: Directions, noise: float, least_gain: float
) -> Point | None:
    """A point on the floor that is lower by more than `least_gain`, if there is one.

    The Hessian cannot resolve the curvature along the floor, but values of f far apart can.
    """

    def on_floor(t: float) -> Point:
        x = inside(objective.box, centre.x + t * directions.floor)
        best = Point(x, objective.peek(x))
        for _ in range(3 if best.f < math.inf else 0):
            x = inside(objective.box, best.x + directions.across(objective.gradient(best.x)))
            f = objective.peek(x)
            if not f < best.f:
                break
            best = Point(x, f)
        return best

    margin, reach, level = limits.MARGIN * noise, 0.1, on_floor(0.0)
    behind, ahead = on_floor(-reach), on_floor(reach)
    best, t = (ahead, reach) if ahead.f < behind.f else (behind, -reach)
    second_difference = ahead.f - 2 * level.f + behind.f
    if max(margin, least_gain) < second_difference < math.inf:  # Try the parabola's vertex.
        vertex = reach * (behind.f - ahead.f) / (2 * second_difference)
        best = min(best, on_floor(min(max(vertex, -10), 10)), key=lambda point: point.f)
    elif best.f < level.f - margin:  # The floor slopes, so follow it for as long as it falls.
        while abs(t) < 1e15 and (further := on_floor(t := 10 * t)).f < best.f - margin:
            best = further
    return best if best.f < min(level.f, centre.f) - 10 * max(margin, least_gain) else None
