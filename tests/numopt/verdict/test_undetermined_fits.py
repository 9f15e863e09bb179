"""Fits whose cost settles while a parameter is free return soon, and say which it is."""

import contextlib
import warnings

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import numopt
from tests.black_box import BlackBox

X = np.linspace(0.1, 5, 25)


def noisy(y, noise, seed):
    return y + noise * np.random.default_rng(seed).standard_normal(np.shape(y))


def decay(x, a, k, c):
    return a * np.exp(-k * x) + c


def nearly_straight(seed):
    """These data curve the wrong way, so the best decay is the line at a → ∞ and k → 0."""
    return noisy(2 - 0.3 * X - 0.01 * X**2, 0.02, seed)


@pytest.mark.parametrize("seed", range(4))
def test_a_decay_fitted_to_straight_data_returns_soon_with_infinite_variances(seed):
    y = nearly_straight(seed)
    with pytest.warns(numopt.OptimizeWarning):
        p, cov = numopt.curve_fit(BlackBox(decay, cap=1000), X, y, [1, 1, 1])
    line = np.polyval(np.polyfit(X, y, 1), X)
    excess = np.sum((decay(X, *p) - y) ** 2) - np.sum((line - y) ** 2)
    assert excess < 0.02**2  # That is one unit of χ², which the data cannot tell from none.
    assert np.isinf(np.diag(cov)).all()


@pytest.mark.parametrize("seed", range(4))
def test_least_squares_claims_no_minimum_of_a_decay_on_straight_data(seed):
    y = nearly_straight(seed)
    result = numopt.least_squares(BlackBox(lambda p: decay(X, *p) - y, cap=1000), [1, 1, 1])
    assert not result.success
    assert "no minimum is claimed" in result.message


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", [4, 8])
def test_a_dose_response_with_one_point_on_its_slope_takes_at_most_ten_times_scipys_calls(seed):
    dose, p0 = np.geomspace(1e-3, 1e3, 7), [0, 90, 2, 1]

    def model(dose, low, high, half, steepness):
        return low + (high - low) / (1 + (dose / half) ** steepness)

    y, theirs = noisy(model(dose, 5, 100, 1, 3), 3, seed), BlackBox(model)
    with contextlib.suppress(RuntimeError):
        scipy.optimize.curve_fit(theirs, dose, y, p0)
    p, _ = numopt.curve_fit(BlackBox(model, cap=10 * theirs.calls), dose, y, p0)
    least = 3 * (y[:3].var() + y[4:].var())  # two levels, and the middle point met exactly
    assert np.sum((model(dose, *p) - y) ** 2) <= 1.001 * least


def test_two_decays_fitted_exactly_to_one_return_with_a_warning():
    def model(x, a, k, b, m):
        return a * np.exp(-k * x) + b * np.exp(-m * x)

    y = 3 * np.exp(-X)
    with pytest.warns(numopt.OptimizeWarning):
        p, cov = numopt.curve_fit(BlackBox(model, cap=3000), X, y, [1, 0.5, 1, 2])
    assert_allclose(model(X, *p), y, rtol=0, atol=1e-8)
    assert np.isinf(np.diag(cov)).any()


@pytest.mark.parametrize("method", ["lm", "trf"])
def test_an_exact_jacobian_gives_redundant_parameters_no_error_bars(method):
    y = 3 * X + 0.01 * np.sin(9 * X)
    with pytest.warns(numopt.OptimizeWarning):
        p, cov = numopt.curve_fit(
            lambda x, a, b: (a + b) * x, X, y, method=method, jac=lambda x, a, b: np.c_[x, x]
        )
    assert_allclose(p.sum(), (X @ y) / (X @ X), rtol=1e-8)
    assert np.isinf(np.diag(cov)).all()


def test_a_line_far_from_the_origin_is_determined_from_every_start():
    """Its valley is as narrow as that of an undetermined fit, but it has an end."""
    t = 1e6 + np.linspace(0, 1, 200)
    y = 0.57 - 1.18 * (t - 1e6)
    for start in np.linspace(-1.3, -1.1, 21):
        with warnings.catch_warnings(action="error"):
            p, _ = numopt.curve_fit(lambda t, slope, level: slope * t + level, t, y, [start, 0.6])
        assert_allclose(np.polyval(p, t), y, rtol=0, atol=1e-6)
