"""The program of a NumPy function runs on CuPy arrays, and gives the same numbers."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special, stats

import numopt
from numopt.backend import is_cupy, to_device, to_numpy

pytestmark = pytest.mark.cupy

RNG = np.random.default_rng(0)
A, X, V = RNG.normal(size=(9, 6)), RNG.uniform(0.5, 1.5, 6), RNG.normal(size=6)
S = sparse.csr_array(A)


def scalars(x):
    return sum(math.exp(-x[i]) * x[i + 1] for i in range(5)) + (x[0] if x[1] > 0 else x[2])


def assigned(x):
    u = np.zeros((4, 5))
    u[1:-1, 1:-1] = x.reshape(2, 3)
    return np.sqrt(1 + np.diff(u) ** 2).sum() + np.cumsum(x).max() * x.sum()


FUNCTIONS = {
    "data": lambda x: np.mean(np.log1p(np.exp(A @ x))) + special.logsumexp(x),
    "scalars": scalars,
    "assigned": assigned,
    "gathered": lambda x: np.sum(x[[0, 2, 2, 5]] ** 3),
    "unused branch": lambda x: np.where(x > 1, np.sqrt(x - 1), x * x).sum(),
    "density": lambda x: special.erf(x[0]) - stats.norm.logpdf(A[:, 0], x[1], x[2]).sum(),
    "solved": lambda x: x @ np.linalg.solve(A.T @ A + np.diag(x), x),
}


@pytest.fixture
def far(need_gpu):
    need_gpu()
    return lambda values: to_device(values, "cuda")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_gradients_and_products_agree(far, name):
    with np.errstate(invalid="ignore"):
        f = numopt.record(FUNCTIONS[name], X)

    def results(x, v):
        return f(x), f.grad(x), f.jvp(x, v), f.hessp(x, v), f.hessp_at(x)(v)

    for there, here in zip(results(far(X), far(V)), results(X, V), strict=True):
        assert is_cupy(there)
        assert_allclose(to_numpy(there), here, rtol=1e-9, atol=1e-12)


def test_a_numpy_function_is_minimised_on_the_device(far):
    def loss(x):
        return np.sum(np.cosh(A @ x - 1))

    f = numopt.record(loss, X)
    result = numopt.minimize(f, far(X), jac=f.grad, hessp=f.hessp)
    assert result.success and is_cupy(result.x)
    assert_allclose(to_numpy(result.x), numopt.minimize(loss, X).x, atol=1e-7)


def test_matrices_and_sparse_data_are_refused_with_advice(far):
    with pytest.raises(TypeError, match=r"cupy\.asnumpy"):
        numopt.record(scalars, X).hess(far(X))
    with pytest.raises(TypeError, match=r"cupy\.asnumpy"):
        numopt.record(lambda x: S @ x, X)(far(X))
