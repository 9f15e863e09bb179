"""The sizes of the variables of a constrained problem, where its start does not show them."""

import math

import numpy as np

from numopt.backend import Array
from numopt.problems.constraints import Constraints, nearby
from numopt.problems.objective import Objective

GROSS = 3  # decades. The methods take a smaller error in a size in their stride.


@np.errstate(all="ignore")
def starting_sizes(objective: Objective, constraints: Constraints) -> Array:
    """|x0|, but for the entries that are zero, or that are as good as zero."""
    x, sizes = objective.x0, objective.scale.start
    is_tiny = sizes < 10.0**-GROSS * sizes.max()
    if is_tiny.any() and _are_negligible(objective, constraints, is_tiny):
        sizes = np.where(is_tiny, np.maximum(sizes, min(sizes.max(), 1.0)), sizes)
    is_zero = (x == 0) & (sizes == 1)
    return (
        np.where(is_zero, _unit_of(objective, constraints, is_zero), sizes)
        if is_zero.any()
        else sizes
    )


def _are_negligible(objective: Objective, constraints: Constraints, is_tiny: Array) -> bool:
    """Whether the tiny entries do far less to every function than the others do.

    Then they are not in small units. They may be what an earlier run has left of a zero.
    """
    x, sizes = objective.x0, objective.scale.start

    def values(x: Array) -> Array:
        return np.append(constraints.values(x), objective.value(x))

    by_tiny, by_others = (
        abs(values(nearby(x, sizes * which, objective.box)) - values(x))
        for which in (is_tiny, ~is_tiny)
    )
    shared = by_others > 0
    return bool(shared.any() and np.all(by_tiny[shared] < 10.0**-GROSS * by_others[shared]))


def _unit_of(objective: Objective, constraints: Constraints, is_zero: Array) -> float:
    """1, unless the constraints are all grossly nearer than that, or the feasible set further."""
    x, c = objective.x0, constraints.values(objective.x0)
    gaps = np.minimum(abs(c - constraints.lower), abs(c - constraints.upper))
    is_violated, has_gap = constraints.violations(x) > 0, (gaps > 0) & (gaps < math.inf)

    def moved(unit: float) -> Array:
        return nearby(x, 10 * unit * is_zero, objective.box)

    def reaches(unit: float, rows: Array) -> Array:
        return ~(abs(constraints.values(moved(unit)) - c)[rows] < gaps[rows])

    def is_too_small(unit: float) -> bool:
        return bool(is_violated.any() and not reaches(unit, is_violated).any())

    def is_too_large(unit: float) -> bool:
        if not (has_gap.any() and reaches(unit, has_gap).all()):
            return False
        return not abs(objective.value(moved(unit)) - objective.value(x)) < abs(objective.value(x))

    for is_off, sign in (is_too_small, 1), (is_too_large, -1):
        decades = next((k for k in range(GROSS, 30) if not is_off(10.0 ** (sign * k))), GROSS)
        if decades > GROSS:
            return 10.0 ** (sign * decades)
    return 1.0
