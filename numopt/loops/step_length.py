"""Line searches: how far to go along a direction that points downhill."""

import math
from collections.abc import Callable
from typing import TypeAlias

from numopt.backend import Array, dot, namespace
from numopt.box import Box, inside
from numopt.loops.trial import Function, is_visible
from numopt.models import Model, ModelAt

MAX_TRIALS = 50


class Line:
    """φ(t) = f(x + tp). It keeps its last point, so that the loop evaluates nothing twice.

    Parameters
    ----------
    fun : callable
        The objective.
    model_at : callable
        Returns the `Model` at a point.
    x, f, g : Array, float, Array
        The point at t = 0, with its value and its gradient.
    p : Array
        The direction.
    box : Box, optional
        With bounds, φ(t) = f(P(x + tp)), where P projects on them.
    """

    def __init__(
        self,
        fun: Function,
        model_at: ModelAt,
        x: Array,
        f: float,
        g: Array,
        p: Array,
        box: Box | None = None,
    ) -> None:
        self._fun, self._model_at, self._x, self._p = fun, model_at, x, p
        self._box = box
        self.f0, self.slope0 = f, dot(g, p)
        self._t, self._point, self._f = 0.0, x, f
        self._model: Model | None = None

    def value(self, t: float) -> float:
        """φ(t); +∞ where f is not finite, which fails every test of decrease."""
        if t != self._t:
            self._t = t
            self._point = inside(self._box, self._x + t * self._p)
            self._model = None
            self._f = self._fun(self._point)
        return self._f if math.isfinite(self._f) else math.inf

    def slope(self, t: float) -> float:
        """φ′(t)."""
        point, _, model = self.arrive(t)
        if self._box is None:
            return dot(model.g, self._p)
        moving = namespace(point).astype(~self._box.blocks(point, self._p), point.dtype)
        return dot(model.g, moving * self._p)

    def arrive(self, t: float) -> tuple[Array, float, Model]:
        """The point x + tp, with its value and its model."""
        f = self.value(t)
        if self._model is None:
            self._model = self._model_at(self._point)
        return self._point, f, self._model

    def resolves(self, t: float) -> bool:
        """Whether a step of length t could lower f by more than rounding."""
        return is_visible(-t * self.slope0, self.f0, self._x)


Search: TypeAlias = Callable[[Line, float], float | None]


def armijo(
    line: Line, t: float = 1.0, c1: float = 1e-4, maxls: int = MAX_TRIALS, shrink: float = 0.5
) -> float | None:
    """The first of t, shrink·t, shrink²·t, … with φ(t) ≤ φ(0) + c₁tφ′(0).

    Parameters
    ----------
    line : Line
    t : float
        The first step length to try.
    c1 : float
        The share of the decrease along the tangent that f must achieve.
    maxls : int
        The most trials.
    shrink : float
        Between 0 and 1.

    Returns
    -------
    float or None
        None if no trial lowers f enough.

    References
    ----------
    Nocedal & Wright, 2nd ed., Algorithm 3.1.
    """
    for _ in range(maxls):
        if not line.resolves(t):
            break
        if line.value(t) - line.f0 <= c1 * t * line.slope0:
            return t
        t *= shrink
    return None


def strong_wolfe(
    line: Line, t: float = 1.0, c1: float = 1e-4, c2: float = 0.9, maxls: int = MAX_TRIALS
) -> float | None:
    """A t that meets Armijo's condition and ``|φ′(t)| ≤ c₂|φ′(0)|``.

    It grows t until an interval holds such a point, and then narrows the interval.

    Parameters
    ----------
    line : Line
    t : float
        The first step length to try.
    c1 : float
        The share of the decrease along the tangent that f must achieve.
    c2 : float
        The share of the first slope that may remain.
    maxls : int
        The most trials.

    Returns
    -------
    float or None
        If the trials run out, the best Armijo point, or None if there is none.

    References
    ----------
    Nocedal & Wright, 2nd ed., Algorithms 3.5 and 3.6.
    """
    lo, f_lo, slope_lo = 0.0, line.f0, line.slope0  # the best Armijo point so far
    hi, f_hi = math.inf, math.inf
    for _ in range(maxls):
        if not line.resolves(abs(t - lo)):
            break
        f = line.value(t)
        descends = f - line.f0 <= c1 * t * line.slope0 and f < f_lo
        slope = line.slope(t) if descends else math.nan
        if not math.isfinite(slope):  # t is too long
            hi, f_hi = t, f
        elif abs(slope) <= -c2 * line.slope0:
            return t
        else:
            if slope * (hi - lo) >= 0:
                hi, f_hi = lo, f_lo
            lo, f_lo, slope_lo = t, f, slope
        if hi == math.inf:
            t = _extrapolate(line.slope0, lo, slope_lo)
        else:
            t = _interpolate(lo, f_lo, slope_lo, hi, f_hi)
    return lo or None


def _extrapolate(slope0: float, t: float, slope: float) -> float:
    """Where the slope would vanish if it kept changing as it has, within reason."""
    growth = slope0 / (slope0 - slope) if slope > slope0 else math.inf
    return t * min(max(growth, 1.1), 100.0)


def _interpolate(lo: float, f_lo: float, slope_lo: float, hi: float, f_hi: float) -> float:
    """The minimiser of the parabola through both ends, kept well inside the interval."""
    tangent = slope_lo * (hi - lo)
    excess = f_hi - f_lo - tangent
    fraction = -tangent / (2 * excess) if excess > 0 else 0.5
    return lo + min(max(fraction, 0.1), 0.9) * (hi - lo)


SEARCHES: dict[str, Callable[..., float | None]] = {"armijo": armijo, "wolfe": strong_wolfe}
