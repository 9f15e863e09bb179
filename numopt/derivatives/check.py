"""Testing derivatives against finite differences."""

from collections.abc import Callable
from typing import Any

from numopt.backend import Array, epsilon, norm, random_like
from numopt.box import Box, inside
from numopt.derivatives.calibration import calibrate, extrapolate
from numopt.derivatives.noise import finest_noise
from numopt.derivatives.stencils import AXES, one_by_one
from numopt.scale import Scale


def estimate(fun: Callable[[Array], Array], x: Array, value: Array) -> tuple[Array, Array]:
    """The Jacobian of a vector function as rows, and a bound on the error of each entry.

    The bound comes from two more estimates with other steps.
    """
    scale, sample = Scale.of_start(x, None), one_by_one(fun)
    noise = max(finest_noise(fun, x, value, scale, None).level, epsilon(x) * norm(value))
    steps = epsilon(x) ** (1 / 3) * scale.start
    best = calibrate(sample, x, value, steps, scale.start, noise, 1e10 * noise, None, AXES)
    error = epsilon(x) * abs(value) / best.steps[:, None]
    for factor in 1.7, 2.9:
        other = extrapolate(sample, x, value, factor * best.steps, noise, None, AXES)
        error = error + abs(other.parabola.slope - best.parabola.slope)
    return best.parabola.slope, 10 * error


def contradicts(
    fun: Callable[[Array], Any],
    predicted: Callable[[Array], Any],
    x: Array,
    sizes: Array,
    box: Box | None,
    precision: float = 0,
) -> bool:
    """Whether two differences along one direction agree, but not with the `predicted` change."""
    precision, f, misses = precision or epsilon(x), fun(x), []
    for ratio in precision**0.4, precision**0.5:
        y = inside(box, x + ratio * sizes * random_like(x))
        change = predicted(y - x)
        misses.append((fun(y) - f - change) / (_size(change) or 1.0))
    return bool(_size(misses[0]) > 1e-2 and _size(misses[0] - misses[1]) < _size(misses[0]) / 10)


def _size(value: Any) -> float:
    return abs(value) if isinstance(value, float) else norm(value)
