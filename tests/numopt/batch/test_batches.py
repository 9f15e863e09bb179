import math
import tracemalloc

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal

import numopt
from numopt import OptimizeWarning, curve_fit_batch, minimize_batch
from numopt.api import batches
from numopt.batch import problems
from numopt.functions import rastrigin, rosenbrock
from tests.black_box import BlackBox

B, M = 12, 40
RNG = np.random.default_rng(0)
T = np.linspace(-4, 4, M)
TRUTH = RNG.uniform([1, -1, 0.6, 0], [4, 1, 1.4, 1], (B, 4))
P0, BOUNDS = [2, 0, 1, 0.5], ([0, -3, 0.1, 0.2], [3, 3, 5, 2])


def peak(t, height, centre, width, floor):
    return height * np.exp(-0.5 * ((t - centre) / width) ** 2) + floor


def peak_jacobian(t, height, centre, width, floor):
    z = (t - centre) / width
    g = np.exp(-0.5 * z * z)
    return np.stack([g, height * g * z / width, height * g * z * z / width, 1 + 0 * g], axis=-1)


Y = peak(T, *TRUTH.T[..., None]) + 0.05 * RNG.normal(size=(B, M))
SIGMA = RNG.uniform(0.03, 0.1, (B, M))


@pytest.fixture(autouse=True)
def _small_chunks_and_blocks(monkeypatch):
    monkeypatch.setattr(batches, "MOST_IN_CHUNK", 7)
    monkeypatch.setattr(problems, "BLOCK", 3 * M)


@pytest.fixture
def together(monkeypatch):
    """Fail if any problem is refused its certificate."""
    monkeypatch.setattr("numopt.batch.driver.probe", None)


def scipy_fit(t, y, p0, **keywords):
    exact = {"method": "trf", "ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15}
    return scipy.optimize.curve_fit(peak, t, y, p0, jac=peak_jacobian, **exact, **keywords)


def assert_row_matches(result, row, expected):
    assert result.success[row]
    errors = np.sqrt(np.diag(expected[1]))
    assert_allclose((result.x[row] - expected[0]) / errors, 0, atol=1e-4)
    assert_allclose((result.cov[row] - expected[1]) / np.outer(errors, errors), 0, atol=1e-5)


@pytest.mark.usefixtures("together")
@pytest.mark.parametrize("how", ["differences", "given", "recorded", "kernel"])
@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), BOUNDS], ids=["free", "bounded"])
@pytest.mark.parametrize(
    "sigma", [None, 0.1, SIGMA[0], np.diag(SIGMA[0] ** 2) + 1e-3], ids=["none", "0d", "1d", "2d"]
)
def test_each_fit_matches_scipy(use, how, bounds, sigma):
    use(how)
    jac = peak_jacobian if how == "given" else None
    result = curve_fit_batch(peak, T, Y, P0, sigma, bounds, jac)
    assert result.derivatives == how.replace("kernel", "recorded")
    spread = np.full(M, sigma) if isinstance(sigma, float) else sigma
    for row in range(B):
        assert_row_matches(result, row, scipy_fit(T, Y[row], P0, sigma=spread, bounds=bounds))
    if sigma is None:
        assert_allclose(result.cost, np.sum((peak(T, *result.x.T[..., None]) - Y) ** 2, axis=1) / 2)


@pytest.mark.usefixtures("together")
def test_everything_for_each_problem_its_own():
    shift = 100 * np.arange(B)[:, None] * [0, 1, 0, 0]
    t, p0, lower, upper = T + shift[:, 1:2], P0 + shift, BOUNDS[0] + shift, BOUNDS[1] + shift

    def watched(t, *p):
        own = np.stack(p, axis=-1)[:, 0] - (t[:, :1] + 4) * [0, 1, 0, 0]
        assert np.all((BOUNDS[0] <= own) & (own <= BOUNDS[1]))
        return peak(t, *p)

    result = curve_fit_batch(watched, t, Y, p0, SIGMA, (lower, upper), absolute_sigma=True)
    for k in range(B):
        own = {"sigma": SIGMA[k], "absolute_sigma": True, "bounds": (lower[k], upper[k])}
        assert_row_matches(result, k, scipy_fit(t[k], Y[k], p0[k], **own))


@pytest.mark.usefixtures("together")
def test_other_array_libraries(on):
    def model(t, height, centre, width, floor):
        return height * on.xp.exp(-0.5 * ((t - centre) / width) ** 2) + floor

    result = curve_fit_batch(model, on(T), on(Y), P0, on(SIGMA), BOUNDS)
    expected = curve_fit_batch(peak, T, Y, P0, SIGMA, BOUNDS)
    assert_allclose(on.host(result.x), expected.x, atol=1e-7)
    assert_allclose(on.host(result.cov), expected.cov, atol=1e-8)
    result = minimize_batch(rosenbrock, on([[-1.2, 1], [3, 3]]), rosenbrock.grad)
    assert_allclose(on.host(result.x), 1, atol=1e-8)


@pytest.mark.usefixtures("together")
def test_a_fixed_parameter_and_several_predictors():
    bounds = [0, -3, 0.1, 0.5], [9, 3, 5, 0.5]
    result = curve_fit_batch(
        lambda x, *p: peak(x[0] + x[1], *p), (T / 2, T / 2), Y, P0, bounds=bounds
    )
    p, cov = numopt.curve_fit(peak, T, Y[5], P0, bounds=bounds)
    assert_allclose(result.x[5], p, rtol=1e-6)
    assert_allclose(result.cov[5], cov, atol=1e-8)


@pytest.mark.usefixtures("source")
def test_a_bad_row_affects_no_other():
    y, p0, sigma = Y.copy(), np.tile(P0, (B, 1)), SIGMA.copy()
    y[1, 5], y[2], p0[8, 2], sigma[9, 0], y[10] = np.nan, np.inf, np.nan, 0, 1e300
    result, clean = curve_fit_batch(peak, T, y, p0, sigma), curve_fit_batch(peak, T, Y, P0, SIGMA)
    bad = np.isin(range(B), [1, 2, 8, 9, 10])
    assert_array_equal(result.success, ~bad)
    assert_array_equal(result.status, 3 * bad)
    assert np.isnan(result.x[bad]).all()
    assert np.isnan(result.cov[bad]).all()
    assert_allclose(result.x[~bad], clean.x[~bad], rtol=1e-8)
    assert result.message == "Of 12 problems, 7 converged, 5 met NaN or infinity."


@pytest.mark.parametrize("how", ["masked", "omitted"])
@pytest.mark.usefixtures("source")
def test_points_are_left_out(how):
    gaps = RNG.random((B, M)) < 0.2
    gaps[3] = True
    y = np.ma.array(Y, mask=gaps) if how == "masked" else np.where(gaps, np.nan, Y)
    result = curve_fit_batch(peak, T, y, P0, nan_policy="omit" if how == "omitted" else None)
    assert not result.success[3]
    for row in 0, 11:
        assert_row_matches(result, row, scipy_fit(T[~gaps[row]], Y[row, ~gaps[row]], P0))


@pytest.mark.usefixtures("source")
def test_irregular_fits_get_the_verdict_of_curve_fit():
    y = np.array([Y[0], np.full(M, 0.5) - 0.1 * np.exp(-T * T)])  # a dip: the height ends at 0
    with pytest.warns(OptimizeWarning, match="centre in 1, width in 1 of the fits"):
        result = curve_fit_batch(peak, T, y, P0, bounds=([0, -0.5, 0.5, 0], [9, 0.5, 1.5, 9]))
    assert result.success.all()
    assert_allclose(result.x[1, [0, 3]], [0, y[1].mean()])
    assert_array_equal(np.isinf(np.diagonal(result.cov, 0, 1, 2)), [[0, 0, 0, 0], [0, 1, 1, 0]])


@pytest.mark.parametrize("dtype", [np.float32, np.uint16])
@pytest.mark.usefixtures("together")
def test_compact_data_and_a_model_in_single_precision(dtype):
    counts = (1000 * Y + 300).astype(dtype)
    result = curve_fit_batch(
        lambda t, *p: peak(t, *p).astype(np.float32), T, counts, [2e3, 0, 1, 1e3]
    )
    expected, cov = scipy_fit(T, counts[4].astype(float), result.x[4])
    assert_allclose((result.x[4] - expected) / np.sqrt(np.diag(cov)), 0, atol=0.02)


FOR_ONE_FIT = [
    lambda t, a, c: a * (g := np.exp(-((t - c) ** 2))) / g.sum(),
    lambda t, a, c: a * (g := np.exp(-((t - c) ** 2))) / g.max(),
    lambda t, a, c: a * np.roll(np.exp(-((t - c) ** 2)), 1) + np.roll(c * t, 1),
    lambda t, a, c: a * np.cumsum(np.exp(-((t - c) ** 2))),
    lambda t, a, c: a * t + c if c > 1.1 else a * t + 2 * c - 1.1,
    lambda t, a, c: np.convolve(a * np.exp(-((t - c) ** 2)), [0.2, 0.5, 0.3], "same"),
    lambda t, a, c: np.array([a, c]) @ np.array([t, t * t]),
    lambda t, a, c: a * math.cos(c) * t + math.sin(c),
]


@pytest.mark.parametrize("model", FOR_ONE_FIT)
@pytest.mark.parametrize("count", [1, B])
def test_a_model_may_be_written_for_one_fit(model, count):
    truth = np.linspace([1, 0.8], [2, 1.3], count)
    rows = [model(T, *p) + 1e-3 * np.sin(40 * T) for p in truth]
    result = curve_fit_batch(model, T, rows, [1, 1])
    for k, y in enumerate(rows):
        assert_row_matches(result, k, numopt.curve_fit(model, T, y, [1, 1]))


@pytest.mark.parametrize("model", FOR_ONE_FIT[:5])
@pytest.mark.parametrize("count", [1, B])
def test_a_model_that_mixes_rows_and_cannot_be_recorded_is_refused(model, count):
    with pytest.raises(ValueError, match="axis=-1, keepdims=True"):
        curve_fit_batch(BlackBox(model), T, Y[:count], [1, 0])


def test_finished_problems_cost_nothing_more():
    def rows_evaluated(p0):
        model = BlackBox(peak)
        curve_fit_batch(model, T, np.tile(Y[0], (7, 1)), p0)
        return model.calls

    easy, hard = TRUTH[0], [300, 2, 4, 20]
    one_hard = rows_evaluated([hard, *6 * [easy]]) - rows_evaluated(easy)
    assert 0 < one_hard < 1.1 * (rows_evaluated(hard) - rows_evaluated(easy)) / 7


def test_memory_does_not_grow_with_the_data(monkeypatch):
    monkeypatch.setattr(batches, "MOST_IN_CHUNK", 50)
    monkeypatch.setattr(problems, "BLOCK", 2**15)
    t = np.linspace(0, 1, 500)
    y = np.broadcast_to(np.float32(1 + t + np.sin(99 * t)), (4000, 500))
    tracemalloc.start()
    assert curve_fit_batch(lambda t, a, b: a + b * t, t, y).success.all()
    assert tracemalloc.get_traced_memory()[1] < y.size * 4 / 2
    tracemalloc.stop()


def test_progress_and_an_interrupt(capsys):
    def interrupted(t, *p):
        if np.all(t[:, 0] > 0) and len(t) == 3:  # a block of the second chunk
            raise KeyboardInterrupt
        return peak(t - t[:, :1] - 4, *p)

    assert curve_fit_batch(peak, T, Y, P0, progress=True).success.all()
    assert "12/12" in capsys.readouterr().err
    with pytest.raises(KeyboardInterrupt) as caught:
        curve_fit_batch(interrupted, T + 9 * (np.arange(B) >= 6)[:, None], Y, P0)
    assert_array_equal(caught.value.result.success, np.arange(B) < 6)


def test_an_empty_batch():
    assert curve_fit_batch(peak, T, Y[:0], P0).cov.shape == (0, 4, 4)
    assert minimize_batch(rastrigin, np.empty((0, 3))).x.shape == (0, 3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"ydata": Y[0]}, r"shape \(B, m\)"),
        ({"p0": np.ones((5, 4))}, r"\(12, n\)"),
        ({"xdata": T[1:]}, r"not \(\d+, 40\)"),
        ({"sigma": np.ones(B)}, "sigma has shape"),
        ({"ydata": np.tile(Y[0], (M, 1)), "sigma": np.eye(M) + 1}, "could be a covariance"),
        ({"bounds": (0, 1)}, r"p0\[0\] is outside"),
        ({"bounds": ([0, 0], 9)}, "bounds for 2 variables"),
        ({"f": BlackBox(peak), "jac": lambda t, *p: np.stack([t, t, t, t])}, "leave jac out"),
        ({"noise": "poisson"}, "negative count"),
        ({"noise": "poisson", "sigma": 1}, "takes no sigma"),
        ({"noise": "white"}, "noise"),
        ({"maxtime": -1}, "maxtime"),
        ({"ydata": Y.reshape(3, 4, M), "p0": np.ones((4, 3, 4))}, r"has shape \(3, 4, 4\)"),
        ({"ydata": Y * np.nan, "nan_policy": "raise"}, "ydata contains NaN"),
    ],
)
def test_bad_input(change, cause):
    with pytest.raises(ValueError, match=cause):
        curve_fit_batch(**{"f": peak, "xdata": T, "ydata": Y, "p0": P0, **change})


DERIVATIVES = {"none": (), "jac": ("grad",), "both": ("grad", "hess")}


@pytest.mark.parametrize("given", DERIVATIVES.values(), ids=DERIVATIVES)
def test_multistart_ends_at_true_minima(given):
    starts = np.r_[RNG.uniform(-5, 5, (30, 3)), [[0.50254604, 0, 0]]]  # the last is on a ridge
    result = minimize_batch(rastrigin, starts, *(getattr(rastrigin, name) for name in given))
    assert result.success.all()
    assert_allclose(rastrigin.grad(result.x), 0, atol=1e-5)
    assert np.all(np.linalg.eigvalsh(rastrigin.hess(result.x)) > 100)
    assert_allclose(result.fun, rastrigin(result.x))


@pytest.mark.parametrize("method", [None, "trust-ncg"])
def test_arguments_and_bounds_for_each_problem(method):
    centres, upper = RNG.normal(size=(B, 3)), RNG.uniform(0, 1, (B, 3))

    def fun(x, weight, centre, upper):
        assert np.all(x <= upper)
        return weight * np.cosh(x - centre).sum(axis=-1)

    bounds = np.stack([np.full((B, 3), -np.inf), upper], axis=-1)
    result = minimize_batch(
        fun, np.ones((B, 3)), None, None, (1e-9,), (centres, upper), bounds, method
    )
    assert result.success.all()
    assert_allclose(result.x, np.minimum(centres, upper), atol=1e-6)


def test_no_false_success_in_a_batch():
    def fun(x, kind):
        u, v = x[:, 0], x[:, 1]
        shapes = [v**2, -(v**2), v**3, np.exp(-v), np.nan * v, (v**2 - 1) ** 2, -np.log1p(v**2)]
        return (u - 1) ** 2 + np.choose(kind, shapes) + 1

    starts = [[3, 1], [3, 0], [3, 1], [3, 1], [3, 1], [3, 0], [3, 1]]
    result = minimize_batch(fun, starts, batch_args=(np.arange(7),))
    assert_array_equal(result.success, [1, 0, 0, 0, 0, 1, 0])
    assert_allclose(abs(result.x[[0, 5]]), [[1, 0], [1, 1]], atol=1e-6)


def test_a_wrong_gradient_is_no_success():
    def fun(x):
        return np.sum((x - 1) ** 2, axis=-1)

    for jac, bounds in (lambda x: 2 * (x - 2), None), (lambda x: 1 + 0 * x, [(0, 3)] * 2):
        result = minimize_batch(fun, np.full((3, 2), 2.5), jac, bounds=bounds)
        assert not np.any(result.success & (result.fun > 1e-9))


@pytest.mark.parametrize(
    "fun",
    [
        lambda x: np.sum(x**2),
        lambda x: x[0] ** 2 + x[1] ** 2,
        lambda x: np.sum((x - x.mean()) ** 2, -1),
    ],
)
def test_a_function_may_be_written_for_one_problem_if_it_can_be_recorded(fun):
    starts = np.array([[1.0, 2], [3, -1]])
    result = minimize_batch(fun, starts)
    assert result.success.all()
    assert result.derivatives == "recorded"
    assert_allclose([fun(x) for x in result.x], 0, atol=1e-16)
    with pytest.raises(ValueError, match=r"x\[..., i\]"):
        minimize_batch(BlackBox(fun), starts)
