"""`curve_fit`, and `fit`, which returns the same fit with its report."""

import math
import re
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import OptimizeWarning

from numopt.api import arguments
from numopt.api.bounds import box_of, checked_start, ends_of_interval
from numopt.api.fit_run import Settings, as_fit, solve, status_code
from numopt.backend import (
    Array,
    Operator,
    all_finite,
    any_of,
    as_matrix,
    copy,
    is_array,
    like,
    namespace,
)
from numopt.box import Box
from numopt.derivatives import checked_matrix
from numopt.fitting import (
    Fit,
    Observations,
    default_start,
    error_bars,
    in_units_of_data,
    observations,
    parameter_names,
)
from numopt.fitting.observations import at_data, floats
from numopt.options import check_range
from numopt.problems import Residuals
from numopt.verdict import Outcome, Status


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
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Fit ``f(xdata, *p)`` to `ydata` by least squares, and return p with its covariance.

    Parameters
    ----------
    f : callable
    xdata : array_like or object
        Numbers become doubles. Any other object is passed on as it is.
    ydata : array_like, shape (m,)
        Masked points, here or in `xdata` or `sigma`, are left out.
    p0 : array_like, shape (n,), optional
        The start. Default: 1, the middle of a finite interval, or 1 inside a single bound.
    sigma : float or array_like, shape (m,) or (m, m), optional
        The standard deviations of `ydata`, or its covariance matrix.
    absolute_sigma : bool
        Whether `sigma` is in the units of `ydata`. Otherwise the residuals set its scale.
    check_finite : bool, optional
        Whether to refuse NaN and infinity in the data; by default, unless they are omitted.
    bounds : (lower, upper) or Bounds
        They hold for every evaluation, and equal bounds fix a parameter.
    method : {"lm", "trf", "dogbox", "gauss-newton"}, optional
    jac : callable or {"2-point", "3-point", "cs"}, optional
        ``jac(xdata, *p)``, of shape (m, n).
    full_output : bool
        Whether to return `infodict`, `mesg` and `ier` as well.
    nan_policy : {None, "raise", "omit"}
    **kwargs
        Those of `least_squares`, and SciPy's `maxfev`, `epsfcn`, `diag`, `col_deriv` and `factor`.

    Returns
    -------
    popt : Array, shape (n,)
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
    data, x0, box = _read(f, xdata, ydata, p0, sigma, check_finite, bounds, nan_policy)
    result, J, outcome = _fit(f, data, x0, p0 is not None, absolute_sigma, box, method, jac, kwargs)
    if not full_output:
        return result.x, result.cov
    xp, (m, n) = namespace(result.x), J.shape
    Q, R = xp.linalg.qr(as_matrix(J, result.x))
    fjac = xp.zeros((n, m), dtype=R.dtype, device=R.device)  # MINPACK's layout of R
    fjac[:, : min(m, n)] = R.T
    info = {"nfev": result.nfev, "fvec": result.residuals, "fjac": fjac}
    info |= {"ipvt": np.arange(n), "qtf": result.residuals @ Q}
    return result.x, result.cov, info, result.message, status_code(outcome)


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
    **kwargs: Any,
) -> Fit:
    """`curve_fit`, returning a `Fit`: named parameters, error bars, a report and a band.

    Examples
    --------
    >>> fit(lambda t, level, slope: level + slope * t, [0, 1, 2, 3], [1.0, 3.1, 4.9, 7.0])
    level = 1.030 ± 0.079
    slope = 1.980 ± 0.042
    correlation of level and slope: -0.802
    reduced chi-square: 0.009 (4 points, 2 degrees of freedom)
    """
    data, x0, box = _read(f, xdata, ydata, p0, sigma, check_finite, bounds, nan_policy)
    data = data._replace(x=copy(data.x) if is_array(data.x) else data.x, y=copy(data.y))
    return _fit(f, data, x0, p0 is not None, absolute_sigma, box, method, jac, kwargs)[0]


def _read(
    f: Callable[..., Any],
    xdata: Any,
    ydata: Any,
    p0: Any,
    sigma: Any,
    check_finite: bool | None,
    bounds: Any,
    nan_policy: str | None,
) -> tuple[Observations, Array, Box | None]:
    """The data, the start and the bounds."""
    given = np.ones(len(parameter_names(f))) if p0 is None else p0
    x0 = like(arguments.starting_point(given, "p0"), floats("ydata", ydata))
    box = box_of(ends_of_interval(bounds), x0)
    x0 = default_start(box.lower, box.upper) if p0 is None and box else x0
    x0 = checked_start("p0", x0, box)

    def at_start(xdata: Any) -> Any:
        return at_data(f, xdata)(x0)

    return observations(xdata, ydata, sigma, check_finite, nan_policy, at_start), x0, box


def _fit(
    f: Callable[..., Any],
    data: Observations,
    x0: Array,
    has_start: bool,
    absolute_sigma: bool,
    box: Box | None,
    method: str | None,
    jac: Any,
    kwargs: dict[str, Any],
) -> tuple[Fit, Operator, Outcome]:
    method, n = method.lower() if isinstance(method, str) else method, x0.shape[0]
    if data.y.shape[0] < n and box is None and method in (None, "lm"):
        raise TypeError(f"{n} parameters cannot be fitted to {data.y.shape[0]} data points")
    settings, max_calls = _settings(method, box, kwargs)
    model = at_data(f, data.whole_x)
    with np.errstate(all="ignore"):
        residuals = Residuals(model, x0, box, data.whole_y, data.whiten)
        shows_units = has_start and any_of(x0 != 1)
        has_outliers = shows_units and settings.loss != "linear"  # They may dwarf a good start.
        if max_calls > 2 * n + 4 and not has_outliers:
            x0 = in_units_of_data(residuals, shows_units)
        if x0 is not residuals.x0:
            spent, residuals = residuals.calls, Residuals(model, x0, box, data.whole_y, data.whiten)
            residuals.calls += spent
    residuals.max_calls = max_calls
    if not all_finite(residuals.first):
        raise NotFound(
            "Optimal parameters not found: the residuals are not finite at the start "
            f"{_listed(f, x0)}. Pass a p0 where the model is finite, and check the data for NaN."
        )
    if callable(jac):
        jac = _weighted_jacobian(at_data(jac, data.whole_x), data, kwargs.get("col_deriv"))
    objective, state, outcome = solve(residuals, jac, settings)
    outcome = as_fit(outcome, objective, state.x)
    if outcome.status != Status.CONVERGED:
        names = parameter_names(f, n)
        cause = re.sub(r"x\[(\d+)\]", lambda match: names[int(match[1])], outcome.message)
        raise RuntimeError(
            f"Optimal parameters not found: {cause} It ended at {_listed(f, state.x)}."
        )
    with np.errstate(all="ignore"):
        cov, dof, undetermined = error_bars(objective, state.x, absolute_sigma, outcome.level_along)
    if undetermined:
        _warn_of([parameter_names(f, n)[i] for i in undetermined], dof > 0 or absolute_sigma)
    r, chi2, source = residuals(state.x), 2 * state.fun, objective.derivatives
    result = Fit(
        f, data, state.x, cov, r, chi2, dof, absolute_sigma, box, residuals.calls, outcome.message,
        source.name, source.why_not_recorded,
    )  # fmt: skip
    return result, objective.jacobian(state.x), outcome


def _warn_of(undetermined: list[str], has_noise: bool) -> None:
    cause = (
        "the data do not determine" if has_noise else "no points are left to estimate the noise in"
    )
    warnings.warn(
        f"Covariance of the parameters could not be estimated: {cause} {', '.join(undetermined)}.",
        OptimizeWarning,
        stacklevel=4,
    )


class NotFound(RuntimeError, ValueError):
    """A start that is not finite. SciPy raises either class for it, depending on the method."""


def _weighted_jacobian(
    jac: Callable[[Array], Any], data: Observations, is_transposed: bool | None
) -> Callable[[Array], Operator]:
    def weighted(p: Array) -> Operator:
        shape = data.whole_y.shape[0], p.shape[0]
        J = checked_matrix(jac(p), shape[::-1] if is_transposed else shape, p, "jac")
        J = J.T if is_transposed else J
        return data.whiten.rows_of(J) if data.whiten else J

    return weighted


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


def _listed(f: Callable[..., Any], p: Array) -> str:
    names = parameter_names(f, p.shape[0])
    return ", ".join(f"{name} = {float(p[i]):.6g}" for i, name in enumerate(names))
