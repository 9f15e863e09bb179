"""The trust-region loop: bound the step, and move the bound by how well the model predicted."""

import math
from collections.abc import Callable

from numopt.backend import Array, norm
from numopt.box import Box, inside
from numopt.loops.memory import resumable
from numopt.loops.trial import (
    NO_DECREASE,
    Function,
    first_distance,
    is_lost,
    is_usable,
    is_visible,
    reduction_ratio,
)
from numopt.models import Model, ModelAt
from numopt.state import State, States
from numopt.steps import Step

LARGEST = 1e100  # first radius; an infinite one could never shrink


@resumable
def trust_region(
    fun: Function,
    model_at: ModelAt,
    solve: Callable[[Model, float], Step],
    x: Array,
    box: Box | None = None,
    *,
    initial_trust_radius: float | None = None,
    max_trust_radius: float = math.inf,
    eta: float = 0.15,
) -> States:
    """Try a step within a radius, keep it if f falls, and move the radius by how well it did.

    Parameters
    ----------
    fun : callable
        The objective.
    model_at : callable
        Returns the `Model` at a point.
    solve : callable
        Given a model and a radius, it returns a `Step`.
    x : Array or State
        The point to start from, or a state to go on from.
    box : Box, optional
        Bounds, which every trial point keeps to.
    initial_trust_radius : float, optional
        By default, half the length of x.
    max_trust_radius : float
    eta : float
        A step is taken if its reduction ratio ρ is above this, which must be below 1/4.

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
    Nocedal & Wright, 2nd ed., Algorithm 4.1.
    """
    radius = min(initial_trust_radius or first_distance(x), max_trust_radius, LARGEST)
    f, model = fun(x), model_at(x)
    yield State(x, f, model.g, radius=radius, model=model)
    while True:
        step = solve(model, radius)
        if not is_visible(-step.model_value, f, x):
            return NO_DECREASE
        x_trial = inside(box, x + step.p)
        f_trial = fun(x_trial)
        rho = reduction_ratio(f, f_trial, -step.model_value)
        if rho > eta:
            model_trial = model_at(x_trial)
            if is_usable(model_trial):
                x, f, model = x_trial, f_trial, model_trial
            else:
                rho = -math.inf
        if rho < 1 / 4:
            radius /= 4
        elif rho > 3 / 4 and step.on_boundary:
            radius = min(2 * radius, max_trust_radius)
        if rho <= eta:  # the model stays, so a region that still holds this step would repeat it
            length = step.length or norm(step.p)
            while radius > length:
                radius /= 4
        yield State(x, f, model.g, step, rho > eta, rho=rho, radius=radius, model=model)
        if rho <= eta and is_lost(step.p, x):
            return "the steps have shrunk to the rounding error of x"
