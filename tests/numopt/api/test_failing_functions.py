"""A function that fails at a trial point costs a step, and an exception loses no work."""

import itertools

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der
from scipy.stats import multivariate_normal

import numopt
from tests.black_box import BlackBox, both_forms, in_form

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

X0 = np.array([-1.2, 1.0])


def valley(x):
    """The residuals of Rosenbrock's function."""
    return np.array([10 * (x[1] - x[0] ** 2), 1 - x[0]])


def failing(f, call, error):
    """f, which raises on one call."""
    calls = itertools.count(1)

    def simulator(x):
        if next(calls) == call:
            raise error
        return f(x)

    return simulator


@both_forms
def test_a_mixed_model_steps_back_from_a_singular_covariance(form):
    rng, group = np.random.default_rng(1), np.repeat(np.arange(20), 5)
    x, same = rng.normal(size=100), 1.0 * (group[:, None] == group)
    y = 1 + 2 * x + rng.normal(size=20)[group] + np.random.default_rng(11).normal(size=100)

    def f(p):
        covariance = np.exp(p[2]) * same + np.exp(p[3]) * np.eye(100)
        return -multivariate_normal.logpdf(y, p[0] + p[1] * x, covariance)

    result = numopt.minimize(in_form(form, f), np.zeros(4))
    assert result.success, result.message
    assert result.fun < scipy.optimize.minimize(f, [1.0, 2, 0, 0]).fun + 1e-7


@both_forms
@pytest.mark.parametrize(
    "flaw", [np.nan, np.inf, ValueError, ZeroDivisionError, OverflowError, np.linalg.LinAlgError]
)
def test_nfail_counts_the_trials_outside_the_domain(form, flaw):
    outside = []

    def f(x):
        if x.min() > 0:
            return np.sum([40.0, 2.0] * x - np.log(x))
        outside.append(1)
        if isinstance(flaw, float):
            return flaw
        raise flaw

    result = numopt.minimize(in_form(form, f), [0.6, 3.0], method="BFGS")
    assert result.success, result.message
    assert_allclose(result.x, [1 / 40, 1 / 2], rtol=1e-6)
    assert result.nfail == len(outside) > 0


def test_nfail_of_residuals_is_zero_unless_they_fail():
    assert numopt.least_squares(valley, X0).nfail == 0
    result = numopt.least_squares(failing(valley, 4, ValueError()), X0)
    assert (result.success, result.nfail) == (True, 1)


@both_forms
@pytest.mark.parametrize("call", [2, 3, 4, 7, 20, 40])
def test_one_value_error_at_any_call_is_stepped_over(form, call):
    result = numopt.minimize(in_form(form, failing(rosen, call, ValueError())), X0)
    assert result.success, result.message
    assert_allclose(result.x, 1, atol=1e-5)


@pytest.mark.parametrize("solver", [numopt.minimize, numopt.least_squares])
def test_an_exception_at_the_start_passes(solver):
    with pytest.raises(ValueError, match="no such file"):
        solver(failing(rosen, 1, ValueError("no such file")), X0)


@both_forms
@pytest.mark.parametrize("kind", [RuntimeError, KeyboardInterrupt])
def test_an_exception_that_ends_a_run_carries_the_best_point(form, kind):
    with pytest.raises(kind, match="the simulator") as caught:
        numopt.minimize(in_form(form, failing(rosen, 25, kind("the simulator"))), X0)
    result = caught.value.result
    assert not result.success
    assert result.fun == rosen(result.x) < rosen(X0)

    with pytest.raises(kind, match="the simulator") as caught:
        numopt.least_squares(in_form(form, failing(valley, 15, kind("the simulator"))), X0)
    result = caught.value.result
    assert not result.success
    assert_allclose(2 * result.cost, rosen(result.x))
    assert rosen(result.x) < rosen(X0)


def test_a_failure_names_the_exception_that_f_kept_raising():
    def f(x):
        if x[0] > -1.1:
            raise ValueError("the mesh folded")
        return rosen(x)

    result = numopt.minimize(f, X0, jac=rosen_der, options={"maxiter": 3})
    assert not result.success
    assert "the mesh folded" in result.message


@pytest.mark.parametrize("n", [10_001, 40_000])
def test_a_hessp_may_begin_to_work_in_place_in_mid_run(n):
    d, calls = np.linspace(1, 30, n), itertools.count(1)
    result = numopt.minimize(
        lambda x: d @ (x - 1) ** 2 / 2,
        np.full(n, 3.0),
        method="trust-ncg",
        jac=lambda x: d * (x - 1),
        hessp=lambda x, v: np.multiply(d, v, out=v) if next(calls) >= 7 else d * v,
        options={"maxiter": 40},
    )
    assert result.success, result.message
    assert_allclose(result.x, 1, atol=1e-6)


@pytest.mark.parametrize("method", ["BFGS", "CG", "Newton-CG"])
def test_disp_warns_of_a_failure(method):
    options = {"disp": True, "maxiter": 3}
    with pytest.warns(numopt.OptimizeWarning, match="limit on iterations"):
        numopt.minimize(rosen, X0, method=method, jac=rosen_der, options=options)


@pytest.mark.parametrize("limit", [1, 2, 3])
def test_max_nfev_is_a_hard_cap_where_the_jacobian_is_given(limit):
    residuals = BlackBox(valley)
    result = numopt.least_squares(
        residuals, X0, lambda x: np.array([[-20 * x[0], 10], [-1, 0]]), max_nfev=limit
    )
    assert not result.success
    assert residuals.calls == result.nfev <= limit
