"""Calls of `minimize` that are outside numopt's scope, and go to SciPy."""

from typing import Any

import scipy.optimize

from numopt.backend import is_cupy
from numopt.methods import BY_NAME, Method

_CONSTRAINED = ("slsqp", "cobyla", "cobyqa", "trust-constr")
_OTHERS = ("nelder-mead", "powell", "tnc")


def is_for_scipy(method: Any, constraints: Any) -> bool:
    """Whether to hand the call over. Constraints that the method would ignore are refused."""
    name = method.lower() if isinstance(method, str) else None
    if callable(method) or name in _CONSTRAINED:
        return True
    if method is None or constrained_row(method):
        return False
    if constraints is None or (isinstance(constraints, tuple | list | dict) and not constraints):
        return name in _OTHERS
    name = method.name if isinstance(method, Method) else method
    able = ", ".join(map(repr, ("sqp", "interior-point", *_CONSTRAINED)))
    raise ValueError(f"the method {name!r} cannot honour constraints; choose from {able}")


def constrained_row(method: Any) -> Method | None:
    """The row, if the method is one of ours for constraints."""
    row = BY_NAME.get(method.lower()) if isinstance(method, str) else method
    return row if isinstance(row, Method) and row.needs == "lagrangian" else None


def hand_over(fun: Any, x0: Any, args: Any, method: Any, *others: Any) -> Any:
    """SciPy's result, which says whose it is. That of a user's own callable is left alone."""
    if is_cupy(x0) and not callable(method):
        raise TypeError("this call goes to SciPy, which needs NumPy arrays; see cupy.asnumpy")
    result = scipy.optimize.minimize(fun, x0, args, method, *others)
    if not callable(method):
        result.message = f"{result.message} (Handed to SciPy, whose verdict this is.)"
    return result
