import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from numopt.derivatives import Differences, differenced_product
from numopt.functions import rosenbrock


def test_gradient_jacobian_and_product(on):
    x, v = np.array([-1.2, 1.0, 0.0]), np.array([1.0, -2.0, 0.5])
    gradient = Differences(lambda x: float(rosenbrock(x)), on(x))
    assert_allclose(
        on.host(gradient.derivative(on(x), float(rosenbrock(x)))), rosenbrock.grad(x), rtol=1e-8
    )
    jacobian = Differences(rosenbrock.residuals, on(x)).derivative(
        on(x), on(rosenbrock.residuals(x))
    )
    assert_allclose(on.host(jacobian), rosenbrock.jacobian(x), atol=1e-8)
    product = differenced_product(rosenbrock.grad, on(x), on(rosenbrock.grad(x)), on([1e-8] * 3))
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
    differences = Differences(lambda x: f(x[0]), np.array([x]))
    differences.calibrate(np.array([x]), f(x), tolerance=1e-3)
    assert_allclose(differences.derivative(np.array([x]), f(x)), [slope], rtol=rtol)


def test_one_side_serves_at_the_edge_of_the_domain():
    differences = Differences(lambda x: 3 * x[0] if x[0] >= 0 else math.nan, np.zeros(1))
    assert_allclose(differences.derivative(np.zeros(1), 0.0), [3])
