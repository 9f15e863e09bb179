"""The dense BFGS matrix."""

from numopt.backend import Array, dot, identity, namespace
from numopt.models.secant import Secant


class BFGS(Secant):
    """Keeps H = B⁻¹, at O(n²) a step (Nocedal & Wright, 2nd ed., Algorithm 6.1).

    The update soon corrects an H that is too large, but is slow with one that is too small. With
    `self_scaling`, H is first scaled up whenever the new pair shows that it is (Al-Baali 1998).
    That ends after about 2n updates, when the first guess is forgotten: in a curved valley it
    would spoil every step.
    """

    def __init__(self, inverse: Array | None = None, self_scaling: bool = False) -> None:
        super().__init__()
        self.H, self._self_scaling, self._updates = inverse, self_scaling, 0

    @property
    def is_blank(self) -> bool:
        return self.H is None

    def update(self, s: Array, y: Array, curvature: float) -> None:
        H = dot(s, s) / curvature * identity(s) if self.H is None else self.H
        Hy = H @ y
        ratio = dot(y, Hy) / curvature
        self._updates += 1
        if self._self_scaling and self._updates <= 2 * s.shape[0] + 20 and 0 < ratio < 1:
            H, Hy, ratio = H / ratio, Hy / ratio, 1.0
        # H ← (I - syᵀ/sᵀy) H (I - ysᵀ/sᵀy) + ssᵀ/sᵀy, multiplied out to H + suᵀ + usᵀ.
        u = ((1 + ratio) / 2 * s - Hy) / curvature
        rows = namespace(s).reshape(namespace(s).concat([s, u, s]), (3, -1))
        self.H = rows[:2, :].T @ rows[1:, :]
        self.H += H

    def solve(self, v: Array, free: Array | None = None) -> Array:
        assert free is None, "dense BFGS is not used with bounds"
        return v if self.H is None else self.H @ v

    def product(self, v: Array) -> Array:
        return v if self.H is None else namespace(v).linalg.solve(self.H, v)
