"""Derivatives from JAX, compiled where the function allows it."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from numopt.backend import Array
from numopt.interop.autodiff import Autodiff


class Bridge(Autodiff):
    """It works in double precision, whatever JAX is set to. Results follow that setting."""

    _compiled: list[Callable[..., Any]] | None = None  # the value, the gradient and the product

    def to_framework(self, x: Array) -> Any:
        return jax.numpy.asarray(x)

    def to_numpy(self, value: Any) -> Any:
        return np.asarray(value) if isinstance(value, jax.Array) else value

    def on_numpy(self, function: Any, vectors: int = 1) -> Any:
        if (converted := super().on_numpy(function, vectors)) is function:
            return function

        def in_double(*arguments: Any) -> Any:
            with jax.enable_x64(True):
                return converted(*arguments)

        return in_double

    def can_differentiate(self, x: Array, args: tuple[Any, ...]) -> bool:
        def value(x: Any) -> Any:
            return self._fun(x, *args)

        gradient = jax.grad(lambda x: jax.numpy.sum(value(x)))
        parts = value, gradient, lambda x, v: jax.grad(lambda x: gradient(x) @ v)(x)
        for wrap in jax.jit, lambda part: part:  # a Python `if` on x cannot be compiled
            compiled = [self.on_numpy(wrap(part), 2) for part in parts]
            try:
                compiled[0](x), compiled[1](x)
            except (TypeError, IndexError, ValueError):
                continue
            self._compiled = compiled
            return True
        return False

    def value(self, x: Array, *args: Any) -> Any:
        return self._compiled[0](x) if self._compiled else super().value(x, *args)

    def gradient(self, x: Array, *args: Any) -> Array:
        assert self._compiled
        return self._compiled[1](x)

    def hessp(self, x: Array, v: Array, *args: Any) -> Array:
        assert self._compiled
        return self._compiled[2](x, v)
