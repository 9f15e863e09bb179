"""What all loops ask of a trial step."""

import math
from collections.abc import Callable
from typing import TypeAlias

from numopt.backend import Array, Scalar, epsilon, namespace, norm
from numopt.models import Model

Function: TypeAlias = Callable[[Array], float]

NO_DECREASE = "the model predicts no decrease that f could show"
NO_STEP_LENGTH = "no step along the search direction lowers f"


def is_visible(decrease: Scalar, f: Scalar, x: Array) -> Scalar:
    """Whether a decrease would survive the rounding of f. NaN would not."""
    return decrease > epsilon(x) * abs(f)


def is_lost(p: Array, x: Array) -> bool:
    """Whether every entry of a step is down to the rounding error of x."""
    eps = epsilon(x)
    if norm(p) > 4 * eps * norm(x) + 1e-150:
        return False
    return bool(namespace(x).all(abs(p) <= 4 * eps * abs(x) + (eps**3 * norm(x) + 1e-150)))


def reduction_ratio(f: float, f_trial: float, predicted: float) -> float:
    """ρ, the actual over the predicted decrease.

    A non-finite trial gets -∞. NaN would fail every comparison, and be retried for ever.
    """
    if not (math.isfinite(f_trial) and predicted > 0):
        return -math.inf
    return (f - f_trial) / predicted


def is_usable(model: Model) -> bool:
    """Whether a run could go on from a trial point: its gradient must be finite."""
    return math.isfinite(norm(model.g))


def first_distance(x: Array) -> float:
    """How far to go when nothing is known: in the units of x, and not as far as the origin."""
    return norm(x) / 2 or max(1.0, math.sqrt(x.shape[0]) / 4)
