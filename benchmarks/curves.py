"""Models of curves and of spots, and noisy data to fit them to."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Family(NamedTuple):
    model: Callable[..., Any]  # of t and four parameters, with the `exp` of NumPy or JAX
    span: tuple[float, float]
    truths: tuple[list[float], list[float]]  # the range that they are drawn from
    p0: list[float]
    bounds: tuple[list[float], list[float]]
    noise: float

    def draw(self, count: int, m: int) -> tuple[np.ndarray, np.ndarray]:
        rng, t = np.random.default_rng(m), np.linspace(*self.span, m)
        y = self.model(t, *rng.uniform(*self.truths, (count, 4)).T[..., None])
        return t, y + self.noise * rng.normal(size=y.shape)


FAMILIES = {
    "Gaussian peak": Family(
        lambda t, a, c, w, b, exp=np.exp: a * exp(-0.5 * ((t - c) / w) ** 2) + b,
        span=(0, 20),
        truths=([50, 8, 1, 5], [200, 12, 3, 20]),
        p0=[100, 10, 2, 10],
        bounds=([0, 0, 0.2, 0], [1e3, 20, 10, 100]),
        noise=3,
    ),
    "Lorentzian line": Family(
        lambda t, a, c, w, b, exp=None: a / (1 + ((t - c) / w) ** 2) + b,
        span=(510, 530),
        truths=([1, 519, 1, 0], [3, 521, 2.5, 0.4]),
        p0=[2, 520, 2, 0.2],
        bounds=([0, 510, 0.1, 0], [9, 530, 9, 9]),
        noise=0.04,
    ),
    "two decays": Family(
        lambda t, a, k, b, m, exp=np.exp: a * exp(-k * t) + b * exp(-m * t),
        span=(0, 8),
        truths=([2, 2, 1, 0.2], [4, 5, 2, 0.5]),
        p0=[2, 3, 1, 0.3],
        bounds=([0, 0, 0, 0], [20, 20, 20, 20]),
        noise=0.02,
    ),
}

# The batches are also timed on these, which played no part in their tuning.
UNSEEN = {
    "dose and response": Family(
        lambda t, a, c, w, b, exp=np.exp: a / (1 + exp((c - t) / w)) + b,
        span=(-9, -3),
        truths=([60, -7, 0.3, 2], [120, -5, 0.7, 10]),
        p0=[100, -6, 0.5, 5],
        bounds=([0, -9, 0.05, -20], [500, -3, 5, 50]),
        noise=2,
    ),
    "recovery": Family(
        lambda t, a, tau, slope, b, exp=np.exp: a * (1 - exp(-t / tau)) + slope * t + b,
        span=(0, 10),
        truths=([3, 0.6, 0.05, 0.5], [6, 1.5, 0.2, 1.5]),
        p0=[4, 1, 0.1, 1],
        bounds=([0, 0.05, -1, -5], [50, 20, 1, 5]),
        noise=0.05,
    ),
}


class Spots(Family):
    """A model of the pixels' coordinates, and photon counts in a square of m pixels."""

    def draw(self, count: int, m: int) -> tuple[np.ndarray, np.ndarray]:
        rng, side = np.random.default_rng(m), np.linspace(*self.span, round(m**0.5))
        xy = np.reshape(np.meshgrid(side, side), (2, -1))
        truths = rng.uniform(*self.truths, (count, len(self.p0)))
        return xy, rng.poisson(self.model(xy, *truths.T[..., None])).astype(float)


def _elliptical(xy: Any, a: Any, x: Any, y: Any, wx: Any, wy: Any, b: Any) -> Any:
    return a * np.exp(-0.5 * (((xy[0] - x) / wx) ** 2 + ((xy[1] - y) / wy) ** 2)) + b


SPOTS = {
    "elliptical": Spots(
        _elliptical,
        span=(0, 8),
        truths=([80, 3, 3, 1, 1, 5], [300, 5, 5, 1.8, 1.8, 15]),
        p0=[150, 4, 4, 1.4, 1.4, 10],
        bounds=([0, 0, 0, 0.3, 0.3, 0], [1e4, 8, 8, 5, 5, 1e3]),
        noise=0,
    ),
    "Moffat": Spots(
        lambda xy, a, x, y, w, b: a / (1 + ((xy[0] - x) ** 2 + (xy[1] - y) ** 2) / w**2) ** 3 + b,
        span=(0, 8),
        truths=([80, 3, 3, 2, 5], [300, 5, 5, 3.5, 15]),
        p0=[150, 4, 4, 2.5, 10],
        bounds=([0, 0, 0, 0.3, 0], [1e4, 8, 8, 9, 1e3]),
        noise=0,
    ),
}
