"""`loops.levenberg_marquardt` for a batch, in which each problem accepts or rejects on its own."""

import math
from typing import NamedTuple

from numopt.backend import Array, is_finite, larger, may_hold, norm, where
from numopt.batch.model import Models
from numopt.batch.problems import Problems, select
from numopt.batch.steps import bounded_steps
from numopt.box import inside
from numopt.loops.damping import ACCEPT, LEAST_DAMPING, brisk_decrease, brisk_increase
from numopt.loops.trial import is_visible
from numopt.steps.bounded import interior_box


class Iterates(NamedTuple):
    """All that the loop remembers of each problem. The points are ``models.x``."""

    f: Array
    models: Models
    damping: Array

    def subset(self, index: Array) -> "Iterates":
        """Those of some problems."""
        models = Models(*(select(array, index) for array in self.models))
        return Iterates(select(self.f, index), models, select(self.damping, index))


class Trials(NamedTuple):
    """The step that each problem tried."""

    p: Array
    predicted: Array  #: the decrease; 0 where the rounding of f would hide it
    rho: Array
    accepted: Array


def start(problems: Problems, x: Array) -> Iterates:
    """The iterates at the first points."""
    f, models = problems.evaluate(x)
    return Iterates(f, models, problems.initial_damping + 0 * x[0, :])


def iterate(problems: Problems, iterates: Iterates) -> tuple[Iterates, Trials]:
    """One trial for every problem, with the brisk damping rule. The host waits for nothing."""
    f, models, damping = iterates
    x, box = models.x, problems.box
    if box:
        p, value = bounded_steps(problems.step, interior_box(box, x, models.sizes), models, damping)
    else:
        p, value = problems.step(models, damping)
    predicted = where(is_visible(-value, f, x), -value, 0.0)
    if not may_hold(predicted > 0):
        return iterates, Trials(p, predicted, predicted - math.inf, predicted > 0)

    f_trial, trial_models = problems.evaluate(inside(box, x + p))
    is_usable = (predicted > 0) & is_finite(f_trial) & is_finite(norm(trial_models.g))
    rho = where(is_usable, (f - f_trial) / where(is_usable, predicted, 1.0), -math.inf)
    accepted = rho > ACCEPT
    if may_hold(~accepted):
        f = where(accepted, f_trial, f)
        pairs = zip(trial_models, models, strict=True)
        models = Models(*(where(accepted, new, old) for new, old in pairs))
    else:
        f, models = f_trial, trial_models
    factor = where(accepted, brisk_decrease(larger(rho, 0.0)), brisk_increase(rho))
    damping = larger(damping * factor, LEAST_DAMPING)
    return Iterates(f, models, damping), Trials(p, predicted, rho, accepted)
