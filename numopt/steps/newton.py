"""The Newton step by factorization."""

import math

from numopt.backend import dot, factorized, largest_entry, lowest_eigenvalue, solve_indefinite
from numopt.models import Model
from numopt.steps.steepest_descent import steepest_descent
from numopt.steps.step import Step


def newton_step(model: Model, *, shift: bool = True) -> Step:
    """Solve (B + τI)p = -g, with τ = 0 if B is positive definite and large enough if not.

    The shift makes p point downhill where the pure Newton step would climb or head for a saddle. A
    sparse B stays sparse.

    Parameters
    ----------
    model : Model
    shift : bool
        With False, τ is always 0.

    Returns
    -------
    Step

    References
    ----------
    Nocedal & Wright, 2nd ed., section 3.4.
    """
    B, g = model.factorizable(), model.g
    size = largest_entry(B)
    if not 0 < size < math.inf:
        return steepest_descent(model)
    tau = 0.0
    solve = factorized(B)
    if solve is None and not shift:
        p = solve_indefinite(B, -g)
        return Step(p, dot(g, p) / 2, "newton")
    while solve is None:
        # Mirror the lowest eigenvalue: a barely definite matrix would send p far away.
        tau = 10 * tau if tau else max(-2 * lowest_eigenvalue(B), 1e-14 * size)
        solve = factorized(B, tau)
    p = solve(-g)
    return Step(p, (dot(g, p) - tau * dot(p, p)) / 2, "shifted" if tau else "newton")
