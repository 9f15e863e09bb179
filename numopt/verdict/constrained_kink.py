"""A minimum on a kink of f or of a constraint, by gradient sampling (Curtis & Overton, 2012)."""

import numpy as np

from numopt.backend import Array, densified, max_abs
from numopt.problems import Program
from numopt.verdict import limits
from numopt.verdict.kink import shortest_average
from numopt.verdict.optimality import Optimality


def is_stationary_on_kink(program: Program, at: Optimality, radius: float) -> bool:
    """Whether a mean of the gradients around x is balanced by the limits that x touches."""
    n, box = at.x.size, program.box
    sizes = np.maximum(at.sizes[:n], min(max_abs(at.x), 1.0) / 10)
    at_lower, at_upper = (
        gap <= radius * at.sizes for gap in (at.here - box.lower, box.upper - at.here)
    )

    def normals(J: Array) -> Array:
        rows = np.vstack([np.eye(n), J * sizes])
        return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)

    own = normals(densified(at.J))
    walls = np.vstack([-own[at_lower], own[at_upper]])
    # The sides of a kink in a constraint push one way only: that of its multiplier, if it has two.
    sides = np.where(at_lower & at_upper, np.sign(at.multipliers), 1.0 * at_upper - at_lower)
    rng, gradients, step = np.random.default_rng(0), [], np.zeros(n)
    for k in range(10 * n + 30):
        # The next gradient comes from the side that still seems to lead down.
        toward = step / (max_abs(step) or 1.0) + rng.uniform(-1, 1, n) / 10 ** (k % 3)
        found = program.one_sided(program.bounds.project(at.x + radius * sizes * toward))
        if found is None or not np.isfinite(max_abs(found[0]) + max_abs(found[1])):
            continue
        g, others = found[0] * sizes, normals(found[1])
        is_new = (sides != 0) & (np.linalg.norm(others - own, axis=1) > 100 * radius)
        walls = np.vstack([walls, (sides[:, None] * others)[is_new]])
        gradients.append(g)
        shortest, left = shortest_average(np.array(gradients), walls[np.any(walls, axis=1)])
        if left < limits.BALANCED:
            return True
        step = -shortest
    return False
