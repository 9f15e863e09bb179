"""A call of `minimize` from PyTorch or JAX, as one on NumPy arrays."""

from collections.abc import Callable
from typing import Any

from scipy.optimize import OptimizeResult

from numopt import methods
from numopt.api import arguments
from numopt.box import inside
from numopt.interop import Autodiff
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
    callback: Callable[..., Any] | None,
) -> dict[str, Any]:
    """These arguments, with autodiff for the derivatives that are not given."""
    x, bounds = arguments.starting_point(bridge.to_numpy(x0)), bridge.to_numpy(bounds)
    is_ours = method is None or str(method).lower() in methods.BY_NAME
    start = inside(arguments.box(bounds, x), x)
    is_traced = bridge.can_differentiate(start, args) and jac is None
    jac, hess, hessp = bridge.on_numpy(jac), bridge.on_numpy(hess), bridge.on_numpy(hessp, 2)
    if is_traced:
        jac = bridge.gradient
        hessp = bridge.hessp if is_ours and hess is None and hessp is None else hessp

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
        "callback": with_result
        if callback and takes_result(callback)
        else bridge.on_numpy(callback),
    }
