"""From the arguments of `minimize` to a run that is ready to start."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from numopt import loops, methods, models
from numopt.api import arguments, conventions
from numopt.api.bounds import box_of, ends_of_pairs
from numopt.api.default import IN_USERS_UNITS, default_loop, default_method
from numopt.api.sources import derivatives_of
from numopt.backend import Array, check_dense_fits, cholesky, copy, like, norm
from numopt.box import Box
from numopt.derivatives import checked_vector
from numopt.driver import Run
from numopt.methods import Method
from numopt.options import check_range, choose
from numopt.problems import Objective, Residuals, ScalarFunction, Smooth, SumOfSquares
from numopt.problems.function import Function
from numopt.steps import Step
from numopt.verdict import Judge

RUN_OPTIONS = {"maxiter", "maxfev", "maxtime", "noise_level"}
RUN_OPTIONS |= {"safeguards", "history", "progress", "step"}


@dataclass(frozen=True)
class Problem:
    """A checked call of `minimize`."""

    run: Run
    objective: Objective
    method: Method
    convention: str  # the method whose options and result fields the caller expects
    options: Mapping[str, Any]
    is_rescaled: bool  # whether the models of the run are in other units than the user's


def prepare(
    fun: Callable[..., Any],
    x0: Any,
    args: Any,
    method: str | Method | None,
    jac: Any,
    hess: Any,
    hessp: Any,
    bounds: Any,
    tol: float | None,
    options: Mapping[str, Any] | None,
    probes: bool,
) -> Problem:
    """Check the arguments and assemble the run. `probes` says whether to probe by default."""
    x = arguments.starting_point(x0)
    box, n = box_of(ends_of_pairs(bounds), x), x.shape[0]
    args = arguments.as_tuple(args)
    strategy, hess = (hess, None) if hasattr(hess, "get_matrix") else (None, hess)
    asks_for_differences = isinstance(hess, str)
    hess, hessp = arguments.derivative("hess", hess), arguments.derivative("hessp", hessp)

    if method is None:
        row = default_method(n, hess, hessp, box is not None)
        convention = "bfgs" if bounds is None else "l-bfgs-b"
    else:
        row = method if isinstance(method, Method) else choose("method", method, methods.BY_NAME)
        convention = row.name
    options = conventions.translate(convention, options or {}, tol)
    known = row.option_names | RUN_OPTIONS | conventions.accepted_options(convention)
    arguments.warn_of_unknown(options, known)
    options = {name: value for name, value in options.items() if name in known}
    row = _customised(row, strategy, options.get("step"))
    arguments.check_honours_bounds(row, box, methods.METHODS)
    _check_suitable(row, x, options, has_hessian=hess is not None)
    if options.get("safeguards") is False:
        options = {**row.unguarded, **options}

    objective: Objective
    if row.needs == "residuals":
        objective = _residual_form(fun, x, args, box, row.name)
        set_caps(objective.function, options)
    else:
        function = ScalarFunction(arguments.bound(fun, args), x, box, gives_gradient=jac is True)
        set_caps(function, options)
        needs_second = row.needs in ("products", "matrix") and not (hess or hessp or strategy)
        is_central = jac == "3-point" or row.needs not in ("gradient", "inverse")
        derivatives = derivatives_of(
            function,
            "2-point" if row.needs == "values" and jac is not True else arguments.bound(jac, args),
            is_central,
            conventions.difference_steps(options),
            records_second=needs_second and not asks_for_differences,
        )
        second = arguments.bound(hess, args), arguments.bound(hessp, args)
        objective = Smooth(function, derivatives, *second, limit(options, "noise_level", 0.0))
        if row.needs in ("products", "matrix"):
            objective.serve_newton(is_factorized=row.needs == "matrix")

    budget, judge = row.defaults.get("maxiter", 1000), None
    if row.needs != "values":
        budget = max(budget, 200 * n)
        tolerance = conventions.tolerance(convention, options, box)
        judge = Judge(objective, tolerance)
    maxiter = limit(options, "maxiter", budget)
    is_rescaled = method is None and not IN_USERS_UNITS & options.keys()
    loop = (
        default_loop(row, objective, options) if is_rescaled else row.assemble(objective, options)
    )
    if options.get("safeguards", probes):
        run = Run(loop, objective.x0, maxiter, judge, "accelerate" if row.accelerated else "rescue")
    else:
        run = Run(loop, objective.x0, maxiter, judge, "judge" if probes else "none")
    # No cap can leave the result without this value.
    run.state = run.best = run.state._replace(fun=objective.value(objective.x0))
    return Problem(run, objective, row, convention, options, is_rescaled)


def _customised(row: Method, strategy: Any, step: Callable[..., Any] | None) -> Method:
    """The row with the user's own source of curvature, or own step."""
    if strategy is not None and row.model is models.hessian_model:
        row = replace(row, model=partial(models.strategy_model, strategy))
    if step is None:
        return row

    def checked_step(model: models.Model, *radius_or_damping: float) -> Step:
        result = step(model, *radius_or_damping)
        if isinstance(result, Step):
            return result
        p = checked_vector(result, model.g, "step")
        at_edge = row.loop is loops.trust_region and norm(p) >= 0.99 * radius_or_damping[0]
        return Step(p, model.value(p), "custom", 1, on_boundary=at_edge)

    if row.loop in (loops.fixed_rule, loops.evolution):
        raise ValueError(f"the method {row.name!r} has no quadratic model for a step to work on")
    return replace(row, step=checked_step)


def _check_suitable(row: Method, x: Array, options: Mapping[str, Any], has_hessian: bool) -> None:
    n = x.shape[0]
    if row.needs == "inverse" or (row.needs == "matrix" and not has_hessian):  # It may be sparse.
        other = "trust-ncg" if row.needs == "matrix" else "l-bfgs-b"
        check_dense_fits(n, n, f"use the method {other!r}, which needs no matrix")
    if "hess_inv0" in options:
        start = like(options["hess_inv0"], x)
        if start.shape != (n, n) or cholesky(start) is None:
            raise ValueError(f"hess_inv0 must be a positive definite {n} × {n} matrix")
    if not isinstance(options.get("preconditioner", ""), str):
        arguments.square_operator("preconditioner", options["preconditioner"], n)


def set_caps(function: Function, options: Mapping[str, Any]) -> None:
    """Apply the options that cap the evaluations and the time."""
    function.max_calls = limit(options, "maxfev", math.inf, least=1)
    function.deadline = time.monotonic() + limit(options, "maxtime", math.inf)


def limit(options: Mapping[str, Any], name: str, default: float, least: float = 0) -> float:
    """A checked option that bounds something."""
    value = options.get(name, default)
    check_range(name, value, least)
    return value


def _residual_form(
    fun: Any, x: Array, args: tuple[Any, ...], box: Box | None, name: str
) -> SumOfSquares:
    """f = Σ rⱼ² as half a sum of squares."""
    if not hasattr(fun, "residuals"):
        raise ValueError(
            f"the method {name!r} needs residuals: call least_squares, or give fun a "
            "residuals(x) attribute, as those in numopt.functions have"
        )

    def scaled(function: Callable[..., Any]) -> Callable[[Array], Array]:
        return lambda x: math.sqrt(2) * function(x, *args)

    residuals = Residuals(scaled(fun.residuals), x, box)
    jac = scaled(fun.jacobian) if hasattr(fun, "jacobian") else None
    objective = SumOfSquares(residuals, derivatives_of(residuals, jac))
    f, squares = float(fun(copy(residuals.x0), *args)), objective.value(residuals.x0)
    residuals.calls += 1
    if abs(f - squares) > 1e-5 * squares:
        raise ValueError(f"fun(x0) is {f:g}, but the sum of its squared residuals is {squares:g}")
    return objective
