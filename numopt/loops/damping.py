"""Rules that move the damping λ. Each function starts a rule: a callable (λ, ρ) ↦ new λ."""

import sys
from collections.abc import Callable
from typing import TypeAlias

from numopt.backend import Scalar, larger, smaller

DampingRule: TypeAlias = Callable[[float, float], float]

ACCEPT = 1e-4  # the least ρ at which a damped step is taken
LEAST_DAMPING = sys.float_info.min  # zero could never grow again


def classic_rule(factor: float = 3 / 2) -> DampingRule:
    """Raise λ by a factor after a poor prediction, and lower it after a good one.

    Parameters
    ----------
    factor : float
        Above 1.

    Returns
    -------
    callable
        (λ, ρ) ↦ the next λ.

    References
    ----------
    Martens (2010).
    """

    def update(damping: float, rho: float) -> float:
        if rho < 1 / 4:
            return damping * factor
        return damping / factor if rho > 3 / 4 else damping

    return update


def nielsen_rule() -> DampingRule:
    """Lower λ smoothly with ρ, and raise it ever faster while steps fail.

    Returns
    -------
    callable
        (λ, ρ) ↦ the next λ.

    References
    ----------
    Nielsen (1999).
    """
    return _Nielsen()


def brisk_rule() -> DampingRule:
    """Nielsen's curve, down to λ/10; a failed step raises λ two- to tenfold, by how far it missed.

    Returns
    -------
    callable
        (λ, ρ) ↦ the next λ.

    References
    ----------
    Nielsen (1999), for the curve.
    """

    def update(damping: float, rho: float) -> float:
        return damping * (brisk_decrease(rho) if rho > ACCEPT else brisk_increase(rho))

    return update


def brisk_decrease(rho: Scalar) -> Scalar:
    """The factor on λ after an accepted step."""
    return larger(1 - (2 * smaller(rho, 1.0) - 1) ** 3, 1 / 10)


def brisk_increase(rho: Scalar) -> Scalar:
    """The factor on λ after a rejected step."""
    return smaller(2 - 2 * rho, 10.0)


class _Nielsen:
    remembers = ("growth",)
    growth = 2.0

    def __call__(self, damping: float, rho: float) -> float:
        if rho > ACCEPT:
            self.growth = 2.0
            return damping * max(1 / 3, 1 - (2 * min(rho, 1.0) - 1) ** 3)
        damping *= self.growth
        self.growth *= 2
        return damping


RULES: dict[str, Callable[[], DampingRule]] = {
    "brisk": brisk_rule,
    "classic": classic_rule,
    "doubling": lambda: classic_rule(2),
    "nielsen": nielsen_rule,
}
