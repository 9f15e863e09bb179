"""The driver's run on a constrained problem, which may try several methods in turn."""

import math
from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple

import numpy as np

from numopt.backend import Array, max_abs, norm
from numopt.driver import Run
from numopt.problems import Program
from numopt.problems.constraints import nearby
from numopt.state import State, States
from numopt.verdict import Outcome, Status, Verdict, limits, outcome
from numopt.verdict.constrained import ConstrainedJudge

__all__ = ["Attempt", "ConstrainedRun"]

RESTARTS = 10  # from lower points. A method that needs more is not finding the way itself.
_SLOW = "progress is too slow"
# No other method would end differently.
_FINAL = outcome.UNBOUNDED_ON_CONSTRAINTS, outcome.WRONG_DERIVATIVE


class Attempt(NamedTuple):
    """One method's turn."""

    assemble: Callable[[], Callable[[Array | State], States]]  #: makes its loop, with fresh parts
    patience: float = math.inf  #: the iterations after which the next method takes over
    goes_on: bool = False  #: whether it starts from the best point so far, and not from x0


class ConstrainedRun(Run):
    """A run whose states, like those of any other, are in the user's units.

    Parameters
    ----------
    program : Program
    attempts : sequence of Attempt
        Each is tried if those before it have found no minimum.
    maxiter : int
        For all of them together.
    tolerance : float, optional
    rescues : bool
        Whether a method starts again where the verdict finds a better point.

    Attributes
    ----------
    best : State
        The feasible state with the lowest f, or else the one with the least violation.
    """

    def __init__(
        self,
        program: Program,
        attempts: Sequence[Attempt],
        maxiter: float,
        tolerance: float | None = None,
        rescues: bool = True,
    ) -> None:
        super().__init__(lambda x: attempts[0].assemble()(x), program.objective.x0, maxiter)
        self._program, self._attempts, self._rescues = program, attempts, rescues
        self._judge, self._nit = ConstrainedJudge(program, tolerance), -1
        start = State(program.x0, program.value(program.x0)[0], None)
        self._best, self._rank = start, (math.inf, math.inf)
        self.state = self.best = self._for_user(start)

    def _states(self) -> Generator[State, None, Outcome]:
        program, failures = self._program, list[Outcome]()
        f, c = program.value(program.x0)
        if not math.isfinite(f + norm(c)):
            culprit = program.constraints.name(int(np.argmin(np.isfinite(c)))) if c.size else "f"
            return outcome.not_finite(culprit if math.isfinite(f) else "f", 0)
        if not program.x0.size:
            yield self.state
            return self._judge.without_freedom()
        for attempt in self._attempts:
            ended = yield from self._attempt(attempt)
            if ended.status == Status.CONVERGED or ended in _FINAL:
                return ended
            failures.append(ended)
            if self._nit >= self.maxiter:
                break
        self.state = self.best._replace(nit=self._nit)
        if self._nit >= self.maxiter:
            return outcome.out_of_budget("iterations")
        # The message must fit the best point, whichever attempt has found it.
        is_infeasible = self._rank[0] > 0
        fitting = (ended for ended in failures if ended.is_infeasible == is_infeasible)
        return next(
            fitting,
            failures[0] if is_infeasible else outcome.stalled_on_constraints("f no longer falls"),
        )

    def _attempt(self, attempt: Attempt) -> Generator[State, None, Outcome]:
        """Run one method, and restart it from the points that the verdict finds."""
        program, last = self._program, min(self._nit + attempt.patience, self.maxiter)
        start = _warm(self._best, self._best.x) if attempt.goes_on else program.x0
        is_shaken = False
        for _ in range(RESTARTS):
            state, verdict = yield from self._follow(attempt.assemble()(start), last)
            if not self._rescues or self._nit >= last:
                break
            if verdict.outcome is None:
                start = _warm(state, verdict.x)
            elif verdict.outcome.is_infeasible and not is_shaken:
                # The violation may be at a saddle or a maximum, as at the centre of a sphere.
                start = nearby(state.x, np.maximum(abs(state.x), 1.0), program.bounds)
                is_shaken = True
            else:
                break
        is_slow = verdict.outcome is None and self._rescues
        return (
            outcome.stalled_on_constraints(_SLOW)
            if is_slow
            else verdict.outcome or outcome.NOT_A_MINIMUM
        )

    def _follow(self, states: States, last: float) -> Generator[State, None, tuple[State, Verdict]]:
        """The states of one loop, up to a verdict or to the iteration `last`."""
        while True:
            try:
                with np.errstate(all="ignore"):  # A trial that overflows is only rejected.
                    state = next(states)
            except StopIteration as end:
                with np.errstate(all="ignore"):
                    return state, self._judge.final(state, end.value)
            self._nit += 1
            yield self._noted(state)
            if not state.model.is_finite:
                return state, Verdict(outcome.not_finite("A derivative", self._nit), state.x)
            with np.errstate(all="ignore"):
                verdict = self._judge.review(state) if state.accepted else None
                if verdict is None and self.maxiter > self._nit >= last:
                    verdict = self._judge.final(state, _SLOW)
                    if verdict.outcome is outcome.CONSTRAINED_AT_PRECISION:  # f is still falling.
                        verdict = Verdict(outcome.stalled_on_constraints(_SLOW), state.x)
            if verdict or self._nit >= last:
                return state, verdict or Verdict(outcome.out_of_budget("iterations"), state.x)

    def _noted(self, state: State) -> State:
        self.state = self._for_user(state)._replace(nit=self._nit)
        c = self._program.values(state.x)
        violation = norm(c - self._program.limits.project(c))
        rank = (violation if violation > limits.BARELY_FEASIBLE else 0.0, state.fun)
        if rank <= self._rank:
            self.best, self._best, self._rank = self.state, state, rank
        return self.state

    def _for_user(self, state: State) -> State:
        program, step = self._program, state.step
        x, unit = program.point(state.x), program.f_unit
        if step:
            p = np.zeros_like(x)
            p[program.free] = program.units * step.p
            step = step._replace(p=p, model_value=unit * step.model_value)
        y = 0 * program.c_units if state.multipliers is None else state.multipliers
        return state._replace(
            x=x,
            fun=unit * state.fun,
            jac=None if state.jac is None else program.objective.gradient(x),
            step=step,
            model=None,
            memory=None,
            multipliers=program.constraints.split(program.multipliers(y)),
            violation=max_abs(program.constraints.violations(x)),
            barrier=None if state.barrier is None else unit * state.barrier,
        )


def _warm(state: State, x: Array) -> State:
    """A start at x that keeps the multipliers, and that no barrier pushes far from there."""
    memory = {"multipliers": state.multipliers, "initial_barrier": 1e-8}
    return State(x, math.nan, None, memory=memory)
