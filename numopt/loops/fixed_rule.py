"""The loop of first-order methods: take whatever move the rule gives."""

import math

from numopt.backend import Array, dot
from numopt.loops.step_length import MAX_TRIALS
from numopt.loops.trial import Function
from numopt.models import ModelAt
from numopt.state import State, States
from numopt.steps import Nesterov, Step
from numopt.steps.first_order import UpdateRule


def fixed_rule(fun: Function, model_at: ModelAt, rule: UpdateRule, x: Array) -> States:
    """Yield the start, then one state per update. f may rise, but it stays finite."""
    f, g = fun(x), model_at(x).g
    yield State(x, f, g)
    while True:
        p = rule(model_at(x + rule.look_ahead()).g if isinstance(rule, Nesterov) else g)
        for t in (0.5**k for k in range(MAX_TRIALS)):
            if math.isfinite(f := fun(x_trial := x + t * p)):
                break
        else:
            return "f is not finite anywhere along the update"
        step = Step(p, dot(g, p), "update")
        x, g = x_trial, model_at(x_trial).g
        yield State(x, f, g, step, step_length=t)
