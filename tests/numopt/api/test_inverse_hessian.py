"""`hess_inv` is the inverse of the true Hessian at every size, and results can be pickled."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import numopt
from numopt.verdict import limits
from tests.black_box import BlackBox


def minimize(source, f, g, x0, **keywords):
    f = f if source == "recorded" else BlackBox(f)
    result = numopt.minimize(f, x0, jac=g if source == "given" else None, **keywords)
    assert result.success, result.message
    assert result.derivatives == source
    return result


def check_variances(result, solve):
    """Compare a few variances in hess_inv with those that `solve` gives from the true Hessian."""
    n = len(result.x)
    units = [1.0 * (np.arange(n) == k) for k in np.linspace(0, n - 1, 6).astype(int)]
    got, want = [e @ (result.hess_inv @ e) for e in units], [e @ solve(e) for e in units]
    assert_allclose(got, want, rtol=0.01)


@pytest.mark.parametrize("is_bounded", [False, True])
@pytest.mark.parametrize(
    ("source", "n"),
    [("differences", 31), ("given", 150)]
    + [(source, limits.USUAL_PRODUCTS + k) for source in ("given", "recorded") for k in (0, 1)],
)
def test_standard_errors_of_a_logistic_regression(source, n, is_bounded):
    rng = np.random.default_rng(0)
    X = np.c_[np.ones(30 * n), rng.random((30 * n, n - 1)) < rng.uniform(0.03, 0.5, n - 1)]
    y = rng.random(30 * n) < expit(X @ rng.normal(size=n) * 2.5 / np.sqrt(n))
    result = minimize(
        source,
        lambda w: np.sum(np.logaddexp(0, X @ w) - y * (X @ w)),
        lambda w: X.T @ (expit(X @ w) - y),
        np.zeros(n),
        bounds=[(-20, 20)] * n if is_bounded else None,
    )
    q = expit(X @ result.x)
    check_variances(result, np.linalg.inv((X.T * q * (1 - q)) @ X).dot)


@pytest.mark.parametrize("source", ["given", "recorded"])
@pytest.mark.parametrize("n", [limits.MOST_DENSE, limits.MOST_DENSE + 1, 2500])
def test_standard_errors_of_a_smoothed_rate(source, n):
    counts = np.random.default_rng(0).poisson(np.exp(1 + np.sin(np.arange(n) / 20)))
    steps = scipy.sparse.diags([-1.0, 1.0], [0, 1], shape=(n - 1, n))
    prior = (30 * steps.T @ steps).tocsc()
    result = minimize(
        source,
        lambda x: np.sum(np.exp(x) - counts * x) + x @ (prior @ x) / 2,
        lambda x: np.exp(x) - counts + prior @ x,
        np.zeros(n),
    )
    hessian = (prior + scipy.sparse.diags(np.exp(result.x))).tocsc()
    check_variances(result, scipy.sparse.linalg.factorized(hessian))


def bowl(source, n, **keywords):
    """A finished run, and the diagonal of its Hessian, which the function goes on reading."""
    d = np.linspace(2, 8, n)
    f, g = (lambda x: d @ np.cosh(x - 1)), (lambda x: d * np.sinh(x - 1))
    return minimize(source, f, g, np.zeros(n), **keywords), d


@pytest.mark.parametrize("source", ["given", "recorded", "differences"])
@pytest.mark.parametrize("keywords", [{}, {"bounds": [(-5, 5)] * 3}, {"method": "L-BFGS-B"}])
def test_a_small_result_is_pickled_whole(source, keywords):
    result, d = bowl(source, 3, **keywords)
    back = pickle.loads(pickle.dumps(result))
    assert (back.success, back.fun, back.message) == (result.success, result.fun, result.message)
    assert_array_equal(back.x, result.x)
    assert_allclose(back.hess_inv @ d, 1, rtol=1e-4)


@pytest.mark.parametrize("source", ["given", "recorded"])
@pytest.mark.parametrize("method", [None, "L-BFGS-B"])
def test_a_large_result_is_pickled_without_its_function_and_says_so(source, method):
    result, d = bowl(source, limits.MOST_DENSE + 1, method=method)
    back = pickle.loads(pickle.dumps(result))
    assert_array_equal(back.x, result.x)
    assert "hess_inv" in repr(back)
    with pytest.raises(ValueError, match=r"call its todense\(\) before you pickle"):
        back.hess_inv @ d
    assert_allclose(copy.deepcopy(result).hess_inv @ d, 1, rtol=1e-3)

    result.hess_inv.todense()
    assert_allclose(pickle.loads(pickle.dumps(result)).hess_inv @ d, 1, rtol=1e-4)


@pytest.mark.parametrize("source", ["given", "recorded"])
def test_an_inverse_that_is_not_yet_formed_refuses_changed_data(source):
    result, d = bowl(source, limits.MOST_DENSE + 1)
    d *= 2
    with pytest.raises(ValueError, match="fun or its data have changed"):
        result.hess_inv @ d


def test_changed_weights_are_noticed_though_the_least_value_stays_zero():
    weights = np.ones(limits.MOST_DENSE + 1)
    f, g = (lambda x: weights @ (x - 1) ** 2), (lambda x: 2 * weights * (x - 1))
    result = minimize("given", f, g, 0 * weights)
    weights *= 3
    with pytest.raises(ValueError, match="fun or its data have changed"):
        result.hess_inv.todense()
    assert pickle.loads(pickle.dumps(result)).success


@pytest.mark.parametrize("source", ["given", "recorded"])
def test_pickling_forms_an_inverse_of_moderate_size(source):
    result, d = bowl(source, limits.MOST_DENSE)
    assert_allclose(pickle.loads(pickle.dumps(result)).hess_inv @ d, 1, rtol=1e-4)


def test_an_inverse_that_is_not_yet_formed_acts_as_an_array():
    result, d = bowl("given", limits.MOST_DENSE + 1)
    inverse, want = result.hess_inv, np.diag(1 / d)
    assert inverse.shape == want.shape
    for use in np.diag, np.asarray, np.trace, lambda A: 2 * A, lambda A: A[3], lambda A: d @ A.T:
        assert_allclose(use(inverse), use(want), rtol=1e-5, atol=1e-9)


def test_a_hundred_thousand_variables_need_no_matrix():
    result, d = bowl("given", 100_000)
    assert_allclose(result.hess_inv @ d, 1, rtol=1e-3)
    with pytest.raises((MemoryError, ValueError), match="multiply hess_inv by the vectors"):
        result.hess_inv.todense()
