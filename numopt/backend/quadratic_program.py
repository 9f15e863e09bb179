"""Dense convex quadratic programs, by DAQP's dual active-set method."""

import daqp
import numpy as np

from numopt.backend.arrays import Array

# Dependent constraints can contradict each other by rounding, and then need a looser tolerance.
TOLERANCES = 1e-13, 1e-10, 1e-7


def solve_quadratic_program(
    B: Array, g: Array, A: Array, lower: Array, upper: Array
) -> tuple[Array, Array] | None:
    """Minimize gᵀp + ½pᵀBp subject to lower ≤ (p, Ap) ≤ upper.

    Parameters
    ----------
    B : Array, shape (n, n)
        Positive definite.
    g : Array, shape (n,)
    A : Array, shape (m, n)
    lower, upper : Array, shape (n + m,)

    Returns
    -------
    tuple of Array, or None
        The solution and its n + m multipliers, which are positive at an upper bound and negative
        at a lower one. None if the constraints are inconsistent.
    """
    # DAQP's own thresholds are absolute, so it gets rows and a Hessian of unit size.
    size, norms = B.diagonal().max(), np.linalg.norm(A, axis=1)
    rows = np.concatenate([np.ones(g.size), np.where(norms > 0, norms, 1.0)])
    A = np.ascontiguousarray(A / rows[g.size :, None])
    lower, upper = (np.clip(end / rows, -1e30, 1e30) for end in (lower, upper))
    if np.any((norms == 0) & ((lower[g.size :] > 0) | (upper[g.size :] < 0))):
        return None
    for tolerance in TOLERANCES:
        settings = {"primal_tol": tolerance, "iter_limit": 100 + 10 * rows.size}
        p, _, flag, details = daqp.solve(
            np.ascontiguousarray(B / size), g / size, A, upper, lower, **settings
        )
        if flag > 0 and np.all(np.isfinite(p)):
            return np.array(p), size * np.array(details["lam"]) / rows
    return None
