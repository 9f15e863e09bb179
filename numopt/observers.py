"""Observers of a run: the history, the progress bar and the user's callback."""

import inspect
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from numopt.backend import Array, copy, norm
from numopt.state import State

__all__ = ["History", "Progress", "observer_for"]


class History:
    """The scalars of every state. `extra` gives more, such as counts of evaluations."""

    def __init__(self, extra: Callable[[], dict[str, float]] = dict) -> None:
        self._extra, self._started = extra, time.perf_counter()
        self._rows: list[dict[str, float | None]] = []

    def __call__(self, state: State) -> None:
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
                "seconds": time.perf_counter() - self._started,
                **self._extra(),
            }
        )

    def arrays(self) -> dict[str, Array]:
        """One array for each figure that the method has. Entry k is iteration k, or NaN."""
        columns = {name: [row[name] for row in self._rows] for name in next(iter(self._rows), {})}
        return {
            name: np.array([math.nan if value is None else value for value in values])
            for name, values in columns.items()
            if any(value is not None for value in values)
        }


class Progress:
    """A progress bar; use it as a context manager.

    With `show` None it appears only on a terminal or in a notebook, and only after two seconds.
    """

    def __init__(self, show: bool | None, label: str = "f", total: int | None = None) -> None:
        self._show, self._label, self._total = show, label, total
        self._due = math.inf if show is False else time.monotonic() + (0 if show else 2)
        self._bar: Any = None
        self._done = 0

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def __call__(self, state: State) -> None:
        self.advance(state.nit - self._done)
        if self._bar is not None:
            self._bar.set_postfix({self._label: f"{state.fun:.6g}"}, refresh=False)

    def advance(self, count: int) -> None:
        """Count more iterations or problems as done."""
        self._done += count
        if self._bar is None:
            if time.monotonic() < self._due:
                return
            from tqdm.auto import tqdm  # slow to import, and most runs show no bar

            hidden = False if self._show else None
            self._bar = tqdm(
                total=self._total, initial=self._done, disable=hidden, leave=self._show
            )
        self._bar.update(self._done - self._bar.n)


def observer_for(
    callback: Callable[..., Any] | None, summarise: Callable[[State], OptimizeResult]
) -> Callable[[State], object] | None:
    """Adapt ``callback(xk)`` or ``callback(intermediate_result)``. Neither sees the start."""
    if callback is None:
        return None
    try:
        wants_result = list(inspect.signature(callback).parameters) == ["intermediate_result"]
    except ValueError:  # some built-ins have no signature
        wants_result = False
    if wants_result:
        return lambda state: state.nit and callback(intermediate_result=summarise(state))
    return lambda state: state.nit and callback(copy(state.x))
