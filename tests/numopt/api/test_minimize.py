"""Every row of the methods table, and what `minimize` adds to them."""

import gc
import sys
import time
import tracemalloc
import weakref

import numpy as np
import pytest
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import numopt
from numopt.functions import rastrigin, rosenbrock
from numopt.methods import METHODS


def rows(condition=lambda row: True):
    return pytest.mark.parametrize(
        "method", [row.name for row in METHODS if row.needs != "lagrangian" and condition(row)]
    )


def exact(f):
    return {"fun": f, "jac": f.grad, "hessp": f.hessp}


@rows(lambda row: row.needs != "values")
def test_each_method_finds_a_minimum_of_rastrigin(on, method):
    options = {"learning_rate": 0.002} if method in ("momentum", "nesterov") else {}
    result = numopt.minimize(
        x0=on([0.97, -2.02]), method=method, options=options, **exact(rastrigin)
    )
    assert (result.success, result.status) == (True, 0)
    x = on.host(result.x)
    assert_allclose(rastrigin.grad(x), 0, atol=1e-4)
    assert np.linalg.eigvalsh(rastrigin.hess(x))[0] > 0


@rows(lambda row: row.accelerated and row.needs != "values")
@pytest.mark.parametrize("derivatives", ["given", None, "2-point"])
def test_each_fast_method_solves_rosenbrock(on, method, derivatives):
    given = exact(rosenbrock) if derivatives == "given" else {"fun": rosenbrock, "jac": derivatives}
    result = numopt.minimize(x0=on([-1.2, 1, 0.5]), method=method.upper(), **given)
    assert result.success
    assert_allclose(on.host(result.x), 1, atol=1e-6)


@pytest.mark.parametrize("n", [40, 120])
@pytest.mark.parametrize("jac", [None, "2-point"])
def test_many_variables_without_derivatives(n, jac):
    result = numopt.minimize(rosenbrock, np.full(n, 0.9), jac=jac)
    assert result.success
    assert_allclose(result.x, 1, atol=1e-6)


@pytest.mark.parametrize("method", ["gd", "trust-cauchy"])
def test_slow_methods_are_left_slow_but_arrive(method):
    result = numopt.minimize(x0=[-1.2, 1], method=method, **exact(rosenbrock))
    assert result.success
    assert result.nit > 1000
    assert_allclose(result.x, 1, atol=1e-6)


@pytest.mark.parametrize("given", [(), ("jac",), ("jac", "hessp"), ("jac", "hess")])
@pytest.mark.parametrize("bounds", [None, [(-2, 0.5), (None, None)]])
def test_the_default_method(on, given, bounds):
    parts = {"jac": rosenbrock.grad, "hess": rosenbrock.hess, "hessp": rosenbrock.hessp}
    derivatives = {name: parts[name] for name in given}
    result = numopt.minimize(rosenbrock, on([-1.2, 1]), bounds=bounds, **derivatives)
    assert result.success
    assert_allclose(on.host(result.x), [0.5, 0.25] if bounds else 1, atol=1e-6)
    if not bounds:
        assert_allclose(on.host(result.hess_inv), np.linalg.inv(rosenbrock.hess([1, 1])), rtol=0.03)


def test_genetic_search_claims_no_minimum():
    result = numopt.minimize(rastrigin, [0.4, 0.4], method="genetic", bounds=[(-1, 1), (0.1, 0.6)])
    assert (result.success, result.status, result.nit) == (False, 1, 200)
    assert result.x[1] >= 0.1
    assert_allclose(result.x, [0, 0.1], atol=0.01)


@rows(lambda row: row.bounds and row.needs not in ("values", "residuals"))
@given(seed=st.integers(0, 9999), n=st.sampled_from([2, 8]))
def test_bounded_quadratics_match_scipy_and_stay_inside(method, seed, n):
    rng = np.random.default_rng(seed)
    A, b = rng.normal(size=(2 * n, n)) + rng.normal(size=(2 * n, 1)), 3 * rng.normal(size=2 * n)
    lower, upper = rng.uniform(-1, 0, n), np.where(rng.random(n) < 0.3, np.inf, rng.random(n))

    def fun(x):
        assert np.all((lower <= x) & (x <= upper))
        return np.sum((A @ x - b) ** 2) / 2, (A @ x - b) @ A

    bounds = numopt.Bounds(lower, upper)
    result = numopt.minimize(fun, rng.normal(size=n), method=method, jac=True, bounds=bounds)
    assert result.success
    expected = scipy.optimize.lsq_linear(A, b, (lower, upper), "bvls", tol=1e-14).x
    assert_allclose(result.x, expected, atol=1e-6)


@rows(lambda row: not row.bounds)
def test_bounds_are_refused_and_never_ignored(method):
    with pytest.raises(ValueError, match="cannot honour bounds.*'l-bfgs-b'"):
        numopt.minimize(rosenbrock, [0, 0], method=method, bounds=[(0, 0.5)] * 2)


@rows(lambda row: row.preconditioned)
@pytest.mark.parametrize("kind", ["jacobi", "l-bfgs", "own"])
@pytest.mark.parametrize("bounds", [None, (-5, 0.5)])
def test_preconditioners(method, kind, bounds):
    d = np.logspace(0, 4, 200)
    if method == "modified-cg":
        bounds = None

    def solve(**options):
        result = numopt.minimize(
            lambda x: d @ np.cosh(x - 1),
            np.zeros(200),
            method=method,
            jac=lambda x: d * np.sinh(x - 1),
            hessp=lambda x, v: d * np.cosh(x - 1) * v,
            bounds=bounds,
            options={"history": True, **options},
        )
        assert result.success
        assert_allclose(result.x, 0.5 if bounds else 1, atol=1e-5)
        return result.history["products"].sum()

    products = solve(preconditioner=(lambda v: v / d) if kind == "own" else kind)
    if kind != "l-bfgs" and not bounds:  # these two are nearly exact here
        assert products < solve() / 4


@rows(lambda row: "warm_start" in row.option_names)
@pytest.mark.parametrize("forcing", [*numopt.steps.forcing.SEQUENCES, 0.1])
def test_warm_starts_and_forcing_sequences(method, forcing):
    results = [
        numopt.minimize(x0=np.zeros(6), method=method, options=options, **exact(rosenbrock))
        for options in (
            {"forcing": forcing, "warm_start": warm, "history": True} for warm in (False, True)
        )
    ]
    assert all(result.success for result in results)
    assert_allclose(results[1].x, 1, atol=1e-6)
    assert not np.array_equal(results[0].history["products"], results[1].history["products"])


@pytest.mark.parametrize("method", [None, "newton-cg", "trust-ncg", "trust-krylov", "l-bfgs-b"])
def test_a_million_variables_in_linear_memory(method):
    n = 10**6
    d = np.linspace(1, 3, n)
    tracemalloc.start()
    result = numopt.minimize(
        lambda x: (d @ (x - 1) ** 2, 2 * d * (x - 1)), np.zeros(n), method=method, jac=True
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.success
    assert abs(result.x - 1).max() < 1e-6
    assert peak < 60 * 8 * n


@rows(lambda row: row.needs in ("matrix", "inverse"))
def test_a_matrix_that_cannot_fit_is_refused_before_any_call(method):
    with pytest.raises(ValueError, match="GiB.*('trust-ncg'|'l-bfgs-b')"):
        numopt.minimize(lambda x: 1 / 0, np.ones(10**6), method=method)


@pytest.mark.parametrize("method", ["newton", "trust-ncg", "modified-cg"])
def test_a_step_of_ones_own(method):
    def absolute_newton(model, *radius):
        values, vectors = np.linalg.eigh(model.matrix())
        p = -vectors @ (model.g @ vectors / abs(values))
        return p * min(1, radius[0] / np.linalg.norm(p)) if method == "trust-ncg" else p

    options = {"step": absolute_newton, "history": True}
    result = numopt.minimize(x0=[0, 1], method=method, options=options, **exact(rosenbrock))
    assert result.success
    assert_allclose(result.x, 1, atol=1e-6)
    assert result.history["products"][1] == 1


def test_a_method_of_ones_own():
    parts = numopt.models.bfgs_model, numopt.steps.dogleg, numopt.loops.trust_region
    result = numopt.minimize(rosenbrock, [-1.2, 1], method=numopt.Method("bfgs-dogleg", *parts))
    assert result.success
    assert_allclose(result.x, 1, atol=1e-6)


def test_pure_newton_goes_to_a_maximum_and_is_not_believed():
    problem = {"fun": lambda x: np.cos(x[0]), "x0": [0.3], "method": "newton"}
    pure = numopt.minimize(**problem, options={"safeguards": False})
    assert (pure.success, "saddle" in pure.message) == (False, True)
    assert_allclose(pure.x, 0, atol=1e-6)
    assert_allclose(numopt.minimize(**problem).fun, -1)


def test_iterate_stays_at_a_saddle_unless_asked():
    problem = {"fun": lambda x: x[0] ** 2 + np.cos(x[1]), "x0": [1, 0], "method": "trust-ncg"}
    problem["jac"] = lambda x: np.array([2 * x[0], -np.sin(x[1])])
    assert_allclose(list(numopt.iterate(**problem))[-1].fun, 1)
    states = list(numopt.iterate(**problem, options={"safeguards": True}))
    assert "probe" in [state.step.kind for state in states[1:]]
    assert_array_equal(states[-1].x, numopt.minimize(**problem).x)


@pytest.mark.filterwarnings("ignore:overflow")
def test_divergence_is_reported_with_the_best_point():
    result = numopt.minimize(rosenbrock, [-1.2, 1], method="momentum", jac=rosenbrock.grad)
    assert not result.success
    assert "learning_rate" in result.message
    assert result.fun == rosenbrock(result.x) <= 24.2


@rows(lambda row: row.needs != "residuals")
@pytest.mark.parametrize("cap", [1, 4, 30])
def test_the_cap_on_evaluations_is_hard(method, cap):
    calls = []
    result = numopt.minimize(
        lambda x: calls.append(1) or rastrigin(x),
        [0.3, 2.2],
        method=method,
        jac="2-point",
        options={"maxfev": cap},
    )
    assert (result.status, result.nfev, len(calls)) == (1, cap, cap)
    assert result.fun == rastrigin(result.x)


@pytest.mark.parametrize("method", [None, "newton-cg", "genetic"])
def test_the_cap_on_time_is_checked_at_every_call(monkeypatch, method):
    calls = []
    monkeypatch.setattr(time, "monotonic", lambda: float(len(calls)))  # a call takes a second
    result = numopt.minimize(
        lambda x: calls.append(1) or rosenbrock(x), [0, 0], method=method, options={"maxtime": 19.5}
    )
    assert (result.status, len(calls), "time" in result.message) == (1, 21, True)


def test_ctrl_c_leaves_the_best_point():
    values = []

    def fun(x):
        if len(values) == 20:
            raise KeyboardInterrupt
        values.append(rosenbrock(x))
        return values[-1]

    with pytest.raises(KeyboardInterrupt) as caught:
        numopt.minimize(fun, [-1.2, 1], jac=rosenbrock.grad)
    result = caught.value.result
    assert not result.success
    assert result.fun == rosenbrock(result.x) == min(values)


def test_history():
    options = {"history": True, "return_all": True}
    result = numopt.minimize(x0=[-1.2, 1], method="trust-ncg", options=options, **exact(rosenbrock))
    history = result.history
    assert {len(column) for column in history.values()} == {result.nit + 1}
    assert_allclose(history["fun"], rosenbrock(np.array(result.allvecs)))
    assert_array_equal(history["accepted"][1:], history["rho"][1:] > 0.15)
    assert "damping" not in history


@pytest.mark.parametrize(
    ("progress", "seconds", "terminal", "shown"),
    [
        (None, 0, True, False),
        (None, 1, True, True),
        (None, 1, False, False),
        (True, 0, False, True),
    ],
)
def test_a_progress_bar_appears_on_long_solves(
    monkeypatch, capsys, progress, seconds, terminal, shown
):
    calls = []
    monkeypatch.setattr(time, "monotonic", lambda: seconds * len(calls))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    numopt.minimize(rosenbrock, [0, 0], callback=calls.append, options={"progress": progress})
    assert ("it/s" in capsys.readouterr().err) == shown


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"x0": [1, np.nan]}, r"x0\[1\] is nan"),
        ({"x0": [[1, 2]]}, "must be 1-D"),
        ({"x0": []}, "not empty"),
        ({"x0": ["a"]}, "real numbers"),
        ({"method": "magic"}, "unknown method 'magic'.*'newton-cg'.*'lm'"),
        ({"fun": lambda x: x}, "one number.*least_squares"),
        ({"fun": lambda x: None}, "real number"),
        ({"jac": lambda x: np.ones(3)}, r"jac returned shape \(3,\)"),
        ({"jac": True}, "pair"),
        ({"jac": "5-point"}, "'3-point'"),
        ({"hess": lambda x: np.ones(2)}, r"should give \(2, 2\)"),
        ({"method": "lm", "fun": lambda x: x @ x}, "needs residuals"),
        ({"bounds": [(0, 1), (2, 1)]}, r"bounds on x\[1\]"),
        ({"bounds": [(0, 1)] * 3}, "bounds for 3 variables"),
        ({"bounds": [(0, 1, 2)] * 2}, "pairs"),
        ({"method": "bfgs", "constraints": {"type": "eq"}}, "cannot honour constraints"),
        ({"options": {"maxiter": -1}}, "maxiter"),
        ({"options": {"hess_inv0": -np.eye(2)}}, "positive definite"),
        ({"method": "adam", "options": {"beta1": 1}}, "beta1"),
        ({"method": "newton-cg", "options": {"preconditioner": "ilu"}}, "'jacobi', 'l-bfgs'"),
        ({"method": "newton-cg", "options": {"preconditioner": np.eye(3)}}, "has shape"),
    ],
)
def test_bad_input(change, cause):
    with pytest.raises(ValueError, match=cause):
        numopt.minimize(**{"fun": rosenbrock, "x0": [0.5, 0.5], **change})


@pytest.mark.parametrize("method", ["trust-exact", "dogleg", "trust-ncg", "trust-krylov"])
@pytest.mark.parametrize("x0", [[-1.2, 1.0], [0.0, 1.0]])
@pytest.mark.filterwarnings("ignore:overflow")  # in f, at the first trials
def test_an_infinite_first_radius_can_shrink(method, x0):
    f, options = rosenbrock, {"initial_trust_radius": np.inf}
    result = numopt.minimize(f, x0, (), method, f.grad, f.hess, options=options)
    assert result.success
    assert_allclose(result.x, 1)


def test_nonlinear_cg_takes_any_c1_that_scipy_does():
    result = numopt.minimize(rosenbrock, [-1.2, 1.0], method="cg", options={"c1": 0.2})
    assert result.success


def test_finished_runs_do_not_keep_their_matrices():
    first = weakref.ref(strategy := scipy.optimize.SR1())
    for _ in range(130):
        call = {"method": "trust-ncg", "hess": strategy, "options": {"maxiter": 0}}
        numopt.minimize(rosenbrock, [0.0, 0.0], **call)
        strategy = scipy.optimize.SR1()
    gc.collect()
    assert first() is None
