"""The quick verdicts must be as honest as the probe that they spare."""

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import numopt
from numopt.models import Model
from numopt.steps import gltr

N = 10_500
D, CENTRE = np.random.default_rng(0).uniform(1, 30, (2, N))
LARGE = ["trust-ncg", "trust-krylov", "newton-cg", "l-bfgs-b", None]


def bowl_with(odd, slope, bend):
    """A well-conditioned bowl, in which x[0] has a term of its own."""
    d, c = D[1:], CENTRE[1:]
    return {
        "fun": lambda x: d @ np.hypot(1, x[1:] - c) + d @ (x[1:] - c) ** 2 + odd(x[0]),
        "jac": lambda x: np.r_[slope(x[0]), d * (u := x[1:] - c) * (2 + 1 / np.hypot(1, u))],
        "hessp": lambda x, v: np.r_[bend(x[0]), d * (2 + np.hypot(1, x[1:] - c) ** -3)] * v,
    }


PLAIN = bowl_with(lambda t: (t - 1) ** 2, lambda t: 2 * (t - 1), lambda t: 2)


@pytest.mark.parametrize("method", LARGE)
def test_a_large_regular_minimum_is_certified_and_accurate(method):
    states = list(
        numopt.iterate(x0=np.ones(N), method=method, **PLAIN, options={"safeguards": True})
    )
    assert states[-1].step.kind == "certificate"
    assert_allclose(states[-1].x[1:], CENTRE[1:], rtol=1e-6)
    assert np.linalg.norm(states[-1].x[1:] - CENTRE[1:]) < 1e-8 * np.linalg.norm(CENTRE)


@pytest.mark.parametrize("method", LARGE)
@pytest.mark.parametrize("depth", [1.0, 1e-2])
def test_a_saddle_in_one_of_many_variables_is_left(method, depth):
    problem = bowl_with(
        lambda t: depth * (t * t - 1) ** 2,
        lambda t: depth * 4 * t * (t * t - 1),
        lambda t: depth * (12 * t * t - 4),
    )
    result = numopt.minimize(x0=np.r_[0.0, np.ones(N - 1)], method=method, **problem)
    assert result.success and abs(result.x[0]) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("method", LARGE)
def test_one_variable_in_huge_units_is_not_overlooked(method):
    problem = bowl_with(
        lambda t: (t / 1e12 - 3) ** 2, lambda t: 2e-12 * (t / 1e12 - 3), lambda t: 2e-24
    )
    result = numopt.minimize(x0=np.r_[1e12, np.ones(N - 1)], method=method, **problem)
    assert result.success and result.x[0] == pytest.approx(3e12, rel=1e-4)
    assert_allclose(result.x[1:], CENTRE[1:], rtol=1e-5)


def test_a_wrong_gradient_gets_no_certificate():
    wrong = PLAIN | {"jac": lambda x: PLAIN["jac"](x) + 1e-3}
    options = {"safeguards": True, "maxiter": 60}
    *_, last = numopt.iterate(x0=np.ones(N), method="trust-ncg", **wrong, options=options)
    assert last.step.kind != "certificate"


@pytest.mark.parametrize("habit", ["overwrites x", "overwrites v", "returns v", "reuses", "column"])
def test_a_careless_product_on_long_vectors_changes_nothing(habit):
    buffer = np.empty(N)

    def hessp(x, v):
        product = PLAIN["hessp"](x, v)
        x *= 2 if habit == "overwrites x" else 1
        v *= 2 if habit == "overwrites v" else 1
        out = {"returns v": v, "reuses": buffer}.get(habit, product)
        out[:] = product
        return out[:, None] if habit == "column" else out

    call = {"x0": np.zeros(N), "method": "trust-krylov", **PLAIN}
    careless, careful = numopt.minimize(**call | {"hessp": hessp}), numopt.minimize(**call)
    assert np.array_equal(careless.x, careful.x) and careless.nhev == careful.nhev


@pytest.mark.parametrize("has_jacobian", [False, True])
def test_a_fit_of_many_points_is_accurate_without_second_derivatives(has_jacobian):
    t = np.linspace(0, 1, 5000)
    basis = np.cos(np.pi * t[:, None] * np.arange(6))
    y = np.exp(basis @ np.linspace(1, -0.5, 6)) + np.random.default_rng(0).normal(0, 0.3, t.size)
    call = {"fun": lambda p: np.exp(basis @ p) - y, "x0": np.ones(6) / 10}
    exact = {"jac": lambda p: np.exp(basis @ p)[:, None] * basis}
    result = numopt.least_squares(**call, **exact if has_jacobian else {})
    tight = scipy.optimize.least_squares(**call, **exact, ftol=1e-15, xtol=1e-15, gtol=1e-15)
    assert result.success and result.njev <= result.nit + 3
    assert_allclose(result.x, tight.x, atol=1e-7)


def test_a_fit_of_many_points_leaves_a_saddle_that_gauss_newton_cannot_see():
    """At p[0] = 0 the Jacobian has full rank, but the residuals' own curvature outweighs it."""

    def residuals(p):
        return np.repeat(np.r_[p[0] + 1, 2 * p[0] ** 2 + p[0] - 1, np.exp(p[1:]) - 2], 400)

    result = numopt.least_squares(residuals, np.r_[0.0, np.ones(4)], jac="cs")
    assert result.success and abs(result.x[0]) > 0.1


def test_gltr_does_not_repeat_the_products_of_cg():
    B, g = np.diag(np.linspace(1, 50, 40)), np.ones(40)
    model, seen = numopt.models.Model(g, lambda: lambda v: seen.append(v.copy()) or B @ v), []
    step = numopt.steps.gltr(model, 1.0, forcing=lambda _: 1e-6)
    assert (
        step.on_boundary and np.linalg.matrix_rank(seen, rtol=1e-9) == len(seen) == step.nproducts
    )
    assert_allclose(step.p, numopt.solve_subproblem(B, g, 1.0, "exact").step, atol=1e-5)


@pytest.mark.parametrize("start", [1e3, 1e5, 1e7, 1e9])
@pytest.mark.parametrize("offset", [0, 1e2, 1e4])
@pytest.mark.parametrize(("n", "has_gradient"), [(1, False), (3, False), (3, True), (300, True)])
def test_a_distant_start_does_not_blur_the_answer(start, offset, n, has_gradient):
    """From afar this f is a parabola, whose minimum is not f's."""

    def slope(x):
        return 2 * (x - 1) + x / np.hypot(1, x)

    def f(x):
        return ((x - 1) ** 2 + np.hypot(1, x) + offset) @ weights

    weights, x0 = np.linspace(1, 5, n), start * np.linspace(1, 2, n)
    jac = (lambda x: weights * slope(x)) if has_gradient else "2-point"
    blur = np.sqrt(1 + offset / 10)  # values alone resolve x to √(εf)
    for result in numopt.minimize(f, x0, jac=jac), numopt.minimize_batch(f, [x0], jac):
        assert np.all(result.success)
        assert abs(slope(result.x)).max() < 1e-6 * (1 if has_gradient else blur)


def test_gltr_searches_for_the_hard_case_on_a_model_that_it_has_seen():
    model = Model(np.array([1.0, 0, -1]), lambda: np.diag([0.0, -20, 0]))
    blind, seeing = (gltr(model, 1.0, forcing=lambda _: 1e-9, hard_case=h) for h in (False, True))
    assert_allclose([blind.model_value, seeing.model_value], [-np.sqrt(2), -10.05])


@pytest.mark.parametrize("seed", range(8))
def test_a_regular_minimum_costs_one_hessian(seed):
    rng, n = np.random.default_rng(seed), 60
    A, b = rng.normal(size=(2 * n, n)) / np.sqrt(n), rng.normal(size=2 * n)

    def gradient(x):
        return A.T @ np.sinh(A @ x - b)

    result = numopt.minimize(
        lambda x: np.cosh(A @ x - b).sum(), np.zeros(n), jac=gradient, method="l-bfgs-b"
    )
    assert result.success and abs(gradient(result.x)).max() < 1e-8
    assert result.njev < result.nfev + 1.5 * n
