"""A function of another framework, as the solvers take it: on NumPy arrays, with derivatives."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any, ClassVar

import numpy as np

from numopt.backend import Array

# What a framework raises for a type that it cannot mix, or an operation that it cannot follow.
UNSUPPORTED = RuntimeError, TypeError, ValueError, IndexError, AttributeError, ArithmeticError

# The lengths of the differences that check a derivative, as shares of the way to a nearby point.
# A long one outweighs rounding, and a short one resolves fine detail. One must agree.
SHARES = 1e-1, 1e-4


class Autodiff(ABC):
    """The bridge between `minimize` and a function that is written in PyTorch or JAX.

    `value`, `gradient` and `hessp` take NumPy arrays and the user's further arguments. They give
    NumPy arrays, in float32 if the function is evaluated in single precision or less.

    Parameters
    ----------
    fun : callable
        The user's function, of an array of the framework.
    x0 : tensor or array
        The start, which shows the device and the precision that the function was written for.

    Attributes
    ----------
    name : str
        "torch" or "jax".
    """

    name: ClassVar[str]

    def __init__(self, fun: Callable[..., Any], x0: Any) -> None:
        self._fun, self._x0 = fun, x0
        self._is_double = True  # or else the function is called in the precision of x0
        self._dtype: Any = np.float64  # of the values that it returns

    @abstractmethod
    def to_framework(self, x: Array) -> Any:
        """A NumPy array as the function takes it."""

    @abstractmethod
    def to_numpy(self, value: Any) -> Any:
        """An array of the framework in NumPy, in float32 at least. Anything else stays as it is."""

    @abstractmethod
    def _own_epsilon(self) -> float:
        """The rounding unit of the precision that the function was written for."""

    @abstractmethod
    def _calling(self) -> AbstractContextManager[Any]:
        """The context of every call of the user's functions."""

    @abstractmethod
    def _gradient(self, x: Array, *args: Any) -> Array:
        """∇f(x), or one of the `UNSUPPORTED` errors."""

    @abstractmethod
    def _hessp(self, x: Array, v: Array, *args: Any) -> Array:
        """∇²f(x)·v, or one of the `UNSUPPORTED` errors."""

    def value(self, x: Array, *args: Any) -> Any:
        """f(x)."""
        return self.on_numpy(self._fun)(x, *args)

    def gradient(self, x: Array, *args: Any) -> Array:
        """∇f(x)."""
        return self._gradient(x, *args).astype(self._dtype)

    def hessp(self, x: Array, v: Array, *args: Any) -> Array:
        """∇²f(x)·v."""
        return self._hessp(x, v, *args).astype(self._dtype)

    def choose_precision(self, start: Array, nearby: Array, args: tuple[Any, ...]) -> None:
        """Work in double precision, unless that breaks the function or makes it another one."""
        if self._own_epsilon() > np.finfo(float).eps:
            self._is_double = self._is_same_in_double(start, nearby, args)
        value = self.on_numpy(self._fun)(start, *args)
        is_single = not self._is_double or getattr(value, "dtype", None) == np.float32
        self._dtype = np.float32 if is_single else np.float64

    def has_gradient(self, start: Array, nearby: Array, args: tuple[Any, ...]) -> bool:
        """Whether the framework follows all of the function.

        A part that goes through ``float(x[0])`` or NumPy raises no error. It is only missing from
        the gradient, so that is compared with a difference of values.
        """
        try:
            if not np.isfinite(self.gradient(start, *args)).all():
                return False
        except UNSUPPORTED:
            return False
        return self._agrees_with_differences(
            lambda x: self._number(x, args), lambda x, v: self.gradient(x, *args) @ v, start, nearby
        )

    def has_hessp(self, start: Array, nearby: Array, args: tuple[Any, ...]) -> bool:
        """Whether the framework follows all of the gradient too."""
        try:
            if not np.isfinite(self.hessp(start, nearby - start, *args)).all():
                return False
        except UNSUPPORTED:
            return False
        return self._agrees_with_differences(
            lambda x: self.gradient(x, *args), lambda x, v: self.hessp(x, v, *args), start, nearby
        )

    def on_numpy(self, function: Any, vectors: int = 1) -> Any:
        """A function of the user's whose first arguments are vectors. Anything else stays."""
        if not callable(function) or hasattr(function, "get_matrix"):
            return function

        def converted(*arguments: Any) -> Any:
            with self._calling():
                given = map(self.to_framework, arguments[:vectors])
                result = function(*given, *arguments[vectors:])
            is_pair = isinstance(result, tuple)
            return tuple(map(self.to_numpy, result)) if is_pair else self.to_numpy(result)

        return converted

    def in_framework(self, result: Any) -> Any:
        """A result or a vector, with its arrays in the framework."""
        if isinstance(result, dict):
            return type(result)(
                {k: v if k == "history" else self.in_framework(v) for k, v in result.items()}
            )
        if isinstance(result, list):
            return list(map(self.in_framework, result))
        return self.to_framework(result) if isinstance(result, np.ndarray) else result

    def _is_same_in_double(self, start: Array, nearby: Array, args: tuple[Any, ...]) -> bool:
        """Float32 constants may refuse to mix, and a seed gives other random numbers."""
        self._is_double = False
        own = np.array([self._number(x, args) for x in (start, nearby)])
        self._is_double = True
        double = np.array([self._number(x, args) for x in (start, nearby)])
        if not np.isfinite(double[0]):
            return False
        known = np.isfinite(own)
        tolerance = math.sqrt(self._own_epsilon()) / 3 * abs(own[known]).max(initial=0)
        return bool((abs(own[known] - double[known]) <= tolerance).all())

    def _number(self, x: Array, args: tuple[Any, ...]) -> float:
        """f(x), or NaN if it fails. A check must not end a run that would have succeeded."""
        try:
            value = self.value(x, *args)
            return float(np.asarray(value[0] if isinstance(value, tuple | list) else value).item())
        except UNSUPPORTED:
            return math.nan

    def _agrees_with_differences(
        self,
        function: Callable[[Array], Any],
        derivative: Callable[[Array, Array], Any],
        start: Array,
        nearby: Array,
    ) -> bool:
        """Whether the trapezoidal rule on the derivative gives the change in the function.

        It looks from the nearby point, since many terms are flat or have a kink at a round start.
        Where the function is not defined there, nothing speaks against the derivative.
        """
        norm = np.linalg.norm
        epsilon = np.finfo(self._dtype).eps if self._is_double else self._own_epsilon()
        with suppress(*UNSUPPORTED), np.errstate(all="ignore"):
            here = function(nearby)
            noise = 10 * (epsilon * norm(here) + norm(function(nearby) - here))
            for share in SHARES:
                step = share * (start - nearby)
                first, last = derivative(nearby, step), derivative(nearby + step, step)
                error = norm(function(nearby + step) - here - (first + last) / 2)
                if not error > 1e-3 * norm(first) + norm(last - first) / 2 + noise:
                    return True
            return False
        return True
