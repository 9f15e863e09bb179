"""`minimize` with constraints, against closed forms and SciPy."""

import math
import pickle
import warnings
from itertools import product

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint, OptimizeWarning, rosen

import numopt
from numopt import minimize

each_method = pytest.mark.parametrize("method", [None, "sqp", "interior-point"])


def opaque(function):
    """The same function, which cannot be recorded."""
    return lambda x: function(np.frombuffer(bytes(memoryview(x.copy()))).copy())


each_source = pytest.mark.parametrize(
    "wrap", [lambda f: f, opaque], ids=["recorded", "differenced"]
)


def eq(fun, **more):
    return {"type": "eq", "fun": fun, **more}


def ineq(fun, **more):
    return {"type": "ineq", "fun": fun, **more}


def solved(*arguments, **keywords):
    result = minimize(*arguments, **keywords)
    assert result.success, result.message
    assert "SciPy" not in result.message
    return result


def hs71(x):
    return x[0] * x[3] * (x[0] + x[1] + x[2]) + x[2]


HS71_START, HS71_MINIMUM = np.array([1.0, 5, 5, 1]), [1, 4.74299964, 3.82114998, 1.37940829]
HS71 = [NonlinearConstraint(np.prod, 25, np.inf), NonlinearConstraint(lambda x: x @ x, 40, 40)]
DISC = ineq(lambda x: 1 - x @ x)


@each_method
@pytest.mark.filterwarnings("ignore:delta_grad")
def test_the_answer_and_the_multipliers_are_those_of_trust_constr(method):
    call = {"bounds": [(1, 5)] * 4, "constraints": HS71}
    theirs = scipy.optimize.minimize(hs71, HS71_START, method="trust-constr", tol=1e-11, **call)
    ours = solved(hs71, HS71_START, method=method, **call)
    assert_allclose(ours.x, HS71_MINIMUM, rtol=1e-7)
    assert_allclose(ours.multipliers, theirs.v[:2], rtol=1e-4)
    assert ours.constr_violation < 1e-8
    assert ours.derivatives == "recorded"
    assert pickle.loads(pickle.dumps(ours)).fun == ours.fun


@each_method
@each_source
@pytest.mark.parametrize("seed", range(4))
def test_units_do_not_matter(method, wrap, seed):
    rng = np.random.default_rng(seed)
    units, (a, b, c) = 10 ** rng.uniform(-7, 7, 4), 10 ** rng.uniform(-12, 12, 3)
    constraints = [
        ineq(wrap(lambda x: b * (np.prod(x / units) - 25))),
        eq(wrap(lambda x: c * (np.sum((x / units) ** 2) - 40))),
    ]
    f, bounds = wrap(lambda x: a * hs71(x / units)), Bounds(units, 5 * units)
    result = solved(f, units * HS71_START, method=method, bounds=bounds, constraints=constraints)
    assert_allclose(result.x / units, HS71_MINIMUM, rtol=1e-6)


@each_source
@pytest.mark.parametrize(
    ("method", "unit"), [(None, 1e14), *product([None, "interior-point"], [1e-9, 1e-4, 1e4, 1e9])]
)
def test_a_start_at_zero_shows_no_units(method, wrap, unit):
    f, line = wrap(lambda x: np.sum((x / unit - [1, 2]) ** 2)), wrap(lambda x: x.sum() / unit - 1)
    assert_allclose(
        solved(f, [0, 0], method=method, constraints=eq(line)).x / unit, [0, 1], atol=1e-6
    )
    disc = ineq(wrap(lambda x: unit**2 - x @ x))
    result = solved(wrap(lambda x: 3 * x[0] + 4 * x[1]), [0, 0], method=method, constraints=disc)
    assert_allclose(result.x / unit, [-0.6, -0.8], atol=1e-6)


@each_method
@each_source
def test_a_portfolio_of_tiny_variance_is_minimized(method, wrap):
    returns = np.random.default_rng(0).normal(size=(250, 8)) * np.linspace(2e-4, 1e-3, 8)
    covariance = np.cov(returns.T)
    weights = np.linalg.solve(covariance, np.ones(8))
    call = {"bounds": [(0, 1)] * 8, "constraints": eq(wrap(lambda w: w.sum() - 1))}
    result = solved(wrap(lambda w: w @ covariance @ w), np.full(8, 1 / 8), method=method, **call)
    assert_allclose(result.x, weights / weights.sum(), atol=1e-6)


@each_method
@each_source
@pytest.mark.parametrize("tiny", [1e-6, 1e-17, 1e-40])
def test_a_start_may_hold_what_is_left_of_a_zero(method, wrap, tiny):
    f, total = wrap(lambda x: np.sum((x - [1, 2, 3]) ** 2)), eq(wrap(lambda x: x.sum() - 3))
    assert_allclose(
        solved(f, [1, tiny, 2], method=method, constraints=total).x, [0, 1, 2], atol=1e-6
    )
    result = minimize(f, [tiny] * 3, method=method, constraints=total, options={"maxiter": 100})
    assert result.success == np.allclose(result.x, [0, 1, 2], atol=1e-4)


@each_method
@each_source
@pytest.mark.parametrize(
    ("f", "x0", "constraint", "lowest"),
    [
        (lambda x: (x[0] - 2) ** 2 + (x[1] ** 2 - 1) ** 2, [0, 0], ineq(lambda x: 9 - x[0]), 0),
        (lambda x: x[0], [1, 0], eq(lambda x: x @ x - 1), -1),
        (lambda x: x[0], [0, 0], eq(lambda x: x @ x - 1), -1),
        (lambda x: x @ (x * [3, 1, 2]), [0, 0, 1], eq(lambda x: x @ x - 1), 1),
        (lambda x: -(x @ x), [0, 0], DISC, -1),
        (lambda x: x[0] ** 3 + x[1] ** 2, [0, 0], DISC, -1),
        (lambda x: -x[0] * x[1], [0, 0], ineq(lambda x: np.append(x, 2 - x.sum())), -1),
        (lambda x: -np.prod(x), [0, 0, 0], ineq(lambda x: np.append(x, 3 - x.sum())), -1),
    ],
    ids=["saddle", "top", "centre", "eigenvector", "peak", "inflection", "corner", "flat corner"],
)
def test_a_stationary_point_that_is_no_minimum_is_left(method, wrap, f, x0, constraint, lowest):
    constraint = {**constraint, "fun": wrap(constraint["fun"])}
    assert solved(wrap(f), x0, method=method, constraints=constraint).fun == pytest.approx(
        lowest, abs=1e-7
    )


@each_method
@pytest.mark.parametrize("seed", range(8))
def test_linear_programs_agree_with_highs(method, seed):
    rng = np.random.default_rng(seed)
    A, cost = rng.integers(-2, 4, (12, 6)), rng.integers(-3, 3, 6)
    b = A @ np.ones(6) + rng.integers(0, 2, 12)  # Many limits meet in one point.
    call = {"bounds": [(0, 9)] * 6, "constraints": LinearConstraint(A, ub=b), "method": method}
    lowest = scipy.optimize.linprog(cost, A, b, bounds=(0, 9)).fun
    assert solved(lambda x: cost @ x, np.zeros(6), **call).fun == pytest.approx(lowest, abs=1e-6)


@each_method
@each_source
def test_repeated_and_dependent_constraints_are_ordinary(method, wrap):
    sphere, plane = wrap(lambda x: x @ x - 1), wrap(lambda x: x[2])
    both = wrap(lambda x: 2 * sphere(x) - plane(x))
    constraints = [eq(sphere), eq(sphere), eq(plane), eq(both), ineq(plane), ineq(lambda x: 0 * x)]
    result = solved(
        wrap(lambda x: x @ [3, 4, 1]), [2, 1, 3], method=method, constraints=constraints
    )
    assert_allclose(result.x, [-0.6, -0.8, 0], atol=1e-6)


@each_method
@each_source
def test_constraints_in_conflict_are_named(method, wrap):
    constraints = [ineq(wrap(DISC["fun"])), ineq(lambda x: x[1] + 9), ineq(lambda x: [5, x[0] - 2])]
    result = minimize(wrap(rosen), [0.5, 0.5], method=method, constraints=constraints)
    assert not result.success and result.nit < 400 and result.constr_violation > 0.1
    assert "infeasible" in result.message
    assert "constraints[0] and constraints[2][1] closer" in result.message
    call = {"bounds": [(0, 1), (0, 1)], "constraints": LinearConstraint([1, 1], 3, 3)}
    result = minimize(wrap(rosen), [0.5, 0.5], method=method, **call)
    assert "constraints[0], the bounds on x[0] and the bounds on x[1]" in result.message


@each_method
@each_source
@pytest.mark.parametrize(
    ("f", "constraint"),
    [
        (lambda x: -x[0], eq(lambda x: x[0] - x[1])),
        (lambda x: -x[0] - x[1], ineq(lambda x: x[1] - x[0] ** 2)),
        (lambda x: x[1] ** 2 - x[0] ** 2, ineq(lambda x: x[0])),
    ],
)
def test_an_unbounded_problem_says_so(method, wrap, f, constraint):
    result = minimize(wrap(f), [1.0, 2.0], method=method, constraints=constraint)
    assert not result.success and "unbounded" in result.message and result.nit < 300


@each_method
def test_f_that_only_levels_off_has_no_minimum(method):
    call = {"bounds": [(0, None)] * 2, "constraints": ineq(lambda x: x[0] * x[1] - 1)}
    assert not minimize(
        lambda x: x[0], [2, 2], method=method, options={"maxiter": 300}, **call
    ).success


@pytest.mark.parametrize("noise", [1e-10, 1e-6])
def test_a_minimum_at_the_noise_of_f_is_a_success(noise):
    rng = np.random.default_rng(0)

    def f(x):
        return (x[0] - 3) ** 2 + (x[1] - 4) ** 2 + noise * rng.normal()

    assert_allclose(solved(f, [0.5, -0.3], constraints=DISC).x, [0.6, 0.8], atol=10 * noise**0.5)


@each_source
def test_a_minimum_on_a_kink_is_a_success(wrap):
    f = wrap(lambda x: np.sum((x - [2, 0.1, -1]) ** 2) + np.sum(abs(x)))
    result = solved(f, [0.3, 0.3, 0.4], constraints=eq(lambda x: x.sum() - 1))
    assert_allclose(result.x, [1.5, 0, -0.5], atol=1e-4)


@each_source
@pytest.mark.parametrize("seed", range(3))
def test_a_minimax_fit_is_solved_or_not_claimed(wrap, seed):
    rng = np.random.default_rng(seed)
    A, b, ones = rng.normal(size=(20, 5)), rng.normal(size=20), np.ones((20, 1))
    rows = np.block([[A, -ones], [-A, -ones]]), np.r_[b, -b], [[1] * 5 + [0]], [1]
    lowest = scipy.optimize.linprog([0] * 5 + [1], *rows, bounds=(None, None)).fun
    f, total = wrap(lambda x: np.max(abs(A @ x - b))), LinearConstraint(np.ones(5), 1, 1)
    result = minimize(f, np.zeros(5), constraints=total)
    assert result.fun == pytest.approx(lowest, rel=1e-4 if result.success else 1e-2)


def test_a_wrong_jacobian_is_no_success():
    wrong = eq(lambda x: x @ x - 1, jac=lambda x: x * [2, 5])
    assert not minimize(lambda x: x @ [3, 4], [1, 1], constraints=wrong).success


@pytest.mark.parametrize(
    "constraints",
    [
        eq(lambda x: x[0] + x[1] - 1),
        ({"type": "INEQ", "fun": lambda x, a, b: [a - b * x.sum()], "args": (1, 1)},),
        [eq(lambda x, a: x.sum() - a, jac=lambda x, a: [1, 1], args=[1])],
        [ineq(lambda x: np.array([[1 - x.sum()], [5.0]])), ineq(lambda x: x[:0])],
        LinearConstraint([1, 1], ub=1),
        LinearConstraint(scipy.sparse.csr_matrix([[1, 1], [1, 0]]), -5, [1, np.inf]),
        NonlinearConstraint(np.sum, -1, 1, jac="3-point"),
        NonlinearConstraint(np.sum, 1, 1, jac="cs", hess=scipy.optimize.SR1()),
        NonlinearConstraint(
            np.sum,
            1,
            1,
            lambda x: scipy.sparse.coo_matrix([[1, 1]]),
            lambda x, v: scipy.sparse.linalg.aslinearoperator(np.zeros((2, 2))),
        ),
    ],
)
@each_method
def test_all_of_scipys_forms(constraints, method):
    def f(x, centre):
        return np.sum((x - centre) ** 2), 2 * (x - centre)

    result = solved(f, [0, 0], ([1, 2],), method, jac=True, constraints=constraints)
    assert_allclose(result.x, [0, 1], atol=1e-7)
    assert isinstance(result.multipliers, list)
    assert abs(result.multipliers[0][0]) == pytest.approx(2)


def test_slsqps_options_and_fields():
    options = {"ftol": 1e-9, "eps": 1e-8, "maxiter": 100, "iprint": 1, "disp": False}
    with warnings.catch_warnings(action="error"):
        ours = solved(rosen, [0.5, 0], constraints=DISC, options=options)
    theirs = scipy.optimize.minimize(rosen, [0.5, 0], constraints=DISC, options=options)
    assert ours.keys() >= theirs.keys()
    assert_allclose([ours.x, ours.jac], [theirs.x, theirs.jac], atol=1e-3)
    loose = solved(rosen, [0.5, 0], constraints=DISC, tol=1e-2)
    assert loose.nit < solved(rosen, [0.5, 0], constraints=DISC).nit
    for cap in "maxiter", "maxfev":
        capped = minimize(rosen, [0.5, 0], constraints=DISC, options={cap: 6})
        assert capped.status == 1 and capped["nit" if cap == "maxiter" else "nfev"] == 6


@pytest.mark.parametrize("method", ["SLSQP", "trust-constr", "COBYLA", "COBYQA"])
def test_a_method_of_scipys_is_scipys(method):
    call = {"method": method, "constraints": DISC, "options": {"maxiter": 5}}
    assert "SciPy" in minimize(rosen, [0.5, 0], **call).message


@pytest.mark.parametrize("method", [None, "interior-point"])
@each_source
def test_f_is_called_only_within_the_bounds_and_the_kept_constraints(method, wrap):
    seen = []

    def f(x):
        seen.append(x.copy())
        return (x[0] - 3) ** 2 + (x[1] - 4) ** 2 + x[2]

    ball = NonlinearConstraint(lambda x: x @ x, -np.inf, 1, keep_feasible=True)
    bounds = [(0, None), (None, None), (0, 0)]
    result = solved(wrap(f), [0, -0.9, 0], method=method, bounds=bounds, constraints=ball)
    assert_allclose(result.x, [0.6, 0.8, 0], atol=1e-5)
    assert all(x @ x <= 1 and x[0] >= 0 == x[2] for x in map(np.array, seen))


def test_a_start_that_cannot_be_kept_feasible_is_a_warning():
    with pytest.warns(OptimizeWarning, match="keep_feasible"):
        solved(rosen, [2, 2], constraints=LinearConstraint([1, 1], ub=1, keep_feasible=True))


@each_method
def test_trials_outside_the_domain_are_rejected(method):
    def entropy(p):
        return sum(v * math.log(v) for v in p)

    moments = LinearConstraint([np.ones(4), np.arange(4)], [1, 0.2], [1, 0.2])
    p = solved(entropy, np.full(4, 0.25), method=method, constraints=moments).x
    assert_allclose(p[1:] / p[:-1], p[1] / p[0], rtol=1e-5)


@each_method
@each_source
def test_a_box_of_no_volume_is_not_the_largest(method, wrap):
    call = {"bounds": [(0, None)] * 5, "constraints": LinearConstraint(np.ones(5), ub=5)}
    result = solved(wrap(lambda x: -np.prod(x)), np.zeros(5), method=method, **call)
    assert result.fun == pytest.approx(-1)


@each_method
@each_source
def test_f_may_be_constant(method, wrap):
    constraints = [eq(wrap(lambda x: x @ x - 2)), ineq(wrap(lambda x: x[0] - 0.5))]
    x = solved(wrap(lambda x: 0.0), [-1, 2, 0.3], method=method, constraints=constraints).x
    assert x @ x == pytest.approx(2) and x[0] > 0.5 - 1e-9


def test_a_run_that_is_cut_short_keeps_its_point():
    def stop(x):
        raise StopIteration

    def fail(x):
        raise KeyError

    assert minimize(rosen, [0.5, 0], constraints=DISC, callback=stop).status == 99
    with pytest.raises(KeyError) as caught:
        minimize(rosen, [0.5, 0], constraints=DISC, callback=fail)
    assert caught.value.result.fun <= rosen([0.5, 0])
    with pytest.raises(ValueError, match="keep_feasible"):
        minimize(rosen, [0, 0], method="sqp", constraints=LinearConstraint([1, 1], -1, 1, True))


def test_a_large_infeasible_problem_ends_quickly():
    rising = ineq(lambda x: np.diff(x) - 1e-3)
    result = minimize(lambda x: x @ x, np.zeros(2000), bounds=Bounds(0, 1), constraints=rising)
    assert "infeasible" in result.message and result.nit < 200


def test_every_variable_may_be_fixed():
    assert solved(rosen, [0, 0], bounds=[(0.5, 0.5)] * 2, constraints=DISC).x.tolist() == [0.5, 0.5]
    assert not minimize(rosen, [0, 0], bounds=[(1, 1)] * 2, constraints=DISC).success


def test_parameters_may_be_a_dict():
    def f(p):
        return p["w"] @ p["w"] + p["b"] ** 2

    for jac in None, lambda p: {"w": np.ones(2), "b": 1.0}:
        total = eq(lambda p: p["w"].sum() + p["b"] - 3, jac=jac)
        result = solved(
            f, {"w": np.zeros(2), "b": 0.0}, bounds={"b": (None, 0.5)}, constraints=total
        )
        assert_allclose([*result.x["w"], result.x["b"]], [1.25, 1.25, 0.5])
    theirs = minimize(f, {"w": np.zeros(2), "b": 0.0}, method="SLSQP", constraints=total)
    assert theirs.x["b"] == pytest.approx(1)


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_functions_may_be_written_in_a_framework(library):
    xp = pytest.importorskip(library)
    x0, circle = xp.asarray([1.0, 0.5]), eq(lambda x: xp.sum(xp.square(x)) - 1)
    result = solved(lambda x: xp.sum(xp.exp(x)), x0, constraints=circle)
    assert type(result.x) is type(x0) and result.derivatives == library.split(".")[0]
    assert_allclose(result.x, [-(0.5**0.5)] * 2, rtol=1e-5)


def test_cupy_arrays_are_refused(need_gpu):
    need_gpu()
    import cupy

    with pytest.raises(TypeError, match="CuPy"):
        minimize(lambda x: x @ x, cupy.ones(2), constraints=DISC)


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ({"fun": np.sum}, r"constraints\[0\]\['type'\]"),
        ([DISC, {"type": "eq"}], r"constraints\[1\]\['fun'\]"),
        (np.sum, "must be a dict"),
        (LinearConstraint([1, 1, 1], 0, 1), "3 columns"),
        (NonlinearConstraint(np.sum, 1, 0), "hold no number"),
        (NonlinearConstraint(np.sin, [0, 0, 0], 1), "2 values"),
        (eq(lambda x: None), r"constraints\[0\].*real numbers"),
        (eq(np.sum, jac=lambda x: np.ones(3)), "shape"),
    ],
)
def test_bad_constraints_are_named(constraints, message):
    with pytest.raises((TypeError, ValueError), match=message):
        minimize(rosen, [0.5, 0.5], constraints=constraints)


def test_a_constraint_that_is_nan_at_the_start_is_named():
    result = minimize(rosen, [0.5, 0.5], constraints=[DISC, eq(lambda x: np.nan)])
    assert result.status == 3 and "constraints[1]" in result.message


@pytest.mark.parametrize("method", ["sqp", "interior-point"])
def test_the_states_are_those_of_the_history(method):
    call, seen = {"method": method, "constraints": DISC}, []
    states = list(numopt.iterate(rosen, [2, 2], **call))
    result = solved(rosen, [2, 2], callback=seen.append, options={"history": True}, **call)
    assert_array_equal(result.history["violation"], [state.violation for state in states])
    assert_array_equal(seen, [state.x for state in states[1:]])
    assert_array_equal(states[-1].multipliers, result.multipliers)


@pytest.mark.parametrize("n", [100, 101, 500, 501, 20_000])
def test_projection_on_the_simplex_at_any_size(n):
    point = np.random.default_rng(0).normal(size=n) / n
    level = scipy.optimize.brentq(lambda t: np.maximum(point - t, 0).sum() - 0.3, -1, 1, xtol=1e-16)
    call = {"bounds": Bounds(0, np.inf), "constraints": eq(lambda x: x.sum() - 0.3)}
    result = solved(lambda x: np.sum((x - point) ** 2), np.full(n, 1 / n), **call)
    assert_allclose(n * result.x, n * np.maximum(point - level, 0), atol=1e-3)
    assert result.nit < 30


def test_a_long_chain_hangs_in_a_catenary():
    k, t = 1000, np.linspace(0, 1, 1000)

    def links(x):
        return np.diff(x[:k]) ** 2 + np.diff(x[k:]) ** 2 - (2 / (k - 1)) ** 2

    constraints = [eq(links), eq(lambda x: x[[0, k - 1, k, -1]] - [0, 1, 0, 0])]
    x = solved(lambda x: x[k:].sum(), np.r_[t, 3 * t * (t - 1)], constraints=constraints).x
    a = scipy.optimize.brentq(lambda a: a * np.sinh(0.5 / a) - 1, 0.1, 1)
    assert_allclose(x[k:], a * (np.cosh((x[:k] - 0.5) / a) - np.cosh(0.5 / a)), atol=1e-5)
