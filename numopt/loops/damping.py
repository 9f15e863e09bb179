"""Rules that move the damping λ. Each function starts a rule: a callable (λ, ρ) ↦ new λ."""

from collections.abc import Callable
from typing import TypeAlias

from numopt.backend import Scalar, larger, smaller, where

DampingRule: TypeAlias = Callable[[Scalar, Scalar], Scalar]

ACCEPT = 1e-4  # the least ρ at which a damped step is taken


def classic_rule(factor: float = 3 / 2) -> DampingRule:
    """Raise λ by a factor after a poor prediction, and lower it after a good one (Martens 2010)."""

    def update(damping: float, rho: float) -> float:
        if rho < 1 / 4:
            return damping * factor
        return damping / factor if rho > 3 / 4 else damping

    return update


def nielsen_rule() -> DampingRule:
    """Lower λ smoothly with ρ, and raise it ever faster while steps fail (Nielsen 1999)."""
    growth = 2.0

    def update(damping: float, rho: float) -> float:
        nonlocal growth
        if rho > ACCEPT:
            growth = 2.0
            return damping * max(1 / 3, 1 - (2 * min(rho, 1.0) - 1) ** 3)
        damping, growth = damping * growth, 2 * growth
        return damping

    return update


def brisk_rule() -> DampingRule:
    """Nielsen's curve, down to λ/10; a failed step raises λ two- to tenfold, by how far it missed.

    It has no memory, so it serves a batch as well.
    """

    def update(damping: Scalar, rho: Scalar) -> Scalar:
        lowered = larger(1 - (2 * larger(smaller(rho, 1.0), 0.0) - 1) ** 3, 1 / 10)
        return damping * where(rho > ACCEPT, lowered, smaller(2 - 2 * rho, 10.0))

    return update


RULES: dict[str, Callable[[], DampingRule]] = {
    "brisk": brisk_rule,
    "classic": classic_rule,
    "doubling": lambda: classic_rule(2),
    "nielsen": nielsen_rule,
}
