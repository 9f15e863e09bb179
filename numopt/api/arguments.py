"""Checks that several entry points share."""

import warnings
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np
from scipy.optimize import OptimizeWarning

from numopt.backend import (
    Array,
    Operator,
    all_finite,
    as_array,
    as_floats,
    is_array,
    is_numpy,
    namespace,
)
from numopt.box import Box
from numopt.methods import Method

DIFFERENCES = ("2-point", "3-point", "cs")


def finite_vector(name: str, value: Any) -> Array:
    """A real, finite, non-empty 1-D array of floats. A scalar is a vector of length one."""
    try:
        x = as_floats(value)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a 1-D array of numbers: {error}") from None
    xp = namespace(x)
    if not (x.dtype.kind == "f" if is_numpy(x) else xp.isdtype(x.dtype, "real floating")):
        raise ValueError(f"{name} must hold real numbers, not {x.dtype}")
    if x.ndim > 1 or 0 in x.shape:
        raise ValueError(f"{name} must be 1-D and not empty, but it has shape {x.shape}")
    x = x if x.ndim else xp.reshape(x, (1,))
    if not all_finite(x):
        first = int(xp.nonzero(~xp.isfinite(x))[0][0])
        raise ValueError(f"{name} must be finite, but {name}[{first}] is {float(x[first])}")
    return x


def starting_point(x0: Any, name: str = "x0") -> Array:
    """A copy of x0 in double precision, so that its type does not limit the answer."""
    x = finite_vector(name, x0)
    if is_numpy(x):
        return x.astype(np.float64)
    xp = namespace(x)
    floats = xp.__array_namespace_info__().dtypes(device=x.device, kind="real floating")
    return xp.astype(x, floats.get("float64", x.dtype))


def derivative(name: str, value: Any) -> Callable[..., Any] | None:
    """A callable as it is; None for every way of asking for finite differences."""
    if callable(value):
        return value
    if value is None or value is False or (isinstance(value, str) and value in DIFFERENCES):
        return None
    raise ValueError(f"{name} must be a function, None or one of {DIFFERENCES}, not {value!r}")


def check_honours_bounds(row: Method, box: Box | None, rows: Iterable[Method]) -> None:
    """Refuse bounds that the method would ignore, and name those of `rows` that would not."""
    if box and not row.bounds:
        able = ", ".join(dict.fromkeys(repr(method.name) for method in rows if method.bounds))
        raise ValueError(f"the method {row.name!r} cannot honour bounds; choose from {able}")


def bound(function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any] | None = None) -> Any:
    """A function with the user's further arguments bound after its own. Anything else stays."""
    if not (callable(function) and (args or kwargs)):
        return function
    return lambda *own: function(*own, *args, **(kwargs or {}))


def as_tuple(args: Any) -> tuple[Any, ...]:
    """As in SciPy, a single extra argument need not be wrapped."""
    return args if isinstance(args, tuple) else (args,)


def square_operator(name: str, value: Any, n: int) -> Operator:
    """A matrix, operator or function that acts on vectors of length n."""
    if is_array(value) or isinstance(value, list | tuple):
        value = as_array(value)
    elif not (callable(value) or hasattr(value, "__matmul__")):
        raise ValueError(f"{name} must be a matrix, an operator or a function, not {value!r}")
    if tuple(getattr(value, "shape", (n, n))) != (n, n):
        raise ValueError(f"{name} has shape {tuple(value.shape)}, but should be ({n}, {n})")
    return value


def warn_of_unknown(options: Mapping[str, Any], known: Collection[str]) -> None:
    """As in SciPy, an unknown option is a warning, and the run goes on."""
    if unknown := [name for name in options if name not in known]:
        warnings.warn(
            f"Unknown solver options: {', '.join(unknown)}. "
            f"This method takes {', '.join(sorted(known))}.",
            OptimizeWarning,
            stacklevel=4,
        )
