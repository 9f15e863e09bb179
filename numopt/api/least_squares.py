"""`least_squares`."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from scipy.optimize import OptimizeResult

from numopt.api import arguments
from numopt.api.bounds import box_of, checked_start, ends_of_interval
from numopt.api.fit_run import Settings, optimality, solve, status_code, summarise
from numopt.api.inverse_hessian import InverseArray
from numopt.api.outcomes import carrying_result
from numopt.api.structure import Structure
from numopt.backend import all_finite, is_sparse, namespace
from numopt.backend.operators import MAX_DENSE_ENTRIES
from numopt.fitting.covariance import Deferred
from numopt.observers import Recorder
from numopt.problems import Residuals
from numopt.verdict import Status


def least_squares(
    fun: Callable[..., Any],
    x0: Any,
    jac: Any = None,
    bounds: Any = (-math.inf, math.inf),
    method: str = "lm",
    ftol: float | None = None,
    xtol: float | None = None,
    gtol: float | None = None,
    x_scale: Any = None,
    loss: str | Callable[..., Any] = "linear",
    f_scale: float = 1.0,
    diff_step: Any = None,
    tr_solver: str | None = None,
    tr_options: Mapping[str, Any] | None = None,
    jac_sparsity: Any = None,
    max_nfev: int | None = None,
    verbose: int = 0,
    args: tuple[Any, ...] = (),
    kwargs: Mapping[str, Any] | None = None,
    callback: Callable[..., Any] | None = None,
    workers: Any = None,
    *,
    options: Mapping[str, Any] | None = None,
) -> OptimizeResult:
    """Minimise ½‖r(x)‖², where ``fun(x, *args, **kwargs)`` returns the residuals r.

    Parameters
    ----------
    fun : callable
    x0 : array_like, shape (n,), or dict
        The start, which must lie within the bounds. A dict is as for `minimize`.
    jac : callable or {"2-point", "3-point", "cs"}, optional
        Returns the (m, n) Jacobian: dense, sparse or an operator. A string asks for finite
        differences. By default `fun` is recorded, unless the fit is too small to repay that.
    bounds : (lower, upper), Bounds or dict
        Scalars or arrays. They hold for every evaluation, and equal bounds fix a variable.
    method : {"lm", "trf", "dogbox", "gauss-newton"}
        "trf" and "dogbox" both select numopt's bounded trust-region Gauss-Newton method.
    ftol, xtol, gtol : float, optional
        Stop at this relative decrease of the cost, relative step, or largest gradient entry.
        By default the run goes on to working accuracy, whatever the units.
    x_scale : array_like or "jac", optional
        The size of a step in each variable. By default it follows from the Jacobian.
    loss : {"linear", "soft_l1", "huber", "cauchy", "arctan"} or callable
        ρ in the cost ½ΣC²ρ(r²/C²). A callable maps z to ρ, ρ′ and ρ″, in shape (3, m).
    f_scale : float
        C, the residual at which an outlier begins.
    diff_step : array_like, optional
        The relative step for differences. By default it adapts to the function.
    tr_solver, tr_options, workers
        Accepted for SciPy's sake. The form of the Jacobian chooses the linear solver.
    jac_sparsity : array_like or sparse matrix, shape (m, n), optional
        Where J may be nonzero. Differences then take few calls, and J is sparse.
    max_nfev : int, optional
        The most calls of `fun`, not counting those for differences. Default: 1000n.
    verbose : {0, 1, 2}
        1 prints the outcome, and 2 each iteration too.
    args : tuple
    kwargs : dict, optional
        Both are passed on to `fun` and `jac`.
    callback : callable, optional
        ``callback(x)`` or ``callback(intermediate_result)``. It may raise StopIteration.
    options : dict, optional
        ``history``, ``return_all``, ``noise_level`` and the method's own.

    Returns
    -------
    OptimizeResult
        `x`, `cost`, `fun`, `jac`, `grad`, `optimality`, `active_mask`, `nit`, `nfev`, `njev`,
        `success`, `message` and `status`: 1 converged, 2 `ftol`, 3 `xtol`, 0 out of evaluations,
        -1 stalled or not finite, -2 stopped by the callback. `derivatives`, `why_not_recorded`
        and `nfail` are as for `minimize`. `cov` is the covariance of `x`, (JᵀJ)⁻¹ times
        2·cost / (m - rank J), and is computed when it is first used.

    Examples
    --------
    >>> t = np.arange(5.0)
    >>> least_squares(lambda p: p[0] * np.exp(-p[1] * t) - 3 / 2**t, [1.0, 1.0]).x.round(6)
    array([3.      , 0.693147])
    """
    if isinstance(x0, Mapping):
        structure = Structure(x0)
        with carrying_result(lambda error: structure.in_result(getattr(error, "result", None))):
            result = least_squares(
                structure.on_vectors(fun, "fun"), structure.start, structure.on_vectors(jac, "jac"),
                structure.ends(bounds) if isinstance(bounds, Mapping) else bounds,
                method, ftol, xtol, gtol, structure.flatten(x_scale, "x_scale"), loss, f_scale,
                diff_step, tr_solver, tr_options, jac_sparsity, max_nfev, verbose, args, kwargs,
                structure.callback(callback), workers, options=options,
            )  # fmt: skip
        return structure.in_result(result)

    x = arguments.starting_point(x0)
    box = box_of(ends_of_interval(bounds), x)
    x = checked_start("x0", x, box)
    options = dict(options or {})
    recorder = Recorder({name: options.pop(name, False) for name in ("history", "return_all")})
    settings = Settings(
        method, ftol, xtol, gtol, x_scale, loss, f_scale, diff_step, tr_solver, tr_options,
        jac_sparsity, max_nfev, verbose, callback, workers, options,
    )  # fmt: skip
    residuals = Residuals(arguments.bound(fun, args, kwargs), x, box)
    if not all_finite(residuals.first):
        raise ValueError("the residuals are not finite at x0; check the data for NaN or infinity")
    jac = arguments.bound(jac, args, kwargs)
    objective, state, outcome = solve(residuals, jac, settings, recorder.observers)
    xp, x = namespace(x), state.x
    state = state._replace(jac=objective.gradient(x))  # A cap may have struck before the first.
    at_lower, at_upper = (x <= box.lower, x >= box.upper) if box else (x < x, x < x)
    J = objective.reweighted(x, objective.jacobian(x))
    is_minimum, error = outcome.status == Status.CONVERGED, objective.derivatives.rough_error
    covariance = Deferred(J, x, state.fun, box, error, is_minimum)
    # A recording may have found J to be sparse, but the caller expects an array if one fits.
    if (
        is_sparse(J)
        and not jac
        and jac_sparsity is None
        and math.prod(J.shape) <= MAX_DENSE_ENTRIES
    ):
        J = J.toarray()
    result = summarise(objective, state)
    result.update(
        jac=J,
        cov=InverseArray(covariance),
        grad=state.jac,
        optimality=optimality(state, box),
        active_mask=xp.where(at_lower, -1, xp.astype(at_upper, xp.int64)),
        njev=objective.derivatives.counts.jacobians,
        success=is_minimum,
        status=status_code(outcome),
        message=outcome.message,
        **recorder.fields(),
    )
    return result
