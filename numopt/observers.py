"""Observers of a run: the history, the progress bar and the user's callback."""

import inspect
import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from numopt.backend import Array, copy, norm
from numopt.problems import Objective
from numopt.state import State

__all__ = ["History", "Progress", "Recorder", "observer_for"]


class History:
    """The scalars of every state. `extra` gives more, such as counts of evaluations.

    It goes on from the `earlier` arrays of another history, if they are given.
    """

    def __init__(
        self,
        extra: Callable[[], dict[str, float]] = dict,
        earlier: Mapping[str, Array] | None = None,
    ) -> None:
        columns = {name: values.tolist() for name, values in (earlier or {}).items()}
        self._rows = [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ]
        self._extra, self._started = extra, time.perf_counter() - columns.get("seconds", [0])[-1]

    def __call__(self, state: State, more: Mapping[str, float | None] | None = None) -> None:
        self._rows.append(
            {
                "fun": state.fun,
                "gradient_norm": None if state.jac is None else norm(state.jac),
                "products": state.step.nproducts if state.step else 0,
                "accepted": state.accepted,
                "step_length": state.step_length,
                "rho": state.rho,
                "radius": state.radius,
                "damping": state.damping,
                "violation": state.violation,
                "barrier": state.barrier,
                "certified": 1.0 if state.step and state.step.kind == "certificate" else None,
                "seconds": time.perf_counter() - self._started,
                **self._extra(),
                **(more or {}),
            }
        )

    def arrays(self) -> dict[str, Array]:
        """One array for each figure that the method has. Entry k is iteration k, or NaN."""
        columns = {
            name: [row.get(name) for row in self._rows] for name in next(reversed(self._rows), {})
        }
        return {
            name: np.array([math.nan if value is None else value for value in values])
            for name, values in columns.items()
            if any(value is not None for value in values)
        }


class Recorder:
    """The observers that the options `history` and `return_all` ask for, and what they saw.

    A history in two variables keeps the points too, since they can be drawn.
    """

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options, self._points = options, list[Array]()
        self._history: History | None = None

    def observers(self, objective: Objective) -> Iterator[Callable[[State], object]]:
        """Those for a run on this objective."""
        if self._options.get("history"):
            self._history = History(
                lambda: {"nfev": objective.nfev, "evaluations": objective.evaluations}
            )
            yield self._history
        if self._options.get("return_all") or (self._history and objective.x0.shape == (2,)):
            yield lambda state: self._points.append(copy(state.x))

    def fields(self) -> dict[str, Any]:
        """What they add to a result."""
        history = {"history": self._history.arrays()} if self._history else {}
        return history | ({"allvecs": self._points} if self._points else {})


class Progress:
    """A progress bar; use it as a context manager.

    With `show` None it appears only on a terminal or in a notebook, and only after two seconds.
    """

    def __init__(self, show: bool | None, total: int | None = None, done: int = 0) -> None:
        self._show, self._total, self._done = show, total, done
        self._due = math.inf if show is False else time.monotonic() + (0 if show else 2)
        self._bar: Any = None

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def __call__(self, state: State) -> None:
        if time.monotonic() >= self._due:
            self.advance(state.nit - self._done, {"f": state.fun})

    def advance(self, count: int, figures: Mapping[str, object] | None = None) -> None:
        """Count more iterations or problems as done, and show some figures beside the bar."""
        self._done += count
        if self._bar is None:
            if time.monotonic() < self._due:
                return
            from tqdm.auto import tqdm  # slow to import, and most runs show no bar

            hidden = False if self._show else None
            self._bar = tqdm(
                total=self._total, initial=self._done, disable=hidden, leave=self._show
            )
        shown = (
            f"{k}={v:.6g}" if isinstance(v, float) else f"{k}={v}"
            for k, v in (figures or {}).items()
        )
        self._bar.set_postfix_str(", ".join(shown), refresh=False)
        self._bar.update(self._done - self._bar.n)


def observer_for(
    callback: Callable[..., Any] | None, summarise: Callable[[State], OptimizeResult]
) -> Callable[[State], object] | None:
    """Adapt ``callback(xk)`` or ``callback(intermediate_result)``. Neither sees the start."""
    if callback is None:
        return None
    if takes_result(callback):
        return lambda state: state.nit and callback(intermediate_result=summarise(state))
    return lambda state: state.nit and callback(copy(state.x))


def takes_result(callback: Callable[..., Any]) -> bool:
    """Whether a callback's only parameter is named `intermediate_result`."""
    try:
        return list(inspect.signature(callback).parameters) == ["intermediate_result"]
    except ValueError:  # some built-ins have no signature
        return False
