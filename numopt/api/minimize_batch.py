"""`minimize_batch`."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from scipy.optimize import OptimizeResult

from numopt import methods
from numopt.api import arguments, batches
from numopt.api.batch_sources import Job
from numopt.api.bounds import box_of, ends_of_pairs
from numopt.api.minimize import minimize
from numopt.backend import (
    Array,
    as_array,
    check_together,
    copy,
    is_finite,
    like,
    namespace,
    to_device,
)
from numopt.batch import BatchFunction, Budget, Minima, check_independent, solve
from numopt.batch.recorded_function import RecordedFunction, record_function, row_by_row
from numopt.box import Box, inside
from numopt.fitting.observations import floats
from numopt.options import choose
from numopt.verdict import Status

# The variables up to which problems are solved together, each with its dense Hessian.
MOST_TOGETHER, MOST_TOGETHER_BY_DIFFERENCES = 100, 30
MOST_TRIALS = 1000  # for each problem, by default

_REMEDY = "It gets x of shape (b, n): write x[..., i] for x[i], and give every sum axis=-1."


def minimize_batch(
    fun: Callable[..., Any],
    x0: Any,
    jac: Callable[..., Any] | str | None = None,
    hess: Callable[..., Any] | None = None,
    args: Any = (),
    batch_args: Any = (),
    bounds: Any = None,
    method: str | methods.Method | None = None,
    *,
    max_nfev: int | None = None,
    maxtime: float | None = None,
    progress: bool | None = None,
    device: str | None = None,
) -> OptimizeResult:
    """Find a local minimum from each row of `x0`.

    Parameters
    ----------
    fun : callable
        ``fun(x, *args, *batch_args)``, as written for `minimize`. One that cannot be recorded maps
        x of shape (b, n) to (b,), and is refused if it mixes the rows.
    x0 : array_like, shape (..., n)
    jac, hess : callable, optional
        They get x of shape (b, n), and return (b, n) and (b, n, n). Without `jac`, `fun` is
        recorded; ``jac="2-point"`` asks for differences.
    args : tuple
        Shared by all problems.
    batch_args : tuple of arrays
        Each begins with the leading shape of `x0`, and is sliced with x.
    bounds : (lower, upper) pairs of shape (n, 2) or (..., n, 2), or Bounds, optional
    method : str or Method, optional
        By default, damped Newton steps on all problems at once. A method of `minimize` solves
        them one by one.
    max_nfev : int, optional
        The most points that each problem may try, not counting differences; by default 1000. With
        a `method`, it is that method's ``maxfev``.
    maxtime : float, optional
        Seconds for the whole call. Problems that are left get status 1.
    progress : bool, optional
        Whether to show a bar; by default on a terminal or in a notebook, after two seconds.
    device : {"cpu", "cuda"}, optional
        Where to move `x0` and `batch_args`. By default the work is done where `x0` is.

    Returns
    -------
    OptimizeResult
        `x` (..., n), `fun`, `success` and `status` (...), `derivatives` and `why_not_recorded`,
        which mean what they do in `minimize`, and a `message`. A problem that is not finite at its
        start has NaN in `x`.

    Examples
    --------
    >>> from numopt.functions import rastrigin
    >>> starts = np.random.default_rng(0).uniform(-3, 3, (500, 2))
    >>> result = minimize_batch(rastrigin, starts, rastrigin.grad, rastrigin.hess)
    >>> bool(result.success.all()), abs(result.x[result.fun.argmin()]).round(9)
    (True, array([0., 0.]))
    """
    starts = to_device(floats("x0", x0), device)
    if starts.ndim < 2 or starts.shape[-1] == 0:
        raise ValueError(
            f"x0 must have shape (B, n) or (..., n), a row for each problem, not {starts.shape}"
        )
    leading, n = starts.shape[:-1], starts.shape[-1]
    own = _batch_args(batch_args, starts, device)
    starts = namespace(starts).reshape(starts, (-1, n))
    lower, upper = (batches.flattened(end, leading) for end in ends_of_pairs(bounds))
    box = box_of((lower, upper), starts.T, starts.shape[0])
    if method is not None and not isinstance(method, methods.Method):
        method = choose("method", method, methods.BY_NAME)
    derivatives = arguments.derivative("jac", jac), arguments.derivative("hess", hess)
    function = BatchFunction(fun, *derivatives, arguments.as_tuple(args), own)
    budget = batches.budget_of(max_nfev, MOST_TRIALS, maxtime)
    job = _MinimumJob(function, inside(box, starts.T), box, budget, method, max_nfev)
    new_result = partial(batches.empty_result, starts.shape[0], starts, x=(n,), fun=())
    source = "given" if function.jac else "differences" if isinstance(jac, str) else "recorded"
    with batches.shaped_on_interrupt(leading):
        result = job.run(new_result, source, progress, method is None and n <= MOST_TOGETHER)
    return batches.reshaped(result, leading)


class _MinimumJob(Job):
    recorded: RecordedFunction | None

    def __init__(
        self,
        function: BatchFunction,
        x0: Array,
        box: Box | None,
        budget: Budget,
        method: methods.Method | None,
        max_nfev: int | None,
    ) -> None:
        super().__init__(x0, box, 4 * x0.shape[0] ** 2)
        self._function, self._budget, self._method = function, budget, method
        self._options = {"progress": False} | ({"maxfev": max_nfev} if max_nfev else {})

    @property
    def _is_together(self) -> bool:
        is_exact = self.recorded or self._function.jac
        most = MOST_TOGETHER if is_exact else MOST_TOGETHER_BY_DIFFERENCES
        return self._method is None and self.x0.shape[0] <= most

    def record(self, rows: Array, x: Array) -> RecordedFunction:
        function = self._function
        return record_function(function.fun, x, function.args, self.own_data(rows[:1]))

    def own_data(self, rows: Array) -> list[Array]:
        return list(self._function.at(rows).batch_args)

    def fuse(self) -> bool:
        assert self.recorded
        if self._is_together:
            self.recorded.fuse(self.x0, self.x0.shape[1])
        return bool(self.recorded.kernels)

    def check_independent(self, x: Array) -> float:
        function, n = self._function, x.shape[0]

        def call(given: Callable[..., Any], rows: Array, x: Array) -> Array:
            return function.at(rows).call(given, x)

        for name, given, shape in ("hess", function.hess, (n, n)), ("jac", function.jac, (n,)):
            if given:
                check_independent(name, partial(call, given), shape, x, self.box, _REMEDY)
        return check_independent("fun", partial(call, function.fun), (), x, self.box, _REMEDY)

    def values(self, rows: Array, x: Array) -> Array:
        return self._function.at(rows).call(self._function.fun, x)

    def drop_derivatives(self) -> None:
        self._function = replace(self._function, jac=None, hess=None)

    def call_row_by_row(self) -> None:
        function = self._function
        self._function = replace(function, fun=row_by_row(function.fun, len(function.args)))

    def solve(self, cut: slice) -> Iterator[batches.Piece]:
        xp, x0, box = namespace(self.x0), copy(self.x0[:, cut]), batches.box_at(self.box, cut)
        own = tuple(array[cut, ...] for array in self._function.batch_args)
        function = replace(self._function, batch_args=own, recorded=self.recorded)
        rows = xp.arange(x0.shape[1], device=x0.device)
        if self._budget.is_overdue:
            yield batches.Piece(rows, Status.OUT_OF_BUDGET, {"x": x0})
        elif self._is_together:
            for ending in solve(Minima(function, x0, box, self.precision), x0, self._budget):
                yield batches.piece_of(ending, "fun")
        else:
            for k in range(x0.shape[1]):
                one = slice(k, k + 1)
                alone = function.at(rows[one]), x0[:, k], batches.box_at(box, one)
                yield batches.Piece(rows[one], *self._solve_alone(*alone))

    def _solve_alone(
        self, function: BatchFunction, x0: Array, box: Box | None
    ) -> tuple[Status, dict[str, Array]]:
        def single(given: Callable[..., Any] | None, ndim: int) -> Any:
            return given and (lambda x: function.batch_last(given, x[:, None], ndim)[..., 0])

        fun, jac, hess = single(function.fun, 0), single(function.jac, 1), single(function.hess, 2)
        if self.recorded:
            (fun, jac), hess = self.recorded.alone(function.batch_args), None
        xp, seconds = namespace(x0), self._budget.deadline - time.monotonic()
        if not (is_finite(fun(x0)) and xp.all(xp.isfinite(x0))):
            return Status.NOT_FINITE, {}
        if seconds <= 0:
            return Status.OUT_OF_BUDGET, {"x": x0[:, None]}
        result = minimize(
            fun,
            x0,
            method=self._method,
            jac=jac or "2-point",
            hess=hess,
            bounds=box and xp.concat([box.lower, box.upper], axis=1),
            options=self._options | ({"maxtime": seconds} if is_finite(seconds) else {}),
        )
        return Status(result.status), {"x": result.x[:, None], "fun": like([result.fun], x0)}


def _batch_args(given: Any, x0: Array, device: str | None) -> tuple[Array, ...]:
    """Each with one first axis, which counts the problems."""
    leading, arrays = x0.shape[:-1], []
    for k, value in enumerate(arguments.as_tuple(given)):
        array = to_device(as_array(value), device)
        check_together(x0=x0, **{f"batch_args[{k}]": array})
        if array.shape[: len(leading)] != leading:
            raise ValueError(
                f"batch_args[{k}] has shape {array.shape}, but needs a row for each of the "
                f"{' × '.join(map(str, leading))} problems; pass what they share in args"
            )
        shape = math.prod(leading), *array.shape[len(leading) :]
        arrays.append(namespace(array).reshape(array, shape))
    return tuple(arrays)
