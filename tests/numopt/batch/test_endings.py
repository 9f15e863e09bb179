"""Problems without a regular minimum end inside the batch, soon and honestly."""

import contextlib

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal

from numopt import curve_fit_batch, minimize_batch
from tests.black_box import BlackBox

pytestmark = pytest.mark.filterwarnings("ignore")

T, P0 = np.linspace(0, 10, 40), [1, 5, 1, 1]
PIXELS = np.reshape(np.meshgrid(np.arange(9.0), np.arange(9.0)), (2, -1))


def peak(t, height, centre, width, floor):
    return height * np.exp(-(((t - centre) / width) ** 2) / 2) + floor


def spot(xy, height, x0, y0, width, floor):
    return height * np.exp(-((xy[0] - x0) ** 2 + (xy[1] - y0) ** 2) / (2 * width**2)) + floor


def noisy(y, noise, seed=0):
    return y + noise * np.random.default_rng(seed).standard_normal(np.shape(y))


def variances(result):
    return np.diagonal(result.cov, 0, -2, -1)


def best_fit(model, x, y, p0):
    return scipy.optimize.curve_fit(model, x, y, p0, ftol=1e-14, xtol=1e-14)[0]


def scipy_calls(model, x, rows, p0):
    counted = BlackBox(model)
    for y in rows:
        with contextlib.suppress(RuntimeError):
            scipy.optimize.curve_fit(counted, x, y, p0)
    return counted.calls


@pytest.mark.parametrize("seed", [0, 3])
def test_pixels_of_pure_noise_take_few_calls_and_spoil_no_other(seed):
    heights = np.r_[np.linspace(1, 3, 6), np.zeros(6)][:, None]
    rows = noisy(peak(T, heights, 5.2, 0.9, 1), 0.1, seed)
    result = curve_fit_batch(BlackBox(peak, 3 * scipy_calls(peak, T, rows, P0)), T, rows, P0)
    assert result.success[:6].all()
    assert_allclose(result.x[:6], [best_fit(peak, T, y, P0) for y in rows[:6]], rtol=1e-4)


def test_regions_without_a_spot_take_few_calls():
    rows, p0 = np.random.default_rng(0).poisson(5, (5, 81)), [30, 4, 4, 1.5, 3]
    model = BlackBox(spot, 3 * scipy_calls(spot, PIXELS, rows, p0))
    assert np.isfinite(curve_fit_batch(model, PIXELS, rows, p0).x).all()


@pytest.mark.usefixtures("source")
def test_a_fit_to_noise_is_a_minimum_or_says_that_it_is_not():
    rows = noisy(np.ones((60, 40)), 0.1)
    result = curve_fit_batch(peak, T, rows, P0)
    assert 0 < np.count_nonzero(~result.success) < 30
    assert np.isinf(variances(result)[~result.success]).all()
    for k in np.flatnonzero(result.success):
        polished = scipy.optimize.least_squares(lambda p, k=k: peak(T, *p) - rows[k], result.x[k])
        assert polished.cost > result.cost[k] * (1 - 1e-5)


@pytest.mark.usefixtures("source")
@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), (0, np.inf)], ids=["free", "bounded"])
def test_empty_and_saturated_pixels_leave_the_peak_undetermined(bounds):
    levels = np.array([0.0, 1, 255, 65535])
    result = curve_fit_batch(peak, T, levels[:, None] + 0 * T, P0, bounds=bounds)
    assert result.success.all()
    assert_allclose(peak(T, *result.x.T[..., None]), levels[:, None] + 0 * T, atol=1e-7)
    assert np.isinf(variances(result)[:, 1:3]).all()


@pytest.mark.usefixtures("source")
@pytest.mark.parametrize("upper", [np.inf, [9, 300, 2, 9]], ids=["free", "bounded"])
def test_a_start_on_a_plateau_is_left_or_fails(upper):
    y = noisy(peak(T, 2, 5, 1, 1), 0.01)
    starts = [[1, centre, 1, 1] for centre in (20, 60, 100, 290, 300)]
    result = curve_fit_batch(peak, T, 5 * [y], starts, bounds=([0, 0, 0.1, 0], upper))
    for k in np.flatnonzero(result.success):
        assert result.cost[k] < 0.99 * np.sum((y - y.mean()) ** 2) / 2 or result.x[k, 0] == 0


@pytest.mark.usefixtures("source")
def test_a_runaway_is_no_success():
    """The best Gaussian through a parabola is infinitely high and wide."""
    result = curve_fit_batch(peak, T, [30 - (T - 5) ** 2 - 0.01 * (T - 5) ** 4], [25, 5, 3, 5])
    assert not result.success.any()
    assert np.isinf(result.cov).all()


@pytest.mark.parametrize("how", ["differences", "recorded"])
@pytest.mark.parametrize(
    "model",
    [
        lambda t, a, b, c: a * b * t + c,
        lambda t, a, b, c: (a + b) * t + c,
        lambda t, a, b, c: a * np.exp(b) * t + c,
    ],
)
def test_redundant_parameters_alone_get_infinite_variances(use, how, model):
    use(how)
    rows = noisy(np.tile(2 * T + 1, (5, 1)), 0.1)
    result = curve_fit_batch(model, T, rows, [1, 1, 0.5])
    assert result.success.all()
    assert np.isinf(variances(result)[:, :2]).all()
    for k, y in enumerate(rows):
        line, cov = np.polyfit(T, y, 1, cov=True)
        assert_allclose(result.x[k, 2], line[1], rtol=1e-5)
        assert_allclose(result.cov[k, 2, 2], cov[1, 1], rtol=1e-4)


@pytest.mark.parametrize("how", ["differences", "recorded"])
@pytest.mark.parametrize("offset", [1e4, 1e7])
def test_an_ill_conditioned_fit_keeps_its_error_bars(use, how, offset):
    use(how)
    rows = noisy(np.tile(2 * T + 1, (3, 1)), 0.1)
    result = curve_fit_batch(lambda t, a, b: a * t + b, T + offset, rows)
    assert result.success.all()
    for k, y in enumerate(rows):
        line, cov = np.polyfit(T, y, 1, cov=True)
        assert_allclose(result.x[k, 0], line[0], rtol=1e-5)
        assert_allclose(result.cov[k, 0, 0], cov[0, 0], rtol=1e-2)


@pytest.mark.parametrize("how", ["differences", "recorded"])
def test_a_breakpoint_may_rest_on_a_data_point(use, how):
    def ramp(t, slope, corner, floor):
        return slope * np.maximum(t - corner, 0) + floor

    use(how)
    rows = noisy(ramp(T, 1, np.linspace(3, 7, 100)[:, None], 0), 0.3)
    result = curve_fit_batch(ramp, T, rows, [1, 5, 0])
    assert np.any(abs(result.x[:, 1:2] - T) < 1e-5)
    assert result.success.all()


@pytest.mark.parametrize("how", ["differences", "recorded"])
def test_a_slanted_kink_is_not_taken_for_a_minimum(use, how):
    use(how)
    starts = np.random.default_rng(0).uniform(-3, 3, (20, 2))
    result = minimize_batch(lambda x: 9 * abs(x[..., 0] - x[..., 1]) + (x**2).sum(-1), starts)
    assert not np.any(result.success & (result.fun > 1e-8))


@pytest.mark.parametrize("how", ["differences", "recorded"])
@pytest.mark.parametrize("noise", ["gaussian", "poisson"])
def test_a_start_may_be_far_smaller_than_the_data(use, how, noise):
    use(how)
    units = np.array([1, 1e9, 1e5, 1e12])[:, None]
    rows = units * (2 * np.exp(-T / 3) + 0.1)
    result = curve_fit_batch(lambda t, a, k, b: a * np.exp(-t / k) + b, T, rows, noise=noise)
    assert result.success.all()
    assert_allclose(result.x, [2, 0, 0.1] * units + [0, 3, 0], rtol=1e-6)


@pytest.mark.parametrize("decimals", [6, 8])
def test_a_model_may_round_its_values(decimals):
    rows = noisy(peak(T, 2, np.linspace(4, 6, 20)[:, None], 1, 1), 0.05)
    result = curve_fit_batch(lambda t, *p: np.round(peak(t, *p), decimals), T, rows, P0)
    smooth = curve_fit_batch(peak, T, rows, P0)
    assert result.success.all()
    assert_allclose((result.x - smooth.x) / variances(smooth) ** 0.5, 0, atol=0.1)
    assert_allclose(variances(result), variances(smooth), rtol=0.02)


@pytest.mark.usefixtures("source")
def test_a_fit_leaves_a_saddle():
    result = curve_fit_batch(lambda t, a, b: a * b + (a - b) * t, T, [4 + 0 * T], [0, 0])
    assert result.success.all()
    assert_allclose(abs(result.x), 2)


def test_a_limit_on_calls_bounds_the_cost_of_a_hopeless_row():
    rows, p0 = np.random.default_rng(0).poisson(5, (5, 81)), [30, 4, 4, 1.5, 3]
    model = BlackBox(spot, cap=5 * 3 * 11 + 200)  # with central differences, and checks
    result = curve_fit_batch(model, PIXELS, rows, p0, max_nfev=3)
    assert_array_equal(result.status, 1)
    assert np.isinf(result.cov).all()


def test_a_limit_on_time_ends_every_problem():
    fits = curve_fit_batch(peak, T, noisy(np.ones((9, 40)), 0.1), P0, maxtime=0)
    minima = minimize_batch(lambda x: np.sum(x**2), np.ones((9, 2)), maxtime=0)
    assert_array_equal([fits.status, minima.status], 1)
    assert_array_equal(fits.x, 9 * [P0])
    assert_array_equal(minimize_batch(lambda x: np.cosh(x[0]), [[30.0]], max_nfev=5).status, 1)


MINIMA = {
    "quartic": lambda u, v: u**2 + v**4,
    "raised quartic": lambda u, v: 1 + (u - 1) ** 2 + (v - 2) ** 4,
    "unused": lambda u, v: (u - 1) ** 2 + 0 * v,
    "valley": lambda u, v: (u + v - 1) ** 2 + 1,
    "ring": lambda u, v: (u * u + v * v - 1) ** 2,
    "hinge": lambda u, v: np.maximum(u + 1, 0) ** 2 + np.maximum(v + 2, 0) ** 2,
}
NO_MINIMA = {
    "saddle": lambda u, v: u**2 - v**2,
    "cubic": lambda u, v: u**2 + v**3,
    "linear": lambda u, v: u**2 + v,
    "fading": lambda u, v: u**2 + np.exp(-v),
    "raised fading": lambda u, v: 1 + u**2 + np.exp(-v),
    "slanted fading": lambda u, v: 1 + (u - v) ** 2 + np.exp(-u - v),
    "hyperbola": lambda u, v: (u * v - 1) ** 2 + u**2,
    "reciprocal": lambda u, v: 1 + u**2 + 1 / (1 + v * v),
    "constant": lambda u, v: 1 + 0 * u * v,
}


@pytest.mark.parametrize("how", ["differences", "recorded"])
@pytest.mark.parametrize("name", MINIMA | NO_MINIMA)
def test_a_success_is_a_minimum_and_a_singular_minimum_a_success(use, how, name):
    use(how)
    f = (MINIMA | NO_MINIMA)[name]
    starts = np.r_[np.random.default_rng(0).uniform(0.5, 3, (8, 2)), [[0, 0]]]
    result = minimize_batch(lambda x: f(x[..., 0], x[..., 1]), starts)
    assert_array_equal(result.success, name in MINIMA)
    if name in MINIMA:
        assert_allclose(result.fun, np.round(result.fun), atol=1e-10)
