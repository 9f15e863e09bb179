"""A sparse Hessian or Jacobian gives the steps of the dense one, and is never made dense."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from numopt import steps
from numopt.backend import factorized
from numopt.box import Box
from numopt.models import GaussNewton, Model

N = 150


class NeverDense(scipy.sparse.csr_array):
    def toarray(self, *arguments, **keywords):
        raise AssertionError("the matrix was made dense")


def symmetric(pattern, lowest, n=N):
    """A random matrix with this lowest eigenvalue. Only a banded one suits LAPACK."""
    rng = np.random.default_rng(0)
    A = scipy.sparse.diags_array([rng.normal(size=n - k) for k in range(3)], offsets=range(3))
    A = (A + A.T).toarray()
    if pattern == "scattered":
        order = rng.permutation(n)
        A = A[np.ix_(order, order)]
    return A + (lowest - np.linalg.eigvalsh(A)[0]) * np.eye(n)


patterns = pytest.mark.parametrize("pattern", ["banded", "scattered"])


@patterns
@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array, scipy.sparse.coo_matrix])
def test_a_factorization_solves_or_says_that_the_matrix_is_not_definite(pattern, form):
    A, b = symmetric(pattern, -1.0), np.random.default_rng(1).normal(size=(N, 2))
    assert factorized(form(A)) is None
    assert factorized(form(A), 0.999) is None
    solve, expected = factorized(form(A), 1.001), np.linalg.solve(A + 1.001 * np.eye(N), b)
    assert_allclose(solve(b), expected, atol=1e-8)
    assert_allclose(solve(b[:, 0]), expected[:, 0], atol=1e-8)
    A[5, 5] = np.nan
    assert factorized(form(A), 2.0) is None


@pytest.mark.parametrize("far", [1, N - 1])
def test_a_singular_or_empty_sparse_matrix_needs_a_shift(far):
    A = scipy.sparse.eye_array(N).tolil()
    A[0, far] = A[far, 0] = 1.0
    assert factorized(A) is None
    empty = scipy.sparse.csr_array((N, N))
    assert factorized(empty) is None
    assert_allclose(factorized(empty, 2.0)(np.ones(N)), 0.5)


def both(B, g):
    return Model(g, lambda: NeverDense(B), 0 * g), Model(g, lambda: B, 0 * g)


@patterns
@pytest.mark.parametrize("lowest", [-2.0, 0.5])
@pytest.mark.parametrize("radius", [0.1, 1e3])
@pytest.mark.parametrize("is_hard", [False, True])
def test_the_exact_step_is_that_of_the_dense_matrix(pattern, lowest, radius, is_hard):
    B, g = symmetric(pattern, lowest), np.random.default_rng(1).normal(size=N)
    if is_hard:
        mode = np.linalg.eigh(B)[1][:, 0]
        g -= (g @ mode) * mode
    sparse, dense = (steps.more_sorensen(m, radius, subproblem_tol=1e-9) for m in both(B, g))
    assert np.linalg.norm(sparse.p) <= radius * (1 + 1e-9)
    assert_allclose(sparse.model_value, dense.model_value, rtol=1e-7)


@patterns
@pytest.mark.parametrize("lowest", [-2.0, 0.5])
def test_newtons_step_is_that_of_the_dense_matrix(pattern, lowest):
    B, g = symmetric(pattern, lowest), np.random.default_rng(1).normal(size=N)
    model = both(B, g)[0]
    assert_allclose(steps.newton_step(model, shift=False).p, np.linalg.solve(B, -g), atol=1e-8)
    p = steps.newton_step(model).p
    shift = -(B @ p + g) @ p / (p @ p)
    assert_allclose(B @ p + shift * p, -g, atol=1e-9)
    assert abs(shift) < 1e-9 if lowest > 0 else -2 * lowest <= shift <= -2.2 * lowest


@patterns
@pytest.mark.parametrize("step", [steps.more_sorensen, steps.dogleg])
def test_bounds_keep_the_matrix_sparse(pattern, step):
    B, g = symmetric(pattern, 0.5), np.random.default_rng(1).normal(size=N)
    box = Box(np.where(np.arange(N) % 3, -0.1, 0.0), np.full(N, np.inf))
    sparse, dense = (steps.bounded_step(step, box, model, 10.0) for model in both(B, g))
    assert np.any(sparse.p == -0.1)
    assert_allclose(sparse.p, dense.p, atol=1e-9)


def test_a_small_sparse_matrix_gives_the_same_step():
    B, g = symmetric("banded", 0.5, n=10), np.ones(10)
    step = steps.newton_step(Model(g, lambda: scipy.sparse.csr_array(B)))
    assert_allclose(step.p, np.linalg.solve(B, -g))


def differences(n, order):
    weights = [[-1.0, 1.0], [1.0, -2.0, 1.0]][order - 1]
    return scipy.sparse.diags_array(weights, offsets=range(order + 1), shape=(n - order, n))


def jacobian(kind, n=400):
    rng, stack = np.random.default_rng(0), scipy.sparse.vstack
    if kind == "stiff":
        return stack([1e-4 * scipy.sparse.eye_array(n), differences(n, 2)])
    if kind == "singular":  # a constant may be added to x
        return differences(n, 1)
    if kind == "dense rows":  # they alone determine the mean and the slope
        return stack([differences(n, 2), scipy.sparse.csr_array(rng.normal(size=(2, n)))])
    if kind == "wide rows":
        weights = 0.999 ** np.arange(120)
        return scipy.sparse.diags_array(list(weights), offsets=range(120), shape=(n, n))
    i, j = rng.integers(n, size=(2, 4 * n))  # a random graph, whose factors are nearly dense
    weights, rows = np.exp(1.5 * rng.normal(size=4 * n)), np.tile(np.arange(4 * n), 2)
    return scipy.sparse.csr_array((np.r_[weights, -weights], (rows, np.r_[i, j])))


def sparse_and_dense(kind):
    J = jacobian(kind).tocsr()
    r = np.random.default_rng(1).normal(size=J.shape[0])
    D = np.maximum(np.linalg.norm(J.toarray(), axis=0), 1e-3)
    return GaussNewton(r, J, metric=D), GaussNewton(r, J.toarray(), metric=D)


kinds = pytest.mark.parametrize("kind", ["stiff", "singular", "dense rows", "wide rows"])
TIGHT = {"forcing": steps.forcing.constant(1e-12)}


@kinds
@pytest.mark.parametrize("damping", [0.0, 1e-6])
def test_a_factorization_takes_over_from_slow_cg(kind, damping):
    sparse, dense = (steps.damped_step(m, damping, **TIGHT) for m in sparse_and_dense(kind))
    assert sparse.kind == "damped"
    assert sparse.nproducts < 150
    assert_allclose(sparse.model_value, dense.model_value, rtol=1e-6)


@kinds
def test_a_factorized_step_in_a_region_is_nearly_the_best(kind):
    sparse, dense = sparse_and_dense(kind)
    radius = 0.9 * steps.gauss_newton_in_region(dense, 1e9, **TIGHT).length
    step, best = (steps.gauss_newton_in_region(m, radius, **TIGHT) for m in (sparse, dense))
    assert step.on_boundary
    assert step.length <= radius * (1 + 1e-9)
    assert step.model_value <= 0.98 * best.model_value


def test_cg_goes_on_where_a_factorization_would_fill_in():
    sparse, dense = sparse_and_dense("random graph")
    step = steps.damped_step(sparse, 1e-6, **TIGHT)
    assert (step.kind, step.nproducts > 150) == ("converged", True)
    assert_allclose(step.model_value, steps.damped_step(dense, 1e-6, **TIGHT).model_value)


def test_a_limit_on_products_rules_out_the_factorization():
    step = steps.damped_step(sparse_and_dense("stiff")[0], 0.0, max_products=200, **TIGHT)
    assert (step.kind, step.nproducts) == ("truncated", 200)
