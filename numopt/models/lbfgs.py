"""The limited-memory BFGS matrix."""

from numopt.backend import Array, copy, norm, pair_capacity, vector_operations
from numopt.models.compact_lbfgs import CompactLBFGS, Pairs
from numopt.models.secant import Secant


class LBFGS(Secant):
    """The BFGS updates of θI by the last few pairs (s, y), in O(n) memory.

    Parameters
    ----------
    size : int or None
        The most pairs to keep. With None it is 10, or up to 20 where they are cheap.

    References
    ----------
    Liu & Nocedal (1989); Nocedal & Wright, 2nd ed., Algorithms 7.4 and 7.5.
    """

    remembers = "last", "pairs", "theta"

    def __init__(self, size: int | None = 10) -> None:
        self.size = size
        self.pairs: Pairs = ()
        self.theta = 1.0
        self._compact: CompactLBFGS | None = None

    @property
    def is_blank(self) -> bool:
        return not self.pairs

    def update(self, s: Array, y: Array, curvature: float) -> None:
        size = self.size or pair_capacity(s)
        self.pairs = (*self.pairs, (s, y, 1 / curvature))[-size:]
        length = norm(y)
        self.theta = length / curvature * length  # yᵀy/sᵀy, in an order that cannot overflow

    def solve(self, v: Array, free: Array | None = None) -> Array:
        """B⁻¹v, by the two-loop recursion. With a mask, by the compact form."""
        if self.is_blank:
            return v
        if free is not None:
            return self._compact_form().solve(v, free)
        dot, axpy = vector_operations(v)
        q, alphas = copy(v), []
        for s, y, rho in reversed(self.pairs):
            alpha = rho * dot(s, q)
            q = axpy(-alpha, y, q)
            alphas.append(alpha)
        r = q / self.theta
        for s, y, rho in self.pairs:
            beta = rho * dot(y, r)
            r = axpy(alphas.pop() - beta, s, r)
        return r

    def product(self, v: Array) -> Array:
        return v if self.is_blank else self._compact_form().product(v)

    def _compact_form(self) -> CompactLBFGS:
        if self._compact is None or self._compact.pairs is not self.pairs:
            self._compact = CompactLBFGS(self.pairs, self.theta)
        return self._compact
