"""A batch of curve fits."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from numopt.backend import (
    Array,
    as_array,
    copy,
    dot,
    gram,
    is_array,
    is_numpy,
    matvec,
    namespace,
    norm,
    row_norms,
)
from numopt.batch.model import Models
from numopt.batch.problems import Problems
from numopt.batch.steps import levenberg_marquardt_steps
from numopt.box import Box, inside
from numopt.derivatives import stencils
from numopt.derivatives import steps as step_sizes
from numopt.fitting.covariance import inverse_on_face
from numopt.methods import BY_NAME
from numopt.models.scaling import marquardt_metric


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
            model = self.call(self.f, points[k, ...])
            if is_numpy(values):
                xp.subtract(model, self.y, out=values[k])
            else:
                values[k, ...] = model - self.y
        return xp.permute_dims(self.weighted(values), (0, 2, 1))

    def residuals(self, p: Array) -> Array:
        """(m, b)."""
        return self.sample(copy(p)[None, ...])[0, ...]

    def jacobian_rows(self, p: Array) -> Array:
        """(n, m, b), from the user's `jac`."""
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


class Fits(Problems):
    """f = ½‖r‖² for each row. No Jacobian outlives its block: only Jᵀr and JᵀJ do."""

    step = staticmethod(levenberg_marquardt_steps)
    initial_damping = BY_NAME["lm"].defaults["initial_damping"]

    def __init__(self, data: BatchData, x0: Array, box: Box | None, precision: float) -> None:
        xp, (count, m) = namespace(x0), data.y.shape
        super().__init__(xp.arange(count, device=x0.device), x0, box, m)
        self._data, self.precision, self._is_fresh = data, precision, True
        self.accuracy = precision**0.4  # A fit is so nearly linear that the true error is far less.
        self._data_norm = norm(data.weighted(copy(data.y)).T)
        self._first_norm, self._norms = 0 * x0[0, :], 0 * x0
        self._steps = xp.stack(list(step_sizes.steps_from_sizes(self.start, precision)))
        self.per_problem += ["_data_norm", "_first_norm", "_norms", "_steps"]

    def value(self, x: Array) -> Array:
        def work(part: Fits, x: Array) -> tuple[Array]:
            r = part._data.at(part.rows).residuals(x)
            return (dot(r, r) / 2,)

        return self.in_blocks(work, x)[0]

    def evaluate(self, x: Array) -> tuple[Array, Models]:
        xp = namespace(x)
        f, g, B, norms, steps = self.in_blocks(Fits._linearise, x)
        is_defined = norm(norms) < math.inf
        self._norms = xp.where(is_defined, norms, self._norms)
        self._steps = xp.where(is_defined, steps, self._steps)
        if self._is_fresh:
            self._is_fresh, self._first_norm = False, (2 * f) ** 0.5
            is_linear = partial(self._is_linear, x, f, g, B)
            self.start = step_sizes.sizes_of_zeros(x, self.start, norms, self._known(), is_linear)
        terms = self._known().terms(x, (2 * f) ** 0.5, norms)
        self.typical = step_sizes.plausible_sizes(self.start, norms, terms)
        sizes = self.scale.sizes(x)
        metric = marquardt_metric(norms, sizes, (2 * f) ** 0.5)
        return f, Models(xp.where(is_defined, g, math.nan), B, x, metric, sizes)

    def expansion(self, x: Array) -> tuple[Array, Array]:
        g, H = self.in_blocks(Fits._expand, x)
        return g, H

    def covariance(self, x: Array) -> Array:
        """(JᵀJ)⁻¹, with zeros for fixed parameters. NaN where it would not be accurate."""
        xp, box = namespace(x), self.box
        self._steps = xp.stack(
            list(
                step_sizes.steps_from_slopes(
                    x, 0 * x, self._norms, self.scale.sizes(x), self._known()
                )
            )
        )
        B = self.evaluate(x)[1].B
        free = xp.astype(box.lower < box.upper, x.dtype) if box else None
        inverse, is_accurate = inverse_on_face(B, free, 0.0)
        return xp.where(is_accurate, inverse, math.nan)

    def _is_linear(self, x: Array, f: Array, g: Array, B: Array, move: Array) -> Array:
        """Whether ½‖r + Jp‖² foretells the cost at the end of a move."""
        p = inside(self.box, x + move) - x
        slope, curvature = dot(g, p), dot(p, matvec(B, p)) / 2
        return abs(self.value(x + p) - f - slope - curvature) < (abs(slope) + curvature) / 10

    def _known(self) -> step_sizes.Magnitudes:
        return step_sizes.Magnitudes(self.precision, self._data_norm, self._first_norm)

    def _linearise(self, x: Array) -> tuple[Array, ...]:
        xp, data = namespace(x), self._data.at(self.rows)
        r, steps, known = (
            data.residuals(x),
            step_sizes.Steps(*xp.unstack(self._steps)),
            self._known(),
        )
        if data.jac:
            norms = row_norms(rows := data.jacobian_rows(x))
        else:
            known = known._replace(start=norm(r)) if self._is_fresh else known
            rows, norms, steps = step_sizes.adaptive_forward(
                data.sample,
                x,
                r,
                None if self._is_fresh else steps,
                self.scale.sizes(x),
                known,
                self.box,
            )
        return dot(r, r) / 2, matvec(rows, r), gram(rows), norms, xp.stack(list(steps))

    def _expand(self, x: Array) -> tuple[Array, Array]:
        data = self._data.at(self.rows)
        r = data.residuals(x)
        steps = step_sizes.steps_from_slopes(x, r, self._norms, self.scale.sizes(x), self._known())
        if data.jac is None:
            parabola = stencils.central(
                data.sample, x, r, stencils.two_moves(x, steps.central, self.box)
            )
            S = stencils.AXES.hessian(data.sample, x, r, r, parabola)
            return matvec(parabola.slope, r), gram(parabola.slope) + S
        g = matvec(rows := data.jacobian_rows(x), r)
        S = stencils.hessian_of_gradient(
            lambda y: matvec(data.jacobian_rows(y), r), x, g, steps.forward, self.box
        )
        return g, gram(rows) + S
