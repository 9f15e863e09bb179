"""The driver of a batch: it retires each problem as it settles, and certifies them together."""

import math

from numopt.backend import Array, is_finite, namespace, norm
from numopt.batch.levenberg_marquardt import Iterates, Trials, iterate, start
from numopt.batch.problems import Problems, joined, select
from numopt.verdict import limits
from numopt.verdict.certificate import Attempt, attempt, held_variables
from numopt.verdict.curvature import Dense

GAINS = 2e-3, 1e-7, 1e-11  # the relative decrease at which each round stops
MOST_TRIALS = 100  # in a round
MOST_DAMPING = 1e20

Group = tuple[Problems, Array, Array]  # problems, with a point and its value for each


def solve_regular(problems: Problems, x: Array, budget: float = math.inf) -> tuple[Group, Group]:
    """The problems that have a certified minimum, and those that have used up their budget.

    A round descends until progress is slow, and then asks for the certificate. Those that are
    refused get further rounds, each more patient than the last. `budget` caps the trials.
    """
    nothing = _kept((problems, x, x[0, :]), x[0, :] < x[0, :])
    solved = [nothing]
    for gain in GAINS:
        close, trials = _descend(problems, x, gain, int(min(budget - 1, MOST_TRIALS)))
        budget, refused = budget - 1 - trials, [nothing]
        for _ in range(limits.NEWTON_STEPS):
            if close[1].shape[1] == 0 or budget < 3:
                break
            found, budget = _attempt(*close), budget - 3
            group = close[0], found.x, found.f
            solved.append(_kept(group, found.holds))
            refused.append(_kept(group, ~(found.holds | found.may_improve)))
            close = _kept(group, found.may_improve)
        problems, x, _ = rest = _joined([*refused, close])
        if x.shape[1] == 0 or budget < 4:
            return _joined(solved), rest
    return _joined(solved), nothing


def _attempt(problems: Problems, x: Array, f: Array) -> Attempt:
    """One Newton step of the certificate, with a fresh Hessian for every problem."""
    g, H = problems.expansion(x)
    held = held_variables(problems, x, g)
    free = None if held is None else namespace(x).astype(~held, x.dtype)
    return attempt(problems, x, f, g, Dense(H, free), held, problems.accuracy)


def _descend(problems: Problems, x: Array, gain: float, most: int) -> tuple[Group, int]:
    """Iterate, and retire each problem as it settles. Those that are undefined at x drop out.

    It also returns the number of trials.
    """
    iterates = start(problems, x)
    active, _ = _split(is_finite(iterates.f) & is_finite(norm(iterates.models.g)))
    settled = [_at((problems, x, iterates.f), active[:0])]
    for count in range(most):
        if active.shape[0] == 0:
            return _joined(settled), count
        if active.shape[0] < iterates.f.shape[0]:
            problems, iterates = problems.subset(active), iterates.subset(active)
        f_before = iterates.f
        iterates, trials = iterate(problems, iterates)
        can_move = (trials.predicted > 0) & (iterates.damping < MOST_DAMPING)
        active, done = _split(can_move & ~_has_settled(f_before, iterates, trials, gain))
        if done.shape[0]:
            settled.append(_at((problems, iterates.models.x, iterates.f), done))
    return _joined([*settled, _at((problems, iterates.models.x, iterates.f), active)]), most


def _has_settled(f_before: Array, iterates: Iterates, trials: Trials, gain: float) -> Array:
    """Whether the last step gained so little, or was so short, that a Newton step may finish."""
    is_slow = f_before - iterates.f <= gain * abs(iterates.f)
    is_short = norm(trials.p / iterates.models.sizes) <= gain / 10
    return trials.accepted & (is_slow | is_short)


def _split(flags: Array) -> tuple[Array, Array]:
    """The indices where the flags are set, and the others. This is the one wait for a device."""
    xp = namespace(flags)
    order, count = xp.argsort(xp.astype(~flags, xp.int8), stable=True), int(xp.count_nonzero(flags))
    return order[:count], order[count:] if count < flags.shape[0] else order[:0]


def _at(group: Group, index: Array) -> Group:
    problems, x, f = group
    return problems.subset(index), select(x, index), select(f, index)


def _kept(group: Group, flags: Array) -> Group:
    return _at(group, namespace(flags).nonzero(flags)[0])


def _joined(groups: list[Group]) -> Group:
    problems, x, f = zip(*groups, strict=True)
    concat = namespace(x[0]).concat
    return joined(problems), concat(x, axis=1), concat(f)
