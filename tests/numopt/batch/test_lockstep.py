"""The masked loop and its steps do for each problem what the plain ones do for it alone."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from numopt import loops, steps
from numopt.batch.levenberg_marquardt import iterate, start
from numopt.batch.model import Models
from numopt.batch.problems import Problems
from numopt.batch.steps import damped_steps, levenberg_marquardt_steps
from numopt.box import Box
from numopt.models import Dense
from numopt.models.scaling import newton_metric
from numopt.steps.bounded import interior_box

COUNT, TRIALS = 40, 6
LOWER, UPPER = np.array([-2.0, -0.5, -2.0]), np.array([0.7, 2.0, 0.3])


def expansion(x):
    """Rosenbrock's function, which is not convex, and is here undefined where x₁ < -1."""
    a, b = x[:-1], x[1:]
    f = np.sum(10 * (b - a * a) ** 2 + (1 - a) ** 2) if x[1] >= -1 else np.nan
    g = np.r_[-40 * a * (b - a * a) - 2 * (1 - a), 0] + np.r_[0, 20 * (b - a * a)]
    diagonal = np.r_[120 * a * a - 40 * b + 2, 0] + np.r_[0, 20, 20]
    H = np.diag(diagonal) + np.diag(-40 * a, 1) + np.diag(-40 * a, -1)
    sizes = np.maximum(abs(x), 1.0)
    return f, g, H, x, newton_metric(g, diagonal, sizes), sizes


class Valleys(Problems):
    def __init__(self, on, x0, box, step, damping):
        super().__init__(on(range(COUNT), int), x0, box, 3)
        self._on, self.step, self.initial_damping = on, step, damping

    def evaluate(self, x):
        each = [expansion(point) for point in self._on.host(x).T]
        f, *arrays = (self._on(np.stack(parts, -1)) for parts in zip(*each, strict=True))
        return f, Models(*arrays)

    value = expansion = None


def alone(x0, step, box, damping):
    def solve(model, damping):
        if box is None:
            return step(model, damping, forcing=None)
        drawn_in = interior_box(box, model.x, model.sizes)
        return steps.bounded_step(partial(step, forcing=None), drawn_in, model, damping)

    return loops.levenberg_marquardt(
        lambda x: expansion(x)[0],
        lambda x: Dense(*expansion(x)[1:]),
        solve,
        x0,
        box,
        damping_rule=loops.brisk_rule(),
        initial_damping=damping,
    )


@pytest.mark.filterwarnings("ignore:invalid value")  # a factorization that fails leaves NaN
@pytest.mark.parametrize("damping", [1e-2, 30.0])
@pytest.mark.parametrize("is_bounded", [False, True])
@pytest.mark.parametrize(
    ("masked", "plain"),
    [
        (damped_steps, steps.damped_step),
        (levenberg_marquardt_steps, steps.levenberg_marquardt_step),
    ],
)
def test_each_problem_follows_the_plain_loop(on, monkeypatch, masked, plain, is_bounded, damping):
    # A device runs fewer rounds of each inner loop, and so gives up sooner on a hard step.
    monkeypatch.setattr("numopt.batch.steps.rounds", lambda x, most, on_device: range(most))
    starts = np.random.default_rng(0).uniform(LOWER, UPPER, (COUNT, 3))
    box = Box(LOWER, UPPER) if is_bounded else None
    boxes = Box(on(LOWER[:, None]), on(UPPER[:, None])) if is_bounded else None
    problems = Valleys(on, on(starts.T), boxes, masked, damping)
    iterates, runs = (
        start(problems, on(starts.T)),
        [alone(x0, plain, box, damping) for x0 in starts],
    )
    states, rejections = [next(run) for run in runs], 0
    for _ in range(TRIALS):
        iterates, trials = iterate(problems, iterates)
        states = [next(run, None) for run in runs]
        running = [k for k, state in enumerate(states) if state]
        states = [states[k] for k in running]
        assert_allclose(on.host(iterates.models.x).T[running], [s.x for s in states], atol=1e-8)
        assert_allclose(on.host(iterates.damping)[running], [s.damping for s in states], rtol=1e-4)
        assert on.host(trials.accepted)[running].tolist() == [s.accepted for s in states]
        rejections += sum(not state.accepted for state in states)
    assert len(running) > COUNT / 2
    assert rejections or damping > 1 or is_bounded
