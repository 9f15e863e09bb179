"""A line search along damped steps: the loop of subsampled Newton-CG."""

from collections.abc import Callable

from numopt.backend import Array
from numopt.loops.damping import DampingRule
from numopt.loops.memory import resumable
from numopt.loops.step_length import Line, Search, armijo
from numopt.loops.trial import NO_STEP_LENGTH, Function, reduction_ratio
from numopt.models import Model, ModelAt
from numopt.state import State, States
from numopt.steps import Step


@resumable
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
    """Search along a damped step, and move the damping by how well the model predicted.

    Levenberg-Marquardt throws a poor step away. This loop shortens it, which pays where a step
    costs far more than a value of f.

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
    damping_rule : callable
        Given λ and the reduction ratio ρ, it returns the next λ.
    initial_damping : float
        The first λ.
    search : callable
        Given a `Line` and a first guess, it returns a step length or None.
    backtracking_is_poor : bool
        Whether a step that had to be shortened always raises the damping.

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
    Wang, Tan & Lin (2020).
    """
    damping = initial_damping
    f, model = fun(x), model_at(x)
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
