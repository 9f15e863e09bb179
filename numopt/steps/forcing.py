"""Forcing sequences: how exactly an inexact Newton method solves for its step.

CG stops at ‖Bp + g‖ ≤ η‖g‖. Near a minimiser a constant η gives linear convergence, and
η = O(‖g‖^θ) gives order 1 + θ (Dembo, Eisenstat & Steihaug 1982). Each function here starts a
sequence: a callable that is given ‖g‖ once per step, and returns η.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

Forcing: TypeAlias = Callable[[float], float]


def constant(eta: float) -> Forcing:
    """Always the same η: linear convergence.

    Parameters
    ----------
    eta : float
        At least 0, and below 1.

    Returns
    -------
    callable
        ‖g‖ ↦ η.

    References
    ----------
    Dembo, Eisenstat & Steihaug (1982).
    """
    return lambda gradient_norm: eta


def superlinear() -> Forcing:
    """η = min(½, √‖g‖): order 1.5. It depends on the units of f.

    Returns
    -------
    callable
        ‖g‖ ↦ η.

    References
    ----------
    Dembo, Eisenstat & Steihaug (1982).
    """
    return lambda gradient_norm: min(0.5, math.sqrt(gradient_norm))


def quadratic() -> Forcing:
    """η = min(1/(k + 1), ‖g‖) at step k = 1, 2, …: order 2. It depends on the units of f.

    Returns
    -------
    callable
        ‖g‖ ↦ η.

    References
    ----------
    Dembo, Eisenstat & Steihaug (1982).
    """
    return _Quadratic()


def relative() -> Forcing:
    """η = min(½, √(‖g‖/‖g₀‖)): order 1.5, whatever the units of f.

    Returns
    -------
    callable
        ‖g‖ ↦ η.

    References
    ----------
    Dembo, Eisenstat & Steihaug (1982).
    """
    return _Relative()


def eisenstat_walker() -> Forcing:
    """η follows the rate at which ‖g‖ is falling.

    Returns
    -------
    callable
        ‖g‖ ↦ η.

    References
    ----------
    Eisenstat & Walker (1996), choice 2.
    """
    return _EisenstatWalker()


class _Quadratic:
    remembers = ("count",)
    count = 0

    def __call__(self, gradient_norm: float) -> float:
        self.count += 1
        return min(1 / (self.count + 1), gradient_norm)  # η = 1 would be met by p = 0


class _Relative:
    remembers = ("first_norm",)
    first_norm = 0.0

    def __call__(self, gradient_norm: float) -> float:
        self.first_norm = self.first_norm or gradient_norm
        return min(0.5, math.sqrt(gradient_norm / self.first_norm)) if self.first_norm else 0.5


class _EisenstatWalker:
    remembers = "last_norm", "eta"
    last_norm = 0.0
    eta = 0.5

    def __call__(self, gradient_norm: float) -> float:
        if self.last_norm and gradient_norm != self.last_norm:  # a rejected step leaves η as it is
            floor = 0.9 * self.eta**2
            rate = min(1.0, gradient_norm / self.last_norm)
            self.eta = max(0.9 * rate**2, floor if floor > 0.1 else 0.0)
        self.last_norm = gradient_norm
        return self.eta


SEQUENCES = {
    "relative": relative,
    "superlinear": superlinear,
    "quadratic": quadratic,
    "eisenstat-walker": eisenstat_walker,
}
