"""The user's residual function: checked, copied, and able to evaluate a stack of points."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from numopt.backend import (
    Array,
    as_array,
    copy,
    epsilon,
    is_numpy,
    like,
    namespace,
)
from numopt.objectives.base import OutOfBudget


class Residuals:
    """r(x) = fun(x), or ``compare(fun(x))`` for a model that is fitted to data.

    Parameters
    ----------
    fun : callable
    x0 : Array
    data : Array, optional
        What `fun` should match. It is subtracted.
    whiten : callable, optional
        Weights a vector of differences, or each row of a stack of them.

    Attributes
    ----------
    first : Array
        r(x0).
    precision : float
        The rounding error of the values that `fun` returns, which may be single precision.
    calls, max_calls
        Calls of `fun`, and a cap on them.
    """

    def __init__(
        self,
        fun: Callable[[Array], Any],
        x0: Array,
        data: Array = None,
        whiten: Callable[[Array], Array] | None = None,
    ) -> None:
        self._fun, self._x0, self.data, self.whiten = fun, x0, data, whiten
        self.calls, self.max_calls = 1, math.inf
        returned = fun(copy(x0))
        value = as_array(returned)
        self._masked = np.ma.getmask(returned) if isinstance(returned, np.ma.MaskedArray) else False
        self._shape = (math.prod(value.shape),) if data is None else data.shape
        self.first = self._compared(self._checked(returned))
        is_coarse = value.dtype != x0.dtype and namespace(value).isdtype(
            value.dtype, "real floating"
        )
        self.precision = max(epsilon(x0), epsilon(value) if is_coarse else 0.0)

    def __call__(self, x: Array) -> Array:
        self._count(1)
        return self._compared(self._checked(self._fun(copy(x))))

    def sample(self, points: Array) -> Array:
        """r at each row of `points`, which `fun` may overwrite."""
        self._count(count := points.shape[0])
        fun, shape, dtype = self._fun, self._shape, points.dtype
        if not is_numpy(points):
            stack = namespace(points).stack
            return self._compared(stack([self._checked(fun(points[k, :])) for k in range(count)]))
        values = np.empty((count, *shape), dtype)
        for k in range(count):
            value = fun(points[k])
            is_plain = type(value) is np.ndarray and value.shape == shape and value.dtype is dtype
            values[k] = value if is_plain else self._checked(value)
        return self._compared(values)

    def of_complex(self, x: Array) -> Array:
        """r at a complex point, for the complex step."""
        self._count(1)
        return self._compared(np.array(np.broadcast_to(self._fun(x), self._shape)))

    def _count(self, calls: int) -> None:
        if self.calls + calls > self.max_calls:
            raise OutOfBudget("evaluations")
        self.calls += calls

    def _compared(self, values: Array) -> Array:
        if self.data is not None:
            values -= self.data
        return self.whiten(values) if self.whiten else values

    def _checked(self, returned: Any) -> Array:
        """A copy of what `fun` returned, as a vector of the right length."""
        x, name = self._x0, "fun" if self.data is None else "the model"
        value = as_array(returned)
        if value is returned and value.shape == self._shape != (0,) and value.dtype == x.dtype:
            return copy(value)
        xp = namespace(value)
        is_real = xp.isdtype(value.dtype, ("real floating", "integral", "bool"))
        if returned is None or 0 in value.shape or not (is_real or value.dtype == object):
            got = None if returned is None else f"{value.dtype} of shape {value.shape}"
            raise ValueError(f"{name} must return real numbers, not {got}")
        value = like(value, x)
        if isinstance(returned, np.ma.MaskedArray):  # a mask that grows marks an undefined value
            value = np.where(self._masked, 0.0, np.where(returned.mask, math.nan, value))
        if self.data is not None:
            if math.prod(value.shape) == 1 or value.shape in ((*self._shape, 1), (1, *self._shape)):
                value = namespace(x).reshape(value, (-1,)) + 0 * self.data
            if value.shape != self._shape:
                raise ValueError(
                    f"the model returned shape {value.shape}, but ydata has shape {self._shape}"
                )
        if value.ndim > 1:
            raise ValueError(f"fun must return a 1-D array of residuals, not shape {value.shape}")
        value = namespace(x).reshape(value, (-1,))
        if value.shape != self._shape:
            raise ValueError(
                f"fun returned {self._shape[0]} residuals at x0, but now {value.shape[0]}"
            )
        return value
