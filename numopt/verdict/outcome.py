"""How a run ended."""

from enum import IntEnum
from typing import NamedTuple

from numopt.backend import Array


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
    level_along: Array = None  # the direction in which f levels off, if there is one
    is_infeasible: bool = False


MINIMUM = Outcome(Status.CONVERGED, "Converged: x is a local minimum to working accuracy.")
AT_PRECISION = Outcome(
    Status.CONVERGED,
    "Converged: x is a local minimum at the limit of precision, short of the tolerance.",
)
ON_KINK = Outcome(Status.CONVERGED, "Converged: x is a local minimum on a kink of f.")
STOPPED = Outcome(Status.STOPPED, "Stopped: the callback raised StopIteration.")
INTERRUPTED = Outcome(Status.STOPPED, "Interrupted by an exception. x is the best point so far.")
DIVERGED = Outcome(Status.STALLED, "The iterates diverged. Lower the learning_rate.")
UNBOUNDED = Outcome(
    Status.STALLED,
    "f kept falling as x ran off toward infinity, so it seems to have no minimum. "
    "Check its sign, and any term that should hold x back.",
)
FADED = Outcome(
    Status.STALLED,
    "x has drifted very far along a valley where f levels off, so no minimum is claimed. "
    "Try another start, bounds, or a small penalty on x.",
)
CONSTANT = Outcome(
    Status.STALLED,
    "f is constant as far from x as was probed, so no minimum is claimed. "
    "Check that fun uses x, or start where f varies.",
)
OFF_DOMAIN = Outcome(
    Status.STALLED,
    "f leaps to zero near x and stays there, so no minimum is claimed. A sum in pandas skips NaN, "
    "and so is zero outside the domain of f; bound x to that domain.",
)
UNRESOLVED_KINK = Outcome(
    Status.STALLED,
    "f has a kink at x, and the gradients around it do not show that it is a minimum. Smooth any "
    "abs or max in f, or try a method without derivatives, such as 'nelder-mead'.",
)
NOT_A_MINIMUM = Outcome(
    Status.STALLED,
    "The method ended at a saddle, a maximum or short of a minimum: f is lower nearby. "
    "Switch the safeguards on to go on from there.",
)


def tolerance_met(name: str) -> Outcome:
    return Outcome(Status.CONVERGED, f"Converged: {name} is met.", name)


def at_noise(noise: float) -> Outcome:
    return Outcome(
        Status.CONVERGED,
        f"Converged: x is a local minimum to within the noise in f, which is about {noise:.1g}.",
    )


def settled(direction: Array) -> Outcome:
    return Outcome(
        Status.CONVERGED,
        "Converged: the cost has settled, but the data do not determine every parameter.",
        level_along=direction,
    )


def drifted(direction: Array) -> Outcome:
    return FADED._replace(level_along=direction)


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


def plateau(index: int, direction: Array) -> Outcome:
    return Outcome(
        Status.STALLED,
        f"x[{index}] is on a plateau where it no longer affects f, so no minimum is claimed. "
        "Start it nearer to where it matters, or bound it.",
        level_along=direction,
    )


CONSTRAINED_MINIMUM = Outcome(
    Status.CONVERGED, "Converged: x is a local minimum on the feasible set, to working accuracy."
)
CONSTRAINED_AT_PRECISION = Outcome(
    Status.CONVERGED,
    "Converged: x is a local minimum on the feasible set, at the limit of precision.",
)
WRONG_DERIVATIVE = Outcome(
    Status.STALLED,
    "The jac of f or of a constraint disagrees with differences of its function, so no minimum is "
    "claimed. Test it with check_derivatives, or leave it out.",
)
CONSTRAINED_ON_KINK = Outcome(
    Status.CONVERGED, "Converged: x is a local minimum on a kink of f or of a constraint."
)
UNBOUNDED_ON_CONSTRAINTS = Outcome(
    Status.STALLED,
    "f kept falling as x ran off toward infinity within the constraints, so the problem seems to "
    "be unbounded. Check the sign of f, and of any constraint that should hold x back.",
)
RAN_OFF = Outcome(
    Status.STALLED,
    "x ran off toward infinity before it met the constraints, so the problem may be unbounded. "
    "Try a feasible start, or bounds.",
)


def infeasible(names: list[str]) -> Outcome:
    shown = names if len(names) <= 8 else [*names[:7], f"{len(names) - 7} more"]
    listed = " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
    return Outcome(
        Status.STALLED,
        f"The problem seems to be infeasible: no step from x brings {listed} closer to holding"
        f"{' together' * (len(names) > 1)}. Check for a conflict, or try another start.",
        is_infeasible=True,
    )


def stalled_on_constraints(reason: str) -> Outcome:
    return Outcome(
        Status.STALLED,
        f"Stalled: {reason}. x is feasible, but could not be shown to be a minimum. Test the "
        "derivatives with check_derivatives, and check that the functions are smooth around x.",
    )
