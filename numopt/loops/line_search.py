"""The line-search loop: choose a direction, then a length."""

from collections.abc import Callable

from numopt.backend import Array, norm
from numopt.box import Box
from numopt.loops.step_length import Line, Search, armijo
from numopt.loops.trial import NO_DECREASE, NO_STEP_LENGTH, Function, first_distance
from numopt.models import Model, ModelAt
from numopt.state import State, States
from numopt.steps import Step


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
    """Yield the start, then one state per step (Nocedal & Wright, 2nd ed., chapter 3).

    `last_decrease` is that of the step before x, if the loop is taking up an earlier run.
    """
    f, model = fun(x), model_at(x)
    yield State(x, f, model.g, model=model)
    while True:
        step = direction(model)
        line = Line(fun, model_at, x, f, model.g, step.p, box)
        if not abs(line.slope0) > 0:
            return NO_DECREASE
        if not step.is_direction:
            guess = 1.0
        elif last_decrease > 0:  # expect to gain as much as last time (their equation 3.60)
            guess = 2 * last_decrease / -line.slope0
        else:
            guess = first_distance(x) / norm(step.p)
        t = search(line, guess)
        if t is None:
            return NO_STEP_LENGTH
        x, f, model = line.arrive(t)
        last_decrease = line.f0 - f
        yield State(x, f, model.g, step, step_length=t, model=model)
