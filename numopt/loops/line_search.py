"""The line-search loop: choose a direction, then a length."""

from collections.abc import Callable

from numopt.backend import Array, norm
from numopt.box import Box
from numopt.loops.memory import resumable
from numopt.loops.step_length import Line, Search, armijo
from numopt.loops.trial import NO_DECREASE, NO_STEP_LENGTH, Function, first_distance
from numopt.models import Model, ModelAt
from numopt.state import State, States
from numopt.steps import Step


@resumable
def line_search(
    fun: Function,
    model_at: ModelAt,
    direction: Callable[[Model], Step],
    x: Array,
    box: Box | None = None,
    last_decrease: float = 0.0,
    *,
    search: Search = armijo,
) -> States:
    """Choose a direction from the model, and then search along it for a step length.

    Parameters
    ----------
    fun : callable
        The objective.
    model_at : callable
        Returns the `Model` at a point.
    direction : callable
        Given a model, it returns a `Step` that points downhill.
    x : Array or State
        The point to start from, or a state to go on from.
    box : Box, optional
        Bounds, which every trial point keeps to.
    last_decrease : float
        How far f fell in the step before x, if there was one.
    search : callable
        Given a `Line` and a first guess, it returns a step length or None.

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
    Nocedal & Wright, 2nd ed., chapter 3.
    """
    f, model = fun(x), model_at(x)
    yield State(x, f, model.g, model=model, memory={"last_decrease": last_decrease})
    while True:
        step = direction(model)
        line = Line(fun, model_at, x, f, model.g, step.p, box)
        if not abs(line.slope0) > 0:
            return NO_DECREASE
        if not step.is_direction:
            guess = 1.0
        elif last_decrease > 0:  # expect to gain as much as last time (equation 3.60)
            guess = 2 * last_decrease / -line.slope0
        else:
            guess = first_distance(x) / norm(step.p)
        t = search(line, guess)
        if t is None:
            return NO_STEP_LENGTH
        x, f, model = line.arrive(t)
        last_decrease = line.f0 - f
        yield State(
            x, f, model.g, step, step_length=t, model=model, memory={"last_decrease": last_decrease}
        )
