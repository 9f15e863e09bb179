"""One solver on one CUTEst problem, scored by what f does and not by what the solver says.

With s = min(f₀ - f*, max(1, |f*|)), a run has *solved* the problem if it ends within 1e-6·s of
the listed f*, or of another local minimum. Its *cost* is the calls of all kinds until f first
counts as solved. It is a *false success* if it claims success at a point from which an exact
trust-region method still descends by 1e-3·s.
"""

import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
from optiprofiler.problem_libs.s2mpj import s2mpj_load

import numopt

CAPS = {"fun": 5000, "jac": 5000, "hess": 5000, "hessp": 100_000}
SECOND_DERIVATIVE = {
    "Newton-CG": "hessp",
    "trust-ncg": "hessp",
    "trust-krylov": "hessp",
    "trust-exact": "hess",
}
LIBRARIES = {"numopt": numopt.minimize, "SciPy": scipy.optimize.minimize}


class Trial(NamedTuple):
    solved: bool
    success: bool
    false_success: bool
    cost: float  # infinite unless solved
    calls: int  # in the whole run
    excess: float  # (f - f*)/s at the end
    message: str


class OverCap(Exception):
    pass


class Meter:
    """A problem's functions, counted and capped."""

    def __init__(self, problem: Any) -> None:
        self.calls: Counter[str] = Counter()
        self.values: list[tuple[int, float]] = []  # the calls so far and f, at each new record
        self.best = problem.x0
        self._problem = problem
        self._hessian = lru_cache(1)(lambda key: problem.hess(np.frombuffer(key)))

    def fun(self, x: np.ndarray) -> float:
        f = self._call("fun", self._problem.fun, x)
        if f < (self.values[-1][1] if self.values else np.inf):
            self.values.append((self.calls.total(), f))
            self.best = x.copy()
        return f

    def jac(self, x: np.ndarray) -> np.ndarray:
        return self._call("jac", self._problem.grad, x)

    def hess(self, x: np.ndarray) -> np.ndarray:
        return self._call("hess", self._problem.hess, x)

    def hessp(self, x: np.ndarray, v: np.ndarray) -> np.ndarray:
        return self._call("hessp", self._hessian, x.tobytes()) @ v

    def _call(self, kind: str, function: Callable[[Any], Any], argument: Any) -> Any:
        if self.calls[kind] >= CAPS[kind]:
            raise OverCap(f"over the cap on {kind}")
        self.calls[kind] += 1
        return function(argument)


def run_trial(name: str, f_best: float, bounded: bool, library: str, method: str) -> Trial:
    """Run with exact derivatives, and default options but for a large `maxiter`."""
    warnings.simplefilter("ignore")
    problem = _load(name)
    meter, x0 = Meter(problem), np.clip(problem.x0, problem.xl, problem.xu)
    settings: dict[str, Any] = {"options": {"maxiter": 10**6}}
    if method != "default":
        settings["method"] = method
    if kind := SECOND_DERIVATIVE.get(method):
        settings[kind] = getattr(meter, kind)
    if bounded:
        settings["bounds"] = scipy.optimize.Bounds(problem.xl, problem.xu)
    try:
        result = LIBRARIES[library](meter.fun, x0, jac=meter.jac, **settings)
        x, success, message = result.x, bool(result.success), str(result.message)
    except (OverCap, ValueError, np.linalg.LinAlgError) as error:
        x, success, message = meter.best, False, repr(error)

    f, s = problem.fun(x), min(problem.fun(x0) - f_best, max(1.0, abs(f_best)))
    floor, is_minimum = (f_best, True) if f <= f_best + 1e-6 * s else _descend(problem, x)
    solved = bool(is_minimum and f <= floor + 1e-6 * s)
    reached = (calls for calls, value in meter.values if value <= floor + 1e-6 * s)
    cost = next(reached) if solved else np.inf
    false_success = bool(success and not f - floor < 1e-3 * s)
    return Trial(
        solved, success, false_success, cost, meter.calls.total(), (f - f_best) / s, message
    )


@cache
def _load(name: str) -> Any:
    return s2mpj_load(name)


def _descend(problem: Any, x: np.ndarray) -> tuple[float, bool]:
    """How low an exact trust-region method gets from x, and whether that is a strict minimum.

    Only ours takes bounds, so without them SciPy's goes first, as an independent check.
    """
    derivatives = {"jac": problem.grad, "hess": problem.hess, "method": "trust-exact"}
    if np.isinf([problem.xl, problem.xu]).all():
        with suppress(ValueError, np.linalg.LinAlgError):
            options = {"gtol": 0.0, "maxiter": 200}
            x = scipy.optimize.minimize(problem.fun, x, options=options, **derivatives).x
    bounds = scipy.optimize.Bounds(problem.xl, problem.xu)
    result = numopt.minimize(problem.fun, x, bounds=bounds, options={"maxiter": 200}, **derivatives)
    free = (problem.xl < result.x) & (result.x < problem.xu)
    H, g = problem.hess(result.x)[np.ix_(free, free)], problem.grad(result.x)[free]
    if not np.isfinite(H).all():
        return result.fun, False
    values, vectors = np.linalg.eigh(H)
    largest = abs(values).max(initial=1e-300)
    decrement = np.sum((g @ vectors) ** 2 / np.maximum(abs(values), 1e-16 * largest))
    is_flat = decrement <= 1e-9 * max(1.0, abs(result.fun))
    return result.fun, bool(is_flat and values.min(initial=0.0) >= -1e-10 * largest)
