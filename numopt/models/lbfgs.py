"""The limited-memory BFGS matrix."""

from collections import deque

from numopt.backend import Array, axpy, copy, dot, identity, namespace, norm
from numopt.models.secant import Secant


class LBFGS(Secant):
    """The BFGS updates of θI by the last few pairs, in O(n) memory (Liu & Nocedal 1989)."""

    def __init__(self, size: int = 10) -> None:
        super().__init__()
        self.pairs: deque[tuple[Array, Array, float]] = deque(maxlen=size)
        self.size, self.theta = size, 1.0
        self._compact: tuple[Array, Array] | None = None

    @property
    def is_blank(self) -> bool:
        return not self.pairs

    def update(self, s: Array, y: Array, curvature: float) -> None:
        self.pairs.append((s, y, curvature))
        self.theta, self._compact = norm(y) / curvature * norm(y), None

    def solve(self, v: Array, free: Array | None = None) -> Array:
        """The two-loop recursion (Nocedal & Wright, 2nd ed., Algorithm 7.4)."""
        if free is not None and self.pairs:
            return self._solve_restricted(v, free)
        q, alphas = copy(v), []
        for s, y, curvature in reversed(self.pairs):
            alphas.append(dot(s, q) / curvature)
            q = axpy(-alphas[-1], y, q)
        q /= self.theta
        for s, y, curvature in self.pairs:
            q = axpy(alphas.pop() - dot(y, q) / curvature, s, q)
        return q

    def product(self, v: Array) -> Array:
        if not self.pairs:
            return v
        W, K = self._compact_form()
        return self.theta * (v - _solve(K, W @ v) @ W)

    def _solve_restricted(self, v: Array, free: Array) -> Array:
        """By the Sherman-Morrison-Woodbury formula (Byrd, Lu, Nocedal & Zhu 1995, section 5.1)."""
        W, K = self._compact_form()
        W = W * free
        return (v + _solve(K - W @ W.T, W @ v) @ W) / self.theta

    def _compact_form(self) -> tuple[Array, Array]:
        """W and K with B = θ(I - WᵀK⁻¹W) (Nocedal & Wright, 2nd ed., equation 7.24)."""
        if self._compact is None:
            xp, m = namespace(self.pairs[0][0]), len(self.pairs)
            sizes = [(curvature / self.theta) ** -0.5 for _, _, curvature in self.pairs]
            steps = [size * s for size, (s, _, _) in zip(sizes, self.pairs, strict=True)]
            changes = [
                size / self.theta * y for size, (_, y, _) in zip(sizes, self.pairs, strict=True)
            ]
            W = xp.stack(steps + changes)  # each pair scaled so that sᵀy = 1
            SS, L = W[:m, :] @ W[:m, :].T, xp.tril(W[:m, :] @ W[m:, :].T, k=-1)
            top, bottom = xp.concat([SS, L], axis=1), xp.concat([L.T, -identity(L)], axis=1)
            self._compact = W, xp.concat([top, bottom])
        return self._compact


def _solve(K: Array, b: Array) -> Array:
    """K is singular to rounding when the steps are nearly dependent; the nudge keeps it regular."""
    xp = namespace(b)
    return xp.linalg.solve(K + 1e-15 * K * identity(b) + 1e-300 * identity(b), b)
