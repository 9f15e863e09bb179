"""Numbers of which each problem has one, in code that serves one problem and a batch.

For one problem they are Python floats and bools, which are far faster than any array. For a batch
they are arrays of shape (b,). Vectors are then (n, b) and matrices (n, n, b): with the batch last,
``t * p`` means the same in both cases.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from numopt.backend.arrays import Array, namespace, to_numpy

Scalar: TypeAlias = Any  # a float or a bool, or an array of one for each problem

_ON_HOST = float, int, np.generic, np.ndarray


def where(condition: Scalar, a: Any, b: Any) -> Any:
    """``a if condition else b``, for each problem.

    Parameters
    ----------
    condition : bool or Array, shape (b,)
    a, b : float or Array

    Returns
    -------
    float or Array
    """
    if condition is True:
        return a
    if condition is False or type(condition) is np.bool_:
        return a if condition else b
    return namespace(condition).where(condition, a, b)


def any_of(condition: Scalar) -> bool:
    """Whether a condition holds anywhere. On a GPU, the host waits for the answer.

    Parameters
    ----------
    condition : bool or Array

    Returns
    -------
    bool
    """
    if type(condition) is bool:
        return condition
    if type(condition) is np.ndarray:
        return bool(np.count_nonzero(condition))
    return bool(namespace(condition).any(condition))


def may_hold(condition: Scalar) -> bool:
    """`any_of`, to skip work that would change nothing. A device is not asked: it does the work.

    Parameters
    ----------
    condition : bool or Array

    Returns
    -------
    bool
        Always True for an array on a device.
    """
    if type(condition) is bool:
        return condition
    return namespace(condition) is not np or any_of(condition)


def worth_doing(condition: Scalar, x: Array) -> bool:
    """`may_hold` for a batch of points x. For one problem, even a device is asked.

    Parameters
    ----------
    condition : bool or Array
    x : Array, shape (n,) or (n, b)

    Returns
    -------
    bool
    """
    return may_hold(condition) if x.ndim > 1 else any_of(condition)


def rounds(x: Array, most: int, on_device: int) -> range:
    """The rounds of a loop that ends by `may_hold`. A device runs all, so it gets fewer.

    Parameters
    ----------
    x : Array, shape (n,) or (n, b)
    most, on_device : int
        The count in general, and that for a batch on a device.

    Returns
    -------
    range
    """
    return range(on_device if x.ndim > 1 and namespace(x) is not np else most)


def read(*scalars: Scalar) -> list[float]:
    """Floats, and 0-d arrays of one device, as floats. The host waits once for them all.

    Parameters
    ----------
    *scalars : float or Array

    Returns
    -------
    list of float
    """
    if not (remote := [s for s in scalars if not isinstance(s, _ON_HOST)]):
        return list(map(float, scalars))
    xp = namespace(remote[0])
    widest = xp.result_type(*(s.dtype for s in remote))
    fetched = iter(to_numpy(xp.stack([xp.astype(s, widest) for s in remote])).tolist())
    return [next(fetched) if any(s is r for r in remote) else float(s) for s in scalars]


def negated(condition: Scalar) -> Scalar:
    """``not condition``, for each problem.

    Parameters
    ----------
    condition : bool or Array, shape (b,)

    Returns
    -------
    bool or Array, shape (b,)
    """
    return not condition if type(condition) is bool else ~condition


def every(flags: Array) -> Scalar:
    """Whether all of a vector's flags are set, for each problem.

    Parameters
    ----------
    flags : Array, shape (n,) or (n, b)

    Returns
    -------
    bool or Array, shape (b,)
    """
    return not any_of(~flags) if flags.ndim == 1 else namespace(flags).all(flags, axis=0)


def larger(a: Scalar, b: Scalar) -> Scalar:
    """``max(a, b)``, for each problem.

    Parameters
    ----------
    a, b : float or Array, shape (b,)

    Returns
    -------
    float or Array, shape (b,)
    """
    return where(b > a, b, a)


def smaller(a: Scalar, b: Scalar) -> Scalar:
    """``min(a, b)``, for each problem.

    Parameters
    ----------
    a, b : float or Array, shape (b,)

    Returns
    -------
    float or Array, shape (b,)
    """
    return where(b < a, b, a)


def is_finite(a: Scalar) -> Scalar:
    """Whether `a` is neither NaN nor infinite, for each problem.

    Parameters
    ----------
    a : float or Array, shape (b,)

    Returns
    -------
    bool or Array, shape (b,)
    """
    return abs(a) < math.inf
