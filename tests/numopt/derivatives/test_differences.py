"""The difference engine, against exact derivatives."""

import math

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from numopt.backend import as_matrix
from numopt.derivatives import Differenced, Groups
from numopt.derivatives.stencils import product_of_gradient
from numopt.functions import rosenbrock
from numopt.problems import Residuals, ScalarFunction, Smooth, SumOfSquares


def differenced(f, x):
    function = ScalarFunction(f, x)
    return Smooth(function, Differenced(function))


def test_gradient_jacobian_hessian_and_product(on):
    x, v = np.array([-1.2, 1.0, 0.0]), np.array([1.0, -2.0, 0.5])
    objective = differenced(lambda x: float(rosenbrock(x)), at := on(x))
    assert_allclose(on.host(objective.gradient(at)), rosenbrock.grad(x), rtol=1e-6)
    assert_allclose(on.host(g := objective.accurate_gradient(at)), rosenbrock.grad(x), rtol=1e-8)
    H = objective.hessian(at, g)
    assert_allclose(on.host(as_matrix(H, at)), rosenbrock.hess(x), atol=0.01)
    assert_allclose(on.host(H(on(v))), rosenbrock.hessp(x, v), rtol=1e-3)
    jacobian = Differenced(Residuals(rosenbrock.residuals, at)).accurate_jacobian(at)
    assert_allclose(on.host(jacobian), rosenbrock.jacobian(x), atol=1e-8)
    product = product_of_gradient(rosenbrock.grad, at, on(rosenbrock.grad(x)), on([1e-8] * 3))
    assert_allclose(on.host(product(on(v))), rosenbrock.hessp(x, v), rtol=1e-5)


@pytest.mark.parametrize(
    ("f", "x", "slope", "rtol"),
    [
        (lambda t: math.exp(t), 1e-18, 1.0, 1e-3),  # tiny by accident
        (lambda t: math.sin(t - 1e9), 1e9 + 1, math.cos(1), 1e-3),  # a large offset
        (lambda t: math.exp(1e12 * t), 1e-12, 1e12 * math.e, 1e-8),  # small units
        (lambda t: float(np.float32(math.exp(t))), 1.0, math.e, 1e-3),  # coarse values
    ],
)
def test_calibration_finds_a_step_that_suits_the_function(f, x, slope, rtol):
    objective = differenced(lambda x: f(x[0]), x := np.array([x]))
    objective.calibrate(x)
    assert_allclose(objective.gradient(x), [slope], rtol=rtol)


@pytest.mark.parametrize("side", [1, -1])
def test_one_side_serves_at_the_edge_of_the_domain(side):
    objective = differenced(lambda x: 3 * x[0] if side * x[0] >= 0 else math.nan, x := np.zeros(1))
    assert_allclose([objective.gradient(x), objective.accurate_gradient(x)], 3)


@pytest.mark.filterwarnings("ignore")  # Some columns are empty.
@pytest.mark.parametrize("seed", range(5))
def test_grouped_differences_give_the_whole_hessian(seed):
    rng = np.random.default_rng(seed)
    A = scipy.sparse.random_array((90, 60), density=0.04, rng=rng).toarray()
    x, v = rng.normal(size=(2, 60))
    residuals = Residuals(lambda x: np.exp(A @ x) - 2, x)
    objective = SumOfSquares(residuals, Differenced(residuals, Groups(A)))
    g, e = objective.gradient(x), np.exp(A @ x)
    exact, second_order = A.T @ (e * (2 * e - 2) * (A @ v)), A.T @ (e * (e - 2) * (A @ v))
    error = np.linalg.norm(objective.hessian(x, g)(v) - exact)
    assert error < 1e-3 * np.linalg.norm(second_order)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", ["random", "rounded", "stepped"])
def test_noise_is_measured_to_a_small_factor(kind, seed):
    rng, level = np.random.default_rng(seed), 1e-5

    def f(x):
        smooth = rosenbrock(x)
        if kind == "stepped":  # smooth over short distances, as an adaptive solver is
            return smooth + level * np.sin(1e5 * np.floor(3e3 * x[0])) * 2**0.5
        if kind == "rounded":
            return level * 12**0.5 * np.round(smooth / (level * 12**0.5))
        return smooth + level * rng.normal()

    x = np.array([np.round(rng.uniform(0.5, 1.5), 3), 1.0])  # which lies on one of the steps
    assert level / 10 < differenced(f, x).noise(x) < 10 * level


@pytest.mark.parametrize(
    ("f", "has_kink"),
    [
        (lambda x: np.cosh(x).sum(), False),
        (lambda x: abs(x[0] - x[1] ** 2) + x[0], True),
        (lambda x: np.maximum(x[0] - x[1], 0) ** 2 + x @ x, False),
        (lambda x: np.hypot(1e-6, x[0] - x[1]), False),
    ],
)
def test_neither_a_kink_nor_fine_detail_passes_for_noise(f, has_kink):
    objective = differenced(f, x := np.ones(2))
    assert objective.noise(x) < 1e-14
    assert objective.has_kink(x) == has_kink
