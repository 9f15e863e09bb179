"""Each loop, through `iterate`, against reference iterates and what the theory promises."""

from itertools import islice, pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose

import numopt
from numopt import loops, steps
from numopt.functions import rosenbrock
from numopt.models import GaussNewton, Model


def run(method, x0=(-1.2, 1.0), **options):
    f = rosenbrock
    return list(numopt.iterate(f, x0, method=method, jac=f.grad, hess=f.hess, options=options))


def test_pure_newton_is_not_monotone(on):
    states = run("newton", on([-1.2, 1]), safeguards=False, gtol=1e-8)
    expected = [
        [-1.1752808989, 1.3806741573],
        [0.7631148712, -3.1750338547],
        [0.7634296789, 0.5828247755],
        [0.9999953111, 0.9440273239],
        [0.9999956957, 0.9999913913],
        [1, 1],
    ]
    assert_allclose([on.host(state.x) for state in states[1:7]], expected, atol=1e-9)


def test_newton_with_armijo(on):
    states = run("newton", on([-1.2, 1]), gtol=1e-8)
    assert [state.step_length for state in states[1:5]] == [1, 1 / 8, 1, 1]
    assert states[-1].nit == 21


def test_unit_step_gauss_newton(on):
    states = run("gauss-newton", on([-1.2, 1]), safeguards=False)
    assert_allclose([on.host(state.x) for state in states[1:3]], [[1, -3.84], [1, 1]], atol=1e-12)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("gd", [0.729, 0.125]),
        ("momentum", [0.486, -0.73]),
        ("nesterov", [0.51759, -0.20125]),
        ("adagrad", [0.887910762, 0.887910758]),
        ("rmsprop", [0.654358977, 0.654358942]),
        ("adam", [0.850311696, 0.850311696]),
    ],
)
def test_first_order_rules(on, method, expected):
    weights = on([1, 5])
    *_, last = numopt.iterate(
        lambda x: x @ (weights * x),
        on([1, 1]),
        method=method,
        jac=lambda x: 2 * weights * x,
        options={"learning_rate": 0.05, "maxiter": 3},
    )
    assert_allclose(on.host(last.x), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("method", "iterations", "options"),
    [
        ("trust-exact", 25, {"initial_trust_radius": 1, "subproblem_tol": 1e-10}),
        ("trust-ncg", 30, {"initial_trust_radius": 1, "forcing": "superlinear"}),
        ("modified-cg", 31, {"forcing": "superlinear"}),
        ("l-bfgs", 35, {}),
    ],
)
def test_reference_iteration_counts(method, iterations, options):
    """The counts depend on details, such as whether a repeated rejected step is skipped."""
    last = run(method, gtol=1e-8, **options)[-1]
    assert abs(last.jac).max() <= 1e-8
    assert_allclose(last.nit, iterations, rtol=0.2)


def test_evolution_never_loses_its_best_and_needs_no_derivative(on):
    def run(seed):
        def score(x):
            return float(np.round(np.abs(on.host(x) - [1, -2]).sum(), 1))

        options = {"seed": seed, "maxiter": 30, "target": 0}
        return list(numopt.iterate(score, on([3, 3]), method="genetic", options=options))

    states = run(1)
    assert all(new.fun <= old.fun for old, new in pairwise(states))
    assert (states[-1].fun, states[-1].nit < 30) == (0, True)
    assert_allclose(on.host(run(1)[-1].x), on.host(states[-1].x), rtol=0)
    assert np.any(on.host(run(2)[-1].x) != on.host(states[-1].x))


def test_levenberg_marquardt_with_the_classic_rule(on):
    states = loops.levenberg_marquardt(
        lambda x: float(rosenbrock(x)) / 2,
        lambda x: GaussNewton(rosenbrock.residuals(x), rosenbrock.jacobian(x)),
        lambda model, damping: steps.levenberg_marquardt_step(model, damping, forcing=None),
        on([-1.2, 1]),
        damping_rule=loops.classic_rule(),
    )
    _, first, second = islice(states, 3)
    assert_allclose(on.host(first.x), [-0.7786632391, 0.4344473008])
    assert_allclose([first.rho, second.rho], [0.8597119121, -1.6264521224])
    assert_allclose([first.damping, second.damping], [2 / 3, 1])
    assert second.x is first.x


def test_the_safeguard_takes_over_in_a_real_run():
    states = run("lm", [30.0, -20.0], initial_damping=100.0)
    assert {"cauchy", "damped"} <= {state.step.kind for state in states[1:] if state.accepted}
    assert all(new.fun <= old.fun for old, new in pairwise(states))
    assert_allclose(states[-1].x, 1, atol=1e-7)


def test_damped_line_search_measures_the_step_that_it_took():
    def model_at(x):
        return Model(rosenbrock.grad(x), lambda: np.diag([30.0, 10.0]))

    def step(model, damping):
        return steps.damped_step(model, damping, forcing=steps.forcing.constant(0.1))

    x0, rule = np.array([-1.2, 1.0]), loops.classic_rule()
    states = list(
        islice(loops.damped_line_search(rosenbrock, model_at, step, x0, damping_rule=rule), 20)
    )
    assert any(state.step_length < 1 for state in states[1:])
    for old, new in pairwise(states):
        assert new.fun < old.fun
        assert_allclose(new.rho, (new.fun - old.fun) / model_at(old.x).value(new.x - old.x))
        assert new.damping == rule(old.damping, new.rho)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("method", ["trust-cauchy", "trust-ncg"])
@pytest.mark.parametrize("radius", [1e-3, 1.0, 1e3])
def test_each_trial_descends_or_shrinks_the_region(method, radius):
    states = list(
        numopt.iterate(
            lambda x: np.sum(x - np.log(x)),
            [9.0, 0.2, 4.0],
            method=method,
            jac=lambda x: 1 - 1 / x,
            hess=lambda x: np.diag(x**-2),
            options={"initial_trust_radius": radius},
        )
    )
    for old, new in pairwise(states):
        assert np.linalg.norm(new.x - old.x) <= old.radius * (1 + 1e-9)
        assert new.fun < old.fun or (np.all(new.x == old.x) and new.radius < old.radius)
    assert_allclose(states[-1].x, 1, atol=1e-5)


@pytest.mark.parametrize("method", ["newton", "gauss-newton"])
def test_iterates_follow_a_linear_change_of_variables(method):
    A = np.array([[2.0, 1.0], [-0.5, 30.0]])

    def f(y):
        return rosenbrock(A @ y)

    f.residuals = lambda y: rosenbrock.residuals(A @ y)
    f.jacobian = lambda y: rosenbrock.jacobian(A @ y) @ A
    changed = numopt.iterate(
        f,
        np.linalg.solve(A, [-1.2, 1]),
        method=method,
        jac=lambda y: rosenbrock.grad(A @ y) @ A,
        hess=lambda y: A.T @ rosenbrock.hess(A @ y) @ A,
    )
    plain = [state.x for state in run(method)[:8]]
    assert_allclose([A @ state.x for state in islice(changed, 8)], plain, atol=1e-9)


@pytest.mark.parametrize("a", [0.1, 0.5])
def test_gauss_newton_converges_linearly_when_residuals_remain(a):
    xs = []
    numopt.least_squares(
        lambda x: [x[0] + 1, a * x[0] ** 2 + x[0] - 1],
        [0.1],
        lambda x: [[1], [2 * a * x[0] + 1]],
        method="gauss-newton",
        callback=xs.append,
    )
    assert_allclose(xs[4] / xs[3], a, rtol=0.02)
