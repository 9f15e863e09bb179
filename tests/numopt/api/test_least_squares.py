import re

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.sparse.linalg import aslinearoperator

import numopt
from numopt.functions import rastrigin, rosenbrock

each_method = pytest.mark.parametrize("method", ["lm", "gauss-newton"])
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
        ({"method": "newton"}, "'gauss-newton', 'lm'"),
        ({"fun": lambda p: decay(p) * np.nan}, "not finite at x0"),
        ({"fun": lambda p: np.outer(p, p)}, "1-D array"),
        ({"jac": lambda p: np.ones((2, 25))}, r"should give \(25, 2\)"),
        ({"bounds": (0, np.inf)}, "bounds"),
        ({"fun": lambda p: p, "x0": np.ones(10**5)}, "sparse matrix or a LinearOperator"),
    ],
)
def test_bad_input(change, cause):
    with pytest.raises(ValueError, match=cause):
        numopt.least_squares(**{"fun": decay, "x0": [1, 1], **change})


NIST_MODELS = {
    "Misra1a": lambda b, x: b[0] * (1 - np.exp(-b[1] * x)),
    "BoxBOD": lambda b, x: b[0] * (1 - np.exp(-b[1] * x)),
    "Chwirut2": lambda b, x: np.exp(-b[0] * x) / (b[1] + b[2] * x),
    "Lanczos3": lambda b, x: np.exp(-np.outer(x, b[1::2])) @ b[::2],
    "Hahn1": lambda b, x: np.polyval(b[3::-1], x) / np.polyval([*b[:3:-1], 1], x),
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "Rat43": lambda b, x: b[0] / (1 + np.exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", NIST_MODELS)
@pytest.mark.parametrize("start", [0, 1])
def test_certified_values(data_root, name, start):
    path = data_root / "nist" / f"{name}.dat"
    table = np.loadtxt(re.findall(r"b\d+ += (.*)", path.read_text()[:4000]), ndmin=2)
    y, x = np.loadtxt(path, skiprows=60).T
    result = numopt.least_squares(lambda b: NIST_MODELS[name](b, x) - y, table[:, start])
    assert result.success
    assert_allclose(result.x, table[:, 2], rtol=1e-5)
