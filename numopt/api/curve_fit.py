"""`curve_fit`, and `fit`, which returns the same fit with its report."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from numopt.api import arguments, named
from numopt.api.bounds import ends_of_interval
from numopt.api.fit_run import Settings, as_fit, has_settled, solve, status_code
from numopt.api.sources import derivatives_of
from numopt.api.structure import Structure
from numopt.backend import Array, all_finite, any_of, as_matrix, copy, like, namespace
from numopt.box import Box
from numopt.fitting import (
    Fit,
    default_start,
    error_bars,
    in_units_of_data,
    observations,
    parameter_names,
)
from numopt.fitting.curve import Curve
from numopt.fitting.form import is_complex
from numopt.fitting.information import Information, inverse_information
from numopt.fitting.observations import at_data, floats
from numopt.fitting.profile import Refitted
from numopt.options import check_range, choose
from numopt.problems import Residuals, ScalarFunction, Smooth, SumOfSquares
from numopt.problems.function import DOMAIN_ERRORS
from numopt.problems.layout import Layout
from numopt.verdict import Outcome, Status

IS_POISSON = {"gaussian": False, "poisson": True}


class Solved(NamedTuple):
    """The end of a fit."""

    x: Array
    cov: Array
    dof: int
    objective: SumOfSquares
    outcome: Outcome
    settings: Settings


def curve_fit(
    f: Callable[..., Any],
    xdata: Any,
    ydata: Any,
    p0: Any = None,
    sigma: Any = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = (-math.inf, math.inf),
    method: str | None = None,
    jac: Any = None,
    *,
    full_output: bool = False,
    nan_policy: str | None = None,
    fixed: Any = (),
    noise: str = "gaussian",
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Fit ``f(xdata, *p)`` to `ydata` by least squares, and return p with its covariance.

    Parameters
    ----------
    f : callable
    xdata : array_like or object
        Numbers become doubles. Any other object is passed on as it is.
    ydata : array_like
        Real or complex, in any shape, which the model returns too. Masked points, here or in
        `xdata` or `sigma`, are left out.
    p0 : array_like, shape (n,), or dict, optional
        The start. Default: 1, the middle of a finite interval, or 1 inside a single bound.
        A dict of numbers and arrays names the parameters, and `f` gets them as keywords.
    sigma : float or array_like, optional
        The standard deviations of `ydata`, or the (m, m) covariance matrix of its m numbers.
    absolute_sigma : bool
        Whether `sigma` is in the units of `ydata`. Otherwise the residuals set its scale.
    check_finite : bool, optional
        Whether to refuse NaN and infinity in the data; by default, unless they are omitted.
    bounds : (lower, upper), Bounds, or dict of (lower, upper) by name
        They hold for every evaluation, and equal bounds fix a parameter.
    method : {"lm", "trf", "dogbox", "gauss-newton"}, optional
    jac : callable or {"2-point", "3-point", "cs"}, optional
        ``jac(xdata, *p)``, of shape (m, n).
    full_output : bool
        Whether to return `infodict`, `mesg` and `ier` as well.
    nan_policy : {None, "raise", "omit"}
    fixed : sequence of str
        The parameters that stay at `p0`: names, or entries such as "centre[2]".
    noise : {"gaussian", "poisson"}
        With "poisson", `ydata` are counts, `f` gives their means, and the likelihood is maximised.
    **kwargs
        Those of `least_squares`, and SciPy's `maxfev`, `epsfcn`, `diag`, `col_deriv` and `factor`.
        `noise_level` is the error of the model's own values, as from a simulation.

    Returns
    -------
    popt : Array, shape (n,), or dict
        In the form of `p0`.
    pcov : Array, shape (n, n)
        Infinite for a parameter that the data do not determine, which an `OptimizeWarning` names.

    Raises
    ------
    RuntimeError
        If no minimum was found. The message says why.

    Examples
    --------
    >>> popt, pcov = curve_fit(lambda t, a, b: a + b * t, [0, 1, 2, 3], [1.0, 3.1, 4.9, 7.0])
    >>> popt.round(6), np.sqrt(np.diag(pcov)).round(4)
    (array([1.03, 1.98]), array([0.0794, 0.0424]))
    """
    curve, x0, box = _read(
        f, xdata, ydata, p0, sigma, check_finite, bounds, nan_policy, fixed, noise
    )
    x, cov, _, objective, outcome, _ = _fit(
        curve, x0, p0 is not None, absolute_sigma, box, method, jac, kwargs
    )
    popt = curve.keywords.unflatten(x) if curve.keywords else x
    if not full_output:
        return popt, cov
    r, J = objective.function(x), objective.jacobian(x)
    xp, (m, n) = namespace(x), J.shape
    Q, R = xp.linalg.qr(as_matrix(J, x))
    fjac = xp.zeros((n, m), dtype=R.dtype, device=R.device)  # MINPACK's layout of R
    fjac[:, : min(m, n)] = R.T
    info = {"nfev": objective.function.calls, "fvec": r, "fjac": fjac}
    info |= {"ipvt": np.arange(n), "qtf": r @ Q}
    return popt, cov, info, outcome.message, status_code(outcome)


def fit(
    f: Callable[..., Any],
    xdata: Any,
    ydata: Any,
    p0: Any = None,
    sigma: Any = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = (-math.inf, math.inf),
    method: str | None = None,
    jac: Any = None,
    *,
    nan_policy: str | None = None,
    fixed: Any = (),
    noise: str = "gaussian",
    **kwargs: Any,
) -> Fit:
    """`curve_fit`, returning a `Fit`: named parameters, error bars, intervals and a report.

    Parameters
    ----------
    f, xdata, ydata, p0, sigma, absolute_sigma, check_finite, bounds, method, jac
    nan_policy, fixed, noise, **kwargs
        As in `curve_fit`.

    Returns
    -------
    Fit

    Examples
    --------
    >>> fit(lambda t, level, slope: level + slope * t, [0, 1, 2, 3], [1.0, 3.1, 4.9, 7.0])
    level = 1.030 ± 0.079
    slope = 1.980 ± 0.042
    correlation of level and slope: -0.802
    reduced chi-square: 0.009 (4 points, 2 degrees of freedom)
    """
    curve, x0, box = _read(
        f, xdata, ydata, p0, sigma, check_finite, bounds, nan_policy, fixed, noise
    )
    curve = curve._replace(data=curve.data.copied())
    x, cov, dof, objective, outcome, settings = _fit(
        curve, x0, p0 is not None, absolute_sigma, box, method, jac, kwargs
    )
    data, source, r = curve.data, objective.derivatives, objective.function(x)
    # The fits of a profile are silent and run to the end, however this one was capped.
    quiet = Settings(jac_sparsity=settings.jac_sparsity, diff_step=settings.diff_step)
    quiet = quiet._replace(options={"noise_level": (settings.options or {}).get("noise_level")})
    return Fit(
        x, cov, objective.value(x), r.shape[0] - dof, r.shape[0], box, objective.function.calls,
        outcome.message, source.name, source.why_not_recorded, _layout(f, curve.keywords, x),
        None if objective.loss else partial(_refit, curve, quiet),
        f, data, data.form.restored(r, data.used) if data.form else r,
        absolute_sigma or curve.is_poisson, noise, curve.keywords is not None,
    )  # fmt: skip


def _read(
    f: Callable[..., Any],
    xdata: Any,
    ydata: Any,
    p0: Any,
    sigma: Any,
    check_finite: bool | None,
    bounds: Any,
    nan_policy: str | None,
    fixed: Any,
    noise: str,
) -> tuple[Curve, Array, Box | None]:
    """The model with its data, the start and the bounds."""
    given, keywords = np.ones(len(parameter_names(f))) if p0 is None else p0, None
    if isinstance(p0, Mapping):
        structure = Structure(p0, "p0")
        given, keywords = structure.start, Layout(structure.leaves)
    y = floats("ydata", ydata, may_be_complex=True)
    x0 = like(arguments.starting_point(given, "p0"), y.real if is_complex(y) else y)
    layout = partial(_layout, f, keywords, x0)
    by_name = isinstance(bounds, Mapping)
    ends = named.ends_by_name(bounds, layout()) if by_name else ends_of_interval(bounds)
    x0, box = named.start_and_box(x0, ends, fixed, layout, default_start if p0 is None else None)

    def at_start(xdata: Any) -> Any:
        return at_data(f, xdata, keywords)(copy(x0))

    data = observations(xdata, ydata, sigma, check_finite, nan_policy, at_start)
    if is_poisson := choose("noise", noise, IS_POISSON):
        if sigma is not None:
            raise ValueError(
                "Poisson noise takes no sigma, since the mean of a count sets its error"
            )
        if is_complex(y) or any_of(data.y < 0):
            raise ValueError(
                "with Poisson noise, ydata must be counts, which are real and not negative; "
                "put a background into the model rather than subtracting it"
            )
    return Curve(f, keywords, data, is_poisson), x0, box


def _layout(f: Callable[..., Any], keywords: Layout | None, x: Array) -> Layout:
    return keywords or Layout.of_numbers(parameter_names(f, x.shape[0]))


def _fit(
    curve: Curve,
    x0: Array,
    has_start: bool,
    absolute_sigma: bool,
    box: Box | None,
    method: str | None,
    jac: Any,
    kwargs: dict[str, Any],
) -> Solved:
    method, n = method.lower() if isinstance(method, str) else method, x0.shape[0]
    m, layout = curve.data.y.shape[0], partial(_layout, curve.f, curve.keywords, x0)
    if m < n and box is None and method in (None, "lm"):
        raise TypeError(f"{n} parameters cannot be fitted to {m} data points")
    settings, max_calls = _settings(method, box, kwargs)
    if curve.is_poisson and settings.loss != "linear":
        raise ValueError("a robust loss cannot be combined with Poisson noise")
    if curve.keywords:
        structure = Structure(curve.keywords.unflatten(x0))
        x_scale = structure.flatten(settings.x_scale, "x_scale")
        settings = settings._replace(
            x_scale=x_scale, callback=structure.callback(settings.callback)
        )
    shows_units = has_start and any_of(x0 != 1)
    has_outliers = shows_units and settings.loss != "linear"  # They may dwarf a good start.
    residuals = _started(curve, x0, box, shows_units, max_calls > 2 * n + 4 and not has_outliers)
    residuals.max_calls = max_calls
    if not all_finite(residuals.first):
        raise named.NotFound(
            "Optimal parameters not found: the residuals are not finite at the start "
            f"{named.with_values(layout(), residuals.x0)}. Pass a p0 where the model is "
            f"{'positive' if curve.is_poisson else 'finite'}, and check the data for NaN."
        )
    jac = curve.jacobian(jac, bool(kwargs.get("col_deriv"))) if callable(jac) else jac
    objective, state, outcome = solve(residuals, jac, settings)
    outcome = as_fit(outcome, objective, state.x)
    if outcome.status != Status.CONVERGED:
        raise named.not_found(outcome.message, layout(), state.x)
    if curve.is_poisson:
        cov, rank, undetermined, pressed = _information(curve, objective, state.x, outcome, jac)
        dof, cause = m - rank, named.UNDETERMINED
        named.warn_of(named.PRESSED, pressed, layout, depth=2)
    else:
        with np.errstate(all="ignore"):
            cov, dof, undetermined = error_bars(
                objective, state.x, absolute_sigma, outcome.level_along
            )
        cause = named.UNDETERMINED if dof > 0 or absolute_sigma else named.NO_NOISE
    named.warn_of(cause, undetermined, layout, depth=2)
    return Solved(state.x, cov, dof, objective, outcome, settings)


@np.errstate(all="ignore")
def _started(
    curve: Curve, x0: Array, box: Box | None, shows_units: bool, may_rescale: bool
) -> Residuals:
    """The residuals, from a start that suits the units of the data."""
    differences = curve.differences(x0, box)
    x0 = in_units_of_data(differences, shows_units, curve.keywords) if may_rescale else x0
    if may_rescale and x0 is not differences.x0:
        spent, differences = differences.calls, curve.differences(x0, box)
        differences.calls += spent
    return curve.residuals(differences)


@np.errstate(all="ignore")
def _information(
    curve: Curve, squares: SumOfSquares, x: Array, outcome: Outcome, jac: Any
) -> Information:
    """From the Hessian of the Poisson likelihood, which is far from JᵀJ where counts are low."""
    cost = ScalarFunction(curve.poisson_cost(), x, squares.box)
    cost.scale, cost.known = squares.scale, cost.known._replace(precision=squares.precision)
    likelihood = Smooth(cost, derivatives_of(cost, "3-point" if isinstance(jac, str) else None))
    likelihood.serve_newton(is_factorized=False)
    information = inverse_information(likelihood, cost.x0, outcome.level_along)
    squares.function.calls += cost.calls
    return information


@np.errstate(all="ignore")
def _refit(curve: Curve, settings: Settings, x0: Array, box: Box) -> Refitted:
    try:
        residuals = curve.residuals(curve.differences(x0, box))
    except DOMAIN_ERRORS:
        return Refitted(x0, math.inf, True)
    first = float(residuals.first @ residuals.first) / 2
    if not math.isfinite(first) or not any_of(box.lower < box.upper):
        return Refitted(x0, first if math.isfinite(first) else math.inf, True)
    _, state, outcome = solve(residuals, None, settings)
    return Refitted(state.x, state.fun, has_settled(outcome))


def _settings(
    method: str | None, box: Box | None, kwargs: dict[str, Any]
) -> tuple[Settings, float]:
    """The settings of `least_squares`, from those of MINPACK too; and the cap on all calls."""
    if "args" in kwargs:
        raise ValueError("curve_fit takes no args; bind them with a lambda or functools.partial")
    given = {k: v for k, v in kwargs.items() if k not in ("col_deriv", "factor")}
    max_calls = math.inf
    if maxfev := given.pop("maxfev", None):
        check_range("maxfev", maxfev, 1)
        counts_differences = method == "lm" or (method is None and box is None)
        max_calls, given["max_nfev"] = maxfev if counts_differences else math.inf, maxfev
    if noise_level := given.pop("noise_level", None):
        given["options"] = {**(given.get("options") or {}), "noise_level": noise_level}
    if epsfcn := given.pop("epsfcn", None):
        given["diff_step"] = max(epsfcn, 2e-16) ** 0.5
    if (diag := given.pop("diag", None)) is not None:
        given["x_scale"] = 1 / np.asarray(diag, float)
    if unknown := given.keys() - Settings._fields:
        raise TypeError(f"curve_fit got unexpected keyword arguments: {', '.join(sorted(unknown))}")
    return Settings(method or "lm", **given), max_calls
