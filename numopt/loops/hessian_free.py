"""Martens' Hessian-free method: its step, in the damped line search with his constants."""

from functools import partial

from numopt.backend import Array
from numopt.loops.damped_line_search import damped_line_search
from numopt.loops.damping import classic_rule
from numopt.loops.step_length import armijo
from numopt.loops.trial import Function
from numopt.models import ModelAt
from numopt.state import State, States
from numopt.steps import HessianFree


def hessian_free(
    fun: Function,
    model_at: ModelAt,
    step: HessianFree,
    x: Array | State,
    *,
    initial_damping: float = 1.0,
) -> States:
    """Martens' method: `damped_line_search` with his damping rule and his search.

    Parameters
    ----------
    fun : callable
        The objective.
    model_at : callable
        Returns the `Model` at a point.
    step : HessianFree
    x : Array or State
        The point to start from, or a state to go on from.
    initial_damping : float
        The first λ.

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
    Martens (2010).
    """
    return damped_line_search(
        fun,
        model_at,
        partial(step, fun=fun),
        x,
        damping_rule=classic_rule(),
        initial_damping=initial_damping,
        search=partial(armijo, c1=0.01, shrink=0.8),
    )
