"""What a loop yields after each iteration."""

from collections.abc import Generator
from typing import Any, NamedTuple, TypeAlias

from numopt.backend import Array
from numopt.steps import Step

Memory: TypeAlias = dict[str, Any]  # of numbers, arrays, and sequences and dicts of them


class State(NamedTuple):
    """One iteration. Its arrays are never written to again, so states can be kept.

    A loop that is given a state in place of its first point goes on from there.
    """

    x: Array  #: the current point; after a rejected step, the same as before
    fun: float  #: f(x)
    jac: Array  #: the gradient at x; None in genetic search
    step: Step | None = None  #: the step that was tried; None at the start
    accepted: bool = True  #: whether that step was taken
    step_length: float | None = None  #: t, where x moved by t·step.p
    rho: float | None = None  #: the actual over the predicted decrease
    radius: float | None = None  #: the bound on the next step
    damping: float | None = None  #: λ for the next step
    model: Any = None  #: at x, from the loops that keep one for a result to use
    nit: int = 0  #: trials so far, counted by the driver
    evaluations: int | None = None  #: calls of f and its derivatives so far, from `iterate`
    seconds: float | None = None  #: in the solver so far, from `iterate`
    multipliers: Any = None  #: with constraints; from `iterate`, one array for each of them
    violation: float | None = None  #: the largest of any constraint, from `iterate`
    barrier: float | None = None  #: μ, in the interior-point method
    memory: Memory | None = None  #: what the loop and its parts have learnt; see `loops.resumable`


# A loop yields its start and then one state per trial. If it cannot go on, it returns the reason.
States: TypeAlias = Generator[State, None, str]
