"""Whole Jacobians and Hessians: their patterns, the routes to them, and their cost."""

import gc
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import rosen, rosen_der, rosen_hess

from numopt import record
from numopt.recording.colouring import colour


def point(n):
    return np.random.default_rng(n).uniform(0.5, 1.5, n)


def rosen_loop(x):
    return sum(100 * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2 for i in range(len(x) - 1))


def denoising(x):
    u = x.reshape(round(len(x) ** 0.5), -1)
    dx, dy = np.diff(u, axis=1)[:-1], np.diff(u, axis=0)[:, :-1]
    return np.sum((u - 1) ** 2) + np.sum(np.sqrt(dx**2 + dy**2 + 1e-3))


@pytest.mark.parametrize("f", [rosen, rosen_loop])
@pytest.mark.parametrize("n", [2, 9, 60, 700])
def test_rosenbrock_has_scipys_derivatives(f, n):
    r, x = record(f, np.zeros(n)), point(n)
    value, gradient = r.value_and_grad(x)
    assert_allclose(value, rosen(x))
    assert_allclose(gradient, rosen_der(x))
    assert_allclose(r.jacobian(x), [rosen_der(x)])
    assert_allclose(r.hess(x), rosen_hess(x))
    assert_allclose(r.hess(x, sparse=True).toarray(), rosen_hess(x))
    if n > 2:
        assert_array_equal(r.hessian_pattern().toarray(), rosen_hess(x) != 0)


@pytest.mark.parametrize(("m", "n"), [(3, 40), (30, 40), (3000, 3), (2000, 100), (700, 101)])
def test_dense_matrices_of_every_shape(m, n):
    """These are computed in reverse, in one stack, column by column, and in unequal blocks."""
    A, x, w = np.random.default_rng(0).random((m, n)) / n, point(n), point(m)
    r = record(lambda x: np.exp(A @ x), x + 1)
    y = np.exp(A @ x)
    value, J = r.value_and_jacobian(x)
    assert_allclose(value, y)
    assert_allclose(J, y[:, None] * A)
    assert_allclose(r.hess(x, weights=w), A.T * (w * y) @ A)
    assert r.jacobian_pattern() is r.hessian_pattern() is None
    assert isinstance(r.jacobian(x, sparse=True), scipy.sparse.csr_array)


def test_a_fit_gets_its_columns_without_a_stack():
    t = np.linspace(0, 1, 5000)
    r = record(lambda p: p[0] * np.exp(-p[1] * t) + p[2] * np.sin(p[3] * t) + p[4], np.ones(5))
    a, b, c, d, _ = p = point(5)
    columns = [np.exp(-b * t), -a * t * np.exp(-b * t), np.sin(d * t), c * t * np.cos(d * t), t**0]
    assert_allclose(r.jacobian(p), np.transpose(columns))
    assert r._jacobian._unrolled is not None


def test_a_linear_function_has_a_zero_hessian():
    r, x = record(lambda x: 2 * x.sum(), point(30)), point(30)
    assert r.hessian_pattern().nnz == r.hess(x, sparse=True).nnz == 0
    assert not r.hess(x).any()
    assert not r.hessp(x, x).any()
    assert r.hessian_cost() > 0


def test_a_variable_that_meets_all_others_costs_one_more_product():
    r, x = record(lambda x: np.sum((x[1:] - x[0]) ** 4), point(5000)), point(5000)
    assert_allclose(r.hess(x, sparse=True) @ x, r.hessp(x, x), atol=1e-9)
    assert r.hessian_cost() < 20


def test_a_residual_of_all_variables_costs_one_reverse_sweep():
    x = point(20_000)
    r = record(lambda x: np.append(np.diff(x) ** 2, x @ x), x)
    J = r.jacobian(x, sparse=True)
    assert_allclose(J @ x**2, r.jvp(x, x**2))
    assert_allclose(J[[-1]].toarray(), [2 * x])
    assert r._jacobian._colouring.size == 2


@given(st.integers(1, 30), st.floats(0, 0.5), st.booleans(), st.integers(0, 99))
def test_a_colouring_recovers_every_entry(n, density, symmetric, seed):
    rng = np.random.default_rng(seed)
    A = rng.random((n, n)) * (rng.random((n, n)) < density)
    A[rng.integers(n)] = rng.random(n)
    A = A + A.T if symmetric else A
    colouring = colour(scipy.sparse.csr_array(A != 0), symmetric)
    products = (colouring.colours == np.arange(colouring.size)[:, None]) @ A.T
    coloured = ~np.isin(A.nonzero()[0], colouring.whole_rows)
    assert_allclose(products[colouring.products, colouring.rows][coloured], A[A != 0][coloured])


def test_the_cost_of_a_hessian_follows_its_structure():
    A = np.random.default_rng(0).random((400, 400))
    assert record(rosen, point(4)).hessian_cost() < 10
    assert record(denoising, point(10_000)).hessian_cost() < 30
    assert record(lambda x: np.sum(np.exp(A @ x / 400)), point(400)).hessian_cost() > 50


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_grows_with_the_variables_and_not_their_square():
    x = point(40_000)

    def sparse():
        r = record(denoising, x)
        assert_allclose(r.hess(x, sparse=True) @ r.grad(x), r.hessp_at(x)(r.grad(x)), atol=1e-8)

    def dense():
        assert record(lambda x: np.log(np.sum(np.exp(x))), x).hessian_pattern() is None

    assert peak_bytes(sparse) < 1000 * x.size
    assert peak_bytes(dense) < 200 * x.size


def test_a_recording_frees_its_data_without_the_cycle_collector():
    A = np.ones((1000, 200))

    def work():
        for k in range(20):
            record(lambda x, k: np.sum(np.sin((A + k) @ x)), point(200), (k,)).grad(point(200))

    gc.disable()
    try:
        assert peak_bytes(work) < 5 * A.nbytes
    finally:
        gc.enable()


def test_a_loop_that_fills_an_array_gives_a_program_of_its_own_length():
    def f(x):
        out = np.zeros(len(x))
        for i in range(1, len(x)):
            out[i] = out[i - 1] / 2
            out[i] += x[i] ** 2
        return out.sum()

    assert record(f, point(200)).program.count("np.zeros") <= 2


def test_the_program_runs_as_printed():
    names = {"np": np}
    exec(record(rosen, np.zeros(5)).program, names)
    value, gradient = names["value_and_grad"](point(5))
    assert_allclose([value, *gradient], [rosen(point(5)), *rosen_der(point(5))])


def test_recording_imports_nothing_heavy():
    code = (
        "import sys, numopt; numopt.record(lambda x: x @ x, [1.0]).hess([2.0], sparse=True); "
        "print(sorted({'scipy.stats', 'pandas', 'numba'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
