import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

from numopt.functions import rastrigin, rosenbrock

each_function = pytest.mark.parametrize(
    "f", [rosenbrock, rastrigin], ids=["rosenbrock", "rastrigin"]
)


def differences(f, x, h=1e-6):
    return np.stack([(f(x + e) - f(x - e)) / (2 * h) for e in h * np.eye(len(x))], axis=-1)


def test_values_match_their_usual_definitions():
    x = np.random.default_rng(0).normal(size=7)
    assert_allclose(rosenbrock(x), scipy.optimize.rosen(x))
    assert_allclose(rosenbrock.hess([-1.2, 1]), [[1330, 480], [480, 200]])
    assert_allclose(rastrigin(x), 70 + np.sum(x**2 - 10 * np.cos(2 * np.pi * x)))


@each_function
@pytest.mark.parametrize("n", [2, 3, 8])
def test_derivatives_match_differences(on, f, n):
    x, v = np.random.default_rng(n).normal(size=(2, n))
    hessian = differences(f.grad, x)
    assert_allclose(on.host(f.grad(on(x))), differences(f, x), atol=1e-5)
    assert_allclose(on.host(f.hess(on(x))), hessian, atol=1e-5)
    assert_allclose(on.host(f.hessp(on(x), on(v))), hessian @ v, atol=1e-5)
    assert_allclose(np.sum(on.host(f.residuals(on(x))) ** 2), f(x))
    assert_allclose(on.host(f.jacobian(on(x))), differences(f.residuals, x), atol=1e-6)


@each_function
def test_leading_axes_are_a_batch(on, f):
    x = np.random.default_rng(0).normal(size=(2, 4, 3))
    for part in f, f.grad, f.hess, f.residuals, f.jacobian, lambda x: f.hessp(x, x):
        assert_allclose(on.host(part(on(x))), [[part(point) for point in row] for row in x])


def test_rosenbrock_needs_two_variables():
    with pytest.raises(ValueError, match="at least 2"):
        rosenbrock([1.0])
