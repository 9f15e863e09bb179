"""The step of BFGS and L-BFGS."""

from numopt.backend import dot
from numopt.models import QuasiNewton
from numopt.steps.steepest_descent import steepest_descent
from numopt.steps.step import Step


def quasi_newton_step(model: QuasiNewton) -> Step:
    """p = -B⁻¹g, which needs no solve because the model keeps B's inverse.

    Parameters
    ----------
    model : QuasiNewton

    Returns
    -------
    Step
        Steepest descent, until the model has learnt from a first step.

    References
    ----------
    Nocedal & Wright, 2nd ed., sections 6.1 and 7.2.
    """
    secant = model.secant
    p = -secant.solve(model.g, model.free)
    slope = dot(model.g, p)
    if secant.is_blank or not slope < 0:  # rounding can cost B its definiteness
        return steepest_descent(model)
    return Step(p, slope / 2, "quasi-newton")
