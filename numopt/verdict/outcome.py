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
