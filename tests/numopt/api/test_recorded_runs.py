"""Whole runs on plain NumPy functions, whose derivatives come from a recording or from differences.

The user's function stays the truth: whatever it does, the answer is its minimum.
"""

import functools
import math
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import rosen, rosen_der, rosen_hess

import numopt
from numopt.api import default, fit_run
from numopt.derivatives import recorded
from tests.black_box import BlackBox

CENTRE = np.array([1.0, 2.0, 3.0])


def solved(f, x0, want, source, atol=1e-6, solver=numopt.minimize, **keywords):
    result = solver(f, x0, **keywords)
    assert result.success, result.message
    assert_allclose(result.x, want, rtol=0, atol=atol)
    assert result.derivatives == source, result.why_not_recorded
    return result


def bowl(x):
    return np.sum(np.cosh(x - CENTRE))


# Which source serves


def test_a_plain_function_is_recorded_and_takes_a_fraction_of_the_calls():
    plain = solved(rosen, np.zeros(10), 1, "recorded", atol=1e-8)
    hidden = solved(BlackBox(rosen), np.zeros(10), 1, "differences")
    assert plain.why_not_recorded is None
    assert plain.nfev < hidden.nfev / 5


def test_iterate_has_exact_gradients():
    states = list(numopt.iterate(rosen, [-1.2, 1.0], method="bfgs"))
    assert len(states) > 20
    for state in states:
        assert_allclose(state.jac, rosen_der(state.x), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("jac", ["2-point", "3-point"])
def test_with_differences_named_f_sees_only_real_arrays(jac):
    kinds = set()

    def f(x):
        kinds.add(x.__class__)
        return bowl(x)

    assert solved(f, np.zeros(3), CENTRE, "differences", jac=jac).why_not_recorded is None
    assert kinds == {np.ndarray}


@pytest.mark.parametrize("method", ["newton-cg", "trust-ncg", "trust-krylov", "trust-exact"])
def test_with_only_a_gradient_second_derivatives_are_recorded(method):
    plain = solved(rosen, np.zeros(5), 1, "given", method=method, jac=rosen_der)
    hidden = solved(BlackBox(rosen), np.zeros(5), 1, "given", method=method, jac=rosen_der)
    assert plain.nhev > 0 == hidden.nhev
    assert plain.njev < hidden.njev / 2
    assert hidden.why_not_recorded is None


def test_a_given_matrix_may_be_a_data_frame():
    solved(
        rosen, np.zeros(3), 1, "given", jac=rosen_der, hess=lambda x: pd.DataFrame(rosen_hess(x))
    )
    table, solver = pd.DataFrame(np.eye(3)), numopt.least_squares
    solved(lambda x: x - CENTRE, np.zeros(3), CENTRE, "given", solver=solver, jac=lambda x: table)


def test_newton_on_a_recording_takes_the_steps_of_the_exact_hessian():
    paths = (
        [state.x for state in numopt.iterate(rosen, [-1.2, 1.0], method="trust-exact", **given)]
        for given in ({}, {"jac": rosen_der}, {"jac": rosen_der, "hess": rosen_hess})
    )
    *ours, exact = (path[:15] for path in paths)
    assert_allclose(ours, [exact, exact], rtol=1e-9)


# Functions that a recording could get wrong


def test_a_branch_that_changes_along_the_run_is_recorded_again():
    def f(x):
        if x[0] > 2:  # Alone, this branch would lead to x[0] = -3.
            return (x[0] + 3) ** 2 / 5 - 4 + (x[1] - x[0]) ** 2
        return (x[0] - 1) ** 2 + (x[1] - x[0]) ** 2

    for method in None, "trust-exact", "newton-cg":
        solved(f, [9.0, 0.0], 1, "recorded", method=method)


def test_a_function_that_branches_on_every_datum_goes_on_with_differences():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 3))
    y = X @ CENTRE + rng.standard_t(2, 40)

    def huber(w):
        return sum(r * r / 2 if abs(r) < 1 else abs(r) - 0.5 for r in X @ w - y)

    want = scipy.optimize.least_squares(lambda w: X @ w - y, CENTRE, loss="huber", ftol=1e-15).x
    result = solved(huber, np.full(3, 20.0), want, "differences", atol=1e-5)
    assert "branches" in result.why_not_recorded


@pytest.mark.parametrize("method", [None, "trust-exact", "newton-cg"])
def test_a_weight_that_a_callback_lowers_is_followed(method):
    settings = {"penalty": 50.0}

    def relax(intermediate_result):
        settings["penalty"] = 50.0 if intermediate_result.nit < 2 else 0.0

    def f(x):
        return rosen(x) + settings["penalty"] * (1 + x @ x)

    solved(f, [-1.2, 1.0], 1, "recorded", method=method, callback=relax)


def test_each_run_reads_the_data_anew():
    data = np.zeros(3)

    def f(x):
        return np.sum(np.cosh(x - data))

    for shift in range(3):
        data[:] = CENTRE + shift
        solved(f, np.zeros(3), data, "recorded")


def test_fresh_noise_falls_back_and_frozen_noise_does_not():
    def noisy(x, rng):
        return bowl(x) + 1e-9 * (rng or np.random.default_rng(0)).normal()

    solved(noisy, np.zeros(3), CENTRE, "recorded", args=(None,))
    fresh = solved(noisy, np.zeros(3), CENTRE, "differences", 1e-3, args=np.random.default_rng(0))
    assert "another value at each call" in fresh.why_not_recorded


def test_float_and_math_keep_their_derivatives():
    def f(x):
        return math.cosh(x[0] - 1) + (float(x[1]) - 2) ** 2 + (x[2].item() - 3) ** 2

    solved(f, np.zeros(3), CENTRE, "recorded")


@pytest.mark.parametrize(
    ("through", "operation"),
    [
        (lambda a: np.round(a, 9), "round"),
        (lambda a: np.frombuffer(a.tobytes())[0], "tobytes"),
        (lambda a: float(f"{a:.17g}"), None),
        (lambda a: functools.cache(lambda b: b)(a), "cache"),
    ],
)
def test_a_variable_whose_trace_is_lost_is_still_solved_for(through, operation):
    """Its recorded slope would be zero, and the run would succeed with it left at its start."""

    def f(x):
        return (x[0] - 1) ** 2 + (through(x[1]) - 2) ** 2 + (x[2] - 3) ** 2

    reason = solved(f, np.full(3, 0.5), CENTRE, "differences", atol=1e-5).why_not_recorded
    if operation:
        assert operation in reason
        assert reason.endswith(f"{__file__}:{through.__code__.co_firstlineno}")


@pytest.mark.parametrize("smooth_part", [0.0, 1.0, 5.0])
@pytest.mark.parametrize("is_searched", [False, True])
def test_a_term_from_a_fine_table_counts_though_its_slope_is_zero(smooth_part, is_searched):
    edges = np.linspace(-5, 5, 100_001)
    table = (edges - 1) ** 2

    def f(x):
        rows = np.searchsorted(edges, x) if is_searched else ((x + 5) * 1e4).astype(int)
        return table[rows.clip(0, 100_000)].sum() + smooth_part * x @ x

    solved(f, [2.0, -1.0], 1 / (1 + smooth_part), "differences", atol=0.02)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("weight", [1.0, 10.0])
def test_a_rounded_term_is_not_taken_for_a_constant(weight, seed):
    def f(x):
        return np.floor(1e4 * np.sum((x - CENTRE) ** 2)) / 1e4 + weight * x @ x

    x0 = 2 * np.random.default_rng(seed).normal(size=3)
    assert "steps" in solved(f, x0, CENTRE / (1 + weight), "differences", 0.02).why_not_recorded


@pytest.mark.parametrize("seed", range(4))
def test_rounding_that_leaves_the_function_continuous_is_recorded(seed):
    table = np.random.default_rng(seed).uniform(0, 1, 2001).cumsum() / 100

    def f(x):
        place = (x + 5) * 200
        row = np.clip(np.floor(place).astype(int), 0, 1999)
        level = table[row] + (place - row) * (table[row + 1] - table[row])
        return np.sum((level - table[1200]) ** 2)

    solved(f, [2.0, -1.0], 1, "recorded")
    knots = np.linspace(-5, 5, 2001)
    solved(
        lambda x: np.sum((np.interp(x, knots, table) - table[1200]) ** 2), [2, -1], 1, "recorded"
    )
    solved(lambda x: np.sum((x - 0.1 - np.round(x - 0.1)) ** 2), [0.58, -0.38], 0.1, "recorded")


def test_a_cache_of_the_last_point_hides_no_term():
    class Model:
        x = None

        def __call__(self, x):
            if self.x is None or not np.array_equal(x, self.x):
                self.x, self.misfit = x.copy(), np.sum((x - CENTRE) ** 2)
            return self.misfit + x @ x

    result = numopt.minimize(Model(), np.zeros(3))
    assert result.success, result.message
    assert_allclose(result.x, CENTRE / 2, atol=1e-6)


def test_a_log_holds_one_real_entry_for_each_call():
    log = []

    def f(x):
        log.append((x.copy(), rosen(x)))
        return log[-1][1]

    result = solved(f, np.zeros(3), 1, "recorded")
    assert len(log) == result.nfev
    for x, value in pickle.loads(pickle.dumps(log)):
        assert type(x) is np.ndarray and isinstance(value, float)
        assert value == rosen(x)


def test_an_infinite_slope_at_the_start_does_not_end_the_run():
    bounds = [(0, None)] * 3
    solved(lambda x: np.sum(x - 2 * np.sqrt(x)), np.zeros(3), 1, "recorded", bounds=bounds)


@pytest.mark.parametrize("cap", range(1, 6))
def test_recording_keeps_within_maxfev(cap):
    calls = []
    result = numopt.minimize(lambda x: calls.append(1) or rosen(x), [0, 0], options={"maxfev": cap})
    assert not result.success
    assert len(calls) == result.nfev <= cap


# The default method


def watched(f, x0, **keywords):
    """A successful run, and the iterations in which it took a step within a trust region."""
    states = list(numopt.iterate(f, x0, options={"safeguards": True}, **keywords))
    return states[-1], [state.nit for state in states if state.rho is not None]


def patience(f, x0):
    generation = numopt.record(f, x0).generation_cost(default.ITERATION_OVERHEAD)
    return math.ceil(default.PATIENCE + generation)


def test_a_quick_run_stays_with_quasi_newton_steps():
    last, newton = watched(bowl, np.zeros(3))
    assert last.nit < default.PATIENCE
    assert not newton
    assert_allclose(last.x, CENTRE, atol=1e-8)


def chain(n):
    """An ill-conditioned convex function with a tridiagonal Hessian, and its minimum."""
    want = np.sin(np.linspace(0, 3, n))
    return lambda x: 1e4 * np.sum(np.diff(x - want) ** 2) + np.sum(np.cosh(x - want)), want


SIZES = [edge + past for edge in (recorded.DENSE_COLUMNS, default.MOST_DENSE) for past in (0, 1)]


@pytest.mark.parametrize("n", [recorded.FEW_VARIABLES, recorded.FEW_VARIABLES + 1, *SIZES, 5000])
@pytest.mark.parametrize("is_bounded", [False, True])
def test_a_slow_run_is_handed_over_to_newton(n, is_bounded):
    f, want = chain(n)
    x0 = np.random.default_rng(0).uniform(-1, 1, n)
    last, newton = watched(f, x0, bounds=[(-2, 2)] * n if is_bounded else None)
    assert newton[0] == patience(f, x0)
    assert last.nit < newton[0] + 15
    assert_allclose(last.x, want, atol=1e-7)


@pytest.mark.parametrize("n", SIZES[:2])
def test_a_slow_run_with_a_dense_hessian_is_handed_over_too(n):
    Q = np.linalg.qr(np.random.default_rng(0).normal(size=(n, n)))[0]
    d = np.geomspace(1, 1e4, n)

    def f(x):
        return d @ np.cosh(Q @ (x - 0.3))

    last, newton = watched(f, np.zeros(n))
    assert newton[0] == patience(f, np.zeros(n))
    assert_allclose(last.x, 0.3, atol=1e-7)


def test_a_loop_is_handed_over_later_than_the_same_function_on_arrays():
    def loop(x):
        return sum(100 * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2 for i in range(len(x) - 1))

    def on_arrays(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    last, newton = watched(loop, np.zeros(15))
    assert_allclose(last.x, 1, atol=1e-6)
    assert min(newton, default=last.nit) > 2 * watched(on_arrays, np.zeros(15))[1][0]


@pytest.mark.parametrize(("reach", "is_factorized"), [(9, True), (15, False)])
def test_a_band_that_fills_much_of_the_hessian_is_not_factorized(reach, is_factorized, monkeypatch):
    n, asked, hess = 120, [], numopt.recording.Recording.hess
    monkeypatch.setattr(
        numopt.recording.Recording,
        "hess",
        lambda self, x, sparse, w: asked.append(sparse) or hess(self, x, sparse, w),
    )
    stiff, want = chain(n)
    i, j = np.nonzero(np.tri(n, k=-1) - np.tri(n, k=-1 - reach))

    def f(x):
        error = x - want
        return stiff(x) + np.sum((error[i] - error[j]) ** 4)

    last, newton = watched(f, np.random.default_rng(0).uniform(-1, 1, n))
    assert newton
    assert any(asked) == is_factorized
    assert_allclose(last.x, want, atol=1e-7)


@pytest.mark.parametrize(
    "call", [{"f": BlackBox(rosen)}, {"f": rosen, "jac": rosen_der}, {"f": rosen, "method": "BFGS"}]
)
def test_only_the_default_on_a_recording_is_handed_over(call):
    last, newton = watched(x0=np.zeros(10), **call)
    assert last.nit > default.PATIENCE
    assert not newton


@pytest.mark.parametrize("n", [default.MOST_DENSE, default.MOST_DENSE + 1])
@pytest.mark.parametrize("second", [None, "hess", "hessp"])
def test_given_derivatives_give_one_answer_with_and_without_a_matrix(n, second):
    d = np.linspace(1, 30, n)
    forms = {
        "hess": lambda x: scipy.sparse.diags_array(d * np.cosh(x - 1)),
        "hessp": lambda x, v: d * np.cosh(x - 1) * v,
    }
    given = {"jac": lambda x: d * np.sinh(x - 1)} | ({second: forms[second]} if second else {})
    solved(lambda x: d @ np.cosh(x - 1), np.zeros(n), 1, "given", atol=1e-8, **given)


# Fits


@pytest.mark.parametrize(
    ("n", "m", "source"),
    [
        (fit_run.FEW_PARAMETERS - 1, 50, "differences"),
        (fit_run.FEW_PARAMETERS, 50, "recorded"),
        (4, fit_run.FEW_ENTRIES // 4, "differences"),
        (4, fit_run.FEW_ENTRIES // 4 + 1, "recorded"),
    ],
)
def test_only_a_fit_that_repays_it_is_recorded_and_the_answer_is_the_same(n, m, source):
    rng, t = np.random.default_rng(0), np.linspace(0, 3, m)
    basis = np.cos(np.outer(t, np.arange(n)))
    y, sigma = np.exp(basis @ rng.normal(0, 0.3, n)) + 0.01 * rng.normal(size=m), 0.01 * (1 + t)

    def model(t, *p):
        return np.exp(basis @ np.array(p))

    def jac(t, *p):
        return model(t, *p)[:, None] * basis

    want, cov = scipy.optimize.curve_fit(model, t, y, np.zeros(n), sigma, jac=jac, ftol=1e-15)
    fit = numopt.fit(model, t, y, np.zeros(n), sigma)
    assert fit.derivatives == source
    assert_allclose(fit.x, want, atol=1e-7)
    assert_allclose(fit.stderr, np.sqrt(np.diag(cov)), rtol=1e-4)
    assert_array_equal(numopt.curve_fit(model, t, y, np.zeros(n), sigma)[0], fit.x)

    def residuals(p):
        return (model(t, *p) - y) / sigma

    result = solved(residuals, np.zeros(n), want, source, 1e-7, numopt.least_squares)
    assert ("too small" in (result.why_not_recorded or "")) == (source == "differences")


def test_a_fit_that_cannot_be_recorded_names_the_line():
    def residuals(x):
        return np.frombuffer(x.tobytes()) ** 3 - 8

    result = solved(residuals, np.ones(12), 2, "differences", solver=numopt.least_squares)
    assert result.why_not_recorded.endswith(f"{__file__}:{residuals.__code__.co_firstlineno + 1}")


@pytest.mark.parametrize("n", [recorded.DENSE_COLUMNS, recorded.DENSE_COLUMNS + 1, 20_000])
@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), (-3, 3)])
def test_sparse_residuals_need_no_pattern(n, bounds):
    want = np.sin(np.arange(n) / 10)

    def operator(u):
        padded = np.concatenate([[0], u, [0]])
        return u + u**3 - 5 * np.diff(padded, 2)

    load, solver = operator(want), numopt.least_squares
    result = solved(
        lambda u: operator(u) - load, np.zeros(n), want, "recorded", 1e-8, solver, bounds=bounds
    )
    assert result.nfev < 30
    assert scipy.sparse.issparse(result.jac) == (n == 20_000)  # It is an array wherever one fits.
    assert_allclose(result.jac.diagonal(), 11 + 3 * want**2, rtol=1e-7)
    assert_allclose(result.jac.diagonal(1), -5)
