"""A function of another framework, as the solvers take it: on NumPy arrays, with derivatives."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from numopt.backend import Array


class Autodiff(ABC):
    """Each method takes NumPy arrays and the user's further arguments, and gives NumPy arrays."""

    def __init__(self, fun: Callable[..., Any], x0: Any) -> None:
        self._fun, self._x0 = fun, x0

    @abstractmethod
    def to_framework(self, x: Array) -> Any:
        """A NumPy array as the function takes it."""

    @abstractmethod
    def to_numpy(self, value: Any) -> Any:
        """An array of the framework in NumPy. Anything else stays as it is."""

    @abstractmethod
    def gradient(self, x: Array, *args: Any) -> Array:
        """∇f(x)."""

    @abstractmethod
    def hessp(self, x: Array, v: Array, *args: Any) -> Array:
        """∇²f(x)·v."""

    @abstractmethod
    def can_differentiate(self, x: Array, args: tuple[Any, ...]) -> bool:
        """Whether the framework can follow the function. It also settles the precision."""

    def value(self, x: Array, *args: Any) -> Any:
        """f(x)."""
        return self.on_numpy(self._fun)(x, *args)

    def on_numpy(self, function: Any, vectors: int = 1) -> Any:
        """A function of the user's whose first arguments are vectors. Anything else stays."""
        if not callable(function) or hasattr(function, "get_matrix"):
            return function

        def converted(*arguments: Any) -> Any:
            result = function(*map(self.to_framework, arguments[:vectors]), *arguments[vectors:])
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
