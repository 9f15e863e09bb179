"""Programs written for SciPy run with only their import changed."""

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import rosen, rosen_der, rosen_hess
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import numopt
from numopt import minimize

pytestmark = pytest.mark.filterwarnings("error::scipy.optimize.OptimizeWarning")

X0 = [-1.2, 1.0]
NEWTONS = ["Newton-CG", "trust-ncg", "trust-krylov", "trust-exact"]
SHARED = [None, "CG", "BFGS", "L-BFGS-B", *NEWTONS]
TRUST = {"gtol": 1e-6, "initial_trust_radius": 0.5, "max_trust_radius": 10, "eta": 0.1}
BFGS = {"gtol": 1e-6, "norm": 2, "eps": 1e-8, "xrtol": 0, "c1": 1e-4, "c2": 0.8}
BFGS |= {"hess_inv0": np.eye(2), "finite_diff_rel_step": None}
OPTIONS = {
    None: BFGS,
    "BFGS": BFGS,
    "CG": {"gtol": 1e-6, "norm": np.inf, "c1": 1e-4, "c2": 0.4},
    "L-BFGS-B": {
        "maxcor": 5,
        "ftol": 1e-14,
        "gtol": 1e-7,
        "maxfun": 1e4,
        "maxls": 20,
        "iprint": -1,
    },
    "Newton-CG": {"xtol": 1e-8, "eps": 1e-8, "c1": 1e-4, "c2": 0.9},
    "trust-ncg": TRUST,
    "trust-krylov": {**TRUST, "inexact": False},
    "trust-exact": {**TRUST, "subproblem_maxiter": 25},
}


def derivatives(method):
    return {"jac": rosen_der, "hess": rosen_hess if method in NEWTONS else None}


@pytest.mark.parametrize("method", SHARED)
def test_options_and_result_fields(method, capsys):
    options = {**OPTIONS[method], "maxiter": 1e3, "disp": True, "return_all": True, "workers": None}
    ours = minimize(rosen, X0, method=method, options=options, **derivatives(method))
    theirs = scipy.optimize.minimize(rosen, X0, method=method, **derivatives(method))
    assert isinstance(ours, scipy.optimize.OptimizeResult)
    assert ours.success is True
    for name, value in theirs.items():
        assert np.shape(ours[name]) == np.shape(value), name
        assert isinstance(ours[name], LinearOperator) == isinstance(value, LinearOperator)
    assert_allclose(ours.x, 1, atol=1e-5)
    assert_array_equal([ours.allvecs[0], ours.allvecs[-1]], [X0, ours.x])
    assert ours.message in capsys.readouterr().out


@pytest.mark.parametrize("hess", [None, rosen_hess])
def test_the_default_takes_scipys_default_options_whichever_method_it_picks(hess):
    assert minimize(rosen, X0, jac=rosen_der, hess=hess, options=BFGS).hess_inv.shape == (2, 2)
    options = OPTIONS["L-BFGS-B"]
    result = minimize(rosen, X0, jac=rosen_der, hess=hess, bounds=[(-2, 2)], options=options)
    assert_allclose(result.hess_inv.todense() @ rosen_hess(result.x), np.eye(2), atol=1e-3)


@pytest.mark.parametrize("n", [150, 600])
@pytest.mark.parametrize("with_products", [False, True])
def test_hess_inv_of_larger_problems(n, with_products):
    d = np.linspace(1, 2, n)
    hessp = (lambda x, v: d * v) if with_products else None
    result = minimize(lambda x: d @ x**2 / 2, np.full(n, 30.0), jac=lambda x: d * x, hessp=hessp)
    assert_allclose(np.diag(result.hess_inv) * d, 1, rtol=1e-9 if with_products else 3)


def test_all_arguments_may_be_positional_and_args_need_not_be_a_tuple():
    def fun(x, c):
        return np.array([[(x[0] - c) ** 2]])

    arguments = fun, 0, 3.0, "trust-ncg", lambda x, c: 2 * (x - c), None, lambda x, v, c: 2 * v
    assert_allclose(minimize(*arguments, None, (), 1e-9, None, None).x, [3])


@pytest.mark.parametrize("jac", [None, False, "2-point", "3-point", "cs"])
def test_forms_of_difference(jac):
    seen = []
    result = minimize(lambda x: seen.append(x.dtype) or rosen(x), X0, jac=jac)
    assert_allclose(result.x, 1, atol=1e-6)
    assert result.nfev == len(seen)
    assert (complex in seen) == (jac == "cs")


def test_the_users_difference_step_is_used():
    seen = []
    minimize(lambda x: seen.append(x) or rosen(x), X0, options={"eps": 1e-3, "maxiter": 0})
    assert_allclose(np.subtract(seen[1:3], X0), 1e-3 * np.eye(2))


@pytest.mark.parametrize("method", SHARED)
def test_value_and_gradient_are_computed_once_per_point(method):
    seen = []
    result = minimize(
        lambda x: (seen.append(tuple(x)) or rosen(x), rosen_der(x)),
        X0,
        (),
        method,
        True,
        options={"maxiter": 8},
    )
    assert result.nfev == len(seen) == len(set(seen))


@pytest.mark.parametrize("method", NEWTONS)
@pytest.mark.parametrize(
    "hess",
    [
        lambda x: scipy.sparse.csr_matrix(rosen_hess(x)),
        lambda x: aslinearoperator(rosen_hess(x)),
        lambda x: np.asmatrix(rosen_hess(x)),
        "2-point",
        "cs",
        scipy.optimize.BFGS(),
        scipy.optimize.SR1(),
    ],
    ids=["sparse", "operator", "matrix", "2-point", "cs", "BFGS", "SR1"],
)
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning", "ignore:delta_grad")
def test_forms_of_the_hessian(method, hess):
    result = minimize(rosen, X0, method=method, jac=rosen_der, hess=hess)
    assert result.success
    assert_allclose(result.x, 1, atol=1e-6)


@pytest.mark.parametrize(
    "bounds",
    [
        [(None, 0.5), (-np.inf, 0.5)],
        ((-3, 0.5),),
        np.array([[-3, 0.5], [-3, 0.5]]),
        scipy.optimize.Bounds(-3, 0.5, keep_feasible=True),
        [(0.5, 0.5), (None, None)],
        [(0.5, 0.5), (0.25, 0.25)],
        zip([-3, -3], [0.5, 0.5], strict=True),
    ],
)
def test_forms_of_bounds(bounds):
    result = minimize(rosen, X0, bounds=bounds)
    assert (result.success, result.status) == (True, 0)
    assert_allclose(result.x, [0.5, 0.25], atol=1e-7)


@pytest.mark.parametrize("method", SHARED)
def test_a_tolerance_ends_the_run_where_it_is_first_met(method):
    def fun(x):
        return np.sum((x - 1) ** 4) + 1e-3 * np.sum((x - 1) ** 2)

    def jac(x):
        return 4 * (x - 1) ** 3 + 2e-3 * (x - 1)

    options = {"xtol" if method == "Newton-CG" else "gtol": 0.05, "return_all": True}
    points = np.array(minimize(fun, [4, -3, 0], method=method, jac=jac, options=options).allvecs)
    if method == "Newton-CG":
        measures = abs(np.diff(points, axis=0)).mean(axis=1)
    else:
        measures = np.linalg.norm(jac(points), 2 if method in NEWTONS else np.inf, axis=1)
    assert measures[-1] <= 0.05 < measures[:-1].min()


@pytest.mark.parametrize("method", SHARED)
@pytest.mark.parametrize("offset", [0, 100])
def test_a_tolerance_tighter_than_the_default_is_pursued(method, offset):
    for gtol in 1e-11, 0:  # the second is out of reach, but the minimum is still a success
        result = minimize(
            lambda x: offset + rosen(x),
            [0.3, -0.4, 2],
            method=method,
            options={"gtol": gtol},
            **derivatives(method),
        )
        assert result.success
        assert abs(result.jac).max() <= 1e-11


@pytest.mark.parametrize("method", SHARED)
def test_callbacks_and_budgets(method):
    points, results = [], []

    def stop_at_three(intermediate_result):
        results.append(intermediate_result)
        if len(results) == 3:
            raise StopIteration

    def vandal(xk):
        points.append(xk.copy())
        xk[:] = np.nan
        return True

    common = {"fun": rosen, "x0": X0, "method": method, **derivatives(method)}
    stopped = minimize(**common, callback=stop_at_three)
    limited = minimize(**common, callback=vandal, options={"maxiter": 3})
    assert (stopped.status, stopped.success, limited.status, limited.nit) == (99, False, 1, 3)
    assert_array_equal([result.x for result in results], points)
    assert_array_equal([stopped.x, limited.x], [points[-1]] * 2)
    assert_array_equal(minimize(**common, options={"maxiter": 0}).x, X0)


def test_unknown_options_warn_and_errors_propagate():
    with pytest.warns(numopt.OptimizeWarning, match="Unknown solver options: a, b") as caught:
        assert minimize(rosen, X0, options={"a": 1, "b": 2}).success
    assert caught[0].filename == __file__
    with pytest.raises(ZeroDivisionError):
        minimize(lambda x: 1 / 0, X0)
    assert minimize(lambda x: np.nan, X0).status == 3


def test_what_is_out_of_scope_goes_to_scipy_and_says_so():
    circle = {"type": "eq", "fun": lambda x: x @ x - 1}
    for call in {"method": "Nelder-Mead"}, {"method": "SLSQP", "constraints": circle}:
        result = minimize(rosen, [0.5, 0.5], **call)
        assert "SciPy" in result.message
        assert_array_equal(result.x, scipy.optimize.minimize(rosen, [0.5, 0.5], **call).x)
    assert minimize(rosen, X0, method=lambda fun, x0, **rest: rest["a"], options={"a": 7}) == 7


@pytest.mark.parametrize("method", [None, "trust-ncg"])
def test_inside_scipy(method):
    custom, seen = numopt.as_scipy_method(method), []
    result = scipy.optimize.minimize(
        lambda x, c: (c * rosen(x), c * rosen_der(x)),
        X0,
        (2.0,),
        custom,
        jac=True,
        bounds=[(None, 0.5), (None, None)],
        tol=1e-9,
        callback=lambda intermediate_result: seen.append(intermediate_result.fun),
        options={"maxiter": 500},
    )
    assert_allclose([*result.x, seen[-1]], [0.5, 0.25, 0.5], atol=1e-5)
    f, inner = numopt.functions.rastrigin, {"method": custom}
    hops = scipy.optimize.basinhopping(f, [2, -2], 60, stepsize=1, minimizer_kwargs=inner, seed=0)
    assert hops.minimization_failures == 0
    assert_allclose(hops.x, 0, atol=1e-6)
