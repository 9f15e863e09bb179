"""From the arguments of `minimize` to a run that is ready to start."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from numopt import loops, methods, models
from numopt.api import arguments, conventions
from numopt.backend import Array, check_dense_fits, cholesky, copy, like, norm
from numopt.box import Box, inside
from numopt.driver import Run
from numopt.methods import Method
from numopt.objectives import (
    Objective,
    OutOfBudget,
    Rescaled,
    Residuals,
    Smooth,
    SumOfSquares,
    natural_units,
)
from numopt.objectives.base import checked_vector
from numopt.objectives.jacobians import Differenced, Given
from numopt.options import check_range, choose
from numopt.state import States
from numopt.steps import Step
from numopt.verdict import Judge

DENSE_DEFAULT_LIMIT = 500  # variables up to which the default method keeps a matrix
_RUN_OPTIONS = {"maxiter", "maxfev", "maxtime", "safeguards", "history", "progress", "step"}
_IN_USERS_UNITS = {
    "hess_inv0",
    "preconditioner",
    "step",
    "initial_trust_radius",
    "max_trust_radius",
}


@dataclass(frozen=True)
class Problem:
    """A checked call of `minimize`."""

    run: Run
    objective: Objective
    method: Method
    convention: str  # the method whose options and result fields the caller expects
    options: Mapping[str, Any]
    units: Array  # the models of the run are in the variables x / units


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
    box, n = arguments.box(bounds, x), x.shape[0]
    args = arguments.as_tuple(args)
    strategy, hess = (hess, None) if hasattr(hess, "get_matrix") else (None, hess)
    hess, hessp = arguments.derivative("hess", hess), arguments.derivative("hessp", hessp)

    if method is None:
        row = _default(n, hess, hessp, box is not None)
        convention = "bfgs" if bounds is None else "l-bfgs-b"
    else:
        row = method if isinstance(method, Method) else choose("method", method, methods.BY_NAME)
        convention = row.name
    options = conventions.translate(convention, options or {}, tol)
    known = row.option_names | _RUN_OPTIONS | conventions.accepted_options(convention)
    arguments.warn_of_unknown(options, known)
    options = {name: value for name, value in options.items() if name in known}
    row = _customised(row, strategy, options.get("step"))
    arguments.check_honours_bounds(row, box, methods.METHODS)
    _check_suitable(row, x, options)
    if options.get("safeguards") is False:
        options = {**row.unguarded, **options}

    objective: Objective
    if row.needs == "residuals":
        objective = _residual_form(fun, inside(box, x), args, box, row.name)
    else:
        if jac is not True and arguments.derivative("jac", jac) is None and jac != "cs":
            rough = row.needs in ("gradient", "inverse") and jac != "3-point"
            jac = "2-point" if rough else "3-point"
        steps = conventions.difference_steps(options)
        objective = Smooth(fun, x, args, jac, hess, hessp, box, steps)

    x = objective.x0  # inside the bounds
    f = objective.value(x)  # no cap can leave the result without this value
    objective.max_nfev = _limit(options, "maxfev", math.inf, least=1)
    if isinstance(objective, SumOfSquares):  # here, differences count too
        objective.function.max_calls = objective.max_nfev - 1
    objective.deadline = time.monotonic() + _limit(options, "maxtime", math.inf)
    budget, judge = row.defaults.get("maxiter", 1000), None
    if row.needs != "values":
        budget = max(budget, 200 * n)
        has_matrix = row.needs == "matrix" and objective.has_hessian
        judge = Judge(objective, conventions.tolerance(convention, options, box), has_matrix)
    maxiter = _limit(options, "maxiter", budget)
    rescales = method is None and not _IN_USERS_UNITS & options.keys()
    loop, units = _assemble(row, objective, options, f, rescales)
    if options.get("safeguards", probes):
        run = Run(loop, x, maxiter, judge, "hasten" if row.accelerated else "rescue")
    else:
        run = Run(loop, x, maxiter, judge, "judge" if probes else "never")
    run.state = run.best = run.state._replace(fun=f)
    return Problem(run, objective, row, convention, options, units)


def _default(n: int, hess: Any, hessp: Any, bounded: bool) -> Method:
    small = n <= DENSE_DEFAULT_LIMIT
    if hess or hessp:
        return methods.BY_NAME["trust-exact" if hess and small else "trust-krylov"]
    return methods.BY_NAME["bfgs" if small and not bounded else "l-bfgs-b"]


def _assemble(
    row: Method, objective: Objective, options: Mapping[str, Any], f: float, rescales: bool
) -> tuple[Callable[[Array], States], Array]:
    """The method's loop, and the units that it works in. `f` is the value at the start."""
    if rescales:
        with suppress(OutOfBudget):  # the run will meet the same cap, and report it
            units = natural_units(objective.x0, f, objective.gradient(objective.x0))
            rescaled = Rescaled(objective, units)
            return partial(_in_users_units, row.assemble(rescaled, options), rescaled), units
    return row.assemble(objective, options), 1.0


def _in_users_units(loop: Callable[[Array], States], rescaled: Rescaled, x: Array) -> States:
    """Run a loop in the rescaled variables, and translate its states back."""
    states, units = loop(rescaled.to_z(x)), rescaled.units
    while True:
        try:
            state = next(states)
        except StopIteration as end:
            return str(end.value)
        step = state.step._replace(p=units * state.step.p) if state.step else None
        yield state._replace(x=rescaled.to_x(state.x), jac=state.jac / units, step=step)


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


def _check_suitable(row: Method, x: Array, options: Mapping[str, Any]) -> None:
    n = x.shape[0]
    if row.needs in ("matrix", "inverse"):
        other = "trust-ncg" if row.needs == "matrix" else "l-bfgs-b"
        check_dense_fits(n, n, f"use the method {other!r}, which needs no matrix")
    if "hess_inv0" in options:
        start = like(options["hess_inv0"], x)
        if start.shape != (n, n) or cholesky(start) is None:
            raise ValueError(f"hess_inv0 must be a positive definite {n} × {n} matrix")
    if not isinstance(options.get("preconditioner", ""), str):
        arguments.square_operator("preconditioner", options["preconditioner"], n)


def _limit(options: Mapping[str, Any], name: str, default: float, least: float = 0) -> float:
    limit = options.get(name, default)
    check_range(name, limit, least)
    return limit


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

    residuals = Residuals(scaled(fun.residuals), x)
    has_jacobian = hasattr(fun, "jacobian")
    J = Given(residuals, scaled(fun.jacobian), box) if has_jacobian else Differenced(residuals, box)
    objective = SumOfSquares(residuals, J, x, box)
    f, squares = float(fun(copy(x), *args)), objective.value(x)
    if abs(f - squares) > 1e-5 * squares:
        raise ValueError(f"fun(x0) is {f:g}, but the sum of its squared residuals is {squares:g}")
    return objective
