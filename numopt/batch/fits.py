"""A batch of curve fits."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from numopt import stencils, step_sizes
from numopt.backend import (
    Array,
    as_array,
    copy,
    dot,
    factorize,
    gram,
    invert_factorized,
    is_array,
    is_numpy,
    is_well_conditioned,
    matvec,
    namespace,
    norm,
    on_face,
    row_norms,
)
from numopt.batch.model import Models
from numopt.batch.problems import Problems
from numopt.batch.steps import levenberg_marquardt_steps
from numopt.box import Box
from numopt.fitting.covariance import LEAST_PIVOT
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
        return as_array(function(x, *(p[i, :, None] for i in range(p.shape[0]))))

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

    may_cancel = False
    step = staticmethod(levenberg_marquardt_steps)
    initial_damping = BY_NAME["lm"].defaults["initial_damping"]

    def __init__(self, data: BatchData, x0: Array, box: Box | None, precision: float) -> None:
        xp, (count, m) = namespace(x0), data.y.shape
        super().__init__(xp.arange(count, device=x0.device), x0, box, m)
        self._data, self.precision, self._is_fresh = data, precision, True
        self.last_stride = precision**0.2
        self._data_norm = norm(data.weighted(copy(data.y)).T)
        self._start, self._norms = 0 * x0[0, :], 0 * x0
        self._steps = xp.stack([precision**0.5 * self.sizes(x0), 0 * x0, 0 * x0])  # a `Steps`
        self.per_problem += ["_data_norm", "_start", "_norms", "_steps"]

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
            self._is_fresh, self._start = False, (2 * f) ** 0.5
            self.typical = step_sizes.natural_sizes(x, self.typical, norms, self._known())
        length = (2 * f)[None, :] ** 0.5
        self.typical = step_sizes.plausible_sizes(x, length, self.typical, norms, self._data_norm)
        sizes = self.sizes(x)
        metric = marquardt_metric(norms, sizes, (2 * f) ** 0.5)
        return f, Models(xp.where(is_defined, g, math.nan), B, x, metric, sizes)

    def expansion(self, x: Array) -> tuple[Array, Array]:
        g, H = self.in_blocks(Fits._expand, x)
        return g, H

    def covariance(self, x: Array) -> Array:
        """(JᵀJ)⁻¹, with zeros for fixed parameters. NaN where it would not be accurate."""
        xp, box = namespace(x), self.box
        self._steps = xp.stack(
            list(step_sizes.balanced_steps(x, 0 * x, self._norms, self.sizes(x), self._known()))
        )
        B = self.evaluate(x)[1].B
        free = xp.astype(box.lower < box.upper, x.dtype) if box else 1 + 0 * x
        B = on_face(B, free)
        factor, _ = factorize(B)
        return xp.where(
            is_well_conditioned(factor, B, LEAST_PIVOT), invert_factorized(factor) * free, math.nan
        )

    def _known(self) -> step_sizes.Magnitudes:
        return step_sizes.Magnitudes(self.precision, self._data_norm, self._start)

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
                data.sample, x, r, None if self._is_fresh else steps, self.sizes(x), known, self.box
            )
        return dot(r, r) / 2, matvec(rows, r), gram(rows), norms, xp.stack(list(steps))

    def _expand(self, x: Array) -> tuple[Array, Array]:
        data = self._data.at(self.rows)
        r = data.residuals(x)
        steps = step_sizes.balanced_steps(x, r, self._norms, self.sizes(x), self._known())
        if data.jac is None:
            rows, S = stencils.second_order(data.sample, x, r, r, steps.central, self.box)
            return matvec(rows, r), gram(rows) + S
        g = matvec(rows := data.jacobian_rows(x), r)
        S = stencils.hessian(
            lambda y: matvec(data.jacobian_rows(y), r), x, g, steps.forward, self.box
        )
        return g, gram(rows) + S
