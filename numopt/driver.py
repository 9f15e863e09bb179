"""The one driver: it counts iterations and applies the verdict."""

import math
from collections.abc import Callable, Generator, Iterator
from typing import Literal

from numopt.backend import Array, DeviceAdvice, dot, norm
from numopt.loops.trial import reduction_ratio
from numopt.objectives import OutOfBudget
from numopt.state import State, States
from numopt.steps import Step
from numopt.verdict import Judge, Outcome, Status, outcome

__all__ = ["Observer", "Run"]

Observer = Callable[[State], object]


class Run:
    """One run of a loop. Iterate over it for the states, or call `finish`.

    Parameters
    ----------
    loop : callable
        Starts the method from a point.
    x0 : Array
    maxiter : int
    judge : Judge, optional
        Without one, the run ends only on its budget or when the loop gives up.
    probe : {"hasten", "rescue", "judge", "never"}
        What the judge's probe does where the method ends. With "rescue", a lower point restarts
        the method; with "judge", it only denies it success. "hasten" is "rescue", and also looks
        for shortcuts during a long run.

    Attributes
    ----------
    state, best : State
        The latest state, and the one with the lowest f.
    outcome : Outcome
        How the run ended, once it has.
    """

    outcome: Outcome

    def __init__(
        self,
        loop: Callable[[Array], States],
        x0: Array,
        maxiter: float,
        judge: Judge | None = None,
        probe: Literal["hasten", "rescue", "judge", "never"] = "rescue",
    ) -> None:
        self._loop, self.maxiter, self.judge, self._probe = loop, maxiter, judge, probe
        self.state = self.best = State(x0, math.inf, None)

    def __iter__(self) -> Iterator[State]:
        try:
            with DeviceAdvice():  # it sets nothing, so it may span the yields
                self.outcome = yield from self._states()
        except OutOfBudget as cap:
            self.outcome = outcome.out_of_budget(str(cap))

    def finish(self, *observers: Observer | None) -> Outcome:
        """Run to the end. Each observer sees every state, and may raise StopIteration."""
        watching = [observer for observer in observers if observer]
        for state in self:
            try:
                for observer in watching:
                    observer(state)
            except StopIteration:
                self.outcome = outcome.STOPPED
                break
        return self.outcome

    def _states(self) -> Generator[State, None, Outcome]:
        judge, states = self.judge, self._loop(self.state.x)
        state, hastens = next(states), self._probe == "hasten"
        while True:
            self.state = state
            if state.fun <= self.best.fun:
                self.best = state
            yield state
            if ending := _not_finite(state) or (judge and judge.runaway(state)):
                return ending

            stall, found, spent = None, None, state.nit >= self.maxiter
            if not (judge and judge.looks_finished(state)):
                if spent:
                    return outcome.out_of_budget("iterations")
                if judge and hastens:
                    found = judge.shortcut(state)
                if found is None:
                    try:
                        state = next(states)._replace(nit=state.nit + 1)
                        continue
                    except StopIteration as end:
                        stall = end.value

            if judge is None or self._probe == "never":
                return Outcome(Status.STALLED, f"Ended because {stall or 'progress did'}.")
            found = judge.probe(state, stall, hastens and not spent) if found is None else found
            if isinstance(found, Outcome):
                return found
            if self._probe == "judge":
                return outcome.NOT_A_MINIMUM
            if spent:
                return outcome.out_of_budget("iterations")
            states = self._loop(found)
            state = _after_jump(state, next(states), is_last=judge.has_certified(found))


def _after_jump(before: State, restarted: State, is_last: bool) -> State:
    """The first state of a restarted loop, as one more iteration. A last one is a Newton step."""
    p, nit = restarted.x - before.x, before.nit + 1
    if not is_last:
        return restarted._replace(step=Step(p, math.nan, "probe"), nit=nit)
    predicted, rho = -dot(before.jac, p) / 2, before.rho
    rho = None if rho is None else reduction_ratio(before.fun, restarted.fun, predicted)
    step, radius, damping = Step(p, -predicted, "certificate"), before.radius, before.damping
    return restarted._replace(step=step, rho=rho, radius=radius, damping=damping, nit=nit)


def _not_finite(state: State) -> Outcome | None:
    if state.jac is None or (math.isfinite(state.fun) and math.isfinite(norm(state.jac))):
        return None
    return outcome.not_finite("The gradient" if math.isfinite(state.fun) else "f", state.nit)
