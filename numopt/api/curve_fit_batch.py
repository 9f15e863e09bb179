"""`curve_fit_batch`."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, OptimizeWarning

from numopt.api import arguments, batches
from numopt.api.batch_dask import fit_lazily, is_dask
from numopt.api.batch_data import Table
from numopt.api.batch_sources import Job
from numopt.api.bounds import box_of, checked_start, ends_of_interval
from numopt.backend import Array, any_of, copy, diagonal, like, namespace, to_numpy
from numopt.batch import BatchData, Budget, Fits, FusedFits, check_independent, solve
from numopt.batch.driver import Ending, Group, split
from numopt.batch.problems import select
from numopt.batch.recorded_model import RecordedModel, record_model, row_by_row
from numopt.box import Box
from numopt.fitting import default_start, parameter_names
from numopt.options import choose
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
    jac: Callable[..., Any] | str | None = None,
    *,
    noise: str = "gaussian",
    absolute_sigma: bool = False,
    nan_policy: str | None = None,
    max_nfev: int | None = None,
    maxtime: float | None = None,
    progress: bool | None = None,
    device: str | None = None,
) -> OptimizeResult:
    """Fit one model to each row of `ydata`, as a loop over `curve_fit` would.

    Parameters
    ----------
    f : callable
        The model as written for `curve_fit`. One that cannot be recorded gets parameters of shape
        (b, 1) and returns (b, m), and is refused if it mixes the rows.
    xdata : array_like
        Shared, or of shape (..., m) for each fit its own; (k, ..., m) for k predictors.
    ydata : array_like, shape (..., m)
        Masked points are left out. A Dask array gives lazy results.
    p0 : array_like, shape (n,) or (..., n), optional
    sigma : float or array_like, shape (m,), (..., 1), (..., m) or (m, m), optional
        Standard deviations, or a covariance matrix that all fits share.
    bounds : (lower, upper) or Bounds
        Each a number, or of shape (n,) or (..., n).
    jac : callable or "2-point", optional
        Called with parameters of shape (b, 1), and returns (b, m, n). "2-point" asks for
        differences. The default, a recording, is usually the quickest.
    noise : {"gaussian", "poisson"}
        With "poisson", `ydata` are counts, and each fit maximises their likelihood.
    absolute_sigma : bool
        As in `curve_fit`.
    nan_policy : {None, "raise", "omit"}
        By default a row with NaN fails, and affects no other.
    max_nfev : int, optional
        The most points that each fit may try, not counting differences. Default: 100n.
    maxtime : float, optional
        Seconds for the whole call; with Dask, for each block. Fits that are left get status 1.
    progress : bool, optional
        Whether to show a bar; by default on a terminal or in a notebook, after two seconds.
    device : {"cpu", "cuda"}, optional
        Where to move the data. By default the work is done where `ydata` is.

    Returns
    -------
    OptimizeResult
        `x` (..., n), `cov` (..., n, n), `cost`, `success` and `status` (...), a `message`,
        `derivatives` and `why_not_recorded`. The statuses are those of `minimize`. A fit that
        found no minimum has infinite variances, and one that could not start has NaN throughout.

    Examples
    --------
    >>> t = np.arange(5.0)
    >>> rows = [3 / 2**t, 5 / 4**t]
    >>> curve_fit_batch(lambda t, a, base: a / base**t, t, rows, [1.0, 1.5]).x.round(6)
    array([[3., 2.],
           [5., 4.]])
    """
    is_poisson = choose("noise", noise, {"gaussian": False, "poisson": True})
    lower, upper = ends_of_interval(bounds)
    given = {"xdata": xdata, "p0": p0, "sigma": sigma, "lower": lower, "upper": upper}
    fit = partial(_fit, f, jac, is_poisson, absolute_sigma, nan_policy, max_nfev, maxtime, device)
    if is_dask(ydata):
        n = len(parameter_names(f)) if p0 is None else (np.shape(p0) or (1,))[-1]
        in_stack = math.prod(ydata.shape[:-1])
        return fit_lazily(partial(fit, False, in_stack), ydata, n, **given)
    result = fit(progress, None, ydata=ydata, **given)
    _warn_of_undetermined(result, parameter_names(f, result.x.shape[-1]))
    return result


def _fit(
    f: Callable[..., Any],
    jac: Any,
    is_poisson: bool,
    absolute_sigma: bool,
    nan_policy: str | None,
    max_nfev: int | None,
    maxtime: float | None,
    device: str | None,
    progress: bool | None,
    in_stack: int | None,
    *,
    xdata: Any,
    ydata: Any,
    p0: Any,
    sigma: Any,
    lower: Any,
    upper: Any,
) -> OptimizeResult:
    """A whole batch or, if `in_stack` counts the fits of a Dask array, one block of that."""
    given = arguments.derivative("jac", jac)
    table = Table(f, given, xdata, ydata, sigma, nan_policy, device, is_poisson)
    count, sample = table.shape[0], table.prototype
    p0, lower, upper = (batches.flattened(value, table.leading) for value in (p0, lower, upper))
    start = np.ones(len(parameter_names(f))) if p0 is None else p0
    x0 = batches.per_problem("p0", start, count, sample)
    n, box = x0.shape[0], box_of((lower, upper), x0, count)
    if p0 is None and box:
        x0 = default_start(box.lower, box.upper)
    x0 = namespace(x0).broadcast_to(checked_start("p0", x0, box), (n, count))
    budget = batches.budget_of(max_nfev, 100 * n, maxtime)
    job = _FitJob(table, x0, box, budget, absolute_sigma or is_poisson, in_stack or count)
    new_result = partial(batches.empty_result, count, sample, x=(n,), cov=(n, n), cost=())
    source = "given" if given else "differences" if isinstance(jac, str) else "recorded"
    with batches.shaped_on_interrupt(table.leading):  # Dask has threads of its own.
        result = job.run(new_result, source, progress, may_use_threads=in_stack is None)
    return batches.reshaped(result, table.leading)


class _FitJob(Job):
    recorded: RecordedModel | None

    def __init__(
        self,
        table: Table,
        x0: Array,
        box: Box | None,
        budget: Budget,
        is_absolute: bool,
        total: int,
    ) -> None:
        super().__init__(x0, box, table.shape[1] + x0.shape[0] ** 2)
        self._table, self._budget, self._is_absolute, self._total = (
            table,
            budget,
            is_absolute,
            total,
        )

    def record(self, rows: Array, x: Array) -> RecordedModel:
        data = self._table.rows(rows[:1])
        return record_model(data.f, x, data.own_x, data.x, data.y.shape[1])

    def own_data(self, rows: Array) -> list[Array]:
        return [] if self._table.x_axis is None else self._table.rows(rows).own_x

    def fuse(self) -> bool:
        assert self.recorded
        table = self._table
        if table.whitener is None:  # It mixes the points, which a kernel takes one at a time.
            self.recorded.fuse(self.x0, self._total, table.is_weighted, table.is_poisson)
        return bool(self.recorded.kernels)

    def check_independent(self, x: Array) -> float:
        table, n, m = self._table, x.shape[0], self._table.shape[1]

        def call(function: Callable[..., Any], rows: Array, p: Array) -> Array:
            return table.rows(rows).call(function, p)

        if table.jac:
            check_independent("jac", partial(call, table.jac), (m, n), x, self.box, _JAC_REMEDY)
        model = partial(call, table.f)
        return check_independent("the model", model, (m,), x, self.box, _MODEL_REMEDY)

    def values(self, rows: Array, x: Array) -> Array:
        return self._table.rows(rows).call(self._table.f, x)

    def drop_derivatives(self) -> None:
        self._table.jac = None

    def call_row_by_row(self) -> None:
        self._table.f = row_by_row(self._table.f, self._table.x_axis)

    def solve(self, cut: slice) -> Iterator[batches.Piece]:
        x0, xp = copy(self.x0[:, cut]), namespace(self.x0)
        if self._budget.is_overdue:
            rows = xp.arange(x0.shape[1], device=x0.device)
            yield batches.Piece(rows, Status.OUT_OF_BUDGET, {"x": x0, "cov": _unknown(x0)})
            return
        data = replace(self._table.rows(cut), recorded=self.recorded)
        kind = FusedFits if self.recorded and self.recorded.kernels else Fits
        make = partial(kind, data, box=batches.box_at(self.box, cut), precision=self.precision)
        start = (problems := make(x0)).in_units_of_data(x0)
        for ending in solve(problems if start is x0 else make(start), start, self._budget):
            if ending.group.size:
                yield from self._with_covariance(ending, data)

    def _with_covariance(self, ending: Ending, data: BatchData) -> Iterator[batches.Piece]:
        group, status, is_regular = ending
        xp = namespace(group.x)

        def piece(group: Group, cov: Array, rank: Array) -> batches.Piece:
            problems, x, cost = group
            if not self._is_absolute:
                dof = select(data.points(), problems.rows) - rank
                # With no degree of freedom, nothing shows how noisy the data are.
                scaled = xp.where(dof > 0, cov * (2 * cost / dof), math.inf)
                cov = xp.where(xp.isinf(cov) | (cov == 0) & (dof <= 0), cov, scaled)
            return batches.Piece(problems.rows, status, {"x": x, "cost": cost, "cov": cov})

        if status != Status.CONVERGED:
            failed = batches.piece_of(ending, "cost")
            failed.fields.update({"cov": _unknown(group.x)} if failed.fields else {})
            yield failed
            return
        assert isinstance(group.problems, Fits)
        if is_regular:
            cov, is_accurate = group.problems.covariance(group.x)
            accurate, others = split(is_accurate)
            rank = like(xp.count_nonzero(diagonal(cov), axis=0), cov)
            yield piece(group.at(accurate), select(cov, accurate), select(rank, accurate))
            group = group.at(others)
        if group.size:
            assert isinstance(group.problems, Fits)
            yield piece(group, *group.problems.singular_covariance(group.x))


def _unknown(x: Array) -> Array:
    """The covariances of fits that found no minimum."""
    return namespace(x).full((x.shape[0], *x.shape), math.inf, dtype=x.dtype, device=x.device)


def _warn_of_undetermined(result: OptimizeResult, names: list[str]) -> None:
    xp = namespace(result.x)
    unknown = xp.isinf(xp.linalg.diagonal(result.cov)) & result.success[..., None]
    if any_of(unknown):
        counts = to_numpy(xp.count_nonzero(xp.reshape(unknown, (-1, len(names))), axis=0))
        listed = (f"{name} in {count}" for name, count in zip(names, counts, strict=True) if count)
        warnings.warn(
            f"The data do not determine {', '.join(listed)} of the fits, "
            "so the variance is infinite there.",
            OptimizeWarning,
            stacklevel=3,
        )
