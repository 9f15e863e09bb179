"""The dense BFGS matrix."""

from numopt.backend import Array, dot, identity, namespace, stack
from numopt.models.secant import Secant


class BFGS(Secant):
    """The BFGS approximation H of the inverse Hessian, at O(n²) a step.

    The update soon corrects an H that is too large, but is slow with one that is too small.

    Parameters
    ----------
    inverse : Array, optional
        The first H. By default it is a multiple of I, sized by the first step.
    self_scaling : bool
        Whether to scale H up whenever a new pair shows that it is too small. That ends after about
        2n updates, when the first guess is forgotten: in a curved valley it would spoil every step.

    References
    ----------
    Nocedal & Wright, 2nd ed., Algorithm 6.1. The self-scaling is from Al-Baali (1998).
    """

    remembers = "last", "H", "updates"

    def __init__(self, inverse: Array | None = None, self_scaling: bool = False) -> None:
        self.H = inverse
        self.updates = 0
        self._self_scaling = self_scaling

    @property
    def is_blank(self) -> bool:
        return self.H is None

    def update(self, s: Array, y: Array, curvature: float) -> None:
        H = dot(s, s) / curvature * identity(s) if self.H is None else self.H
        Hy = H @ y
        ratio = dot(y, Hy) / curvature
        self.updates += 1
        is_early = self.updates <= 2 * s.shape[0] + 20
        if self._self_scaling and is_early and 0 < ratio < 1:
            H, Hy, ratio = H / ratio, Hy / ratio, 1.0
        # H ← (I - syᵀ/sᵀy) H (I - ysᵀ/sᵀy) + ssᵀ/sᵀy, multiplied out to H + suᵀ + usᵀ.
        u = ((1 + ratio) / 2 * s - Hy) / curvature
        updated = stack([s, u]).T @ stack([u, s])
        updated += H
        self.H = updated

    def solve(self, v: Array, free: Array | None = None) -> Array:
        assert free is None, "dense BFGS is not used with bounds"
        return v if self.H is None else self.H @ v

    def product(self, v: Array) -> Array:
        return v if self.H is None else namespace(v).linalg.solve(self.H, v)
