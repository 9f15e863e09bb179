"""`mle`."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import Bounds

from numopt.api import arguments, named
from numopt.api.bounds import ends_of_pairs
from numopt.api.fit_run import as_fit, has_settled
from numopt.api.outcomes import with_failures
from numopt.api.problem import Problem, prepare
from numopt.api.structure import Structure
from numopt.backend import Array, copy, to_numpy
from numopt.box import Box
from numopt.fitting import Estimate
from numopt.fitting.information import inverse_information
from numopt.fitting.profile import Refitted
from numopt.options import check_range
from numopt.problems import Smooth
from numopt.problems.function import DOMAIN_ERRORS
from numopt.problems.layout import Layout, Leaf
from numopt.verdict import Outcome, Status


def mle(
    nll: Callable[..., Any],
    p0: Any,
    args: Any = (),
    bounds: Any = None,
    fixed: Any = (),
    *,
    nobs: int | None = None,
    options: Mapping[str, Any] | None = None,
) -> Estimate:
    """Maximise a likelihood, and estimate the errors from its Hessian.

    Parameters
    ----------
    nll : callable
        ``nll(p, *args)`` is the negative log-likelihood, not twice it. p has the form of `p0`.
    p0 : dict or array_like, shape (n,)
        The start. A dict may hold numbers, arrays and further dicts.
    args : tuple
        Passed on to `nll`.
    bounds : dict of (lower, upper), sequence of such pairs, or Bounds, optional
        They hold for every evaluation. None leaves an end open.
    fixed : sequence of str or int
        The parameters that stay at `p0`: names, entries such as "centre[2]", or indices.
    nobs : int, optional
        The number of observations, which the BIC needs.
    options : dict, optional
        ``maxiter``, ``maxfev``, ``maxtime`` and ``noise_level``, as in `minimize`.

    Returns
    -------
    Estimate
        An error is infinite if the data do not determine its parameter, or press it against a
        bound. An `OptimizeWarning` then names it.

    Raises
    ------
    RuntimeError
        If no maximum was found. The message says why.

    Examples
    --------
    >>> def nll(p, t):
    ...     return np.sum(t / p["tau"] + np.log(p["tau"]))
    >>> found = mle(nll, {"tau": 1.0}, np.array([0.5, 1.0, 2.5, 4.0]), {"tau": (0, None)})
    >>> found
    tau = 2.0 ± 1.0
    log-likelihood: -6.773 (AIC 15.55)
    >>> np.round(found.interval("tau"), 2)
    array([0.86, 6.44])
    """
    if isinstance(p0, Mapping):
        structure = Structure(p0, "p0")
        x0, layout = structure.start, Layout(structure.leaves)
    else:
        x0 = arguments.starting_point(p0, "p0")
        layout = Layout([Leaf((), x0.shape, slice(0, x0.shape[0]))])
    if nobs is not None:
        check_range("nobs", nobs, 1)
    by_name = isinstance(bounds, Mapping)
    ends = named.ends_by_name(bounds, layout) if by_name else ends_of_pairs(bounds)
    x0, box = named.start_and_box(x0, ends, fixed, lambda: layout)
    cost = partial(_cost, nll, layout, arguments.as_tuple(args))

    with np.errstate(all="ignore"):  # A trial that overflows is only a rejected step.
        problem = _prepared(cost, x0, box, options)
        objective = problem.objective
        assert isinstance(objective, Smooth)
        objective.serve_newton(is_factorized=False)
        if not math.isfinite(first := objective.value(objective.x0)):
            raise named.NotFound(
                f"Optimal parameters not found: nll is {first} at the start "
                f"{named.with_values(layout, x0)}. Pass a p0 at which every observation is "
                "possible, and check the data for NaN."
            )
        outcome, x = _finished(problem), problem.run.state.x
        if outcome.status != Status.CONVERGED:
            raise named.not_found(outcome.message, layout, x)
        objective.function.lift_caps()
        cov, rank, undetermined, pressed = inverse_information(objective, x, outcome.level_along)
    named.warn_of(named.UNDETERMINED, undetermined, lambda: layout, depth=1)
    named.warn_of(named.PRESSED, pressed, lambda: layout, depth=1)
    source = objective.derivatives
    return Estimate(
        x, cov, objective.value(x), rank, nobs, box, objective.nfev, outcome.message,
        source.name, source.why_not_recorded, layout, partial(_refit, cost, options),
    )  # fmt: skip


def _cost(nll: Callable[..., Any], layout: Layout, args: tuple[Any, ...], x: Array) -> Any:
    value = nll(layout.unflatten(x), *args)
    if math.prod(getattr(value, "shape", ())) != 1:
        raise TypeError(f"nll must return one number, not shape {value.shape}; return their sum")
    return value


def _prepared(
    cost: Callable[[Array], Any], x0: Array, box: Box | None, options: Mapping[str, Any] | None
) -> Problem:
    bounds = box and Bounds(to_numpy(box.lower), to_numpy(box.upper))
    return prepare(cost, x0, (), None, None, None, None, bounds, None, options, probes=True)


def _finished(problem: Problem) -> Outcome:
    outcome = with_failures(problem.run.finish(), problem.objective)
    return as_fit(outcome, problem.objective, problem.run.state.x)


@np.errstate(all="ignore")
def _refit(
    cost: Callable[[Array], Any], options: Mapping[str, Any] | None, x0: Array, box: Box
) -> Refitted:
    try:
        first = float(np.reshape(to_numpy(cost(copy(x0))), ()))
    except DOMAIN_ERRORS:
        first = math.inf
    if not math.isfinite(first) or (box.lower == box.upper).all():
        return Refitted(x0, first if math.isfinite(first) else math.inf, True)
    problem = _prepared(cost, x0, box, options)
    outcome, state = _finished(problem), problem.run.state
    return Refitted(state.x, state.fun, has_settled(outcome))
