"""The compact form of the L-BFGS matrix, for what the two-loop recursion cannot do."""

import math
from typing import TypeAlias

from numopt.backend import Array, identity, like, namespace, stack

Pairs: TypeAlias = tuple[tuple[Array, Array, float], ...]  # (s, y, 1/sᵀy), from the oldest on


class CompactLBFGS:
    """B = θ(I - WᵀK⁻¹W), where W has two rows for each pair and K is small.

    Parameters
    ----------
    pairs : tuple
        The triples (s, y, 1/sᵀy), from the oldest on.
    theta : float
        The matrix before any update is θI.

    References
    ----------
    Byrd, Nocedal & Schnabel (1994); Nocedal & Wright, 2nd ed., equation 7.24.
    """

    def __init__(self, pairs: Pairs, theta: float) -> None:
        self.pairs, self.theta = pairs, theta
        steps, changes, rhos = zip(*pairs, strict=True)
        xp, m = namespace(steps[0]), len(pairs)
        # Scaling each pair so that sᵀy = 1 leaves B as it is, and keeps K well scaled.
        roots, root_theta = [math.sqrt(rho) for rho in rhos], math.sqrt(theta)
        scales = [root * root_theta for root in roots] + [root / root_theta for root in roots]
        self.W = stack([*steps, *changes])
        self.W *= like(scales, self.W)[:, None]
        products = self.W[:m, :] @ self.W.T
        SS, L = products[:, :m], xp.tril(products[:, m:], k=-1)
        self.K = xp.concat([xp.concat([SS, L], axis=1), xp.concat([L.T, -identity(L)], axis=1)])

    def product(self, v: Array) -> Array:
        """Bv."""
        return self.theta * (v - _solve(self.K, self.W @ v) @ self.W)

    def solve(self, v: Array, free: Array) -> Array:
        """B⁻¹v, for the rows and columns of B where the mask `free` is 1.

        By the Sherman-Morrison-Woodbury formula (Byrd, Lu, Nocedal & Zhu 1995, section 5.1).
        """
        W = self.W * free
        return (v + _solve(self.K - W @ W.T, W @ v) @ W) / self.theta


def _solve(K: Array, b: Array) -> Array:
    """K is singular to rounding when the steps are nearly dependent; the nudge keeps it regular."""
    return namespace(b).linalg.solve(K + (1e-15 * K + 1e-300) * identity(b), b)
