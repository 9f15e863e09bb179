"""A stack that is a Dask array: each block is a batch, and the results are lazy."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from numopt.backend import Array, is_array, namespace
from numopt.result import Result
from numopt.verdict import Status


def is_dask(value: Any) -> bool:
    return type(value).__module__.startswith("dask.array")


def fit_lazily(
    fit: Callable[..., OptimizeResult], ydata: Any, n: int, **arguments: Any
) -> OptimizeResult:
    """``fit(ydata=block, **arguments)`` for each block of the stack, with n parameters.

    An argument that has an entry for each fit is cut into the same blocks.
    """
    import dask.array as da

    if ydata.ndim < 2 or any(map(math.isnan, ydata.shape)):
        raise ValueError(
            f"ydata must have a known shape (..., m), not {ydata.shape}; see compute_chunk_sizes()"
        )
    ydata = ydata.rechunk({-1: -1})
    leading, blocks, own = ydata.shape[:-1], ydata.chunks[:-1], {"ydata": ydata}
    predictors = None
    for name, value in arguments.items():
        has_shape = is_array(value) or isinstance(value, list | tuple)
        shape: tuple[int, ...] = np.shape(value) if has_shape else ()
        if name == "xdata" and len(shape) == ydata.ndim + 1 and shape[1:] == ydata.shape:
            predictors = shape[0]
            value = da.concatenate([da.asarray(part) for part in value], axis=-1)
        elif not _is_for_each_fit(name, shape, ydata.shape):
            arguments[name] = value.compute() if is_dask(value) else value
            continue
        value = da.asanyarray(value)
        own[name] = da.broadcast_to(value, (*leading, value.shape[-1])).rechunk((*blocks, -1))
    shared = {name: value for name, value in arguments.items() if name not in own}

    work = partial(_fit_block, partial(fit, **shared), list(own), predictors)
    packed = da.map_blocks(
        work,
        *own.values(),
        chunks=(*blocks, (n * n + n + 2,)),
        meta=np.empty((0,) * ydata.ndim),
        token="curve-fit-batch",
    )
    status = packed[..., -1].astype(np.int64)
    return Result(
        x=packed[..., :n],
        cov=packed[..., n:-2].reshape(*leading, n, n),
        cost=packed[..., -2],
        success=status == int(Status.CONVERGED),
        status=status,
        derivatives=None,
        why_not_recorded=None,
        message=f"Of {math.prod(leading)} problems, each is solved when its block is computed.",
    )


def _is_for_each_fit(name: str, shape: tuple[int, ...], stack: tuple[int, ...]) -> bool:
    if name == "xdata":
        return shape == stack
    return len(shape) == len(stack) and all(
        a in (1, b) for a, b in zip(shape[:-1], stack[:-1], strict=True)
    )


def _fit_block(
    fit: Callable[..., OptimizeResult], names: list[str], predictors: int | None, *blocks: Array
) -> Array:
    """All results of a block in one array, since a task has only one."""
    xp, own = namespace(blocks[0]), dict(zip(names, blocks, strict=True))
    if predictors:
        own["xdata"] = xp.stack(xp.split(own["xdata"], predictors, axis=-1))
    result = fit(**own)
    cov = xp.reshape(result.cov, (*result.cost.shape, result.x.shape[-1] ** 2))
    return xp.concat([result.x, cov, result.cost[..., None], result.status[..., None]], axis=-1)
