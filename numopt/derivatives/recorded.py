"""Exact derivatives from a recording, for as long as the user's function agrees with it."""

from functools import cache, cached_property
from typing import Any

import numpy as np

from numopt.backend import Array, Operator, Product, all_finite, is_sparse, norm, random_like
from numopt.box import inside
from numopt.derivatives.interface import Derivatives, Function, Hessian
from numopt.memo import Memo
from numopt.recording import NotRecordable, Recording, record

# A recording costs about as much as a few dozen calls. A function that needs a new one at every
# point, because it branches on its data, is better served by differences.
LEAST_RECORDINGS = 5
# For the one Hessian of a verdict, this many exact gradients are quicker than generating more code.
FEW_VARIABLES = 50
DENSE_COLUMNS = 100  # Up to this many, a dense Jacobian or Hessian is quicker than a sparse one.
MOST_FILLED = 0.2  # A Hessian with a larger share of its entries has a factor that is nearly full.
HALVINGS = 36  # These bring two points so close that only a jump can separate their values.

_STEPPED = "the function rises in steps, whose recorded slope is zero"


class Recorded(Derivatives):
    """The user's function stays the truth, and each recorded value is compared with its value.

    Where they differ, because a branch was taken or a global changed, the function is recorded
    again. If that does not help, the `fallback` takes over for the rest of the run.

    Parameters
    ----------
    function : Function
    fallback : Derivatives
        Differences; or the user's own first derivatives, if `is_second_only`.
    is_second_only : bool
        Whether the recording supplies only second derivatives.
    """

    def __init__(
        self, function: Function, fallback: Derivatives, is_second_only: bool = False
    ) -> None:
        super().__init__(function)
        self._fallback, self._is_second_only = fallback, is_second_only
        self.counts, self._is_hessian_sparse = fallback.counts, False
        self._is_second_exact = function.x0.shape[0] > FEW_VARIABLES
        self._recordings_left = LEAST_RECORDINGS + function.x0.shape[0] // 10
        self.recording: Recording | None = None
        self._record(function.x0)
        self._check_near(function.x0)
        if self._serves and self._jumps_near(function.x0):
            self._give_up(_STEPPED)

    @property
    def name(self) -> str:
        return "recorded" if self._serves else self._fallback.name

    @property
    def error(self) -> float:
        return 0.0 if self._serves else self._fallback.error

    @property
    def rough_error(self) -> float:
        return 0.0 if self._serves else self._fallback.rough_error

    def jacobian(self, x: Array) -> Operator:
        J = self._checked_jacobian(x) if self._serves else None
        # A slope may be infinite, as that of √x is at 0, where a difference still shows the way.
        if J is None or not all_finite(J.data if is_sparse(J) else J):
            return self._fallback.jacobian(x)
        self.counts.jacobians += 1
        return J

    def accurate_jacobian(self, x: Array) -> Operator | None:
        return None if self._serves else self._fallback.accurate_jacobian(x)

    def one_sided_jacobian(self, x: Array) -> Operator | None:
        return self.jacobian(x) if self._serves else self._fallback.one_sided_jacobian(x)

    def is_sound(self, x: Array, J: Operator) -> bool:
        return self._serves or self._fallback.is_sound(x, J)

    def serve_newton(self, is_factorized: bool) -> None:
        """Give exact second derivatives at any size, and a sparse matrix for factorizing."""
        self._is_second_exact = True
        self._is_hessian_sparse = is_factorized and self.hessian_pattern() is not None

    def hessian_pattern(self) -> Operator | None:
        """Where the Hessian can be nonzero, if it is sparse and large enough for that to matter."""
        is_large = self.function.x0.shape[0] > DENSE_COLUMNS
        pattern = self.recording.hessian_pattern() if is_large and self.recording else None
        is_filled = pattern is not None and pattern.nnz > MOST_FILLED * pattern.shape[0] ** 2
        return None if is_filled else pattern

    def hessian_cost(self, x: Array) -> float:
        """One pass carries all directions, which is several times as quick as a pass for each."""
        if self.recording is None:
            return self._fallback.hessian_cost(x)
        return x.shape[0] / (4 if self._is_second_exact else 1)

    def hessian(self, x: Array, g: Array, weights: Array = None) -> Operator:
        if self.recording and self._is_second_exact and not self._agrees_at(x):
            self._record(x)
        recording = self.recording
        w = None if weights is None else self.function.pulled_back(weights)
        if recording is None:
            return self._fallback.hessian(x, g, weights)
        if not self._is_second_exact:
            return super().hessian(x, g, weights)

        def matrix(sparse: bool = False) -> Operator:
            self.counts.hessians += 1
            with np.errstate(all="ignore"):
                H = recording.hess(x, sparse, w)
            is_finite = all_finite(H.data if sparse else H)
            return H if is_finite else Derivatives.hessian(self, x, g, weights).toarray()

        def product(v: Array) -> Array:
            self.counts.hessians += 1
            return prepared()(v)

        prepared = cache(lambda: recording.hessp_at(x, w))
        return matrix(sparse=True) if self._is_hessian_sparse else Hessian(product, matrix)

    def calibrate(self, x: Array, g: Array, weights: Array, noise: float) -> bool:
        served = self._serves
        self._check_near(x)
        if self._serves and self._misses_trend(x, noise):
            self._give_up(_STEPPED)
        if self.recording:
            return not self._is_second_exact and super().calibrate(x, g, weights, noise)
        return self._fallback.calibrate(x, g, weights, noise) or served

    @property
    def _serves(self) -> bool:
        """Whether first derivatives come from the recording."""
        return self.recording is not None and not self._is_second_only

    def _gradient_of(self, weights: Array) -> Product:
        """Beside a point where the recording has been checked, it needs no further check."""
        checked = super()._gradient_of(weights)

        def gradient(y: Array) -> Array:
            if not (self._serves and self.recording and self.recording.holds(y)):
                return checked(y)
            self.counts.jacobians += 1
            J = self._value_and_jacobian(self.recording, y)[1]
            return J if weights is None else J.T @ weights

        return gradient

    def _record(self, x: Array) -> None:
        function, self._recordings_left = self.function, self._recordings_left - 1
        fun, count_call = function.fun, function.count_call

        def counted(x: Array) -> Any:
            count_call()
            return fun(x)

        if self._recordings_left < 0:
            return self._give_up("the function takes other branches from one point to the next")
        try:
            with np.errstate(all="ignore"):
                self.recording = record(counted, x, verify=False)
        except NotRecordable as refusal:
            return self._give_up(str(refusal))
        if not self._agrees(x, self.recording.value):
            self._give_up("the function gives another value at each call, or in another shape")
        return None

    def _give_up(self, reason: str) -> None:
        self.recording = None
        self.why_not_recorded = None if self._is_second_only else reason

    def _checked_jacobian(self, x: Array) -> Operator | None:
        for _ in range(2):
            if self.recording is None:
                break
            try:
                value, J = self._value_and_jacobian(self.recording, x)
                if self._agrees(x, value):
                    return J
            except NotRecordable:  # The function takes another branch here.
                if not all_finite(self.function.vector(x)):  # It may raise there.
                    break
            self._record(x)
        return None

    @np.errstate(all="ignore")
    def _value_and_jacobian(self, recording: Recording, x: Array) -> tuple[Any, Operator]:
        if self.function.is_scalar:
            return recording.value_and_grad(x)
        value, J = recording.value_and_jacobian(x, self._is_jacobian_sparse)
        return value, self.function.weighted(J)

    @cached_property
    def _is_jacobian_sparse(self) -> bool:
        is_large = self.function.x0.shape[0] > DENSE_COLUMNS
        return bool(is_large and self.recording and self.recording.jacobian_pattern() is not None)

    def _agrees(self, x: Array, recorded: Any) -> bool:
        """Whether a recorded value is the function's, up to the order of their roundings."""
        function, value = self.function, self.function.vector(x)
        recorded = function.as_vector(recorded)
        if recorded is None:
            return False
        error, known = norm(recorded - value), function.known
        terms = norm(value) + known.data + 1e-3 * known.start
        return bool(error <= 1e4 * known.precision * terms or not all_finite(value))

    def _agrees_at(self, x: Array) -> bool:
        assert self.recording
        with np.errstate(all="ignore"):
            if not self.recording.holds(x):
                return False
            if self._serves and self.function.is_scalar:  # This spares a program for f alone.
                return self._agrees(x, self.recording.value_and_grad(x)[0])
            return self._agrees(x, self.recording(x))

    def _check_near(self, x: Array) -> None:
        """A recording always agrees where it was made, even if it has lost a dependence on x."""
        if self.recording is None:
            return
        move = 1e-4 * self.function.scale.sizes(x) * random_like(x)
        for y in (inside(self.function.box, x + sign * move) for sign in (1, -1)):
            if norm(y - x) and self.recording.holds(y):
                if not self._agrees_at(y):
                    self._give_up("the recording misses part of the function's dependence on x")
                return

    def _jumps_near(self, x: Array) -> bool:
        """Whether a function that rounds is discontinuous, as interpolation in a table is not.

        Each tread of a stepped term would hold a minimum of the other terms. The search bisects a
        short move, and keeps the half whose change the slopes explain least.
        """
        if not (self.recording and self.recording.rounds):
            return False
        function, known = self.function, self.function.known
        rounding = 1e4 * known.precision * (known.start + known.data)
        slopes: Memo[Operator] = Memo()

        def unexplained(ends: tuple[Array, Array]) -> float:
            a, b = ends
            first, last = (slopes.get(end, self.jacobian) @ (b - a) for end in ends)
            return norm(function.vector(b) - function.vector(a) - (first + last) / 2)

        a, b = x, inside(function.box, x + 0.1 * function.scale.sizes(x) * random_like(x))
        for _ in range(HALVINGS):
            middle = (a + b) / 2
            a, b = max((a, middle), (middle, b), key=unexplained)
            if not (self.recording and unexplained((a, b)) > rounding):
                return False
        change = norm(function.vector(b) - function.vector(a))
        return bool(unexplained((a, b)) > change / 2)

    def _misses_trend(self, x: Array, noise: float) -> bool:
        """Whether the function, or one of its terms, is stepped, so that it changes with no slope.

        Over a short move, the change of a continuous function lies between those that the slopes
        at the two ends predict.
        """
        function, value = self.function, self.function.vector(x)
        if noise <= 1e4 * function.known.precision * (norm(value) + function.known.data):
            return False
        for length in 0.1, 1e-3:
            y = inside(function.box, x + length * function.scale.sizes(x) * random_like(x))
            change = function.vector(y) - value
            first, last = (np.atleast_1d(self.jacobian(z) @ (y - x)) for z in (x, y))
            if norm(change - first) > 3 * (norm(last - first) + noise):
                return True
        return False
