"""Whether a point on a kink is a minimum, by gradient sampling (Burke, Lewis & Overton 2005).

Each side of a kink has its own gradient. The point is stationary if some average of them is zero.
Otherwise the shortest average points uphill on every side, so its negative leads down.
"""

import numpy as np
from scipy.optimize import nnls

from numopt.backend import Array, all_finite, like, max_abs, to_numpy
from numopt.box import inside
from numopt.problems import Objective
from numopt.verdict import limits
from numopt.verdict.surroundings import Point, Surroundings

CONFIRMATIONS = 6  # Each has about an even chance of finding a side that was missed.


def descend_kink(objective: Objective, x: Array, around: Surroundings) -> Point | bool:
    """A lower point; or else whether x was shown to be stationary."""
    n, sizes, box = x.shape[0], objective.scale.local(x), objective.box
    if n > limits.MOST_DENSE:
        return False
    # For a fit these coordinates make the way down the Gauss-Newton step along the kink.
    units, whitening = objective.units(x, None)
    basis = np.diag(to_numpy(sizes)) if whitening is None else to_numpy(units[:, None] * whitening)
    walls = np.zeros((0, n))
    if box:  # A bound can push back with any force.
        radius = limits.KINK_RADIUS * sizes
        at_lower, at_upper = (to_numpy(room <= radius) for room in (x - box.lower, box.upper - x))
        walls = np.r_[-basis[at_lower], basis[at_upper]]

    rng, gradients = np.random.default_rng(0), []
    step, shortest, confirmations = 0 * x, None, 0
    for _ in range(10 * n + 30):
        # The next gradient comes from the side to which the way down points.
        toward = step / (max_abs(step / sizes) or 1.0) + sizes * like(rng.uniform(-0.3, 0.3, n), x)
        g = objective.one_sided_gradient(inside(box, x + limits.KINK_RADIUS * toward))
        if g is None or not all_finite(g):
            continue
        g = to_numpy(g) @ basis
        if shortest is not None and g @ shortest > shortest @ shortest / 2:
            confirmations += 1  # It leads down on this side too.
            if confirmations < CONFIRMATIONS:
                continue
            found = [around.explore(step, nearest=1e-7).lower]
            found += [] if whitening is None else [around.backtrack(step)]
            return min(filter(None, found), key=lambda point: point.f, default=True)
        gradients.append(g)
        shortest, share = shortest_average(np.array(gradients), walls)
        step, confirmations = like(-basis @ shortest, x), 0
        if share < 1e-7:
            return True
    return around.explore(step, nearest=1e-7).lower or False


def shortest_average(gradients: Array, walls: Array) -> tuple[Array, float]:
    """The shortest vector in the convex hull, and its length relative to the longest gradient."""
    longest = np.linalg.norm(gradients, axis=1).max() or 1.0
    walls = walls / np.linalg.norm(walls, axis=1, keepdims=True)
    columns = np.r_[gradients / longest, walls].T
    is_gradient = np.arange(columns.shape[1]) < len(gradients)
    # The last row asks for weights that sum to about 1, and dividing by their sum makes it exact.
    system, target = np.r_[columns, [is_gradient]], np.r_[np.zeros(len(columns)), 1.0]
    weights = nnls(system, target, maxiter=100 * len(is_gradient))[0]
    shortest = columns @ weights / weights[is_gradient].sum()
    return longest * shortest, float(np.linalg.norm(shortest))
