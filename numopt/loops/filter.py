"""The filter, which accepts a point that is better in either the violation or the objective.

Wächter & Biegler (2006), section 2.3, whose constants these are.
"""

import math
from typing import NamedTuple

MARGIN = 1e-5  # the share of the violation by which a point must be better
NEARLY_FEASIBLE = 1e-4  # Below this violation, a step that promises enough must lower φ.


class Pair(NamedTuple):
    """What a filter knows of a point."""

    theta: float  #: the violation
    phi: float  #: the barrier objective


Filter = tuple[Pair, ...]


def empty_filter(theta: float) -> Filter:
    """One that only refuses a violation far above the present one."""
    return (Pair(1e4 * max(theta, 1.0), -math.inf),)


def accepted(entries: Filter, here: Pair, trial: Pair, alpha: float, slope: float) -> Filter:
    """The filter after a step of length α to `trial`, which is empty if the step is refused.

    `slope` is that of φ along the step.
    """
    phi = trial.phi - 2e-15 * abs(here.phi)  # A rise within rounding error is no rise.
    if not math.isfinite(phi + trial.theta):
        return ()
    if any(trial.theta >= entry.theta and phi >= entry.phi for entry in entries):
        return ()
    promises_enough = slope < 0 and alpha ** (1 / 2.3) * -slope > here.theta ** (1.1 / 2.3)
    if promises_enough and here.theta <= NEARLY_FEASIBLE:
        return entries if phi <= here.phi + 1e-8 * alpha * slope else ()
    corner = Pair((1 - MARGIN) * here.theta, here.phi - 1e-3 * MARGIN * here.theta)
    return (*entries, corner) if trial.theta < corner.theta or phi <= corner.phi else ()
