"""The faults that users of optimizers complain about, on problems with known answers.

A success must always be right, and every problem that has a minimum must be solved with default
options. This runs on every method that does not need a learning rate or residuals.
"""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import numopt
from numopt.methods import BY_NAME, METHODS
from tests.black_box import BlackBox

# The objectives overflow and leave their domains on purpose.
pytestmark = pytest.mark.filterwarnings("ignore")

ROWS = [
    row
    for row in METHODS
    if row.accelerated and row.needs not in ("values", "residuals", "lagrangian")
]
WITH_JAC = ["default", *(row.name for row in ROWS)]
# With no jac a function is recorded, unless it is hidden in a black box.
EVERY = WITH_JAC + [f"{name}/{form}" for name in WITH_JAC for form in ("nojac", "black-box")]
BOUNDED = [how for how in EVERY if "default" in how or BY_NAME[how.split("/")[0]].bounds]


def over(values, name="how"):
    return pytest.mark.parametrize(name, values)


def method_of(how):
    name = how.split("/")[0]
    return {} if name == "default" else {"method": name}


def run(how, problem, x0, **kw):
    """Call minimize with the derivatives that this variant is given."""
    f, g, h = problem
    if "/" not in how:
        kw["jac"] = g
    f = BlackBox(f) if how.endswith("/black-box") else f
    if how in ("newton", "newton-cg", "trust-exact"):
        kw["hess"] = h
    if h and how in ("trust-ncg", "trust-krylov"):
        kw["hessp"] = lambda x, v: h(x) @ v
    return numopt.minimize(f, x0, **method_of(how), **kw)


def check(res, got, want, must_solve=True, atol=1e-5):
    """A success must be right. A failure passes only where must_solve is false."""
    if res.success:
        assert_allclose(got, want, rtol=0, atol=atol, err_msg="FALSE SUCCESS")
    else:
        assert not must_solve, f"gave up at {res.x}: {res.message}"


MIX = np.array([[1.0, 0.5], [-0.25, 1.0]])
CENTRE = np.array([2.0, 3.0])


def bowl(height=1.0, unit=(1.0, 1.0)):
    """Smooth and strictly convex, with its only minimum at CENTRE * unit."""
    a = MIX / np.asarray(unit)

    def z(x):
        return a @ x - MIX @ CENTRE

    return (
        lambda x: height * np.sum(np.cosh(z(x))),
        lambda x: height * (a.T @ np.sinh(z(x))),
        lambda x: height * (a.T * np.cosh(z(x))) @ a,
    )


# A curved valley with its only stationary point, the minimum, at (1.5, 2.25).
VALLEY = (
    lambda x: (x[0] - 1.5) ** 2 + 5 * (x[1] - x[0] ** 2) ** 2,
    lambda x: np.array(
        [2 * (x[0] - 1.5) - 20 * x[0] * (x[1] - x[0] ** 2), 10 * (x[1] - x[0] ** 2)]
    ),
    lambda x: np.array([[2 - 20 * x[1] + 60 * x[0] ** 2, -20 * x[0]], [-20 * x[0], 10]]),
)


@over(EVERY)
def test_start_on_a_maximum(how):
    """The gradient is zero at x0, the top of a hill."""
    c = np.array([1.0, 4.0])
    problem = (
        lambda x: np.sum((x**2 - c) ** 2),
        lambda x: 4 * x * (x**2 - c),
        lambda x: np.diag(12 * x**2 - 4 * c),
    )
    res = run(how, problem, [0.0, 0.0])
    check(res, np.abs(res.x), [1, 2])


@over(EVERY)
def test_descent_leads_into_a_saddle(how):
    """No gradient on the way points off the ridge (the trust-region hard case)."""
    problem = (
        lambda x: (x[0] - 2) ** 2 + (x[1] ** 2 - 1) ** 2,
        lambda x: np.array([2 * (x[0] - 2), 4 * x[1] * (x[1] ** 2 - 1)]),
        lambda x: np.diag([2.0, 12 * x[1] ** 2 - 4]),
    )
    res = run(how, problem, [5.0, 0.0])
    check(res, [res.x[0], abs(res.x[1])], [2, 1])


@over(EVERY)
@over([np.nan, np.inf], "value")
def test_objective_is_never_a_number(how, value):
    """A bad constant spoils the value but not the derivatives. Must fail."""
    f, g, h = bowl()
    try:
        res = run(how, (lambda x: f(x) + value, g, h), CENTRE.copy())
    except ValueError:
        return
    assert not res.success, "FALSE SUCCESS"


@over(EVERY)
def test_unbounded_below_with_fading_slope(how):
    """f falls without limit while its gradient tends to zero. Must fail."""
    problem = (
        lambda x: x[1] ** 2 - np.log1p(x[0] ** 2),
        lambda x: np.array([-2 * x[0] / (1 + x[0] ** 2), 2 * x[1]]),
        lambda x: np.diag([2 * (x[0] ** 2 - 1) / (1 + x[0] ** 2) ** 2, 2.0]),
    )
    res = run(how, problem, [2.0, 1.0])
    assert not res.success, f"FALSE SUCCESS at {res.x}"


@over(EVERY)
def test_nan_outside_the_domain(how):
    """A full first step lands where the logarithm is NaN; a shorter one works."""
    rate = np.array([40.0, 2.0])
    problem = (
        lambda x: np.sum(rate * x - np.log(x)),
        lambda x: rate - 1 / x,
        lambda x: np.diag(1 / x**2),
    )
    res = run(how, problem, [0.6, 3.0])
    check(res, res.x * rate, [1, 1])


@over(EVERY)
def test_tiny_objective(how):
    """Multiplying f by 1e-13 does not move its minimum."""
    res = run(how, bowl(height=1e-13), [0.5, 1.0])
    check(res, res.x, CENTRE)


@over(EVERY)
def test_parameters_in_nano_and_tera_units(how):
    """x0 shows the magnitudes."""
    unit = np.array([1e-9, 1e12])
    res = run(how, bowl(unit=unit), unit * [1.0, 2.0])
    check(res, res.x / unit, CENTRE)


@over(EVERY)
@over(["float32", "int64"], "dtype")
def test_start_is_not_float64(how, dtype):
    """The type of x0 neither limits the answer nor lets x0 be overwritten."""
    x0 = np.array([3, 1], dtype=dtype)
    res = run(how, VALLEY, x0)
    check(res, res.x, [1.5, 2.25])
    assert_array_equal(x0, [3, 1])


@over(WITH_JAC)
@over(["reuses-output", "overwrites-x"], "habit")
def test_callables_that_work_in_place(how, habit):
    """The solver keeps its own copies of what it passes and receives."""
    out = np.empty(2)

    def reusing(x):
        out[:] = VALLEY[1](x)
        return out

    def overwriting(func):
        def wrapped(x):
            value = func(x)
            x[:] = -7.0
            return value

        return wrapped

    f, g, h = VALLEY
    if habit == "reuses-output":
        problem = (f, reusing, h)
    else:
        problem = (overwriting(f), overwriting(g), overwriting(h))
    res = run(how, problem, [3.0, 1.0])
    check(res, res.x, [1.5, 2.25])


@over(EVERY)
@over(["steep", "flat"], "shape")
def test_true_minimum_is_called_a_success(how, shape):
    """No false alarms: not on a huge objective, nor at a start with zero curvature."""
    if shape == "steep":
        res = run(how, bowl(height=1e11), [0.5, 1.0])
    else:
        quartic = (
            lambda x: np.sum((x - CENTRE) ** 4),
            lambda x: 4 * (x - CENTRE) ** 3,
            lambda x: np.diag(12 * (x - CENTRE) ** 2),
        )
        res = run(how, quartic, CENTRE.copy())
    check(res, res.x, CENTRE)


@over(BOUNDED)
@over([0.5, 1e-10, 0.0], "width")
def test_no_call_outside_the_bounds(how, width):
    """x0 is a corner, and the last interval is wide, very narrow or one point."""
    lo, hi = np.array([0.0, 0.0, 0.5 - width]), np.array([1.0, 1.0, 0.5])
    seen = []

    def f(x):
        seen.append(np.array(x))
        return x[0] ** 1.5 + x[0] + (x[1] - x[2]) ** 2 + (x[1] - 1) ** 2

    def g(x):
        seen.append(np.array(x))
        return np.array([1.5 * x[0] ** 0.5 + 1, 4 * x[1] - 2 * x[2] - 2, 2 * (x[2] - x[1])])

    res = run(how, (f, g, None), [1.0, 0.0, lo[2]], bounds=list(zip(lo, hi, strict=True)))
    points = np.array(seen + [res.x])
    assert np.all((lo <= points) & (points <= hi)), "left the box"
    check(res, res.x, [0, 0.75, 0.5])


@over(EVERY)
def test_books_are_right_when_maxiter_stops_the_run(how):
    """Counts are true counts, and fun and jac belong to the x returned. May fail."""
    f, g, h = VALLEY
    fs, gs = [], []
    counted = (lambda x: fs.append(1) or f(x), lambda x: gs.append(1) or g(x), h)
    x0 = np.array([-3.0, 7.0])
    res = run(how, counted, x0, options={"maxiter": 2})
    check(res, res.x, [1.5, 2.25], must_solve=False)
    assert res.nit <= 2
    assert res.nfev == len(fs)
    assert "/" in how or res.njev == len(gs)
    assert res.fun <= f(x0)
    assert_allclose(res.fun, f(res.x), rtol=1e-12)
    assert_allclose(res.jac, g(res.x), rtol=1e-3, atol=1e-3)


@over(WITH_JAC)
def test_gradient_returned_as_a_column(how):
    """Flatten it or refuse it, but never let it change the shape of x. May fail."""
    f, g, h = bowl()
    shapes = set()

    def watched(x):
        shapes.add(np.shape(x))
        return f(x)

    try:
        res = run(how, (watched, lambda x: g(x).reshape(2, 1), h), [0.5, 1.0])
    except (ValueError, TypeError):
        pass
    else:
        assert res.x.shape == (2,)
        check(res, res.x, CENTRE, must_solve=False)
    assert shapes <= {(2,)}


@over(EVERY)
@over([0.0, 1.0], "start")
@over([0.0, 5.0], "offset")
def test_an_inflection_is_not_a_minimum(how, start, offset):
    """No curvature shows the way down from x = 0. The minimum is at -3/4."""
    problem = (
        lambda x: offset + x[0] ** 4 + x[0] ** 3 + (x[1] - 1) ** 2,
        lambda x: np.array([4 * x[0] ** 3 + 3 * x[0] ** 2, 2 * (x[1] - 1)]),
        lambda x: np.diag([12 * x[0] ** 2 + 6 * x[0], 2]),
    )
    res = run(how, problem, [start, 3.0])
    check(res, res.x, [-0.75, 1])


@over(EVERY)
@over(["linear", "concave", "asymptote", "constant", "underflow"], "shape")
def test_functions_without_a_minimum_in_sight(how, shape):
    """Must fail."""
    problem = {
        "linear": (lambda x: x[0], lambda x: [1.0], lambda x: np.zeros((1, 1))),
        "concave": (lambda x: -(x @ x), lambda x: -2 * x, lambda x: -2 * np.eye(1)),
        "asymptote": (lambda x: 1 + np.exp(-x), lambda x: -np.exp(-x), lambda x: np.exp([-x])),
        "constant": (lambda x: 3.0, lambda x: [0.0], lambda x: np.zeros((1, 1))),
        "underflow": (
            lambda x: 1 - np.exp(-((x - 77) ** 2)),
            lambda x: 2 * (x - 77) * np.exp(-((x - 77) ** 2)),
            lambda x: np.array([(2 - 4 * (x - 77) ** 2) * np.exp(-((x - 77) ** 2))]),
        ),
    }[shape]
    res = run(how, problem, [1.0])
    assert not res.success, f"FALSE SUCCESS at {res.x}"


@over(WITH_JAC)
@over(["sign", "bias"], "mistake")
def test_a_wrong_gradient_gives_no_false_success(how, mistake):
    """May fail."""
    f, g, h = bowl()
    wrong = (lambda x: -g(x)) if mistake == "sign" else (lambda x: g(x) + np.array([0.3, 0]))
    res = run(how, (f, wrong, h), [0.5, 1.0])
    check(res, res.x, CENTRE, must_solve=False, atol=1e-3)


@over(EVERY)
@over(["f", "x"], "where")
def test_large_offsets(how, where):
    f, g, h = bowl()
    shift, lift = (1.8e9, 0) if where == "x" else (0, 1e7)
    problem = (lambda x: lift + f(x - shift), lambda x: g(x - shift), lambda x: h(x - shift))
    res = run(how, problem, shift + np.array([0.5, 1.0]))
    check(res, res.x - shift, CENTRE, atol=1e-3)


@over(EVERY)
@over([1e-18, 1e-6, 40.0], "size")
def test_a_start_whose_size_is_an_accident(how, size):
    res = run(how, bowl(), [size, 1.0])
    check(res, res.x, CENTRE)


@over(BOUNDED)
def test_a_start_clipped_to_zero_still_shows_its_units(how):
    f, g, h = bowl(unit=(1e-8, 1e-8))
    res = run(how, (f, g, h), [-1e-8, -1e-8], bounds=[(0, 5e-8)])
    check(res, res.x / 1e-8, CENTRE)


@over(EVERY)
def test_a_quartic_minimum_that_rounding_makes_flat(how):
    problem = (
        lambda x: 1 + (x + 0.18) ** 4,
        lambda x: 4 * (x + 0.18) ** 3,
        lambda x: 12 * (x + 0.18) ** 2,
    )
    res = run(how, problem, [-0.46])
    check(res, res.x, [-0.18], atol=1e-3)


@over(EVERY)
@over([0.0, 7.0], "offset")
def test_a_kink_is_not_mistaken_for_a_minimum(how, offset):
    """The valley floor is a crease, on which smooth methods jam. May fail."""
    problem = (
        lambda x: offset + 8 * abs(x[1] - x[0] ** 2) + (1 - x[0]) ** 2,
        lambda x: 8 * np.sign(x[1] - x[0] ** 2) * np.array([-2 * x[0], 1]) - [2 * (1 - x[0]), 0],
        lambda x: np.diag([2 - 16 * np.sign(x[1] - x[0] ** 2), 0]),
    )
    res = run(how, problem, [-1.2, 1.0], options={"maxfev": 20_000})
    check(res, res.x, [1, 1], must_solve=False, atol=1e-2)


@over(["default", "default/nojac", "default/black-box", "l-bfgs-b", "newton", "trust-ncg"])
def test_a_loss_that_fades_to_zero_has_no_minimum_but_a_hinge_has(how):
    margins = np.random.default_rng(0).normal(size=(30, 2))
    margins *= np.sign(margins.sum(axis=1))[:, None]  # separable
    logistic = (
        lambda w: np.logaddexp(0, -margins @ w).sum(),
        lambda w: -1 / (1 + np.exp(margins @ w)) @ margins,
        None,
    )
    assert not run(how, logistic, [0.0, 0.0]).success
    assert not run(how, (lambda x: np.exp(-x), lambda x: -np.exp(-x), None), [0.0]).success
    hinge = (
        lambda w: np.sum(np.maximum(1 - margins @ w, 0) ** 2),
        lambda w: -2 * np.maximum(1 - margins @ w, 0) @ margins,
        None,
    )
    res = run(how, hinge, [0.0, 0.0])
    check(res, res.fun, 0, atol=1e-12)


def test_looking_around_does_not_crash_a_function_that_raises_far_away():
    res = numopt.minimize(lambda x: math.exp(x[0]) - 2 * x[0] + 0 * math.exp(x[1]), [0.0, 0.0])
    check(res, res.x[0], math.log(2))


@over([2, 4, 10], "decades")
def test_many_variables_each_in_its_own_unit(decades):
    rng = np.random.default_rng(0)
    unit = 10 ** rng.uniform(-decades, decades, 700)
    f = numopt.functions.rosenbrock
    res = numopt.minimize(
        lambda x: f(x / unit),
        unit * rng.uniform(0.8, 1.2, 700),
        jac=lambda x: f.grad(x / unit) / unit,
    )
    check(res, res.x / unit, 1)


@over(EVERY)
def test_values_in_single_precision(how):
    f, g, h = bowl()
    res = run(how, (lambda x: float(np.float32(f(x))), g, h), [0.5, 1.0])
    check(res, res.x, CENTRE, atol=5e-3)


@over(EVERY)
@over([0.0, 1.0], "offset")
def test_minima_that_are_not_strict(how, offset):
    """One variable is unused, and of two others only the sum matters."""
    a = np.array([1.0, 1.0, 0.0])
    problem = (
        lambda x: offset + (a @ x - 3) ** 2,
        lambda x: 2 * (a @ x - 3) * a,
        lambda x: 2 * np.outer(a, a),
    )
    res = run(how, problem, [0.2, 0.7, 5.0])
    check(res, a @ res.x, 3)
    assert abs(res.x).max() < 100


@over(WITH_JAC)
def test_powells_singular_minimum(how):
    A = np.array([[1, 10, 0, 0], [0, 0, 5**0.5, -(5**0.5)], [0, 1, -2, 0], [1.8, 0, 0, -1.8]])
    k = np.array([2, 2, 4, 4])
    problem = (
        lambda x: np.sum((A @ x) ** k),
        lambda x: k * (A @ x) ** (k - 1) @ A,
        lambda x: A.T * (k * (k - 1) * (A @ x) ** (k - 2)) @ A,
    )
    res = run(how, problem, [3, -1, 0, 1])
    check(res, res.x, 0, atol=1e-3)


@over(["default", "l-bfgs-b", "newton-cg", "trust-ncg"])
def test_a_saddle_among_many_variables(how):
    """Past the size where the probe forms the Hessian."""
    d = np.r_[-1.0, np.linspace(1, 20, 999)]
    problem = (lambda x: d @ x**2 + x[0] ** 4 / 2, lambda x: 2 * d * x + 2 * (d < 0) * x**3, None)
    res = numopt.minimize(problem[0], d > 0, jac=problem[1], **method_of(how))
    check(res, abs(res.x), d < 0)


@over(EVERY)
def test_a_loose_tolerance_does_not_excuse_a_saddle_or_a_runaway(how):
    saddle = (
        lambda x: x[0] ** 2 + (x[1] ** 2 - 1) ** 2,
        lambda x: np.array([2 * x[0], 4 * x[1] * (x[1] ** 2 - 1)]),
        lambda x: np.diag([2.0, 12 * x[1] ** 2 - 4]),
    )
    res = run(how, saddle, [5.0, 0.0], tol=1e-4)
    check(res, abs(res.x), [0, 1], atol=1e-2)
    runaway = (
        lambda x: -np.log1p(x @ x),
        lambda x: -2 * x / (1 + x @ x),
        lambda x: np.array([2 * (x**2 - 1) / (1 + x @ x) ** 2]),
    )
    assert not run(how, runaway, [2.0], tol=1e-4).success


@over(["none", "2-point", "jac", "hess", "bounds"], "given")
@over(range(5), "seed")
def test_units_change_neither_answer_nor_verdict_of_the_default(given, seed):
    """Rastrigin has many minima, so the same answer needs the same path."""
    rng, f = np.random.default_rng(seed), numopt.functions.rastrigin
    x0, answers = rng.uniform(-4, 4, 3), []
    for height, unit in (
        (1.0, np.ones(3)),
        (10 ** rng.uniform(-20, 20), 10 ** rng.uniform(-9, 9, 3)),
    ):
        extra = {
            "jac": lambda x, c=height, u=unit: c * f.grad(x / u) / u,
            "hess": lambda x, c=height, u=unit: c * f.hess(x / u) / u / u[:, None],
            "bounds": list(zip(-4 * unit, 4 * unit, strict=True)),
        }
        forms = {"none": {}, "2-point": {"jac": "2-point"}}
        extra = forms[given] if given in forms else {name: extra[name] for name in ("jac", given)}
        res = numopt.minimize(lambda x, c=height, u=unit: c * f(x / u), x0 * unit, **extra)
        assert res.success
        answers.append(res.x / unit)
    assert_allclose(*answers, atol=1e-6)
