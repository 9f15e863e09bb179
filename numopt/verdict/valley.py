"""Following a valley that is too narrow or too curved for any straight line to stay in."""

import math

from numopt.box import inside
from numopt.problems import Objective
from numopt.verdict.directions import Directions
from numopt.verdict.surroundings import Point


def follow(
    objective: Objective, centre: Point, directions: Directions, margin: float
) -> Point | None:
    """A point on the floor that is lower by more than the margin, if a parabola finds one.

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

    reach, level = 0.1, on_floor(0.0)
    points = behind, ahead = [on_floor(-reach), on_floor(reach)]
    second_difference = ahead.f - 2 * level.f + behind.f
    if margin < second_difference < math.inf:
        vertex = reach * (behind.f - ahead.f) / (2 * second_difference)
        points.append(on_floor(min(max(vertex, -10), 10)))
    lowest = min(points, key=lambda point: point.f)
    return lowest if lowest.f < min(level.f, centre.f) - 10 * margin else None
