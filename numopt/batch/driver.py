"""The driver of a batch: it retires each problem as it settles, and certifies them together."""

from functools import partial

from numopt import loops, steps
from numopt.backend import Array, any_of, is_finite, namespace, norm
from numopt.batch.problems import Problems, joined, select
from numopt.loops.trial import is_visible
from numopt.models import Dense
from numopt.state import State, States
from numopt.verdict.certificate import certify
from numopt.verdict.fit_judge import FIRST_GAIN, NEWTON_STEPS, is_settling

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
    """Run the loop, and restart it without each problem that settles. Undefined ones drop out."""
    f, model = problems.evaluate(x)
    state = State(x, f, model.g, damping=problems.initial_damping + 0 * x[0, :], model=model)
    going = is_finite(f) & is_finite(norm(model.g))
    settled, states = [_kept((problems, x, f), going & ~going)], None
    for _ in range(MOST_TRIALS):
        if not any_of(going):
            return _joined(settled)
        if states is None or any_of(~going):
            problems, state, states = _restart(problems, state, _indices(going))
        before = state.fun
        if (following := next(states, None)) is None:  # no problem can go on
            going = is_finite(before)
            break
        state = following
        assert state.step and state.model
        going = is_visible(-state.step.model_value, before, state.x) & (
            state.damping < MOST_DAMPING
        )
        going = going & ~(state.accepted & is_settling(before, state, state.model.sizes, gain))
        if any_of(~going):
            settled.append(_kept((problems, state.x, state.fun), ~going))
    return _joined([*settled, _kept((problems, state.x, state.fun), going)])


def _restart(problems: Problems, state: State, index: Array) -> tuple[Problems, State, States]:
    """The loop on some of the problems, from where they are. Nothing is evaluated again."""
    assert isinstance(state.model, Dense)
    problems, x = problems.subset(index), select(state.x, index)
    last = x, select(state.fun, index), Dense(*(select(a, index) for a in state.model.arrays()))

    def evaluated(x: Array) -> tuple[Array, Array, Dense]:
        nonlocal last
        if x is not last[0]:
            last = x, *problems.evaluate(x)
        return last

    step = partial(problems.step, forcing=None)
    states = loops.levenberg_marquardt(
        lambda x: evaluated(x)[1],
        lambda x: evaluated(x)[2],
        partial(steps.wary_bounded_step, step, problems.box) if problems.box else step,
        x,
        problems.box,
        damping_rule=loops.brisk_rule(),
        initial_damping=select(state.damping, index),
    )
    return problems, next(states), states


def _indices(flags: Array) -> Array:
    return namespace(flags).nonzero(flags)[0]


def _kept(group: Group, flags: Array) -> Group:
    (problems, x, f), index = group, _indices(flags)
    return problems.subset(index), select(x, index), select(f, index)


def _joined(groups: list[Group]) -> Group:
    problems, x, f = zip(*groups, strict=True)
    concat = namespace(x[0]).concat
    return joined(problems), concat(x, axis=1), concat(f)
