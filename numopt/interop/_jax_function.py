"""Derivatives from JAX, compiled where the function allows it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from numopt.backend import Array
from numopt.interop.autodiff import UNSUPPORTED, Autodiff

Function = Callable[..., Any]


class Bridge(Autodiff):
    """The bridge to JAX. Results are in the precision that JAX is set to."""

    name = "jax"

    def __init__(self, fun: Function, x0: Any) -> None:
        super().__init__(fun, x0)
        is_float = jnp.issubdtype(x0.dtype, jnp.floating)
        self._own_dtype = x0.dtype if is_float else jnp.result_type(float)
        self._compiled_value: Function | None = None

    def to_framework(self, x: Array) -> Any:
        return jnp.asarray(x, float if self._is_double else self._own_dtype)

    def to_numpy(self, value: Any) -> Any:
        if not isinstance(value, jax.Array):
            return value
        is_short = jnp.issubdtype(value.dtype, jnp.floating) and value.dtype.itemsize < 4
        return np.asarray(value, np.float32 if is_short else None)

    def choose_precision(self, start: Array, nearby: Array, args: tuple[Any, ...]) -> None:
        super().choose_precision(start, nearby, args)
        self._of_x: Function = lambda x: self._fun(x, *args)
        compiled = self.on_numpy(jax.jit(self._of_x))
        with suppress(*UNSUPPORTED):  # a Python `if` on x cannot be compiled
            compiled(start)
            self._compiled_value = compiled

    def value(self, x: Array, *args: Any) -> Any:
        return self._compiled_value(x) if self._compiled_value else super().value(x, *args)

    def has_gradient(self, start: Array, nearby: Array, args: tuple[Any, ...]) -> bool:
        def f(x: Any) -> Any:
            return jnp.sum(self._of_x(x))

        # A while_loop has no reverse mode, and a custom_vjp has no forward mode.
        for gradient, product in (jax.grad(f), _reverse), (partial(_forward_gradient, f), _forward):
            self._of_gradient = self._prepared(gradient)
            self._of_product = self._prepared(partial(product, gradient))
            if super().has_gradient(start, nearby, args):
                return True
        return False

    def _prepared(self, function: Function) -> Function:
        return self.on_numpy(jax.jit(function) if self._compiled_value else function, 2)

    def _gradient(self, x: Array, *args: Any) -> Array:
        return self._of_gradient(x)

    def _hessp(self, x: Array, v: Array, *args: Any) -> Array:
        return self._of_product(x, v)

    def _own_epsilon(self) -> float:
        return float(jnp.finfo(self._own_dtype).eps)

    def _calling(self) -> AbstractContextManager[Any]:
        return jax.enable_x64(True) if self._is_double else nullcontext()

    def _is_same_in_double(self, start: Array, nearby: Array, args: tuple[Any, ...]) -> bool:
        """Random numbers may matter only near the minimum, so look for them in the program too."""
        with suppress(*UNSUPPORTED):
            program = jax.make_jaxpr(lambda x: self._fun(x, *args))
            if "random_" in str(program(jnp.asarray(start, self._own_dtype))):
                return False
        return super()._is_same_in_double(start, nearby, args)


def _forward(function: Function, x: Any, v: Any) -> Any:
    """The derivative along v, in forward mode."""
    return jax.jvp(function, (x,), (v,))[1]


def _reverse(gradient: Function, x: Any, v: Any) -> Any:
    """The derivative of a gradient along v, in reverse mode, since a Hessian is symmetric."""
    return jax.grad(lambda x: gradient(x) @ v)(x)


def _forward_gradient(f: Function, x: Any) -> Any:
    """One pass for each variable, a few at a time so that memory grows as n and not n²."""

    def slope(i: Any) -> Any:
        return _forward(f, x, jnp.zeros_like(x).at[i].set(1))

    return jax.lax.map(slope, jnp.arange(x.size), batch_size=32).astype(x.dtype)
