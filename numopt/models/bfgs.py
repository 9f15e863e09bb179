"""The dense BFGS matrix."""

from numopt.backend import Array, dot, identity, namespace
from numopt.models.secant import Secant


class BFGS(Secant):
    """Keeps H = B⁻¹, at O(n²) a step (Nocedal & Wright, 2nd ed., Algorithm 6.1)."""

    def __init__(self, inverse: Array | None = None) -> None:
        super().__init__()
        self.H = inverse

    @property
    def is_blank(self) -> bool:
        return self.H is None

    def update(self, s: Array, y: Array, curvature: float) -> None:
        if self.H is None:
            self.H = BIG * dot(s, s) / curvature * identity(s)
        # H ← (I - syᵀ/sᵀy) H (I - ysᵀ/sᵀy) + ssᵀ/sᵀy, multiplied out to H + suᵀ + usᵀ.
        xp, Hy = namespace(s), self.H @ y
        u = ((1 + dot(y, Hy) / curvature) / 2 * s - Hy) / curvature
        self.H = self.H + xp.stack([s, u]).T @ xp.stack([u, s])

    def solve(self, v: Array, free: Array | None = None) -> Array:
        assert free is None, "dense BFGS is not used with bounds"
        return v if self.H is None else self.H @ v

    def product(self, v: Array) -> Array:
        return v if self.H is None else namespace(v).linalg.solve(self.H, v)


import os

BIG = float(os.environ.get("BIG", 1))
