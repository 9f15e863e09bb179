"""A minimum is claimed only of the function as it is now, and as it is beyond one tread."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import numopt
from tests.black_box import both_forms, in_form

pytestmark = pytest.mark.filterwarnings("ignore")


@both_forms
def test_a_function_that_a_callback_changes_is_solved_in_its_last_form(form):
    target = [1.0]

    def callback(intermediate_result):
        target[0] = 2.0 if intermediate_result.nit >= 5 else 1.0

    def f(x):
        return (x[0] - target[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2

    result = numopt.minimize(in_form(form, f), [-1.2, 1], callback=callback)
    assert result.success
    assert_allclose(result.x, [2, 4], atol=1e-5)


@pytest.mark.parametrize("decimals", [2, 3, 4, 6])
def test_a_rounded_term_beside_a_smooth_one_still_counts(decimals):
    c = np.array([1.0, 2, 3])
    result = numopt.minimize(
        lambda x: np.round((x - c) @ (x - c), decimals) + 10 * x @ x, [1, 1, 1]
    )
    is_solved = result.fun <= 140 / 11 + 10 * 10.0**-decimals
    assert result.success == is_solved
    assert is_solved or decimals == 2  # Such coarse steps may stall the run.


@both_forms
@pytest.mark.parametrize("offset", [1e5, 1e7, 1e8])
def test_a_soft_variable_is_found_beside_a_large_offset(form, offset):
    def f(x):
        return (x[0] - 1) ** 2 + 1e-3 * (x[1] - 2) ** 2 + offset

    result = numopt.minimize(in_form(form, f), [0.0, 0.0])
    assert result.success
    assert_allclose(result.x, [1, 2], atol=0.02)


def test_a_sum_that_skips_nan_has_no_minimum_outside_its_domain():
    data = pd.Series(np.random.default_rng(0).normal(0, 30, 50))

    def f(p):
        return (np.log(p[0] + 0 * data) + data**2 / p[0] / p[0] / 2).sum()

    result = numopt.minimize(f, [1000.0], jac="2-point")
    assert not result.success or result.x[0] == pytest.approx(np.sqrt(np.mean(data**2)))


def test_the_last_newton_step_does_not_leap_along_a_level_direction():
    weights = np.linspace(1, 10, 2498)

    def f(x):
        return np.cosh(x[0] + x[1] - 3) + weights @ (x[2:] - 1) ** 2

    result = numopt.minimize(f, np.zeros(2500))
    assert result.success
    assert_allclose(result.x[:2], 1.5, atol=0.1)
