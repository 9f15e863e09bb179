"""The default method of `minimize`: which row of the table, and in which units."""

from collections.abc import Callable, Generator, Mapping
from functools import cache, partial
from itertools import count
from typing import Any

from numopt.backend import Array, factorizes_sparsely
from numopt.box import inside
from numopt.derivatives.recorded import DENSE_COLUMNS, Recorded
from numopt.methods import BY_NAME, Method
from numopt.problems import Objective, Rescaled, Smooth
from numopt.scale import natural_units
from numopt.state import State, States

MOST_DENSE = 500  # Up to this many variables, the default method keeps a matrix.
PATIENCE = 18  # quasi-Newton iterations, which cost about as much as a few of Newton's
ITERATION_OVERHEAD = 100_000  # what an iteration takes beside its gradient, in nanoseconds

# A user who sets one of these has the variables' own units in mind.
IN_USERS_UNITS = {"hess_inv0", "preconditioner", "step", "initial_trust_radius", "max_trust_radius"}


def default_method(n: int, hess: Any, hessp: Any, is_bounded: bool) -> Method:
    """The row for the derivatives that the user gave."""
    is_small = n <= MOST_DENSE
    if hess or hessp:
        return BY_NAME["trust-exact" if hess and is_small else "trust-krylov"]
    return BY_NAME["bfgs" if is_small and not is_bounded else "l-bfgs-b"]


def default_loop(
    row: Method, objective: Objective, options: Mapping[str, Any]
) -> Callable[[Array], States]:
    """The row's loop, in units that come from the first gradient.

    Where a recording offers exact second derivatives, a quasi-Newton method that is slow to
    converge hands over to Newton's. It is slow once it has cost as much as Newton's method would,
    with the generation of its code. If Newton's does not finish the run, f is probably not smooth,
    so the next hand-over comes later.
    """
    delays = (4**k for k in count())

    @cache
    def rescaled() -> Rescaled:
        x0 = objective.x0
        f, g = objective.value(x0), objective.gradient(x0)
        return Rescaled(
            objective, natural_units(x0, f, g, lambda x: objective.peek(inside(objective.box, x)))
        )

    @cache
    def assembled(name: str) -> Callable[[Array], States]:
        return partial(_in_users_units, BY_NAME[name].assemble(rescaled(), options), rescaled())

    def loop(x: Array) -> States:
        source, delay = objective.derivatives, next(delays)

        def has_recording() -> bool:
            return isinstance(source, Recorded) and source.recording is not None

        @cache
        def patience() -> float:
            assert isinstance(source, Recorded) and source.recording
            return delay * (PATIENCE + source.recording.generation_cost(ITERATION_OVERHEAD))

        def is_slow(iteration: int) -> bool:
            may_hand_over = row.needs in ("gradient", "inverse") and has_recording()
            return may_hand_over and iteration >= PATIENCE and iteration >= patience()

        end = yield from _until(assembled(row.name)(x), is_slow)
        if isinstance(end, State):
            newton = _newton_method(objective)
            end = yield from _until(_resumed(assembled(newton), end), lambda _: not has_recording())
        if isinstance(end, State):
            end = yield from _resumed(assembled(row.name), end)
        return end

    return loop


def _until(states: States, stops: Callable[[int], bool]) -> Generator[State, None, State | str]:
    """The states up to the one at which `stops` holds. Returns that, or the loop's own reason."""
    iteration = 0
    while True:
        try:
            state = next(states)
        except StopIteration as end:
            return str(end.value)
        yield state
        if stops(iteration := iteration + 1):
            return state


def _resumed(loop: Callable[[Array], States], state: State) -> States:
    """The states of another loop, after the one that it starts from."""
    states = loop(state.x)
    next(states)
    return states


def _newton_method(objective: Objective) -> str:
    """Exact steps if the Hessian is small or factorizes sparsely, and otherwise Lanczos steps."""
    source = objective.derivatives
    assert isinstance(objective, Smooth) and isinstance(source, Recorded)
    pattern = source.hessian_pattern()
    is_cheap = source.function.x0.shape[0] <= DENSE_COLUMNS
    is_cheap = is_cheap or (pattern is not None and factorizes_sparsely(pattern))
    objective.serve_newton(is_factorized=is_cheap)
    return "trust-exact" if is_cheap else "trust-krylov"


def _in_users_units(loop: Callable[[Array], States], rescaled: Rescaled, x: Array) -> States:
    """Run a loop in the rescaled variables, and translate its states back."""
    states, units = loop(rescaled.to_z(x)), rescaled.units
    while True:
        try:
            state = next(states)
        except StopIteration as end:
            return str(end.value)
        step = state.step._replace(p=units * state.step.p) if state.step else None
        yield state._replace(x=rescaled.to_x(state.x), jac=state.jac / units, step=step)
