"""A call of `minimize` from PyTorch or JAX, as one on NumPy arrays."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from numopt import methods
from numopt.api import arguments
from numopt.api.bounds import box_of, ends_of_pairs
from numopt.api.constraints import Stated, stated
from numopt.backend import Array
from numopt.box import Box, inside
from numopt.interop import Autodiff, autodiff_for
from numopt.interop.autodiff import UNSUPPORTED
from numopt.observers import takes_result


def on_numpy(
    bridge: Autodiff,
    x0: Any,
    args: tuple[Any, ...],
    method: Any,
    jac: Any,
    hess: Any,
    hessp: Any,
    bounds: Any,
    constraints: Any,
    callback: Callable[..., Any] | None,
) -> dict[str, Any]:
    """These arguments, with autodiff for the derivatives that are not given."""
    x, bounds = arguments.starting_point(bridge.to_numpy(x0)), bridge.to_numpy(bounds)
    is_ours = method is None or str(method).lower() in methods.BY_NAME
    box = box_of(ends_of_pairs(bounds), x)
    start = inside(box, x)
    nearby = _nearby(start, box)
    bridge.choose_precision(start, nearby, args)
    jac, hess, hessp = bridge.on_numpy(jac), bridge.on_numpy(hess), bridge.on_numpy(hessp, 2)
    if jac is None and bridge.has_gradient(start, nearby, args):
        jac = bridge.gradient
        if is_ours and hess is None and hessp is None and bridge.has_hessp(start, nearby, args):
            hessp = bridge.hessp
    elif jac is None and is_ours:
        jac = "2-point"  # A stand-in for x would not survive the conversion to the framework.

    def with_result(intermediate_result: OptimizeResult) -> Any:
        assert callback
        return callback(intermediate_result=bridge.in_framework(intermediate_result))

    return {
        "fun": bridge.value,
        "x0": x,
        "args": args,
        "method": method,
        "jac": jac,
        "hess": hess,
        "hessp": hessp,
        "bounds": bounds,
        "constraints": [_constraint(c, bridge, x0, start, nearby) for c in stated(constraints)]
        if is_ours or isinstance(method, methods.Method)
        else constraints,
        "callback": with_result
        if callback and takes_result(callback)
        else bridge.on_numpy(callback),
    }


def _constraint(
    constraint: Stated, bridge: Autodiff, x0: Any, start: Array, nearby: Array
) -> Stated:
    """A constraint on NumPy arrays. It may be written for those already, or for the framework."""
    fun = constraint.fun
    if not callable(fun):
        return constraint
    with suppress(*UNSUPPORTED):
        if not any(autodiff_for(fun, piece) for piece in _pieces(fun(start.copy()))):
            return constraint

    def weighted(x: Any, weights: Any) -> Any:
        if isinstance(values := fun(x), list | tuple):
            return sum(
                (weight * value).sum() for weight, value in zip(weights, values, strict=True)
            )
        return (weights * values.reshape(-1)).sum()

    def values(x: Array) -> Array:
        pieces = bridge.on_numpy(lambda x: tuple(_pieces(fun(x))))(x)
        return np.concatenate([np.ravel(piece) for piece in pieces])

    jac, rows = bridge.on_numpy(constraint.jac), np.eye(values(start).size)
    if jac is None:  # Each row of the Jacobian is the gradient of one weighted sum.
        own, ones = type(bridge)(weighted, x0), (bridge.to_framework(rows.sum(axis=0)),)
        own.choose_precision(start, nearby, ones)

        def jacobian(x: Array) -> Array:
            return np.array([own.gradient(x, own.to_framework(row)) for row in rows])

        jac = jacobian if own.has_gradient(start, nearby, ones) else "3-point"
    return constraint._replace(fun=values, jac=jac, hess=bridge.on_numpy(constraint.hess, 2))


def _pieces(values: Any) -> Sequence[Any]:
    return values if isinstance(values, list | tuple) else [values]


def _nearby(x: Array, box: Box | None) -> Array:
    """A point within the bounds and a few percent of x, in no special direction."""
    move = np.random.default_rng(0).uniform(0.02, 0.05, x.shape) * np.where(x == 0, 1.0, x)
    ahead, behind = inside(box, x + move), inside(box, x - move)
    return np.where(abs(ahead - x) >= abs(behind - x) / 2, ahead, behind)
