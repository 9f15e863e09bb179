"""A minimum on a kink is a success, and a kink that is no minimum is not."""

import itertools

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import numopt
from tests.black_box import both_forms, in_form

pytestmark = pytest.mark.filterwarnings("ignore")


def noisy(y, noise, seed):
    return y + noise * np.random.default_rng(seed).standard_normal(np.shape(y))


@both_forms
def test_the_message_says_that_the_minimum_is_on_a_kink(form):
    f = in_form(form, lambda x: 1 + abs(x[0] - 1) + (x[1] - 2) ** 2)
    result = numopt.minimize(f, [3.3, 0.4])
    assert result.success, result.message
    assert "kink" in result.message
    assert_allclose(result.x, [1, 2], atol=1e-3)


@both_forms
@pytest.mark.parametrize(("n", "seed"), [(2, 0), (5, 1), (5, 2), (8, 3)])
def test_the_lasso_reaches_the_value_of_soft_thresholding(form, n, seed):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(30, n))
    y = noisy(A @ (rng.normal(size=n) * (np.arange(n) % 2)), 0.3, seed + 100)

    def f(w):
        return np.sum((A @ w - y) ** 2) / 2 + 5 * np.abs(w).sum()

    w, step = np.zeros(n), np.linalg.norm(A, 2) ** -2
    for _ in range(500):
        u = w - step * A.T @ (A @ w - y)
        w = np.sign(u) * np.maximum(abs(u) - 5 * step, 0)
    assert not w.all()  # The minimum is on a kink.
    result = numopt.minimize(in_form(form, f, cap=50_000), np.zeros(n))
    assert result.success, result.message
    assert_allclose(result.fun, f(w), rtol=1e-5)


@both_forms
@pytest.mark.parametrize(("m", "n"), [(15, 1), (15, 2), (100, 2), (40, 4)])
def test_least_absolute_deviations_reach_the_value_of_the_linear_program(form, m, n):
    rng = np.random.default_rng(m + n)
    A = np.c_[np.ones(m), rng.normal(size=(m, n - 1))]
    y = A @ rng.normal(size=n) + rng.standard_t(2, m)
    least = -scipy.optimize.linprog(-y, A_eq=A.T, b_eq=np.zeros(n), bounds=(-1, 1)).fun  # the dual
    result = numopt.minimize(in_form(form, lambda w: np.abs(A @ w - y).sum(), 50_000), np.zeros(n))
    assert result.success, result.message
    assert_allclose(result.fun, least, rtol=1e-5)


SAMPLES = np.linspace(0, 10, 21)


def two_lines(x, corner, level, left, right):
    return level + left * np.minimum(x - corner, 0) + right * np.maximum(x - corner, 0)


@pytest.fixture(scope="module", params=[0, 1000, 2000])
def corner_on_a_sample(request):
    """Data whose one best corner lies exactly on a sample, their least χ², and its parameters."""
    grid = np.arange(0.5, 9.51, 1 / 16)

    def solve(corner, y):  # With the corner fixed, the model is linear.
        design = np.transpose([two_lines(SAMPLES, corner, *unit) for unit in np.eye(3)])
        c, (squares,), *_ = np.linalg.lstsq(design, y)
        return squares, [corner, *c]

    for seed in itertools.count(request.param):
        y = noisy(two_lines(SAMPLES, 5.0, 1.0, 0.3, 1.5), 0.3, seed)
        scan = np.array([solve(corner, y)[0] for corner in grid])
        k = scan.argmin()
        is_single = np.all(np.diff(scan[: k + 1]) < 0) and np.all(np.diff(scan[k:]) > 0)
        is_kink = min(solve(grid[k] + d, y)[0] for d in (-1e-5, 1e-5)) > scan[k]
        if grid[k] in SAMPLES and is_single and is_kink:
            break
    return y, *solve(grid[k], y)


@both_forms
@pytest.mark.parametrize("method", ["lm", "trf"])
def test_two_lines_that_meet_on_a_sample_are_fitted(corner_on_a_sample, form, method):
    y, least, want = corner_on_a_sample
    p, _ = numopt.curve_fit(in_form(form, two_lines), SAMPLES, y, [4.3, 0.5, 1, 2], method=method)
    assert np.sum((two_lines(SAMPLES, *p) - y) ** 2) <= least * (1 + 1e-5)
    assert_allclose(p, want, rtol=0, atol=0.02)


def test_a_change_point_is_fitted_on_every_data_set():
    x = np.arange(20.0)

    def model(x, level, slope, corner):
        return level + slope * np.maximum(x - corner, 0)

    for seed in range(50):
        y = noisy(model(x, 1, 0.5, 9.2), 0.5, seed)
        p, _ = numopt.curve_fit(model, x, y, [0, 1, 8.5])
        moves = 1e-4 * np.r_[np.zeros((1, 3)), np.eye(3), -np.eye(3)]
        here, *nearby = (np.sum((model(x, *(p + move)) - y) ** 2) for move in moves)
        assert here <= min(nearby) * (1 + 1e-5), seed
