"""Calls of `minimize` that are outside numopt's scope, and go to SciPy."""

from typing import Any

import scipy.optimize

from numopt.methods import Method

_CONSTRAINED = ("slsqp", "cobyla", "cobyqa", "trust-constr")
_OTHERS = ("nelder-mead", "powell", "tnc")


def is_for_scipy(method: Any, constraints: Any) -> bool:
    """Whether to hand the call over. Constraints that the method would ignore are refused."""
    name = method.lower() if isinstance(method, str) else None
    if callable(method) or name in _CONSTRAINED:
        return True
    if constraints is None or (isinstance(constraints, tuple | list | dict) and not constraints):
        return name in _OTHERS
    if method is None:
        return True
    name = method.name if isinstance(method, Method) else method
    raise ValueError(f"the method {name!r} cannot honour constraints; choose from {_CONSTRAINED}")


def hand_over(fun: Any, x0: Any, args: Any, method: Any, *others: Any) -> Any:
    """SciPy's result, which says whose it is. That of a user's own callable is left alone."""
    result = scipy.optimize.minimize(fun, x0, args, method, *others)
    if not callable(method):
        result.message = f"{result.message} (Handed to SciPy, whose verdict this is.)"
    return result
