"""A batch of smooth functions to minimise."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from numopt.backend import Array, as_array, copy, diagonal, dot, larger, namespace
from numopt.batch.model import Models
from numopt.batch.problems import Problems
from numopt.batch.recorded_function import RecordedFunction
from numopt.batch.steps import damped_steps
from numopt.box import Box
from numopt.derivatives import stencils
from numopt.derivatives.steps import steps_from_sizes
from numopt.models.scaling import newton_metric
from numopt.verdict import limits


@dataclass(frozen=True)
class BatchFunction:
    """`fun`, `jac` and `hess` as `minimize_batch` takes them."""

    fun: Callable[..., Any]
    jac: Callable[..., Any] | None
    hess: Callable[..., Any] | None
    args: tuple[Any, ...]
    batch_args: tuple[Array, ...]
    recorded: RecordedFunction | None = None  # It stands for all three.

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
    """Newton's model of each function, with the derivatives that are missing from differences.

    Parameters
    ----------
    function : BatchFunction
    x0 : Array, shape (n, b)
        A start for each of the b problems.
    box : Box or None
    precision : float
        The relative rounding error of the user's values.
    """

    step = staticmethod(damped_steps)
    initial_damping = 0.1

    def __init__(
        self, function: BatchFunction, x0: Array, box: Box | None, precision: float
    ) -> None:
        (n, count), recorded = x0.shape, function.recorded
        width = recorded.width if recorded else n
        super().__init__(namespace(x0).arange(count, device=x0.device), x0, box, width)
        self._function, self.precision = function, precision
        self.accuracy = precision**limits.EXACT_DIGITS
        self.error = 0.0 if recorded or function.jac else precision ** (2 / 3)
        if recorded and recorded.kernels:
            self.use_kernels(recorded.kernels, function.batch_args)

    def value(self, x: Array) -> Array:
        if self.kernels:
            return self.run_kernel(0, x)[0]
        return self.in_blocks(Minima._value, x)[0]

    def evaluate(self, x: Array) -> tuple[Array, Models]:
        xp, (f, g, H) = namespace(x), self._expanded(x)
        if self.doubts_sizes:
            # As in `Scale.follow`, they stay at 1 or above, since a minimum may lie at the origin.
            curvatures = abs(diagonal(H))
            reach = ((dot(curvatures * x, x) + abs(f) / 100) / curvatures) ** 0.5
            self.typical = xp.where(reach < self.start, larger(reach, 1.0), self.start)
            self.typical = xp.minimum(self.typical, self.start)
        sizes = self.scale.sizes(x)
        g = xp.where(xp.all(xp.isfinite(H), axis=(0, 1)), g, math.nan)
        return f, Models(g, H, x, newton_metric(g, diagonal(H), sizes), sizes)

    def expansion(self, x: Array) -> tuple[Array, Array]:
        _, g, H = self._expanded(x)
        return g, H

    def _expanded(self, x: Array) -> list[Array]:
        if self.kernels:
            return self.run_kernel(1, x)
        return self.in_blocks(Minima._derivatives, x)

    def _value(self, x: Array) -> tuple[Array]:
        function = self._function.at(self.rows)
        if function.recorded:
            return (function.recorded.value(x, function.batch_args),)
        return (function.batch_last(function.fun, x, 0),)

    def _derivatives(self, x: Array) -> tuple[Array, ...]:
        xp, function = namespace(x), self._function.at(self.rows)
        if function.recorded:
            return tuple(function.recorded.derivatives(x, function.batch_args))
        steps = steps_from_sizes(self.scale.sizes(x), self.precision)
        f = function.batch_last(function.fun, x, 0)

        def gradient(y: Array) -> Array:
            return function.batch_last(function.jac, y, 1)

        if function.jac is None:
            sample = stencils.one_by_one(lambda y: function.batch_last(function.fun, y, 0)[None, :])
            value, moves = f[None, :], stencils.two_moves(x, steps.central, self.box)
            parabola = stencils.central(sample, x, value, moves)
            g = parabola.slope[:, 0, :]
            H = stencils.AXES.hessian(sample, x, value, xp.ones_like(value), parabola)
        else:
            g = gradient(x)
        if function.hess:
            H = function.batch_last(function.hess, x, 2)
            H = (H + xp.permute_dims(H, (1, 0, 2))) / 2
        elif function.jac:
            H = stencils.hessian_of_gradient(gradient, x, g, steps.forward, self.box)
        return f, g, H
