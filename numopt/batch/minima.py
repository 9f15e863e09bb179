"""A batch of smooth functions to minimise."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from numopt import stencils
from numopt.backend import Array, as_array, copy, diagonal, namespace
from numopt.batch.model import Models
from numopt.batch.problems import Problems
from numopt.batch.steps import damped_steps
from numopt.box import Box
from numopt.models.scaling import newton_metric
from numopt.objectives.smooth import certainty


@dataclass(frozen=True)
class BatchFunction:
    """`fun`, `jac` and `hess` as `minimize_batch` takes them."""

    fun: Callable[..., Any]
    jac: Callable[..., Any] | None
    hess: Callable[..., Any] | None
    args: tuple[Any, ...]
    batch_args: tuple[Array, ...]

    def at(self, rows: Array) -> "BatchFunction":
        taken = (namespace(a).take(a, rows, axis=0) for a in self.batch_args)
        return replace(self, batch_args=tuple(taken))

    def call(self, function: Callable[..., Any], x: Array) -> Array:
        """One of the three at points of shape (n, b), as it is returned."""
        return as_array(function(copy(x.T), *self.args, *map(copy, self.batch_args)))

    def batch_last(self, function: Callable[..., Any] | None, x: Array, ndim: int) -> Array:
        """A copy of the same, with its `ndim` axes first and the batch last."""
        assert function
        xp, (n, count) = namespace(x), x.shape
        values = xp.broadcast_to(self.call(function, x), (count, *ndim * [n]))
        return copy(xp.astype(xp.moveaxis(values, 0, -1), x.dtype, copy=False))


class Minima(Problems):
    """Newton's model of each function, with the derivatives that are missing from differences."""

    may_cancel = True
    step = staticmethod(damped_steps)
    initial_damping = 0.1

    def __init__(
        self, function: BatchFunction, x0: Array, box: Box | None, precision: float
    ) -> None:
        n, count = x0.shape
        super().__init__(namespace(x0).arange(count, device=x0.device), x0, box, n)
        self._function, self._rounding = function, precision
        limits = certainty(precision, has_gradient=function.jac is not None)
        self.precision, self.last_stride, self.most_shrinkage = limits

    def value(self, x: Array) -> Array:
        return self._function.at(self.rows).batch_last(self._function.fun, x, 0)

    def evaluate(self, x: Array) -> tuple[Array, Models]:
        xp, sizes = namespace(x), self.sizes(x)
        f, g, H = self.in_blocks(Minima._derivatives, x)
        g = xp.where(xp.all(xp.isfinite(H), axis=(0, 1)), g, math.nan)
        return f, Models(g, H, x, newton_metric(g, diagonal(H), sizes), sizes)

    def expansion(self, x: Array) -> tuple[Array, Array]:
        _, g, H = self.in_blocks(Minima._derivatives, x)
        return g, H

    def _derivatives(self, x: Array) -> tuple[Array, Array, Array]:
        xp, function, sizes = namespace(x), self._function.at(self.rows), self.sizes(x)
        f = function.batch_last(function.fun, x, 0)

        def gradient(y: Array) -> Array:
            return function.batch_last(function.jac, y, 1)

        if function.jac is None:
            steps, ones = self._rounding ** (1 / 3) * sizes, xp.ones_like(f)[None, :]
            sample = stencils.one_by_one(lambda y: function.batch_last(function.fun, y, 0)[None, :])
            rows, H = stencils.second_order(sample, x, f[None, :], ones, steps, self.box)
            g = rows[:, 0, :]
        else:
            g = gradient(x)
        if function.hess:
            H = function.batch_last(function.hess, x, 2)
            H = (H + xp.permute_dims(H, (1, 0, 2))) / 2
        elif function.jac:
            H = stencils.hessian(gradient, x, g, self.precision**0.5 * sizes, self.box)
        return f, g, H
