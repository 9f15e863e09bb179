"""A line search along damped steps: the loop of subsampled Newton-CG."""

from collections.abc import Callable

from numopt.backend import Array
from numopt.loops.damping import DampingRule
from numopt.loops.step_length import Line, Search, armijo
from numopt.loops.trial import NO_STEP_LENGTH, Function, reduction_ratio
from numopt.models import Model, ModelAt
from numopt.state import State, States
from numopt.steps import Step


def damped_line_search(
    fun: Function,
    model_at: ModelAt,
    solve: Callable[[Model, float], Step],
    x: Array,
    *,
    damping_rule: DampingRule,
    initial_damping: float = 1.0,
    search: Search = armijo,
    backtracking_is_poor: bool = False,
) -> States:
    """Yield the start, then one state per step (Wang, Tan & Lin 2020).

    Levenberg-Marquardt throws a poor step away. This loop shortens it, which pays where a step
    costs far more than a value of f. With `backtracking_is_poor`, a step that had to be
    shortened always raises the damping.
    """
    damping, f, model = initial_damping, fun(x), model_at(x)
    yield State(x, f, model.g, damping=damping)
    while True:
        step = solve(model, damping)
        line = Line(fun, model_at, x, f, model.g, step.p)
        t = search(line, 1.0)
        if t is None:
            return NO_STEP_LENGTH
        x, f, model = line.arrive(t)
        predicted = -(t * line.slope0 + t * t * (step.model_value - line.slope0))  # -Q(tp)
        rho = reduction_ratio(line.f0, f, predicted)
        damping = damping_rule(damping, 0.0 if backtracking_is_poor and t < 1 else rho)
        yield State(x, f, model.g, step, step_length=t, rho=rho, damping=damping)
