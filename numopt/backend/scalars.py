"""Numbers of which each problem has one, so that the same code serves one problem and a batch.

For one problem they are Python floats and bools, which are far faster than any array. For a batch
they are arrays of shape (b,). Vectors are then (n, b) and matrices (n, n, b): with the batch last,
``t * p`` means the same in both cases.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from numopt.backend.arrays import Array, namespace

Scalar: TypeAlias = Any  # a float or a bool, or an array of one for each problem


def where(condition: Scalar, a: Any, b: Any) -> Any:
    """``a if condition else b``, for each problem."""
    if condition is True:
        return a
    if condition is False or condition.ndim == 0:
        return a if condition else b
    return namespace(condition).where(condition, a, b)


def any_of(condition: Scalar) -> bool:
    """Whether a condition holds anywhere. On a GPU, the host waits for the answer."""
    if type(condition) is bool:
        return condition
    if type(condition) is np.ndarray:
        return 1 in condition.tobytes()  # several times as fast as any() on a short array
    return bool(namespace(condition).any(condition))


def negated(condition: Scalar) -> Scalar:
    """``not condition``, for each problem."""
    return not condition if type(condition) is bool else ~condition


def every(flags: Array) -> Scalar:
    """Whether all of a vector's flags are set, for each problem."""
    return not any_of(~flags) if flags.ndim == 1 else namespace(flags).all(flags, axis=0)


def larger(a: Scalar, b: Scalar) -> Scalar:
    """``max(a, b)``, for each problem."""
    return where(b > a, b, a)


def smaller(a: Scalar, b: Scalar) -> Scalar:
    """``min(a, b)``, for each problem."""
    return where(b < a, b, a)


def is_finite(a: Scalar) -> Scalar:
    """Whether `a` is neither NaN nor infinite, for each problem."""
    return abs(a) < math.inf
