"""The driver of a batch: it retires each problem as it settles, and judges them together."""

import math
import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from numopt.backend import Array, is_finite, is_numpy, namespace, norm, where
from numopt.batch.fusion import fused
from numopt.batch.levenberg_marquardt import Iterates, iterate, start
from numopt.batch.model import Models
from numopt.batch.probe import probe
from numopt.batch.problems import Problems, joined, select
from numopt.verdict import Status, limits
from numopt.verdict.certificate import Attempt, attempt, held_variables
from numopt.verdict.curvature import Dense

GAINS = 5e-4, 1e-7, *8 * [1e-11]  # the relative decrease at which each round stops
MOST_TRIALS = 100  # in a round
PATIENCE = 12  # trials between the questions whether a problem is hopeless
BURST = 4  # trials that a GPU runs between looks at which problems have settled
MOST_DAMPING = 1e20
ATTEMPT = 3  # the points that one Newton step of the certificate tries


class Group(NamedTuple):
    """Some problems, with a point and its value for each."""

    problems: Problems
    x: Array
    f: Array

    @property
    def size(self) -> int:
        return int(self.f.shape[0])

    def at(self, index: Array) -> "Group":
        if index.shape[0] == self.size:  # Indices are always in ascending order.
            return self
        cut = index if index.shape[0] else slice(0, 0)  # A view is far quicker than a copy.
        return Group(self.problems.subset(cut), select(self.x, cut), select(self.f, cut))

    def split(self, flags: Array) -> tuple["Group", "Group"]:
        """Those whose flag is set, and the others."""
        chosen, others = split(flags)
        return self.at(chosen), self.at(others)


class Ending(NamedTuple):
    """Problems that have ended in the same way."""

    group: Group
    status: Status
    is_regular: bool = False  #: whether the certificate holds for them


class Budget(NamedTuple):
    trials: float  #: for each problem
    deadline: float = math.inf  #: by `time.monotonic`

    @property
    def is_overdue(self) -> bool:
        return time.monotonic() >= self.deadline


def solve(problems: Problems, x: Array, budget: Budget) -> Iterator[Ending]:
    """Every problem, once, with how it ended.

    A round descends until progress is slow, and then asks for the certificate. Those that are
    refused get further rounds, each more patient than the last, and after each of those a probe.

    Parameters
    ----------
    problems : Problems
    x : Array, shape (n, b)
        A start for each of the b problems.
    budget : Budget

    Yields
    ------
    Ending
        A group of problems that ended in the same way.
    """
    for number, gain in enumerate(GAINS):
        group, failures = _descend(problems, x, gain, budget)
        yield from failures
        regular, group = _certify(group, budget)
        yield Ending(regular, Status.CONVERGED, is_regular=True)
        if group.size:
            vanished, group = group.split(group.problems.has_vanished(group.f))
            yield Ending(vanished, Status.CONVERGED)
            can_go_on = group.problems.trials + ATTEMPT < (
                0 if budget.is_overdue else budget.trials
            )
            group, spent = group.split(can_go_on)
            yield Ending(spent, Status.OUT_OF_BUDGET)
        if number and group.size:
            found = probe(*group)
            group = Group(group.problems, found.x, found.f)
            yield Ending(group.split(found.is_minimum)[0], Status.CONVERGED)
            # The first probe comes early, so a problem may still be on its way.
            goes_on = found.is_lower | (~found.is_minimum & (number == 1))
            yield Ending(group.split(~goes_on & ~found.is_minimum)[0], Status.STALLED)
            group, _ = group.split(goes_on)
        if not group.size:
            return
        problems, x, _ = group
        problems.doubts_sizes = True
    yield Ending(group, Status.STALLED)


def _descend(
    problems: Problems, x: Array, gain: float, budget: Budget
) -> tuple[Group, list[Ending]]:
    """Iterate, and retire each problem as it settles. Those that fail are returned apart."""
    iterates = start(problems, x)
    problems.trials = problems.trials + 1

    def group() -> Group:
        return Group(problems, iterates.models.x, iterates.f)

    active, undefined = split(is_finite(iterates.f) & is_finite(norm(iterates.models.g)))
    settled, failures = [], [Ending(group().at(undefined), Status.NOT_FINITE)]
    f_earlier, burst = iterates.f, BURST if problems.is_fused else 1
    for count in range(burst, MOST_TRIALS + 1, burst) if budget.trials > 1 else ():
        if active.shape[0] == 0 or budget.is_overdue:
            break
        if active.shape[0] < iterates.f.shape[0]:
            problems, iterates = problems.subset(active), iterates.subset(active)
            f_earlier = select(f_earlier, active)
        if problems.is_fused:
            goes_on = is_finite(iterates.f)
            for _ in range(burst):
                iterates, goes_on = _advance_some(problems, iterates, gain, budget.trials, goes_on)
        else:
            iterates, goes_on = _advance(problems, iterates, gain, budget.trials)
        if count % PATIENCE == 0:
            is_hopeless = goes_on & problems.is_hopeless(f_earlier, iterates.f, iterates.models)
            failures.append(Ending(group().split(is_hopeless)[0], Status.STALLED))
            active, done = split(goes_on & ~is_hopeless)[0], split(~goes_on)[0]
            f_earlier = iterates.f
        else:
            active, done = split(goes_on)
        if done.shape[0]:
            settled.append(group().at(done))
    return _joined([*settled, group().at(active)]), failures


def _advance(
    problems: Problems, iterates: Iterates, gain: float, most_trials: float
) -> tuple[Iterates, Array]:
    """One trial, and whether each problem should take another."""
    f_before = iterates.f
    iterates, trials = iterate(problems, iterates)
    problems.trials = problems.trials + 1
    can_move = (trials.predicted > 0) & (iterates.damping < MOST_DAMPING)
    # After a step that gained so little, or was so short, a Newton step may finish.
    is_slow = f_before - iterates.f <= gain * abs(iterates.f)
    is_short = norm(trials.p / iterates.models.sizes) <= gain / 10
    has_settled = (trials.accepted & (is_slow | is_short)) | problems.has_vanished(iterates.f)
    return iterates, can_move & ~has_settled & (problems.trials < most_trials)


@fused
def _advance_some(
    problems: Problems, iterates: Iterates, gain: float, most_trials: float, is_active: Array
) -> tuple[Iterates, Array]:
    """`_advance`, which leaves the problems that are not active as they are."""
    trials = problems.trials
    (f, models, damping), goes_on = _advance(problems, iterates, gain, most_trials)
    chosen = partial(where, is_active)
    problems.trials = chosen(problems.trials, trials)
    models = Models(*map(chosen, models, iterates.models))
    kept = Iterates(chosen(f, iterates.f), models, chosen(damping, iterates.damping))
    return kept, is_active & goes_on


def _certify(group: Group, budget: Budget) -> tuple[Group, Group]:
    """The problems that a few Newton steps lead to a regular minimum, and the others."""
    nothing = group.at(group.problems.rows[:0])
    regular, refused = [nothing], [nothing]
    for _ in range(limits.NEWTON_STEPS):
        if group.size:
            group, spent = group.split(group.problems.trials + ATTEMPT <= budget.trials)
            refused.append(spent)
        if not group.size:
            break
        found = _attempt(*group)
        tried = Group(group.problems, found.x, found.f)
        flags = found.holds, ~(found.holds | found.may_improve), found.may_improve
        holding, hopeless, group = (tried.at(split(each)[0]) for each in flags)
        regular.append(holding)
        refused.append(hopeless)
    return _joined(regular), _joined([*refused, group])


@fused
def _attempt(problems: Problems, x: Array, f: Array) -> Attempt:
    """One Newton step of the certificate, with a fresh Hessian for every problem."""
    g, H = problems.expansion(x)
    problems.trials = problems.trials + ATTEMPT
    held = held_variables(problems, x, g)
    free = None if held is None else namespace(x).astype(~held, x.dtype)
    return attempt(problems, x, f, g, Dense(H, free), held, problems.accuracy)


def split(flags: Array) -> tuple[Array, Array]:
    """The indices where the flags are set, and the others. This is the one wait for a device."""
    if is_numpy(flags):
        return flags.nonzero()[0], (~flags).nonzero()[0]
    xp = namespace(flags)
    order, count = xp.argsort(xp.astype(~flags, xp.int8), stable=True), int(xp.count_nonzero(flags))
    return order[:count], order[count:] if count < flags.shape[0] else order[:0]


def _joined(groups: list[Group]) -> Group:
    groups = [group for group in groups if group.size] or groups[:1]
    if len(groups) == 1:
        return groups[0]
    problems, x, f = zip(*groups, strict=True)
    concat = namespace(x[0]).concat
    return Group(joined(problems), concat(x, axis=1), concat(f))
