"""The Levenberg-Marquardt loop: damp the step, and move the damping by how well the model did."""

import sys
from collections.abc import Callable

from numopt.backend import Array
from numopt.loops.damping import ACCEPT, DampingRule
from numopt.loops.trial import NO_DECREASE, Function, is_visible, reduction_ratio
from numopt.models import Model, ModelAt
from numopt.state import State, States
from numopt.steps import Step


def levenberg_marquardt(
    fun: Function,
    model_at: ModelAt,
    solve: Callable[[Model, float], Step],
    x: Array,
    *,
    damping_rule: DampingRule,
    initial_damping: float = 1.0,
) -> States:
    """Yield the start, then one state per trial (Levenberg 1944; Marquardt 1963)."""
    damping, f, model = initial_damping, fun(x), model_at(x)
    yield State(x, f, model.g, damping=damping)
    while True:
        step = solve(model, damping)
        if not is_visible(-step.model_value, f, x):
            return NO_DECREASE
        x_trial = x + step.p
        f_trial = fun(x_trial)
        rho = reduction_ratio(f, f_trial, -step.model_value)
        damping = max(damping_rule(damping, rho), sys.float_info.min)  # zero could never grow
        if rho > ACCEPT:
            x, f, model = x_trial, f_trial, model_at(x_trial)
        yield State(x, f, model.g, step, rho > ACCEPT, rho=rho, damping=damping)
