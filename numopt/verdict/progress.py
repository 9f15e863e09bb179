"""Cheap signs, after each iteration, that a run is near its end. They only call for a verdict."""

import math

from numopt.backend import norm
from numopt.problems import Objective
from numopt.state import State
from numopt.verdict import limits, outcome
from numopt.verdict.judge import Tolerance
from numopt.verdict.outcome import Outcome


class Progress:
    """Follows the states of one run.

    Attributes
    ----------
    met : Outcome or None
        Set if the last state meets a tolerance of the user's.
    has_ended : bool
        Whether the last step changed x or f too little to matter.
    is_accurate : bool
        Whether x seems to have all its digits, so that more steps would follow rounding errors.
    is_zero : bool
        Whether it left a sum of squares at its rounding error, so that no point is lower.
    """

    def __init__(self, objective: Objective, tolerance: Tolerance | None) -> None:
        self._objective, self._tolerance = objective, tolerance
        self._far = limits.RUNAWAY * max(norm(objective.x0), 1.0)
        self._first_value, self._slope = math.nan, math.inf
        self._previous: State | None = None
        self._error = self._refused_at = math.inf
        self._probes = self._next_probe = 0
        self.met: Outcome | None = None
        self.has_ended = self.is_accurate = self.is_zero = self._needs_probe = False

    def failure(self, state: State) -> Outcome | None:
        """The outcome, if x has left for infinity."""
        if norm(state.x) <= self._far and state.fun > -1e300:
            return None
        return outcome.DIVERGED if state.fun > self._first_value else outcome.UNBOUNDED

    def decrease(self, state: State) -> float:
        """How far f has fallen since the start."""
        return self._first_value - state.fun

    def observe(self, state: State) -> None:
        """Take in the next state."""
        objective, eps = self._objective, self._objective.precision
        self.met, self.has_ended, self.is_accurate, self._error = None, False, False, math.inf
        is_at_floor = state.fun <= objective.rounding_floor(state.x)
        self.is_zero = is_at_floor and not state.accepted
        if not state.accepted:
            return
        previous, self._previous = self._previous, state
        last_slope, self._slope = self._slope, norm(state.jac)
        if state.nit == 0:
            self._first_value = state.fun
        if self._tolerance and (name := self._tolerance(previous, state)):
            self.met = outcome.tolerance_met(name)
        if previous is None or state.step is None:
            return

        moves = state.step.p / objective.scale.sizes(state.x)
        stride = (state.step_length or 1.0) * norm(moves) / math.sqrt(moves.shape[0])
        self.is_zero = is_at_floor and stride < eps**0.4
        # A sum of squares that still plunges will soon be zero, which needs no further proof.
        if objective.is_nonnegative and 1e-120 * self._first_value < state.fun < previous.fun / 100:
            return
        self._error = stride * min(self._slope / (last_slope or math.inf), 1.0)
        # Steps that are short only because of the damping will grow as it falls.
        is_held_back = state.damping and previous.damping and state.damping < previous.damping / 5
        if state.nit >= self._next_probe and not is_held_back:
            decrease = previous.fun - state.fun
            is_level = 0 <= decrease <= eps**limits.VISIBLE * abs(state.fun)
            has_vanished = abs(state.fun) <= eps**2 * self.decrease(state)
            self.has_ended = is_level or has_vanished or stride <= math.sqrt(eps)
            self.is_accurate = self._error < eps**0.55 and decrease <= eps**0.5 * abs(state.fun)

    def wants_certificate(self, has_stalled: bool) -> bool:
        """Whether the error seems small enough to ask, given how often asking has failed."""
        is_first = self._refused_at == math.inf
        is_differenced = self._objective.derivatives.error > 0
        first = limits.FIRST_DIFFERENCED_ERROR if is_differenced else limits.FIRST_ERROR
        is_due = self._error < min(first, self._refused_at / limits.PATIENCE)
        if self._needs_probe or not (is_due or (is_first and (has_stalled or self.has_ended))):
            return False
        self._refused_at = min(self._error, first)
        return True

    def note_probe(self, state: State) -> None:
        """Probes are dear, so each false alarm puts the next one off for longer."""
        self._probes += 1
        self._next_probe, self._previous = state.nit + self._probes, None
        # The method may go on from a lower point. But differences across a kink can look regular,
        # above all with steps that were calibrated beside it. So only probes decide from here on.
        objective = self._objective
        self._needs_probe |= objective.derivatives.error > 0 or objective.has_kink(state.x)
        self._refused_at = math.inf
