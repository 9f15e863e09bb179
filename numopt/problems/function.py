"""Calling the user's function: within a budget, on copies, and with its results checked."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from numopt.backend import (
    Array,
    DeviceAdvice,
    Operator,
    as_array,
    copy,
    epsilon,
    like,
    namespace,
    norm,
)
from numopt.box import Box, inside
from numopt.derivatives import UNDEFINED, checked_vector
from numopt.derivatives.steps import Magnitudes
from numopt.memo import Memo
from numopt.problems.whitening import Whitening
from numopt.scale import Scale

DOMAIN_ERRORS = ArithmeticError, ValueError  # NumPy's LinAlgError is a ValueError.


class OutOfBudget(Exception):
    """Raised in place of the evaluation that would pass a cap. Its text names the cap."""


class Function(ABC):
    """A function that gets copies and is copied from, so that it may work in place.

    It is first evaluated at x0, where any exception passes. Elsewhere, one that says that the
    function is not defined there makes the value NaN, and so the step is rejected.

    Attributes
    ----------
    calls : int
        All calls of the function.
    trials : int
        Those that were not for differences.
    failures : int
        The trials at which it was not finite, and the calls in which it or a derivative raised.
    max_calls, max_trials, deadline : float
        Caps on the first two, and on the monotonic clock.
    """

    is_scalar: bool
    known: Magnitudes

    def __init__(self, fun: Callable[[Array], Any], x0: Array, box: Box | None) -> None:
        self.fun, self.box, self.x0, self.scale = fun, box, inside(box, x0), Scale.of_start(x0, box)
        self.calls = self.trials = 1
        self.failures, self.last_error = 0, ""
        self.max_calls = self.max_trials = self.deadline = math.inf
        self._values: Memo[Any] = Memo()

    def __call__(self, x: Array) -> Any:
        """The value at a point that a method or the verdict has chosen."""
        return self._values.get(x, self._try)

    @abstractmethod
    def vector(self, x: Array) -> Array:
        """The same as a vector."""

    @abstractmethod
    def sample(self, points: Array) -> Array:
        """The values at the rows of `points`, which the function may overwrite."""

    def as_vector(self, values: Array) -> Array | None:
        """The same from the values of `fun`, or None if they have the wrong size."""
        return np.reshape(values, 1) if np.size(values) == 1 else None

    def weighted(self, J: Operator) -> Operator:
        """A Jacobian of `fun` as one of this function."""
        return J

    def pulled_back(self, weights: Array) -> Array:
        """Weights on this function's values as weights on those of `fun`."""
        return weights

    def at_nearby(self, x: Array) -> Array:
        """The value as a vector, at a point that serves a difference."""
        return self.sample(copy(x)[None, :])[0, :]

    def guarded(self, derivative: Callable[..., Any], x: Array, *more: Any) -> Any:
        """Call one of the user's derivatives. It gives `UNDEFINED` outside its domain."""
        if self.deadline < math.inf:
            self._check_time()
        try:
            return derivative(copy(x), *more)
        except DOMAIN_ERRORS as error:
            if x is self.x0:
                raise
            return self._failed(error)

    def count_call(self) -> None:
        """Count a call that is about to be made, or refuse it."""
        if self.calls >= self.max_calls:
            raise OutOfBudget("evaluations")
        if self.deadline < math.inf:
            self._check_time()
        self.calls += 1

    def lift_caps(self) -> None:
        """Allow the calls that a result needs after the run."""
        self.max_calls = self.max_trials = self.deadline = math.inf

    @abstractmethod
    def _value(self, x: Array, returned: Any) -> Any:
        """The checked value. `returned` is `UNDEFINED` where the function is not defined."""

    def _call_at_start(self) -> Any:
        with DeviceAdvice():
            return self.fun(copy(self.x0))

    def _try(self, x: Array) -> Any:
        if self.trials >= self.max_trials:
            raise OutOfBudget("evaluations")
        returned = self._call(copy(x))
        self.trials += 1
        value = self._value(x, returned)
        if returned is not UNDEFINED and not math.isfinite(
            value if self.is_scalar else norm(value)
        ):
            self.failures += 1
        return value

    def _call(self, x: Array) -> Any:
        self.count_call()
        try:
            return self.fun(x)
        except DOMAIN_ERRORS as error:
            return self._failed(error)

    def _failed(self, error: Exception) -> object:
        self.failures, self.last_error = self.failures + 1, repr(error)
        return UNDEFINED

    def _check_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise OutOfBudget("time")

    def _precision(self, returned: Any) -> float:
        """The rounding error of a value, which may have come in single precision."""
        value = as_array(returned)
        is_float = value.dtype != object and namespace(value).isdtype(value.dtype, "real floating")
        return max(epsilon(self.x0), epsilon(value) if is_float else 0.0)


class ScalarFunction(Function):
    """The f of `minimize`.

    Parameters
    ----------
    fun : callable
        A function of x alone.
    x0 : Array, shape (n,)
        The start, where `fun` is called at once.
    box : Box, optional
    gives_gradient : bool
        Whether `fun` returns the pair (f, gradient).
    """

    is_scalar = True

    def __init__(
        self,
        fun: Callable[[Array], Any],
        x0: Array,
        box: Box | None = None,
        gives_gradient: bool = False,
    ) -> None:
        super().__init__(fun, x0, box)
        self._gives_gradient = gives_gradient
        self._gradients: Memo[Array] = Memo()
        returned = self._call_at_start()
        f = self._values.put(self.x0, self._value(self.x0, returned))
        precision = self._precision(returned[0] if gives_gradient else returned)
        self.known = Magnitudes(precision, 0.0, abs(f))

    def vector(self, x: Array) -> Array:
        return like([self(x)], x)

    def sample(self, points: Array) -> Array:
        rows = (points[k, :] for k in range(points.shape[0]))
        return like([self._value(x, self._call(x)) for x in rows], points)[:, None]

    def of_complex(self, x: Array) -> Any:
        """f at a complex point, for the complex step."""
        self.count_call()
        return namespace(x).reshape(namespace(x).asarray(self.fun(x)), ())

    def gradient(self, x: Array) -> Array:
        """The gradient that came with the value at x."""
        self(x)
        return self._gradients.get(x, lambda x: math.nan * x)

    def _value(self, x: Array, returned: Any) -> float:
        if returned is UNDEFINED:
            return math.nan
        if not self._gives_gradient:
            return _scalar(returned)
        if not isinstance(returned, tuple | list) or len(returned) != 2:
            raise ValueError("with jac=True, fun must return the pair (f, gradient)")
        self._gradients.put(x, checked_vector(returned[1], x, "the gradient from fun"))
        return _scalar(returned[0])


class Residuals(Function):
    """r(x) = fun(x), or for a model that is fitted to data, ``whiten(fun(x) - data)``.

    Parameters
    ----------
    fun : callable
    x0 : Array
    box : Box, optional
    data : Array, optional
        What `fun` should match.
    whiten : Whitening, optional
    """

    is_scalar = False

    def __init__(
        self,
        fun: Callable[[Array], Any],
        x0: Array,
        box: Box | None = None,
        data: Array = None,
        whiten: Whitening | None = None,
    ) -> None:
        super().__init__(fun, x0, box)
        self.data, self.whiten = data, whiten
        returned = self._call_at_start()
        self._masked = np.ma.getmask(returned) if isinstance(returned, np.ma.MaskedArray) else False
        self._shape = (math.prod(as_array(returned).shape),) if data is None else data.shape
        self.first = self._values.put(self.x0, self._value(self.x0, returned))
        size = 0.0 if data is None else norm(whiten(copy(data)) if whiten else data)
        self.known = Magnitudes(self._precision(returned), size, norm(self.first))

    def vector(self, x: Array) -> Array:
        return self(x)

    def sample(self, points: Array) -> Array:
        xp, count = namespace(points), points.shape[0]
        values = xp.empty((count, *self._shape), dtype=points.dtype, device=points.device)
        for k in range(count):
            values[k, :] = self._checked(self._call(points[k, :]))
        return self.compared(values)

    def as_vector(self, values: Array) -> Array | None:
        return (
            self.compared(np.array(values).ravel()) if np.size(values) == self._shape[0] else None
        )

    def weighted(self, J: Operator) -> Operator:
        return self.whiten.rows_of(J) if self.whiten else J

    def pulled_back(self, weights: Array) -> Array:
        return self.whiten.transposed(weights) if self.whiten else weights

    def of_complex(self, x: Array) -> Array:
        """r at a complex point, for the complex step."""
        self.count_call()
        xp = namespace(x)
        return self.compared(copy(xp.broadcast_to(xp.asarray(self.fun(x)), self._shape)))

    def compared(self, values: Array) -> Array:
        """Residuals from the function's values, which are overwritten."""
        if self.data is not None:
            values -= self.data
        return self.whiten(values) if self.whiten else values

    def _value(self, x: Array, returned: Any) -> Array:
        return self.compared(copy(self._checked(returned)))

    def _checked(self, returned: Any) -> Array:
        """What `fun` returned, as a vector of the right length."""
        x, name = self.x0, "fun" if self.data is None else "the model"
        if returned is UNDEFINED:
            return namespace(x).full(self._shape, math.nan, dtype=x.dtype, device=x.device)
        value = as_array(returned)
        if value is returned and value.shape == self._shape != (0,) and value.dtype == x.dtype:
            return value
        is_real = namespace(value).isdtype(value.dtype, ("real floating", "integral", "bool"))
        if returned is None or 0 in value.shape or not (is_real or value.dtype == object):
            got = None if returned is None else f"{value.dtype} of shape {value.shape}"
            raise ValueError(f"{name} must return real numbers, not {got}")
        value = like(value, x)
        if isinstance(returned, np.ma.MaskedArray):  # A mask that grows marks an undefined value.
            value = np.where(self._masked, 0.0, np.where(returned.mask, math.nan, value))
        if self.calls > 1 and value.ndim == 1 and 1 < value.shape[0] < self._shape[0]:
            # An ODE solver that gives up returns the points that it reached.
            self._failed(ValueError(f"{name} returned only {value.shape[0]} of its values"))
            return self._checked(UNDEFINED)
        if self.data is not None:
            if math.prod(value.shape) == 1 or value.shape in ((*self._shape, 1), (1, *self._shape)):
                value = namespace(x).broadcast_to(namespace(x).reshape(value, (-1,)), self._shape)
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


def _scalar(value: Any) -> float:
    if isinstance(value, float):
        return float(value)
    array = as_array(value)
    if math.prod(array.shape) != 1:
        raise ValueError(
            f"fun must return one number, but it returned shape {array.shape}; "
            "for a vector of residuals, use least_squares"
        )
    xp = namespace(array)
    if value is None or xp.isdtype(array.dtype, "complex floating"):
        raise ValueError(f"fun must return a real number, but it returned {value!r}")
    return float(xp.reshape(array, ()))
