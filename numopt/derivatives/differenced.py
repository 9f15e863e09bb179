"""Derivatives of a function that gives only values."""

import math
from collections.abc import Callable

from numopt.backend import (
    Array,
    Operator,
    all_finite,
    as_matrix,
    check_dense_fits,
    max_abs,
    namespace,
    norm,
)
from numopt.box import Box
from numopt.derivatives import stencils
from numopt.derivatives.calibration import calibrate
from numopt.derivatives.interface import Derivatives, Function, Hessian
from numopt.derivatives.stencils import AXES, Axes, Parabola
from numopt.derivatives.steps import Steps, adaptive_forward, steps_from_sizes, steps_from_slopes
from numopt.memo import Memo

MOST_GROUPS = 60  # With a sparsity pattern of more groups, products are cheaper than the matrix.
_REMEDY = "pass jac_sparsity, or a jac that returns a sparse matrix or a LinearOperator"


class Differenced(Derivatives):
    """Forward differences for the method, and central ones for the verdict.

    Calibration may give the method central differences too.

    Parameters
    ----------
    function : Function
    axes : Axes
        `Groups`, if the Jacobian's sparsity pattern is known.
    is_central : bool
        Whether the method gets central differences from the start.
    own_steps : callable, optional
        The user's steps at x, which the method gets until the first calibration.
    """

    name = "differences"

    def __init__(
        self,
        function: Function,
        axes: Axes = AXES,
        is_central: bool = False,
        own_steps: Callable[[Array], Array] | None = None,
    ) -> None:
        super().__init__(function)
        self.axes, self._is_central, self._own_steps = axes, is_central, own_steps
        self._error = 30 * function.known.precision ** (2 / 3)
        self._noise = 0.0  # in the values, at the last calibration
        self._adapted: Steps | None = None  # to the last Jacobian of residuals
        self._calibrated: tuple[Array, Array] | None = None  # the steps, and their ratios to |x|
        self._parabolas: Memo[Parabola] = Memo()

    @property
    def error(self) -> float:
        return self._error

    @property
    def rough_error(self) -> float:
        return self._error if self._is_central else 10 * self.function.known.precision**0.5

    def jacobian(self, x: Array) -> Operator:
        function, self.counts.jacobians = self.function, self.counts.jacobians + 1
        value = function.vector(x)
        if self.counts.jacobians == 1 and self.axes is AXES:
            check_dense_fits(value.shape[0], x.shape[0], _REMEDY)
        if self._is_central:
            return self._shaped(self._parabola(x).slope)
        if function.is_scalar or self._own_steps:
            return self._shaped(self._forward(x, value, self._steps(x)))
        sizes = function.scale.sizes(x)
        rows, _, self._adapted = adaptive_forward(
            function.sample, x, value, self._adapted, sizes, function.known, function.box, self.axes
        )
        return self._shaped(rows)

    def accurate_jacobian(self, x: Array) -> Operator | None:
        if self._is_central:
            return None
        self.counts.jacobians += 1
        return self._shaped(self._parabola(x).slope)

    def one_sided_jacobian(self, x: Array) -> Operator | None:
        self.counts.jacobians += 1
        steps = self.function.known.precision**0.5 * self.function.scale.local(x)
        J = self._shaped(self._forward(x, self.function.vector(x), steps))
        return J if self._predicts(x, J, steps, 1e-4) else None

    def is_sound(self, x: Array, J: Operator) -> bool:
        return bool(self._own_steps) or self._predicts(x, J, self._steps(x), 1e-2)

    def _predicts(self, x: Array, J: Operator, steps: Array, tolerance: float) -> bool:
        """Whether J foretells the change in F when all variables take their step at once.

        It does not if F is noisy or rounded, or if the steps are far too long or too short.
        """
        function = self.function
        y = stencils.one_move(x, -steps, function.box).targets
        J = J[None, :] if function.is_scalar else J
        miss = function.at_nearby(y) - function.vector(x) - J @ (y - x)
        return bool(norm(miss) < tolerance * norm(abs(J) @ abs(y - x)))

    def hessian_cost(self, x: Array) -> float:
        return self.axes.count(x) / 2 if self.axes is AXES else float(x.shape[0])

    def hessian(self, x: Array, g: Array, weights: Array = None) -> Operator:
        function, axes, parabola = self.function, self.axes, self._parabola(x)
        value, steps = function.vector(x), parabola.near.distances
        weights = namespace(x).ones_like(value) if weights is None else weights

        def matrix() -> Operator:
            S = axes.hessian(function.sample, x, value, weights, parabola)
            if function.is_scalar or axes is not AXES:
                return S
            # Beside an ill-conditioned JᵀJ, the noise in a zero entry would pass for curvature.
            noise = max(self._noise, self._rounding(x, parabola))
            noise *= norm(weights) / math.sqrt(value.shape[0])
            return namespace(x).where(abs(S * steps * steps[:, None]) > 5 * noise, S, 0.0)

        if axes is not AXES and axes.count(x) <= MOST_GROUPS:
            return matrix()

        def gradient(y: Array) -> Array:
            """Its steps are those at x, so that the errors of both cancel in their difference."""
            self.counts.jacobians += 1
            rows = stencils.forward(
                function.sample, y, function.at_nearby(y), steps, function.box, axes
            )
            return axes.matrix(rows).T @ weights

        here = axes.matrix(parabola.secant).T @ weights
        product = stencils.product_of_gradient(gradient, x, here, 4 * abs(steps), function.box)
        return Hessian(product, lambda: as_matrix(matrix(), x))

    def calibrate(self, x: Array, g: Array, weights: Array, noise: float) -> bool:
        xp, function, known = namespace(x), self.function, self.function.known
        value, sizes = function.vector(x), function.scale.sizes(x)
        self._own_steps = None
        # A scalar function needs longer steps for its curvature than for its slope.
        is_first = function.is_scalar and not self._calibrated
        steps = self._central_steps(x) * (8 if is_first else 1)
        self._noise = noise = max(noise, known.precision * norm(value))
        # Residuals gain from as long a step as stays straight. A scalar function is a parabola at
        # its minimum, and half of the digits that its noise leaves are enough for that.
        digits = math.sqrt(max(norm(value), known.start) / (noise or math.inf))
        wanted = noise * (min(max(digits, 200), 1e7) if function.is_scalar else 1e13)
        found = calibrate(
            function.sample, x, value, steps, sizes, noise, wanted, function.box, self.axes
        )
        is_seen = found.change > 10 * noise
        self._error = max(
            max_abs(xp.where(is_seen, noise / found.change / 2, 0.0)),
            30 * known.precision ** (2 / 3),
        )
        usual = known.precision ** (1 / 3)
        self._calibrated = found.steps, xp.minimum(found.steps / abs(x), usual)
        parabola = found.parabola
        # Forward differences stall short of a scalar function's minimum. A fit's serve to the end.
        is_noisy = noise > 100 * self._rounding(x, parabola)
        self._is_central = self._is_central or function.is_scalar or is_noisy
        if not function.is_scalar:  # A column that is only noise would pass for a real one.
            parabola = parabola._replace(
                slope=xp.where(self.axes.each(is_seen), parabola.slope, 0.0)
            )
        self._parabolas.clear()
        if all_finite(parabola.slope):
            self._parabolas.put(x, parabola)
        return self._is_central

    def _rounding(self, x: Array, parabola: Parabola) -> float:
        """The rounding error of the values near x, as far as their slopes show it."""
        known, norms = self.function.known, self.axes.norms(parabola.slope)
        return float(known.precision * known.terms(x, norm(self.function.vector(x)), norms))

    def _steps(self, x: Array) -> Array:
        """Those of a forward difference."""
        if self._own_steps:
            return self._own_steps(x)
        if self._adapted:
            return self._adapted.forward
        return self.function.known.precision**0.5 * self.function.scale.sizes(x)

    def _central_steps(self, x: Array) -> Array:
        function = self.function
        if self._calibrated:
            steps, ratios = self._calibrated
            return namespace(x).maximum(steps, ratios * abs(x))
        if self._own_steps and self._is_central:
            return self._own_steps(x)
        sizes = function.scale.sizes(x)
        if self._adapted:
            r, norms = function.vector(x), self._adapted.norms
            return steps_from_slopes(x, r, norms, sizes, function.known).central
        return steps_from_sizes(sizes, function.known.precision).central

    def _forward(self, x: Array, value: Array, steps: Array) -> Array:
        sample, box = self.function.sample, self.function.box
        rows = stencils.forward(sample, x, value, steps, box, self.axes)
        if all_finite(rows) or not all_finite(value):
            return rows
        xp = namespace(x)  # A step has left the domain of F, so take it the other way.
        steps = xp.where(xp.isfinite(self.axes.norms(rows)), steps, -steps)
        return stencils.forward(sample, x, value, steps, box, self.axes)

    def _parabola(self, x: Array) -> Parabola:
        return self._parabolas.get(x, self._central)

    def _central(self, x: Array) -> Parabola:
        xp, function, steps = namespace(x), self.function, self._central_steps(x)
        value, box = function.vector(x), function.box
        parabola = stencils.central(
            function.sample, x, value, stencils.two_moves(x, steps, box), self.axes
        )
        if all_finite(parabola.slope) or not all_finite(value):
            return parabola
        # The edge of F's domain is treated as a bound.
        fails_above = ~xp.isfinite(self.axes.norms(parabola.secant))
        fails_below = ~xp.isfinite(self.axes.norms(parabola.slope)) & ~fails_above
        lower, upper = (box.lower, box.upper) if box else (-math.inf, math.inf)
        domain = Box(xp.where(fails_below, x, lower), xp.where(fails_above, x, upper))
        moves = stencils.two_moves(x, steps, domain)
        return stencils.central(function.sample, x, value, moves, self.axes)

    def _shaped(self, rows: Array) -> Operator:
        return rows[:, 0] if self.function.is_scalar else self.axes.matrix(rows)
