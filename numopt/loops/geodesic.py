"""Geodesic acceleration: correct a least-squares step so that it follows a curved valley."""

import math
from collections.abc import Callable

from numopt.backend import Array, matvec, norm
from numopt.box import Box, inside
from numopt.loops.trial import Function
from numopt.models import GaussNewton, Model
from numopt.steps import Step

CORRECTIONS = 2
LARGEST_CORRECTION = 0.75  # of the step's length; beyond it the expansion means nothing


def accelerate(
    fun: Function,
    solve: Callable[[Model, float], Step],
    model: Model,
    damping: float,
    box: Box | None,
    straight: Step,
    x_trial: Array,
    f_trial: float,
) -> tuple[Step, Array, float]:
    """A better step than one that fell short, with its point and value; or else the same.

    The trial shows what the linear model missed: r(x + p) - r - Jp ≈ ½r″(p, p). Solving again
    with that added to r gives p + ½a, where a is the acceleration along the geodesic (Transtrum
    & Sethna 2012). Each correction costs one value and no Jacobian.
    """
    step = straight
    if not (isinstance(model, GaussNewton) and math.isfinite(f_trial)):
        return step, x_trial, f_trial
    for _ in range(CORRECTIONS):
        second_order = model.change_to(x_trial) - matvec(model.J, step.p)
        p = solve(model.with_residuals(model.r + second_order), damping).p
        if not norm(model.D * (p - straight.p)) < LARGEST_CORRECTION * norm(model.D * straight.p):
            break
        x_corrected = inside(box, model.x + p)
        f_corrected = fun(x_corrected)
        if not f_corrected < f_trial:
            break
        step = straight._replace(p=p, kind="geodesic")
        x_trial, f_trial = x_corrected, f_corrected
    return step, x_trial, f_trial
