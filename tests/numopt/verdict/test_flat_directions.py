"""Saddles, plateaus and redundant parameters, at every size."""

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

import numopt
from numopt.verdict import limits
from tests.black_box import BlackBox, both_forms, in_form

pytestmark = pytest.mark.filterwarnings("ignore")  # The functions overflow on purpose.

# The verdict changes its linear algebra where the Hessian costs USUAL_PRODUCTS products, stops
# probing at checkpoints at twice that size, and keeps no matrix beyond MOST_DENSE.
EDGES = limits.USUAL_PRODUCTS, 2 * limits.USUAL_PRODUCTS, 4 * limits.USUAL_PRODUCTS
SIZES = [edge + past for edge in (*EDGES, limits.MOST_DENSE) for past in (0, 1)]

every_size = pytest.mark.parametrize("n", [*SIZES, 2500])
exact_gradients = pytest.mark.parametrize("source", ["given", "recorded"])


def minimize(source, f, g, x0, **keywords):
    result = numopt.minimize(f, x0, jac=g if source == "given" else None, **keywords)
    assert result.derivatives == source
    assert result.success, result.message
    return result


@every_size
@exact_gradients
def test_a_saddle_is_left_at_every_size(n, source):
    """One curvature of -4 hides among others from 2 to 2,000, and no gradient points along it."""
    d = np.geomspace(1, 1e3, n - 1)

    def f(x):
        return (x[0] ** 2 - 1) ** 2 + d @ (x[1:] - 1) ** 2

    def g(x):
        return np.r_[4 * x[0] * (x[0] ** 2 - 1), 2 * d * (x[1:] - 1)]

    assert_allclose(abs(minimize(source, f, g, np.zeros(n)).x), 1, atol=1e-6)


@every_size
@exact_gradients
def test_a_plateau_is_left_at_every_size(n, source):
    """One variable starts so far from its well that its slope underflows to zero."""

    def f(x):
        return np.sum((x[1:] - 1) ** 2) - np.exp(-((x[0] - 1) ** 2))

    def g(x):
        return np.r_[2 * (x[0] - 1) * np.exp(-((x[0] - 1) ** 2)), 2 * (x[1:] - 1)]

    assert_allclose(minimize(source, f, g, np.r_[30.0, np.full(n - 1, 3.0)]).x, 1, atol=1e-6)


@pytest.mark.parametrize("n", SIZES)
@exact_gradients
def test_a_redundant_variable_is_a_success_at_every_size(n, source):
    """Only x[0] + x[1] matters, so the Hessian is singular, and x stays near its start."""
    d = np.linspace(1, 10, n - 2)

    def f(x):
        return np.cosh(x[0] + x[1] - 3) + d @ (x[2:] - 1) ** 2

    def g(x):
        return np.r_[np.sinh(x[0] + x[1] - 3) * np.ones(2), 2 * d * (x[2:] - 1)]

    x = minimize(source, f, g, np.zeros(n)).x
    assert_allclose([x[0] + x[1] - 2, *x[2:]], 1, atol=1e-6)
    assert abs(x).max() < 10


@pytest.mark.parametrize("n", [limits.USUAL_PRODUCTS, limits.USUAL_PRODUCTS + 1])
def test_a_black_box_leaves_a_saddle_among_many_variables(n):
    d = np.linspace(1, 5, n - 1)
    f = BlackBox(lambda x: (x[0] ** 2 - 1) ** 2 + d @ (x[1:] - 1) ** 2, cap=30_000)
    result = numopt.minimize(f, np.zeros(n))
    assert result.success, result.message
    assert_allclose(abs(result.x), 1, atol=1e-5)


def shared_intercept():
    """An intercept that all three choices share, so that the flat direction is an axis."""
    rng = np.random.default_rng(1)
    A = np.concatenate([np.ones((60, 3, 1)), rng.normal(size=(60, 3, 2))], axis=2)
    return A, (A @ [0, 1, -0.5] + rng.gumbel(size=(60, 3))).argmax(1)


def weights_for_every_class():
    """One vector can be added to the weights of every class, which is along no axis."""
    rng = np.random.default_rng(0)
    X = np.c_[np.ones(200), rng.normal(size=(200, 2))]
    classes = (X @ rng.normal(size=(3, 3)) + rng.gumbel(size=(200, 3))).argmax(1)
    return np.einsum("ni,kl->nkil", X, np.eye(3)).reshape(200, 3, 9), classes


@both_forms
@pytest.mark.parametrize("data", [shared_intercept, weights_for_every_class])
@pytest.mark.parametrize(
    ("method", "order"),
    [(None, 0), (None, 1), ("BFGS", 1), ("L-BFGS-B", 1), ("Newton-CG", 2), ("trust-exact", 2)]
    + [("trust-ncg", 0), ("trust-krylov", 0)],
)
def test_a_softmax_likelihood_is_not_walked_into_underflow(form, data, method, order):
    """Far along the flat direction exp underflows, and its rounding passes for a lower value."""
    A, choices = data()  # In case i, the outcome k has the score A[i, k] @ w.
    chosen, x0 = A[np.arange(len(A)), choices].mean(0), np.zeros(A.shape[2])

    def f(w):
        return np.log(np.exp(A @ w).sum(1)).mean() - chosen @ w

    def stable(w):
        return logsumexp(A @ w, 1).mean() - chosen @ w

    def g(w):
        odds = np.exp(A @ w)
        return np.einsum("nk,nki->i", odds / odds.sum(1, keepdims=True), A) / len(A) - chosen

    def h(w):
        q = softmax(A @ w, 1)
        centred = A - np.einsum("nk,nki->ni", q, A)[:, None]
        return np.einsum("nk,nki,nkj->ij", q, centred, centred) / len(A)

    given = dict([("jac", g), ("hess", h)][:order])
    result = numopt.minimize(in_form(form, f, cap=50_000), x0, method=method, **given)
    least = scipy.optimize.minimize(stable, x0, jac=g, tol=1e-10).fun
    assert result.success, result.message
    assert abs(result.x).max() < 100
    assert_allclose([result.fun, stable(result.x)], least, rtol=1e-9)


def test_variables_that_are_tiny_by_chance_do_not_cost_a_large_run_its_certificate():
    target = np.sin(np.arange(20_000.0))
    result = numopt.minimize(
        lambda x: np.sum(np.cosh(x - target)) + 1e6,
        np.full(target.size, 1e-3),
        jac=lambda x: np.sinh(x - target),
    )
    assert result.success
    assert result.nfev < 40
    assert abs(result.x - target).max() < 1e-6
