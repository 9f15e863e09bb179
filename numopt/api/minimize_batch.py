"""`minimize_batch`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from numopt import methods
from numopt.api import arguments, batches
from numopt.api.bounds import box_of, ends_of_pairs
from numopt.api.minimize import minimize
from numopt.backend import Array, as_array, check_together, copy, like, namespace, to_device
from numopt.batch import BatchFunction, Minima, check_independent, solve_regular
from numopt.box import Box, inside
from numopt.fitting.observations import floats
from numopt.options import choose
from numopt.verdict import Status

_REMEDY = "It gets x of shape (b, n): write x[..., i] for x[i], and give every sum axis=-1."


def minimize_batch(
    fun: Callable[..., Any],
    x0: Any,
    jac: Callable[..., Any] | None = None,
    hess: Callable[..., Any] | None = None,
    args: Any = (),
    batch_args: Any = (),
    bounds: Any = None,
    method: str | methods.Method | None = None,
    *,
    progress: bool | None = None,
    device: str | None = None,
) -> OptimizeResult:
    """Find a local minimum from each row of `x0`.

    Parameters
    ----------
    fun : callable
        ``fun(x, *args, *batch_args)`` maps x of shape (b, n) to (b,). One that mixes the rows is
        refused.
    x0 : array_like, shape (B, n)
    jac, hess : callable, optional
        Called as `fun` is, and return (b, n) and (b, n, n). Default: finite differences.
    args : tuple
        Shared by all problems.
    batch_args : tuple of arrays
        Each has one row per problem, and is sliced with x.
    bounds : (lower, upper) pairs of shape (n, 2) or (B, n, 2), or Bounds, optional
    method : str or Method, optional
        By default, damped Newton steps on all problems at once. A method of `minimize` solves
        them one by one.
    progress : bool, optional
        Whether to show a bar; by default on a terminal or in a notebook, after two seconds.
    device : {"cpu", "cuda"}, optional
        Where to move `x0` and `batch_args`. By default the work is done where `x0` is.

    Returns
    -------
    OptimizeResult
        `x` (B, n), `fun`, `success` and `status` (B,), which mean what they do in `minimize`, and a
        `message`. A problem that is not finite at its start has NaN in `x`.

    Examples
    --------
    >>> from numopt.functions import rastrigin
    >>> starts = np.random.default_rng(0).uniform(-3, 3, (500, 2))
    >>> result = minimize_batch(rastrigin, starts, rastrigin.grad, rastrigin.hess)
    >>> bool(result.success.all()), abs(result.x[result.fun.argmin()]).round(9)
    (True, array([0., 0.]))
    """
    starts = to_device(floats("x0", x0), device)
    if starts.ndim != 2 or starts.shape[1] == 0:
        raise ValueError(f"x0 must have shape (B, n), a row for each problem, not {starts.shape}")
    xp, (count, n) = namespace(starts), starts.shape
    box = box_of(ends_of_pairs(bounds), starts.T, count)
    x = inside(box, starts.T)
    if method is not None and not isinstance(method, methods.Method):
        method = choose("method", method, methods.BY_NAME)
    function = BatchFunction(
        fun,
        arguments.derivative("jac", jac),
        arguments.derivative("hess", hess),
        arguments.as_tuple(args),
        _batch_args(batch_args, starts, device),
    )
    result = batches.empty_result(count, starts, x=(n,), fun=())

    def check(x: Array) -> float:
        def call(given: Callable[..., Any], rows: Array, x: Array) -> Array:
            return function.at(rows).call(given, x)

        for name, given, shape in ("hess", function.hess, (n, n)), ("jac", function.jac, (n,)):
            if given:
                check_independent(name, partial(call, given), shape, x, box, _REMEDY)
        return check_independent("fun", partial(call, fun), (), x, box, _REMEDY)

    is_together = method is None and n <= batches.most_together(bool(function.jac))
    with np.errstate(all="ignore"), batches.chunks(result, 4 * n * n, progress) as chunks:
        precision = check(x) if count else 0.0
        for cut, advance in chunks:
            part = function.at(xp.arange(cut.start, cut.stop, device=x.device))
            limits, start = Box(*batches.ends(box, cut, x)) if box else None, copy(x[:, cut])
            problems, pieces = Minima(part, start, limits, precision), []
            if is_together:
                (solved, minima, f), _ = solve_regular(problems, start)
                pieces.append(batches.Piece(solved.rows, Status.CONVERGED, {"x": minima, "fun": f}))
            rest = batches.remaining(problems, start, pieces)
            advance(start.shape[1] - len(rest))
            for row in rest:
                pieces.append(_solve_alone(part, row, start, limits, method))
                advance(1)
            batches.store(result, cut, pieces)
        if count:  # a function may mix rows only in some range of x
            check(xp.where(result.success, result.x.T, x))
    return batches.finished(result)


def _solve_alone(
    function: BatchFunction, row: int, x0: Array, box: Box | None, method: methods.Method | None
) -> batches.Piece:
    rows = namespace(x0).asarray([row], device=x0.device)
    one = function.at(rows)

    def single(given: Callable[..., Any] | None, ndim: int) -> Any:
        return given and (lambda x: one.batch_last(given, x[:, None], ndim)[..., 0])

    result = minimize(
        single(one.fun, 0),
        x0[:, row],
        method=method,
        jac=single(one.jac, 1) or "2-point",
        hess=single(one.hess, 2),
        bounds=box and namespace(x0).stack([box.lower[:, row], box.upper[:, row]], axis=1),
        options={"progress": False},
    )
    fields = {"x": result.x[:, None], "fun": like([result.fun], x0)}
    return batches.Piece(rows, Status(result.status), fields)


def _batch_args(given: Any, x0: Array, device: str | None) -> tuple[Array, ...]:
    count, given = x0.shape[0], arguments.as_tuple(given)
    arrays = tuple(to_device(as_array(value), device) for value in given)
    for k, array in enumerate(arrays):
        check_together(x0=x0, **{f"batch_args[{k}]": array})
        if array.shape[:1] != (count,):
            raise ValueError(
                f"batch_args[{k}] has shape {array.shape}, but needs a row for each of the {count} "
                "problems; pass what they share in args"
            )
    return arrays
