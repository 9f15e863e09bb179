"""The verdict: a cheap test after every iteration, and a thorough probe before any success."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from numopt.backend import Array, epsilon, norm
from numopt.models import Model
from numopt.objectives import Objective
from numopt.state import State
from numopt.verdict.outcome import Outcome, Status
from numopt.verdict.probe import Probe

# A test of the user's: given the last two accepted states, the name of the tolerance they meet.
Tolerance: TypeAlias = Callable[[State | None, State], str | None]

RUNAWAY = 1e60  # growth of x beyond its start that no change of units explains


class Judge:
    """Decides when a run is over, and whether it found a minimum.

    A method's own sign of convergence (a small step or gradient) also shows at saddles, on
    plateaus and in poor units. So that sign only starts a `Probe`, which tries to go lower by
    other means. Success is the failure of that attempt, where the Hessian agrees that it must fail.
    """

    def __init__(self, objective: Objective, tolerance: Tolerance | None = None) -> None:
        self._objective, self._tolerance = objective, tolerance
        self._first_value = math.nan
        self._previous: State | None = None
        self._met: str | None = None
        self._size, self._xtol = norm(objective.x0), math.sqrt(epsilon(objective.x0))
        self._probes = self._next_probe = 0
        self.model: Model | None = None  # Newton's, at the point last probed

    def looks_finished(self, state: State) -> bool:
        """Whether progress has all but ended, or the user's tolerance is met."""
        if not state.accepted:
            return False
        previous, self._previous = self._previous, state
        if state.nit == 0:
            self._first_value = state.fun
        if self._tolerance:
            self._met = self._tolerance(previous, state)
            if self._met:
                return True
        if previous is None or state.step is None or state.nit < self._next_probe:
            return False
        if 0 <= previous.fun - state.fun <= self._xtol**1.5 * abs(state.fun):
            return True
        distance = (state.step_length or 1.0) * norm(state.step.p)
        return distance <= self._xtol * max(norm(state.x), self._size)

    def runaway(self, state: State) -> Outcome | None:
        """The outcome, if x has left for infinity."""
        if norm(state.x) <= RUNAWAY * max(self._size, 1.0) and state.fun > -1e300:
            return None
        if state.fun > self._first_value:
            return Outcome(Status.STALLED, "The iterates diverged. Take shorter steps.")
        return Outcome(
            Status.STALLED,
            "f kept falling as x ran off toward infinity, so it seems to have no minimum. "
            "Check its sign, and any term that should hold x back.",
        )

    def probe(self, state: State, stall: str | None) -> Outcome | Array:
        """The outcome of the run, or a lower point to go on from."""
        self._probes += 1
        self._next_probe = state.nit + self._probes  # probes are dear, so space out false alarms
        self._previous = None
        with np.errstate(all="ignore"):  # the probe leaves f's comfortable range on purpose
            probe = Probe(self._objective, state, self._first_value - state.fun)
            self.model = probe.model
            return probe.verdict(self._met, stall)
