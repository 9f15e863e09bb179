"""A loop with fresh parts goes on from any state that it yielded, and repeats the run."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal

from numopt import Method, State, loops, models, steps
from numopt.api.constraints import constraints_of, stated
from numopt.box import Box
from numopt.derivatives import Given
from numopt.functions import rosenbrock
from numopt.methods import BY_NAME, METHODS
from numopt.problems import Program, ScalarFunction, Smooth

X0 = np.array([-1.2, 1.0, -0.5, 0.3, -1.0, 0.8])
BOX = Box(np.full(6, -1.5), np.array([2, 2, 0.5, 0.4, 2, 2]))
STATES = 16


class Objective:
    def __init__(self, box=None, weight=1.0):
        self.box, self._weight = box, weight

    def value(self, x):
        return self._weight * float(rosenbrock(x)) / 2

    def gradient(self, x):
        return self._weight * rosenbrock.grad(x) / 2

    def hessian(self, x, g):
        return self._weight * rosenbrock.hess(x) / 2

    def linearised(self, x):
        J = rosenbrock.jacobian(x)
        norms, sizes = np.linalg.norm(J, axis=0), np.maximum(abs(x), 1)
        return models.Linearisation(rosenbrock.residuals(x), J, norms, sizes)

    def change_in_residuals(self, x, x_new):
        return rosenbrock.residuals(x_new) - rosenbrock.residuals(x)


def stored(tree):
    """A copy of a memory as a file would give it back. Only plain data can be stored."""
    if isinstance(tree, dict):
        return {key: stored(value) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return [stored(value) for value in tree]
    if isinstance(tree, np.ndarray):
        return tree.copy()
    assert tree is None or isinstance(tree, int | float | str)
    return tree


def run(row, options, box, start, count):
    return list(islice(row.assemble(Objective(box), options)(start), count))


def check_resumes(row, options=(), box=None):
    options = dict(options) | ({"learning_rate": 1e-3} if row.loop is loops.fixed_rule else {})
    states = run(row, options, box, X0, STATES)
    assert len(states) > 5
    for k, state in enumerate(states):
        if row.step is steps.gltr and not state.accepted:
            continue
        bare = state._replace(x=state.x.copy(), memory=stored(state.memory), model=None, step=None)
        resumed = run(row, options, box, bare, len(states) - k)
        for expected, actual in zip(states[k:], resumed, strict=True):
            assert_array_equal(actual.x, expected.x)
            assert (actual.radius, actual.damping) == (expected.radius, expected.damping)
    return states


@pytest.mark.parametrize(
    "row", [row for row in METHODS if row.needs != "lagrangian"], ids=lambda row: row.name
)
def test_every_method_resumes(row):
    check_resumes(row)
    if row.bounds:
        check_resumes(row, box=BOX)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("newton-cg", {"forcing": "quadratic", "warm_start": True}),
        ("newton-cg", {"forcing": "eisenstat-walker", "preconditioner": "l-bfgs"}),
        ("trust-ssm", {"warm_start": True, "preconditioner": "jacobi"}),
        ("modified-cg", {"warm_start": True, "damping_rule": "nielsen"}),
        ("bfgs", {"hess_inv0": np.eye(6) / 100}),
        ("l-bfgs-b", {"maxcor": 3}),
    ],
)
def test_every_option_with_a_memory_resumes(method, options):
    check_resumes(BY_NAME[method], options)


def test_a_run_of_rejections_resumes():
    options = {"damping_rule": "nielsen", "initial_damping": 1e-9, "geodesic": False}
    states = check_resumes(BY_NAME["lm"], options)
    assert max(state.memory["damping_rule.growth"] for state in states) >= 8


def test_methods_outside_the_table_resume():
    check_resumes(Method("", models.hessian_model, steps.HessianFree, loops.hessian_free))
    check_resumes(Method("", models.bfgs_model, steps.dogleg, loops.trust_region))

    def sr1(objective):
        return models.strategy_model(scipy.optimize.SR1(), objective)

    check_resumes(replace(BY_NAME["trust-ncg"], model=sr1))


def test_gltr_builds_its_space_again_after_a_rejected_step():
    row, options = BY_NAME["trust-krylov"], {"forcing": 1e-10, "initial_trust_radius": 10.0}
    states = run(row, options, None, X0, STATES)
    k = next(k for k, state in enumerate(states) if not state.accepted)
    assert_allclose(run(row, options, None, states[k], 4)[-1].x, states[k + 3].x, atol=1e-7)


def test_the_objective_may_change_between_steps():
    row = BY_NAME["trust-ncg"]
    state = run(row, {}, None, X0, 4)[-1]
    first = next(row.assemble(Objective(weight=2.0), {})(state))
    assert (first.fun, first.radius) == (2 * state.fun, state.radius)
    assert_array_equal(first.jac, 2 * state.jac)


def test_a_state_without_a_memory_starts_afresh():
    row = BY_NAME["lm"]
    expected = run(row, {}, None, X0, 5)[-1]
    assert_array_equal(run(row, {}, None, State(X0, np.nan, None), 5)[-1].x, expected.x)


@pytest.mark.parametrize("method", ["sqp", "interior-point"])
@pytest.mark.parametrize("quasi_newton", [False, True])
def test_the_methods_for_constraints_resume(method, quasi_newton):
    x0, disc = np.array([-1.2, 1.0]), stated({"type": "ineq", "fun": lambda x: 1 - x @ x})
    function = ScalarFunction(rosenbrock, x0)
    objective = Smooth(function, Given(function, rosenbrock.grad), rosenbrock.hess)
    program = Program(objective, constraints_of(disc, x0, None, None))

    def run(start):
        return BY_NAME[method].assemble(program, {"quasi_newton": quasi_newton})(start)

    states = list(islice(run(program.x0), 10))
    for k in range(1, 9):
        *_, last = islice(run(states[k]._replace(memory=stored(states[k].memory))), 10 - k)
        assert np.array_equal(last.x, states[-1].x)
