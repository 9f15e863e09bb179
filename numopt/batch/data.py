"""A model with some rows of data: its residuals, and their exact derivatives where it has them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from numopt.backend import Array, as_array, copy, dot, is_array, is_numpy, matvec, namespace
from numopt.batch import counts
from numopt.batch.recorded_model import RecordedModel
from numopt.fitting.poisson import deviance_residuals


@dataclass(frozen=True)
class BatchData:
    """A model and some rows of data. An array with a batch axis of 1 is shared by all rows."""

    f: Callable[..., Any]
    jac: Callable[..., Any] | None
    x: Any
    x_axis: int | None  # the batch axis of x, if it has one
    y: Array  # (B, m)
    weights: Array = None  # (B, m) or (1, m): 1/σ, and 0 for a point that is left out
    whitener: Array = None  # (m, m), for a covariance that all rows share
    has_gaps: bool = False  # whether any point is left out
    is_poisson: bool = False
    recorded: RecordedModel | None = None  # It stands for `f` and `jac`.

    @property
    def is_exact(self) -> bool:
        """Whether `linearised` is available."""
        return bool(self.recorded or self.jac)

    @property
    def own_x(self) -> list[Array]:
        """x with the batch first, if each row has its own."""
        return [] if self.x_axis is None else [namespace(self.x).moveaxis(self.x, self.x_axis, 0)]

    def at(self, rows: Array) -> "BatchData":
        xp, x, w = namespace(self.y), self.x, self.weights
        x = x if self.x_axis is None else xp.take(x, rows, axis=self.x_axis)
        w = w if w is None or w.shape[0] == 1 else xp.take(w, rows, axis=0)
        return replace(self, x=x, y=xp.take(self.y, rows, axis=0), weights=w)

    def points(self) -> Array:
        """How many points each row has."""
        xp = namespace(self.y)
        everywhere = xp.ones_like(self.y[:, 0])
        if not self.has_gaps:
            return self.y.shape[1] * everywhere
        return xp.astype(xp.count_nonzero(self.weights, axis=1), self.y.dtype) * everywhere

    def call(self, function: Callable[..., Any], p: Array) -> Array:
        """`f` or `jac` at parameters of shape (n, b), which it may overwrite."""
        x = copy(self.x) if is_array(self.x) else self.x
        values = as_array(function(x, *(p[i, :, None] for i in range(p.shape[0]))))
        # The model of an image usually ends in ravel(), which strings the rows together.
        shape = p.shape[1], self.y.shape[1]
        is_strung = values.shape == (math.prod(shape),)
        return namespace(values).reshape(values, shape) if is_strung else values

    def sample(self, points: Array) -> Array:
        """The residuals, as (k, m, b). In memory, each problem's lie together."""
        xp, count = namespace(points), points.shape[0]
        values = xp.empty((count, *self.y.shape), dtype=points.dtype, device=points.device)
        for k in range(count):
            p = points[k, ...]
            model = self.recorded.value(p, self.own_x) if self.recorded else self.call(self.f, p)
            if is_numpy(values):
                xp.subtract(model, self.y, out=values[k])
            else:
                values[k, ...] = model - self.y
        return xp.permute_dims(self.weighted(values), (0, 2, 1))

    def residuals(self, p: Array) -> Array:
        """(m, b)."""
        return self.sample(copy(p)[None, ...])[0, ...]

    def linearised(self, p: Array) -> tuple[Array, Array]:
        """The residuals, and their derivatives as (n, m, b)."""
        if not self.recorded:
            return self.residuals(p), self._jacobian_rows(p)
        xp, values = namespace(p), self.recorded.linearised(p, self.own_x)
        values[0, ...] -= self.y
        values = xp.permute_dims(self.weighted(values), (0, 2, 1))
        return values[0, ...], values[1:, ...]

    def gradient_of(self, w: Array) -> Callable[[Array], Array]:
        """p ↦ J(p)ᵀw."""
        recorded, own_x = self.recorded, self.own_x
        if recorded is None:
            return lambda p: matvec(self._jacobian_rows(p), w)
        w = self.weighted(copy(w.T)) if self.whitener is None else w.T @ self.whitener
        return lambda p: recorded.pulled_back(p, w, own_x)

    def _jacobian_rows(self, p: Array) -> Array:
        assert self.jac
        xp = namespace(p)
        J = xp.broadcast_to(self.call(self.jac, copy(p)), (*self.y.shape, p.shape[0]))
        rows = xp.stack([J[:, :, i] for i in range(p.shape[0])])
        return xp.permute_dims(self.weighted(xp.astype(rows, p.dtype, copy=False)), (0, 2, 1))

    def weighted(self, values: Array) -> Array:
        """Weight a stack of (b, m) arrays, in place where that is possible."""
        if self.whitener is not None:
            return values @ self.whitener.T
        if self.has_gaps:  # the model may be NaN where there are no data
            return namespace(values).where(self.weights == 0, 0.0, values * self.weights)
        if self.weights is not None:
            values *= self.weights
        return values

    # The cost as a function of the residuals r. For counts, r is (μ - y) over `counts.spread`.

    def cost(self, r: Array) -> Array:
        r = deviance_residuals(self._means(r), self.y.T) if self.is_poisson else r
        return dot(r, r) / 2

    def slopes(self, r: Array) -> Array:
        """∂cost/∂r."""
        if not self.is_poisson:
            return r
        return counts.slope(self._means(r), self.y.T) * counts.spread(self.y.T)

    def reweighted(self, rows: Array, r: Array, is_observed: bool = False) -> Array:
        """J, weighted such that JᵀJ has the cost's expected or observed curvature in r."""
        if not self.is_poisson:
            return rows
        means, y = self._means(r), self.y.T
        curvature = counts.curvature(means, y) if is_observed else counts.information(means)
        return rows * (curvature**0.5 * counts.spread(y))

    def _means(self, r: Array) -> Array:
        return self.y.T + r * counts.spread(self.y.T)
