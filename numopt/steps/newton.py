"""The Newton step by factorization."""

import math

from numopt.backend import cholesky, cholesky_solve, dot, identity, max_abs, namespace
from numopt.models import Model
from numopt.steps.steepest_descent import steepest_descent
from numopt.steps.step import Step


def newton_step(model: Model) -> Step:
    """Solve (B + τI)p = -g, with τ = 0 if B is positive definite and large enough if not.

    The shift makes p point downhill where the pure Newton step would climb or head for a saddle
    (Nocedal & Wright, 2nd ed., Algorithm 3.3).
    """
    B, g = model.matrix(), model.g
    least_shift = 1e-3 * max_abs(B)  # relative, so that the units of f do not matter
    if not 0 < least_shift < math.inf:
        return steepest_descent(model)
    shift, factor = 0.0, cholesky(B)
    while factor is None:
        xp = namespace(B)
        shift = 2 * shift or least_shift - min(0.0, float(xp.min(xp.linalg.diagonal(B))))
        factor = cholesky(B + shift * identity(g))
    if shift:  # a barely definite matrix would send p far away, past any nearby minimum
        shift *= 2
        factor = cholesky(B + shift * identity(g))
    p = cholesky_solve(factor, -g)
    return Step(p, (dot(g, p) - shift * dot(p, p)) / 2, "shifted" if shift else "newton")
