"""The one driver: it counts iterations, applies the verdict and reports progress."""

import inspect
import math
from collections.abc import Callable, Generator, Iterator
from typing import Any

from scipy.optimize import OptimizeResult

from numopt.backend import Array, copy, norm
from numopt.objectives import OutOfEvaluations
from numopt.state import State, States
from numopt.steps import Step
from numopt.verdict import Judge, Outcome, Status

__all__ = ["Observer", "Run", "observer_for"]

Observer = Callable[[State], None]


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
    safeguards : bool
        Whether the judge probes the point where the method ends, and restarts it from a lower one.

    Attributes
    ----------
    state : State
        The latest state.
    outcome : Outcome
        How the run ended, once it has.
    """

    state: State
    outcome: Outcome

    def __init__(
        self,
        loop: Callable[[Array], States],
        x0: Array,
        maxiter: float,
        judge: Judge | None = None,
        safeguards: bool = True,
    ) -> None:
        self._loop, self._x0, self._maxiter = loop, x0, maxiter
        self._judge, self._safeguards = judge, safeguards

    def __iter__(self) -> Iterator[State]:
        try:
            self.outcome = yield from self._states()
        except OutOfEvaluations:
            self.outcome = _out_of_budget("evaluations")

    def finish(
        self,
        observer: Observer | None = None,
        describe: Callable[[State], dict[str, str]] | None = None,
    ) -> Outcome:
        """Run to the end.

        `observer` sees each state after the start, and may raise StopIteration. With `describe`,
        a progress bar shows the figures that it returns.
        """
        states = iter(self)
        next(states, None)
        for state in self._with_progress(states, describe) if describe else states:
            try:
                if observer:
                    observer(state)
            except StopIteration:
                self.outcome = Outcome(
                    Status.STOPPED, "Stopped: the callback raised StopIteration."
                )
                break
        return self.outcome

    def _states(self) -> Generator[State, None, Outcome]:
        judge, states = self._judge, self._loop(self._x0)
        state = next(states)
        while True:
            self.state = state
            yield state
            if judge and judge.has_run_away(state):
                return _RUNAWAY
            if not (math.isfinite(state.fun) and math.isfinite(norm(state.jac))):
                return _not_finite(state)

            stall, spent = None, state.nit >= self._maxiter
            if not (judge and judge.looks_finished(state)):
                if spent:
                    return _out_of_budget("iterations")
                try:
                    state = next(states)._replace(nit=state.nit + 1)
                    continue
                except StopIteration as end:
                    stall = end.value

            if not (judge and self._safeguards):
                if judge and not stall:
                    return judge.unchecked()
                return Outcome(Status.STALLED, f"Stalled: {stall}.")
            found = judge.probe(state, stall)
            if isinstance(found, Outcome):
                return found
            if spent:
                return _out_of_budget("iterations")
            states = self._loop(found)
            step = Step(found - state.x, math.nan, "probe")
            state = next(states)._replace(step=step, nit=state.nit + 1)

    def _with_progress(
        self, states: Iterator[State], describe: Callable[[State], dict[str, str]]
    ) -> Iterator[State]:
        from tqdm.auto import tqdm  # slow to import, and most runs show no bar

        with tqdm(total=self._maxiter, dynamic_ncols=True) as bar:
            for state in states:
                yield state
                bar.set_postfix(describe(state), refresh=False)
                bar.update()


def observer_for(
    callback: Callable[..., Any] | None, summarise: Callable[[State], OptimizeResult]
) -> Observer | None:
    """Adapt SciPy's two forms, ``callback(xk)`` and ``callback(intermediate_result)``."""
    if callback is None:
        return None
    try:
        wants_result = list(inspect.signature(callback).parameters) == ["intermediate_result"]
    except ValueError:  # some built-ins have no signature
        wants_result = False
    if wants_result:
        return lambda state: callback(intermediate_result=summarise(state))
    return lambda state: callback(copy(state.x))


_RUNAWAY = Outcome(
    Status.STALLED,
    "f kept falling as x ran off toward infinity, so it seems to have no minimum. "
    "Check its sign, and any term that should hold x back.",
)


def _out_of_budget(what: str) -> Outcome:
    return Outcome(
        Status.OUT_OF_BUDGET,
        f"Reached the limit on {what} before a minimum. Raise it, or go on from the x returned.",
    )


def _not_finite(state: State) -> Outcome:
    culprit = "The gradient" if math.isfinite(state.fun) else "f"
    where = "x0" if state.nit == 0 else "the x returned"
    return Outcome(
        Status.NOT_FINITE,
        f"{culprit} is NaN or infinite at {where}. Check for overflow, and for x outside f's domain.",
    )
