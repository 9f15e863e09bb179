"""Half the squared norm of a vector of residuals, or a robust loss of them."""

import math
from contextlib import suppress

from numopt.backend import (
    Array,
    Operator,
    any_of,
    as_matrix,
    as_product,
    column_norms,
    dot,
    epsilon,
    factorize,
    gram,
    is_array,
    is_sparse,
    namespace,
    norm,
    on_face,
    plus_diagonal,
    scale_rows,
    solve_factorized,
)
from numopt.box import inside
from numopt.derivatives import Derivatives, Hessian
from numopt.derivatives.noise import Noise
from numopt.derivatives.steps import plausible_sizes, sizes_of_zeros
from numopt.models import GaussNewton, Linearisation
from numopt.models.scaling import marquardt_metric
from numopt.problems.function import OutOfBudget, Residuals
from numopt.problems.losses import Loss
from numopt.problems.objective import Objective
from numopt.steps import damped_step, forcing
from numopt.steps.levenberg_marquardt import resolved_values

FEW_COLUMNS = 30  # A Jacobian of any form with no more than these is made dense,
DENSE_ENTRIES = 2**24  # unless it would then have more entries than these.


class SumOfSquares(Objective):
    """f = ½‖r(x)‖², or `loss` of r. As in SciPy, `nfev` leaves out the calls for differences.

    Parameters
    ----------
    function : Residuals
    derivatives : Derivatives
        The source of the Jacobian.
    loss : Loss, optional
    noise : Noise, optional
        Samples of the error in the residuals. By default it is estimated.
    """

    is_nonnegative = True
    function: Residuals

    def __init__(
        self,
        function: Residuals,
        derivatives: Derivatives,
        loss: Loss | None = None,
        noise: Noise | None = None,
    ) -> None:
        super().__init__(function, derivatives, noise)
        self.loss = loss
        self._floor: tuple[Array, float] = None, -math.inf

    @property
    def nfev(self) -> int:
        return self.function.calls if self.derivatives.counts.user_calls else self.function.trials

    def value(self, x: Array) -> float:
        r = self.function(x)
        return dot(r, r) / 2 if self.loss is None else self.loss.cost(r)

    def linearised(self, x: Array) -> Linearisation:
        """r and J, weighted so that ½‖r + Jp‖² has the gradient of the loss, and lies above it.

        This is what a method asks for at each point that it accepts, and the sizes of the
        variables follow it.
        """
        r, J = self.function(x), self.jacobian(x)
        norms = column_norms(J, r)
        self._learn_sizes(x, r, J, norms)
        if not is_array(J) and J.shape[1] <= FEW_COLUMNS and math.prod(J.shape) <= DENSE_ENTRIES:
            J = as_matrix(J, x)
        if self.loss:
            root = self._root_weights(r)
            r, J = root * r, scale_rows(root, J)
            norms = column_norms(J, r)
        return Linearisation(r, J, norms, self.scale.sizes(x), self.derivatives.rough_error)

    def change_in_residuals(self, x: Array, x_new: Array) -> Array:
        """r(x_new) - r(x), weighted as in `linearised`."""
        r = self.function(x)
        change = self.function(x_new) - r
        return change if self.loss is None else self._root_weights(r) * change

    def reweighted(self, x: Array, J: Operator) -> Operator:
        """J, with rows weighted so that JᵀJ is the Gauss-Newton part of the loss's Hessian."""
        if self.loss is None:
            return J
        r = self.function(x)
        return scale_rows(namespace(r).maximum(self.loss.weights(r)[1], epsilon(r)) ** 0.5, J)

    def in_value(self, x: Array, noise: Noise) -> float:
        return noise.in_sum(self._weights(x)) + noise.level**2 / 2

    def rounding_floor(self, x: Array) -> float:
        return self._floor[1] if x is self._floor[0] else -math.inf

    def units(self, x: Array, free: Array) -> tuple[Array, Array]:
        """Those in which J has unit columns, and for a dense J those in which JᵀJ = I."""
        xp, J = namespace(x), self.reweighted(x, self.jacobian(x))
        norms = column_norms(J, self.function(x))
        units = xp.where(norms > 0, 1 / norms, self.scale.sizes(x) / (norm(self.function(x)) or 1))
        if not is_array(J):
            return units, None
        # The shift keeps W moderate where J is singular.
        B = plus_diagonal(gram(J.T) * units * units[:, None], 1e-8 + 0 * x)
        factor, is_definite = factorize(B if free is None else on_face(B, free))
        return units, solve_factorized(factor, factor) if is_definite else None

    def own_step(self, x: Array, free: Array) -> tuple[Array, bool]:
        """The Gauss-Newton step. It works on J itself, whose condition number JᵀJ would square."""
        r, J = self.function(x), self.accurate_jacobian(x)
        if self.loss:
            root = self._root_weights(r)
            r, J = root * r, scale_rows(root, J)
        metric = marquardt_metric(column_norms(J, r), self.scale.sizes(x), 0.0)
        model = GaussNewton(r, J, self.derivatives.error, x, metric)
        model = model.restricted(free, model.g) if any_of(free == 0) else model
        limit = None if is_sparse(J) else 200
        p = damped_step(model, 0.0, forcing=forcing.constant(1e-10), max_products=limit).p
        if not is_array(J):
            return p, False
        rank = namespace(x).count_nonzero(resolved_values(model, model.spectrum()[1]))
        return p, int(rank) == int(namespace(x).count_nonzero(free))

    def _weights(self, x: Array) -> Array:
        r = self.function(x)
        return r if self.loss is None else self.loss.weights(r)[0] * r

    def _hessian(self, x: Array, g: Array) -> Operator:
        """JᵀJ + Σ rⱼ∇²rⱼ. Only the second term is differenced, so the first keeps its digits."""
        J, S = self.accurate_jacobian(x), self.derivatives.hessian(x, g, self._weights(x))
        WJ = J if self.loss is None else scale_rows(self.loss.weights(self.function(x))[1], J)
        transposed, second_order = J.T, as_product(S)

        def matrix() -> Array:
            if is_sparse(J):
                return as_matrix(transposed @ WJ, x) + as_matrix(S, x)
            if is_array(J):
                return (gram(J.T) if WJ is J else transposed @ WJ) + as_matrix(S, x)
            return as_matrix(lambda v: transposed @ (WJ @ v), x) + as_matrix(S, x)

        return Hessian(lambda v: transposed @ (WJ @ v) + second_order(v), matrix)

    def _learn_sizes(self, x: Array, r: Array, J: Operator, norms: Array) -> None:
        known, scale = self.function.known, self.scale

        def is_linear(move: Array) -> bool:
            y = inside(self.box, x + move)
            with suppress(OutOfBudget):
                change = J @ (y - x)
                return bool(norm(self.function(y) - r - change) < norm(change) / 2)
            return False

        if x is self.x0 and any_of(x == 0):
            scale.start = sizes_of_zeros(x, scale.start, norms, known, is_linear)
        terms = known.terms(x, norm(r), norms)
        terms += 1e-40 * norm(norms * scale.start)  # At a solution of zero, the terms vanish too.
        scale.typical = plausible_sizes(scale.start, norms, terms)
        # Where J has underflowed, so has r, and a cost of zero means nothing.
        self._floor = x, (4 * known.precision * terms) ** 2 if terms > 1e-130 else -math.inf

    def _root_weights(self, r: Array) -> Array:
        assert self.loss
        return namespace(r).maximum(self.loss.weights(r)[0], 0.0) ** 0.5
