"""Forcing sequences: how exactly an inexact Newton method solves for its step.

CG stops at ‖Bp + g‖ ≤ η‖g‖. Near a minimiser a constant η gives linear convergence, and
η = O(‖g‖^θ) gives order 1 + θ (Dembo, Eisenstat & Steihaug 1982). Each function here starts a
sequence: a callable that is given ‖g‖ once per step, and returns η.
"""

import math
from collections.abc import Callable
from itertools import count
from typing import TypeAlias

Forcing: TypeAlias = Callable[[float], float]


def constant(eta: float) -> Forcing:
    """Always the same η: linear convergence."""
    return lambda gradient_norm: eta


def superlinear() -> Forcing:
    """η = min(½, √‖g‖): order 1.5. It depends on the units of f."""
    return lambda gradient_norm: min(0.5, math.sqrt(gradient_norm))


def quadratic() -> Forcing:
    """η = min(1/(k + 1), ‖g‖) at step k = 1, 2, …: order 2. It depends on the units of f."""
    steps = count(2)  # η = 1 would be met by p = 0
    return lambda gradient_norm: min(1 / next(steps), gradient_norm)


def relative() -> Forcing:
    """η = min(½, √(‖g‖/‖g₀‖)): order 1.5, whatever the units of f."""
    first = 0.0

    def eta(gradient_norm: float) -> float:
        nonlocal first
        first = first or gradient_norm
        return min(0.5, math.sqrt(gradient_norm / first)) if first else 0.5

    return eta


def eisenstat_walker() -> Forcing:
    """η follows the rate at which ‖g‖ is falling (Eisenstat & Walker 1996, choice 2)."""
    last_norm, last_eta = 0.0, 0.5

    def eta(gradient_norm: float) -> float:
        nonlocal last_norm, last_eta
        if last_norm and gradient_norm != last_norm:  # a rejected step leaves g, and so η, as is
            floor = 0.9 * last_eta**2
            rate = min(1.0, gradient_norm / last_norm)
            last_eta = max(0.9 * rate**2, floor if floor > 0.1 else 0.0)
        last_norm = gradient_norm
        return last_eta

    return eta


SEQUENCES = {
    "relative": relative,
    "superlinear": superlinear,
    "quadratic": quadratic,
    "eisenstat-walker": eisenstat_walker,
}
