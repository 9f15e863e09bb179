"""The noise in a function's values, from tables of differences (Moré & Wild 2011).

Along a line of equally spaced points, the high differences of a smooth function vanish, and those
of its noise do not. Noise here is anything that makes values irregular: rounding, a printed
format, the tolerance of an inner solver, or random numbers.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias

from numopt.backend import Array, dot, epsilon, namespace, norm, random_like
from numopt.box import Box
from numopt.scale import Scale

Values: TypeAlias = Callable[[Array], Array]  # from one point to a vector of values

POINTS = 9  # in a table, which then has five fourth differences
GAIN = math.sqrt(70)  # of noise in a fourth difference: 70 = 1 + 4² + 6² + 4² + 1
WIDEST = 3e-2  # No spacing is wider, relative to the sizes. A table then spans a quarter of x.
MOST_ROUGHNESS = 1e-2  # of the values. Anything larger is a feature of the function.


class Noise(NamedTuple):
    """Samples of the noise in a vector of values."""

    samples: list[Array]
    has_kink: bool = False  #: whether the measurement also met a kink at x

    @property
    def level(self) -> float:
        """Its typical norm."""
        return _rms([norm(sample) for sample in self.samples])

    def in_sum(self, weights: Array) -> float:
        """Its typical size in a weighted sum of the values."""
        return _rms([dot(weights, sample) for sample in self.samples])


def measure_noise(
    fun: Values, x: Array, value: Array, scale: Scale, box: Box | None, magnitude: float
) -> Noise:
    """The noise near x, of a function whose values are about as large as `magnitude`."""
    noise = finest_noise(fun, x, value, scale, box)
    texture = _texture(fun, x, value, scale, box, noise.level)
    if texture == "smooth":
        return noise
    # An adaptive solver is smooth over short distances, and jumps whenever it changes its steps.
    for spacing in 1e-2, 1e-3, 1e-4:
        stride = _stride(x, spacing, scale, box)
        values = _table(fun, x, stride)
        coarse = _in_table(values)
        is_plausible = 10 * noise.level < coarse.level < MOST_ROUGHNESS * magnitude
        if is_plausible and norm(_largest_jump(fun, x, stride, values)) > coarse.level / 3:
            noise, texture = coarse, _texture(fun, x, value, scale, box, coarse.level)
            break
    return noise._replace(has_kink=texture == "kink")


def finest_noise(fun: Values, x: Array, value: Array, scale: Scale, box: Box | None) -> Noise:
    """The noise at the smallest spacing at which the points of a table have their own values."""
    spacing = 500 * epsilon(x)
    while spacing < 10 and not norm(fun(x + _stride(x, 2 * spacing, scale, box)) - value) > 0:
        spacing *= 10
    while True:
        stride = _stride(x, spacing, scale, box)
        values = _table(fun, x, stride)
        repeats = sum(not norm(difference) > 0 for difference in _differences(values, 1))
        if repeats <= 2 or not spacing < 10:
            break
        spacing *= 4
    noise = _in_table(values)
    if not noise.level < math.inf:
        return Noise([0 * value])
    if spacing < 1e-10:
        return noise
    # So wide a table may show the shape of the function, or keep step with its rounding.
    jump = _largest_jump(fun, x, stride, values)
    return (
        noise if norm(jump) / 10 < noise.level < 3 * norm(jump) else Noise([jump / math.sqrt(12)])
    )


def _texture(
    fun: Values, x: Array, value: Array, scale: Scale, box: Box | None, noise: float
) -> Literal["smooth", "kink", "rough"]:
    """What the function looks like around x, down to its noise.

    When d shrinks tenfold, F(x + d) - 2F(x) + F(x - d) falls a hundredfold if F is smooth, and
    tenfold at a kink. At a jump it does not fall at all, until it vanishes.
    """
    xp, d = namespace(x), 1e-4 * scale.local(x) * random_like(x)
    if box:
        d = xp.where(abs(d) < xp.minimum(box.upper - x, x - box.lower), d, 0.0)
    floor, ratios, coarse = 100 * max(noise, epsilon(x) * norm(value)), list[float](), None
    for k in range(10):
        second = norm(fun(x + d / 10**k) - 2 * value + fun(x - d / 10**k))
        if coarse is not None and not coarse < 200 * max(second, floor):
            ratios.append(math.inf)
            break
        if second <= floor:
            break
        ratios += [] if coarse is None else [coarse / second]
        if len(ratios) >= 2 and min(ratios[-2:]) > 50:  # It may only look kinked from afar.
            return "smooth"
        coarse = second
    if all(50 < ratio < 200 for ratio in ratios):
        return "smooth"
    return "kink" if all(5 < ratio < 50 for ratio in ratios[:2]) else "rough"


def noise_in_table(values: list[float]) -> float:
    """The noise in the values of a scalar function at equally spaced points."""
    return _rms(_differences(values, 4)) / GAIN


def _largest_jump(fun: Values, x: Array, stride: Array, values: list[Array]) -> Array:
    """What is left of the table's worst second difference after zooming in on it 256-fold.

    All of a jump is left, but next to nothing of a kink or of a smooth function.
    """
    fourth = [norm(difference) for difference in _differences(values, 4)]
    k = fourth.index(max(fourth)) + 2
    centre, values = x + (k + 1) * stride, values[k - 1 : k + 2]
    for _ in range(8):
        stride = stride / 2
        values = [values[0], fun(centre - stride), values[1], fun(centre + stride), values[2]]
        _, k = max((norm(second), k) for k, second in enumerate(_differences(values, 2)))
        centre, values = centre + (k - 1) * stride, values[k : k + 3]
    return _differences(values, 2)[0]


def _stride(x: Array, spacing: float, scale: Scale, box: Box | None) -> Array:
    """From one point of a table to the next: with no symmetry, and toward the side with room."""
    xp, draws = namespace(x), random_like(x)
    stride = xp.minimum(spacing * scale.local(x), WIDEST * scale.sizes(x))
    stride = stride * (0.5 + 1 / (1 + draws * draws))
    if box is None:
        return xp.copysign(stride, draws)
    above, below = (box.upper - x) / (POINTS + 1), (x - box.lower) / (POINTS + 1)
    return xp.where(above >= below, xp.minimum(stride, above), -xp.minimum(stride, below))


def _table(fun: Values, x: Array, stride: Array) -> list[Array]:
    """It leaves out x, since a method tends to stop on a kink, a jump or a lucky value."""
    return [fun(x + k * stride) for k in range(1, POINTS + 1)]


def _in_table(values: list[Array]) -> Noise:
    return Noise([difference / GAIN for difference in _differences(values, 4)])


def _differences(values: list[Array], order: int) -> list[Array]:
    for _ in range(order):
        values = [b - a for a, b in pairwise(values)]
    return values


def _rms(numbers: list[float]) -> float:
    return math.hypot(*numbers) / math.sqrt(len(numbers))
