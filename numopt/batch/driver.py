"""The driver of a batch: it retires each problem as it settles, and certifies them together."""

from numopt.backend import Array, is_finite, namespace, norm
from numopt.batch.levenberg_marquardt import Iterates, Trials, iterate, start
from numopt.batch.problems import Problems, joined, select
from numopt.state import State
from numopt.steps import Step
from numopt.verdict.certificate import NEWTON_STEPS, certify
from numopt.verdict.fit_judge import FIRST_GAIN, is_settling

GAINS = FIRST_GAIN, 1e-7, 1e-11  # the relative decrease at which each round stops
MOST_TRIALS = 100  # in a round
MOST_DAMPING = 1e20

Group = tuple[Problems, Array, Array]  # problems, with a point and its value for each


def solve_regular(problems: Problems, x: Array) -> Group:
    """The problems that have a certified minimum, in any order, with their x and f.

    A round descends until progress is slow, and then asks for the certificate. Those that are
    refused get further rounds, each more patient than the last.
    """
    solved = [_kept((problems, x, x[0, :]), x[0, :] < x[0, :])]
    for gain in GAINS:
        close, refused = _descend(problems, x, gain), solved[:1]
        for _ in range(NEWTON_STEPS):
            if close[1].shape[1] == 0:
                break
            found = certify(*close)
            group = close[0], found.x, found.f
            solved.append(_kept(group, found.holds))
            refused.append(_kept(group, ~(found.holds | found.may_improve | found.is_hopeless)))
            close = _kept(group, found.may_improve)
        problems, x, _ = _joined([*refused, close])
        if x.shape[1] == 0:
            break
    return _joined(solved)


def _descend(problems: Problems, x: Array, gain: float) -> Group:
    """Iterate, and retire each problem as it settles. Those that are undefined at x drop out."""
    iterates = start(problems, x)
    active, _ = _split(is_finite(iterates.f) & is_finite(norm(iterates.models.g)))
    settled = [_at((problems, x, iterates.f), active[:0])]
    for _ in range(MOST_TRIALS):
        if active.shape[0] == 0:
            return _joined(settled)
        if active.shape[0] < iterates.f.shape[0]:
            problems, iterates = problems.subset(active), iterates.subset(active)
        f_before = iterates.f
        iterates, trials = iterate(problems, iterates)
        can_move = (trials.predicted > 0) & (iterates.damping < MOST_DAMPING)
        active, done = _split(can_move & ~_has_settled(f_before, iterates, trials, gain))
        if done.shape[0]:
            settled.append(_at((problems, iterates.models.x, iterates.f), done))
    return _joined([*settled, _at((problems, iterates.models.x, iterates.f), active)])


def _has_settled(f_before: Array, iterates: Iterates, trials: Trials, gain: float) -> Array:
    f, models, damping = iterates
    step = Step(trials.p, -trials.predicted, "damped")
    state = State(models.x, f, models.g, step, rho=trials.rho, damping=damping)
    return trials.accepted & is_settling(f_before, state, models.sizes, gain)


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
