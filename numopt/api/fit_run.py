"""From the settings that `least_squares` and `curve_fit` share to a finished run."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from numopt import methods
from numopt.api import arguments
from numopt.api.outcomes import carrying_result, provenance, with_failures
from numopt.api.sources import derivatives_of
from numopt.backend import Array, all_finite, copy, dot, is_sparse, like, max_abs, namespace, norm
from numopt.box import Box
from numopt.derivatives import Derivatives
from numopt.derivatives.check import contradicts
from numopt.derivatives.noise import Noise
from numopt.driver import Help, Observer, Run
from numopt.observers import observer_for
from numopt.options import check_range, choose
from numopt.problems import Objective, Residuals, SumOfSquares
from numopt.problems.losses import LOSSES, Loss
from numopt.result import Result
from numopt.state import State
from numopt.verdict import Judge, Outcome, Status, Tolerance
from numopt.verdict.outcome import INTERRUPTED, settled

METHODS = {name: row for name, row in methods.BY_NAME.items() if row.needs == "residuals"}
# A whole fit by differences is quicker than a recording, if its Jacobian is smaller than this.
FEW_PARAMETERS, FEW_ENTRIES = 10, 100_000

_WRONG_JACOBIAN = "The likely cause: jac disagrees with differences of the residuals."
_SUCCESS_CODES = {None: 1, "gtol": 1, "ftol": 2, "xtol": 3}
_FAILURE_CODES = {Status.OUT_OF_BUDGET: 0, Status.STOPPED: -2}


class Settings(NamedTuple):
    """The arguments of `least_squares` that say how to solve."""

    method: str = "lm"
    ftol: float | None = None
    xtol: float | None = None
    gtol: float | None = None
    x_scale: Any = None
    loss: Any = "linear"
    f_scale: float = 1.0
    diff_step: Any = None
    tr_solver: str | None = None
    tr_options: Mapping[str, Any] | None = None
    jac_sparsity: Any = None
    max_nfev: int | None = None
    verbose: int = 0
    callback: Callable[..., Any] | None = None
    workers: Any = None
    options: Mapping[str, Any] | None = None


def solve(
    residuals: Residuals,
    jac: Any,
    settings: Settings,
    observe: Callable[[SumOfSquares], Iterable[Observer | None]] = lambda _: (),
) -> tuple[SumOfSquares, State, Outcome]:
    """The objective, the last state and the outcome."""
    x0, box = residuals.x0, residuals.box
    row, options = choose("method", settings.method, METHODS), dict(settings.options or ())
    noise = _noise(residuals, options.pop("noise_level", None))
    if options:
        arguments.warn_of_unknown(options, row.option_names)
    arguments.check_honours_bounds(row, box, METHODS.values())
    if settings.tr_solver is not None:
        choose("tr_solver", settings.tr_solver, {"exact": None, "lsmr": None})
    if settings.verbose not in (0, 1, 2):
        raise ValueError(f"verbose must be 0, 1 or 2, not {settings.verbose!r}")
    if not (
        settings.x_scale is None or isinstance(settings.x_scale, str) and settings.x_scale == "jac"
    ):
        options["scaling"] = _positive("x_scale", settings.x_scale, x0)

    objective = SumOfSquares(
        residuals, _derivatives(residuals, jac, settings), _loss(settings), noise
    )
    max_nfev = 1000 * x0.shape[0] if settings.max_nfev is None else settings.max_nfev
    check_range("max_nfev", max_nfev, 1)
    if callable(jac):  # There are no differences to leave out of the count.
        residuals.max_calls = min(residuals.max_calls, max_nfev)
    residuals.max_trials = max_nfev
    judge = Judge(objective, _tolerance(settings, box))
    help: Help = "rescue" if row.name == "gauss-newton" else "accelerate"
    run = Run(row.assemble(objective, options), x0, math.inf, judge, help)
    run.state = run.best = run.state._replace(fun=objective.value(x0))

    def interrupted(_: BaseException) -> Result:
        best = summarise(objective, run.best._replace(nit=run.state.nit))
        return Result(best, success=False, status=-2, message=INTERRUPTED.message)

    printer = _print_iteration if settings.verbose == 2 else None
    report = observer_for(settings.callback, partial(summarise, objective))
    # A trial that overflows is only a rejected step.
    with carrying_result(interrupted), np.errstate(all="ignore"):
        outcome = with_failures(run.finish(printer, *observe(objective), report), objective)
    is_capped = outcome.status == Status.OUT_OF_BUDGET and settings.max_nfev is not None
    has_failed = outcome.status in (Status.OUT_OF_BUDGET, Status.STALLED) and not is_capped
    residuals.lift_caps()
    if has_failed and callable(jac) and _contradicts_jacobian(objective, run.state.x):
        outcome = outcome._replace(message=f"{outcome.message} {_WRONG_JACOBIAN}")
    if settings.verbose:
        print(f"{outcome.message}\nCost {run.state.fun:.9g} after {objective.nfev} evaluations.")
    return objective, run.state, outcome


def summarise(objective: SumOfSquares, state: State) -> Result:
    """What a callback sees, and what a result begins with."""
    x, r = copy(state.x), copy(objective.function(state.x))
    return Result(
        x=x, fun=r, cost=state.fun, nit=state.nit, nfev=objective.nfev, **provenance(objective)
    )


def as_fit(outcome: Outcome, objective: Objective, x: Array) -> Outcome:
    """A curve fit that has run out onto a plateau returns, with that parameter undetermined.

    One that started there has learnt nothing, and still fails.
    """
    if outcome.level_along is None:
        return outcome
    sizes = objective.scale.sizes(x)
    direction, path = outcome.level_along / sizes, (x - objective.x0) / sizes
    has_moved = abs(dot(direction, path)) > 0.01 * norm(direction)
    return settled(outcome.level_along) if has_moved else outcome


def has_settled(outcome: Outcome) -> bool:
    """Whether the cost has stopped falling, even if a parameter is left undetermined."""
    return outcome.status == Status.CONVERGED or outcome.level_along is not None


def status_code(outcome: Outcome) -> int:
    """The status of `least_squares`, which is positive on success."""
    if outcome.status == Status.CONVERGED:
        return _SUCCESS_CODES[outcome.tolerance]
    return _FAILURE_CODES.get(outcome.status, -1)


def _contradicts_jacobian(objective: SumOfSquares, x: Array) -> bool:
    J, sizes = objective.jacobian(x), objective.scale.sizes(x)
    return contradicts(
        objective.function, lambda p: J @ p, x, sizes, objective.box, objective.precision
    )


def _derivatives(residuals: Residuals, jac: Any, settings: Settings) -> Derivatives:
    x0, own_steps, pattern = residuals.x0, None, settings.jac_sparsity
    if settings.diff_step is not None:
        ratios = _positive("diff_step", settings.diff_step, x0)

        def own_steps(x: Array) -> Array:
            return ratios * residuals.scale.local(x)

    if pattern is not None:
        pattern = pattern if is_sparse(pattern) else np.atleast_2d(pattern)
        shape = residuals.first.shape[0], x0.shape[0]
        if pattern.shape != shape:
            raise ValueError(f"jac_sparsity has shape {pattern.shape}, but J has shape {shape}")
    n = x0.shape[0]
    is_tiny = n < FEW_PARAMETERS and n * residuals.first.shape[0] <= FEW_ENTRIES
    if is_tiny and jac is None and settings.diff_step is None and pattern is None:
        source = derivatives_of(residuals, "2-point")
        source.why_not_recorded = "the fit is too small to repay a recording"
        return source
    return derivatives_of(residuals, jac, own_steps=own_steps, pattern=pattern)


def _noise(residuals: Residuals, level: float | None) -> Noise | None:
    """Samples of the noise in the residuals, if each value of the function is off by `level`."""
    if not level:
        return None
    check_range("noise_level", level, 0, 1e300)
    shape = (residuals.first if residuals.data is None else residuals.data).shape
    samples = like(np.random.default_rng(0).choice([-level, level], (3, *shape)), residuals.x0)
    samples = residuals.whiten(samples) if residuals.whiten else samples
    return Noise(list(namespace(samples).unstack(samples)))


def _loss(settings: Settings) -> Loss | None:
    rho = settings.loss if callable(settings.loss) else choose("loss", settings.loss, LOSSES)
    if rho is None:
        return None
    check_range("f_scale", settings.f_scale, 1e-150, 1e150)
    return Loss(rho, float(settings.f_scale))


def _positive(name: str, value: Any, x: Array) -> Array:
    try:
        values = like(value, x) + 0 * x
    except (TypeError, ValueError):
        values = -abs(x)
    if values.shape != x.shape or not (all_finite(values) and namespace(x).all(values > 0)):
        raise ValueError(f"{name} must be a positive number, or {x.shape[0]} of them: {value!r}")
    return values


def _print_iteration(state: State) -> None:
    if state.nit == 0:
        print(f"{'iteration':>9} {'cost':>16} {'step':>10} {'gradient':>10}")
    if state.accepted:
        step = f"{norm(state.step.p):.2e}" if state.step else ""
        print(f"{state.nit:>9} {state.fun:>16.9e} {step:>10} {max_abs(state.jac):>10.2e}")


def optimality(state: State, box: Box | None) -> float:
    """The largest entry of the gradient, leaving out those whose descent a bound blocks."""
    g = state.jac
    return max_abs(namespace(g).where(box.blocks(state.x, -g), 0.0, g) if box else g)


def _tolerance(settings: Settings, box: Box | None) -> Tolerance | None:
    ftol, xtol, gtol = settings.ftol, settings.xtol, settings.gtol
    if ftol is None and xtol is None and gtol is None:
        return None
    for name, value in ("ftol", ftol), ("xtol", xtol), ("gtol", gtol):
        check_range(name, value or 0, 0)

    def met(previous: State | None, state: State) -> str | None:
        if gtol and optimality(state, box) < gtol:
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
