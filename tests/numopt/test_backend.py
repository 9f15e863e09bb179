import numpy as np
import pytest
from numpy.testing import assert_allclose

from numopt.backend import axpy, cholesky, cholesky_solve, dot, norm


@pytest.mark.parametrize("n", [3, 10_000, 25_001])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_vector_operations_at_every_length(on, n, dtype):
    x, y = np.random.default_rng(n).random((2, 2 * n))
    strided = on(x, dtype)[::2]
    assert_allclose(dot(strided, on(y[:n], dtype)), x[::2] @ y[:n], rtol=1e-5)
    assert_allclose(on.host(axpy(3.0, strided, on(y[:n], dtype))), 3 * x[::2] + y[:n], rtol=1e-5)


@pytest.mark.parametrize("size", [0.0, 1e-200, 1e200])
def test_norm_outside_the_range_of_its_square(on, size):
    assert_allclose(norm(on([3 * size, 4 * size])), 5 * size)


@pytest.mark.parametrize("n", [2, 150])
def test_cholesky_solves_or_says_that_it_cannot(on, n):
    A, b = np.eye(n) + 1, np.arange(n)
    assert_allclose(
        on.host(cholesky_solve(cholesky(on(A)), on(b))), np.linalg.solve(A, b), atol=1e-9
    )
    assert cholesky(on(A - 1.5 * np.eye(n))) is None
