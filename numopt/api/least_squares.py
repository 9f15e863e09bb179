"""`least_squares`."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from numopt import methods
from numopt.api import arguments
from numopt.backend import Array, all_finite, copy, max_abs, namespace, norm
from numopt.driver import Run
from numopt.objectives import SumOfSquares
from numopt.observers import observer_for
from numopt.options import check_range, choose
from numopt.state import State
from numopt.verdict import Judge, Outcome, Status, Tolerance

_METHODS = {name: row for name, row in methods.BY_NAME.items() if row.needs == "residuals"}
_SUCCESS_CODES = {None: 1, "gtol": 1, "ftol": 2, "xtol": 3}
_FAILURE_CODES = {Status.OUT_OF_BUDGET: 0, Status.STOPPED: -2}


def least_squares(
    fun: Callable[..., Any],
    x0: Any,
    jac: Any = "2-point",
    bounds: Any = (-math.inf, math.inf),
    method: str = "lm",
    ftol: float | None = None,
    xtol: float | None = None,
    gtol: float | None = None,
    *,
    max_nfev: int | None = None,
    args: tuple[Any, ...] = (),
    kwargs: Mapping[str, Any] | None = None,
    callback: Callable[..., Any] | None = None,
    options: Mapping[str, Any] | None = None,
) -> OptimizeResult:
    """Minimise ½‖r(x)‖², where ``fun(x, *args, **kwargs)`` returns the residuals r.

    Parameters
    ----------
    fun : callable
    x0 : array_like, shape (n,)
    jac : callable, optional
        Returns the (m, n) Jacobian: dense, sparse or an operator. Default: finite differences.
    bounds
        Finite bounds are refused, since no method honours them.
    method : {"lm", "gauss-newton"}
    ftol, xtol, gtol : float, optional
        Stop at this relative decrease of the cost, relative step, or largest gradient entry.
        By default the run goes on to working accuracy, whatever the units.
    max_nfev : int, optional
        The most calls of `fun`, not counting those for differences. Default: 1000n.
    callback : callable, optional
        ``callback(x)`` or ``callback(intermediate_result)``. It may raise StopIteration.
    options : dict, optional
        The method's own options.

    Returns
    -------
    OptimizeResult
        `x`, `cost`, `fun`, `jac`, `grad`, `optimality`, `active_mask`, `nit`, `nfev`, `njev`,
        `success`, `message` and `status`: 1 converged, 2 `ftol`, 3 `xtol`, 0 out of evaluations,
        -1 stalled or not finite, -2 stopped by the callback.

    Examples
    --------
    >>> t = np.arange(5.0)
    >>> least_squares(lambda p: p[0] * np.exp(-p[1] * t) - 3 / 2**t, [1.0, 1.0]).x.round(6)
    array([3.      , 0.693147])
    """
    x, row, options = (
        arguments.starting_point(x0),
        choose("method", method, _METHODS),
        options or {},
    )
    lower, upper = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
    if not (np.all(np.equal(lower, -math.inf)) and np.all(np.equal(upper, math.inf))):
        raise ValueError("no method honours finite bounds; change variables to remove them")
    arguments.warn_of_unknown(options, row.option_names)

    def bound(function: Callable[..., Any]) -> Callable[[Array], Any]:
        return lambda x: function(x, *args, **(kwargs or {}))

    jacobian = arguments.derivative("jac", jac)
    objective = SumOfSquares(bound(fun), x, bound(jacobian) if jacobian else None)
    if not all_finite(objective.residuals(x)):
        raise ValueError("the residuals are not finite at x0; check the data for NaN or infinity")
    objective.max_nfev = 1000 * x.shape[0] if max_nfev is None else max_nfev
    check_range("max_nfev", objective.max_nfev, 1)

    run = Run(
        row.assemble(objective, options),
        x,
        math.inf,
        Judge(objective, _tolerance(ftol, xtol, gtol)),
    )
    residuals, J = objective.residuals(x), objective.jacobian(x)

    def summarise(state: State) -> OptimizeResult:
        return OptimizeResult(
            x=copy(state.x), fun=copy(residuals), cost=state.fun, nit=state.nit, nfev=objective.nfev
        )

    report = observer_for(callback, summarise)

    def observe(state: State) -> None:
        nonlocal residuals, J
        if state.accepted:  # both are still cached, so this evaluates nothing
            residuals, J = objective.residuals(state.x), objective.jacobian(state.x)
        if report:
            report(state)

    outcome = run.finish(observe)
    result = summarise(run.state)
    result.update(
        jac=J,
        grad=run.state.jac,
        optimality=max_abs(run.state.jac),
        active_mask=namespace(x).zeros_like(x, dtype=namespace(x).int64),
        njev=objective.njev,
        success=outcome.status == Status.CONVERGED,
        status=_code(outcome),
        message=outcome.message,
    )
    return result


def _code(outcome: Outcome) -> int:
    if outcome.status == Status.CONVERGED:
        return _SUCCESS_CODES[outcome.tolerance]
    return _FAILURE_CODES.get(outcome.status, -1)


def _tolerance(ftol: float | None, xtol: float | None, gtol: float | None) -> Tolerance | None:
    if ftol is None and xtol is None and gtol is None:
        return None
    for name, value in ("ftol", ftol), ("xtol", xtol), ("gtol", gtol):
        check_range(name, value or 0, 0)

    def met(previous: State | None, state: State) -> str | None:
        if gtol and max_abs(state.jac) < gtol:
            return "gtol"
        if previous is None:
            return None
        trusted = state.rho is None or state.rho > 1 / 4  # else the step was poor, not the last
        if ftol and trusted and previous.fun - state.fun < ftol * previous.fun:
            return "ftol"
        if xtol and norm(state.x - previous.x) < xtol * (xtol + norm(state.x)):
            return "xtol"
        return None

    return met
