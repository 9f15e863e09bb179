"""Robust losses ρ(z) of the squared residual z, which grow more slowly than z itself."""

from collections.abc import Callable
from typing import Any, TypeAlias

from numopt.backend import Array, like, namespace

Rho: TypeAlias = Callable[[Array], Any]  # from z to ρ, ρ′ and ρ″


def soft_l1(z: Array) -> tuple[Array, Array, Array]:
    root = (1 + z) ** 0.5
    return 2 * z / (root + 1), 1 / root, -0.5 / (root * (1 + z))  # 2(root - 1) would cancel


def huber(z: Array) -> tuple[Array, Array, Array]:
    xp = namespace(z)
    root = xp.maximum(z, 1.0) ** 0.5
    return xp.where(z > 1, 2 * root - 1, z), 1 / root, xp.where(z > 1, -0.5 / root**3, 0.0)


def cauchy(z: Array) -> tuple[Array, Array, Array]:
    return namespace(z).log1p(z), 1 / (1 + z), -((1 + z) ** -2)


def arctan(z: Array) -> tuple[Array, Array, Array]:
    slope = 1 / (1 + z * z)
    return namespace(z).atan(z), slope, -2 * z * slope * slope


LOSSES: dict[str, Rho | None] = {
    "linear": None,
    **{rho.__name__: rho for rho in (soft_l1, huber, cauchy, arctan)},
}


class Loss:
    """The cost ½ΣC²ρ(r²/C²). Residuals beyond the `scale` C count as outliers."""

    def __init__(self, rho: Rho, scale: float) -> None:
        self._rho, self._scale = rho, scale

    def cost(self, r: Array) -> float:
        return self._scale**2 * float(namespace(r).sum(self._terms(r)[0])) / 2

    def weights(self, r: Array) -> tuple[Array, Array]:
        """The cost's slope in each residual, over that residual; and its curvature."""
        _, first, second = self._terms(r)
        return first, first + 2 * second * (r / self._scale) ** 2

    def _terms(self, r: Array) -> list[Array]:
        terms = self._rho((r / self._scale) ** 2)
        rows = [terms[i, ...] for i in range(terms.shape[0])] if hasattr(terms, "shape") else terms
        rows = [like(row, r) for row in rows]
        if [row.shape for row in rows] != 3 * [r.shape]:
            raise ValueError(f"loss must return ρ, ρ′ and ρ″, in shape (3, {r.shape[0]})")
        return rows
