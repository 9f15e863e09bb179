"""The loop of first-order methods: take whatever move the rule gives."""

import math

from numopt.backend import Array, dot
from numopt.loops.memory import resumable
from numopt.loops.step_length import MAX_TRIALS
from numopt.loops.trial import Function
from numopt.models import ModelAt
from numopt.state import State, States
from numopt.steps import Nesterov, Step
from numopt.steps.first_order import UpdateRule


@resumable
def fixed_rule(fun: Function, model_at: ModelAt, rule: UpdateRule, x: Array) -> States:
    """Take each move that an update rule gives. f may rise, but it stays finite.

    Parameters
    ----------
    fun : callable
        The objective.
    model_at : callable
        Returns the `Model` at a point.
    rule : callable
        Given the gradient, it returns the move.
    x : Array or State
        The point to start from, or a state to go on from.

    Yields
    ------
    State
        The start, and then one for each step.

    Returns
    -------
    str
        Why it cannot go on.

    References
    ----------
    Goodfellow, Bengio & Courville (2016), section 8.3.
    """
    f, g = fun(x), model_at(x).g
    yield State(x, f, g)
    while True:
        p = rule(model_at(x + rule.look_ahead()).g if isinstance(rule, Nesterov) else g)
        for t in (0.5**k for k in range(MAX_TRIALS)):
            x_trial = x + t * p
            f = fun(x_trial)
            if math.isfinite(f):
                break
        else:
            return "f is not finite anywhere along the update"
        step = Step(p, dot(g, p), "update")
        x, g = x_trial, model_at(x_trial).g
        yield State(x, f, g, step, step_length=t)
