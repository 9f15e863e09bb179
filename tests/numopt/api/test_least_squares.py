import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.sparse.linalg import aslinearoperator

import numopt
from numopt.backend import namespace
from numopt.functions import rastrigin, rosenbrock

each_method = pytest.mark.parametrize("method", ["lm", "trf", "gauss-newton"])
T = np.linspace(0, 4, 25)
Y = 3 * np.exp(-T / 1.5) + 0.05 * np.random.default_rng(0).normal(size=T.size)


def decay(p, t=T, y=Y):
    return p[0] * np.exp(-t / p[1]) - y


@each_method
@pytest.mark.parametrize("jac", [rosenbrock.jacobian, "2-point"], ids=["exact", "differences"])
def test_rosenbrock(on, method, jac):
    result = numopt.least_squares(rosenbrock.residuals, on([-1.2, 1, 0.5]), jac, method=method)
    assert result.success
    assert_allclose(on.host(result.x), 1, atol=1e-7)


@each_method
@pytest.mark.parametrize(("height", "time"), [(1, 1), (1e-12, 1e-9), (1e15, 1e-6)])
def test_a_noisy_fit_matches_scipy_in_any_units(method, height, time):
    expected = scipy.optimize.least_squares(decay, [1, 1], "cs", ftol=1e-15, xtol=1e-15, gtol=1e-15)
    result = numopt.least_squares(
        decay, [height, time], method=method, args=(T * time,), kwargs={"y": Y * height}
    )
    assert result.success
    assert_allclose(result.x / [height, time], expected.x, rtol=1e-7)
    assert_allclose(result.cost / height**2, expected.cost)
    assert_allclose(result.fun, decay(result.x, T * time, Y * height))
    assert_allclose(result.jac * [1, time / height], expected.jac, atol=1e-6)


@each_method
@pytest.mark.parametrize("form", [scipy.sparse.csr_array, aslinearoperator])
def test_jacobians_that_are_not_dense(method, form):
    result = numopt.least_squares(
        rosenbrock.residuals, np.zeros(12), lambda x: form(rosenbrock.jacobian(x)), method=method
    )
    assert result.success
    assert_allclose(result.x, 1, atol=1e-6)


@each_method
def test_a_maximum_of_the_cost_is_left(method):
    result = numopt.least_squares(lambda x: x**2 - 4, [0.0], method=method)
    assert_allclose(abs(result.x), 2)


@each_method
def test_a_minimum_where_gauss_newton_misjudges_the_curvature(method):
    result = numopt.least_squares(lambda x: x**2 + 1, [2.0], method=method)
    assert result.success
    assert_allclose(result.x, 0, atol=1e-6)
    result = numopt.least_squares(rastrigin.residuals, [2.1, -0.9], method=method)
    assert result.success
    assert_allclose(rastrigin.grad(result.x), 0, atol=1e-4)


@each_method
def test_redundant_parameters_stay_moderate(method):
    result = numopt.least_squares(lambda p: p[0] * T + p[1] * T - Y, [1, 2], method=method)
    assert result.success
    assert_allclose(result.x.sum(), T @ Y / (T @ T))
    assert abs(result.x).max() < 5


@pytest.mark.parametrize("method", ["lm", "gauss-newton", None, "trust-exact", "l-bfgs-b"])
@pytest.mark.parametrize("seconds", [120, 5])
@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_line_against_timestamps(method, seconds, noise):
    """The Hessian is singular to working precision, and the valley is narrower than its error."""
    since = np.linspace(0, seconds, 21)
    y = 20 + 0.05 * since + noise * np.sin(7 * since)

    def residuals(p):
        return p[0] + p[1] * (1.8e9 + since) - y

    if method in ("lm", "gauss-newton"):
        result = numopt.least_squares(residuals, [1, 1], method=method)
    else:
        result = numopt.minimize(lambda p: np.sum(residuals(p) ** 2), [1, 1], method=method)
    assert result.success or seconds == 5
    if result.success:
        assert_allclose(result.x[1], np.polyfit(since, y, 1)[0], rtol=1e-3)


def test_budgets_tolerances_and_callbacks_have_scipys_status():
    def stop(intermediate_result):
        assert_allclose(intermediate_result.fun, decay(intermediate_result.x))
        raise StopIteration

    for change, status in [
        ({"max_nfev": 3}, 0),
        ({"gtol": 1e-2}, 1),
        ({"ftol": 1e-2}, 2),
        ({"xtol": 1e-2}, 3),
        ({"callback": stop}, -2),
    ]:
        result = numopt.least_squares(decay, [1, 1], **change)
        assert (result.status, result.success) == (status, status > 0)
        assert result.nfev <= change.get("max_nfev", np.inf)
        assert_allclose(result.fun, decay(result.x))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"method": "newton"}, "'gauss-newton', 'lm', 'trf'"),
        ({"fun": lambda p: decay(p) * np.nan}, "not finite at x0"),
        ({"fun": lambda p: np.outer(p, p)}, "1-D array"),
        ({"jac": lambda p: np.ones((2, 25))}, r"should give \(25, 2\)"),
        ({"bounds": (0, np.inf), "method": "gauss-newton"}, "choose from 'lm', 'trf'"),
        ({"bounds": (2, 3)}, r"x0\[0\] = 1.0 is outside"),
        ({"loss": "l2"}, "'soft_l1'"),
        ({"loss": lambda z: z}, "shape"),
        ({"loss": "huber", "f_scale": 0}, "f_scale"),
        ({"x_scale": [1, -1]}, "x_scale"),
        ({"jac": "4-point"}, "jac must be"),
        ({"jac_sparsity": np.ones((2, 25))}, "jac_sparsity has shape"),
        (
            {"fun": lambda p: p, "x0": np.ones(10**5), "jac": "2-point"},
            "sparse matrix or a LinearOperator",
        ),
    ],
)
def test_bad_input(change, cause):
    with pytest.raises(ValueError, match=cause):
        numopt.least_squares(**{"fun": decay, "x0": [1, 1], **change})


bounded_methods = pytest.mark.parametrize("method", ["lm", "trf", "dogbox"])
TIGHT = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15}


def geman_mcclure(z):
    return namespace(z).stack([z / (1 + z), (1 + z) ** -2, -2 * (1 + z) ** -3])


@bounded_methods
@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), (0, [2.5, 9]), ([0, 1.7], np.inf)])
@pytest.mark.parametrize("loss", ["linear", "huber", "cauchy", geman_mcclure])
def test_every_field_matches_scipy(on, method, bounds, loss):
    settings, y = {"bounds": bounds, "loss": loss, "f_scale": 0.3}, Y + 2 * (T[7] == T)
    expected = scipy.optimize.least_squares(
        decay, [2.4, 1.8], "cs", kwargs={"y": y}, **settings, **TIGHT
    )
    result = numopt.least_squares(
        lambda p: p[0] * on.xp.exp(-on(T) / p[1]) - on(y), on([2.4, 1.8]), method=method, **settings
    )
    assert result.success
    assert_allclose([result.cost, result.optimality], [expected.cost, 0], atol=1e-6)
    for field in "x", "fun", "jac", "grad", "active_mask":
        assert_allclose(on.host(result[field]), expected[field], atol=3e-6, err_msg=field)


@bounded_methods
def test_a_start_on_the_bounds_and_a_reused_buffer(method):
    out = np.empty(25)
    result = numopt.least_squares(
        lambda p: np.subtract(p[0] + p[1] * T, 30 + 8 * T, out=out),
        [0, 0],
        bounds=(0, np.inf),
        method=method,
    )
    out[:] = 99
    assert_allclose(np.r_[result.x, result.fun], [30, 8, *25 * [0]], atol=1e-9)


@each_method
def test_an_ill_conditioned_jacobian_is_not_squared(method):
    rng = np.random.default_rng(1)
    left, right = (np.linalg.qr(rng.normal(size=(m, 5)))[0] for m in (20, 5))
    J, x = left * np.geomspace(1, 1e-11, 5) @ right, np.arange(1.0, 6)
    result = numopt.least_squares(lambda p: J @ (p - x), np.ones(5), lambda p: J, method=method)
    assert result.success
    assert_allclose(result.x, x, rtol=1e-4)


def chain(x, noise=0.0):
    """A nonlinear recurrence with a tridiagonal Jacobian, and a pull toward noisy data."""
    padded, data = np.r_[0, x, 0], noise * np.sin(np.arange(x.size) ** 2)
    return np.r_[(3 - 2 * x) * x - padded[:-2] - 2 * padded[2:] + 1, noise * (x - data)]


def chain_jacobian(x, noise=0.0):
    ones = np.ones(x.size - 1)
    band = scipy.sparse.diags_array([-ones, 3 - 4 * x, -2 * ones], offsets=[-1, 0, 1])
    return scipy.sparse.vstack([band, noise * scipy.sparse.eye_array(x.size)], "csr")


@pytest.mark.parametrize("method", ["lm", "trf"])
@pytest.mark.parametrize("n", [8, 400])
@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), (-np.inf, -0.6)])
@pytest.mark.parametrize("form", ["pattern", "sparse", "operator"])
def test_sparse_problems_match_scipy(method, n, bounds, form):
    x0, calls = np.full(n, -1.0), []
    jacobian = {
        "pattern": {"jac_sparsity": chain_jacobian(x0, 1)},
        "sparse": {"jac": chain_jacobian},
        "operator": {"jac": lambda *a: aslinearoperator(chain_jacobian(*a))},
    }[form]
    result = numopt.least_squares(
        lambda *a: calls.append(1) or chain(*a),
        x0,
        bounds=bounds,
        method=method,
        args=(0.5,),
        **jacobian,
    )
    expected = scipy.optimize.least_squares(chain, x0, chain_jacobian, bounds, args=(0.5,), **TIGHT)
    assert result.success
    assert_allclose(result.x, expected.x, atol=1e-6)
    assert_allclose(result.jac @ x0, expected.jac @ x0, atol=1e-5)
    assert scipy.sparse.issparse(result.jac) == (form != "operator")
    assert len(calls) < 1000  # dense differences would take n for each Jacobian


@pytest.mark.parametrize("method", ["lm", "trf"])
def test_an_ill_conditioned_sparse_problem(method):
    n = 2000  # -u″ + u³ = f, whose Jacobian has a condition number of a million
    exact = np.sin(np.pi * np.arange(1, n + 1) / (n + 1))
    second = (n + 1) ** 2 * scipy.sparse.diags_array(
        [-1.0, 2, -1], offsets=[-1, 0, 1], shape=(n, n)
    )
    result = numopt.least_squares(
        lambda u: second @ (u - exact) + u**3 - exact**3,
        np.zeros(n),
        jac_sparsity=second,
        method=method,
    )
    assert result.success
    assert_allclose(result.x, exact, atol=1e-7)


@pytest.mark.parametrize(
    "change",
    [
        {"x_scale": [3, 0.1]},
        {"x_scale": "jac"},
        {"diff_step": 1e-3},
        {"jac": "3-point", "tr_solver": "lsmr"},
    ],
)
@each_method
def test_settings_that_leave_the_answer_alone(method, change):
    result = numopt.least_squares(decay, [1, 1], method=method, **change)
    assert result.success
    assert_allclose(
        result.x, scipy.optimize.least_squares(decay, [1, 1], "cs", **TIGHT).x, rtol=1e-7
    )


def test_masked_residuals_are_left_out():
    y = np.ma.masked_equal(np.where(T[3] == T, -999, Y), -999)
    expected = numopt.least_squares(decay, [1, 1], args=(T[~y.mask], Y[~y.mask]))
    assert_allclose(numopt.least_squares(decay, [1, 1], args=(T, y)).x, expected.x)


def test_geodesic_acceleration_saves_calls_in_a_curved_valley():
    def calls(geodesic):
        seen = []
        result = numopt.least_squares(
            lambda x: seen.append(1) or [1e3 * (x[1] - x[0] ** 2), 1 - x[0]],
            [-1.2, 1],
            options={"geodesic": geodesic},
        )
        assert_allclose(result.x, 1)
        return len(seen)

    assert calls(True) < calls(False) / 3


def test_verbose(capsys):
    result = numopt.least_squares(decay, [1, 1], verbose=2)
    lines = capsys.readouterr().out.splitlines()
    assert lines[-2] == result.message
    assert_allclose(float(lines[-3].split()[1]), result.cost)


@each_method
def test_a_residual_that_only_underflows_is_no_minimum(method):
    assert not numopt.least_squares(lambda x: np.exp(-x), [0.5], method=method).success


@each_method
def test_a_solution_far_below_its_start_keeps_its_digits(method):
    assert_allclose(numopt.least_squares(lambda x: np.sqrt(x) - 0.01, [4], method=method).x, 1e-4)
