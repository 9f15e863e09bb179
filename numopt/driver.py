"""The one driver: it counts iterations, asks for the verdict, and acts on it."""

import math
from collections.abc import Callable, Generator, Iterator
from typing import Literal

import numpy as np

from numopt.backend import Array, DeviceAdvice, dot, norm
from numopt.box import inside
from numopt.loops.trial import reduction_ratio
from numopt.problems import Objective, OutOfBudget
from numopt.state import State, States
from numopt.steps import Step
from numopt.verdict import Judge, Outcome, Status, Verdict, limits, outcome
from numopt.verdict.progress import Progress

__all__ = ["Help", "Observer", "Run"]

Observer = Callable[[State], object]
Help = Literal["accelerate", "rescue", "judge", "none"]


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
    help : {"accelerate", "rescue", "judge", "none"}
        What the judge may do for the method. With "rescue", a lower point restarts the method
        where it ends; with "judge", that only denies it success. "accelerate" is "rescue", and
        also finishes the run with Newton steps and looks for shortcuts.

    Attributes
    ----------
    state, best : State
        The latest state, and the one with the lowest f.
    outcome : Outcome
        How the run ended, once it has.
    hessian : Array or None
        The dense Hessian at the end, if the verdict formed it.
    """

    outcome: Outcome

    def __init__(
        self,
        loop: Callable[[Array], States],
        x0: Array,
        maxiter: float,
        judge: Judge | None = None,
        help: Help = "rescue",
    ) -> None:
        self._loop, self.maxiter, self.judge, self._help = loop, maxiter, judge, help
        self._progress = Progress(judge.objective, judge.tolerance) if judge else None
        self.state = self.best = State(x0, math.inf, None)
        self.hessian: Array = None
        self._checkpoint = x0

    def __iter__(self) -> Iterator[State]:
        try:
            with DeviceAdvice():  # It sets nothing, so it may span the yields.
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
        states = self._loop(self.state.x)
        state = next(states)
        while True:
            yield self._noted(state)
            verdict = self._review(state)
            if verdict is None and state.nit < self.maxiter:
                try:
                    state = next(states)._replace(nit=state.nit + 1)
                    continue
                except StopIteration as end:  # The method cannot go on, and says why.
                    stall = end.value
                verdict = self._final_verdict(state, stall)

            if verdict and verdict.outcome and (verdict.x is state.x or not self._may_move(state)):
                return verdict.outcome
            if verdict is None or state.nit >= self.maxiter:
                return outcome.out_of_budget("iterations")
            if self._help == "judge":
                return outcome.NOT_A_MINIMUM

            # The verdict has moved x: to the minimum itself, or to a lower point to go on from.
            states = self._loop(verdict.x)
            state = _after_jump(state, next(states), is_last=verdict.outcome is not None)
            if verdict.outcome:
                yield self._noted(state)
                return verdict.outcome

    def _noted(self, state: State) -> State:
        self.state = state
        if state.fun <= self.best.fun:
            self.best = state
        return state

    def _may_move(self, state: State) -> bool:
        return self._help != "judge" and state.nit < self.maxiter

    def _review(self, state: State) -> Verdict | None:
        """A verdict if one is due after this iteration, or None to go on."""
        judge, progress = self.judge, self._progress
        failure = _not_finite(state) or (progress and progress.failure(state))
        if failure or not (judge and progress):
            return Verdict(failure, state.x) if failure else None
        progress.observe(state)
        if progress.met or progress.has_ended or progress.is_zero:
            return self._final_verdict(state, None)
        if self._help != "accelerate" or state.nit >= self.maxiter:
            return None
        verdict = self._certificate(state, has_stalled=False)
        if verdict is None and progress.is_accurate:
            return self._probe(state, None)
        if verdict or state.nit % limits.CHECKPOINT or not state.nit:
            return verdict
        return self._shortcut(state)

    def _final_verdict(self, state: State, stall: str | None) -> Verdict:
        """The verdict where the method has ended, by the cheapest test that decides it."""
        judge, progress = self.judge, self._progress
        if not (judge and progress) or self._help == "none":
            return Verdict(
                Outcome(Status.STALLED, f"Ended because {stall or 'progress did'}."), state.x
            )
        if state.fun <= judge.objective.rounding_floor(state.x):
            return Verdict(progress.met or outcome.MINIMUM, state.x)
        verdict = None
        if progress.met:
            with np.errstate(all="ignore"):
                verdict = self._kept(judge.excuse(state, progress.met))
        elif self._help == "accelerate" and self._may_move(state):
            verdict = self._certificate(state, has_stalled=True)
        return verdict or self._probe(state, stall)

    def _certificate(self, state: State, has_stalled: bool) -> Verdict | None:
        assert self.judge and self._progress
        if not self._progress.wants_certificate(has_stalled):
            return None
        with np.errstate(all="ignore"):
            return self._kept(self.judge.certify(state))

    def _probe(self, state: State, stall: str | None) -> Verdict:
        judge, progress = self.judge, self._progress
        assert judge and progress
        with np.errstate(all="ignore"):  # The probe leaves f's comfortable range on purpose.
            if (again := judge.recheck(state)) is not None:
                return again
            judge.objective.calibrate(state.x)
            progress.note_probe(state)
            verdict = judge.probe(state, progress.decrease(state), progress.met, stall)
        self._kept(verdict)
        return verdict

    def _shortcut(self, state: State) -> Verdict | None:
        """A long run may be creeping along a valley. Probe now and then, or go on the same way."""
        assert self.judge
        objective, n = self.judge.objective, state.x.shape[0]
        behind, self._checkpoint = self._checkpoint, state.x
        checkpoints = state.nit // limits.CHECKPOINT
        if n <= 2 * limits.USUAL_PRODUCTS and checkpoints % (2 + n // 20) == 0:
            verdict = self._probe(state, None)  # It costs about n gradients.
            found = verdict.outcome
            if not found or found.status == Status.CONVERGED:
                return verdict
        return _extrapolated(objective, state, state.x - behind)

    def _kept(self, verdict: Verdict | None) -> Verdict | None:
        self.hessian = verdict.hessian if verdict else None
        return verdict


def _extrapolated(objective: Objective, state: State, stride: Array) -> Verdict | None:
    """The lowest of x + stride, x + 2·stride, x + 4·stride, …, if any is lower than x."""
    best, lowest = None, state.fun
    with np.errstate(all="ignore"):
        for k in range(30 if norm(stride) else 0):
            x = inside(objective.box, state.x + 2**k * stride)
            if not objective.peek(x) < lowest:
                break
            best, lowest = Verdict(None, x), objective.value(x)
    return best


def _after_jump(before: State, restarted: State, is_last: bool) -> State:
    """The first state of a restarted loop, as one more iteration. A last one is a Newton step."""
    p, nit = restarted.x - before.x, before.nit + 1
    if not is_last:
        return restarted._replace(step=Step(p, math.nan, "probe"), nit=nit)
    predicted = -dot(before.jac, p) / 2
    rho = None if before.rho is None else reduction_ratio(before.fun, restarted.fun, predicted)
    step, radius, damping = Step(p, -predicted, "certificate"), before.radius, before.damping
    return restarted._replace(step=step, rho=rho, radius=radius, damping=damping, nit=nit)


def _not_finite(state: State) -> Outcome | None:
    if state.jac is None or (math.isfinite(state.fun) and math.isfinite(norm(state.jac))):
        return None
    return outcome.not_finite("The gradient" if math.isfinite(state.fun) else "f", state.nit)
