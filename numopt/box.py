"""Simple bounds on the variables."""

import math

from numopt.backend import Array, Scalar, any_of, may_hold, namespace


class Box:
    """The set lower ≤ x ≤ upper. An open end is infinite.

    Parameters
    ----------
    lower, upper : Array
        Of shape (n,), or (n, b) for a batch.
    """

    def __init__(self, lower: Array, upper: Array) -> None:
        self.lower, self.upper, self._xp = lower, upper, namespace(lower)

    def __reduce__(self) -> tuple[type["Box"], tuple[Array, Array]]:
        return Box, (self.lower, self.upper)  # A namespace is a module, which does not pickle.

    def project(self, x: Array) -> Array:
        """The nearest point in the box."""
        return self._xp.minimum(self._xp.maximum(x, self.lower), self.upper)

    def contains(self, x: Array) -> bool:
        """Whether the point x is in the box."""
        return not any_of(self.project(x) != x)

    def holds(self, x: Array) -> bool:
        """Whether x, or every point of a batch, is known to be in the box. A device never is."""
        return not may_hold(self.project(x) != x)

    def blocks(self, x: Array, direction: Array, slack: Array | float = 0.0) -> Array:
        """Which variables are within `slack` of a bound that `direction` pushes them against."""
        at_lower, at_upper = x - self.lower <= slack, self.upper - x <= slack
        return (at_lower & (at_upper | (direction < 0))) | (at_upper & (direction > 0))

    def reach(self, x: Array, p: Array) -> Scalar:
        """The largest t for which x + tp is in the box."""
        xp = self._xp
        room = xp.where(p > 0, self.upper - x, x - self.lower)
        moving = abs(p) > 1e-300 * xp.where(xp.isinf(room), xp.zeros_like(p), room)
        t = xp.min(xp.where(moving, room / xp.where(moving, abs(p), 1.0), math.inf), axis=0)
        return float(t) if x.ndim == 1 else t


def inside(box: Box | None, x: Array) -> Array:
    """x, projected if there is a box."""
    return x if box is None else box.project(x)
