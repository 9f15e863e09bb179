"""What quasi-Newton matrices share: they learn from each step s and change of gradient y."""

from abc import ABC, abstractmethod

from numopt.backend import Array, dot, epsilon


class Secant(ABC):
    """A matrix B that is updated to satisfy Bs = y, and stays positive definite."""

    remembers: tuple[str, ...] = ("last",)
    last: tuple[Array, Array] | None = None  # the latest point, and its gradient

    def observe(self, x: Array, g: Array) -> None:
        """Learn from the move to x, unless f was not convex along it."""
        if self.last:
            last_x, last_g = self.last
            if x is last_x:
                return
            s, y = x - last_x, g - last_g
            curvature = dot(s, y)
            if curvature > epsilon(x) * abs(dot(s, last_g)) and curvature > 1e-290:
                self.update(s, y, curvature)
        self.last = x, g

    @property
    @abstractmethod
    def is_blank(self) -> bool:
        """Whether it has learnt nothing yet."""

    @abstractmethod
    def update(self, s: Array, y: Array, curvature: float) -> None:
        """Take in one pair with curvature = sᵀy > 0."""

    @abstractmethod
    def solve(self, v: Array, free: Array | None = None) -> Array:
        """B⁻¹v; with a mask, the same for the rows and columns of B where it is 1."""

    @abstractmethod
    def product(self, v: Array) -> Array:
        """Bv."""
