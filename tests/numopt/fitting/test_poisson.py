"""Fits of counts."""

from decimal import Decimal, localcontext

import numpy as np
import pytest

import numopt
from numopt.fitting.poisson import deviance_residuals


def exact_residual(mean, count):
    with localcontext(prec=60):
        mu, y = Decimal(mean), Decimal(count)
        deviance = 2 * (mu - y - (y * (mu / y).ln() if y else 0))
        return float(deviance.sqrt().copy_sign(mu - y))


@pytest.mark.parametrize("count", [0.0, 0.3, 1.0, 7.0, 1e9])
def test_the_residuals_keep_their_digits_at_any_distance_from_the_count(count):
    ratios = np.r_[1e-30, 0.5, 0.9, 0.91, 1 - 1e-9, 1, 1 + 1e-13, 1.001, 1.1, 1.11, 3, 1e9]
    means = (count or 1) * ratios.reshape(3, 4)
    expected = np.vectorize(exact_residual)(means, count)
    np.testing.assert_allclose(deviance_residuals(means, np.array(count)), expected, rtol=1e-13)


def test_a_mean_of_zero_explains_only_a_count_of_zero_and_a_negative_one_none():
    with np.errstate(all="ignore"):
        r = deviance_residuals(np.array([0.0, 0, -1, -1]), np.array([0.0, 2, 0, 2]))
    np.testing.assert_array_equal(r, [0, -np.inf, np.nan, np.nan])


def test_the_residuals_record_with_the_slope_of_the_likelihood():
    counts, means = np.array([0.0, 4, 4, 4, 9]), np.array([0.5, 4, 4.1, 1, 20])
    recording = numopt.record(lambda mu: deviance_residuals(mu, counts), counts + 1)
    r, J = recording.value_and_jacobian(means)
    np.testing.assert_allclose(J.T @ r, 1 - counts / means, atol=1e-14)
    assert J[1, 1] == pytest.approx(1 / 2)
