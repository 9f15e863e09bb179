"""How a run ended."""

from enum import IntEnum
from typing import NamedTuple


class Status(IntEnum):
    """The status codes of `minimize`, which are SciPy's."""

    CONVERGED = 0
    OUT_OF_BUDGET = 1
    STALLED = 2
    NOT_FINITE = 3
    STOPPED = 99


class Outcome(NamedTuple):
    """A status, with what happened and what to try in words."""

    status: Status
    message: str
    tolerance: str | None = None  # the name of the user's tolerance that was met, if any


MINIMUM = Outcome(Status.CONVERGED, "Converged: x is a local minimum to working accuracy.")
STOPPED = Outcome(Status.STOPPED, "Stopped: the callback raised StopIteration.")
INTERRUPTED = Outcome(Status.STOPPED, "Interrupted. x is the best point so far.")
DIVERGED = Outcome(Status.STALLED, "The iterates diverged. Lower the learning_rate.")
UNBOUNDED = Outcome(
    Status.STALLED,
    "f kept falling as x ran off toward infinity, so it seems to have no minimum. "
    "Check its sign, and any term that should hold x back.",
)
DRIFTED = Outcome(
    Status.STALLED,
    "x has drifted very far along a valley where f levels off, so no minimum is claimed. "
    "Try another start, bounds, or a small penalty on x.",
)
CONSTANT = Outcome(
    Status.STALLED,
    "f is constant as far from x as was probed, so no minimum is claimed. "
    "Check that fun uses x, or start where f varies.",
)
KINK = Outcome(
    Status.STALLED,
    "f has a kink at x, where derivatives cannot tell whether it is a minimum. Smooth any abs or "
    "max in f, or try a method without derivatives, such as 'nelder-mead'.",
)
NOT_A_MINIMUM = Outcome(
    Status.STALLED,
    "The method ended at a saddle, a maximum or short of a minimum: f is lower nearby. "
    "Switch the safeguards on to go on from there.",
)


def tolerance_met(name: str) -> Outcome:
    return Outcome(Status.CONVERGED, f"Converged: {name} is met.", name)


def out_of_budget(what: str) -> Outcome:
    return Outcome(
        Status.OUT_OF_BUDGET,
        f"Reached the limit on {what}, so no minimum is claimed. "
        "Raise it, or go on from the x returned.",
    )


def not_finite(culprit: str, nit: int) -> Outcome:
    return Outcome(
        Status.NOT_FINITE,
        f"{culprit} is NaN or infinite at {f'iteration {nit}' if nit else 'x0'}. "
        "Check for overflow, and for x outside the domain of f.",
    )


def stalled(reason: str, promised: float) -> Outcome:
    return Outcome(
        Status.STALLED,
        f"Stalled: {reason}, though the derivatives promise a decrease of {promised:.2g}. "
        "Test them with check_derivatives, and check that f is smooth and finite around x.",
    )


def plateau(index: int) -> Outcome:
    return Outcome(
        Status.STALLED,
        f"x[{index}] is on a plateau where it no longer affects f, so no minimum is claimed. "
        "Start it nearer to where it matters, or bound it.",
    )
