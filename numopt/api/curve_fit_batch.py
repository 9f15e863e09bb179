"""`curve_fit_batch`."""

import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, OptimizeWarning

from numopt.api import arguments, batches
from numopt.api.batch_data import Table
from numopt.api.bounds import box_of, checked_start, ends_of_interval
from numopt.api.fit_run import Settings, as_fit, solve
from numopt.backend import Array, any_of, copy, like, namespace, to_numpy
from numopt.batch import BatchData, Fits, check_independent, solve_regular
from numopt.batch.problems import select
from numopt.box import Box
from numopt.fitting import default_start, error_bars, parameter_names
from numopt.options import check_count
from numopt.problems import Residuals
from numopt.problems.whitening import Whitening
from numopt.verdict import Status

_MODEL_REMEDY = (
    "It gets parameters of shape (b, 1) and must give (b, m), each row from its own parameters: "
    "write g.sum(axis=-1, keepdims=True) for g.sum(), and np.where for an if."
)
_JAC_REMEDY = (
    "It must give (b, m, n): write np.stack(np.broadcast_arrays(...), axis=-1), or leave jac out."
)


def curve_fit_batch(
    f: Callable[..., Any],
    xdata: Any,
    ydata: Any,
    p0: Any = None,
    sigma: Any = None,
    bounds: Any = (-math.inf, math.inf),
    jac: Callable[..., Any] | None = None,
    *,
    absolute_sigma: bool = False,
    nan_policy: str | None = None,
    max_nfev: int | None = None,
    progress: bool | None = None,
    device: str | None = None,
) -> OptimizeResult:
    """Fit one model to each row of `ydata`, as a loop over `curve_fit` would.

    Parameters
    ----------
    f : callable
        The model as written for `curve_fit`. Here its parameters have shape (b, 1), and it
        returns (b, m). One that mixes the rows is refused.
    xdata : array_like
        Shared, or of shape (B, m) for each fit its own; (k, B, m) for k predictors.
    ydata : array_like, shape (B, m)
        Masked points are left out.
    p0 : array_like, shape (n,) or (B, n), optional
    sigma : float or array_like, shape (m,), (B, 1), (B, m) or (m, m), optional
        Standard deviations, or a covariance matrix that all fits share.
    bounds : (lower, upper) or Bounds
        Each a number, or of shape (n,) or (B, n).
    jac : callable, optional
        Called as `f` is, and returns (b, m, n).
    absolute_sigma : bool
        As in `curve_fit`.
    nan_policy : {None, "raise", "omit"}
        By default a row with NaN fails, and affects no other.
    max_nfev : int, optional
        The most points that each fit may try, not counting differences. Default: 100n.
    progress : bool, optional
        Whether to show a bar; by default on a terminal or in a notebook, after two seconds.
    device : {"cpu", "cuda"}, optional
        Where to move the data. By default the work is done where `ydata` is.

    Returns
    -------
    OptimizeResult
        `x` (B, n), `cov` (B, n, n), `cost`, `success` and `status` (B,), and a `message`. The
        statuses are those of `minimize`. A failed fit has NaN in `cov`; one that could not start
        has NaN in `x` too.

    Examples
    --------
    >>> t = np.arange(5.0)
    >>> rows = [3 / 2**t, 5 / 4**t]
    >>> curve_fit_batch(lambda t, a, base: a / base**t, t, rows, [1.0, 1.5]).x.round(6)
    array([[3., 2.],
           [5., 4.]])
    """
    table = Table(f, arguments.derivative("jac", jac), xdata, ydata, sigma, nan_policy, device)
    (count, m), sample = table.shape, table.prototype
    start = np.ones(len(parameter_names(f))) if p0 is None else p0
    x0 = batches.per_problem("p0", start, count, sample)
    n, box = x0.shape[0], box_of(ends_of_interval(bounds), x0, count)
    if p0 is None and box:
        x0 = default_start(box.lower, box.upper)
    x0 = namespace(x0).broadcast_to(checked_start("p0", x0, box), (n, count))
    if max_nfev is not None:
        check_count("max_nfev", max_nfev)
    result = batches.empty_result(count, sample, x=(n,), cov=(n, n), cost=())

    def check(x: Array) -> float:
        def call(function: Callable[..., Any], rows: Array, p: Array) -> Array:
            return table.rows(rows).call(function, p)

        if table.jac:
            check_independent("jac", partial(call, table.jac), (m, n), x, box, _JAC_REMEDY)
        return check_independent("the model", partial(call, f), (m,), x, box, _MODEL_REMEDY)

    with np.errstate(all="ignore"), batches.chunks(result, m + n * n, progress) as chunks:
        precision = check(x0) if count else 0.0
        for cut, advance in chunks:
            part = Box(*batches.ends(box, cut, x0)) if box else None
            found = _solve_chunk(
                table.rows(cut),
                copy(x0[:, cut]),
                part,
                precision,
                absolute_sigma,
                max_nfev or 100 * n,
                advance,
            )
            batches.store(result, cut, found)
        if count:  # a model may mix rows only in some range of its parameters
            check(namespace(x0).where(result.success, result.x.T, x0))
    _warn_of_undetermined(result, parameter_names(f, n))
    return batches.finished(result)


def _solve_chunk(
    data: BatchData,
    x0: Array,
    box: Box | None,
    precision: float,
    absolute_sigma: bool,
    max_nfev: int,
    advance: Callable[[int], None],
) -> list[batches.Piece]:
    """Regular fits are solved together, and any others one by one."""
    xp, (n, count) = namespace(x0), x0.shape
    problems, pieces = Fits(data, x0, box, precision), []
    if n <= batches.most_together(has_gradient=False):
        (solved, x, cost), (spent, x_spent, cost_spent) = solve_regular(problems, x0, max_nfev)
        pieces.append(
            batches.Piece(spent.rows, Status.OUT_OF_BUDGET, {"x": x_spent, "cost": cost_spent})
        )
        assert isinstance(solved, Fits)
        if x.shape[1]:
            fixed = (
                xp.count_nonzero(solved.box.lower == solved.box.upper, axis=0) if solved.box else 0
            )
            dof = select(data.points(), solved.rows) - n + like(fixed, cost)
            cov = solved.covariance(x) * (1.0 if absolute_sigma else 2 * cost / dof)
            good = xp.nonzero(xp.all(xp.isfinite(cov), axis=(0, 1)))[0]
            rows, x, cov, cost = (select(a, good) for a in (solved.rows, x, cov, cost))
            pieces.append(batches.Piece(rows, Status.CONVERGED, {"x": x, "cov": cov, "cost": cost}))
    rest = batches.remaining(problems, x0, pieces)
    advance(count - len(rest))
    for row in rest:
        pieces.append(_solve_alone(data, row, x0, box, absolute_sigma, max_nfev))
        advance(1)
    return pieces


def _solve_alone(
    data: BatchData, row: int, x0: Array, box: Box | None, absolute_sigma: bool, max_nfev: int
) -> batches.Piece:
    xp, rows = namespace(x0), namespace(x0).asarray([row], device=x0.device)
    one, start = data.at(rows), copy(x0[:, row])
    used = xp.arange(one.y.shape[1], device=x0.device)
    used = xp.nonzero(one.weights[0, :] != 0)[0] if one.has_gaps else used

    def model(p: Array) -> Array:
        return xp.broadcast_to(one.call(one.f, p[:, None]), one.y.shape)[0, :]

    def jac(p: Array) -> Array:
        return xp.take(one.jacobian_rows(p[:, None])[:, :, 0].T, used, axis=0)

    weights = one.whitener if one.weights is None else xp.take(one.weights[0, :], used)
    whiten = Whitening(weights, used, one.y.shape[1])
    box = Box(box.lower[:, row], box.upper[:, row]) if box else None
    residuals = Residuals(model, start, box, one.y[0, :], whiten)
    objective, state, outcome = solve(
        residuals, jac if one.jac else "2-point", Settings(max_nfev=max_nfev)
    )
    outcome = as_fit(outcome, objective, state.x)
    fields = {"x": state.x, "cost": like(state.fun, start)}
    if outcome.status == Status.CONVERGED:
        fields["cov"] = error_bars(objective, state.x, absolute_sigma, outcome.level_along)[0]
    return batches.Piece(rows, outcome.status, {k: v[..., None] for k, v in fields.items()})


def _warn_of_undetermined(result: OptimizeResult, names: list[str]) -> None:
    xp = namespace(result.x)
    unknown = xp.isinf(xp.linalg.diagonal(result.cov))
    if any_of(unknown):
        counts = to_numpy(xp.count_nonzero(unknown, axis=0))
        listed = (f"{name} in {count}" for name, count in zip(names, counts, strict=True) if count)
        warnings.warn(
            f"The data do not determine {', '.join(listed)} of the fits, "
            "so the variance is infinite there.",
            OptimizeWarning,
            stacklevel=3,
        )
