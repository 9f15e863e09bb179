"""What every step returns."""

import math
from typing import NamedTuple

from numopt.backend import Array


class Step(NamedTuple):
    """A proposed move from x to x + p."""

    p: Array
    model_value: float  #: Q(p); its negative is the predicted decrease
    kind: str  #: how the solver arrived at p, such as "converged" or "negative curvature"
    nproducts: int = 0  #: products with B that it cost
    on_boundary: bool = False  #: whether the trust region stopped it
    length: float | None = None  #: ‖p‖ in the norm of the region, if that is not the 2-norm
    is_direction: bool = False  #: whether p has no natural size, so a unit step means nothing


def distance_to_boundary(ss: float, sp: float, pp: float, radius: float) -> float:
    """The τ ≥ 0 with ‖s + τp‖ = radius, from sᵀs, sᵀp and pᵀp. It does not cancel if sᵀp ≥ 0."""
    room = radius * radius - ss
    denominator = sp + math.sqrt(sp * sp + pp * max(room, 0.0))
    return room / denominator if room > 0 and denominator > 0 else 0.0
