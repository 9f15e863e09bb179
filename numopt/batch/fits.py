"""A batch of curve fits."""

import math
from dataclasses import replace
from functools import partial

from numopt.backend import (
    Array,
    any_of,
    copy,
    diagonal,
    dot,
    every,
    gram,
    like,
    matvec,
    namespace,
    norm,
    to_numpy,
    where,
)
from numopt.batch.data import BatchData
from numopt.batch.fusion import fused
from numopt.batch.model import Models
from numopt.batch.problems import Problems, select
from numopt.batch.singular import Decomposition
from numopt.batch.steps import levenberg_marquardt_steps
from numopt.box import Box, inside
from numopt.derivatives import stencils
from numopt.derivatives import steps as step_sizes
from numopt.fitting.covariance import inverse_on_face
from numopt.methods import BY_NAME
from numopt.models.scaling import marquardt_metric
from numopt.verdict import limits

# A fall in χ² below this, in units of the noise, is no evidence for one point over another.
INSIGNIFICANT = 0.05
# Noise alone seldom lets a model beat a constant by this much χ² for each parameter.
SIGNAL = 8
# Residuals are zero once they are down to this many roundings of the data.
ROUNDINGS = 1e3
# A parameter has no effect if moving it by its size changes the model by this many or fewer.
LEAST_EFFECT = 1e3 * ROUNDINGS


class Fits(Problems):
    """f = ½‖r‖² for each row. No Jacobian outlives its block: only Jᵀr and JᵀJ do.

    Parameters
    ----------
    data : BatchData
    x0 : Array, shape (n, b)
        A start for each of the b problems.
    box : Box or None
    precision : float
        The relative rounding error of the user's values.
    """

    step = staticmethod(levenberg_marquardt_steps)
    initial_damping = BY_NAME["lm"].defaults["initial_damping"]
    settled = limits.SETTLED

    def __init__(self, data: BatchData, x0: Array, box: Box | None, precision: float) -> None:
        xp, (count, m) = namespace(x0), data.y.shape
        super().__init__(xp.arange(count, device=x0.device), x0, box, m)
        self._data, self.precision, self._is_fresh = data, precision, True
        self.accuracy = precision**0.4  # A fit is so nearly linear that the true error is far less.
        self.error = 0.0 if data.is_exact else precision ** (2 / 3)
        is_plain = data.weights is None and data.whitener is None
        y = (data.y if is_plain else data.weighted(copy(data.y))).T
        level = data.weighted(xp.ones_like(data.y[:1, :] if is_plain else data.y)).T
        self._data_norm, self._first_norm = norm(y), xp.zeros_like(x0[0, :])
        # This is twice the cost of the best constant.
        self._flat_misfit = self._data_norm**2 - dot(y, level) ** 2 / dot(level, level)
        self.per_problem += ["_data_norm", "_first_norm", "_flat_misfit"]
        self._remember_steps(x0)

    def value(self, x: Array) -> Array:
        def work(part: Fits, x: Array) -> tuple[Array]:
            data = part._data.at(part.rows)
            return (data.cost(data.residuals(x)),)

        return self.in_blocks(work, x)[0]

    def evaluate(self, x: Array) -> tuple[Array, Models]:
        f, g, B = self._linearised(x)
        norms, length = diagonal(B) ** 0.5, (2 * f) ** 0.5
        if self._is_fresh:
            self._is_fresh, self._first_norm = False, length
            is_linear = partial(self._is_linear, x, f, g, B)
            self.start = step_sizes.sizes_of_zeros(x, self.start, norms, self._known(), is_linear)
        terms = self._known().terms(x, length, norms)
        self.typical = step_sizes.plausible_sizes(self.start, norms, terms)
        sizes = self.scale.sizes(x)
        g = g + 0 * terms  # This is NaN unless J is finite.
        return f, Models(g, B, x, marquardt_metric(norms, sizes, length), sizes)

    def expansion(self, x: Array) -> tuple[Array, Array]:
        g, H = self.in_blocks(Fits._expand, x)
        return g, H

    def own_step(self, x: Array, free: Array) -> tuple[Array, Array]:
        """The Gauss-Newton step by an SVD of J, which keeps the digits that JᵀJ loses."""

        def work(part: Fits, x: Array, free: Array) -> tuple[Array, Array]:
            decomposition, r = part._decomposed(x, free)
            return decomposition.step(r), decomposition.rank == to_numpy(free).sum(axis=0)

        step, is_unique = self.in_blocks(work, x, free)
        return step, is_unique

    def has_vanished(self, f: Array) -> Array:
        return 2 * f <= (ROUNDINGS * self.precision * self._magnitude()) ** 2

    @fused
    def is_hopeless(self, f_earlier: Array, f: Array, models: Models) -> Array:
        """Whether a fit that has found no signal gains nothing, and leaves a parameter unknown.

        That is how a fit to pure noise creeps off toward a spike or toward infinity.
        """
        variance = 2 * f / self._data.y.shape[1]
        inverse, _ = inverse_on_face(models.B, self._unfixed(models.x), 0.0)
        is_determined = every(variance * diagonal(inverse) <= models.sizes**2)
        has_signal = self._flat_misfit - 2 * f > SIGNAL * models.x.shape[0] * variance
        return (2 * (f_earlier - f) < INSIGNIFICANT * variance) & ~is_determined & ~has_signal

    def in_units_of_data(self, x0: Array) -> Array:
        """The starts, scaled up where the model is far smaller than the data.

        As in `fitting.parameters`, the exponents come from Euler's theorem. Here they are found as
        the Gauss-Newton step toward data of zero, over -x.
        """
        xp, f = namespace(x0), self.value(x0)
        is_faint = abs((2 * f) ** 0.5 / self._data_norm - 1) < 1 / 100
        if self._data.is_poisson:  # Half the deviance is about Σy (log(y/μ) - 1).
            is_faint = f > 3 * self._data_norm**2
        if not any_of(is_faint):
            return x0
        rows = xp.nonzero(is_faint)[0]
        some, data, x = self.subset(rows), self._data.at(rows), select(x0, rows)
        alone = Fits(replace(data, y=0 * data.y, is_poisson=False), x, some.box, self.precision)
        ratio = some._data_norm / (2 * alone.evaluate(x)[0]) ** 0.5
        step = like(alone.own_step(x, xp.ones_like(x))[0], x)
        exponents = xp.clip(xp.round(-2 * step / xp.where(x == 0, math.inf, x)) / 2, -2.0, 2.0)
        scaled = inside(some.box, x * ratio**exponents)
        reached = (2 * alone.value(scaled)) ** 0.5 / some._data_norm
        x = xp.where((ratio > 100) & (reached > 1 / 2) & (reached < 2), scaled, x)
        places = xp.maximum(xp.cumulative_sum(xp.astype(is_faint, rows.dtype)) - 1, 0 * rows[:1])
        return xp.where(is_faint, select(x, places), x0)

    @fused
    def covariance(self, x: Array) -> tuple[Array, Array]:
        """(JᵀJ)⁻¹ with zeros for fixed parameters, and whether that is accurate."""
        return inverse_on_face(self._accurate_gram(x), self._unfixed(x), 0.0)

    def singular_covariance(self, x: Array) -> tuple[Array, Array]:
        """The same by an SVD, with infinity for what the data do not determine; and J's rank."""

        def work(part: Fits, x: Array) -> tuple[Array, Array]:
            free = part._unfixed(x)
            decomposition, _ = part._decomposed(x, 1 + 0 * x if free is None else free)
            return like(decomposition.covariance(), x), like(decomposition.rank, x)

        matrix, rank = self.in_blocks(work, x)
        return matrix, rank

    def _unfixed(self, x: Array) -> Array:
        xp, box = namespace(x), self.box
        return xp.astype(box.lower < box.upper, x.dtype) + xp.zeros_like(x) if box else None

    def _magnitude(self) -> Array:
        """Of the data. Zeros are fitted by a model that fades away, so there the start shows it."""
        return where(self._data_norm > 0, self._data_norm, self._first_norm)

    def _decomposed(self, x: Array, free: Array) -> tuple[Decomposition, Array]:
        """J's SVD on the host, and the residuals whose product with J is the gradient."""
        data = self._data.at(self.rows)
        if data.is_exact:
            r, rows = data.linearised(x)
        else:
            r = data.residuals(x)
            rows = self._parabola(data, x, r).slope
        least = min(LEAST_EFFECT * self.precision, 1e-5) * self._magnitude() / self.scale.sizes(x)
        weights = data.reweighted(namespace(r).ones_like(r), r)
        arrays = weights * rows, free, least, data.slopes(r) / (weights + 1e-300)
        rows, free, least, r = map(to_numpy, arrays)
        return Decomposition(rows, free, least, 100 * self.error), r

    def _is_linear(self, x: Array, f: Array, g: Array, B: Array, move: Array) -> Array:
        """Whether ½‖r + Jp‖² foretells the cost at the end of a move."""
        p = inside(self.box, x + move) - x
        slope, curvature = dot(g, p), dot(p, matvec(B, p)) / 2
        return abs(self.value(x + p) - f - slope - curvature) < (abs(slope) + curvature) / 10

    def _known(self) -> step_sizes.Magnitudes:
        return step_sizes.Magnitudes(self.precision, self._data_norm, self._first_norm)

    # What follows forms J, a block at a time. Differences need steps, which come from J in turn.

    def _remember_steps(self, x0: Array) -> None:
        self._norms = 0 * x0
        self.per_problem.append("_norms")
        if not self._data.is_exact:
            first_steps = step_sizes.steps_from_sizes(self.start, self.precision)
            self._steps = namespace(x0).stack(list(first_steps))
            self.per_problem.append("_steps")

    def _linearised(self, x: Array) -> list[Array]:
        """f, g and JᵀJ."""
        xp = namespace(x)
        f, g, B, *steps = self.in_blocks(Fits._linearise, x)
        norms = diagonal(B) ** 0.5
        is_defined = norm(norms) < math.inf
        self._norms = xp.where(is_defined, norms, self._norms)
        if steps:
            self._steps = xp.where(is_defined, steps[0], self._steps)
        return [f, g, B]

    def _accurate_gram(self, x: Array) -> Array:
        if not self._data.is_exact:
            self._steps = namespace(x).stack(list(self._steps_at(x, 0 * x)))
        return self._linearised(x)[2]

    def _steps_at(self, x: Array, r: Array) -> step_sizes.Steps:
        return step_sizes.steps_from_slopes(x, r, self._norms, self.scale.sizes(x), self._known())

    def _parabola(self, data: BatchData, x: Array, r: Array) -> stencils.Parabola:
        moves = stencils.two_moves(x, self._steps_at(x, r).central, self.box)
        return stencils.central(data.sample, x, r, moves)

    def _linearise(self, x: Array) -> tuple[Array, ...]:
        xp, data, remembered = namespace(x), self._data.at(self.rows), []
        if data.is_exact:
            r, rows = data.linearised(x)
        else:
            r, known, sizes = data.residuals(x), self._known(), self.scale.sizes(x)
            known = known._replace(start=norm(r)) if self._is_fresh else known
            last = None if self._is_fresh else step_sizes.Steps(*xp.unstack(self._steps))
            rows, _, steps = step_sizes.adaptive_forward(
                data.sample, x, r, last, sizes, known, self.box
            )
            remembered.append(xp.stack(list(steps)))
        g, B = matvec(rows, data.slopes(r)), gram(data.reweighted(rows, r))
        return data.cost(r), g, B, *remembered

    def _expand(self, x: Array) -> tuple[Array, Array]:
        data = self._data.at(self.rows)
        if data.is_exact:
            r, rows = data.linearised(x)
            g, steps = matvec(rows, slopes := data.slopes(r)), self._steps_at(x, r).forward
            S = stencils.hessian_of_gradient(data.gradient_of(slopes), x, g, steps, self.box)
        else:
            parabola = self._parabola(data, x, r := data.residuals(x))
            g = matvec(rows := parabola.slope, slopes := data.slopes(r))
            S = stencils.AXES.hessian(data.sample, x, r, slopes, parabola)
        return g, gram(data.reweighted(rows, r, is_observed=True)) + S


class FusedFits(Fits):
    """`Fits`, by kernels that pass over the points once and hold no J.

    Parameters
    ----------
    data : BatchData
        Its recording must have kernels.
    x0 : Array, shape (n, b)
        A start for each of the b problems.
    box : Box or None
    precision : float
        The relative rounding error of the user's values.
    """

    def __init__(self, data: BatchData, x0: Array, box: Box | None, precision: float) -> None:
        super().__init__(data, x0, box, precision)
        assert data.recorded and data.recorded.kernels
        xp, shape = namespace(x0), data.y.shape
        weights = [] if data.weights is None else [xp.broadcast_to(data.weights, shape)]
        self.use_kernels(data.recorded.kernels, [data.y, *weights, *data.own_x])

    def value(self, x: Array) -> Array:
        return self.run_kernel(0, x)[0]

    def expansion(self, x: Array) -> tuple[Array, Array]:
        g, H = self.run_kernel(2, x)
        return g, H

    def _remember_steps(self, x0: Array) -> None:
        pass

    def _linearised(self, x: Array) -> list[Array]:
        return self.run_kernel(1, x)
