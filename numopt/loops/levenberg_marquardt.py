"""The Levenberg-Marquardt loop: damp the step, and move the damping by how well the model did."""

import math
from collections.abc import Callable

from numopt.backend import Array
from numopt.box import Box, inside
from numopt.loops.damping import ACCEPT, LEAST_DAMPING, DampingRule
from numopt.loops.geodesic import accelerate
from numopt.loops.memory import resumable
from numopt.loops.trial import NO_DECREASE, Function, is_usable, is_visible, reduction_ratio
from numopt.models import Model, ModelAt
from numopt.state import State, States
from numopt.steps import Step


@resumable
def levenberg_marquardt(
    fun: Function,
    model_at: ModelAt,
    solve: Callable[[Model, float], Step],
    x: Array,
    box: Box | None = None,
    *,
    damping_rule: DampingRule,
    initial_damping: float = 1.0,
    geodesic: bool = False,
) -> States:
    """Try a damped step, keep it if f falls, and move the damping by how well the model predicted.

    Parameters
    ----------
    fun : callable
        The objective.
    model_at : callable
        Returns the `Model` at a point.
    solve : callable
        Given a model and λ, it returns a `Step`.
    x : Array or State
        The point to start from, or a state to go on from.
    box : Box, optional
        Bounds, which every trial point keeps to.
    damping_rule : callable
        Given λ and the reduction ratio ρ, it returns the next λ.
    initial_damping : float
        The first λ.
    geodesic : bool
        Whether to correct a step that falls short for the curvature of the residuals.

    Yields
    ------
    State
        The start, and then one for each trial.

    Returns
    -------
    str
        Why it cannot go on.

    References
    ----------
    Levenberg (1944); Marquardt (1963). The correction is from Transtrum & Sethna (2012).
    """
    damping = initial_damping
    f, model = fun(x), model_at(x)
    yield State(x, f, model.g, damping=damping, model=model)
    while True:
        step = solve(model, damping)
        predicted = -step.model_value
        if not is_visible(predicted, f, x):
            return NO_DECREASE
        x_trial = inside(box, x + step.p)
        f_trial = fun(x_trial)
        if geodesic and f - f_trial < 3 / 4 * predicted:
            step, x_trial, f_trial = accelerate(
                fun, solve, model, damping, box, step, x_trial, f_trial
            )
        rho = reduction_ratio(f, f_trial, predicted)
        if rho > ACCEPT:
            model_trial = model_at(x_trial)
            if is_usable(model_trial):
                x, f, model = x_trial, f_trial, model_trial
            else:
                rho = -math.inf
        damping = max(damping_rule(damping, rho), LEAST_DAMPING)
        yield State(x, f, model.g, step, rho > ACCEPT, rho=rho, damping=damping, model=model)
