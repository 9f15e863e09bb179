"""What every step returns."""

from typing import NamedTuple

from numopt.backend import Array


class Step(NamedTuple):
    """A proposed move from x to x + p."""

    p: Array
    model_value: float  # Q(p); its negative is the predicted decrease
    kind: str  # how the solver arrived at p, such as "converged" or "negative curvature"
    nproducts: int = 0  # products with B that it cost
    on_boundary: bool = False  # whether the trust region stopped it
    has_length: bool = True  # False if p is only a direction, and a unit step means nothing
