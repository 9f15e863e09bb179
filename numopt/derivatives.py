"""Derivatives by finite differences, with steps that suit the function."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

from numopt.backend import Array, Product, all_finite, copy, dot, epsilon, like, namespace, norm

Sampled = Callable[[Array], Any]  # gives a float, or a vector of residuals

GROWTH = 8  # between the step sizes that calibration compares


class CentralDifferences:
    """∂f/∂xᵢ ≈ (f(x + heᵢ) - f(x - heᵢ)) / 2h, with one h per variable.

    h starts at ε^⅓ times the variable's size, which balances rounding against truncation if f is
    exact and varies on the scale of x (Nocedal & Wright, 2nd ed., section 8.1). `calibrate` moves
    h where that is not so: noisy values, a large offset, or a variable that starts near zero.

    Examples
    --------
    >>> x = np.array([1.0, 2.0])
    >>> CentralDifferences(lambda x: float(x @ x), x).derivative(x).round(8)
    array([2., 4.])
    """

    def __init__(self, fun: Sampled, x0: Array) -> None:
        self._fun = fun
        self._sizes = [abs(float(x0[i])) or 1.0 for i in range(x0.shape[0])]
        self._ratios = [epsilon(x0) ** (1 / 3)] * x0.shape[0]

    def steps(self, x: Array) -> Array:
        """The h of each variable at x."""
        return like([self._step(x, i) for i in range(x.shape[0])], x)

    def derivative(self, x: Array, extrapolate: bool = False) -> Array:
        """The gradient or Jacobian, from 2n values; from 4n to cancel the h² term of the error."""
        slopes = []
        for i in range(x.shape[0]):
            h = self._step(x, i)
            slope = self._slope(x, i, h)
            slopes.append((4 * slope - self._slope(x, i, 2 * h)) / 3 if extrapolate else slope)
        if isinstance(slopes[0], float):
            return like(slopes, x)
        return namespace(x).stack(slopes).T

    def calibrate(self, x: Array, f: Any, tolerance: float) -> None:
        """Choose each h so that the parabolas through x ± h and x ± 8h agree to `tolerance`."""
        for i in range(x.shape[0]):
            self._ratios[i] *= self._best_multiple(x, f, i, tolerance)

    def _step(self, x: Array, i: int) -> float:
        return self._ratios[i] * max(abs(float(x[i])), self._sizes[i])

    def _sample(self, x: Array, i: int, h: float) -> tuple[Any, Any, float]:
        """f(x + heᵢ), f(x - heᵢ) and h, first rounded so that xᵢ + h is exact."""
        ahead, behind, centre = copy(x), copy(x), float(x[i])
        ahead[i] = abs(centre) + h
        h = float(ahead[i]) - abs(centre)
        ahead[i], behind[i] = centre + h, centre - h
        return self._fun(ahead), self._fun(behind), h

    def _slope(self, x: Array, i: int, h: float) -> Any:
        ahead, behind, h = self._sample(x, i, h)
        if math.isfinite(_size(ahead)) and math.isfinite(_size(behind)):
            return (ahead - behind) / (2 * h or math.nan)
        if math.isfinite(_size(ahead)):  # at the edge of f's domain, one side has to do
            return (ahead - self._fun(x)) / h
        return (self._fun(x) - behind) / h

    def _best_multiple(self, x: Array, f: Any, i: int, tolerance: float) -> float:
        h, rounding = self._step(x, i), epsilon(x) * _size(f)

        @cache
        def parabola(k: int) -> tuple[Any, Any, float]:
            """The odd and even parts of f's change over a step of h·8ᵏ, and their size."""
            ahead, behind, _ = self._sample(x, i, h * GROWTH**k)
            if not (math.isfinite(_size(ahead)) and math.isfinite(_size(behind))):
                return None, None, math.inf
            odd, even = (ahead - behind) / 2, (ahead - f + (behind - f)) / 2
            return odd, even, _size(odd) + _size(even)

        def mismatch(k: int) -> float:
            (odd, even, change), (far_odd, far_even, far_change) = parabola(k), parabola(k + 1)
            if not 0 < change < math.inf or far_change == math.inf:
                return math.inf
            error = _size(odd - far_odd / GROWTH) + _size(even - far_even / GROWTH**2)
            return (error + rounding) / change

        def may_grow(k: int) -> bool:  # far from x only while f has barely responded
            near = self._ratios[i] * GROWTH**k < 1e-3
            return parabola(k)[2] <= (math.inf if near else 1e-4 * _size(f))

        def may_shrink(k: int) -> bool:
            return parabola(k + 1)[2] > 0 and h * GROWTH**k > 8 * epsilon(x) * abs(float(x[i]))

        best = 0
        for direction, allowed in (1, may_grow), (-1, may_shrink):
            for k in range(direction, 24 * direction, direction):
                if mismatch(best) <= tolerance or not allowed(k):
                    break
                if mismatch(k) < min(mismatch(best), 0.1):
                    best = k
                elif mismatch(best) < 0.1 and mismatch(k) > 4 * mismatch(best):
                    break
        return float(GROWTH) ** best


def differenced_product(gradient: Product, x: Array, g: Array, steps: Array) -> Product:
    """v ↦ Hv ≈ (∇f(x + tv) - ∇f(x)) / t, for one gradient a product.

    t moves the variables that v points along by about their `steps` (Dennis & Schnabel 1983).
    """

    def product(v: Array) -> Array:
        length = norm(v)
        if not 0 < length < math.inf:
            return 0 * v
        v = v / length
        t, slope = dot(abs(v), steps), abs(dot(v, g))
        change = gradient(x + t * v) - g
        for _ in range(3):  # a variable that is tiny by accident gets a step lost in rounding
            if not abs(dot(v, change)) < 1e4 * epsilon(x) * slope:
                break
            t *= 1e4
            change = gradient(x + t * v) - g
        if not all_finite(change):  # the edge of f's domain
            t = -t
            change = gradient(x + t * v) - g
        return change * (length / t)

    return product


def _size(value: Any) -> float:
    return abs(value) if isinstance(value, float) else norm(value)
